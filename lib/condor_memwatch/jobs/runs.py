"""One run of a job, and whether a lack of memory ended it."""

from __future__ import annotations

from dataclasses import dataclass

from . import rounding
from .reasons import Reason
from .slotted import slotted

OVER_REQUEST, NODE_SHORT, UNCLEAR = "over-request", "node-short", "unclear"
SUCCEEDED, FAILED, KILLED = "succeeded", "failed", "killed"
EVICTED, HELD, REMOVED = "evicted", "held", "removed"

# These are HTCondor's codes for a hold or an eviction. A site chooses its policies' subcodes.
_BY_USER, JOB_POLICY, _NODE_POLICY, _SCHEDD_POLICY, _OUT_OF_RESOURCES = 1, 3, 21, 26, 34
_MEMORY_SUBCODE = 102
_JUDGE_BY_REQUEST = (JOB_POLICY, _SCHEDD_POLICY, 1000, 1001)
_JUDGE_BY_SLOT = (_NODE_POLICY, 1011)

_SIGKILL, _SHELLS_SIGKILL = 9, 137
_NEAR_LIMIT = 0.9
FAR_OVER = 1.25  # Where nothing stops them, many healthy jobs use a little more than they request.
_POLICY_LAG_S = 120  # A policy is evaluated every minute, and the job then takes a while to stop.
_CLEANUP_S = 30  # A run that goes on for longer after sending its output has sent a checkpoint.


@slotted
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
    rounded_mib: float = 0  # A figure of the schedd's that was shown in place of a measurement.
    slot_s: float = 0  # How long it is known to have had its slots.
    nodes: int = 1
    saved_s: float = 0  # So much of it is in a checkpoint.
    sent_s: float = 0  # So far into it, it last sent files: a checkpoint, or its final output.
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

    @property
    def unsaved_s(self) -> float:
        """The time that no later run can build on."""
        if self.ending not in (EVICTED, HELD):
            return self.slot_s
        # A job that is evicted sends nothing but a checkpoint.
        is_checkpoint = self.ending == EVICTED or self.slot_s - self.sent_s > _CLEANUP_S
        return max(self.slot_s - max(self.saved_s, self.sent_s if is_checkpoint else 0), 0)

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

    def stop(self, ending: str, reason: Reason, code: float | None, subcode: float | None) -> bool:
        """Ends the run by a hold, eviction or removal. True if that was for lack of memory."""
        self.ending = ending
        if reason.node_ran_out:
            # HTCondor says this of a job that reached its limit between two polls too.
            self.trouble, self.was_oom_killed = UNCLEAR, True
            return True
        if reason.names_other_cause and not reason.names_memory:
            return False
        # Older versions give the kernel's kill no subcode.
        is_kill = code == _OUT_OF_RESOURCES and (subcode or _MEMORY_SUBCODE) == _MEMORY_SUBCODE
        if is_kill or reason.kernel_killed:
            self._take_figures(reason)
            # HTCondor says this of any job that the kernel kills, even for the node's sake.
            self.was_oom_killed = True
            trouble = OVER_REQUEST if self._is_near_limit else UNCLEAR
            self._run_out(trouble, self.limit_mib or self.request_mib)
            return True
        if ending == REMOVED:  # A removal has no code.
            code = _BY_USER if reason.is_by_hand else JOB_POLICY
        if code in _JUDGE_BY_REQUEST or code in _JUDGE_BY_SLOT:
            return self._was_stopped_by_policy(reason, code, subcode)
        # An eviction may lack its code, and a site's script may stop jobs as a person would.
        limit_mib = self.request_mib or self.limit_mib
        if code in (None, _BY_USER) and reason.is_of_memory_alone and self._is_above(limit_mib):
            self._run_out(OVER_REQUEST, limit_mib)
            return True
        return False

    def _was_stopped_by_policy(
        self, reason: Reason, code: float | None, subcode: float | None
    ) -> bool:
        """The less the reason says of memory, the more the figures must show."""
        self._take_figures(reason)
        limit_mib = self.request_mib or self.limit_mib
        if code in _JUDGE_BY_SLOT:
            limit_mib = self.limit_mib or self.request_mib
        if reason.blames_use and reason.says_overuse:
            self._run_out(OVER_REQUEST, limit_mib or self.peak_mib)
        elif limit_mib and self._was_outgrown(limit_mib, reason, subcode):
            self._run_out(OVER_REQUEST, limit_mib)
        elif reason.blames_use or (
            not limit_mib and not reason.says_waste and self._ended_within(0)
        ):
            self._run_out(UNCLEAR, limit_mib or self.peak_mib)
        else:
            return False
        return True

    def _was_outgrown(self, limit_mib: float, reason: Reason, subcode: float | None) -> bool:
        peak_mib = self.peak_mib or 0
        if reason.blames_use:
            # After a first run, a policy sees the rounded figure.
            return max(self.rounded_mib, *rounding.rounded_mib(peak_mib)) >= _NEAR_LIMIT * limit_mib
        if subcode == _MEMORY_SUBCODE and not reason.says_waste:
            return peak_mib >= _NEAR_LIMIT * limit_mib
        if reason.names_memory or self._ended_within(_POLICY_LAG_S):
            return peak_mib > limit_mib
        return peak_mib >= FAR_OVER * limit_mib

    def _is_above(self, limit_mib: float | None) -> bool:
        return bool(limit_mib and (self.peak_mib or 0) > limit_mib)

    def blame_node(self) -> None:
        self.trouble, self.ran_out, self.ceiling_mib = NODE_SHORT, False, None

    def _run_out(self, trouble: str, ceiling_mib: float | None) -> None:
        self.trouble, self.ran_out, self.ceiling_mib = trouble, True, ceiling_mib

    def _take_figures(self, reason: Reason) -> None:
        if reason.kernel_killed:
            self.limit_mib = reason.limit_mib or self.limit_mib
        elif not (self.limit_mib or self.request_mib):
            self.limit_mib, self.request_mib = reason.limit_mib, reason.request_mib
        # A site's reason may quote the schedd's rounding of the peak.
        rounded_mib = {self.rounded_mib, *rounding.rounded_mib(self.peak_mib or 0)}
        if reason.usage_mib and (reason.kernel_killed or reason.usage_mib not in rounded_mib):
            self.peak_mib = max(self.peak_mib or 0, reason.usage_mib)

    @property
    def _is_near_limit(self) -> bool:
        limit_mib = self.limit_mib or self.request_mib
        return bool(limit_mib and (self.peak_mib or 0) >= _NEAR_LIMIT * limit_mib)

    def _ended_within(self, seconds: float) -> bool:
        """Whether it ended so soon after its last new peak. Only a log tells when that was."""
        if self.peaked_at is None or self.ended_at is None:
            return False
        return self.ended_at - self.peaked_at <= seconds
