"""Leaves what the gate knows for the next hook, so that a reconfig does not reopen the node.

It also notes whose jobs the hook measures, so that the commands can measure the same.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .gate import HEALTHY, UNKNOWN
from .statefile import StateFile

if TYPE_CHECKING:
    from .features import Turn
    from .main import Hook

_SAVE_INTERVAL_S = 2
_SLOW_FIGURES = ("available", "for_requests", "shared_for_requests", "calm_percent")
_OF_EACH_FIGURE = ("value", "small_since_s", "small_lowest", "large_since_s", "large_lowest")


class Subject(NamedTuple):
    """What a hook measures. Other users cannot see a startd's NUMA binding for themselves."""

    startd_pid: int | None
    numa_nodes: Sequence[int]


def read_subject(state_folder: str) -> Subject | None:
    saved = StateFile(state_folder, "startd").load()
    try:
        return Subject(int(saved["startd_pid"]), [int(node) for node in saved["numa_nodes"]])
    except (KeyError, TypeError, ValueError):
        return None


class Handover:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._gate = hook, hook.gate
        self._file = StateFile(hook.config.state_folder, "gate")
        self._has_noted_subject = False
        self._saved_state, self._saved_s = UNKNOWN, -math.inf
        self._restore(self._file.load(), hook.clock.monotonic())

    def update(self, turn: Turn) -> None:
        state, now_s = turn.verdict.state, turn.sample.now_s
        is_due = state != HEALTHY and now_s - self._saved_s >= _SAVE_INTERVAL_S
        if state != UNKNOWN and (state != self._saved_state or self._gate.new_kills or is_due):
            self._saved_state = UNKNOWN  # If the save fails, this has the next turn try again.
            failure = f"cannot keep the gate's state in {self._hook.config.state_folder}"
            with self._hook.problems.using_files("handover", failure):
                self._save(state, now_s)
                self._saved_state, self._saved_s = state, now_s

    def _save(self, state: str, now_s: float) -> None:
        if not self._has_noted_subject:
            sensors = self._hook.sensors
            confinement = sensors.node.confinement
            subject = Subject(sensors.startd_pid, confinement.numa_nodes if confinement else ())
            StateFile(self._hook.config.state_folder, "startd").save(subject._asdict())
            self._has_noted_subject = True
        if state == HEALTHY:
            self._file.remove()
            return
        figures = {
            name: {part: getattr(getattr(self._gate, name), part) for part in _OF_EACH_FIGURE}
            for name in _SLOW_FIGURES
        }
        self._file.save({"saved_s": now_s, "killed_s": self._gate.killed_s, **figures})

    def _restore(self, saved: dict[str, Any], now_s: float) -> None:
        # Every figure is checked first, since one of the wrong type would later stop the gate.
        try:
            age_s, killed_s = now_s - float(saved["saved_s"]), float(saved["killed_s"])
            figures = {
                (name, part): float(saved[name][part])
                for name in _SLOW_FIGURES
                for part in _OF_EACH_FIGURE
            }
        except (KeyError, TypeError, ValueError):
            return
        if 0 <= age_s <= self._hook.settings.hold_s:
            self._gate.killed_s = min(killed_s, now_s)
            for (name, part), figure in figures.items():
                setattr(getattr(self._gate, name), part, figure)
