"""What one job should request next time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..text import size
from .record import Record
from .runs import FAILED, KILLED, NODE_SHORT, UNCLEAR

MARGIN = 1.2
_UNMEASURED = "no memory use has been measured"


class Advice(NamedTuple):
    request_mib: int | None
    reason: str


def for_job(record: Record) -> Advice:
    advice = _after_success(record) if record.has_succeeded else _without_success(record)
    request_mib = record.request_memory_mib
    if record.memory_trouble != NODE_SHORT or not request_mib:
        return advice
    has_shown_need = record.has_succeeded and (
        (advice.request_mib or math.inf) < request_mib or record.highest_mib > request_mib
    )
    if has_shown_need or record.stopped_at_mib >= request_mib:
        return advice
    reason = "keep the request: its node ran short, which a larger one would not have prevented"
    return Advice(math.ceil(request_mib), reason)


def _after_success(record: Record) -> Advice:
    peak_mib, stopped_at_mib = record.highest_mib, record.stopped_at_mib
    if stopped_at_mib > peak_mib:
        # The samples missed its peak. The request that it then finished with is known to do.
        enough_mib = max(record.last_run.limit_mib or 0, record.request_memory_mib or 0)
        raised_mib = MARGIN * stopped_at_mib if peak_mib else enough_mib or 2 * stopped_at_mib
        wanted_mib = max(min(raised_mib, enough_mib or math.inf), stopped_at_mib)
        if wanted_mib > MARGIN * peak_mib:
            reason = f"it finished, but an earlier run was stopped at {size(stopped_at_mib)}"
            return Advice(rounded(wanted_mib), reason)
    return _from_peak(record)


def _without_success(record: Record) -> Advice:
    request_mib, stopped_at_mib = record.request_memory_mib, record.stopped_at_mib
    last = record.last_run
    if stopped_at_mib and stopped_at_mib >= (request_mib or 0):
        stopped_at_mib = max(stopped_at_mib, record.highest_mib)
        reason = f"it ran out at {size(stopped_at_mib)}, so its need is unknown: try twice that"
        if record.memory_trouble == UNCLEAR:
            reason = (
                f"it was stopped at a limit of about {size(stopped_at_mib)}, and its need is "
                "unknown: unless its node was short, try twice that"
            )
        return Advice(rounded(2 * stopped_at_mib), reason)
    if last.ran_out and not last.stopped_at_mib:
        return Advice(None, "it ran out of memory at a limit that is not on record")
    peak_mib = record.highest_mib
    if not (peak_mib or stopped_at_mib):
        return Advice(None, _UNMEASURED)
    fate = "failed" if last.ending in (FAILED, KILLED) else "has not finished"
    if request_mib and request_mib >= MARGIN * peak_mib:
        reason = f"keep the request: the job {fate}, so it has not shown its need"
        return Advice(math.ceil(request_mib), reason)
    if not request_mib and last.ending:
        return Advice(None, f"the job {fate}, and its request is not on record")
    advice = _from_peak(record)
    return advice._replace(reason=f"{advice.reason}; the job {fate}, and may need more")


def _from_peak(record: Record) -> Advice:
    peak_mib = record.highest_mib
    if not peak_mib:
        return Advice(None, _UNMEASURED)
    if (unseen_mib := record.unseen_mib) > rounded(MARGIN * peak_mib):
        doubt = "too little of the run was sampled to know its peak"
        if rounded(unseen_mib) >= (request_mib := record.request_memory_mib or 0):
            return Advice(math.ceil(request_mib), f"keep the request: {doubt}")
        return Advice(rounded(unseen_mib), f"{doubt}, but that was {size(unseen_mib)} at most")
    reason = f"the peak of {size(peak_mib)} plus 20%, rounded up"
    if peak_mib > (record.peak_mib or 0):
        reason = (
            f"HTCondor's own figure of {size(peak_mib)}, which it judges by, plus 20%, rounded up"
        )
    return Advice(rounded(MARGIN * peak_mib), reason)


def for_jobs(records: Sequence[Record]) -> Advice:
    """One request that is enough for all. sizing.py finds a cheaper one, with retries."""
    largest = Advice(None, _UNMEASURED)
    for record in records:
        advice = for_job(record)
        if (advice.request_mib or 0) > (largest.request_mib or 0):
            reason = f"enough for the largest, job {record.job}: {advice.reason}"
            largest = Advice(advice.request_mib, reason)
        elif not largest.request_mib and advice.reason != _UNMEASURED:
            largest = Advice(None, f"job {record.job}: {advice.reason}")
    return largest


def rounded(mib: float) -> int:
    return 128 * math.ceil(mib / 128)  # HTCondor rounds a slot up to this anyway.
