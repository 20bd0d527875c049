"""A figure that falls at once and rises slowly, so that no threshold on it can flap."""

from __future__ import annotations

from typing import NamedTuple

# A rise of less than the margin must last this many times longer to be believed.
SMALL_RISE_PATIENCE = 15


class Run(NamedTuple):
    since_s: float
    lowest: float


class Ratchet(NamedTuple):
    value: float
    above: Run | None = None  # the unbroken run of samples above `value`
    clear: Run | None = None  # the same, above `value` by the margin


def follow(
    last: Ratchet | None, sample: float, now_s: float, margin: float, hold_s: float
) -> Ratchet:
    if last is None or sample <= last.value:
        return Ratchet(sample)
    above = _extend(last.above, sample, now_s)
    clear = _extend(last.clear, sample, now_s) if sample >= last.value + margin else None
    if clear and now_s - clear.since_s >= hold_s:
        return Ratchet(clear.lowest)
    if now_s - above.since_s >= hold_s * SMALL_RISE_PATIENCE:
        return Ratchet(above.lowest)
    return Ratchet(last.value, above, clear)


def _extend(run: Run | None, sample: float, now_s: float) -> Run:
    return Run(now_s, sample) if run is None else Run(run.since_s, min(run.lowest, sample))
