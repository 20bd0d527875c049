"""A mortal node with a queue of jobs, each of which follows a series of its memory."""

import itertools
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from agent.lending_rules import LOAN, MOST_STARTS_TO_BORROW, PLACE, Books
from agent.mortal import POLL_S, TICK_S, MortalNode
from agent.world import EPOCH, Process

STEP_S = 2
WORKLIFE_S = 1200
QUEUED = 200  # So many of a user's jobs wait at a time.


class Queued(NamedTuple):
    request_mib: int
    mib: list  # Its memory every STEP_S. It starts from nothing, and is linear in between.
    cpus: int = 1
    may_borrow: bool = True
    starts: int = 0
    # A starter's phases. Only in the second does it have a process: a prepare hook's.
    fetches_s: int = 0
    prepares_s: int = 0
    lingers_s: int = 0

    @property
    def borrows(self):
        return self.may_borrow and self.starts < MOST_STARTS_TO_BORROW


class User:
    def __init__(self, jobs, only_borrows=False):
        self.waiting, self._source, self.only_borrows = [], iter(jobs), only_borrows

    def refilled(self):
        self.waiting += itertools.islice(self._source, max(QUEUED - len(self.waiting), 0))
        return self.waiting


@dataclass
class Run:
    job: Queued
    user: User
    claimed_s: float
    step: int  # Its place in the job's series, which is below 0 until the job itself begins.
    is_suspended: bool = False
    leaves_s: float = math.inf  # When its starter goes, once the job is over.
    is_lost: bool = False

    @property
    def is_running(self):
        return (
            self.step >= 0 and not (self.is_suspended or self.is_lost) and math.isinf(self.leaves_s)
        )

    @property
    def core_s(self):
        return max(self.step, 0) * STEP_S * self.job.cpus


