"""Turns what the hook has seen into entries, writes them, and advertises the last week's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...attributes import VICTIM_LISTS, Value
from ...linux.node import Memory
from ...linux.processes import Outsider
from ...text import size
from .. import ads, outside
from ..accounting import NOTICEABLE_MIB
from ..config import Config
from ..culprit import LENDING, Culprit
from ..sample import Sample
from ..sensors import OUTSIDERS_NAMED
from ..turn import NO_WISHES, Feature, Turn, Wishes
from ..updates import AT_ONCE
from ..verdict import HEALTHY, UNKNOWN, Verdict
from . import rollout
from .entries import LONGEST_GAP_S, Entry, Holding, JobNote, Level, Victim
from .files import JournalFiles
from .victims import Kill, RecentIncidents

_LEVELS_KEPT_S = 60
_MOST_JOBS = 1000
_FIRST_GAP_S = 2  # Tallies come this soon after a change, and then ever more rarely.
_SETTLED_GAP_S = 30
_NEW_LOW_SHARE = 0.9  # An incident gets a full entry each time that it is a tenth worse.


class Recorder(Feature):
    def __init__(
        self,
        config: Config,
        publish_only: bool,
        find_culprit: Callable[[Sample], Culprit | None],
        is_private: Callable[[], bool],
    ) -> None:
        self._startd_name, self._publish_only = config.startd_name, publish_only
        self._find_culprit = find_culprit
        self._files = JournalFiles(config.log_folder, config.startd_log, is_private)
        self._recent = RecentIncidents()
        for entry in self._files.recent_news():
            self._recent.add(entry)
        self._advertised: dict[str, Value] = {}

        self._state = UNKNOWN
        self._last_samples: list[Sample] = []  # The last two.
        self._lowest_mib, self._lowest_s = math.inf, -math.inf  # Of this incident's entries.
        self._levels: list[Level] = []
        # These wait for a look at the jobs and the outsiders that is later than they are.
        self._changes: list[tuple[Entry, Sample]] = []
        self._kill: Kill | None = None

        self._refusals = rollout.Refusals()
        self._counted_at_kill: set[str] = set()
        self._refused_s = self._tallied_s = -math.inf
        self._gap_s: float = _FIRST_GAP_S
        # These two are counted since the last entry that had them.
        self._refused_jobs, self._idle_core_s = 0, 0.0
        self._idle_cores = 0
        self._borrowed_core_s, self._borrowed_s = 0.0, -math.inf
        self._could_gain_core_s = 0.0

    def update(self, turn: Turn) -> Wishes:
        sample, memory, wishes = turn.sample, turn.sample.node.memory, NO_WISHES
        if memory and turn.verdict.state != UNKNOWN:
            for entry in sorted(self._entries(turn, memory), key=lambda entry: entry.time):
                self._files.add(entry)
                self._recent.add(entry)
                if entry.event == "tally":
                    wishes |= self._after_tally(turn)
            self._last_samples = [*self._last_samples[-1:], sample]
        if chores := self._files.chores():
            wishes |= Wishes(chores=chores)
        return wishes | self._look_for_waiting_entries(sample) | self._advertise(sample)

    def _entries(self, turn: Turn, memory: Memory) -> list[Entry]:
        level_before = self._levels[-1:]
        self._note_level(turn.sample, memory)
        # This comes first, since the count that follows forgets the jobs that have just died.
        if turn.new_kills:
            self._note_kills(turn, level_before)
        self._count_for_rollout(turn)
        self._count_loans(turn.sample)
        self._could_gain_core_s += turn.wishes.could_gain_cores * turn.sample.gap_s
        entries = []
        has_counts = self._state != HEALTHY or self._borrowed_core_s or self._could_gain_core_s
        if turn.verdict.state != self._state:
            self._begin_change(turn)
        elif self._state != HEALTHY and self._is_new_low(turn.sample, memory):
            self._await_look(self._full_entry(turn, "low"), turn.sample)
        elif has_counts and turn.sample.now_s - self._tallied_s >= self._gap_s:
            entries.append(self._tally(turn))
        entries += self._shedding(turn)
        entries += self._finished_changes(turn)
        if kill := self._finished_kill(turn):
            entries.append(kill)
        return entries

    def _note_level(self, sample: Sample, memory: Memory) -> None:
        """Adds to the last minute's levels, of which one a second is kept, and the latest."""
        levels = self._levels
        if len(levels) > 1 and 0 <= levels[-1].time - levels[-2].time < 1:
            del levels[-1]
        while len(levels) > 1 and abs(sample.wall_time - levels[1].time) >= _LEVELS_KEPT_S:
            del levels[0]
        levels.append(Level(round(sample.wall_time, 1), memory.available_mib, sample.outside_mib))

    def _count_for_rollout(self, turn: Turn) -> None:
        sample, now_s = turn.sample, turn.sample.now_s
        if not self._publish_only:
            if self._last_samples:
                self._idle_core_s += self._idle_cores * (now_s - self._last_samples[-1].now_s)
            self._idle_cores = rollout.cores_kept_idle(sample, turn.verdict)
        elif refusals := self._refusals.count(sample.jobs, turn.verdict):
            if now_s - self._refused_s >= LONGEST_GAP_S:
                self._gap_s = _FIRST_GAP_S
            self._refused_jobs, self._refused_s = self._refused_jobs + refusals, now_s

    def _count_loans(self, sample: Sample) -> None:
        if sample.borrowers:
            if sample.now_s - self._borrowed_s >= LONGEST_GAP_S:
                self._gap_s = _FIRST_GAP_S
            self._borrowed_core_s += sample.borrowed_cores * sample.gap_s
            self._borrowed_s = sample.now_s

    def _bare_entry(self, turn: Turn, event: str) -> Entry:
        # Until the startd has answered, the config must give the very name that it will.
        node = turn.sample.slots.node if turn.sample.slots else self._startd_name
        return Entry(turn.sample.wall_time, event, turn.verdict.state, node)

    def _full_entry(self, turn: Turn, event: str) -> Entry:
        return self._bare_entry(turn, event)._replace(
            reason=turn.verdict.reason, ram_mib=turn.sample.node.ram_mib, samples=(*self._levels,)
        )

    def _with_counts(self, entry: Entry, now_s: float) -> Entry:
        entry = entry._replace(
            would_have_refused=self._refused_jobs,
            idle_core_s=round(self._idle_core_s, 1),
            borrowed_core_s=round(self._borrowed_core_s, 1),
            could_gain_core_s=round(self._could_gain_core_s, 1),
        )
        self._refused_jobs = 0
        self._idle_core_s = self._borrowed_core_s = self._could_gain_core_s = 0
        self._tallied_s = now_s
        return entry

    def _tally(self, turn: Turn) -> Entry:
        self._gap_s = min(1.5 * self._gap_s, LONGEST_GAP_S)
        entry = self._bare_entry(turn, "tally")._replace(samples=(self._levels[-1],))
        return self._with_counts(entry, turn.sample.now_s)

    def _after_tally(self, turn: Turn) -> Wishes:
        """Asks for the slots in a long incident, since only they show if an owner has come."""
        if self._publish_only or self._gap_s < _SETTLED_GAP_S or turn.wishes.scan:
            return NO_WISHES
        return Wishes(slots_since_s=turn.sample.now_s)

    def _begin_change(self, turn: Turn) -> None:
        entry = self._full_entry(turn, "start" if self._state == UNKNOWN else "state")
        if self._state == HEALTHY:
            self._lowest_mib = math.inf
        self._await_look(self._with_counts(entry, turn.sample.now_s), turn.sample)
        self._state, self._gap_s = turn.verdict.state, _FIRST_GAP_S
        self._recent.add(entry)  # It can then go to the collector together with the new state.

    def _is_new_low(self, sample: Sample, memory: Memory) -> bool:
        below_mib = min(_NEW_LOW_SHARE * self._lowest_mib, self._lowest_mib - NOTICEABLE_MIB)
        is_due = sample.is_scanned and sample.now_s - self._lowest_s >= _FIRST_GAP_S
        return is_due and memory.available_mib <= below_mib

    def _await_look(self, entry: Entry, sample: Sample) -> None:
        self._changes.append((entry, sample))
        self._lowest_mib = min(self._lowest_mib, entry.samples[-1].available_mib)
        self._lowest_s = sample.now_s

    def _finished_changes(self, turn: Turn) -> list[Entry]:
        sample = turn.sample
        looked_s = min(sample.scanned_s, sample.ranked_s)
        ready = [(entry, then) for entry, then in self._changes if then.now_s <= looked_s]
        del self._changes[: len(ready)]
        return [
            self._with_users_of_memory(entry, sample._replace(node=then.node), turn.verdict)
            for entry, then in ready
        ]

    def _note_kills(self, turn: Turn, level_before: Sequence[Level]) -> None:
        sample, recent = turn.sample, self._last_samples or [turn.sample]
        if not self._kill:
            # A kill frees memory, so the lower of the readings before it tells most.
            before = min(reversed(recent), key=_available_mib)
            levels = tuple(dict.fromkeys([*self._levels[:-1], *level_before, self._levels[-1]]))
            reason = f"{size(before.node.available_mib)} available, and the kernel killed a process"
            entry = self._full_entry(turn, "kill")._replace(
                reason=reason + outside.clause(before), samples=levels
            )
            self._kill = Kill(entry, before, set(self._refusals.refused_keys))
        self._kill.add(turn.new_kills, sample.kills, recent, sample.now_s)

    def _finished_kill(self, turn: Turn) -> Entry | None:
        kill, sample = self._kill, turn.sample
        if not (kill and (entry := kill.entry(sample))):
            return None
        entry = entry._replace(refused_at_kill=len(kill.refused_keys - self._counted_at_kill))
        self._kill, self._counted_at_kill = None, kill.refused_keys
        # The outsider that took the memory may have gone by now, or may only now be known.
        is_recent = kill.killed_s - kill.before.ranked_s <= _LEVELS_KEPT_S
        outsiders = [*kill.before.outsiders, *sample.outsiders] if is_recent else sample.outsiders
        seen = kill.before._replace(outsiders=_largest(outsiders))
        return self._with_users_of_memory(entry, seen, turn.verdict)

    def _shedding(self, turn: Turn) -> list[Entry]:
        entries = []
        for kind, job, cause, then in turn.wishes.events:
            if kind == "not-shed":
                entry = self._bare_entry(turn, kind)
            else:
                # The job has gone by now, so the memory is shown as it was at the order.
                seen = (then or turn.sample)._replace(outsiders=turn.sample.outsiders)
                entry = self._with_users_of_memory(self._full_entry(turn, kind), seen, turn.verdict)
            if kind == "shed" and job.is_borrower:
                entry = entry._replace(redone_core_s=round(job.age_s * job.cpus, 1))
                entry = self._with_counts(entry, turn.sample.now_s)
            entries.append(entry._replace(reason=cause, victims=(Victim.of(job),)))
        return entries

    def _with_users_of_memory(self, entry: Entry, sample: Sample, verdict: Verdict) -> Entry:
        """Adds where the memory is, the largest jobs and outsiders, and the culprit."""
        if (entry.event, entry.state) == ("start", HEALTHY):
            return entry._replace(samples=())
        is_recovery = (entry.event, entry.state) == ("state", HEALTHY)
        culprit = None if is_recovery else self._culprit(sample, verdict)
        largest = sorted(sample.jobs, key=lambda job: -job.used_mib)[:_MOST_JOBS]
        holdings = {"jobs": outside.jobs_mib(sample), **outside.by_kind(sample)}
        return entry._replace(
            culprit=culprit.name if culprit else None,
            culprit_kind=culprit.kind if culprit else None,
            outsiders=tuple(sample.outsiders),
            jobs=tuple(map(JobNote.of, largest)),
            available_mib=sample.node.available_mib,
            holdings=tuple(Holding(kind, mib) for kind, mib in holdings.items() if mib),
            swap_mib=sample.node.used_swap_mib,
        )

    def _culprit(self, sample: Sample, verdict: Verdict) -> Culprit | None:
        """Who took the memory. On a node that is not short, only loans can have run it out."""
        has_lent = sample.now_s - self._borrowed_s <= _LEVELS_KEPT_S
        if has_lent and not verdict.is_short:
            return Culprit(LENDING, LENDING, 0)
        return self._find_culprit(sample)

    def _look_for_waiting_entries(self, sample: Sample) -> Wishes:
        """Asks for the look at the jobs and the outsiders that some entries wait for."""
        times_s = [then.now_s for _, then in self._changes]
        if self._kill:
            times_s.append(self._kill.killed_s)
        if not times_s:
            return NO_WISHES
        return Wishes(
            scan=self._kill is not None or sample.scanned_s < max(times_s),
            outsiders=sample.ranked_s < max(times_s),
        )

    def _advertise(self, sample: Sample) -> Wishes:
        values, last = self._recent.attributes(sample.wall_time), self._advertised
        if sample.slots is None or values == last:
            return NO_WISHES
        self._advertised = values
        # These go on the first slot alone, to spare the collector.
        wishes = Wishes(ads=ads.for_first_slot("story", sample.slots.first, values))
        # A new victim's owner may be about to ask.
        if any(values.get(name) != last.get(name) for name in VICTIM_LISTS):
            return wishes | Wishes(updates=(AT_ONCE,))
        return wishes


def _available_mib(sample: Sample) -> float:
    return sample.node.memory.available_mib if sample.node.memory else math.inf


def _largest(outsiders: Sequence[Outsider]) -> list[Outsider]:
    """Each process once, at the most that it was seen to use."""
    by_pid = {each.pid: each for each in sorted(outsiders, key=lambda each: each.memory_mib)}
    return sorted(by_pid.values(), key=lambda each: -each.memory_mib)[:OUTSIDERS_NAMED]
