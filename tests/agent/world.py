"""A made-up node on which the real hook runs, with no clock and no pool."""

import functools
import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import expanded
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.errands import Errand
from condor_memwatch.agent.journal import entries, files
from condor_memwatch.agent.main import Hook
from condor_memwatch.agent.sensors import Scan, WatchedStartd
from condor_memwatch.agent.startd import JobName, Offer, Slot, Slots, Startd
from condor_memwatch.agent.tools import Tools
from condor_memwatch.errors import MemwatchError
from condor_memwatch.linux.cgroup import Cgroup
from condor_memwatch.linux.host import Contents
from condor_memwatch.linux.jobs import JobReading
from condor_memwatch.linux.kills import Kills
from condor_memwatch.linux.node import Memory, NodeReading
from condor_memwatch.linux.processes import Outsider

EPOCH = 1_800_000_000
expanded_macros = functools.cache(expanded.macros)


def config(folder="/nonexistent", macros=(), late="", version="25.14.1", **settings):
    """`reserve_mib=0` stands for MEMWATCH_RESERVE_MIB = 0."""
    site = "".join(f"MEMWATCH_{name.upper()} = {value}\n" for name, value in settings.items())
    places = {"LOG": str(folder), "LOCK": str(folder), "FULL_HOSTNAME": "node"}
    return Config({**expanded_macros(site, late, (), version), **places, **dict(macros)})


def at_once(work):
    """Takes the place of a thread, so that a test is the same each time."""
    work()


def reading(available, ram=8192, **more):
    memory = None if available is None else Memory(ram, available, ram - available)
    return NodeReading(**{"ram_mib": ram, "available_mib": available, "memory": memory, **more})


def slots(*each, total_mib=8192, job_keys=()):
    return Slots({slot.name: slot for slot in each}, Offer(total_mib), "node", job_keys)


@dataclass
class Process:
    mib: float
    request_mib: int = 256
    started_s: float = -100
    rate_mib_s: float = 0
    goal_mib: float = 0
    ends_s: float = math.inf
    cpus: int = 1
    is_parallel: bool = False
    is_borrower: bool = False
    has_process: bool = True  # A starter may be fetching the input, or clearing up.
    has_begun: bool = True


class MadeUpStartd(Startd):
    """Stands in for the tools alone. The live tests prove what a startd makes of the ads."""

    def __init__(self, world):
        super().__init__(Tools(), world.config, at_once)
        self._world, self._query = world, Errand(self._leave_unanswered)

    def _leave_unanswered(self, work):
        self._answer = work
        self._world.queries_s.append(self._world.now_s)

    def tell(self, ads):
        for ad in re.findall(r"(?ms).*?^-.*?\n", ads):
            self._world.hear(ad)
            if "- orders" in ad:
                expires_at = re.search(r"time\(\) <= (\d+)", ad)
                names = re.findall(r'\[0\] is "(.*?)"', ad)
                self._world.hear_orders(names, int(expires_at[1]) - EPOCH if names else 0)

    def has_read(self, told_bytes):
        return self._world.now_s >= self._world.stalled_until_s

    def answer(self):
        if self.is_asking and self._world.now_s - self.asked_s >= self._world.answer_s:
            self._answer()

    def list_slots(self, job_keys):
        world = self._world
        if world.denial:
            raise MemwatchError(world.denial)
        offer = Offer(int(world.overcommit * world.ram_mib), share_of_detected=world.overcommit)
        whole = Slot("slot1", offer.total_mib, world.cores, is_partitionable=True)
        whole = whole._replace(is_closed=world.is_closed, lacks_gate=world.lacks_gate)
        whole = whole._replace(**world.slot_changes)
        carved = [
            Slot(
                name,
                job.request_mib,
                job.cpus,
                is_dynamic=True,
                job=JobName(name, "ann@ap", f"ap#{name}#1"),
                is_parallel=job.is_parallel,
                is_borrower=job.is_borrower,
                has_begun=job.has_begun and world.config.tells_job_pids,
                is_evicting=world.is_evicting(name),
            )
            for name, job in world.jobs.items()
        ]
        return slots(whole, *carved, job_keys=job_keys)._replace(offer=offer)

    def run_push_tool(self):
        self._world.tool_runs_s.append(self._world.now_s)
        if self._world.refuses_push:
            raise MemwatchError('Received "DENIED" from server for user condor@node')
        if self._world.push_errors:
            raise MemwatchError(self._world.push_errors.pop())


