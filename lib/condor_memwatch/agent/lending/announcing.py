"""Which of lending's ads are due, and which of them the collector should hear of."""

from __future__ import annotations

import math
from collections.abc import Collection

from ...attributes import Value
from .. import debug
from ..accounting import MARGIN_MIB
from ..config import Config
from ..sample import Sample
from ..settings import Settings
from ..startd import Slots
from ..turn import NO_WISHES, Turn, Wishes
from ..updates import ROUTINE, Update
from . import terms as wording
from .terms import VALID_S, Terms

_RENEWAL_S = VALID_S / 3
_UPDATE_S = 30  # This is half of a usual negotiator's interval.


class Announcements:
    """The startd lays ads over each other in the order in which it first got them: that below."""

    def __init__(self, config: Config, settings: Settings) -> None:
        self._config, self._settings = config, settings
        # All of these are what was last printed, and when.
        self._sizes_mib: tuple[int, int | None] | None = None
        self._slots: Slots | None = None
        self._leased_at, self._has_ended_lease = -math.inf, False
        self._waiting: list[str] | None = None
        self._terms: Terms | None = None
        self._printed_s = -math.inf
        self._figures: dict[str, Value] = {}
        # Both of these are since an update was last asked for.
        self._least_credit_mib, self._has_new_figures = 0, False

    def ram(self, sample: Sample) -> Wishes:
        sizes_mib = sample.own_slots_mib, sample.slots.offer.total_mib if sample.slots else None
        # Until the startd has answered, what the last hook printed is nearer the truth.
        is_known = sample.node.memory and (sample.slots or not sample.awaits_slots)
        if not is_known or sizes_mib == self._sizes_mib:
            return NO_WISHES
        self._sizes_mib = sizes_mib
        return Wishes(ads=wording.ram_ad(self._config, *sizes_mib))

    def borrowers(self, sample: Sample, slots: Slots, inherited_keys: Collection[str]) -> Wishes:
        """Each new list of them. With the first come the rules that make more."""
        if slots is self._slots:
            return NO_WISHES
        is_first, self._slots = self._slots is None, slots
        names = {slot.name for slot in slots.borrowers}
        inherited = {job.slot for job in sample.jobs if job.slot and job.key in inherited_keys}
        listed_at = sample.wall_time - (sample.now_s - slots.asked_s)
        ads = wording.borrowers_ad(self._config, names | inherited, listed_at)
        if is_first:
            ads += wording.others_ad(self._config) + wording.rules_ads(self._config, slots)
        return Wishes(ads=ads, slots_since_s=sample.now_s if is_first else -math.inf)

    def lease(self, sample: Sample, is_needed: bool) -> Wishes:
        now, stale_s = sample.wall_time, self._settings.stale_s
        # The startd takes a step of the clock for silence too.
        if not is_needed or abs(now - self._leased_at) < self._settings.heartbeat_s:
            return NO_WISHES
        self._leased_at = now
        return Wishes(ads=wording.lease_ad(self._config, now - stale_s, now + stale_s))

    def end_of_lease(self) -> Wishes:
        if self._has_ended_lease:
            return NO_WISHES
        self._has_ended_lease = True
        return Wishes(ads=wording.lease_ad(self._config, 0, 0), wakes_startd=True)

    def waiting(self, names: list[str]) -> Wishes:
        if names == self._waiting:
            return NO_WISHES
        debug.log("these borrowers wait for cores: %s", names)
        self._waiting = names
        return Wishes(ads=wording.waiting_ad(self._config, names))

    def terms(self, turn: Turn, slots: Slots, terms: Terms | None) -> Wishes:
        """The terms and the figures, and an update if the negotiator should know of them."""
        sample = turn.sample
        new_terms = self._terms_ad(sample, slots, terms)
        new_figures = self._figures_ad(turn, slots)
        ads = new_terms + new_figures
        self._has_new_figures |= bool(new_figures)
        credit_mib = self._terms.credit_mib if self._terms else 0
        self._least_credit_mib = min(self._least_credit_mib, credit_mib)
        # The negotiator sends no borrower until it has heard that there is room.
        has_risen = credit_mib - self._least_credit_mib >= _notable_mib(sample)
        has_news = self._has_new_figures or (has_risen and sample.free_cores > 0)
        # The update waits for the next renewal, so that it carries the newest terms.
        if not has_news or (self._terms and not new_terms):
            return Wishes(ads=ads)
        self._least_credit_mib, self._has_new_figures = credit_mib, False
        update = Update(_UPDATE_S, slots.first) if len(slots.fixed) == 1 else ROUTINE
        return Wishes(ads=ads, updates=(update,))

    def _terms_ad(self, sample: Sample, slots: Slots, terms: Terms | None) -> str:
        """The terms, if they are due. Only a fall is told at once, to spare the startd."""
        last, age_s = self._terms, sample.now_s - self._printed_s
        if terms and last:
            fall_mib = last.capacity_mib + last.credit_mib - terms.capacity_mib - terms.credit_mib
            is_due = age_s >= _RENEWAL_S or fall_mib >= _notable_mib(sample)
        else:
            # A new hook's first word ends the loans that the last one offered.
            is_due = bool(terms or last) or math.isinf(age_s)
        if not is_due:
            return ""
        debug.log("the terms of lending are: %s", terms)
        self._terms, self._printed_s = terms, sample.now_s
        return wording.terms_ad(self._config, slots, terms, sample.wall_time)

    def _figures_ad(self, turn: Turn, slots: Slots) -> str:
        borrowers = slots.borrowers
        figures: dict[str, Value] = {
            "MemwatchLent": sum(slot.memory_mib for slot in borrowers),
            "MemwatchBorrowers": len(borrowers),
            "MemwatchRam": turn.sample.own_slots_mib,
            "MemwatchShort": turn.verdict.is_short,
        }
        if figures == self._figures:
            return ""
        self._figures = figures
        return wording.figures_ad(self._config, figures)


def _notable_mib(sample: Sample) -> float:
    return max(MARGIN_MIB, 0.005 * sample.own_slots_mib)
