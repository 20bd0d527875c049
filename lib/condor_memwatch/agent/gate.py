"""Is the node starved, and how much may be promised to its jobs?

The startd applies the verdict at each claim, by the rules in zz-memwatch.gate.conf.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from ..linux.kills import rise
from ..linux.node import Memory
from ..text import size
from . import debug, outside
from .accounting import MARGIN_MIB, healthy_mib
from .culprit import CulpritFinder
from .errands import Chore
from .sample import Sample
from .settings import Settings
from .slow_rise import SlowRise
from .startd import Offer
from .statefile import StateFile
from .turn import NO_WISHES, Wishes
from .verdict import HEALTHY, UNKNOWN, Verdict

# Where no cgroup tells why the kernel killed, the node must have had to reclaim this recently, and
# have had almost nothing left. A fast fall can hide that much between two samples.
_RECLAIM_TO_KILL_S = 5
_ALMOST_NOTHING_MIB, _ALMOST_NOTHING_SHARE = 512, 0.002
_SAVE_INTERVAL_S = 2


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.verdict = Verdict()
        self.culprits = CulpritFinder()
        self._decided_s = -math.inf
        self._has_had_slots = False

        self._available = SlowRise(MARGIN_MIB, settings.reopen_s)
        self._for_requests = SlowRise(MARGIN_MIB, settings.reopen_s)
        self._shared_for_requests = SlowRise(MARGIN_MIB, settings.reopen_s)
        # Calm is the share of the time that is free of pressure, so that it too is bad when low.
        self._calm_percent = SlowRise(settings.pressure_percent / 2, settings.reopen_s)
        self._figures_by_saved_name = {
            "available": self._available,
            "for_requests": self._for_requests,
            "shared_for_requests": self._shared_for_requests,
            "calm_percent": self._calm_percent,
        }

        self._reclaims: int | None = None
        self._reclaimed_s = self._killed_s = -math.inf
        self.new_kills = 0  # The node-wide OOM kills that the last sample showed.

        self._inherited: list[dict[str, Any]] = []  # The last hook's state, once it has been read.
        self._saved_state, self._saved_s = UNKNOWN, -math.inf

    @property
    def believed_for_requests_mib(self) -> float:
        return self._for_requests.value

    def update(self, sample: Sample, wishes: Wishes = NO_WISHES) -> Verdict:
        """Judges the sample. The wishes are those of the last turn."""
        if self._inherited:
            self._restore(self._inherited.pop(), sample.now_s)
        memory, self.new_kills = sample.node.memory, 0
        if memory:
            self.verdict, self._decided_s = self._decide(sample, memory, wishes), sample.now_s
        elif sample.now_s - self._decided_s > self._settings.hold_s:
            self.verdict = Verdict()
        debug.log("decided %s: %s", self.verdict.state, self.verdict)
        return self.verdict

    def taking_over(self, file: StateFile) -> Chore:
        """The reading of what the last hook knew, so that a reconfig does not reopen the node."""
        return file.loading(into=self._inherited)

    def handing_over(self, file: StateFile, now_s: float) -> tuple[Chore, ...]:
        """The saving of what the next hook must know, if that is due."""
        state = self.verdict.state
        is_old = state != HEALTHY and now_s - self._saved_s >= _SAVE_INTERVAL_S
        if state == UNKNOWN or not (state != self._saved_state or self.new_kills or is_old):
            return ()
        self._saved_state, self._saved_s = state, now_s
        if state == HEALTHY:
            return (file.removing(),)
        figures = {name: figure.state() for name, figure in self._figures_by_saved_name.items()}
        return (file.saving({"saved_s": now_s, "killed_s": self._killed_s, **figures}),)

    def _restore(self, saved: Mapping[str, Any], now_s: float) -> None:
        with contextlib.suppress(KeyError, TypeError, ValueError):  # It is empty or damaged.
            age_s, killed_s = now_s - float(saved["saved_s"]), float(saved["killed_s"])
            if 0 <= age_s <= self._settings.hold_s:
                for name, figure in self._figures_by_saved_name.items():
                    figure.restore(saved[name])
                self._killed_s = max(self._killed_s, min(killed_s, now_s))

    def _decide(self, sample: Sample, memory: Memory, wishes: Wishes) -> Verdict:
        self._has_had_slots |= not sample.awaits_slots
        # What borrowers use is there for the other jobs, as long as it can be taken back.
        borrowed_mib = sum(job.used_mib for job in sample.borrowers) if wishes.can_shed else 0
        cause = self._cause_of_starvation(sample, memory, borrowed_mib) or wishes.closed_for
        usable_mib = self._usable(sample, memory, may_overcommit=not wishes.no_overcommit)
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

    def _cause_of_starvation(self, sample: Sample, memory: Memory, borrowed_mib: int) -> str:
        settings, now_s = self._settings, sample.now_s
        available_mib = memory.available_mib + borrowed_mib
        believed_mib = int(self._available.follow(available_mib, now_s))
        believed = memory._replace(available_mib=believed_mib)
        calm_percent = 100 - sample.node.stalled_percent
        pressure_percent = 100 - self._calm_percent.follow(calm_percent, now_s)
        self._count_kills(sample, believed._replace(available_mib=believed_mib - borrowed_mib))

        reserve_mib = settings.reserve_of(memory.ram_mib)
        if available_mib < reserve_mib:
            return f"less than the {size(reserve_mib)} reserve"
        if believed_mib < reserve_mib:
            return f"and still recovering from {size(believed_mib)}"
        if believed.is_tight and pressure_percent >= settings.pressure_percent:
            return f"and tasks stalled for memory {pressure_percent:.0f}% of the time"
        if now_s - self._killed_s < settings.oom_hold_s:
            return "just after the node ran out and the kernel killed a process"
        return ""

    def _count_kills(self, sample: Sample, believed: Memory) -> None:
        kills, reclaims, now_s = sample.kills, sample.node.reclaims, sample.now_s
        if reclaims is None or rise(self._reclaims, reclaims):
            self._reclaimed_s = now_s
        self._reclaims = reclaims
        # With memory to spare, an outsider died of some shortage of its own, as on one NUMA node.
        if believed.is_tight or kills.victims or kills.possible_victims:
            self.new_kills = kills.of_shortage
        almost_nothing_mib = max(_ALMOST_NOTHING_MIB, _ALMOST_NOTHING_SHARE * believed.ram_mib)
        had_run_out = believed.is_tight and believed.available_mib < almost_nothing_mib
        if had_run_out and now_s - self._reclaimed_s <= _RECLAIM_TO_KILL_S:
            self.new_kills += kills.unexplained
        if self.new_kills:
            self._killed_s = now_s

    def _usable(self, sample: Sample, memory: Memory, may_overcommit: bool) -> int | None:
        """What jobs may request. None unless the node, or what it shares with others, is short."""
        accounts, slots, settings = sample.accounts, sample.slots, self._settings
        if not (accounts and slots):
            return None

        def spare_if_short(figure: SlowRise, now_mib: int, ram_mib: int, offer: Offer) -> float:
            # What is unexplained stays out of the slow figure, so a scan can take it back at once.
            believed_mib = figure.follow(now_mib, sample.now_s)
            left_mib = int(min(believed_mib, now_mib - accounts.unexplained_mib))
            needed_mib = healthy_mib(sample.node, ram_mib, offer, settings)
            debug.log("%d MiB is left for requests; a healthy node has %d", left_mib, needed_mib)
            return settings.spare_of(left_mib, ram_mib) if left_mib < needed_mib else math.inf

        limit_mib = spare_if_short(
            self._for_requests, accounts.for_requests_mib, memory.ram_mib, slots.offer
        )
        if shared := accounts.shared:
            all_slots_mib = sample.own_slots_mib + shared.others_slots_mib
            together = Offer(min(all_slots_mib, shared.ram_mib))
            for_all_mib = spare_if_short(
                self._shared_for_requests, shared.for_requests_mib, shared.ram_mib, together
            )
            limit_mib = min(limit_mib, for_all_mib * sample.own_slots_mib / all_slots_mib)
        overcommit = 1 if settings.lends else slots.offer.overcommit(memory.ram_mib)
        is_restrained = overcommit > 1 and not may_overcommit
        if math.isinf(limit_mib):
            return sample.own_slots_mib if is_restrained else None
        return int(limit_mib) if is_restrained else int(int(limit_mib) * overcommit)
