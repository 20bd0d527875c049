"""Where the config files must repeat the code, they say the same."""

import os
import pwd
import re

import classad2
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import expanded
from condor_memwatch import attributes
from condor_memwatch.admin import installation
from condor_memwatch.agent import settings as settings_module
from condor_memwatch.agent import versions
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.usage import figures as usage
from condor_memwatch.agent.usage import tracker
from condor_memwatch.condor.ads import htcondor2

WORDS = ["true", "Yes", "ON", "1", "false", "no", "Off", "0", "30", "600", "601", "2.5", "600.5"]
ENDINGS = ["", "", "s", " S", "m", ".", " # why", ' # a "b"', '"', ")", " x", "#", "\\x", "ü"]
TYPED = st.builds(
    "{}{}{}".format, st.sampled_from(["", "", "", '"', "-", "("]), st.sampled_from([*WORDS, ""]),
    st.sampled_from(ENDINGS),
)  # fmt: skip


@settings(max_examples=30)
@given(st.fixed_dictionaries(dict.fromkeys(settings_module.READ_BY_THE_CONFIG, TYPED)))
@example(dict.fromkeys(settings_module.READ_BY_THE_CONFIG, "2m"))
@example(dict.fromkeys(settings_module.READ_BY_THE_CONFIG, '"30"'))
@example(dict.fromkeys(settings_module.READ_BY_THE_CONFIG, '1 # see "rollout"'))
@example(dict.fromkeys(settings_module.READ_BY_THE_CONFIG, "1 # for now"))
@example({"shed": "Dry-Run"})
@example({"shed": "yes"})
@example({"shed": "true", "publish_only": "true"})
@example({"job_usage": 'tr"ue'})
def test_the_config_and_the_hook_read_a_setting_alike(typed):
    given = {settings_module.PREFIX + field.upper(): text.strip() for field, text in typed.items()}
    chosen, _ = settings_module.parse(given)
    config = expanded.macros("\n".join(f"{macro} = {text}" for macro, text in given.items()))
    assert ("MEMWATCH_GATE" not in config["STARTD_CRON_JOBLIST"]) == chosen.publish_only
    assert Config(config).can_shed == chosen.sheds
    assert ("PSS_HELPER" in config["DAEMON_LIST"]) == chosen.pss
    assert ("RealMemoryUsage" in config["SYSTEM_STARTD_ATTRS"]) == chosen.reports_job_usage
    assert ("MemwatchJobRoom" in config["MEMWATCHGATE"]) == chosen.keeps_to_ram
    assert config["_MEMWATCH_CLOSE_ON_SILENCE"] == str(chosen.close_on_silence).lower()
    assert config["_MEMWATCH_STARTUP_WAIT_S"] == str(chosen.startup_wait_s)


def test_the_config_reads_no_other_setting():
    text = "".join(path.read_text() for path in expanded.CONFIG.glob("zz-*"))
    read = {name.lower() for name in re.findall(r"\$\(MEMWATCH_(\w+)", text)} - {"python", "hooks"}
    assert read == set(settings_module.READ_BY_THE_CONFIG)
    assert f'"{settings_module.YES}"' in text and f'"{settings_module.NO}"' in text


@pytest.mark.parametrize(("job_start", "is_its_own"), [(99, True), (100, False), (2**40, True)])
def test_a_slot_gets_its_own_row_of_the_usage_table(job_start, is_its_own):
    """The last job started before the clock was set back."""
    figures = usage.Usage(usage.Series(1, 2, 3, 5, 0), 4.5, pss_mib=usage.Series(6, 7, 8, 0, 0))
    other = figures._replace(cpu_cores=9)
    table = tracker.table_ad("slot1", {"slot1_11": other, "slot1_1": figures}, 100)
    ad = expanded.slot_ad(
        expanded.macros("MEMWATCH_PSS = true"), table,
        Name="slot1_1@node", State="Claimed", Activity="Busy", JobStart=job_start,
    )  # fmt: skip
    found = {key: ad.eval(attribute.name) for key, attribute in attributes.JOB.items()}
    unknown = dict.fromkeys(found, classad2.Value.Undefined)
    assert found == (figures.figures() if is_its_own else unknown)


