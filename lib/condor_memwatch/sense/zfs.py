"""The ZFS ARC is a cache, but the kernel counts it as used."""

from __future__ import annotations

import re

from .kernel import Kernel

PATH = "/proc/spl/kstat/zfs/arcstats"
_ROWS = re.compile(rb"\n(size|c_min) +\d+ +(\d{1,20})(?=\n)")


def reclaimable_kib(kernel: Kernel) -> int | None:
    """0 on a host without ZFS; None when there is an ARC of unknown size."""
    text = kernel.require(PATH, optional=True)
    if text is None:
        return 0 if kernel.absences.pop(PATH, None) else None
    rows = dict(_ROWS.findall(text))
    if len(rows) < 2:
        kernel.garbled(PATH)
        return None
    return max(int(rows[b"size"]) - int(rows[b"c_min"]), 0) // 1024
