"""Who requests memory that they do not use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..condor import adfile
from ..condor.ads import UNIVERSES_WITHOUT_NODES
from ..condor.daemons import Daemons
from ..condor.deadline import in_new_child
from ..condor.history import Query
from ..condor.jobad import JobAd
from ..condor.streams import Listener
from ..errors import MemwatchError
from . import fromad, inputs, schedd
from .clearing import Clearer
from .groups import Groups, JobGroup

MOST_KINDS = 200


class Owner(NamedTuple):
    owner: str
    jobs: int
    measured_jobs: int
    requested_gib_hours: float
    used_gib_hours: float
    unused_gib_hours: float
    saved_gib_hours: float
    groups: list[JobGroup]


class WasteCounter:
    """Counts the selected jobs of any number of sources."""

    def __init__(self, daemons: Daemons, query: Query, by: str, listener: Listener) -> None:
        self._daemons, self._query, self._listener = daemons, query, listener
        self._clearer = Clearer(daemons, listener.warn)
        self._groups = Groups(by, MOST_KINDS)
        self._has_ads = False

    def read_files(self, paths: Sequence[str]) -> None:
        def read(file: inputs.Input, warn: Callable[[str], None]) -> None:
            if not file.is_log:
                self._add(filter(self._query.admits, adfile.ads(file.chunks(), warn)))
            elif file.is_named:
                raise MemwatchError("an event log names no owners; `condor_memwatch job` reads it")

        inputs.read_each(paths, read, self._listener)
        if not self._has_ads and (self._listener.warnings or self._query == Query()):
            raise inputs.nothing_read(paths, self._listener)

    def ask_schedd(self) -> None:
        self._add(schedd.select(self._daemons, self._query, self._listener))

    def ask_every_schedd(self) -> None:
        """One that fails is named, and the others count."""
        schedds, answers = self._daemons.each_schedd(), 0
        for name, daemons in schedds.items():
            try:
                ads, warnings = in_new_child(functools.partial(self._fetch, daemons))
                answers += 1
            except MemwatchError as error:
                ads, warnings = [], [str(error)]
            self._add(ads)
            for warning in warnings:
                self._listener.warn(f"{name}: {warning}")
        if not answers:
            raise MemwatchError(self._listener.warnings[0] if schedds else "the pool has no schedd")

    def _fetch(self, daemons: Daemons) -> tuple[list[JobAd], list[str]]:
        listener = Listener()
        return list(schedd.select(daemons, self._query, listener)), listener.warnings

    def _add(self, ads: Iterable[JobAd]) -> None:
        for ad in ads:
            self._has_ads = True
            # An epoch history has an ad for each run, and others for its start and its transfers.
            is_of_a_run = ad.string("EpochAdType") in ("", "EPOCH")
            if is_of_a_run and ad.number("JobUniverse") not in UNIVERSES_WITHOUT_NODES:
                record = fromad.record_of(ad)
                if record.runs:
                    self._clearer.clear(record)
                    self._groups.add(record)

    def worst_first(self) -> list[Owner]:
        by_owner: dict[str, list[JobGroup]] = {}
        for group in self._groups.worst_first():
            by_owner.setdefault(group.owner or "(unknown)", []).append(group)
        owners = [_owner(name, groups) for name, groups in by_owner.items()]
        return sorted(owners, key=lambda owner: (-owner.unused_gib_hours, -owner.jobs, owner.owner))


def _owner(name: str, groups: list[JobGroup]) -> Owner:
    return Owner(
        owner=name,
        jobs=sum(group.jobs for group in groups),
        measured_jobs=sum(group.measured_jobs for group in groups),
        requested_gib_hours=round(sum(group.requested_gib_hours for group in groups), 4),
        used_gib_hours=round(sum(group.used_gib_hours for group in groups), 4),
        unused_gib_hours=round(sum(group.unused_gib_hours for group in groups), 4),
        # A kind that should ask for more gives nothing back, but it was using that memory anyway.
        saved_gib_hours=round(sum(max(group.saved_gib_hours, 0) for group in groups), 4),
        groups=groups,
    )


def totals(owners: Sequence[Owner]) -> dict[str, float]:
    """The figures of Owner, for the whole pool."""
    names = [name for name in Owner._fields if name not in ("owner", "groups")]
    return {name: round(sum(getattr(owner, name) for owner in owners), 4) for name in names}
