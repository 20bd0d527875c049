"""Who requests memory that they do not use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..condor import adfile
from ..condor.ads import UNIVERSES_WITHOUT_NODES
from ..condor.daemons import Daemons
from ..condor.deadline import in_own_child_process
from ..condor.jobad import JobAd
from ..condor.streams import Listener
from ..errors import MemwatchError
from . import capacity, fromad, groups, inputs, memory_time, outcome, projection
from .clearing import Clearer
from .groups import Groups, JobGroup
from .kinds import GroupBy
from .memory_time import MemoryTime
from .schedd import Schedd
from .selection import EVERY_JOB, Selection
from .spool import Spool

MOST_KINDS = 500


class Owner(NamedTuple):
    owner: str
    jobs: int
    measured_jobs: int
    requested_gib_hours: float
    used_gib_hours: float
    unused_gib_hours: float
    lost_gib_hours: float
    saved_gib_hours: float
    groups: list[JobGroup]


_FIGURES = Owner._fields[1:-1]


class AccountingGroup(NamedTuple):
    accounting_group: str | None
    jobs: int
    requested_gib_hours: float
    used_gib_hours: float
    unused_gib_hours: float
    lost_gib_hours: float


class Waste(NamedTuple):
    """Each list has the worst first."""

    owners: list[Owner]
    accounting_groups: list[AccountingGroup]  # This is empty if no job is in one.
    notes: list[str]
    largest_slot_mib: float | None  # This is given only if some advice is above it.


class WasteCounter:
    """Counts the selected jobs of any number of sources."""

    def __init__(
        self, daemons: Daemons, selection: Selection, group_by: GroupBy, listener: Listener
    ) -> None:
        self._daemons, self._group_by, self._listener = daemons, group_by, listener
        self._selection, self._query = selection, selection.query
        self._clearer = Clearer(daemons, listener.warn)
        self._spool = Spool()
        self._has_ads = False

    def read_files(self, paths: Sequence[str]) -> None:
        needed = self._selection.needed_attributes(with_owner=True)

        def read(file: inputs.Input, warn: Callable[[str], None]) -> None:
            if not file.is_log:
                ads = projection.checked(adfile.ads(file.chunks(), warn), needed, warn)
                self._add(filter(self._query.admits, ads))
            elif file.is_named:
                raise MemwatchError("an event log names no owners; `condor_memwatch job` reads it")

        inputs.read_each(paths, read, self._listener)
        if not self._has_ads and (self._listener.warnings or self._selection == EVERY_JOB):
            raise inputs.nothing_read(paths, self._listener)

    def ask_schedd(self) -> None:
        schedd = Schedd(self._daemons, self._listener, self._group_by.attribute)
        self._add(schedd.select(self._query), schedd.takes_retries)

    def ask_every_schedd(self) -> None:
        """One that fails is named, and the others count."""
        schedds, answers = self._daemons.each_schedd(), 0
        for name, daemons in schedds.items():
            try:
                ads, takes_retries, warnings = in_own_child_process(
                    functools.partial(self._fetch, daemons)
                )
                answers += 1
            except MemwatchError as error:
                ads, takes_retries, warnings = [], None, [str(error)]
            self._add(ads, takes_retries)
            for warning in warnings:
                self._listener.warn(f"{name}: {warning}")
        if not answers:
            raise MemwatchError(self._listener.warnings[0] if schedds else "the pool has no schedd")

    def _fetch(self, daemons: Daemons) -> tuple[list[JobAd], bool | None, list[str]]:
        listener = Listener()
        schedd = Schedd(daemons, listener, self._group_by.attribute)
        return list(schedd.select(self._query)), schedd.takes_retries, listener.warnings

    def _add(self, ads: Iterable[JobAd], takes_retries: bool | None = None) -> None:
        """`takes_retries` is their schedd's word, which counts for more than an old ad's."""
        for ad in ads:
            self._has_ads = True
            if ad.number("JobUniverse") not in UNIVERSES_WITHOUT_NODES:
                record = fromad.record_of(ad, self._group_by.attribute)
                if takes_retries is not None:
                    record.takes_retries = takes_retries
                if record.runs:
                    self._clearer.clear(record)
                    self._spool.add(record, outcome.of(record, self._group_by))

    def result(self) -> Waste:
        kinds, was_group_by_used = Groups(MOST_KINDS), False
        charged: dict[str, tuple[int, MemoryTime]] = {}
        for owner, jobs in self._spool.batches():
            kinds.add(owner, [job.outcome for job in jobs])
            was_group_by_used |= any(job.outcome.traits.dictated for job in jobs)
            by_group: dict[str, list[MemoryTime]] = {}
            for job in jobs:
                by_group.setdefault(job.accounting_group, []).append(job.outcome.memory_time)
            for name, spent in by_group.items():
                count, so_far = charged.get(name, (0, MemoryTime()))
                charged[name] = count + len(spent), memory_time.total([so_far, *spent])
        self._group_by.check_use(was_group_by_used or not charged)
        owners, notes = _owners(kinds), groups.counted(kinds.notes)
        every_kind = (group for owner in owners for group in owner.groups)
        largest_mib = capacity.for_groups(self._daemons, every_kind)
        return Waste(owners, _accounting_groups(charged), notes, largest_mib)


def _owners(kinds: Groups) -> list[Owner]:
    by_owner: dict[str, list[JobGroup]] = {}
    for group in kinds.worst_first():
        by_owner.setdefault(group.owner or "(unknown)", []).append(group)
    owners = [_owner(name, owned) for name, owned in by_owner.items()]
    return sorted(owners, key=lambda owner: (-owner.unused_gib_hours, -owner.jobs, owner.owner))


def _owner(name: str, owned: list[JobGroup]) -> Owner:
    # A kind that should ask for more gives nothing back, but it was using that memory anyway.
    gains = [group._replace(saved_gib_hours=max(group.saved_gib_hours, 0)) for group in owned]
    return Owner(owner=name, groups=owned, **totals(gains))


def _accounting_groups(charged: dict[str, tuple[int, MemoryTime]]) -> list[AccountingGroup]:
    found = [
        AccountingGroup(name or None, jobs, **spent.as_report())
        for name, (jobs, spent) in sorted(charged.items())
    ]
    return sorted(found, key=lambda group: -group.unused_gib_hours) if any(charged) else []


def totals(rows: Sequence[Owner] | Sequence[JobGroup]) -> dict[str, Any]:
    return {name: round(sum(getattr(row, name) for row in rows), 4) for name in _FIGURES}