def test_the_faulty_versions():
    config = (expanded.CONFIG / "zz-memwatch.versions.conf").read_text()
    ladders = [
        re.findall(r"(?m)^(?:el)?if version.*", part) for part in config.split("# ====")[1:4]
    ]
    no_push, *others = ([versions.parse(line) for line in reversed(each)] for each in ladders)
    ends = [
        [version for span in spans for version in span]
        for spans in (versions.NO_PUSH, versions.LAGGING_START, versions.UNCHECKED_CLAIMS)
    ]
    # No release came between the first two ranges of NO_PUSH, so the config has them as one.
    assert [no_push, *others] == [ends[0][:1] + ends[0][3:], *ends[1:]]
    assert versions.has_fault((23, 9, 6), versions.NO_PUSH)
    assert not versions.has_fault((25, 14, 1), versions.NO_PUSH + versions.LAGGING_START)


def test_install_knows_every_file_and_htcondor_reads_them_in_order():
    names = sorted(path.name for path in expanded.CONFIG.iterdir())
    assert names == [installation.SETTINGS, installation.MAIN_FILE, *installation.PARTS]
    assert expanded.macros()["_MEMWATCH_FILES"].split() == names[1:]


def test_without_the_first_file_the_others_do_nothing():
    config = expanded.macros("START = Mine\nMEMWATCH_PSS = true", without=[installation.MAIN_FILE])
    assert (config["START"], config["DAEMON_LIST"]) == ("Mine", "MASTER")
    assert "mem" not in config["SYSTEM_STARTD_ATTRS"].lower()


USER = pwd.getpwuid(os.getuid()).pw_name  # The bindings read the config as a pilot does.
GRANT = f"{USER}@here/{{:local_ips:}}"
LISTS = ("ALLOW_WRITE_STARTD", "ALLOW_WRITE", "ALLOW_DEFAULT_STARTD", "ALLOW_DEFAULT")


def writers(site, late="", sheds=True):
    """The list that the startd goes by. The bindings are no startd, so they need our name too."""
    late += "\n_MEMWATCH_GRANT = $(STARTD._MEMWATCH_GRANT)"
    config = expanded.macros(f"MEMWATCH_SHED = {sheds}\nUID_DOMAIN = here\n{site}", late)
    return next((config[name] for name in LISTS if config.get(name)), "").split()


@pytest.mark.parametrize(
    ("site", "late", "others"),
    [
        ("ALLOW_WRITE = a b", "", ["a", "b"]),
        ("ALLOW_WRITE = a b", "ALLOW_WRITE = a", ["a"]),
        ("ALLOW_WRITE = a\nALLOW_WRITE_STARTD = c", "", ["c"]),
        ("ALLOW_DEFAULT = d", "", ["d"]),
        ("ALLOW_DEFAULT = d\nALLOW_DEFAULT_STARTD = e", "", ["e"]),
        ("ALLOW_WRITE = a\nALLOW_WRITE_STARTD = $(NOT_SET)", "", ["a"]),
        ("ALLOW_DEFAULT = d\nALLOW_WRITE = $(NOT_SET)", "", ["d"]),
        ("ALLOW_DEFAULT = d\nALLOW_DEFAULT_STARTD = $(NOT_SET)", "", ["d"]),
        ("", "", []),
    ],
)
def test_the_hooks_user_on_this_host_is_all_that_is_added_to_write(site, late, others):
    assert writers(site, late) == [*others, GRANT]


@settings(max_examples=60)
@given(st.tuples(*[st.sampled_from(["", "own", "$(NOT_SET)", "$(SET_LATER)"])] * len(LISTS)))
def test_nobody_else_gains_write_or_loses_it(values):
    site = "\n".join(
        f"{name} = {text.replace('own', name + '.example')}" for name, text in zip(LISTS, values)
    )
    ours, stock = (writers(site, "SET_LATER = later", sheds) for sheds in (True, False))
    assert [entry for entry in ours if entry != GRANT] == stock


@pytest.mark.parametrize(
    ("default", "for_write", "is_granted"),
    [("FS, ClaimToBe", "", False), ("FS", "CLAIMTOBE", False), ("CLAIMTOBE", "FS", True)],
)
def test_nothing_is_granted_to_a_name_that_anyone_can_claim(default, for_write, is_granted):
    methods = f"SEC_DEFAULT_AUTHENTICATION_METHODS = {default}\n"
    methods += f"SEC_WRITE_AUTHENTICATION_METHODS = {for_write}"
    assert writers("ALLOW_WRITE = a", methods) == ["a", *[GRANT] * is_granted]
    config = Config(expanded.macros("MEMWATCH_SHED = true", methods))
    assert ("CLAIMTOBE" in config.push_refusal) is not is_granted


def test_nothing_is_granted_where_the_hook_has_no_use_for_it():
    assert not versions.has_fault(versions.parse(htcondor2.version()), versions.NO_PUSH)
    assert "ALLOW_WRITE_STARTD" not in expanded.macros("ALLOW_WRITE = a")
