"""All that passes between the hook and a feature: the turn that it reads, and its wishes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .accounting import Job
from .errands import Chore
from .sample import Sample
from .updates import Update
from .verdict import Verdict


class JobEvent(NamedTuple):
    """What one feature did to a job, for later ones to record."""

    kind: str  # shed, would-shed or not-shed
    job: Job
    cause: str = ""
    sample: Sample | None = None  # That of the order, if it was an earlier one.


class Wishes(NamedTuple):
    """A feature's answer to a turn. None outlasts the next, so one that fails leaves nothing."""

    # These are for the publisher.
    ads: str = ""
    problems: tuple[str, ...] = ()
    updates: tuple[Update, ...] = ()
    no_update: bool = False  # An update would keep the startd busy, and so must wait.
    wakes_startd: bool = False  # It is to evaluate its policy now.
    # This is for the writer.
    chores: tuple[Chore, ...] = ()
    # These are for the later features.
    events: tuple[JobEvent, ...] = ()
    can_shed: bool = False  # An order to shed a job would be carried out at once.
    could_gain_cores: float = 0  # So many more would be at work now, if the node lent.
    # These are for the next verdict.
    closed_for: str = ""  # The node is to be starved, for this reason.
    no_overcommit: bool = False  # It is to promise no more than it really has.
    # These are for the next sample.
    sample_within_s: float = math.inf
    scan: bool = False
    outsiders: bool = False
    slots_since_s: float = -math.inf  # The startd is to have listed its slots after this time.
    no_query: bool = False  # The startd has better to do than to list its slots.
    no_ranking: bool = False  # To rank the outsiders would make the reading too old to act on.
    no_restart: bool = False  # The node cannot be left unwatched for a reconfig now.

    def __or__(self, other: Wishes) -> Wishes:
        """What both of them want."""
        if other == NO_WISHES:
            return self
        return Wishes(
            ads=self.ads + other.ads,
            problems=self.problems + other.problems,
            updates=self.updates + other.updates,
            no_update=self.no_update or other.no_update,
            wakes_startd=self.wakes_startd or other.wakes_startd,
            chores=self.chores + other.chores,
            events=self.events + other.events,
            can_shed=self.can_shed or other.can_shed,
            could_gain_cores=self.could_gain_cores + other.could_gain_cores,
            closed_for=other.closed_for or self.closed_for,
            no_overcommit=self.no_overcommit or other.no_overcommit,
            sample_within_s=min(self.sample_within_s, other.sample_within_s),
            scan=self.scan or other.scan,
            outsiders=self.outsiders or other.outsiders,
            slots_since_s=max(self.slots_since_s, other.slots_since_s),
            no_query=self.no_query or other.no_query,
            no_ranking=self.no_ranking or other.no_ranking,
            no_restart=self.no_restart or other.no_restart,
        )


NO_WISHES = Wishes()


class Turn(NamedTuple):
    """One turn of the hook's loop, as a feature sees it."""

    sample: Sample
    verdict: Verdict
    wishes: Wishes  # Those of the features that came before.
    new_kills: int  # The node-wide OOM kills that this sample showed.
    believed_for_requests_mib: float  # The accounts' figure, as far as the gate believes its rises.
    problems: Sequence[str]
    has_told_figures: bool  # The startd has been told the node's figures in this turn.
    told_bytes: int  # How much it has been told in all. The feature's own ads come next.
    push_failure: str  # Why it could not be woken at the last try, if it could not.
    ends_loans: bool = False  # The admin is turning lending off.


class Feature:
    """Work beside the gate. Only its constructor and its chores may touch a file."""

    first_wishes = NO_WISHES  # These are granted before its first turn.

    def update(self, turn: Turn) -> Wishes:
        raise NotImplementedError
