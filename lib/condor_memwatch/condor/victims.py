"""The jobs that nodes say they have killed or shed through no fault of the jobs' own."""

from __future__ import annotations

import re
import time
from typing import NamedTuple

from ..attributes import VICTIM_LISTS
from .ads import value
from .daemons import Daemons

# A thrashing node is slow to notice a kill, and HTCondor to report one.
_LONGEST_LAG_S = 300
_CLOCK_SKEW_S = 5
_ROW = re.compile(
    r"(?:^|; )(kill|shed|loan|if-oom|if-sigkill) "
    r"([0-9]{1,11}) ([^;]*#([0-9]+\.[0-9]+)#[0-9]+)(?=;|$)"
)


class ListedVictim(NamedTuple):
    event: str  # kill, shed or loan; if-oom or if-sigkill, where HTCondor has the last word
    time: int
    global_id: str
    node: str

    @property
    def story(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.time))
        if self.event == "loan":
            what = (
                f"node {self.node} needed the memory that it had lent the job, "
                "and sent the job back to the queue"
            )
        elif self.event == "shed":
            what = f"node {self.node} was running out of memory, and sent the job back to the queue"
        else:
            what = f"node {self.node} ran out of memory, and the kernel killed the job"
        return f"at {when}, {what}, through no fault of its own"

    @property
    def was_shed(self) -> bool:
        return self.event in ("shed", "loan")

    @property
    def is_certain(self) -> bool:
        return self.event == "kill" or self.was_shed

    def agrees_with(self, was_sigkilled: bool, was_oom_killed: bool) -> bool:
        """An OOM kill may have been at the job's own limit, unless the node rules that out."""
        return self.is_certain or was_sigkilled or (was_oom_killed and self.event == "if-oom")

    def is_after(self, started_at: float | None) -> bool:
        return started_at is None or self.time >= started_at - _CLOCK_SKEW_S

    def ended_run(self, started_at: float | None, ended_at: float) -> bool:
        return self.is_after(started_at) and abs(self.time - ended_at) <= _LONGEST_LAG_S


def by_job(daemons: Daemons) -> dict[str, list[ListedVictim]]:
    """The victims, oldest first, by job number. Jobs of different schedds can share one."""
    found: dict[str, list[ListedVictim]] = {}
    has_list = " || ".join(f"isString({name})" for name in VICTIM_LISTS)
    for ad in daemons.slots(has_list, ["Name", *VICTIM_LISTS]):
        node = str(value(ad, "Name")).split("@", 1)[-1]
        for name in VICTIM_LISTS:
            for event, at, global_id, job in _ROW.findall(str(value(ad, name))):
                found.setdefault(job, []).append(ListedVictim(event, int(at), global_id, node))
    return {job: sorted(set(victims), key=lambda v: v.time) for job, victims in found.items()}
