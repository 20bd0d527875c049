import pytest

import expanded
from condor_memwatch.condor import site
from condor_memwatch.sense.cgroup import Placement
from condor_memwatch.sense.kernel import Kernel
from condor_memwatch.sense.node import NodeSensor
from condor_memwatch.settings import Settings
from testbed.roots import CHECKOUT


@pytest.mark.parametrize("use_cgroup_limit", ["true", "false"])
def test_a_share_is_of_the_ram_that_the_node_counts_as_its_own(use_cgroup_limit):
    kernel = Kernel(str(CHECKOUT / "tests/cases/hosts/container-full-of-cache"))
    macros = {"MEMWATCH_RESERVE_MIB": "25%", "MEMWATCH_USE_CGROUP_LIMIT": use_cgroup_limit}
    limit_mib, host_mib = (NodeSensor(kernel, use).read().ram_mib for use in (True, False))
    expected = (limit_mib if use_cgroup_limit == "true" else host_mib) // 4
    assert site.read_settings(macros, kernel)[0].reserve_mib == expected and limit_mib < host_mib


def test_each_slots_execute_folder_is_listed_once():
    macros = {"EXECUTE": "/a", "SLOT2_EXECUTE": "/b", "SLOT3_EXECUTE": "/b", "SLOT4_EXECUTE": ""}
    assert site.execute_folders({**macros, "ENCRYPT_EXECUTE": "true"}) == ["/a", "/b"]


@pytest.mark.parametrize(
    ("macros", "is_root", "expected"),
    [
        ({"CONDOR_VERSION": "23.0.28"}, True, Placement("htcondor", False)),
        ({"CONDOR_VERSION": "24.0.23"}, True, Placement("htcondor", True)),
        ({"CONDOR_VERSION": "24.0.23"}, False, None),
        ({"STARTER.BASE_CGROUP": ""}, True, None),
    ],
)
def test_where_jobs_are_placed(macros, is_root, expected):
    assert site.placement({"BASE_CGROUP": "htcondor", **macros}, is_root) == expected


@pytest.mark.parametrize(
    ("late", "publish_only", "named"),
    [
        ("", False, []),
        ("START = true", False, ["START"]),
        ("START = true", True, []),
        ("STARTD.START = $(START) && true", False, []),
        ("SLOT_TYPE_2_START = true", False, ["SLOT_TYPE_2_START"]),
        ("STARTD_ATTRS = Mine", True, ["STARTD_ATTRS"]),
    ],
)
def test_a_lost_gate_is_a_problem(late, publish_only, named):
    found = site.problems(expanded.macros(late=late), Settings(publish_only=publish_only))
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
    assert [problem.split()[0] for problem in site.problems(macros, Settings(shed="true"))] == named