class QueueingNode(MortalNode):
    """The negotiator passes over jobs that do not fit. One that was ended goes to the front.

    The startd's part goes by the ads that the hook prints. Each job gets a slot of a new name, even
    on a claim that is reused.
    """

    def __init__(self, ram_mib, cores, queue, overcommit=1, has_hook=True, cycle_s=10, **options):
        self.cores, self.overcommit, self.has_hook = cores, overcommit, has_hook
        self.cycle_s, self.users = cycle_s, [User(queue)]  # The first user has the best priority.
        self.runs, self.finished, self.starts, self.losses = {}, [], [], []
        self._done_core_s = {PLACE: 0, LOAN: 0}
        self._ads, self._credits_mib, self._step, self._advertised_mib = {}, {}, 0, 0
        super().__init__(ram_mib, **{"lend": "true", **options})

    # What came of it.

    def work_core_s(self, kinds=(PLACE, LOAN)):
        """The core-time of the runs that were not ended early."""
        runs = (run for name, run in self.runs.items() if self._kind(name) in kinds)
        going_core_s = sum(run.core_s for run in runs if not run.is_lost)
        return sum(map(self._done_core_s.get, kinds)) + going_core_s

    @property
    def redone_core_s(self):
        return sum(core_s for *_, core_s in self.losses)

    @property
    def shed_with_a_place(self):
        return [name for name, how, kind, _ in self.losses if (how, kind) == ("shed", PLACE)]

    @property
    def borrowers(self):
        return [name for name, job in self.jobs.items() if job.is_borrower]

    @property
    def suspended(self):
        return [name for name, run in self.runs.items() if run.is_suspended]

    def printed_value(self, name):
        found = re.search(rf"(?m)^{name} = (.*)", "".join(self._ads.values()))
        return found[1] if found else "undefined"

    def _kind(self, name):
        return LOAN if self.jobs[name].is_borrower else PLACE

    # The startd.

    def hear(self, ad):
        tag = ad.rsplit("\n", 2)[1].split()[1] if "MemorySampleTime =" not in ad else ""
        self._ads[tag] = ad
        if tag == "terms":
            terms = re.findall(r'\(SlotEval\("(\w+)", Activity.*?\? (\d+)', ad)
            self._credits_mib = {slot: int(mib) for slot, mib in terms}
        if ad.endswith("update:true\n"):
            self._advertise()

    def _advertise(self):
        self._advertised_mib = self.books().loan_room_mib

    @property
    def lendable_mib(self):
        """What all requests may add up to, with loans."""
        capacity = re.search(r"time\(\) <= (\d+) \? (\d+)", self._ads.get("terms", ""))
        if not capacity or self.now_s > int(capacity[1]) - EPOCH:
            return 0
        return int(capacity[2]) + sum(map(self._credit_mib, self.runs))

    def _credit_mib(self, name):
        return 0 if self.runs[name].is_suspended else self._credits_mib.get(name, 0)

    def books(self):
        node_ad, lends = self._ads.get("", ""), self.hook.settings.lends
        usable = re.search(r"FirstUpdateMemwatchUsable = (\d+)", node_ad)
        limit_mib = self.ram_mib * (1 if lends else self.overcommit)
        limit_mib = min(limit_mib, int(usable[1]) if usable else math.inf)
        is_starved = "MemoryStarved = true" in node_ad
        placed = [job for job in self.jobs.values() if not job.is_borrower]
        lent = [job for job in self.jobs.values() if job.is_borrower]
        return Books(
            ram_mib=self.ram_mib,
            cores=self.cores,
            limit_mib=-1 if is_starved else limit_mib,
            placed_mib=sum(job.request_mib for job in placed),
            placed_cores=sum(job.cpus for job in placed),
            lent_mib=sum(job.request_mib for job in lent),
            lent_cores=sum(job.cpus for job in lent),
            lendable_mib=0 if is_starved else self.lendable_mib,
        )

    def admits(self, job):
        """A rule of another kind than the config's can say no here."""
        return True

    def _negotiate(self):
        """A cycle gives the slot to one user, by its last ad. The schedd then takes the rest."""
        books, has_matched = self.books(), False
        for user in self.users:
            for job in list(user.refilled()):
                is_known = has_matched or job.request_mib <= self._advertised_mib
                may_borrow = job.borrows and is_known
                judge = books._replace(limit_mib=-1) if user.only_borrows else books
                kind = judge.offer(job.request_mib, job.cpus, may_borrow)
                if kind and self.admits(job):
                    slot = Process(0, job.request_mib, cpus=job.cpus, is_borrower=kind == LOAN)
                    self._start(job, user, slot, self.now_s)
                    books, has_matched = self.books(), True
            if has_matched:
                self._advertise()
                return

    def _start(self, job, user, slot, claimed_s):
        user.waiting[:] = _without(user.waiting, job)
        name = f"slot1_{len(self.starts) + 1}"
        self.runs[name] = Run(job, user, claimed_s, -(job.fetches_s + job.prepares_s) // STEP_S)
        self.jobs[name] = Process(0, slot.request_mib, self.now_s, cpus=slot.cpus)
        self.jobs[name].is_borrower = slot.is_borrower
        self.starts.append((self.now_s, self._kind(name), job))
        self._note_phase(name)

    def _leave(self, name):
        """The starter goes, and the claim takes its user's next job if it may."""
        kind, goes_on = self._kind(name), self.books().claim_goes_on
        is_reused = goes_on(kind == LOAN, self._credit_mib(name))
        run, slot = self.runs.pop(name), self.jobs.pop(name)
        if run.is_lost:
            self._advertise()
            return
        self._done_core_s[kind] += run.core_s
        self.finished.append(run.job)
        if is_reused and self.now_s - run.claimed_s <= WORKLIFE_S:
            for job in run.user.refilled():
                fits = job.request_mib <= slot.request_mib and job.cpus <= slot.cpus
                if fits and (job.borrows or kind == PLACE) and self.admits(job):
                    self._start(job, run.user, slot, run.claimed_s)
                    return
        self._advertise()

    def end(self, name, how):
        run = self.runs[name]
        if run.is_lost:
            return
        run.is_lost, run.leaves_s = True, math.inf
        run.user.waiting.insert(0, run.job._replace(starts=run.job.starts + 1))
        self.losses.append((name, how, self._kind(name), run.core_s))
        super().end(name, how)

    def _clear_up(self, name):
        self.jobs[name].has_process = False
        self.runs[name].leaves_s = self.now_s + self.runs[name].job.lingers_s
        if not self.runs[name].job.lingers_s:
            self._leave(name)

    def _poll(self):
        if not (borrowers := self.borrowers):
            return
        books = self.books()
        waiting = re.findall(r'"(slot\w+)"', self._ads.get("waiting", ""))
        for name in borrowers:
            self.runs[name].is_suspended = name in waiting and books.free_cores < 0
        until = re.search(r"time\(\) > (\d+)", self._ads["lease"])
        if books.is_overdrawn and self.now_s > int(until[1]) - EPOCH:
            for name in borrowers:
                self.end(name, "recalled")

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
            if len(self.runs) > len(self.jobs):  # The kernel has killed.
                self.runs = {name: self.runs[name] for name in self.jobs}
            if self.now_s >= next_step_s - 1e-9:
                self._step += 1
                self._take_step()

    def _grow(self, seconds):
        share = min((self.now_s + seconds) / STEP_S - self._step, 1)
        for name, run in self.runs.items():
            if run.is_running:
                before_mib = run.job.mib[run.step - 1] if run.step else 0
                self.jobs[name].mib = before_mib + share * (run.job.mib[run.step] - before_mib)

    def _take_step(self):
        for name, run in self.runs.items():
            if run.is_running or (run.step < 0 and not run.is_lost):
                run.step += 1
                self._note_phase(name)
        for name in [name for name, run in self.runs.items() if run.leaves_s <= self.now_s]:
            self._leave(name)
        if self._step * STEP_S % POLL_S < STEP_S:
            self._poll()
        if self._step * STEP_S % self.cycle_s == 0:
            self._negotiate()

    def _note_phase(self, name):
        run, process = self.runs[name], self.jobs[name]
        if run.step <= 0:
            process.has_begun = run.step == 0
            process.has_process = run.step >= -run.job.prepares_s // STEP_S
        elif run.step == len(run.job.mib):
            process.mib, process.has_process = 0, False
            run.leaves_s = self.now_s + run.job.lingers_s


def _without(jobs, job):
    """The list less that very job. Another may be equal to it, and to compare two takes long."""
    place = next(number for number, each in enumerate(jobs) if each is job)
    return jobs[:place] + jobs[place + 1 :]
