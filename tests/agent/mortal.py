"""A made-up node that can run out: with an OOM killer, swap, slow exits and a late startd."""

import math
from typing import NamedTuple

from agent.world import Process, World
from condor_memwatch.agent.settings import Settings
from condor_memwatch.agent.shedding.danger import floor_of

GIB = 1024
TICK_S = 0.05
FREEING_MIB_S = 4 * GIB
STARTD_S_A_JOB = 0.025  # A real startd was seen to need 0.015.
POLL_S = 5


class End(NamedTuple):
    name: str
    how: str  # shed, killed by the kernel, or as another guard says
    at_s: float
    mib: float
    work_s: float


def steady(rate_mib_s, total_mib):
    return lambda s: min(rate_mib_s * s, total_mib)


def stepped(step_mib, every_s, total_mib):
    return lambda s: min(step_mib * (1 + s // every_s), total_mib)


def sawtooth(rate_mib_s, peak_mib, rest_s=2):
    rise_s = peak_mib / rate_mib_s
    return lambda s: rate_mib_s * phase_s if (phase_s := s % (rise_s + rest_s)) < rise_s else 0


class MortalNode(World):
    """The hook's orders reach the jobs only as the real startd would carry them out."""

    def __init__(self, ram_mib, jobs=(), late_s=0.3, guard=None, **options):
        """`guard` is called at each tick, and takes the place of shedding."""
        self.late_s, self.guard = late_s, guard
        self.disk_swap_mib, self.jobs_may_swap = 0, True
        self.ends, self.exiting = [], {}
        self.most_wanted_mib = 0  # The most that would have been in use, had no job been ended.
        self._demand, self._demand_from_s = (lambda _: 0), 0
        self._unread, self._orders, self._startd_free_s = [], ([], 0), 0
        super().__init__(ram_mib, jobs=0, **{"shed": "false" if guard else "true", **options})
        self.jobs = {f"1.{n}": job for n, job in enumerate(jobs)}
        self.outsiders["matlab"] = Process(0)

    def demand(self, mib_after_s):
        """From now on, the outside takes this much more than it has."""
        base_mib = self.outsiders["matlab"].mib
        self._demand, self._demand_from_s = (lambda s: base_mib + mib_after_s(s)), self.now_s
        return self

    def take(self, mib):
        return self.demand(lambda _: mib)

    def end(self, name, how):
        job = self.jobs[name]
        if name not in self.exiting:
            job.rate_mib_s, job.goal_mib, self.exiting[name] = 0, 0, job
            work_s = (self.now_s - job.started_s) * job.cpus
            self.ends.append(End(name, how, self.now_s, job.mib, work_s))

    def is_evicting(self, name):
        return name in self.exiting

    def ended_by(self, how):
        return [end.name for end in self.ends if end.how == how]

    @property
    def floor_mib(self):
        return floor_of(self.ram_mib, Settings())

    @property
    def had_to_free_mib(self):
        return max(self.most_wanted_mib + self.floor_mib - self.ram_mib, 0)

    @property
    def freed_mib(self):
        return sum(end.mib for end in self.ends)

    @property
    def free_swap_mib(self):
        return self.disk_swap_mib + min(self.available_mib, 0)

    def hear_orders(self, names, expires_s):
        self._unread.append((self.now_s, names, expires_s))

    def usable_swap_mib(self, node, scan):
        return self.free_swap_mib if self.jobs_may_swap else 0

    def scan(self, node, own_slots_mib):
        """Without cgroups, a process that exits seems to hold nothing from the first moment."""
        found = super().scan(node, own_slots_mib)
        if self.has_cgroups:
            return found
        emptied = {"used_kib": 0, "surely_used_kib": 0}
        jobs = [job._replace(**emptied) if job.key in self.exiting else job for job in found.jobs]
        return found._replace(jobs=jobs)

    def run(self, seconds, may_fail=False):
        if self.guard:
            self._pass(seconds)
            return self
        return super().run(seconds, may_fail)

    def _pass(self, seconds):
        ticks = math.ceil(seconds / TICK_S)
        for _ in range(ticks):
            self._tick(seconds / ticks)

    def _tick(self, seconds):
        self.outsiders["matlab"].mib = self._demand(self.now_s + seconds - self._demand_from_s)
        for name, job in list(self.exiting.items()):
            job.mib = max(job.mib - FREEING_MIB_S * seconds, 0)
            if not job.mib:
                del self.exiting[name]
                self._clear_up(name)
        super()._pass(seconds)
        self.guard(self) if self.guard else self._be_the_startd()
        left_mib = self.available_mib
        gone_mib = self.freed_mib - sum(job.mib for job in self.exiting.values())
        self.most_wanted_mib = max(self.most_wanted_mib, self.ram_mib - left_mib + gone_mib)
        if left_mib + (self.disk_swap_mib if self.jobs_may_swap else 0) < 0:
            self._be_the_oom_killer()

    def _clear_up(self, name):
        del self.jobs[name]

    def _be_the_startd(self):
        is_stalled = self.now_s < self.stalled_until_s
        self.answer_s = math.inf if is_stalled else self.late_s
        if is_stalled:
            return
        while self._unread and self.now_s - self._unread[0][0] >= self.late_s:
            self._orders = self._unread.pop(0)[1:]
        names, expires_s = self._orders
        if self.refuses_push and self.now_s % POLL_S > 2 * TICK_S:
            return
        for name in names if self.now_s < expires_s + 1 else ():
            is_free = self.refuses_push or self.now_s >= self._startd_free_s
            if name in self.jobs and name not in self.exiting and is_free:
                self.end(name, "shed")
                busy_from_s = max(self._startd_free_s, self.now_s - TICK_S)
                self._startd_free_s = busy_from_s + STARTD_S_A_JOB

    def _be_the_oom_killer(self):
        """The kernel waits for a process that is exiting, and else kills the largest job."""
        if self.exiting:
            name = next(iter(self.exiting))
        elif self.jobs:
            name = max(self.jobs, key=lambda name: self.jobs[name].mib)
            self.end(name, "killed")
            self.kill(name)
        else:
            return
        self.exiting.pop(name)
        self.jobs.pop(name, None)


def busy_node(ram_mib, jobs, used_share=0.85, filled_share=0.9, **options):
    """Like jobs of many ages, which use `filled_share` of their requests, and have settled."""
    mib = used_share * ram_mib / jobs
    request_mib = math.ceil(mib / filled_share)
    running = [Process(mib, request_mib, started_s=-60 * (jobs - n)) for n in range(jobs)]
    return MortalNode(ram_mib, running, **options).run(5)
