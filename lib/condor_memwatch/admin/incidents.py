"""A journal's entries, gathered into incidents: the stretches in which a node was in trouble."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..agent.culprit import JOB, PROCESS
from ..agent.journal.entries import LONGEST_GAP_S, Entry, JobNote, Level, Victim
from ..linux.processes import Outsider
from .journals import EntryKey, Journals

_LONGEST_SILENCE_S = 1.5 * LONGEST_GAP_S
_SEVERITY = {"short": 1, "starved": 2}
_BLOWS = ("kill", "shed", "would-shed")


class Loss(NamedTuple):
    time: float
    event: str  # This is one of _BLOWS.
    victim: Victim


class Incident(NamedTuple):
    node: str
    start: float
    end: float  # If it has not ended, this is the time of the last entry.
    has_ended: bool
    state: str  # The worst that it reached.
    oom_kills: int
    culprit: str | None
    culprit_kind: str | None
    culprit_owner: str | None  # If the culprit is a job, this is whose it was.
    losses: list[Loss]
    possible_victims: list[Victim]
    samples: list[Level]
    # The rest are as they were at its worst, when least was available.
    reason: str
    ram_mib: int | None
    available_mib: int | None
    holdings: dict[str, int]
    swap_mib: int
    outsiders: Sequence[Outsider]
    jobs: Sequence[JobNote]

    @property
    def victims(self) -> list[str]:
        """The jobs that were killed or shed through no fault of theirs."""
        lost = (loss.victim for loss in self.losses if loss.event != "would-shed")
        return list(dict.fromkeys(victim.name for victim in lost if not victim.is_at_fault))


def within(journals: Journals, since: float, until: float) -> Iterator[Incident]:
    """An incident that touches the period is given whole. No other is even read."""
    for keys, has_ended in _stretches(journals.keys()):
        # An incident goes on for a while after its last tally.
        end = keys[-1].time + (0 if has_ended else LONGEST_GAP_S)
        if keys[0].time <= until and end >= since:
            yield _incident(journals.entries(keys), keys, has_ended)


def _stretches(keys: Iterable[EntryKey]) -> Iterator[tuple[list[EntryKey], bool]]:
    """Each incident's entries, and whether it has ended."""
    stretch: list[EntryKey] = []
    for key in keys:
        if stretch and key.node != stretch[-1].node:
            yield stretch, False
            stretch = []
        elif stretch and key.event == "start" and key.time - stretch[-1].time > _LONGEST_SILENCE_S:
            yield stretch, True  # The node was down in between.
            stretch = []
        if stretch or key.state != "healthy" or key.event in _BLOWS:
            stretch.append(key)
        if stretch and key.state == "healthy":
            yield stretch, True
            stretch = []
    if stretch:
        yield stretch, False


def _available_mib(entry: Entry) -> int | None:
    """Releases up to 1.2 have only the samples, of which a kill's last is from after it."""
    if entry.available_mib is not None:
        return entry.available_mib
    last = entry.samples[-2 if entry.event == "kill" else -1 :]
    return min((sample.available_mib for sample in last), default=None)


def _culprit_kind(entry: Entry) -> str | None:
    """Releases up to 1.2 blamed only jobs and processes, and did not say which."""
    if entry.culprit_kind or not entry.culprit:
        return entry.culprit_kind
    return PROCESS if any(each.name == entry.culprit for each in entry.outsiders) else JOB


def _badness(entry: Entry) -> tuple[bool, float, bool, int]:
    """How bad the entry's moment was. Some entries only count, and show no memory."""
    available_mib = _available_mib(entry)
    return (
        entry.event not in ("tally", "not-shed"),
        -math.inf if available_mib is None else -available_mib,
        entry.event in _BLOWS,
        _SEVERITY.get(entry.state, 0),
    )


def _weight_of_blame(entry: Entry) -> tuple[object, ...]:
    return entry.culprit is not None, entry.event in _BLOWS, _badness(entry)


def _incident(entries: Iterable[Entry], keys: Sequence[EntryKey], has_ended: bool) -> Incident:
    """Sums up the entries. A node can be short for months, so they are taken one at a time."""
    worst = blaming = Entry(0, "tally", "healthy")
    losses: list[Loss] = []
    possible_victims: list[Victim] = []
    samples: dict[float, Level] = {}
    oom_kills = 0
    for entry in entries:
        worst = max(worst, entry, key=_badness)
        blaming = max(blaming, entry, key=_weight_of_blame)
        oom_kills += entry.oom_kills
        possible_victims += entry.possible_victims
        samples |= {sample.time: sample for sample in entry.samples}
        for victim in entry.victims:
            if entry.event in _BLOWS:
                losses.append(Loss(entry.time, entry.event, victim))
            elif entry.takes_back_a_shed:
                losses = [lost for lost in losses if lost[1:] != ("shed", victim)]
    owners = (job.owner for job in blaming.jobs if job.job and job.job == blaming.culprit)
    return Incident(
        node=keys[0].node,
        start=keys[0].time,
        end=keys[-1].time,
        has_ended=has_ended,
        state=max((key.state for key in keys), key=lambda state: _SEVERITY.get(state, 0)),
        oom_kills=oom_kills,
        culprit=blaming.culprit,
        culprit_kind=_culprit_kind(blaming),
        culprit_owner=next(owners, None),
        losses=losses,
        possible_victims=possible_victims,
        samples=sorted(samples.values(), key=lambda sample: sample.time),
        reason=worst.reason,
        ram_mib=worst.ram_mib,
        available_mib=_available_mib(worst),
        holdings={holding.kind: holding.memory_mib for holding in worst.holdings},
        swap_mib=worst.swap_mib,
        outsiders=worst.outsiders,
        jobs=worst.jobs,
    )
