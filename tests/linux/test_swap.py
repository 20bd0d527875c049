import pytest

from condor_memwatch.agent.sensors import Scan, Sensors
from condor_memwatch.linux.cgroup import Cgroup
from condor_memwatch.linux.jobs import JobReading
from condor_memwatch.linux.node import NodeReading, NodeSensor

HEADING = "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"
DISK = "/dev/vdb                                partition\t2097152\t\t1048576\t\t-2\n"
FILE = "/my\\040swap\\040(deleted)                 file\t\t524288\t\t0\t\t-3\n"
ZRAM = "/dev/zram0                              partition\t8388608\t\t0\t\t100\n"
NODE = NodeReading(8192, 100, None, free_swap_mib=9728)


def job(path, age_s=9):
    own = Cgroup(2, "/sys/fs/cgroup", path) if path else None
    return JobReading(str(path), "slot1", 0, 0, age_s=age_s, cgroup=own)


def usable_mib(tree, *jobs, areas=DISK, node=NODE):
    tree.mount_cgroups("/daemons")
    tree.write("proc/swaps", HEADING + areas)
    sensors = Sensors(tree.kernel, NodeSensor(tree.kernel, None), 1)
    return sensors.usable_swap_mib(node, Scan(jobs))


@pytest.mark.parametrize(
    ("areas", "mib"), [("", 0), (ZRAM, 0), (DISK, 1024), (ZRAM + DISK + FILE, 1536)]
)
def test_only_swap_on_a_disk_counts(tree, areas, mib):
    assert usable_mib(tree, job("/htcondor/a"), areas=areas) == mib


@pytest.mark.parametrize(
    ("limited", "limit", "mib"),
    [
        ("/htcondor/b", "0", 0),
        ("/htcondor", "4096", 0),
        ("/htcondor/b", "max", 1024),
        ("/x", "0", 1024),
    ],
)
def test_it_counts_only_if_every_job_may_use_it(tree, limited, limit, mib):
    tree.write(f"sys/fs/cgroup{limited}/memory.swap.max", f"{limit}\n")
    assert usable_mib(tree, job("/htcondor/a"), job("/htcondor/b")) == mib


def test_a_job_without_a_cgroup_has_the_daemons_limit(tree):
    assert usable_mib(tree, job(None)) == 1024
    tree.write("sys/fs/cgroup/daemons/memory.swap.max", "0\n")
    assert usable_mib(tree, job(None)) == 0


def test_a_job_that_is_only_starting_proves_nothing(tree):
    assert usable_mib(tree, job("/htcondor/a", age_s=0.1)) == 0


def test_a_container_has_no_more_than_it_is_shown(tree):
    in_cgroup = NODE._replace(cgroup=Cgroup(2, "/sys/fs/cgroup", "/pilot"))
    assert usable_mib(tree, job(None), node=in_cgroup) == 0
    assert usable_mib(tree, job(None), node=NODE._replace(free_swap_mib=10)) == 10
