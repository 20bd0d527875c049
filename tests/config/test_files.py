"""Where the config files must repeat the code, they say the same."""

import collections
import os
import pwd
import re

import classad2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import expanded
from condor_memwatch import attributes
from condor_memwatch.admin import installation
from condor_memwatch.agent import settings as settings_module
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.settings import Settings
from condor_memwatch.agent.usage import figures as usage
from condor_memwatch.agent.usage import tracker

TYPED = st.sampled_from(["", "1", "0", "dry run"]) | st.text('1 "#()[];=-\\ü.x', max_size=6).filter(
    lambda text: not text.rstrip().endswith("\\")  # That would join the next line to it.
)
SWITCHES = ["publish_only", "close_on_silence", "job_usage", "pss", "debug"]


def as_read(**typed):
    config = expanded.macros("".join(f"MEMWATCH_{name} = {text}\n" for name, text in typed.items()))
    return config, *settings_module.parse(config)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *((text, True) for text in ("true", "Yes", "ON", "1", "1 # for now", "true#")),
        *((text, False) for text in ("false", "no", "Off", "0", "FALSE  # why")),
        *(
            (text, None)
            for text in ("ture", "2", '"true"', 'tr"ue', "(1", "-1", "on x", "ü", "\\x")
        ),
        *((text, None) for text in ('1 # see "rollout"', "dry-run")),
    ],
)
def test_switches_as_people_type_them(text, meant):
    fields = [*SWITCHES, "use_cgroup_limit"]
    _, chosen, complaints = as_read(**dict.fromkeys(fields, text))
    assert chosen == (Settings() if meant is None else Settings(**dict.fromkeys(fields, meant)))
    assert len(complaints) == (len(fields) if meant is None else 0)


@pytest.mark.parametrize(
    ("text", "word"),
    [("Dry-Run", "dry-run"), ("dry_run # soon", "dry-run"), ("yes", "true"), ("dry", "false")],
)
def test_shedding_and_lending_have_a_third_word(text, word):
    assert as_read(shed=text, lend=text)[1] == Settings(shed=word, lend=word)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("600", 600), ("45 s", 45), ("2.6", 3), ("601", 20), ("2m", 20), ('"30"', 20)],
)
def test_the_gate_and_the_hook_have_the_same_wait(text, seconds):
    config, chosen, complaints = as_read(startup_wait_s=text)
    assert classad2.ExprTree(config["_MEMWATCH_STARTUP_WAIT_S"]).eval() == seconds
    assert chosen.startup_wait_s == seconds
    assert bool(complaints) == (seconds == 20)


@settings(max_examples=60)
@given(st.fixed_dictionaries(dict.fromkeys([*SWITCHES, "shed", "lend"], TYPED)))
def test_the_config_and_the_hook_turn_the_same_parts_on(typed):
    config, chosen, _ = as_read(**typed)
    assert ("MEMWATCH_GATE" not in config["STARTD_CRON_JOBLIST"]) == chosen.publish_only
    assert Config(config).can_shed == chosen.sheds
    assert ("PSS_HELPER" in config["DAEMON_LIST"]) == chosen.pss
    assert ("RealMemoryUsage" in config["SYSTEM_STARTD_ATTRS"]) == chosen.reports_job_usage
    assert ("MemwatchJobRoom" in config["MEMWATCHGATE"]) == chosen.lends
    assert Config(config).tells_job_pids == (chosen.lends or chosen.lend == "dry-run")
    assert config["_MEMWATCH_CLOSE_ON_SILENCE"] == str(chosen.close_on_silence).lower()


def test_each_of_our_macros_is_defined_once():
    """The two that are named have one definition in each branch of an `if`."""
    text = "".join(path.read_text() for path in expanded.CONFIG.glob("zz-*"))
    names = collections.Counter(re.findall(r"(?mi)^ *(\w*memwatch\w*) @?=", text))
    repeated = {name for name, count in names.items() if count > 1}
    assert repeated == {"_MEMWATCH_USER", "_MEMWATCH_GRANT_IF_true"}


def test_the_gate_lists_every_point_at_which_another_file_adds_to_it():
    gate = (expanded.CONFIG / "zz-memwatch.gate.conf").read_text()
    parts = "".join(
        p.read_text() for p in expanded.CONFIG.glob("zz-memwatch.*.conf") if "gate" not in p.name
    )
    added = set(re.findall(r"\$\((_MEMWATCH_\w+)", gate)) & set(re.findall(r"(\w+) =", parts))
    assert added == set(re.findall(r"(?m)^#   [a-z ]{11}(_MEMWATCH_\w+)", gate))


@pytest.mark.parametrize(("job_start", "is_its_own"), [(99, True), (100, False), (2**40, True)])
def test_a_slot_gets_its_own_row_of_the_usage_table(job_start, is_its_own):
    """The last job started before the clock was set back."""
    figures = usage.Usage(usage.Series(1, 2, 3, 5, 0), 4.5, pss_mib=usage.Series(6, 7, 8, 0, 0))
    other = figures._replace(cpu_cores=9)
    table = tracker.table_ad("slot1", {"slot1_11": other, "slot1_1": figures}, 100)
    ad = expanded.slot_ad(
        expanded.macros("MEMWATCH_PSS = true"),
        table,
        Name="slot1_1@node",
        State="Claimed",
        Activity="Busy",
        JobStart=job_start,
    )
    found = {key: ad.eval(attribute.name) for key, attribute in attributes.JOB.items()}
    unknown = dict.fromkeys(found, classad2.Value.Undefined)
    assert found == (figures.figures() if is_its_own else unknown)


@pytest.mark.parametrize(
    ("version", "faults"),
    [
        ("23.0.18", "CACHE_IN_IMAGE_SIZE"),
        ("23.0.28", ""),
        ("23.9.6", "CACHE_IN_IMAGE_SIZE NO_PUSH CLAIMS_UNCHECKED"),
        ("23.10.29", "NO_PUSH"),
        ("24.0.6", "NO_PUSH CLAIMS_UNCHECKED"),
        ("24.0.18", "GATE_LAGS"),
        ("24.0.21", ""),
        ("25.10.1", "GATE_LAGS"),
        ("25.14.1", ""),
    ],
)
def test_the_faulty_versions(version, faults):
    config = expanded.macros(version=version)
    known = ("CACHE_IN_IMAGE_SIZE", "NO_PUSH", "GATE_LAGS", "CLAIMS_UNCHECKED")
    assert [name for name in known if config[f"_MEMWATCH_{name}"] == "true"] == faults.split()


def test_install_knows_every_file_and_htcondor_reads_them_in_order():
    names = sorted(path.name for path in expanded.CONFIG.iterdir())
    assert names == [installation.SETTINGS, installation.MAIN_FILE, *installation.PARTS]


@pytest.mark.parametrize("name", installation.PARTS)
def test_a_missing_file_is_a_problem_and_stops_the_hook_only_if_it_is_the_gates(name):
    config = Config(expanded.macros("MEMWATCH_SHED = true\nMEMWATCH_LEND = true", without=[name]))
    assert config.problems(Settings())[0].startswith(f"the config lacks {name}: ")
    assert config.has_gate == (name.split(".")[1] not in ("gate", "recheck"))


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
    assert "ALLOW_WRITE_STARTD" not in expanded.macros("ALLOW_WRITE = a", version="25.14.1")
