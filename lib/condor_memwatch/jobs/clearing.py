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
from .record import NODE_SHORT, Incident, Record


def clear(daemons: Daemons, records: Sequence[Record], warn: Callable[[str], None]) -> None:
    """The collector is asked only about runs that were cut short within the nodes' memory."""
    since = time.time() - STORY_S
    doubtful = [record for record in records if any(end > since for _, end in record.cut_runs)]
    if not (doubtful and daemons.has_collector):
        return
    try:
        found = apart(lambda: victims.by_job(daemons))
    except MemwatchError as error:
        warn(f"cannot tell if a node's shortage ended a job: {error}")
        return
    for record in doubtful:
        for victim in found.get(record.job, ()):
            # A log has no GlobalJobId, so the time must tell the job from another schedd's.
            is_at_an_end = any(victim.ended_run(*run) for run in record.cut_runs)
            if victim.global_id == record.global_id or (not record.global_id and is_at_an_end):
                _apply(record, victim)


def _apply(record: Record, victim: Victim) -> None:
    def is_explained(incident: Incident) -> bool:
        if incident.at is None:  # an ad has no time for the hold before the last
            return victim.event == "kill"
        return victim.ended_run(incident.run_started_at, incident.at)

    explained = [i for i in record.incidents if i.trouble and is_explained(i)]
    incidents = [
        incident._replace(ran_out=False, trouble=NODE_SHORT) if incident in explained else incident
        for incident in record.incidents
    ]
    kind = "kill" if victim.event == "kill" else "eviction"
    at = max([victim.time, *(incident.at or 0 for incident in explained)])
    incidents.append(Incident(kind, victim.story, False, NODE_SHORT, at))
    record.incidents = tuple(sorted(incidents, key=lambda incident: incident.at or 0))
