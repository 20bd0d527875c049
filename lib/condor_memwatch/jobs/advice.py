"""What to request next time. Pure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..text import size
from .record import Record

MARGIN = 1.2


class Advice(NamedTuple):
    request_mib: int | None
    reason: str


def for_job(record: Record) -> Advice:
    peak = record.highest_mib
    survived = record.status == "finished" and not any(i.kind == "kill" for i in record.incidents)
    reached = max(peak or 0, record.request_memory_mib or 0)
    if reached and not survived and any(incident.ran_out for incident in record.incidents):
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
