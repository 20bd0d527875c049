"""What the counters prove. live/test_guest_site.py shows that real kernels count in this way."""

import collections
import random
import shutil

import pytest

from condor_memwatch.linux import cgroup
from condor_memwatch.linux.cgroup import Cgroup
from condor_memwatch.linux.jobs import JobReading
from condor_memwatch.linux.kernel import Kernel, Reader
from condor_memwatch.linux.kills import KillSensor
from condor_memwatch.linux.node import Confinement, NodeSensor

BASE = "/system.slice/condor.service/htcondor"
DOCKER, POSTGRES = "/system.slice/docker-1.scope", "/system.slice/postgres.service"


class Host:
    """It counts as the kernel does."""

    def __init__(self, tree, version=2, own="/system.slice/condor.service/daemons", is_local=False):
        self.is_local = is_local or version == 1
        self.tree, self.version, self.now_s, self.total = tree, version, 0, 0
        self.events = collections.defaultdict(collections.Counter)
        self.jobs, self._old_folders = {}, 0
        tree.mount_cgroups(own, version, options="rw" + ",memory_localevents" * is_local)
        tree.write("proc/vmstat", "oom_kill 0\n")
        for path in (own, POSTGRES):
            self.count(path)
        self.node = NodeSensor(tree.kernel, Confinement())
        self.sensor = KillSensor(tree.kernel, cgroup.read_mounts(Reader(tree.kernel)))

    def count(self, path, **events):
        parts = path.split("/")
        above = ["/".join(parts[:n]) for n in range(2, len(parts))]
        for each in [*above, path]:
            self.events[each].update(events if not self.is_local or each == path else {})
            self.events[f"local {each}"].update(events if each == path else {})
            for name, counts in (("events", each), ("events.local", f"local {each}")):
                kinds = ("max", "oom", "oom_kill", "oom_group_kill")
                lines = (f"{kind} {self.events[counts][kind]}\n" for kind in kinds)
                name = name if self.version == 2 else "oom_control"
                self.tree.write(f"sys/fs/cgroup{each}/memory.{name}", "".join(lines))
            self.tree.write(f"sys/fs/cgroup{each}/memory.failcnt", f"{self.events[each]['oom']}\n")

    def start(self, *keys, path=None):
        for key in keys:
            self.jobs[key] = path or f"{BASE}/{key}"
            self.count(self.jobs[key])
        return self

    def remove(self, path):
        """The folder is moved aside, since the file system might give its inode out again."""
        self._old_folders += 1
        shutil.move(
            self.tree.path / f"sys/fs/cgroup{path}", self.tree.path / str(self._old_folders)
        )
        del self.events[path], self.events[f"local {path}"]
        return self

    def end(self, key):
        return self.remove(self.jobs.pop(key))

    def kill(self, path, processes=1, at_limit_of=None):
        """Only HTCondor has a cgroup's processes killed together."""
        if at_limit_of:
            self.count(at_limit_of, oom=1, max=1)
        if path:
            self.count(path, oom_kill=processes, oom_group_kill=int(path.startswith(BASE)))
        self.total += processes
        self.tree.write("proc/vmstat", f"oom_kill {self.total}\n")
        return self

    def read(self, after_s=0.25):
        self.now_s += after_s
        self.sensor.watch(
            [
                JobReading(key, key, 1, 1, cgroup=Cgroup(self.version, "/sys/fs/cgroup", path))
                for key, path in self.jobs.items()
            ]
        )
        found = self.sensor.read(self.node.read(), self.now_s)
        return (*found[:2], set(found.victims), set(found.possible_victims)) if found else None


@pytest.fixture
def host(tree):
    made = Host(tree).start("a", "b", "c").start("docker", path=DOCKER)
    assert made.read() is None
    return made


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize("key", ["a", "docker"])
@pytest.mark.parametrize("is_at_own_limit", [False, True])
def test_a_victim_is_told_from_a_job_at_its_own_limit(host, key, is_removed, is_at_own_limit):
    host.kill(host.jobs[key], 3, at_limit_of=host.jobs[key] if is_at_own_limit else None)
    if is_removed:
        host.end(key)
    assert host.read() == (None if is_at_own_limit else (3, 0, {key}, set()))
    assert host.read() is None and host.read(60) is None


@pytest.mark.parametrize("key", ["a", "docker"])
def test_a_job_that_ends_as_an_outsider_is_killed_is_no_victim(host, key):
    assert host.kill(POSTGRES).end(key).read() == (1, 0, set(), set())


def test_a_container_that_ends_as_a_service_dies_is_only_a_possible_victim(host):
    assert host.kill(POSTGRES).remove(POSTGRES).end("docker").read() == (1, 0, set(), {"docker"})


def test_one_job_of_many_processes_is_killed_as_two_others_end(host):
    assert host.kill(f"{BASE}/a", 80).end("b").end("c").read() == (80, 0, {"a"}, set())


def test_if_its_cgroup_has_gone_too_nobody_is_named(host):
    found = host.kill(f"{BASE}/a", 80).end("a").end("b").end("c").read()
    assert found == (80, 0, set(), {"a", "b", "c"})


