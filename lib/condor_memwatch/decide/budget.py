"""Keeps the scans of jobs within a share of one core, however many there are."""

from __future__ import annotations

from typing import NamedTuple

CORE_SHARE = 0.003
# So few processes are cheap to read on any node. A slow scan of them is a fluke, and does not
# put off the next.
_FEW_PROCESSES = 32
_SAVINGS_S = 1.0  # CPU time that may be spent early, on a sudden fall or a first job


class Budget(NamedTuple):
    due_s: float = 0
    savings_s: float = _SAVINGS_S
    counted_s: float = 0

    def may_hurry(self, now_s: float) -> bool:
        return self._savings_at(now_s) > 0

    def after(self, cost_s: float, now_s: float, interval_s: float, processes: int) -> Budget:
        # Routine scans use nine tenths of the share, so that the savings build up again.
        wait_s = max(interval_s, cost_s / (0.9 * CORE_SHARE))
        if 0 < processes <= _FEW_PROCESSES:
            wait_s = interval_s
        return Budget(now_s + wait_s, self._savings_at(now_s) - cost_s, now_s)

    def _savings_at(self, now_s: float) -> float:
        return min(self.savings_s + (now_s - self.counted_s) * CORE_SHARE, _SAVINGS_S)
