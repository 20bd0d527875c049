"""An owner's jobs are sorted into kinds a batch at a time, since their names take much memory."""

from __future__ import annotations

import math
import zlib

from .record import Record

MOST_JOBS_AT_ONCE = 10_000


def checksum(record: Record) -> int:
    """It is the same for all copies of a job, and has nothing to do with the job's kind."""
    return zlib.crc32(f"{record.job} {record.submitted_at or 0:.0f}".encode())


def number(its_checksum: int, jobs: int) -> int:
    """The batch of one of so many jobs. Each batch is a fair sample of them."""
    return its_checksum * math.ceil(jobs / MOST_JOBS_AT_ONCE) // 2**32
