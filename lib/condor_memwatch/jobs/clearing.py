"""Clears the jobs that their node's shortage ended. HTCondor's own record blames such a job."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence

from ..attributes import INCIDENTS_ADVERTISED_S
from ..condor import victims
from ..condor.daemons import Daemons
from ..condor.deadline import in_own_child_process
from ..condor.victims import ListedVictim
from ..errors import MemwatchError
from .record import Record
from .runs import EVICTED, NODE_SHORT, SUCCEEDED, Run


class Clearer:
    """Asks the collector once, and only for a run that was cut short within the nodes' memory."""

    def __init__(self, daemons: Daemons, warn: Callable[[str], None]) -> None:
        self._daemons, self._warn = daemons, warn
        self._since = time.time() - INCIDENTS_ADVERTISED_S

    def clear(self, record: Record) -> None:
        if record.changed_at > self._since and any(map(_is_cut_short, record.runs)):
            for victim in self._victims.get(record.job, ()):
                _apply(record, victim)

    @functools.cached_property
    def _victims(self) -> dict[str, list[ListedVictim]]:
        if not self._daemons.has_collector:
            return {}
        try:
            return in_own_child_process(lambda: victims.by_job(self._daemons))
        except MemwatchError as error:
            self._warn(f"cannot tell if a node's shortage ended a job: {error}")
            return {}


def clear(daemons: Daemons, records: Sequence[Record], warn: Callable[[str], None]) -> None:
    clearer = Clearer(daemons, warn)
    for record in records:
        clearer.clear(record)


def _is_cut_short(run: Run) -> bool:
    return run.ending not in (None, SUCCEEDED)


def _apply(record: Record, victim: ListedVictim) -> None:
    begun = [run for run in record.runs if victim.is_after(run.started_at)]
    begun = [run for run in begun if victim.agrees_with(run.was_sigkilled, run.was_oom_killed)]
    # A run that follows at once may seem to have begun in time.
    ended = [
        run
        for run in begun[-2:]
        if _is_cut_short(run) and run.ended_at and victim.ended_run(run.started_at, run.ended_at)
    ]
    # A log has no GlobalJobId, so the time must tell the job from another schedd's.
    if not (victim.global_id == record.global_id if record.global_id else ended):
        return
    if ended:
        min(ended, key=lambda run: abs((run.ended_at or 0) - victim.time)).blame_node()
    elif begun and _is_explained(begun[-1], victim):
        begun[-1].blame_node()
    elif not victim.is_certain:
        return
    elif not begun or begun[-1].started_at is None:
        record.runs.insert(len(begun), Run(ending=EVICTED, trouble=NODE_SHORT))
    record.add_incident("eviction" if victim.was_shed else "kill", victim.story)


def _is_explained(run: Run, victim: ListedVictim) -> bool:
    """Whether this victim's fate is the run's. An ad has no times for runs before its last."""
    return not run.trouble or (run.started_at is None and not victim.was_shed)
