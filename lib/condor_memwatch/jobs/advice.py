"""What one job should request next time.

Any figure can raise a request. Only a run that succeeded can cut one, and no further than its peak
may have been. Where neither that nor the request is known, there is no advice.
"""

from __future__ import annotations

import math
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
            unless = "unless its node was short, " if last.was_oom_killed else ""
            reason = (
                f"it was stopped at a limit of about {size(stopped_at_mib)}, and its need is "
                f"unknown: {unless}try twice that"
            )
        return Advice(rounded(2 * stopped_at_mib), reason)
    if last.ran_out and not last.stopped_at_mib:
        return Advice(None, "it ran out of memory at a limit that is not on record")
    peak_mib = record.highest_mib
    if not (peak_mib or stopped_at_mib):
        return Advice(None, _UNMEASURED)
    fate = "failed" if last.ending in (FAILED, KILLED) else "has not finished"
    if not request_mib:
        return Advice(None, f"the job {fate}, and its request is not on record")
    if request_mib >= MARGIN * peak_mib:
        reason = f"keep the request: the job {fate}, so it has not shown its need"
        return Advice(math.ceil(request_mib), reason)
    advice = _with_margin(record)
    return advice._replace(reason=f"{advice.reason}; the job {fate}, and may need more")


def unseen_mib(record: Record) -> float:
    """How high a peak may have been missed, up to the request. It is 0 if the peak is known."""
    if record.is_peak_known:
        return 0
    return min(record.bound_mib, record.request_memory_mib or math.inf)


def is_peak_in_doubt(record: Record) -> bool:
    """Whether it may have needed more than the margin above its figure covers."""
    return bool(record.highest_mib) and unseen_mib(record) > rounded(MARGIN * record.highest_mib)


def _from_peak(record: Record) -> Advice:
    if not record.highest_mib:
        return Advice(None, _UNMEASURED)
    if not is_peak_in_doubt(record):
        return _with_margin(record)
    most_mib, request_mib = unseen_mib(record), record.request_memory_mib
    doubt = "too little of the run was sampled to know its peak"
    if most_mib == math.inf:
        return Advice(None, f"{doubt}, and its request is not on record")
    if request_mib and rounded(most_mib) >= request_mib:
        return Advice(math.ceil(request_mib), f"keep the request: {doubt}")
    return Advice(rounded(most_mib), f"{doubt}, but that was {size(most_mib)} at most")


def _with_margin(record: Record) -> Advice:
    peak_mib = record.highest_mib
    reason = f"the peak of {size(peak_mib)} plus 20%, rounded up"
    if peak_mib > (record.peak_mib or 0):
        reason = (
            f"HTCondor's own figure of {size(peak_mib)}, which it judges by, plus 20%, rounded up"
        )
    return Advice(rounded(MARGIN * peak_mib), reason)


def rounded(mib: float) -> int:
    return 128 * math.ceil(mib / 128)  # HTCondor rounds a slot up to this anyway.
