"""Journals, gathered into incidents: the stretches in which a node was short or starved."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..agent.journal import entries as journal
from ..agent.journal import files as journal_files
from ..agent.journal.entries import LONGEST_GAP_S, Entry, JobNote, Level, Victim
from ..errors import MemwatchError
from ..linux.processes import Outsider

_LONGEST_LINE = 1 << 20
_WARNINGS_A_FILE = 10
_LONGEST_SILENCE_S = 1.5 * LONGEST_GAP_S
_SEVERITY = ("healthy", "short", "starved")
_BLOWS = ("kill", "shed", "would-shed")


class Loss(NamedTuple):
    time: float
    event: str  # This is one of _BLOWS.
    victim: Victim

    @property
    def name(self) -> str:
        return self.victim.job or f"on {self.victim.slot}"


class Incident(NamedTuple):
    node: str
    start: float
    end: float  # If it has not ended, this is the time of the last entry.
    has_ended: bool
    state: str  # The worst that it reached.
    reason: str
    ram_mib: int | None
    oom_kills: int
    culprit: str | None
    losses: list[Loss]
    outsiders: Sequence[Outsider]  # These and the jobs are as they were at its worst.
    jobs: Sequence[JobNote]
    samples: list[Level]


class Report(NamedTuple):
    incidents: list[Incident]
    would_have_refused: int
    would_have_refused_killed: int
    would_have_refused_running_at_kill: int
    gate_cost_core_hours: float
    covered_since: float | None


def read(names: Iterable[str], warn: Callable[[str], None]) -> list[Entry]:
    """A name is a journal or a folder of them. An entry that is in two copies counts once."""
    entries: dict[Entry, None] = {}
    for name in names:
        paths = [name]
        if os.path.isdir(name):
            files = (os.path.join(top, file) for top, _, found in os.walk(name) for file in found)
            paths = sorted(p for p in files if journal_files.NAME in os.path.basename(p))
            if not paths:
                raise MemwatchError(f"{name} holds no {journal_files.NAME}; has the hook run?")
        for path in paths:
            try:
                entries |= dict.fromkeys(_entries(path, warn))
            except OSError as error:
                raise MemwatchError(f"{path}: {error.strerror}") from None
    return sorted(entries, key=lambda entry: (entry.node, entry.time))


def _entries(path: str, warn: Callable[[str], None]) -> Iterator[Entry]:
    flaws, is_journal = 0, False
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            # After a crash, a file system may leave zeros where a line was.
            if text := line.strip("\0\ufeff \t\n"):
                is_journal |= journal.OPENING.startswith(text[: len(journal.OPENING)])
                try:
                    yield journal.parse(text)
                    is_journal = True
                except ValueError as error:
                    flaws += 1
                    if flaws <= _WARNINGS_A_FILE:
                        warn(f"{path}: line {number} is skipped: {error}")
                    elif not is_journal:
                        break
    if flaws and not is_journal:
        raise MemwatchError(f"{path} is not a condor-memwatch journal")
    if flaws > _WARNINGS_A_FILE:
        warn(f"{path}: and {flaws - _WARNINGS_A_FILE} more lines")


def report(entries: Sequence[Entry], since: float = -math.inf, until: float = math.inf) -> Report:
    """Takes what `read` returns. An incident that touches the period is given whole."""
    incidents = (_incident(*stretch) for stretch in _stretches(entries))
    within = [entry for entry in entries if since <= entry.time <= until]
    killed = (victim for entry in within if entry.event == "kill" for victim in entry.victims)
    touching = (incident for incident in incidents if _touches(incident, since, until))
    return Report(
        incidents=sorted(touching, key=lambda incident: incident.start),
        would_have_refused=sum(entry.would_have_refused for entry in within),
        would_have_refused_killed=sum(victim.would_be_refused for victim in killed),
        would_have_refused_running_at_kill=sum(entry.refused_at_kill for entry in within),
        gate_cost_core_hours=round(sum(entry.idle_core_s for entry in within) / 3600, 3),
        covered_since=min((entry.time for entry in entries), default=None),
    )


def _touches(incident: Incident, since: float, until: float) -> bool:
    # An incident goes on for a while after its last tally.
    end = incident.end + (0 if incident.has_ended else LONGEST_GAP_S)
    return incident.start <= until and end >= since


def _stretches(entries: Iterable[Entry]) -> Iterator[tuple[list[Entry], bool]]:
    """Each incident's entries, and whether it has ended."""
    stretch: list[Entry] = []
    for entry in entries:
        if stretch and entry.node != stretch[-1].node:
            yield stretch, False
            stretch = []
        elif (
            stretch
            and entry.event == "start"
            and entry.time - stretch[-1].time > _LONGEST_SILENCE_S
        ):
            yield stretch, True  # The node was down in between.
            stretch = []
        if stretch or entry.state != "healthy" or entry.event in _BLOWS:
            stretch.append(entry)
        if stretch and entry.state == "healthy":
            yield stretch, True
            stretch = []
    if stretch:
        yield stretch, False


def _incident(entries: Sequence[Entry], has_ended: bool) -> Incident:
    def weight(entry: Entry) -> tuple[bool, bool, int]:
        severity = _SEVERITY.index(entry.state) if entry.state in _SEVERITY else 0
        return entry.event != "tally", entry.event in _BLOWS, severity

    worst_first = sorted(entries, key=weight, reverse=True)
    losses: list[Loss] = []
    for entry in entries:
        for victim in entry.victims:
            if entry.event in _BLOWS:
                losses.append(Loss(entry.time, entry.event, victim))
            elif entry.event == "not-shed":
                losses = [lost for lost in losses if lost[1:] != ("shed", victim)]
    samples = {sample.time: sample for entry in entries for sample in entry.samples}
    worst = worst_first[0]
    return Incident(
        node=worst.node,
        start=entries[0].time,
        end=entries[-1].time,
        has_ended=has_ended,
        state=max(entries, key=lambda entry: weight(entry)[2]).state,
        reason=worst.reason,
        ram_mib=worst.ram_mib,
        oom_kills=sum(entry.oom_kills for entry in entries),
        culprit=next((entry.culprit for entry in worst_first if entry.culprit), None),
        losses=losses,
        outsiders=worst.outsiders,
        jobs=worst.jobs,
        samples=sorted(samples.values(), key=lambda sample: sample.time),
    )
