import pytest

import expanded
from agent import world
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.settings import Settings
from condor_memwatch.linux.cgroup import Placement
from condor_memwatch.linux.kernel import Kernel
from condor_memwatch.linux.node import Confinement, NodeSensor
from testbed.roots import CHECKOUT


@pytest.mark.parametrize("use_cgroup_limit", ["true", "false"])
def test_a_share_is_of_the_ram_that_the_node_counts_as_its_own(use_cgroup_limit):
    kernel = Kernel(str(CHECKOUT / "tests/cases/hosts/container-full-of-cache"))
    config = world.config(reserve_mib="25%", use_cgroup_limit=use_cgroup_limit)
    node = NodeSensor(kernel, config.confinement(kernel, None, "self"))
    limit_mib, host_mib = (NodeSensor(kernel, c).read().ram_mib for c in (Confinement(), None))
    expected = (limit_mib if use_cgroup_limit == "true" else host_mib) // 4
    assert config.settings_for(node)[0].reserve_mib == expected and limit_mib < host_mib


def test_each_slots_execute_folder_is_listed_once():
    macros = {"EXECUTE": "/a", "SLOT2_EXECUTE": "/b", "SLOT3_EXECUTE": "/b", "SLOT4_EXECUTE": ""}
    assert Config({**macros, "ENCRYPT_EXECUTE": "true"}).execute_folders == ["/a", "/b"]


@pytest.mark.parametrize(
    ("macros", "is_root", "expected"),
    [
        ({"CONDOR_VERSION": "23.0.28"}, True, Placement("htcondor", False)),
        ({"CONDOR_VERSION": "24.0.23"}, True, Placement("htcondor", True)),
        ({"CONDOR_VERSION": "24.0.23"}, False, None),
        ({"STARTER.BASE_CGROUP": ""}, True, None),
    ],
)
def test_where_jobs_are_placed(tree, macros, is_root, expected):
    tree.process(10, "condor_startd", 1, uid=0 if is_root else 1000)
    config = Config({"BASE_CGROUP": "htcondor", **macros})
    assert config.confinement(tree.kernel, 10, "self").placement == expected


@pytest.mark.parametrize("prefix", ["", "STARTER."])
@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("true", True),
        ("True", True),
        ("1", True),
        ("2 > 1", True),
        ("$(ON)", True),
        ("false", False),
        ("0", False),
        ('"a" == "a"', True),
    ],
)
def test_htcondors_own_switches_are_read_as_the_starter_reads_them(prefix, typed, value):
    site = "ON = true\nMEMWATCH_PSS = true\n"
    for name in ("STARTER_NESTED_SCRATCH", "USE_PSS"):
        site += f"{name} = {not value}\n{prefix}{name} = {typed}\n"
    macros = expanded.macros(site)
    assert Config(macros).sandboxes_are_nested is Config(macros).uses_htcondors_pss is value
    assert ("_MEMWATCH_SANDBOXES" not in macros) is value  # The helper then needs less privilege.


def test_htcondors_own_intervals_may_be_expressions():
    config = Config(expanded.macros("UPDATE_INTERVAL = 2 * 30\nPOLLING_INTERVAL = $(ONE)\nONE = 1"))
    assert (config.update_interval_s, config.polling_interval_s) == (60, 1)


@pytest.mark.parametrize(
    ("late", "publish_only", "named"),
    [
        ("", False, []),
        ("START = true\nSTARTD_ATTRS = Mine\nCLAIM_WORKLIFE = 9", False, []),
        ("STARTD_CRON_JOBLIST = MEMWATCH", False, ["STARTD_CRON_JOBLIST"]),
        ("STARTD_CRON_JOBLIST = MEMWATCH", True, []),
        ("STARTD_CRON_JOBLIST = MEMWATCH_GATE", False, ["STARTD_CRON_JOBLIST"]),
        ("SLOT_REQUIREMENTS_CLAUSES = Mine", False, ["SLOT_REQUIREMENTS_CLAUSES"]),
        ("SYSTEM_STARTD_ATTRS = Mine", True, ["SYSTEM_STARTD_ATTRS"]),
    ],
)
def test_a_lost_gate_is_a_problem(late, publish_only, named):
    found = Config(expanded.macros(late=late)).problems(Settings(publish_only=publish_only))
    assert [problem.split()[0] for problem in found] == named


@pytest.mark.parametrize(
    ("site_text", "late", "named"),
    [
        ("PREEMPT_VANILLA = Mine", "", []),
        ("", "WANT_SUSPEND = true", ["WANT_SUSPEND"]),
        ("", "KILL_VANILLA = false", ["KILL_VANILLA"]),
        ("SLOT_TYPE_1_PREEMPT = Mine", "", ["SLOT_TYPE_1_PREEMPT"]),
        ("MEMWATCH_SHED = false", "MEMWATCH_SHED = true", ["MEMWATCH_SHED"]),
    ],
)
def test_lost_shedding_is_a_problem(site_text, late, named):
    macros = expanded.macros(f"MEMWATCH_SHED = true\n{site_text}", late)
    assert [
        problem.split()[0] for problem in Config(macros).problems(Settings(shed="true"))
    ] == named