class MadeUpKills:
    """tests/linux/test_kills.py proves what the real sensor makes of the kernel's counters."""

    def __init__(self):
        self.next = Kills()

    def watch(self, jobs):
        pass

    def read(self, node, now_s):
        found, self.next = self.next, Kills()
        return found


class World:
    """It is the hook's clock and its sensors too."""

    startd_pid, stalled_until_s, spawn = 1, -math.inf, staticmethod(at_once)
    cores, overcommit, lacks_gate = 8, 1, False

    def __init__(self, ram_mib=2048, jobs=4, exit_s=0.5, answer_s=0, macros=(), **settings):
        self.ram_mib, self.exit_s, self.answer_s = ram_mib, exit_s, answer_s
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        self.config = config(self.folder, macros, **{"job_usage": False, **settings})
        self.jobs = {f"1.{n}": Process(240, started_s=n - 100) for n in range(jobs)}
        self.outsiders = {"sshd": Process(17)}
        self.unnamed_mib, self.kills, self.reclaims = 200, MadeUpKills(), 0
        self.hides_processes, self.has_cgroups = False, True
        self.is_closed, self.refuses_push, self.denial = False, False, ""
        self.push_errors, self.tool_runs_s = [], []  # Each error fails one run of the tool.
        # These are for the partitionable slot, as the startd lists it.
        self.slot_changes = {"lists_loans": True, "has_borrowing_rule": True}
        self.more = {}  # More fields for each reading of the node.
        self.scan_cpu_s, self.scan_takes_s, self.ranking_takes_s = 0.0001, 0, 0
        self.now_s, self.clock_step_s, self.lowest_mib = 0.0, 0, ram_mib
        self.turns, self.printed, self.queries_s, self.scans_s, self.rankings_s = [], [], [], [], []
        self._scanned_jobs = set()
        self.node = self
        self.restart_hook(after_s=0)

    def restart_hook(self, after_s=5):
        self._pass(after_s)
        self.startd = MadeUpStartd(self)
        self.startd.ask_for_slots((), self.now_s)
        self.hook = Hook(self.config, self, self.startd, self, self.spawn)
        return self

    # What happens on the node.

    @property
    def available_mib(self):
        everyone = [*self.jobs.values(), *self.outsiders.values()]
        return int(self.ram_mib - self.unnamed_mib - sum(process.mib for process in everyone))

    def leave(self, mib):
        """At once, and by no process, as a tmpfs would."""
        self.unnamed_mib += self.available_mib - mib
        return self

    def grow(self, name, goal_mib, rate_mib_s):
        process = self.jobs.get(name) or self.outsiders.setdefault(name, Process(0))
        process.goal_mib, process.rate_mib_s = goal_mib, rate_mib_s
        return self

    def kill(self, job=None, evidence=None):
        """By default, the job's cgroup proves that it died of the node."""
        self.jobs.pop(job, None)
        self.kills.next = Kills(1, victims={job} - {None}) if evidence is None else evidence
        self.reclaims += 1
        return self

    def hear(self, ad):
        self.printed.append((self.now_s, ad))

    def hear_orders(self, names, expires_s):
        for job in map(self.jobs.get, self.jobs.keys() & names):
            job.ends_s = min(job.ends_s, self.now_s + self.exit_s)

    def is_evicting(self, name):
        return self.jobs[name].ends_s < math.inf

    def run(self, seconds, may_fail=False):
        end_s = self.now_s + seconds
        while self.now_s < end_s:
            self.startd.answer()
            self.turns.append(self.hook.step())
            self._pass(max(min(self.hook.wait_s, end_s - self.now_s), 0) + 1e-6)
        assert may_fail or not [problem for problem in self.problems if " at " in problem]
        return self

    def _pass(self, seconds):
        self._grow(seconds)
        self.now_s += seconds
        self.lowest_mib = min(self.lowest_mib, self.available_mib)
        self.jobs = {name: job for name, job in self.jobs.items() if job.ends_s > self.now_s}

    def _grow(self, seconds):
        for process in [*self.jobs.values(), *self.outsiders.values()]:
            grown_mib = process.mib + process.rate_mib_s * seconds
            process.mib = max(process.mib, min(grown_mib, process.goal_mib))

    # What the hook has made of it.

    @property
    def verdict(self):
        return self.turns[-1].verdict

    @property
    def problems(self):
        return self.hook.problems.messages

    def entries(self, *events):
        path = self.folder / files.NAME
        every = map(entries.parse, path.read_text().splitlines() if path.exists() else ())
        return [entry for entry in every if entry.event in events or not events]

    def victims(self, event="shed"):
        return [victim.job for entry in self.entries(event) for victim in entry.victims]

    def times_s(self, text):
        """When an ad with this text was printed."""
        return [at_s for at_s, ad in self.printed if text in ad]

    @property
    def pushes_s(self):
        return self.times_s("- update:true")

    @property
    def cleared(self):
        """MemwatchVictims, as it is advertised now."""
        stories = ["", *(ad for _, ad in self.printed if "- story" in ad)]
        return "".join(re.findall(r'MemwatchVictims = "(.*)"', stories[-1]))

    # The hook's clock and sensors.

    def monotonic(self):
        return self.now_s

    def time(self):
        return EPOCH + self.now_s + self.clock_step_s

    def read(self):
        anon_mib = int(sum(each.mib for each in [*self.jobs.values(), *self.outsiders.values()]))
        contents = Contents(anon_mib << 10, max(self.unnamed_mib - 200, 0) << 10)
        known = {"oom_kills": 0, "reclaims": self.reclaims, "contents": contents, **self.more}
        return reading(max(self.available_mib, 0), self.ram_mib, **known)

    @property
    def watched_startd(self):
        return WatchedStartd(self.startd_pid, ())

    def usable_swap_mib(self, node, scan):
        return 0

    def are_processes_hidden(self):
        return self.hides_processes

    def has_v2_job_cgroups(self):
        return self.has_cgroups

    def ended(self, keys):
        return set(keys) - self.jobs.keys()

    def may_have_new_job(self):
        return self.jobs.keys() != self._scanned_jobs

    def scan(self, node, own_slots_mib):
        self.scans_s.append(self.now_s)
        self._scanned_jobs, began_at = set(self.jobs), self.time()
        readings = [
            JobReading(
                key=name,
                slot=name,
                used_kib=int(job.mib) << 10,
                surely_used_kib=int(job.mib) << 10,
                age_s=max(self.now_s - job.started_s, 0.001) * job.has_process,
                processes=40,
                cgroup=Cgroup(2, "", name) if self.has_cgroups else None,
            )
            for name, job in self.jobs.items()
        ]
        self._pass(self.scan_takes_s)
        return Scan(readings, began_at=began_at, cpu_s=self.scan_cpu_s)

    def largest_outsiders(self):
        self.rankings_s.append(self.now_s)
        self._pass(self.ranking_takes_s)
        named = (Outsider(n, sum(n.encode()), int(p.mib)) for n, p in self.outsiders.items())
        return sorted(named, key=lambda outsider: -outsider.memory_mib)


def shedding(**options):
    return World(**{"shed": "true", **options}).run(10)


def metrics(path):
    lines = (line.split() for line in path.read_text().splitlines() if line[0] != "#")
    return {name.removeprefix("condor_memwatch_"): float(value) for name, value in lines}
