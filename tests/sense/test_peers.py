import pytest

from condor_memwatch.sense import peers
from condor_memwatch.sense.jobs import JobSensor
from condor_memwatch.sense.node import NodeSensor
from condor_memwatch.sense.peers import Peers


@pytest.fixture
def look(tree):
    tree.mount_cgroups("/daemons")
    tree.starter(20)
    tree.process(21, "job", 20, mib=7)
    jobs, sensor = JobSensor(tree.kernel, 10), peers.PeerSensor(tree.kernel)

    def read():
        assert [job.key for job in jobs.read(0)] == ["20.20"]
        return sensor.read(jobs.other_startds(), NodeSensor(tree.kernel).read())

    return read


def add_startd(tree, pid, name, parent=1, **more):
    tree.process(pid, "condor_startd", parent, **more)
    tree.process(pid + 1, name, pid)
    tree.process(pid + 2, "condor_starter", pid)
    tree.process(pid + 3, "job", pid + 2, mib=500, session=pid + 3)


def test_a_startd_is_a_peer_from_its_hooks_first_word_until_it_exits(tree, look):
    add_startd(tree, 50, "python3")
    assert look() is None
    tree.process(51, peers.process_name(4096, 100), 50)
    assert look() == Peers(4096, 400, processes=1)
    tree.exit(51)
    assert look() == Peers(4096, 400, processes=1)
    tree.exit(50)
    assert look() is None


def test_a_startd_first_seen_as_a_fork_of_its_master_is_a_peer(tree, look):
    tree.process(40, "condor_master", 1)
    tree.process(50, "condor_master", 40)
    assert look() is None
    add_startd(tree, 50, peers.process_name(4096, 0), parent=40)
    assert look() == Peers(4096, 500, processes=1)


def test_a_pilot_in_our_job_and_the_startd_that_we_run_under_are_no_peers(tree, look):
    add_startd(tree, 50, peers.process_name(4096, 0), parent=21)
    add_startd(tree, 2, peers.process_name(4096, 0))
    tree.process(10, "condor_startd", 5)
    assert look() is None


def test_peers_within_our_limit_come_first(tree, look):
    tree.cgroup("/daemons", max=4000, current=100)
    add_startd(tree, 50, peers.process_name(1 << 40, 0), cgroup="0::/daemons2")
    assert look() == Peers(8192, 500, processes=1)
    add_startd(tree, 60, peers.process_name(1000, 0), cgroup="0::/daemons/other")
    assert look() == Peers(1000, 500, share_our_limit=True, processes=1)
