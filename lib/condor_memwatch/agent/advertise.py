"""When to tell the startd, and when to have it push its slots' ads on to the collector."""

from __future__ import annotations

import math
from typing import NamedTuple

from . import ads, debug, versions
from .accounting import FULL_SHARE, MARGIN_MIB, NOTICEABLE_MIB
from .config import Config
from .gate import Verdict
from .problems import Problems
from .sampling import Sample
from .settings import Settings
from .startd import Startd

# A push resends the ad of every slot, so all but the urgent ones are this far apart.
_PUSH_INTERVAL_S = 60
_CLAIM_SETTLES_S = 10  # A slot stays claimed for a moment after its job has ended.
_PUSH_REFUSED = "the collector's figures lag: {}, or set UPDATE_INTERVAL = 60"


class _News(NamedTuple):
    """The part of a sample that decides whether it is worth telling."""

    is_starved: bool | None
    available_mib: int | None
    usable_mib: int | None
    jobs_mib: int | None
    problem: str
    job_keys: frozenset[str]  # Empty unless a job on one slot changes what the others may take.

    @property
    def is_short(self) -> bool:
        return self.usable_mib is not None

    @property
    def withholds(self) -> bool:
        return self.is_starved or self.is_short

    def changes_state_of(self, other: _News) -> bool:
        return self.is_starved != other.is_starved or self.is_short != other.is_short


class PushWishes:
    """What the features want of this turn's push."""

    def __init__(self) -> None:
        self.now = False
        self.soon = False  # The next routine push will do.
        self.not_now = False  # A push would keep the startd busy, and so must wait its turn.


