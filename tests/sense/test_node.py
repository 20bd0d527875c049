import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from condor_memwatch.sense.kernel import Kernel, broken
from condor_memwatch.sense.node import NodeSensor
from testbed.pool import meminfo

PSI = "some avg10=1.50 avg60=0 avg300=0 total=1\nfull avg10=0.50 avg60=0 avg300=0 total=1\n"
ARC = "name type data\nc_min 4 104857600\nsize 4 1153433600\n"


def read(tree, **options):
    return NodeSensor(tree.kernel, **options).read()


def test_the_live_host_agrees_with_free():
    def free():
        row = subprocess.check_output(["free", "-m"], text=True).split("\n")[1].split()
        return int(row[1]), int(row[-1])

    before, node, after = free(), NodeSensor(Kernel(), use_cgroup_limit=False).read(), free()
    assert node.ram_mib == before[0]
    assert min(before[1], after[1]) - 200 <= node.available_mib <= max(before[1], after[1]) + 200


def test_the_least_room_under_any_ancestor_caps_the_result(tree):
    tree.mount_cgroups("/a/b/c")
    tree.cgroup("/a", max=4000, current=3900, stat={"inactive_file": 200, "slab_reclaimable": 50})
    tree.cgroup("/a/b", max="max", high=2000, current=500)
    tree.cgroup("/a/b/c", max="max", high="max")
    tree.write("sys/fs/cgroup/a/b/memory.pressure", PSI)
    tree.write("sys/fs/cgroup/a/b/memory.events", "oom 9\noom_kill 3\n")
    tree.write("proc/vmstat", "oom_kill 77\n")
    node = read(tree)
    assert (node.ram_mib, node.available_mib, node.cache_adjusted_mib) == (2000, 350, 350)
    assert (node.used_mib, node.oom_kills, node.pressure_full_percent) == (500, 3, 0.5)
    assert read(tree, use_cgroup_limit=False).available_mib == 6000


def test_a_quick_reading_sees_a_kill_on_a_tight_node_and_a_known_limit(tree):
    tree.mount_cgroups("/")
    tree.write("proc/vmstat", "oom_kill 1\n")
    sensor = NodeSensor(tree.kernel)
    assert sensor.read().oom_kills == 1
    tree.write("proc/vmstat", "oom_kill 2\n")
    tree.write("proc/meminfo", meminfo(1200))
    assert sensor.read(thorough=False).oom_kills == 2
    tree.cgroup("", max=1000, current=100)
    assert sensor.read().available_mib == 900
    tree.cgroup("", max=1000, current=300)
    assert sensor.read(thorough=False).available_mib == 700


def test_a_mount_table_that_could_not_be_read_is_tried_again(tree):
    (tree.path / "proc/self/mountinfo").mkdir(parents=True)
    sensor = NodeSensor(tree.kernel)
    assert [fault.path for fault in broken(sensor.read().faults)] == ["/proc/self/mountinfo"]
    (tree.path / "proc/self/mountinfo").rmdir()
    tree.mount_cgroups("/")
    tree.cgroup("", max=1000, current=100)
    node = sensor.read()
    assert (node.available_mib, broken(node.faults)) == (900, ())


def test_the_host_caps_a_roomy_cgroup(tree):
    tree.write("proc/meminfo", meminfo(300))
    tree.mount_cgroups("/")
    tree.cgroup("", max=4000, current=100)
    assert read(tree)[:3] == (4000, 300, 100)


def test_usage_above_memory_high_leaves_no_room(tree):
    tree.mount_cgroups("/")
    tree.cgroup("", high=1000, current=1200)
    assert read(tree).available_mib == 0


def test_v1_in_a_container_whose_limit_is_on_a_hidden_ancestor(tree):
    tree.mount_cgroups("/docker/x y", version=1, root=r"/docker/x\040y")
    stat = {"hierarchical_memory_limit": 2000, "total_active_file": 30, "total_inactive_file": 70}
    tree.cgroup("", limit_in_bytes="9223372036854771712", usage_in_bytes=600, stat=stat)
    assert read(tree)[:2] == (2000, 1500)


def test_a_hybrid_host_uses_v1(tree):
    tree.write("proc/self/cgroup", "5:cpu,memory:/p\n0::/other\n")
    tree.write(
        "proc/self/mountinfo",
        "1 1 0:1 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
        "2 1 0:2 / /sys/fs/cgroup/m rw - cgroup cgroup rw,cpu,memory\n",
    )
    stat = {"total_active_file": 0, "total_inactive_file": 0}
    tree.cgroup("/m/p", limit_in_bytes=1000, usage_in_bytes=400, stat=stat)
    assert read(tree).available_mib == 600


def test_the_estimate_keeps_the_kernels_watermarks(tree):
    lines = [line for line in meminfo(3000, cached=2000).split("\n") if "MemAvail" not in line]
    tree.write("proc/meminfo", "\n".join(lines))
    tree.write("proc/zoneinfo", "Node 0\n  pages free 1\n   min  1\n   low  25600\n")
    assert read(tree).available_mib == 3000 - 2 * 100


@pytest.mark.parametrize("garbage", [b"", b"\0\xff\n", b"x" * 99_999, b"12", b"-5\n"])
@pytest.mark.parametrize(
    ("path", "lost"),
    [
        ("proc/pressure/memory", {"pressure_some_percent", "pressure_full_percent"}),
        ("proc/vmstat", {"oom_kills"}),
        ("proc/spl/kstat/zfs/arcstats", set()),
    ],
)
def test_a_garbled_file_costs_only_its_own_figures(tree, path, lost, garbage):
    tree.write("proc/pressure/memory", PSI)
    tree.write("proc/vmstat", "oom_kill 2\n")
    tree.write("proc/spl/kstat/zfs/arcstats", ARC)
    before = read(tree)._asdict()
    tree.write(path, garbage)
    after = read(tree)
    assert {k for k, v in after._asdict().items() if v is None and before[k] is not None} == lost
    assert [fault.path for fault in after.faults] == [f"/{path}"]
    assert (after.available_mib, after.may_have_more) == ((7000, False) if lost else (6000, True))


@pytest.mark.parametrize("name", ["max", "current", "stat"])
def test_an_unreadable_limit_is_not_taken_for_none(tree, name):
    tree.mount_cgroups("/")
    tree.cgroup("", max=1000, current=100)
    tree.write(f"sys/fs/cgroup/memory.{name}", "10")
    assert (read(tree).available_mib, read(tree).free_swap_mib) == (None, 0)


def test_meminfo_cut_anywhere_gives_the_true_figure_or_none(tree):
    whole = meminfo(6000, cached=5000)
    for length in range(len(whole)):
        tree.write("proc/meminfo", whole[:length])
        node = read(tree)
        assert node.available_mib in (None, 6000) and node.cache_adjusted_mib in (None, 6000)
        assert node.ram_mib in (None, 8192)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 300), st.binary(min_size=1, max_size=8))
def test_no_damage_to_meminfo_raises_or_gives_an_impossible_figure(tree, position, damage):
    whole = meminfo(6000).encode()
    tree.write("proc/meminfo", whole[:position] + damage + whole[position + len(damage) :])
    node = read(tree)
    assert node.available_mib is None or 0 <= node.available_mib <= (node.ram_mib or 1e30)
