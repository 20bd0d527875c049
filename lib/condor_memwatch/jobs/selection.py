"""Which jobs a report is about."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..condor.ads import checked_constraint, quoted
from ..condor.history import Query


class Selection(NamedTuple):
    owners: Sequence[str] = ()
    constraints: Sequence[str] = ()
    since: float | None = None  # This leaves out the jobs that ended before then.

    @property
    def needs_ads(self) -> bool:
        """An event log cannot tell whether a job is meant."""
        return bool(self.owners or self.constraints)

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
        constraint = " && ".join(f"({clause})" for clause in clauses) or "true"
        is_plain = len(self.owners) == 1 and '"' not in self.owners[0]
        return Query(constraint, self.since, self.owners[0] if is_plain else "")


EVERY_JOB = Selection()