class Advertiser:
    def __init__(
        self, startd: Startd, config: Config, settings: Settings, problems: Problems
    ) -> None:
        self._startd, self._config, self._settings = startd, config, settings
        self._problems = problems
        self._pushes_by_tool = versions.has_fault(config.version, versions.NO_PUSH)
        self._has_printed_promises = False
        self._overlays: list[str] = []
        self._jobs_mib: int | None = None
        self._printed: _News | None = None
        self.printed_at = -math.inf  # By the wall clock, as the startd judges silence.

        self._pushed: _News | None = None
        self._urgent_cause = ""
        self._routine_push_s = -math.inf
        self._push_owed_s = -math.inf  # A routine push must come at or after this time.

    def tell_startd(self, sample: Sample, verdict: Verdict) -> None:
        if sample.slots and not self._has_printed_promises:
            self._startd.tell(ads.promises_ads(self._config, sample.slots.fixed))
            self._startd.tell(ads.daemon_ad(self._config))
            self._has_printed_promises = True
        if self._printed is None and verdict.is_starved is None and sample.awaits_slots:
            return  # The last hook's verdict stands until this one has its own.
        news = self._news(sample, verdict)
        # The startd takes a step of the clock for silence too.
        silent_s = abs(sample.wall_time - self.printed_at)
        if silent_s >= self._settings.silence_s:
            self._urgent_cause = "the collector may have no fresh figure"
        if silent_s >= self._settings.heartbeat_s or self._is_news_to_startd(news):
            self._print(sample, verdict, news, push=False)
        elif sample.is_scanned:
            self._print_overlays(sample, verdict)

    def tell_collector(self, sample: Sample, verdict: Verdict, wishes: PushWishes) -> None:
        self._startd.finish_push()
        has_failed = self._pushes_by_tool and self._startd.push_failed
        is_lagging = has_failed and self._config.update_interval_s > _PUSH_INTERVAL_S
        lag = _PUSH_REFUSED.format(self._config.push_refusal) if is_lagging else ""
        self._problems.set("push", lag)
        if self._printed is None:
            return
        news, now_s = self._news(sample, verdict), sample.now_s
        self._note_what_collector_lacks(news, wishes, sample)
        is_owed = self._push_owed_s > self._routine_push_s
        is_due = is_owed and now_s - self._routine_push_s >= _PUSH_INTERVAL_S
        if wishes.not_now or not (self._urgent_cause or is_due):
            return
        debug.log("pushed to the collector: %s", self._urgent_cause or "figures have changed")
        if self._urgent_cause:
            self._push_owed_s = -math.inf
        else:
            self._routine_push_s = now_s
        self._pushed, self._urgent_cause = news, ""
        self._print(sample, verdict, news, push=True)
        if self._pushes_by_tool:
            self._startd.push()

    def _news(self, sample: Sample, verdict: Verdict) -> _News:
        is_short = verdict.usable_mib is not None
        slots_compete = is_short and sample.slots and len(sample.slots.fixed) > 1
        return _News(
            is_starved=verdict.is_starved,
            available_mib=sample.node.available_mib,
            usable_mib=verdict.usable_mib,
            jobs_mib=sample.accounts.jobs_mib if sample.accounts else None,
            problem="; ".join(self._problems.messages),
            job_keys=frozenset(job.key for job in sample.jobs) if slots_compete else frozenset(),
        )

    def _is_news_to_startd(self, news: _News) -> bool:
        """Each ad costs the startd a pass over all its slots, so a small change is left out."""
        printed = self._printed
        return (
            printed is None
            or news.changes_state_of(printed)
            or news.problem != printed.problem
            or _has_moved(printed.available_mib, news.available_mib, NOTICEABLE_MIB, 0.01)
            or _has_moved(printed.usable_mib, news.usable_mib, NOTICEABLE_MIB // 2, 0)
        )

    def _note_what_collector_lacks(self, news: _News, wishes: PushWishes, sample: Sample) -> None:
        """A change stays owed even if it is undone. The startd may have sent it meanwhile."""
        pushed, now_s = self._pushed, sample.now_s
        if pushed is None or news.changes_state_of(pushed):
            self._urgent_cause = "the node's state is new"
        elif wishes.now:
            self._urgent_cause = "a feature has news"
        elif news.job_keys != pushed.job_keys:
            self._push_owed_s = now_s + _CLAIM_SETTLES_S
        elif (
            wishes.soon
            or news.problem != pushed.problem
            or _has_moved(pushed.available_mib, news.available_mib, MARGIN_MIB, 0.2)
            or _has_moved(pushed.usable_mib, news.usable_mib, MARGIN_MIB, 0.02)
            or (_has_moved(pushed.jobs_mib, news.jobs_mib, MARGIN_MIB, 0.2) and _cores_wait(sample))
        ):
            self._push_owed_s = max(self._push_owed_s, now_s)

    def _print(self, sample: Sample, verdict: Verdict, news: _News, push: bool) -> None:
        if sample.slots and _has_moved(self._jobs_mib, news.jobs_mib, NOTICEABLE_MIB, 0.01):
            # This goes on the first slot alone, to spare the collector.
            values = {"MemwatchJobsMemory": news.jobs_mib}
            self._startd.tell(ads.for_first_slot("use", sample.slots.first, values))
            self._jobs_mib = news.jobs_mib
        if self._printed and self._printed.withholds and not news.withholds:
            self._startd.tell(ads.recovery_ad(self._config, sample))
        ad = ads.node_ad(self._config, self._settings, sample, verdict, news.problem, push)
        self._startd.tell(ad)
        self._printed, self.printed_at = news, sample.wall_time
        self._print_overlays(sample, verdict)

    def _print_overlays(self, sample: Sample, verdict: Verdict) -> None:
        overlays = ads.overlay_ads(self._config, self._settings, sample, verdict)
        self._startd.tell("".join(ad for ad in overlays if ad not in self._overlays))
        self._overlays = overlays


def _cores_wait(sample: Sample) -> bool:
    """Only where requests leave cores idle does `pool` go by what the jobs use."""
    if sample.slots is None or sample.promised_mib < FULL_SHARE * sample.slots.offer.total_mib:
        return False
    return sample.free_cores > 0


def _has_moved(old: int | None, new: int | None, least_mib: int, least_share: float) -> bool:
    if old is None or new is None:
        return old != new
    return abs(new - old) >= max(least_mib, least_share * min(old, new))
