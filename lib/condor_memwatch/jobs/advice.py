"""What to request next time. Pure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..text import size
from .record import NODE_SHORT, Record

MARGIN = 1.2


class Advice(NamedTuple):
    request_mib: int | None
    reason: str


def for_job(record: Record) -> Advice:
    advice, request_mib = _from_use(record), record.request_memory_mib
    if record.memory_trouble != NODE_SHORT:
        return advice
    # A job that was cut short has not shown its need, so only a finished one may ask for less.
    if record.has_survived and (advice.request_mib or math.inf) < (request_mib or math.inf):
        return advice
    reason = "keep the request: its node ran short, which a larger one would not have prevented"
    return Advice(math.ceil(request_mib) if request_mib else None, reason)


def _from_use(record: Record) -> Advice:
    peak = record.highest_mib
    reached = max(peak or 0, record.request_memory_mib or 0)
    if (
        reached
        and not record.has_survived
        and any(incident.ran_out for incident in record.incidents)
    ):
        reason = f"it ran out at {size(reached)}, so its need is unknown: try twice that"
        return Advice(_rounded(2 * reached), reason)
    if not peak:
        return Advice(None, "no memory use has been measured")
    reason = f"the peak of {size(peak)} plus 20%, rounded up"
    if peak > (record.peak_mib or 0):
        reason = f"HTCondor's own figure of {size(peak)}, which it judges by, plus 20%, rounded up"
    if record.status != "finished":
        reason += "; the job did not reach its end, and may need more"
    return Advice(_rounded(MARGIN * peak), reason)


def for_jobs(records: Sequence[Record]) -> Advice:
    advised = [(advice, record) for record in records if (advice := for_job(record)).request_mib]
    if not advised:
        return Advice(None, "no memory use has been measured")
    advice, record = max(advised, key=lambda pair: pair[0].request_mib or 0)
    return advice._replace(reason=f"enough for the largest, job {record.job}: {advice.reason}")


def _rounded(mib: float) -> int:
    return 128 * math.ceil(mib / 128)  # HTCondor rounds a slot up to this anyway
