"""The schedd rounds a job's sizes up, and the next shadow reports those as if they were measured.

This follows `SCHEDD_ROUND_ATTR_ResidentSetSize` and its like, at their default of 25%.
"""

from __future__ import annotations

import math

_SMALLEST_KIB = 5000  # Below this, rounding changes a size by less than a MiB.


def _rounded_kib(kib: float) -> float:
    """A size as the schedd rounds it: in steps of a quarter of the nearest power of ten."""
    step = 10 ** int(math.log10(max(kib, 5) / 5) + 1) / 4
    return float(math.ceil(kib / step) * step)


def is_rounded_kib(kib: float) -> bool:
    """Whether it is exactly on a step, which a measurement hardly ever is."""
    return kib % 2500 == 0 and kib >= _SMALLEST_KIB and kib == _rounded_kib(kib)


def rounded_mib(mib: float) -> set[int]:
    """What the schedd may make of a size that is known only to the MiB."""
    return {math.ceil(_rounded_kib(kib) / 1024) for kib in (1024 * mib - 1023, 1024 * mib)}
