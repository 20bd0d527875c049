"""Keeps a job that went back to the queue from coming straight back to the same shortage."""

from __future__ import annotations

from typing import NamedTuple

from ...linux.node import Memory
from ..settings import Settings
from ..turn import Wishes


class Pause(NamedTuple):
    since_s: float
    wanted_mib: int  # What that job used.

    def is_over(self, now_s: float, memory: Memory, settings: Settings) -> bool:
        waited_s = now_s - self.since_s
        would_fit = settings.spare_of(memory.available_mib, memory.ram_mib) >= self.wanted_mib
        return waited_s >= settings.oom_hold_s and (would_fit or waited_s >= settings.hold_s)

    def restraint(self, now_s: float, settings: Settings) -> Wishes:
        """What it asks of the gate: first to take nothing, and then only what really fits."""
        waited_s = now_s - self.since_s
        if waited_s < settings.oom_hold_s:
            return Wishes(closed_for="just after a job was shed")
        return Wishes(no_overcommit=waited_s < settings.hold_s)
