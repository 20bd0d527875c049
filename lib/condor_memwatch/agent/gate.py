"""Is the node starved, and how much may be promised to its jobs?

The startd applies the verdict at each claim, by the rules in zz-memwatch.gate.conf.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..linux.kills import rise
from ..linux.node import Memory
from ..text import size
from . import debug, outside
from .accounting import MARGIN_MIB, healthy_mib
from .culprit import CulpritFinder
from .sampling import Sample
from .settings import Settings
from .startd import Offer

HEALTHY, SHORT, STARVED, UNKNOWN = "healthy", "short", "starved", "unknown"
# Where no cgroup tells why the kernel killed, the node must have had to reclaim this recently, and
# have had almost nothing left. A fast fall can hide that much between two samples.
_RECLAIM_TO_KILL_S = 5
_ALMOST_NOTHING_MIB, _ALMOST_NOTHING_SHARE = 512, 0.002


class Verdict(NamedTuple):
    is_starved: bool | None = None  # None if the gate cannot tell.
    reason: str = ""
    usable_mib: int | None = None  # What all jobs may request together. None unless it is short.

    @property
    def state(self) -> str:
        if self.is_starved is None:
            return UNKNOWN
        if self.is_starved:
            return STARVED
        return HEALTHY if self.usable_mib is None else SHORT

    def limit_mib(self, if_healthy: int | None) -> int | None:
        """What may be promised in all, which is the headroom of a node without jobs."""
        if self.is_starved is None:
            return None
        if self.is_starved:
            return 0
        return if_healthy if self.usable_mib is None else self.usable_mib


class SlowRise:
    """A figure that falls at once and rises slowly, so that no threshold on it can flap."""

    # A rise of less than the margin must last this many times longer to be believed.
    _SMALL_RISE_PATIENCE = 15

    def __init__(self, margin: float, wait_s: float) -> None:
        self._margin, self._wait_s = margin, wait_s
        self.value = math.inf
        # Each pair tells of an unbroken run of readings: those above the value, and those that
        # are above it by the margin.
        self.small_since_s = self.small_lowest = math.inf
        self.large_since_s = self.large_lowest = math.inf

    def follow(self, reading: float, now_s: float) -> float:
        if reading <= self.value:
            self._believe(reading)
            return self.value
        self.small_since_s = min(self.small_since_s, now_s)
        self.small_lowest = min(self.small_lowest, reading)
        if reading >= self.value + self._margin:
            self.large_since_s = min(self.large_since_s, now_s)
            self.large_lowest = min(self.large_lowest, reading)
        else:
            self.large_since_s = self.large_lowest = math.inf
        if now_s - self.large_since_s >= self._wait_s:
            self._believe(self.large_lowest)
        elif now_s - self.small_since_s >= self._wait_s * self._SMALL_RISE_PATIENCE:
            self._believe(self.small_lowest)
        return self.value

    def _believe(self, value: float) -> None:
        self.value = value
        self.small_since_s = self.small_lowest = math.inf
        self.large_since_s = self.large_lowest = math.inf


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.verdict = Verdict()
        self.culprits = CulpritFinder()
        self._decided_s = -math.inf
        self._closed_for, self._may_overcommit = "", True
        self._has_had_slots = False

        self.available = SlowRise(MARGIN_MIB, settings.reopen_s)
        self.for_requests = SlowRise(MARGIN_MIB, settings.reopen_s)
        self.shared_for_requests = SlowRise(MARGIN_MIB, settings.reopen_s)
        # Calm is the share of the time that is free of pressure, so that it too is bad when low.
        self.calm_percent = SlowRise(settings.pressure_percent / 2, settings.reopen_s)

        self._reclaims: int | None = None
        self.reclaimed_s = self.killed_s = -math.inf
        self.new_kills = 0  # The node-wide OOM kills that the last sample showed.

    def keep_closed(self, cause: str) -> None:
        """Starves the node at the next sample alone, so a feature that fails lets go of it."""
        self._closed_for = cause

    def stop_overcommitting(self) -> None:
        """Has the node promise no more than it really has, likewise at the next sample alone."""
        self._may_overcommit = False

    def update(self, sample: Sample) -> Verdict:
        memory, self.new_kills = sample.node.memory, 0
        if memory:
            self.verdict, self._decided_s = self._decide(sample, memory), sample.now_s
        elif sample.now_s - self._decided_s > self._settings.hold_s:
            self.verdict = Verdict()
        self._closed_for, self._may_overcommit = "", True
        debug.log("decided %s: %s", self.verdict.state, self.verdict)
        return self.verdict

    def _decide(self, sample: Sample, memory: Memory) -> Verdict:
        self._has_had_slots |= not sample.awaits_slots
        cause, usable_mib = self._cause_of_starvation(sample, memory), self._usable(sample, memory)
        if cause:
            reason = f"{size(memory.available_mib)} available, {cause}{outside.clause(sample)}"
            return Verdict(True, reason + self.culprits.clause(sample), usable_mib)
        # Without the slots, a short node looks healthy. A new hook that said so would open the
        # gate that the last hook left shut.
        if not self._has_had_slots:
            return self.verdict
        if usable_mib is None:
            self.culprits.note_healthy(sample)
        return Verdict(False, "", usable_mib)

    def _cause_of_starvation(self, sample: Sample, memory: Memory) -> str:
        settings, now_s = self._settings, sample.now_s
        believed_mib = int(self.available.follow(memory.available_mib, now_s))
        believed = memory._replace(available_mib=believed_mib)
        calm_percent = 100 - (sample.node.pressure_full_percent or 0)
        pressure_percent = 100 - self.calm_percent.follow(calm_percent, now_s)
        self._count_kills(sample, believed)

        reserve_mib = settings.reserve_of(memory.ram_mib)
        if memory.available_mib < reserve_mib:
            return f"less than the {size(reserve_mib)} reserve"
        if believed_mib < reserve_mib:
            return f"and still recovering from {size(believed_mib)}"
        if believed.is_tight and pressure_percent >= settings.pressure_percent:
            return f"and tasks stalled for memory {pressure_percent:.0f}% of the time"
        if now_s - self.killed_s < settings.oom_hold_s:
            return "just after the node ran out and the kernel killed a process"
        return self._closed_for

    def _count_kills(self, sample: Sample, believed: Memory) -> None:
        kills, reclaims, now_s = sample.kills, sample.node.reclaims, sample.now_s
        if reclaims is None or rise(self._reclaims, reclaims):
            self.reclaimed_s = now_s
        self._reclaims = reclaims
        # With memory to spare, an outsider died of some shortage of its own, as on one NUMA node.
        if believed.is_tight or kills.victims or kills.possible_victims:
            self.new_kills = kills.of_shortage
        almost_nothing_mib = max(_ALMOST_NOTHING_MIB, _ALMOST_NOTHING_SHARE * believed.ram_mib)
        had_run_out = believed.is_tight and believed.available_mib < almost_nothing_mib
        if had_run_out and now_s - self.reclaimed_s <= _RECLAIM_TO_KILL_S:
            self.new_kills += kills.unexplained
        if self.new_kills:
            self.killed_s = now_s

    def _usable(self, sample: Sample, memory: Memory) -> int | None:
        """None unless the node is short, or the memory that it shares with other startds is."""
        accounts, slots = sample.accounts, sample.slots
        if not (accounts and slots):
            return None

        def spare_if_short(figure: SlowRise, now_mib: int, ram_mib: int, offer: Offer) -> list[int]:
            # What is unexplained stays out of the slow figure, so a scan can take it back at once.
            believed_mib = figure.follow(now_mib, sample.now_s)
            left_mib = int(min(believed_mib, now_mib - accounts.unexplained_mib))
            needed_mib = healthy_mib(sample.node, ram_mib, offer, self._settings)
            debug.log("%d MiB is left for requests; a healthy node has %d", left_mib, needed_mib)
            return [self._settings.spare_of(left_mib, ram_mib)] if left_mib < needed_mib else []

        limits_mib = spare_if_short(
            self.for_requests, accounts.for_requests_mib, memory.ram_mib, slots.offer
        )
        if shared := accounts.shared:
            all_slots_mib = sample.own_slots_mib + shared.others_slots_mib
            together = Offer(min(all_slots_mib, shared.ram_mib))
            for_all_mib = spare_if_short(
                self.shared_for_requests, shared.for_requests_mib, shared.ram_mib, together
            )
            limits_mib += [mib * sample.own_slots_mib // all_slots_mib for mib in for_all_mib]
        overcommit = 1 if self._settings.keeps_to_ram else slots.offer.overcommit(memory.ram_mib)
        if overcommit > 1 and not self._may_overcommit:
            return min(limits_mib, default=sample.own_slots_mib)
        return int(min(limits_mib) * overcommit) if limits_mib else None


def idle_cores(free_cores: float, free_mib: float, headroom_mib: float) -> int:
    """The free cores that lack memory: with headroom for half the slots' free Memory, half do."""
    if free_mib <= 0:
        return 0
    return math.ceil(free_cores * (1 - min(max(headroom_mib, 0) / free_mib, 1)))
