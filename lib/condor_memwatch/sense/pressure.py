"""Pressure stall information, of the host or of one cgroup."""

from __future__ import annotations

import re
from typing import NamedTuple

from .kernel import Fault, Faults, Kernel, noting

HOST_PATH = "/proc/pressure/memory"
_AVG10 = re.compile(rb"\n(some|full) avg10=(100\.00|\d\d?\.\d+) ")


class Pressure(NamedTuple):
    some_percent: float | None = None
    full_percent: float | None = None


def measure(kernel: Kernel, path: str) -> tuple[Pressure, Faults]:
    text, faults = kernel.load(path, optional=True)
    if text is None:
        return Pressure(), faults
    found = {kind: float(percent) for kind, percent in _AVG10.findall(text)}
    if len(found) < 2:
        faults = (Fault(path),)
    return Pressure(found.get(b"some"), found.get(b"full")), faults


read = noting(measure)
