import time

import pytest

from condor_memwatch.linux import processes
from condor_memwatch.linux.jobs import JobSensor
from condor_memwatch.linux.kernel import Kernel


def sizes(sensor, huge_anon_kib=0):
    jobs = sensor.read(huge_anon_kib).jobs
    return {job.slot: (job.surely_used_kib // 1024, job.used_kib // 1024) for job in jobs}


@pytest.fixture
def sensor(tree):
    tree.mount_cgroups("/daemons")
    tree.starter(20)
    return JobSensor(tree.kernel, [10])


def test_a_job_is_its_starters_descendants(tree, sensor):
    tree.process(21, "a) (b\n", 20, mib=100, session=21, ticks=250)
    tree.process(22, "child", 21, mib=50, session=22)
    tree.process(23, "orphan", 1, mib=7, session=21)
    tree.process(24, "condor_starter", 20, mib=9)  # a file transfer
    tree.process(30, "matlab", 1, mib=900, session=30)
    [job] = sensor.read(0).jobs
    assert (job.used_kib // 1024, job.cpu_s, job.processes) == (157, 2.5, 3)
    assert job.age_s == pytest.approx(99.79)
    assert processes.largest(tree.kernel, sensor.families.outsiders(), 1) == [("matlab", 30, 900)]


def test_a_jobs_age_is_right_where_lxcfs_gives_a_container_its_own_uptime(tree, sensor):
    started_s = time.clock_gettime(time.CLOCK_BOOTTIME) - 10
    tree.process(21, "job", 20, mib=100, started=int(started_s * processes.TICKS_PER_S))
    tree.write("proc/uptime", "3.00 3.00\n")
    [job] = JobSensor(Kernel(str(tree.path)), [10]).read(0).jobs
    assert 10 <= job.age_s <= time.clock_gettime(time.CLOCK_BOOTTIME) - started_s + 0.1


def test_forked_pages_count_once_unless_huge_pages_hide_them(tree, sensor):
    tree.process(21, "parent", 20, mib=200)
    for pid in (22, 23, 24):
        tree.process(pid, "child", 21, mib=200, faulted_mib=1)
    assert sizes(sensor) == {"slot1_1": (200, 203)}
    assert sizes(sensor, huge_anon_kib=1 << 20) == sizes(sensor, None) == {"slot1_1": (200, 800)}


def test_a_cgroup_gives_anonymous_shared_and_kernel_memory(tree, sensor):
    job = "/htcondor/x_slot1_1@host.slice"
    tree.process(21, "job", 20, mib=999, cgroup=f"0::{job}/job.scope/nested")
    stat = {"anon": 100, "shmem": 20, "pagetables": 3, "file": 5000, "slab_reclaimable": 70}
    tree.cgroup(job, stat=stat)
    tree.write(f"sys/fs/cgroup{job}/cpu.stat", "usage_usec 4500000\n")
    assert sizes(sensor) == {"slot1_1": (123, 123)}
    assert sensor.read(0).jobs[0].cpu_s == 4.5


def test_a_v1_cgroup(tree):
    tree.mount_cgroups("/", version=1)
    tree.starter(20, cgroup="4:memory:/")
    tree.process(21, "job", 20, mib=999, ticks=100, cgroup="4:memory:/htcondor/any-name")
    tree.cgroup("/htcondor/any-name", stat={"total_rss": 40, "total_shmem": 2, "total_cache": 99})
    tree.write("sys/fs/cgroup/htcondor/any-name/cgroup.procs", "21\n")
    [job] = JobSensor(tree.kernel).read(0).jobs
    assert (job.used_kib, job.cpu_s) == (42 * 1024, 1)


def test_a_cgroup_shared_with_others_is_not_the_jobs(tree, sensor):
    tree.process(21, "job", 20, mib=10, cgroup="0::/users")
    tree.cgroup("/users", stat={"anon": 5000})
    tree.write("sys/fs/cgroup/users/cgroup.procs", "21\n99\n")
    assert sizes(sensor) == {"slot1_1": (10, 10)}


@pytest.mark.parametrize("with_cgroup", [True, False])
def test_a_docker_job_is_found_by_its_sandbox(tree, sensor, with_cgroup):
    tree.process(21, "docker", 20, mib=30)
    for shim, starter in ((40, 20), (50, 200)):
        tree.process(shim, "containerd-shim", 1, mib=8)
        tree.process(shim + 1, "sh", shim, mib=1, session=shim + 1, cgroup=f"0::/docker-{shim}")
        tree.process(shim + 2, "job", shim + 1, mib=300, session=shim + 1)
        mount = f"9 8 8:1 /var/lib/condor/execute/dir_{starter} /srv rw - ext4 /dev/sda rw\n"
        tree.write(f"proc/{shim + 1}/mountinfo", mount)
    if with_cgroup:
        tree.cgroup("/docker-40", stat={"anon": 280})
    assert sizes(sensor) == {"slot1_1": (280, 280) if with_cgroup else (300, 301)}


def test_a_container_first_seen_half_made_is_found_later(tree, sensor):
    tree.process(40, "containerd-shim", 1)
    tree.process(41, "runc:[2:INIT]", 40, session=41)
    assert sizes(sensor) == {"slot1_1": (0, 0)}
    tree.process(41, "job", 40, mib=50, session=41)
    tree.write("proc/41/mountinfo", "9 8 8:1 /execute/dir_20/scratch /srv rw - ext4 /dev/a rw\n")
    assert sizes(sensor) == {"slot1_1": (50, 50)}


def test_processes_come_and_go(tree, sensor):
    tree.process(21, "job", 20, mib=100)
    first = sensor.read(0).jobs[0].key
    (tree.path / "proc/21/stat").unlink()  # it vanishes while it is read
    assert sizes(sensor) == {"slot1_1": (0, 0)}
    tree.exit(20)
    tree.exit(21)
    assert sizes(sensor) == {}
    tree.starter(20, started=5000, arguments=["-a", "12.0", "-slot-name", "gpu2", "ap"])
    assert [(job.slot, job.key != first) for job in sensor.read(0).jobs] == [("gpu2", True)]


def test_a_fork_is_looked_at_again_after_it_becomes_the_job(tree, sensor):
    tree.process(21, "condor_starter", 20, mib=5)
    assert sizes(sensor) == {"slot1_1": (0, 0)}
    tree.process(21, "job", 20, mib=60)
    assert sizes(sensor) == {"slot1_1": (60, 60)}


@pytest.mark.parametrize("startd_pids", [[10], []])
def test_a_fork_of_the_startd_is_looked_at_again_after_it_becomes_a_starter(tree, startd_pids):
    tree.starter(20)
    tree.process(20, "condor_startd", 10)
    sensor = JobSensor(tree.kernel, startd_pids)
    assert sizes(sensor) == {}
    tree.starter(20)
    assert sizes(sensor) == {"slot1_1": (0, 0)}


def test_a_starter_first_seen_in_the_middle_of_exec_gets_its_slot(tree, sensor):
    tree.write("proc/20/cmdline", "")
    assert sizes(sensor) == {}
    tree.starter(20)
    assert sizes(sensor) == {"slot1_1": (0, 0)}


@pytest.mark.parametrize(("started", "is_the_jobs"), [(9900, True), (5000, False)])
def test_a_detached_worker_first_seen_in_the_middle_of_exec(tree, sensor, started, is_the_jobs):
    """An old process with no environment was started that way, and is not read again."""
    tree.process(21, "job", 20, mib=10, session=21)
    tree.process(31, "worker", 1, mib=100, session=31, started=started)
    tree.write("proc/31/environ", "")
    assert sizes(sensor)["slot1_1"][1] == 10
    tree.write("proc/31/environ", "_CONDOR_SCRATCH_DIR=/execute/dir_20\0")
    assert sizes(sensor)["slot1_1"][1] == 10 + 100 * is_the_jobs


def test_a_pilots_master_that_detaches_is_its_jobs(tree, sensor):
    tree.process(21, "job", 20, mib=10, session=21)
    tree.process(31, "condor_master", 1, mib=100, session=31)
    tree.write("proc/31/environ", "_CONDOR_SCRATCH_DIR=/execute/dir_20\0")
    assert sizes(sensor)["slot1_1"][1] == 110


def test_a_pilots_starters_are_part_of_the_job_and_a_strangers_are_no_job(tree, sensor):
    tree.process(21, "condor_startd", 20, mib=1)
    tree.process(22, "condor_starter", 21, mib=1)
    tree.process(23, "payload", 22, mib=98)
    tree.process(30, "condor_starter", 1, mib=500)
    assert sizes(sensor) == {"slot1_1": (98, 100)}


def test_jobs_out_of_sight_are_not_taken_for_outside_use(tree, sensor):
    tree.process(21, "condor_vm-gahp", 20)
    assert not sensor.read(0).is_complete
    tree.exit(20)
    assert sensor.read(0) == ([], True)
    tree.exit(1)  # as under hidepid
    assert not sensor.read(0).is_complete


def test_a_vm_job_hides_no_other(tree, sensor):
    tree.process(21, "condor_vm-gahp", 20)
    tree.starter(30, "gpu-slot+2_1")
    tree.process(31, "job", 30, mib=100)
    [job], is_all = sensor.read(0)
    assert (job.slot, job.used_kib, is_all) == ("gpu-slot+2_1", 100 << 10, False)


@pytest.mark.parametrize("is_new_inode", [True, False])
def test_a_reused_pid_is_not_the_jobs(tree, sensor, is_new_inode):
    tree.process(21, "job", 20, mib=10, session=21)
    tree.process(22, "child", 21, mib=20, session=22)
    assert sizes(sensor) == {"slot1_1": (20, 30)}
    if is_new_inode:
        (tree.path / "proc/22").rename(tree.path / "gone")
    tree.process(22, "matlab", 1, mib=900, session=22, started=5000)
    assert sizes(sensor) == {"slot1_1": (10, 10)}


@pytest.mark.parametrize("parent", [1, 21])
def test_a_leftover_that_is_first_seen_after_its_starter_has_gone_is_an_outsider(
    tree, sensor, parent
):
    tree.process(21, "job", 20, mib=10, session=21)
    sizes(sensor)
    tree.exit(20)
    tree.process(22, "leftover", parent, mib=900, session=21)
    assert sizes(sensor) == {} and {21, 22} <= set(sensor.families.outsiders())


def test_a_reused_session_number_is_not_the_jobs(tree, sensor):
    tree.process(21, "job", 20, mib=10, session=21)
    tree.process(22, "child", 21, session=22)
    sizes(sensor)
    tree.exit(22)
    sizes(sensor)
    tree.process(23, "matlab", 1, mib=900, session=22, started=5000)
    assert sizes(sensor) == {"slot1_1": (10, 10)}


@pytest.mark.parametrize(
    ("job_mounts", "mounts", "sandbox", "parent", "is_the_jobs"),
    [
        (7, 7, None, 1, True),
        (5, 5, None, 1, False),
        (7, 8, None, 1, False),
        (5, 5, 20, 1, True),
        (5, 5, 200, 1, False),
        (7, 7, 20, 30, False),
    ],
)
def test_a_detached_worker(tree, sensor, job_mounts, mounts, sandbox, parent, is_the_jobs):
    tree.process(21, "job", 20, mib=10, session=21)
    tree.process(30, "sshd", 1, session=30, started=2)
    tree.process(31, "worker", parent, mib=100, session=31)
    for pid, first in ((10, 5), (21, job_mounts), (31, mounts)):
        tree.write(f"proc/{pid}/mountinfo", f"{first} 1 8:1 / / rw - ext4 /dev/a rw\n")
    if sandbox:
        tree.write("proc/31/environ", f"A=1\0_CONDOR_SCRATCH_DIR=/execute/dir_{sandbox}/scratch\0")
    assert sizes(sensor)["slot1_1"][1] == 10 + 100 * is_the_jobs


def test_what_a_job_without_a_cgroup_has_in_swap_counts_once(tree, sensor):
    for pid, faulted_mib in ((21, 602), (22, 0)):
        tree.process(pid, "job", pid - 1, mib=256, faulted_mib=faulted_mib)
        tree.write(f"proc/{pid}/status", f"RssAnon: {256 << 10} kB\nVmSwap: {346 << 10} kB\n")
    [job] = sensor.read(0).jobs
    assert job.swap_kib == 346 << 10


@pytest.mark.parametrize(
    ("options", "are_hidden"),
    [
        ("rw", False),
        ("rw,hidepid=off", False),
        ("rw,gid=4,hidepid=invisible", True),
        ("rw,hidepid=1", True),
    ],
)
def test_hidepid_is_seen_even_by_those_who_are_exempt(tree, options, are_hidden):
    tree.write(
        "proc/self/mountinfo", f"23 29 0:22 / /proc rw,nosuid shared:12 - proc proc {options}\n"
    )
    assert processes.are_hidden(tree.kernel) == are_hidden
