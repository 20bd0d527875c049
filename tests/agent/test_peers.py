import subprocess
import sys

import pytest

from condor_memwatch.agent.peers import Peers
from condor_memwatch.agent.sensors import Sensors
from condor_memwatch.linux.kernel import Kernel
from condor_memwatch.linux.node import Confinement, NodeSensor
from testbed.roots import CHECKOUT


@pytest.fixture
def look(tree):
    tree.mount_cgroups("/daemons")
    tree.starter(20)
    tree.process(21, "job", 20, mib=7)
    tree.write("proc/locks", "1: POSIX  ADVISORY  WRITE 51 00:01:7 0 EOF\n")
    sensors = Sensors(tree.kernel, NodeSensor(tree.kernel, Confinement()), 10)

    def read():
        scan = sensors.scan(sensors.node.read(), own_slots_mib=4096)
        assert [job.key for job in scan.jobs] == ["20.20"]
        return scan.peers

    return read


def announce(tree, pid, slots_mib, overrun_mib=0):
    first = (1 << 61) + slots_mib
    with open(tree.path / "proc/locks", "a") as locks:
        locks.write(f"9: POSIX  ADVISORY  WRITE {pid} 00:01:9 {first} {first + overrun_mib}\n")


def add_startd(tree, pid, slots_mib=None, parent=1, **more):
    tree.process(pid, "condor_startd", parent, **more)
    tree.process(pid + 1, "memwatch", pid)
    tree.process(pid + 2, "condor_starter", pid)
    tree.process(pid + 3, "job", pid + 2, mib=500, session=pid + 3)
    if slots_mib:
        announce(tree, pid + 1, slots_mib)


def test_the_real_kernel_shows_what_a_hook_last_announced(tree, look):
    script = (
        "from condor_memwatch.agent.peers import *\nannouncer = Announcer()\n"
        "announcer.announce(Figures(1000, 0)); announcer.announce(Figures(4096, 100))\n"
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=CHECKOUT / "lib", **pipes) as hook:
        hook.stdout.readline()
        tree.write("proc/locks", Kernel().read("/proc/locks"))
        hook.communicate(b"\n")
    add_startd(tree, 50)
    tree.process(hook.pid, "memwatch", 50, started=60)
    assert look() == Peers(4096, 400, processes=1)


def test_a_startd_is_a_peer_from_its_hooks_first_word_until_it_exits(tree, look):
    add_startd(tree, 50)
    assert look() is None
    announce(tree, 51, 4096, 100)
    assert look() == Peers(4096, 400, processes=1)
    tree.exit(51)
    assert look() == Peers(4096, 400, processes=1)
    tree.exit(50)
    assert look() is None


@pytest.mark.parametrize("name", ["memwatch", "mw2000+0"])
def test_names_alone_take_no_share(tree, look, name):
    for pid in range(100, 190, 10):
        tree.process(pid, "condor_startd", 1)
        tree.process(pid + 1, name, pid)
    assert look() is None


def test_roots_startd_gives_up_at_most_half_to_those_of_other_users(tree, look):
    for pid in range(100, 190, 10):
        add_startd(tree, pid, 8192, uid=1000)
    assert look().slots_mib == 4096
    add_startd(tree, 200, 1000)
    assert look().slots_mib == 4096 + 1000


def test_pilots_of_different_users_share_in_full(tree):
    tree.process(10, "condor_startd", 1, uid=1000)
    for pid in (100, 110):
        add_startd(tree, pid, 8192, uid=pid * 10 + 1)
    sensors = Sensors(tree.kernel, NodeSensor(tree.kernel, None), 10)
    assert sensors.scan(sensors.node.read(), 8192).peers.slots_mib == 2 * 8192


def test_a_startd_first_seen_as_a_fork_of_its_master_is_a_peer(tree, look):
    tree.process(40, "condor_master", 1)
    tree.process(50, "condor_master", 40)
    assert look() is None
    add_startd(tree, 50, 4096, parent=40)
    assert look() == Peers(4096, 500, processes=1)


def test_a_pilot_in_our_job_and_the_startd_that_we_run_under_are_no_peers(tree, look):
    add_startd(tree, 50, 4096, parent=21)
    add_startd(tree, 2, 4096)
    tree.process(10, "condor_startd", 5)
    assert look() is None


def test_peers_within_our_limit_come_first(tree, look):
    tree.cgroup("/daemons", max=4000, current=100)
    add_startd(tree, 50, 1 << 30, cgroup="0::/daemons2")
    assert look() == Peers(8192, 500, processes=1)
    add_startd(tree, 60, 1000, cgroup="0::/daemons/other")
    assert look() == Peers(1000, 500, share_our_limit=True, processes=1)
