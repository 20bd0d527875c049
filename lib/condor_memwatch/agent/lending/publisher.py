"""When to tell the startd of the terms, and when to have it tell the collector."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ...attributes import Value
from .. import ads, debug, versions
from ..accounting import MARGIN_MIB
from ..features import Turn
from ..sampling import Sample
from ..startd import Slots
from .terms import VALID_S, Terms, figures_ad, rules_ads, terms_ad

if TYPE_CHECKING:
    from ..main import Hook

_RENEWAL_S = VALID_S / 3
_PUSH_INTERVAL_S = 10


class Publisher:
    def __init__(self, hook: Hook) -> None:
        self._startd, self._config = hook.startd, hook.config
        # These three are what was last printed.
        self._sizes_mib: tuple[int, int | None] | None = None
        self._terms: Terms | None = None
        self._figures: dict[str, Value] = {}
        self._printed_s = self._pushed_s = -math.inf
        self._least_credit_mib, self._has_new_figures = 0, False  # Both are since the last push.

    def publish(self, turn: Turn, terms: Terms | None, borrower_keys: set[str]) -> None:
        self._print_rules(turn.sample)
        if slots := turn.sample.slots:
            self._print_terms(turn.sample, slots, terms)
            self._print_figures(turn, borrower_keys)
            self._tell_collector(turn, slots)

    def _print_rules(self, sample: Sample) -> None:
        sizes_mib = sample.own_slots_mib, sample.slots.offer.total_mib if sample.slots else None
        # Until the startd has answered, what the last hook printed is nearer the truth.
        if sample.node.memory and not sample.awaits_slots and sizes_mib != self._sizes_mib:
            self._startd.tell(rules_ads(self._config, *sizes_mib))
            self._sizes_mib = sizes_mib

    def _print_terms(self, sample: Sample, slots: Slots, terms: Terms | None) -> None:
        """Each ad costs the startd a pass over its slots, so only a fall is told at once."""
        last, age_s = self._terms, sample.now_s - self._printed_s
        if terms and last:
            fall_mib = last.capacity_mib + last.credit_mib - terms.capacity_mib - terms.credit_mib
            is_due = age_s >= _RENEWAL_S or fall_mib >= _notable_mib(sample)
        else:
            # A new hook's first word ends the loans that the last one offered.
            is_due = bool(terms or last) or math.isinf(age_s)
        if is_due:
            debug.log("the terms of lending are: %s", terms)
            self._startd.tell(terms_ad(self._config, slots.first, terms, sample.wall_time))
            self._terms, self._printed_s = terms, sample.now_s

    def _print_figures(self, turn: Turn, borrower_keys: set[str]) -> None:
        borrowers = [job for job in turn.sample.jobs if job.key in borrower_keys]
        figures: dict[str, Value] = {
            "MemwatchLent": sum(job.request_mib or 0 for job in borrowers),
            "MemwatchBorrowers": len(borrowers),
            "MemwatchRam": turn.sample.own_slots_mib,
            "MemwatchShort": turn.verdict.usable_mib is not None,
        }
        if figures != self._figures:
            self._startd.tell(figures_ad(self._config, figures))
            self._figures, self._has_new_figures = figures, True

    def _tell_collector(self, turn: Turn, slots: Slots) -> None:
        """The negotiator sends no borrower until it has heard that there is room."""
        sample, credit_mib = turn.sample, self._terms.credit_mib if self._terms else 0
        self._least_credit_mib = min(self._least_credit_mib, credit_mib)
        has_risen = credit_mib - self._least_credit_mib >= _notable_mib(sample)
        if not (self._has_new_figures or (has_risen and sample.free_cores)):
            return
        if turn.push.not_now or sample.now_s - self._pushed_s < _PUSH_INTERVAL_S:
            return
        if self._terms and self._printed_s < sample.now_s:
            return  # The push waits for the next renewal, so that it carries the newest terms.
        if versions.pushes_one_slot(self._config.version) and len(slots.fixed) == 1:
            self._startd.tell(ads.push_ad(self._config, [slots.first]))
        else:
            turn.push.soon = True
        self._least_credit_mib, self._has_new_figures = credit_mib, False
        self._pushed_s = sample.now_s


def _notable_mib(sample: Sample) -> float:
    return max(MARGIN_MIB, 0.005 * sample.own_slots_mib)
