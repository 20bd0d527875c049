"""Why the negotiator holds a job back, though a node would take it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..condor.ads import IS_IDLE, Ad, job_name, quoted, value
from ..condor.daemons import Daemons
from .offers import figure

# Jobs that differ in these may meet different limits.
OF_A_JOB = ("User", "AccountingGroup", "ConcurrencyLimits", "RequestCpus")
_OF_A_REFUSAL = (
    "ClusterId",
    "ProcId",
    "AutoClusterId",
    "AccountingGroup",
    "LastRejMatchReason",
    "LastRejMatchTime",
)
_OF_AN_ACCOUNT = (
    "Name",
    "IsAccountingGroup",
    "SubtreeQuota",
    "SurplusPolicy",
    "Ceiling",
    "WeightedResourcesUsed",
)
# These say only that no free slot suited the job, and the nodes' own causes say more.
_ABOUT_SLOTS = ("no match", "insufficient priority", "PREEMPTION_REQUIREMENTS", "Unknown")


class Limits:
    def __init__(self, daemons: Daemons) -> None:
        self._daemons = daemons
        self._refused_by_user: dict[str, list[Ad]] = {}

    def on(self, job: Ad) -> str | None:
        """The negotiator skips a submitter at a quota or ceiling, and gives its jobs no reason."""
        user = str(value(job, "User"))
        name, _, domain = user.rpartition("@")
        account = str(value(job, "AccountingGroup") or name)
        return (
            self._quota(account, figure(job, "RequestCpus") or 1)
            or self._ceiling(f"{account}@{domain}")
            or self._last_refusal(job, user)
        )

    @functools.cached_property
    def _accounts(self) -> list[Ad]:
        constraint = "IsAccountingGroup is true || Ceiling >= 0"
        return self._daemons.if_quick(lambda pool: pool.accounts(constraint, _OF_AN_ACCOUNT)) or []

    def _quota(self, account: str, cores: float) -> str | None:
        """A group that takes no surplus limits its subgroups too."""
        groups = {
            str(value(ad, "Name")): ad for ad in self._accounts if value(ad, "IsAccountingGroup")
        }
        for name in sorted((name for name in groups if _is_within(account, name)), reverse=True):
            policy, quota = (
                value(groups[name], "SurplusPolicy"),
                figure(groups[name], "SubtreeQuota"),
            )
            if policy == "regroup":  # Its jobs get a second try, outside any group.
                return None
            below = (ad for other, ad in groups.items() if _is_within(other, name))
            used = sum(figure(ad, "WeightedResourcesUsed") for ad in below)
            if policy == "no" and used + cores > quota:
                return (
                    f"group {name} uses {used:g} of its quota of {quota:g}; the job asks {cores:g}"
                )
        return None

    def _ceiling(self, submitter: str) -> str | None:
        for ad in self._accounts:
            if value(ad, "Name") == submitter:
                used, ceiling = figure(ad, "WeightedResourcesUsed"), figure(ad, "Ceiling")
                if used >= ceiling:
                    return f"{submitter} uses {used:g} of a ceiling of {ceiling:g}"
        return None

    def _last_refusal(self, job: Ad, user: str) -> str | None:
        """Of a submitter's jobs that are alike, the negotiator tries and marks only the first."""
        alike = [ad for ad in self._refused(user) if _are_alike(ad, job)]
        if not alike:
            return None
        last = max(alike, key=lambda ad: figure(ad, "LastRejMatchTime"))
        reason = str(value(last, "LastRejMatchReason")).strip()
        return None if reason.startswith(_ABOUT_SLOTS) else f"{reason}, at its last try"

    def _refused(self, user: str) -> Sequence[Ad]:
        if user not in self._refused_by_user:
            is_refused = f"{IS_IDLE} && LastRejMatchTime >= EnteredCurrentStatus"
            constraint = f"{is_refused} && User == {quoted(user)}"
            self._refused_by_user[user] = self._daemons.queued(constraint, _OF_A_REFUSAL)
        return self._refused_by_user[user]


def _is_within(name: str, group: str) -> bool:
    return f"{name}.".lower().startswith(f"{group}.".lower())


def _are_alike(one: Ad, other: Ad) -> bool:
    if value(one, "AutoClusterId") is None:
        return job_name(one) == job_name(other)
    return all(value(one, n) == value(other, n) for n in ("AutoClusterId", "AccountingGroup"))
