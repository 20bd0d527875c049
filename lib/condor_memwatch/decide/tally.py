"""Evidence for a rollout: whom the gate would keep out, or how many cores it keeps idle."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from . import gate
from .gate import Verdict
from .roster import Job
from .tick import Layout

LONGEST_GAP_S = 600
_SHORTEST_GAP_S = 2


class State(NamedTuple):
    unjudged: Mapping[str, Verdict] = {}  # new jobs whose request is not known yet
    refused_keys: frozenset[str] = frozenset()  # running jobs that the gate would have kept out
    refused_s: float = -math.inf
    # The next two are counted since the last tally in the journal.
    refusals: int = 0
    idle_core_s: float = 0
    idle_cores: int = 0
    counted_s: float = 0
    written_s: float = 0
    gap_s: float = _SHORTEST_GAP_S

    def is_due(self, now_s: float) -> bool:
        return now_s - self.written_s >= self.gap_s

    def written(self, now_s: float, is_change: bool) -> State:
        """Tallies come quickly after a change, and then ever more rarely."""
        gap_s = _SHORTEST_GAP_S if is_change else min(1.5 * self.gap_s, LONGEST_GAP_S)
        return self._replace(refusals=0, idle_core_s=0, written_s=now_s, gap_s=gap_s)


def count_refusals(
    state: State, jobs: Sequence[Job], new_keys: Collection[str], verdict: Verdict, now_s: float
) -> State:
    """Keeps the ledger that the gate would have kept, where the refused jobs promise nothing."""
    unjudged = {
        **state.unjudged,
        **dict.fromkeys(new_keys if verdict.kind != "healthy" else (), verdict),
    }
    if not (unjudged or state.refused_keys):
        return state
    refused = {job.key for job in jobs if job.key in state.refused_keys}
    if any(job.request_mib is None for job in jobs if job.key not in refused):
        running = {job.key: unjudged[job.key] for job in jobs if job.key in unjudged}
        return state._replace(unjudged=running, refused_keys=frozenset(refused))
    admitted = (job for job in jobs if job.key not in refused and job.key not in unjudged)
    promised_mib, refusals = sum(job.request_mib or 0 for job in admitted), 0
    for job in sorted(jobs, key=lambda job: -(job.age_s or 0)):
        if then := unjudged.get(job.key):
            if promised_mib + (job.request_mib or 0) > (gate.limit_mib(then, None) or 0):
                refused.add(job.key)
                refusals += 1
            else:
                promised_mib += job.request_mib or 0
    if refusals:
        is_first = now_s - state.refused_s >= LONGEST_GAP_S
        state = state._replace(refused_s=now_s, gap_s=_SHORTEST_GAP_S if is_first else state.gap_s)
    return state._replace(
        unjudged={}, refused_keys=frozenset(refused), refusals=state.refusals + refusals
    )


def count_idle_cores(
    state: State, jobs: Sequence[Job], layout: Layout | None, verdict: Verdict, now_s: float
) -> State:
    limit_mib, idle = gate.limit_mib(verdict, None), 0
    if limit_mib is not None and layout:
        slots = [slot for slot in layout.fixed_slots if not slot.is_backfill]
        free_cores = max(sum(slot.cpus for slot in slots) - sum(job.cpus for job in jobs), 0)
        promised_mib = sum(job.request_mib or 0 for job in jobs)
        idle = gate.idle_cores(
            min(free_cores, sum(slot.cpus for slot in slots if not slot.is_closed)),
            layout.totals.total_mib - promised_mib,
            limit_mib - promised_mib,
        )
    elif not state.idle_cores:
        return state
    idle_core_s = state.idle_core_s + state.idle_cores * (now_s - state.counted_s)
    return state._replace(idle_core_s=idle_core_s, idle_cores=idle, counted_s=now_s)