def test_two_that_are_killed_together_are_both_named(host):
    found = host.kill(f"{BASE}/a", 5).kill(f"{BASE}/b", 9).end("a").end("b").read()
    assert found == (14, 0, {"a", "b"}, set())


@pytest.mark.parametrize("key", ["a", "docker"])
@pytest.mark.parametrize("is_at_own_limit", [False, True])
def test_a_cgroup_that_goes_between_its_listing_and_its_reading(
    host, monkeypatch, key, is_at_own_limit
):
    path, read = host.jobs[key], Kernel.read_or_empty

    def read_too_late(kernel, name):
        if name.endswith(f"{path}/memory.events") and key in host.jobs:
            host.end(key)
        return read(kernel, name)

    host.kill(path, at_limit_of=path if is_at_own_limit else None)
    monkeypatch.setattr(Kernel, "read_or_empty", read_too_late)
    assert host.read() == (None if is_at_own_limit else (1, 0, {key}, set()))


def test_the_rest_of_a_kill_at_the_limit_is_no_new_kill(host):
    assert host.kill(f"{BASE}/a", at_limit_of=f"{BASE}/a").read() is None
    assert host.kill(f"{BASE}/a", 79).end("a").read() is None


def test_a_limit_that_was_met_long_ago_excuses_no_later_kill(host):
    assert host.kill(f"{BASE}/a", at_limit_of=f"{BASE}/a").read() is None
    host.count(f"{BASE}/a", oom=1)
    assert host.end("a").read(6) is None
    assert host.kill(f"{BASE}/b").end("b").read() == (1, 0, {"b"}, set())


def test_the_slots_next_job_is_not_taken_for_the_last(host):
    host.remove(f"{BASE}/a").count(f"{BASE}/a")
    assert host.kill(f"{BASE}/a").read() == (1, 0, set(), set())


def test_an_outsider_at_its_own_limit_is_no_concern(host):
    assert host.kill(POSTGRES, at_limit_of=POSTGRES).read() is None


def test_a_kill_that_no_cgroup_counts_is_unexplained(host):
    assert host.kill(None).end("a").read() == (0, 1, set(), set())


@pytest.mark.parametrize("is_the_nodes", [False, True])
def test_a_limit_above_a_job_excuses_it_only_if_that_is_the_nodes_size(tree, host, is_the_nodes):
    service = "/system.slice/condor.service"
    if is_the_nodes:
        tree.cgroup(service, max=1000, current=1000)
    found = host.kill(f"{BASE}/a", at_limit_of=service).end("a").read()
    assert found == ((1, 0, {"a"}, set()) if is_the_nodes else None)


def test_in_a_pilot_only_its_own_kills_count(tree):
    tree.cgroup("/pilot", max=1000, current=1000)
    pilot = Host(tree, own="/pilot")
    assert pilot.read() is None and pilot.kill(POSTGRES).read() is None
    assert pilot.kill("/pilot", at_limit_of="/pilot").read() == (1, 0, set(), set())


@pytest.mark.parametrize("seed", range(20))
def test_among_256_jobs_no_innocent_is_named_and_no_victim_is_missed(tree, seed):
    chance, host = random.Random(seed), Host(tree).start(*map(str, range(256 if seed < 2 else 30)))
    host.read()
    for _ in range(4):
        killed, *ended = chance.sample(sorted(host.jobs), chance.randint(1, 4))
        is_at_own_limit, path = chance.random() < 0.4, host.jobs[killed]
        host.kill(path, chance.randint(1, 99), at_limit_of=path if is_at_own_limit else None)
        for key in [*ended, killed] if chance.random() < 0.6 else ended:
            host.end(key)
        found = host.read()
        assert found is None if is_at_own_limit else killed in found[2] | found[3]
        assert not found or found[2] <= {killed}
        assert host.read(6) is None


@pytest.mark.parametrize(
    ("at_limit_of", "is_removed", "expected"),
    [
        (None, False, (1, 0, {"a"}, set())),
        (f"{BASE}/a", False, (0, 1, set(), set())),
        (None, True, (0, 1, set(), set())),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("below", ["", "/job.scope"])
def test_local_counts_prove_something_only_while_the_cgroup_is_there(
    tree, version, below, at_limit_of, is_removed, expected
):
    host = Host(tree, version, is_local=True).start("a", "b")
    assert host.read() is None
    host.kill(f"{BASE}/a{below}", at_limit_of=at_limit_of and at_limit_of + below)
    assert (host.end("a") if is_removed else host).read() == expected


@pytest.mark.parametrize("version", [1, 2])
def test_local_counts_below_the_limit_are_added_up_and_remembered(tree, version):
    limit = "/system.slice/condor.service"
    tree.cgroup(
        limit,
        {"total_active_file": 0, "total_inactive_file": 0},
        limit_in_bytes=1000,
        usage_in_bytes=9,
        max=1000,
        current=9,
    )
    host = Host(tree, version, is_local=True).start("a", "b").kill(f"{BASE}/a", 2).kill(POSTGRES)
    assert host.node.read().oom_kills == 2
    assert host.end("a").kill(POSTGRES).node.read().oom_kills == 2
    assert host.kill(f"{BASE}/b", at_limit_of=limit).end("b").node.read().oom_kills == 3
