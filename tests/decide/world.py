"""A made-up node on which the loop runs by its own plan, with no clock and no pool."""

from dataclasses import dataclass

from condor_memwatch.decide import schedule
from condor_memwatch.decide.decision import decide
from condor_memwatch.decide.gate import Slots
from condor_memwatch.decide.state import State
from condor_memwatch.decide.tick import Layout, Listing, Scan, Slot, Tenant, Tick
from condor_memwatch.sense.consumers import Holder
from condor_memwatch.sense.jobs import JobReading
from condor_memwatch.sense.node import NodeReading
from condor_memwatch.settings import Settings

EPOCH = 1_800_000_000


@dataclass
class Process:
    mib: float
    request_mib: int = 256
    started_s: float = -100
    rate_mib_s: float = 0
    goal_mib: float = 0
    ends_s: float = float("inf")


class World:
    def __init__(self, ram_mib=2048, jobs=4, exit_s=0.5, **settings):
        self.ram_mib, self.exit_s, self.settings = ram_mib, exit_s, Settings(**settings)
        self.jobs = {f"1.{n}": Process(240, started_s=n - 100) for n in range(jobs)}
        self.outsiders = {"sshd": Process(17)}
        self.unnamed_mib, self.kills, self.stalls = 200, 0, 0
        self.is_closed = False
        self.node, self.tick = {}, {}  # more fields for each reading, and for each tick
        self.state, self.listing, self.now_s = State(), Listing(), 0.0
        self.decisions, self.lowest_mib = [], ram_mib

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

    def kill(self, job):
        del self.jobs[job]
        self.kills, self.stalls = self.kills + 1, self.stalls + 1
        return self

    def entries(self, *events):
        every = (entry for decision in self.decisions for entry in decision.entries)
        return [entry for entry in every if entry.event in events or not events]

    def victims(self, event="shed"):
        return [victim.job for entry in self.entries(event) for victim in entry.victims]

    def run(self, seconds):
        end_s = self.now_s + seconds
        while self.now_s < end_s:
            self.state, decision = decide(self.state, self._sample(), self.settings)
            self.decisions.append(decision)
            for order in decision.orders:
                if job := self.jobs.get(order.job.key):
                    job.ends_s = min(job.ends_s, self.now_s + self.exit_s)
            wait_s = schedule.plan(self.state, self.settings, self.now_s).wait_s
            self._pass(min(wait_s, end_s - self.now_s + 1e-6))
        return self

    def _pass(self, seconds):
        self.now_s += seconds
        for process in [*self.jobs.values(), *self.outsiders.values()]:
            grown_mib = process.mib + process.rate_mib_s * seconds
            process.mib = max(process.mib, min(grown_mib, process.goal_mib))
        self.lowest_mib = min(self.lowest_mib, self.available_mib)
        self.jobs = {name: job for name, job in self.jobs.items() if job.ends_s > self.now_s}

    def _sample(self):
        plan, now_s = schedule.plan(self.state, self.settings, self.now_s), self.now_s
        available = max(self.available_mib, 0)
        if plan.ask_startd or not self.listing.layout:
            self.listing = Listing(self._layout(), self.state.job_keys, asked_s=now_s)
        node = NodeReading(
            self.ram_mib, available, self.ram_mib - available, oom_kills=self.kills,
            stalls=self.stalls, **self.node,
        )  # fmt: skip
        plan = schedule.Plan() if self.kills > plan.known_kills else plan
        scan = outsiders = None
        if available < plan.scan_below_mib or (plan.scan_new_sandbox and self.jobs):
            readings = tuple(
                JobReading(name, name, *[int(job.mib) << 10] * 2, 0, now_s - job.started_s, (9,))
                for name, job in self.jobs.items()
            )
            scan = Scan(readings, EPOCH + now_s, 0.0001)
        if available < plan.name_below_mib:
            named = (Holder(n, sum(n.encode()), int(p.mib)) for n, p in self.outsiders.items())
            outsiders = tuple(sorted(named, key=lambda holder: -holder.memory_mib))
        return Tick(
            now_s, EPOCH + now_s, node, None, True, scan, outsiders, self.listing, **self.tick
        )

    def _layout(self):
        slots = [
            Slot(name, job.request_mib, True, tenant=Tenant(name, "ann@ap", f"ap#{name}#1"))
            for name, job in self.jobs.items()
        ]
        whole = Slot("slot1", self.ram_mib, is_partitionable=True, cpus=8, is_closed=self.is_closed)
        return Layout([whole, *slots], Slots(self.ram_mib), "node")
