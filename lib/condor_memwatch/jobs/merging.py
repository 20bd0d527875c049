"""One record for each job, though its ad and its events may both be at hand, or an ad twice."""

from __future__ import annotations

from .record import Record

_TIME_ZONES_S = 86400  # A log's times are local, and it may have been written elsewhere.


def merged(from_ads: list[Record], from_logs: list[Record]) -> list[Record]:
    """An ad has the better figures, and a log has the earlier runs."""
    latest: dict[object, Record] = {}
    for record in from_ads:
        key = record.job, record.global_id, record.submitted_at, record.owner
        if key not in latest or (record.changed_at or 0) >= (latest[key].changed_at or 0):
            latest[key] = record
    by_job: dict[str, list[Record]] = {}
    for record in latest.values():
        by_job.setdefault(record.job, []).append(record)
    only_logged = []
    for logged in from_logs:
        same = [record for record in by_job.get(logged.job, ()) if is_same_job(record, logged)]
        if same:
            _add_logged_detail(min(same, key=lambda record: _apart_s(record, logged)), logged)
        else:
            only_logged.append(logged)
    return [*only_logged, *latest.values()]


def is_same_job(record: Record, logged: Record) -> bool:
    """Given that their numbers are the same."""
    if logged.submitted_at is None:
        return (logged.changed_at or 0) >= (record.submitted_at or 0) - _TIME_ZONES_S
    return _apart_s(record, logged) <= _TIME_ZONES_S


def _apart_s(record: Record, logged: Record) -> float:
    both_known = record.submitted_at and logged.submitted_at
    return abs((record.submitted_at or 0) - (logged.submitted_at or 0)) if both_known else 0


def _add_logged_detail(record: Record, logged: Record) -> None:
    record.maxima = logged.maxima
    record.htcondor_peak_mib = (
        max(record.htcondor_peak_mib or 0, logged.htcondor_peak_mib or 0) or None
    )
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
        record.runs = [*(earlier or record.runs[:-1]), ours]
    ours_told, record.incidents = record.incidents, logged.incidents
    for incident in ours_told:
        if not any(incident.reason in known.reason for known in logged.incidents):
            record.add_incident(*incident)
