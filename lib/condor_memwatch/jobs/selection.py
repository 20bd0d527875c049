"""Which jobs a report is about."""

from __future__ import annotations

import math
import os
import pwd
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..condor.ads import checked_constraint, quoted
from ..condor.history import Query
from ..errors import MemwatchError
from .record import Record


class Selection(NamedTuple):
    owners: Sequence[str] = ()
    constraints: Sequence[str] = ()
    since: float | None = None  # This leaves out the jobs that ended before then.
    until: float | None = None  # This leaves out those that had not ended by then.

    @property
    def needs_ads(self) -> bool:
        """Whether it takes ads to tell if a job is meant, which an event log then cannot."""
        return bool(self.owners or self.constraints)

    def needed_attributes(self, with_owner: bool = False) -> list[list[str]]:
        """One of each list must be in an ad."""
        needed = []
        if self.owners or with_owner:
            needed.append(["Owner", "User"])
        if self.since is not None or self.until is not None:
            needed.append(["EnteredCurrentStatus", "CompletionDate"])
        return needed

    def has_time_of(self, record: Record) -> bool:
        """Whether a log's job is within the period, as `query` tells for ads."""
        if not record.has_left_queue:
            return not self._is_past
        until = math.inf if self.until is None else self.until
        return (self.since or 0) <= record.changed_at <= until

    @property
    def _is_past(self) -> bool:
        return self.until is not None and self.until < time.time()

    @property
    def query(self) -> Query:
        clauses = [checked_constraint(constraint) for constraint in self.constraints]
        if self.owners:
            names = "{Owner, User, splitUserName(User)[0]}"
            tests = (f"identicalMember({quoted(owner)}, {names})" for owner in self.owners)
            clauses.append(" || ".join(tests))
        if self.since is not None:
            clauses.append(
                "(JobStatus != 3 && JobStatus != 4) || "
                f"(EnteredCurrentStatus ?: CompletionDate) >= {int(self.since)}"
            )
        if self._is_past:
            clauses.append(
                "(JobStatus == 3 || JobStatus == 4) && "
                f"(EnteredCurrentStatus ?: CompletionDate) <= {int(self.until or 0)}"
            )
        constraint = " && ".join(f"({clause})" for clause in clauses) or "true"
        is_plain = len(self.owners) == 1 and '"' not in self.owners[0]
        return Query(constraint, self.since, self.owners[0] if is_plain else "")


EVERY_JOB = Selection()


def own_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        raise MemwatchError(
            f"uid {os.getuid()} has no user name; say which jobs you mean"
        ) from None
