import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from condor_memwatch.linux import numa
from condor_memwatch.linux.cgroup import Placement
from condor_memwatch.linux.kernel import Kernel
from condor_memwatch.linux.node import Confinement, NodeSensor
from testbed.pool import meminfo

PSI = "some avg10=1.50 avg60=0 avg300=0 total=1\nfull avg10=0.50 avg60=0 avg300=0 total=1\n"
ARC = "name type data\nc_min 4 104857600\nsize 4 1153433600\n"


def read(tree, placement=None, use_cgroup_limit=True):
    confinement = Confinement("self", placement, numa.bound_nodes(tree.kernel, "self"))
    return NodeSensor(tree.kernel, confinement if use_cgroup_limit else None).read()


def broken(faults):
    return tuple(fault for fault in faults if not fault.is_absence)


@pytest.mark.slow
def test_the_live_host_agrees_with_free():
    def free():
        row = subprocess.check_output(["free", "-m"], text=True).split("\n")[1].split()
        return int(row[1]), int(row[-1])

    before, node, after = free(), NodeSensor(Kernel(), None).read(), free()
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
    assert (node.memory.used_mib, node.oom_kills, node.pressure_full_percent) == (500, 3, 0.5)
    assert read(tree, use_cgroup_limit=False).available_mib == 6000


def test_each_reading_sees_a_new_kill_and_a_new_limit(tree):
    tree.mount_cgroups("/")
    tree.write("proc/vmstat", "oom_kill 1\n")
    sensor = NodeSensor(tree.kernel, Confinement())
    assert sensor.read().oom_kills == 1
    tree.write("proc/vmstat", "oom_kill 2\n")
    tree.write("proc/meminfo", meminfo(1200))
    assert sensor.read().oom_kills == 2
    tree.cgroup("", max=1000, current=100)
    assert sensor.read().available_mib == 900
    tree.cgroup("", max=1000, current=300)
    assert sensor.read().available_mib == 700


def test_a_mount_table_that_could_not_be_read_is_tried_again(tree):
    (tree.path / "proc/self/mountinfo").mkdir(parents=True)
    sensor = NodeSensor(tree.kernel, Confinement())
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
    assert read(tree).memory == (4000, 300, 100)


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
        ("proc/vmstat", {"oom_kills", "hosts_oom_kills"}),
        ("proc/spl/kstat/zfs/arcstats", {"memory"}),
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
    assert after.available_mib == (6000 if "memory" in lost else 7000)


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


@pytest.mark.parametrize(
    ("placement", "ram_mib"),
    [(None, 500), (Placement("htcondor", False), 3000), (Placement("htcondor", True), 2000)],
)
def test_the_limit_is_the_one_around_the_jobs(tree, placement, ram_mib):
    tree.mount_cgroups("/system/condor")
    for path, mib in (("/system/condor", 500), ("/htcondor", 3000), ("/system/htcondor", 2000)):
        tree.cgroup(path, max=mib, current=100)
    assert read(tree, placement=placement).ram_mib == ram_mib


@pytest.mark.parametrize(
    ("version", "slab_mib", "extra_mib"),
    [("2.2.6-1", 900, 1000), ("2.2.7-1", 900, 700), ("2.3.0-rc1", 50, 950)],
)
def test_the_part_of_the_arc_that_is_reclaimable_slab_counts_once(
    tree, version, slab_mib, extra_mib
):
    tree.write(
        "proc/meminfo",
        meminfo(6000).replace("SReclaimable:", f"SReclaimable: {slab_mib << 10} kB\nX:"),
    )
    tree.write(
        "proc/spl/kstat/zfs/arcstats", f"{ARC}hdr_size 4 {100 << 20}\ndnode_size 4 {200 << 20}\n"
    )
    tree.write("sys/module/zfs/version", f"{version}\n")
    assert (read(tree).available_mib, read(tree).cache_floor_mib) == (6000 + extra_mib, 100)


@pytest.mark.parametrize(
    ("allowed", "policy", "expected"),
    [
        ("0-2", "default", (8192, 6000)),
        ("0,2", "default", (4000, 1400)),
        ("0-2", "bind:1-2", (4000, 1400)),
        ("0-1", "bind=static:1-2", (2000, 700)),
        ("0-2", "prefer:1", (8192, 6000)),
    ],
)
def test_a_numa_binding_is_the_nodes_size(tree, allowed, policy, expected):
    tree.numa_nodes(3)
    tree.write("proc/self/status", f"Name:\tx\nMems_allowed_list:\t{allowed}\n")
    tree.write("proc/self/numa_maps", f"00400000 {policy} file=/a\n00500000 bind:0\n")
    assert read(tree)[:2] == expected and read(tree, use_cgroup_limit=False)[:2] == (8192, 6000)
