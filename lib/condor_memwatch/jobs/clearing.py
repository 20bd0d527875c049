"""Clears the jobs that their node's shortage ended. HTCondor's own record blames such a job."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from ..condor import victims
from ..condor.daemons import Daemons
from ..condor.deadline import apart
from ..condor.victims import Victim
from ..decide.entry import STORY_S
from ..errors import MemwatchError
from .record import Record
from .runs import EVICTED, NODE_SHORT, SUCCEEDED, Run


def clear(daemons: Daemons, records: Sequence[Record], warn: Callable[[str], None]) -> None:
    """The collector is asked only about runs that were cut short within the nodes' memory."""
    since = time.time() - STORY_S
    doubtful = [
        record
        for record in records
        if (record.changed_at or 0) > since and any(map(_is_cut_short, record.runs))
    ]
    if not (doubtful and daemons.has_collector):
        return
    try:
        found = apart(lambda: victims.by_job(daemons))
    except MemwatchError as error:
        warn(f"cannot tell if a node's shortage ended a job: {error}")
        return
    for record in doubtful:
        for victim in found.get(record.job, ()):
            _apply(record, victim)


def _is_cut_short(run: Run) -> bool:
    return run.ending not in (None, SUCCEEDED)


def _apply(record: Record, victim: Victim) -> None:
    begun = [run for run in record.runs if victim.is_after(run.started_at)]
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
    elif not begun or begun[-1].started_at is None:
        record.runs.insert(len(begun), Run(ending=EVICTED, trouble=NODE_SHORT))
    record.add_incident("kill" if victim.event == "kill" else "eviction", victim.story, False)


def _is_explained(run: Run, victim: Victim) -> bool:
    """An ad has no times for the runs before its last. A kill explains a hold among those."""
    return not run.trouble or (run.started_at is None and victim.event == "kill")
