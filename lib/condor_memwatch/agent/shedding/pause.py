"""Keeps a job that went back to the queue from coming straight back to the same shortage."""

from __future__ import annotations

from typing import NamedTuple

from ...linux.node import Memory
from ..gate import Gate
from ..settings import Settings


class Pause(NamedTuple):
    since_s: float
    wanted_mib: int  # What that job used.

    def is_over(self, now_s: float, memory: Memory, settings: Settings) -> bool:
        waited_s = now_s - self.since_s
        would_fit = settings.spare_of(memory.available_mib, memory.ram_mib) >= self.wanted_mib
        return waited_s >= settings.oom_hold_s and (would_fit or waited_s >= settings.hold_s)

    def restrain(self, gate: Gate, now_s: float, settings: Settings) -> None:
        """The node first takes nothing, and then what really fits."""
        waited_s = now_s - self.since_s
        if waited_s < settings.oom_hold_s:
            gate.keep_closed("just after a job was shed")
        elif waited_s < settings.hold_s:
            gate.stop_overcommitting()
