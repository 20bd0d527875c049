"""Tells the startd what it may lend, and shedding which jobs have borrowed."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING

from ...attributes import Value
from .. import ads, debug, versions
from ..accounting import MARGIN_MIB
from ..features import Turn
from ..sampling import Sample
from ..settings import CEILING_LINE
from ..startd import Slots
from ..statefile import StateFile
from .forecast import WATCH_S, History
from .places import Places
from .terms import VALID_S, Terms, figures_ad, rules_ads, terms_ad

if TYPE_CHECKING:
    from ..main import Hook

_UNLENT_SHARE = 0.04  # This is twice the floor at which shedding begins.
_RENEWAL_S = VALID_S / 3
_SAVE_INTERVAL_S = _PUSH_INTERVAL_S = 10
_UNLISTED_S = 5  # The startd is asked for a job's request once the job has lasted this long.
_NO_SHEDDING = "nothing is lent, since shedding is off: set MEMWATCH_SHED = true"
_POOR_SHEDDING = "nothing is lent while shedding cannot do its work"
_NO_CEILING = (
    "nothing is lent, since the slots offer no more Memory than the RAM: "
    f"set `{CEILING_LINE}`, and restart the startd"
)


class Lender:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._config, self._settings = hook, hook.config, hook.settings
        self._file = StateFile(hook.config.state_folder, "lending")
        self._histories: dict[str, History] = {}  # These are by the jobs' keys.
        self._places = Places()
        # A new hook has missed some of what the jobs did, so it watches them all anew.
        self._resumes_s = hook.clock.monotonic() + WATCH_S
        self._slots: Slots | None = None
        self._credits_mib: dict[str, int] = {}

        self._sizes: tuple[int, int | None] | None = None
        self._terms: Terms | None = None
        self._figures: dict[str, Value] = {}
        self._printed_s = self._saved_s = self._pushed_s = -math.inf
        self._least_credit_mib, self._has_news = 0, False  # Both are since the last push.
        self._take_over()

    def update(self, turn: Turn) -> None:
        sample, slots = turn.sample, turn.sample.slots
        self._print_rules(sample)
        if slots and (sample.is_scanned or slots is not self._slots):
            self._follow_jobs(turn, slots)
        turn.next_sample.borrower_keys = self._places.borrowers
        unlisted_s = (job.age_s or 0 for job in sample.jobs if job.name is None)
        turn.next_sample.slots_soon = max(unlisted_s, default=0) >= _UNLISTED_S
        if slots is None:
            return
        if any(event.kind == "shed" for event in turn.events):
            self._resumes_s = max(self._resumes_s, sample.now_s + self._settings.oom_hold_s)
        self._print_terms(sample, slots, self._decide(turn, slots))
        self._print_figures(turn)
        self._tell_collector(turn, slots)
        self._hand_over(sample.now_s)

    def _follow_jobs(self, turn: Turn, slots: Slots) -> None:
        sample, self._slots = turn.sample, slots
        if sample.is_scanned:
            last, self._histories = self._histories, {}
            for job in sample.scan.jobs:
                # A job that has no process yet is fetching its input, and has shown nothing.
                if job.key in last or job.age_s is not None:
                    history = self._histories[job.key] = last.get(job.key) or History(sample.now_s)
                    history.add((job.used_kib + job.swap_kib) // 1024, sample.now_s)
        self._credits_mib = {
            job.slot: mib
            for job in sample.jobs
            if job.slot and job.request_mib and job.key in self._histories
            if (mib := job.request_mib - self._histories[job.key].forecast_mib(job.request_mib))
        }
        self._places.update(sample, slots, turn.verdict.usable_mib)

    def _decide(self, turn: Turn, slots: Slots) -> Terms | None:
        """None if nothing may be lent now."""
        sample, accounts, ram_mib = turn.sample, turn.sample.accounts, turn.sample.own_slots_mib
        if accounts is None:
            return None
        has_ceiling = slots.offer.total_mib > ram_mib
        shedding_text = _POOR_SHEDDING if self._settings.sheds else _NO_SHEDDING
        obstacles = {shedding_text: not turn.shedding.works, _NO_CEILING: not has_ceiling}
        self._hook.problems.set("lending", *(text for text, is_so in obstacles.items() if is_so))
        # Without the startd's list, a new borrower could not be told from the other jobs.
        if any(obstacles.values()) or self._hook.startd.failure or sample.now_s < self._resumes_s:
            return None
        if turn.verdict.is_starved is not False or not self._credits_mib:
            return None
        # Like the gate, lending believes a fall at once, and a rise only once it has lasted.
        now_mib = accounts.for_requests_mib - accounts.unexplained_mib
        left_mib = min(self._hook.gate.for_requests.value, now_mib, ram_mib)
        unlent_mib = max(_UNLENT_SHARE * ram_mib, self._settings.reserve_of(ram_mib))
        capacity_mib = int(min(left_mib - unlent_mib, turn.verdict.limit_mib(ram_mib) or 0))
        unplaced_mib = {
            job.slot: job.request_mib
            for job in sample.jobs
            if job.slot and job.request_mib and self._places.can_be_displaced(job.key, sample.now_s)
        }
        return Terms(capacity_mib, self._credits_mib, unplaced_mib, sample.scan.began_at)

    def _print_rules(self, sample: Sample) -> None:
        sizes = sample.own_slots_mib, sample.slots.offer.total_mib if sample.slots else None
        # Until the startd has answered, what the last hook printed is nearer the truth.
        if sample.node.memory and not sample.awaits_slots and sizes != self._sizes:
            self._hook.startd.tell(rules_ads(self._config, *sizes))
            self._sizes = sizes

    def _print_terms(self, sample: Sample, slots: Slots, terms: Terms | None) -> None:
        """Each ad costs the startd a pass over its slots, so only a fall is told at once."""
        last, age_s = self._terms, sample.now_s - self._printed_s
        if terms and last:
            fall_mib = last.capacity_mib + last.credit_mib - terms.capacity_mib - terms.credit_mib
            is_due = age_s >= _RENEWAL_S or fall_mib >= _notable_mib(sample)
        else:
            is_due = bool(terms or last) or math.isinf(age_s)
        if is_due:
            debug.log("the terms of lending are: %s", terms)
            self._hook.startd.tell(terms_ad(self._config, slots.first, terms, sample.wall_time))
            self._terms, self._printed_s = terms, sample.now_s

    def _print_figures(self, turn: Turn) -> None:
        borrowers = [job for job in turn.sample.jobs if job.key in turn.next_sample.borrower_keys]
        figures: dict[str, Value] = {
            "MemwatchLent": sum(job.request_mib or 0 for job in borrowers),
            "MemwatchBorrowers": len(borrowers),
            "MemwatchRam": turn.sample.own_slots_mib,
            "MemwatchShort": turn.verdict.usable_mib is not None,
        }
        if figures != self._figures:
            self._hook.startd.tell(figures_ad(self._config, figures))
            self._figures, self._has_news = figures, True

    def _tell_collector(self, turn: Turn, slots: Slots) -> None:
        """The negotiator sends no borrower until it has heard that there is room."""
        sample, credit_mib = turn.sample, self._terms.credit_mib if self._terms else 0
        self._least_credit_mib = min(self._least_credit_mib, credit_mib)
        has_risen = credit_mib - self._least_credit_mib >= _notable_mib(sample)
        if not (self._has_news or (has_risen and sample.free_cores)):
            return
        if turn.push.not_now or sample.now_s - self._pushed_s < _PUSH_INTERVAL_S:
            return
        if self._terms and self._printed_s < sample.now_s:
            return  # The push waits for the next renewal, so that it carries the newest terms.
        if versions.pushes_one_slot(self._config.version) and len(slots.fixed) == 1:
            self._hook.startd.tell(ads.push_ad(self._config, [slots.first]))
        else:
            turn.push.soon = True
        self._least_credit_mib, self._has_news, self._pushed_s = credit_mib, False, sample.now_s

    def _hand_over(self, now_s: float) -> None:
        if now_s - self._saved_s < _SAVE_INTERVAL_S:
            return
        self._saved_s = now_s
        saved = {
            "histories": {
                key: [h.since_s, h.peak_mib, h.marks] for key, h in self._histories.items()
            },
            "placed": list(self._places.placed),
            "unplaced": list(self._places.unplaced),
        }
        failure = f"cannot keep the jobs' forecasts in {self._config.state_folder}"
        with self._hook.problems.using_files("forecasts", failure):
            self._file.save(saved)

    def _take_over(self) -> None:
        saved = self._file.load()
        with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
            self._histories = {
                key: History(float(since_s), int(peak_mib), marks)
                for key, (since_s, peak_mib, marks) in saved["histories"].items()
            }
            self._places = Places(saved["placed"], saved["unplaced"])
        self._hook.sampler.wishes.borrower_keys = self._places.borrowers


def _notable_mib(sample: Sample) -> float:
    return max(MARGIN_MIB, 0.005 * sample.own_slots_mib)
