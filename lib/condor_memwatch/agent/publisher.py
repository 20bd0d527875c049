"""All that goes to the startd, and through it to the collector: the figures, and features' ads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from . import ads, debug
from .accounting import FULL_SHARE, MARGIN_MIB, NOTICEABLE_MIB
from .config import Config
from .sample import Sample
from .settings import Settings
from .startd import Startd
from .turn import Wishes
from .updates import AT_ONCE, ROUTINE, ROUTINE_S, Schedule
from .verdict import SHORT, STARVED, Verdict

_CLAIM_SETTLES_S = 10  # A slot stays claimed for a moment after its job has ended.


class _News(NamedTuple):
    """The part of a turn that decides whether it is worth telling."""

    verdict: Verdict
    available_mib: int | None
    jobs_mib: int | None
    problem: str
    job_keys: frozenset[str]  # Empty unless a job on one slot changes what the others may take.

    def changes_state_of(self, other: _News) -> bool:
        ours, theirs = self.verdict, other.verdict
        return ours.is_starved != theirs.is_starved or ours.is_short != theirs.is_short


class Publisher:
    def __init__(self, startd: Startd, config: Config, settings: Settings) -> None:
        self._startd, self._config, self._settings = startd, config, settings
        self._schedule = Schedule(config.can_push_one_slot)
        self._has_printed_promises = False
        self._overlays: list[str] = []
        self._jobs_mib: int | None = None
        self._news: _News | None = None  # This turn's, once the hook may speak.
        self._printed: _News | None = None
        self._printed_at = -math.inf  # By the wall clock, as the startd judges silence.
        self._pushed: _News | None = None

    @property
    def problem(self) -> str:
        config, failure = self._config, self._startd.push_failure
        if failure and config.ignores_cron_push and config.update_interval_s > ROUTINE_S:
            return f"the collector's figures lag: {failure}, or set UPDATE_INTERVAL = {ROUTINE_S}"
        return ""

    def tell_figures(self, sample: Sample, verdict: Verdict, problems: Sequence[str]) -> bool:
        """Tells the startd of the node, if that is due. Returns whether it was."""
        if sample.slots and not self._has_printed_promises:
            self._startd.tell(ads.promises_ads(self._config, sample.slots.fixed))
            self._startd.tell(ads.daemon_ad(self._config))
            self._has_printed_promises = True
        if self._printed is None and verdict.is_starved is None and sample.awaits_slots:
            return False  # The last hook's verdict stands until this one has its own.
        self._news = news = _news_of(sample, verdict, problems)
        # The startd takes a step of the clock for silence too.
        silent_s = abs(sample.wall_time - self._printed_at)
        if silent_s >= self._settings.silence_s:
            self._schedule.add(AT_ONCE, sample.now_s)
        self._note_what_collector_lacks(news, sample)
        is_due = silent_s >= self._settings.heartbeat_s or self._is_news_to_startd(news)
        if is_due:
            self._print(sample, news, push=False)
        elif sample.is_scanned:
            self._print_overlays(sample, verdict)
        return is_due

    def grant(self, wishes: Wishes, now_s: float) -> None:
        """Passes one feature's ads on at once, since an order cannot wait for the others."""
        if wishes.ads:
            self._startd.tell(wishes.ads)
        if wishes.wakes_startd:
            self._startd.push(now_s)
        for update in wishes.updates:
            self._schedule.add(update, now_s)

    def update_collector(self, sample: Sample, wishes: Wishes) -> None:
        """Has the startd send what is due, in the way that this version of HTCondor can."""
        self._startd.resume_push(sample.now_s)
        if self._news is None or wishes.no_update:
            return
        if cause := self._schedule.take_all(sample):
            debug.log("pushed to the collector: %s", cause)
            self._pushed = self._news
            self._print(sample, self._news, push=True)
            if self._config.ignores_cron_push:
                self._startd.push(sample.now_s)
        elif slots := self._schedule.take_slots(sample.now_s):
            debug.log("pushed to the collector: %s", slots)
            self._startd.tell(ads.push_ad(self._config, slots))

    def _is_news_to_startd(self, news: _News) -> bool:
        """Each ad costs the startd a pass over all its slots, so a small change is left out."""
        last = self._printed
        return (
            last is None
            or news.changes_state_of(last)
            or news.problem != last.problem
            or _has_moved(last.available_mib, news.available_mib, NOTICEABLE_MIB, 0.01)
            or _has_moved(last.verdict.usable_mib, news.verdict.usable_mib, NOTICEABLE_MIB // 2, 0)
        )

    def _note_what_collector_lacks(self, news: _News, sample: Sample) -> None:
        """Asks for updates. A change that is undone stays owed: the startd may have sent it."""
        last, now_s = self._pushed, sample.now_s
        if last is None or news.changes_state_of(last):
            self._schedule.add(AT_ONCE, now_s)
        elif news.job_keys != last.job_keys:
            self._schedule.add(ROUTINE, now_s + _CLAIM_SETTLES_S)
        elif (
            news.problem != last.problem
            or _has_moved(last.available_mib, news.available_mib, MARGIN_MIB, 0.2)
            or _has_moved(last.verdict.usable_mib, news.verdict.usable_mib, MARGIN_MIB, 0.02)
            or (_has_moved(last.jobs_mib, news.jobs_mib, MARGIN_MIB, 0.2) and _cores_wait(sample))
        ):
            self._schedule.add(ROUTINE, now_s)

    def _print(self, sample: Sample, news: _News, push: bool) -> None:
        if sample.slots and _has_moved(self._jobs_mib, news.jobs_mib, NOTICEABLE_MIB, 0.01):
            # This goes on the first slot alone, to spare the collector.
            values = {"MemwatchJobsMemory": news.jobs_mib}
            self._startd.tell(ads.for_first_slot("use", sample.slots.first, values))
            self._jobs_mib = news.jobs_mib
        verdict, withholding = news.verdict, (SHORT, STARVED)
        has_withheld = self._printed is not None and self._printed.verdict.state in withholding
        if has_withheld and verdict.state not in withholding:
            self._startd.tell(ads.recovery_ad(self._config, sample))
        ad = ads.node_ad(self._config, self._settings, sample, verdict, news.problem, push)
        self._startd.tell(ad)
        self._printed, self._printed_at = news, sample.wall_time
        self._print_overlays(sample, verdict)

    def _print_overlays(self, sample: Sample, verdict: Verdict) -> None:
        overlays = ads.overlay_ads(self._config, self._settings, sample, verdict)
        self._startd.tell("".join(ad for ad in overlays if ad not in self._overlays))
        self._overlays = overlays


def _news_of(sample: Sample, verdict: Verdict, problems: Sequence[str]) -> _News:
    job_keys: frozenset[str] = frozenset()
    if verdict.is_short and sample.slots and len(sample.slots.fixed) > 1:
        job_keys = frozenset(job.key for job in sample.jobs)
    return _News(
        verdict=verdict,
        available_mib=sample.node.available_mib,
        jobs_mib=sample.jobs_mib,
        problem="; ".join(problems),
        job_keys=job_keys,
    )


def _cores_wait(sample: Sample) -> bool:
    """Whether requests leave cores idle. Only then does `pool` go by what the jobs use."""
    if sample.slots is None or sample.promised_mib < FULL_SHARE * sample.slots.offer.total_mib:
        return False
    return sample.free_cores > 0


def _has_moved(old: int | None, new: int | None, least_mib: int, least_share: float) -> bool:
    if old is None or new is None:
        return old != new
    return abs(new - old) >= max(least_mib, least_share * min(old, new))
