"""One record for each job, though its ad and its events may both be at hand, or an ad twice."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Protocol, TypeVar

from .record import Names, Record
from .runs import EVICTED, Run

_TIME_ZONES_S = 2 * 86400  # A log's times are local, and it may have been written elsewhere.
_YEAR_S = 365.25 * 86400


class _Copy(Protocol):
    @property
    def identity(self) -> object: ...
    @property
    def global_id(self) -> str | None: ...
    @property
    def changed_at(self) -> float: ...


_AnyCopy = TypeVar("_AnyCopy", bound=_Copy)


def latest(ads: Iterable[_AnyCopy]) -> list[_AnyCopy]:
    """The newest ad of each job."""
    first: dict[object, _AnyCopy] = {}
    repeated: dict[object, list[_AnyCopy]] = {}
    for ad in ads:
        if (earlier := first.setdefault(ad.identity, ad)) is not ad:
            repeated.setdefault(ad.identity, [earlier]).append(ad)
    copies = (repeated.get(identity, [ad]) for identity, ad in first.items())
    return [ad for same in copies for ad in _latest_by_global_id(same)]


def _latest_by_global_id(copies: list[_AnyCopy]) -> list[_AnyCopy]:
    if len(copies) == 1:
        return copies
    by_id = {copy.global_id: copy for copy in sorted(copies, key=lambda one: one.changed_at)}
    if len(by_id) > 1 and None in by_id:
        del by_id[None]
    return list(by_id.values())


def merged(from_ads: list[Record], from_logs: list[Record]) -> list[Record]:
    """One record for each job. An ad has the better figures, and a log has the earlier runs."""
    kept = latest(from_ads)
    if not from_logs:
        return kept
    by_job: dict[str, list[Record]] = {}
    for record in kept:
        by_job.setdefault(record.job, []).append(record)
    only_logged, outdated = [], set()
    for logged in from_logs:
        same = [record for record in by_job.get(logged.job, ()) if is_same_job(record, logged)]
        record = min(same, key=lambda one: _apart_s(one, logged), default=logged)
        if record is logged:
            only_logged.append(logged)
        elif logged.has_left_queue and logged.submitted_at and not record.has_left_queue:
            only_logged.append(_with_names(logged, record))
            outdated.add(id(record))
        else:
            _add_logged_detail(record, logged)
    return [*only_logged, *(record for record in kept if id(record) not in outdated)]


def is_same_job(record: Record, logged: Record) -> bool:
    """Whether they are one job, given that their numbers are the same."""
    if logged.submitted_at is None:
        return logged.changed_at >= (record.submitted_at or 0) - _TIME_ZONES_S
    # A log without years gets a wrong one if it was copied long after.
    return abs(math.remainder(_apart_s(record, logged), _YEAR_S)) <= _TIME_ZONES_S


def _apart_s(record: Record, logged: Record) -> float:
    both_known = record.submitted_at and logged.submitted_at
    return abs((record.submitted_at or 0) - (logged.submitted_at or 0)) if both_known else 0


def _with_names(logged: Record, record: Record) -> Record:
    logged.owner = record.owner
    logged.names = Names._make(ours or theirs for ours, theirs in zip(record.names, logged.names))
    return logged


def _earlier_runs(record: Record, logged_runs: list[Run]) -> list[Run]:
    """The ad knows how long they took in all, which a log that begins or ends early does not."""
    missing_s = sum(run.slot_s for run in record.runs[:-1]) - sum(run.slot_s for run in logged_runs)
    if not logged_runs:
        return record.runs[:-1]
    if len(logged_runs) + 1 >= record.starts or missing_s <= 0:
        record.has_unknown_requests = False
        return logged_runs
    return [Run(ending=EVICTED, slot_s=missing_s, nodes=record.last_run.nodes), *logged_runs]


def _add_logged_detail(record: Record, logged: Record) -> None:
    record.packed_maxima = logged.packed_maxima
    peaks = [one for one in (record, logged) if one.htcondor_peak_mib]
    if peaks:  # A measurement is better than any rounding.
        best = max(peaks, key=lambda one: (not one.is_peak_rounded, one.htcondor_peak_mib))
        record.htcondor_peak_mib = best.htcondor_peak_mib
        record.is_peak_rounded = best.is_peak_rounded
    if not record.sampled:
        record.image_peak_mib = max(record.image_peak_mib, logged.image_peak_mib)
    record.request_memory_mib = record.request_memory_mib or logged.request_memory_mib
    if logged.runs:
        *earlier, theirs = logged.runs
        ours = record.runs[-1] if record.runs else theirs
        if logged.status == record.status and theirs.trouble and not ours.trouble:
            ours, record.is_held_for_memory = theirs, logged.is_held_for_memory
        elif theirs.ending and not ours.ending:  # The log has not heard of the new run yet.
            earlier.append(theirs)
        record.runs = [*_earlier_runs(record, earlier), ours]
    ours_told, record.incidents = record.incidents, logged.incidents
    for incident in ours_told:
        if not any(incident.reason in known.reason for known in logged.incidents):
            record.add_incident(*incident)
