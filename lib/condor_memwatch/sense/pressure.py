"""Pressure stall information, of the host or of one cgroup."""

from __future__ import annotations

import re
from typing import NamedTuple

from .kernel import Kernel

HOST_PATH = "/proc/pressure/memory"
_AVG10 = re.compile(rb"\n(some|full) avg10=(100\.00|\d\d?\.\d+) ")


class Pressure(NamedTuple):
    some_percent: float | None = None
    full_percent: float | None = None


def read(kernel: Kernel, path: str) -> Pressure:
    text = kernel.require(path, optional=True)
    if text is None:
        return Pressure()
    found = {kind: float(percent) for kind, percent in _AVG10.findall(text)}
    if len(found) < 2:
        kernel.garbled(path)
    return Pressure(found.get(b"some"), found.get(b"full"))
