"""The host's OOM kills, and the counter that tells whose shortage caused them."""

from __future__ import annotations

import re
from typing import NamedTuple

from .kernel import Fault, Faults, Kernel, field, noting

PATH = "/proc/vmstat"
_STALLS = re.compile(rb"\nallocstall\w* (\d{1,20})(?=\n)")


class Kills(NamedTuple):
    oom_kills: int | None = None
    # Times that the node as a whole ran out and had to reclaim. A job's own limit adds none.
    stalls: int | None = None


def measure(kernel: Kernel) -> tuple[Kills, Faults]:
    text, faults = kernel.load(PATH, optional=True)
    if text is None:
        return Kills(), faults
    oom_kills = field(text, b"oom_kill ")
    before_linux_4_13 = b"\nnr_free_pages " in text and b"\noom_kill" not in text
    if oom_kills is None and not (before_linux_4_13 and text.endswith(b"\n")):
        faults = (Fault(PATH),)
    stalls = _STALLS.findall(text)
    return Kills(oom_kills, sum(map(int, stalls)) if stalls else None), faults


read = noting(measure)
