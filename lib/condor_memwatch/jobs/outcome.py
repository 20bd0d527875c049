"""What one job tells its kind. It is small, so that `waste` can set a million aside."""

from __future__ import annotations

from typing import NamedTuple

from . import advice, kinds, memory_time, sizing
from .kinds import GroupBy, KindTraits
from .memory_time import MemoryTime
from .record import Record
from .runs import NODE_SHORT


class Outcome(NamedTuple):
    traits: KindTraits
    memory_time: MemoryTime
    notes: tuple[str, ...]
    peak_mib: float | None
    highest_mib: float
    need_mib: float  # It is known to need this much.
    unseen_mib: float  # It may need this much, if it succeeded and its peak was missed.
    bound_mib: float
    advised_mib: int
    overuse: float
    takes_retries: bool | None
    has_succeeded: bool
    was_stopped: bool  # A lack of memory stopped it, and it has not finished since.
    node_s: float  # This is the time of its runs on all their nodes, but for those that ran out.


def of(record: Record, group_by: GroupBy) -> Outcome:
    advised_mib = advice.for_job(record).request_mib or 0
    highest_mib = record.highest_mib
    has_succeeded = record.has_succeeded
    was_stopped = not has_succeeded and record.memory_trouble not in (None, NODE_SHORT)
    need_mib = sizing.SLACK * highest_mib
    if has_succeeded:
        need_mib = max(need_mib, min(record.stopped_at_mib + 1, advised_mib))
    elif was_stopped and advised_mib:
        # It needs more than it was seen to use. Its own advice is the best guess of how much.
        need_mib = advised_mib
    runs = [run for run in record.runs if not run.ran_out] or record.runs
    return Outcome(
        traits=kinds.traits_of(record, group_by),
        memory_time=memory_time.of(record),
        notes=memory_time.notes(record),
        peak_mib=record.peak_mib,
        highest_mib=highest_mib,
        need_mib=need_mib,
        unseen_mib=advice.unseen_mib(record) if has_succeeded and highest_mib else 0,
        bound_mib=record.bound_mib,
        advised_mib=advised_mib,
        overuse=record.overuse,
        takes_retries=record.takes_retries,
        has_succeeded=has_succeeded,
        was_stopped=was_stopped,
        node_s=sum([run.slot_s * run.nodes for run in runs]),
    )
