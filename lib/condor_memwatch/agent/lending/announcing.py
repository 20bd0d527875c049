"""Which of lending's ads are due, and which of them the collector should hear of."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...attributes import Value
from .. import debug
from ..accounting import MARGIN_MIB, Job, requested_mib
from ..config import Config
from ..sample import Sample
from ..startd import Slots
from ..turn import Turn, Wishes
from ..updates import ROUTINE, Update
from .terms import VALID_S, Terms, figures_ad, rules_ads, terms_ad

_RENEWAL_S = VALID_S / 3
_UPDATE_S = 10


class Announcements:
    def __init__(self, config: Config) -> None:
        self._config = config
        # These three are what was last printed.
        self._sizes_mib: tuple[int, int | None] | None = None
        self._terms: Terms | None = None
        self._figures: dict[str, Value] = {}
        self._printed_s = -math.inf
        # Both of these are since an update was last asked for.
        self._least_credit_mib, self._has_new_figures = 0, False

    def due(self, turn: Turn, terms: Terms | None, borrowers: Sequence[Job]) -> Wishes:
        sample, slots = turn.sample, turn.sample.slots
        ads = self._rules_ads(sample)
        if slots is None:
            return Wishes(ads=ads)
        new_terms = self._terms_ad(sample, slots, terms)
        new_figures = self._figures_ad(turn, borrowers)
        ads += new_terms + new_figures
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

    def _rules_ads(self, sample: Sample) -> str:
        sizes_mib = sample.own_slots_mib, sample.slots.offer.total_mib if sample.slots else None
        # Until the startd has answered, what the last hook printed is nearer the truth.
        if sample.node.memory is None or sample.awaits_slots or sizes_mib == self._sizes_mib:
            return ""
        self._sizes_mib = sizes_mib
        return rules_ads(self._config, *sizes_mib)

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
        return terms_ad(self._config, slots.first, terms, sample.wall_time)

    def _figures_ad(self, turn: Turn, borrowers: Sequence[Job]) -> str:
        figures: dict[str, Value] = {
            "MemwatchLent": requested_mib(borrowers),
            "MemwatchBorrowers": len(borrowers),
            "MemwatchRam": turn.sample.own_slots_mib,
            "MemwatchShort": turn.verdict.is_short,
        }
        if figures == self._figures:
            return ""
        self._figures = figures
        return figures_ad(self._config, figures)


def _notable_mib(sample: Sample) -> float:
    return max(MARGIN_MIB, 0.005 * sample.own_slots_mib)
