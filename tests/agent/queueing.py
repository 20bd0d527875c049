"""A mortal node with a queue of jobs, each of which follows a series of its memory."""

import collections
import math
import re
from typing import NamedTuple

from agent.mortal import TICK_S, MortalNode
from agent.world import EPOCH, Process
from condor_memwatch.agent.lending.places import ON_OFFER_S

STEP_S, CYCLE_S = 2, 10
MOST_STARTS_TO_BORROW = 2


class Queued(NamedTuple):
    request_mib: int
    mib: list  # Its memory every STEP_S. It starts from nothing, and is linear in between.
    cpus: int = 1
    may_borrow: bool = True
    starts: int = 0


class QueueingNode(MortalNode):
    """The queue is served in order, and a job that was shed or killed goes to its front.

    The startd's part is a model of the config's rules, which goes by the ads that the hook prints.
    tests/config/test_lend.py checks the rules themselves.
    """

    def __init__(self, ram_mib, cores, queue, overcommit=3, has_hook=True, **options):
        self.cores, self.overcommit, self.has_hook = cores, overcommit, has_hook
        self.queue, self._source = collections.deque(), iter(queue)
        self.runs, self.finished, self.done_core_s = {}, [], 0
        self._placed_s = {}  # When each job has a place for good, if its request goes on fitting.
        self.shed_with_a_place = []  # This is by the model's own count, and not the hook's.
        self._ads, self._step, self._started = {}, 0, 0
        super().__init__(ram_mib, **{"lend": "true", **options})

    # What came of it.

    @property
    def work_core_s(self):
        running = (job for name, job in self.jobs.items() if name not in self.exiting)
        return self.done_core_s + sum((self.now_s - job.started_s) * job.cpus for job in running)

    @property
    def redone_core_s(self):
        return sum(end.work_s for end in self.ends)

    @property
    def promised_mib(self):
        return sum(job.request_mib for job in self.jobs.values())

    def printed_value(self, name):
        found = re.search(rf"(?m)^{name} = (.*)", "".join(self._ads.values()))
        return found[1] if found else "undefined"

    # The startd.

    def hear(self, ad):
        self._ads[ad.rsplit("\n", 2)[1].split()[1] if "MemorySampleTime =" not in ad else ""] = ad

    def admits(self, job):
        if sum(each.cpus for each in self.jobs.values()) + job.cpus > self.cores:
            return False
        promised_mib, node_ad = self.promised_mib + job.request_mib, self._ads.get("", "")
        if promised_mib > self.overcommit * self.ram_mib or "MemoryStarved = true" in node_ad:
            return False
        usable = re.search(r"FirstUpdateMemwatchUsable = (\d+)", node_ad)
        limit_mib = self.ram_mib if self.hook.settings.lend else math.inf
        if promised_mib <= min(int(usable[1]) if usable else math.inf, limit_mib):
            return True
        vacant_mib = min(int(usable[1]) if usable else math.inf, limit_mib) + self._sum("Unplaced")
        return promised_mib <= self.lendable_mib and (
            _may_borrow(job) or promised_mib <= vacant_mib
        )

    @property
    def lendable_mib(self):
        """What all requests may add up to, with loans."""
        terms = self._ads.get("terms", "")
        capacity = re.search(r"time\(\) <= (\d+) \? (\d+)", terms)
        if not capacity or self.now_s > int(capacity[1]) - EPOCH:
            return 0
        return int(capacity[2]) + self._sum("Credit")

    def _sum(self, name):
        line = self.printed_value(f"FirstUpdateMemwatch{name}")
        terms = re.findall(r'SlotEval\("(\w+)".*?\? (\d+)', line)
        return sum(int(mib) for slot, mib in terms if slot in self.jobs)

    def _serve_queue(self):
        while self.queue or (job := next(self._source, None)):
            if not self.queue:
                self.queue.append(job)
            if not self.admits(self.queue[0]):
                return
            job, self._started = self.queue.popleft(), self._started + 1
            name = f"slot1_{self._started}"
            self.runs[name] = job, self._step
            self.jobs[name] = Process(
                0, job.request_mib, self.now_s, cpus=job.cpus, may_borrow=_may_borrow(job)
            )

    def end(self, name, how):
        if name not in self.exiting:
            job, _ = self.runs.pop(name)
            self.queue.appendleft(job._replace(starts=job.starts + 1))
            self.shed_with_a_place += [name] if how == "shed" and name in self._placed_s else []
        super().end(name, how)

    # Time.

    def run(self, seconds, may_fail=False):
        if not self.has_hook:
            self._pass(seconds)
            return self
        end_s = self.now_s + seconds
        while self.now_s < end_s:  # The world's records would grow too large in a day.
            for record in (self.turns, self.queries_s, self.scans_s, self.rankings_s):
                record.clear()
            super().run(min(end_s - self.now_s, 600), may_fail)
        return self

    def _pass(self, seconds):
        """All memory is linear between two steps, so small ticks are needed only for an order."""
        end_s = self.now_s + seconds
        while (left_s := end_s - self.now_s) > 1e-9:
            next_step_s = (self._step + 1) * STEP_S
            is_busy = self.exiting or self._unread or self._orders[0]
            self._tick(min(left_s, next_step_s - self.now_s, TICK_S if is_busy else math.inf))
            if self.now_s >= next_step_s - 1e-9:
                self._step += 1
                self._take_step()

    def _grow(self, seconds):
        share = min((self.now_s + seconds) / STEP_S - self._step, 1)
        for name, (job, first_step) in self.runs.items():
            step = self._step - first_step
            before_mib = job.mib[step - 1] if step else 0
            self.jobs[name].mib = before_mib + share * (job.mib[step] - before_mib)

    def _take_step(self):
        for name, (job, first_step) in list(self.runs.items()):
            if self._step - first_step == len(job.mib):
                del self.runs[name], self.jobs[name]
                self.finished.append(job)
                self.done_core_s += len(job.mib) * STEP_S * job.cpus
        if self._step % (CYCLE_S // STEP_S) == 0:
            self._serve_queue()
        self._note_places()

    def _note_places(self):
        def can_be_displaced(name):
            return self.jobs[name].may_borrow and self._placed_s.get(name, math.inf) > self.now_s

        placed_s, promised_mib = {}, 0
        for name in sorted(self.jobs, key=can_be_displaced):
            job = self.jobs[name]
            promised_mib += job.request_mib
            if promised_mib <= self.ram_mib or not can_be_displaced(name):
                wait_s = 0 if job.started_s == self.now_s else ON_OFFER_S
                placed_s[name] = self._placed_s.get(name, self.now_s + wait_s)
        self._placed_s = placed_s


def _may_borrow(job):
    return job.may_borrow and job.starts < MOST_STARTS_TO_BORROW
