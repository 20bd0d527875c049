"""One run of a job, and whether a lack of memory ended it."""

from __future__ import annotations

import re
from dataclasses import dataclass

OVER_REQUEST, NODE_SHORT, UNCLEAR = "over-request", "node-short", "unclear"
SUCCEEDED, FAILED, KILLED = "succeeded", "failed", "killed"
EVICTED, HELD, REMOVED = "evicted", "held", "removed"

# HTCondor's codes for a hold or an eviction.
JOB_POLICY, _NODE_POLICY, _SCHEDD_POLICY, _OUT_OF_RESOURCES = 3, 21, 26, 34
_MEMORY_SUBCODE = 102
_JUDGE_BY_REQUEST = (JOB_POLICY, _SCHEDD_POLICY, 1000, 1001)
_JUDGE_BY_SLOT = (_NODE_POLICY, 1011)

_SIGKILL, _SHELLS_SIGKILL = 9, 137
_NEAR_LIMIT = 0.9

# HTCondor's own fixed sentences. The first has no code, and the others stand in for a missing one.
_NODE_RAN_OUT = re.compile(r"node is out of memory")
_KERNEL_KILLED = re.compile(r"over (?:cgroup )?memory limit of|encountered an out-of-memory event")
_POLICY_STOPPED = re.compile(r"memory usage exceeded request_memory")
# Older versions give a hold for disk no subcode of its own.
_DISK_RAN_OUT = re.compile(r"(?i)\b(?:disk|scratch)\b")
_LIMIT = re.compile(r"(?i)memory limit of ([0-9]{1,9}) (?:megabytes|Mb)")
_USAGE = re.compile(r"(?i)usage: ([0-9]{1,9}) megabytes")
_BY_POLICY = re.compile(r"' evaluated to TRUE")


@dataclass
class Run:
    started_at: float | None = None
    request_mib: float | None = None
    limit_mib: float | None = None  # Its slot's memory.
    peak_mib: float | None = None
    ended_at: float | None = None
    ending: str | None = None  # None while it runs
    trouble: str | None = None
    ran_out: bool = False  # A limit stopped it, so it needs more than it was seen to use.
    ceiling_mib: float | None = None  # That limit, if it is known.
    peaked_at: float | None = None
    was_sigkilled: bool = False
    was_oom_killed: bool = False  # HTCondor saw the kernel's count of such kills rise.
    has_peak_in_image_size: bool = False

    @property
    def seconds(self) -> float | None:
        if self.started_at is None or self.ended_at is None or self.ended_at < self.started_at:
            return None
        return self.ended_at - self.started_at

    @property
    def stopped_at_mib(self) -> float:
        """The job needs more than this. It is 0 unless a known limit stopped the run."""
        return max(self.ceiling_mib, self.peak_mib or 0) if self.ceiling_mib else 0

    def exit(self, code: float | None, signal: float | None) -> bool:
        """Ends the run by its exit status. True if the OOM killer may have caused that."""
        self.ending = KILLED if signal else FAILED if code else SUCCEEDED
        if signal != _SIGKILL and code != _SHELLS_SIGKILL:
            return False
        self.was_sigkilled = True
        if self._is_near_limit:
            self._run_out(OVER_REQUEST, self.limit_mib or self.request_mib)
        else:
            self.trouble = self.trouble or UNCLEAR
        return True

    def stop(self, ending: str, reason: str, code: float | None, subcode: float | None) -> bool:
        """Ends the run by a hold, eviction or removal. True if that was for lack of memory."""
        self.ending = ending
        self._take_figures(reason)
        limit_mib = self.limit_mib or self.request_mib
        if not code and ending == REMOVED and _BY_POLICY.search(reason):
            code = JOB_POLICY
        if code in _JUDGE_BY_REQUEST:
            limit_mib = self.request_mib or self.limit_mib
        is_policy = code in _JUDGE_BY_REQUEST or code in _JUDGE_BY_SLOT
        is_out_of_memory = code == _OUT_OF_RESOURCES and (
            subcode == _MEMORY_SUBCODE or not (subcode or _DISK_RAN_OUT.search(reason))
        )
        if _NODE_RAN_OUT.search(reason):
            # HTCondor says this of a job that reached its limit between two polls too.
            self.trouble, self.was_oom_killed = UNCLEAR, True
        elif is_out_of_memory or (not code and _KERNEL_KILLED.search(reason)):
            # HTCondor says this of any job that the kernel kills, even for the node's sake.
            self.was_oom_killed = True
            self._run_out(OVER_REQUEST if self._is_near_limit else UNCLEAR, limit_mib)
        elif (is_policy and subcode == _MEMORY_SUBCODE) or (
            not code and _POLICY_STOPPED.search(reason)
        ):
            self._run_out(OVER_REQUEST, limit_mib or self.peak_mib)
        elif is_policy and limit_mib and (self.peak_mib or 0) > limit_mib:
            self._run_out(OVER_REQUEST, limit_mib)
        elif is_policy and not limit_mib and self._ended_at_new_peak:
            self._run_out(UNCLEAR, self.peak_mib)
        else:
            return False
        return True

    def blame_node(self) -> None:
        self.trouble, self.ran_out, self.ceiling_mib = NODE_SHORT, False, None

    def _run_out(self, trouble: str, ceiling_mib: float | None) -> None:
        self.trouble, self.ran_out, self.ceiling_mib = trouble, True, ceiling_mib

    def _take_figures(self, reason: str) -> None:
        if limit := _LIMIT.search(reason):
            self.limit_mib = int(limit[1]) or self.limit_mib
        # The "last measured usage" is the limit again if there was none, and from 25.7.2 always.
        is_echo = limit and f"measured usage: {limit[1]} " in reason
        if (usage := _USAGE.search(reason)) and not is_echo:
            self.peak_mib = max(self.peak_mib or 0, int(usage[1])) or None

    @property
    def _is_near_limit(self) -> bool:
        limit_mib = self.limit_mib or self.request_mib
        return bool(limit_mib and (self.peak_mib or 0) >= _NEAR_LIMIT * limit_mib)

    @property
    def _ended_at_new_peak(self) -> bool:
        return self.peaked_at is not None and self.peaked_at == self.ended_at
