"""What is known of one job's use of memory, from its ad or its events."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import attributes
from ..condor.naming import OWN_SCHEDD, ScheddName
from . import reasons
from .runs import EVICTED, FAR_OVER, HELD, NODE_SHORT, REMOVED, SUCCEEDED, Run
from .slotted import slotted

_POINT = struct.Struct("dd")  # A tuple of two numbers would take seven times the memory.
_MOST_POINTS = 64
_MOST_INCIDENTS = 10
# The starter reports after 8 s and then every 300, so a shorter run may do its growing unseen.
_SHORT_RUN_S = 308
_LAST_MOMENTS_S = 5  # Even at best, no sample covers these.
_NO_SAMPLES: Mapping[str, float] = {}
_ENDINGS = {"hold": HELD, "eviction": EVICTED, "removal": REMOVED}


class MemoryStop(NamedTuple):
    kind: str  # hold, eviction, kill or removal
    reason: str


class Names(NamedTuple):
    """What a job can be grouped by, within its owner's."""

    node: str = ""
    batch: str = ""
    executable: str = ""
    arguments: str = ""
    log: str = ""
    chosen: str = ""  # This is the value of the attribute that `--by` names.
    accounting_group: str = ""
    log_folder: str = ""


@slotted
@dataclass
class Record:
    """One job. Its figures are of the whole, or of the last run. `runs` has each run's own."""

    job: str
    status: str = "idle"
    request_memory_mib: float | None = None
    htcondor_peak_mib: float | None = None  # HTCondor's own MemoryUsage
    image_mib: float = 0  # ImageSize, which may include cache or be the virtual size.
    image_peak_mib: float = 0  # The same, where it is known to be the peak of the starter's polls.
    htcondor_peak_pss_mib: float | None = None
    htcondor_cpu_cores: float | None = None
    started_at: float | None = None
    run_s: float | None = None
    from_log: bool = False
    # Its keys are those of attributes.JOB.
    sampled: Mapping[str, float] = field(default_factory=lambda: _NO_SAMPLES)
    incidents: tuple[MemoryStop, ...] = ()
    packed_maxima: bytes = b""
    runs: list[Run] = field(default_factory=list)
    starts: float = 0  # An ad counts its runs, though it has no figures for each.
    exit_code: int | None = None
    is_held_for_memory: bool = False
    is_parallel: bool = False
    is_borrower: bool | None = None  # Only the startd of a running job knows these two.
    waits_for_cores: bool = False
    is_node_silent: bool = False  # It runs, and its startd gave no figures.
    is_peak_rounded: bool = False  # `htcondor_peak_mib` is the schedd's rounding of the peak.
    has_unknown_requests: bool = False  # Its request changed, and no record says from what.
    # These help to read its next events.
    starting_nodes: int = 0
    has_new_shadow: bool = False  # That starts from the schedd's rounded figures.
    # These tell the job from another job of the same number.
    global_id: str | None = None
    submitted_at: float | None = None
    schedd: str = ""  # This is its name, or from a log its address.
    changed_at: float = 0
    owner: str = ""
    in_commands: ScheddName = OWN_SCHEDD  # This is how commands must name its schedd.
    takes_retries: bool | None = None  # Whether its HTCondor has retry_request_memory.
    names: Names = Names()  # noqa: RUF009

    def take_samples(self, lookup: Callable[[str], float | None]) -> None:
        found = {key: lookup(attribute.name) for key, attribute in attributes.JOB.items()}
        self.sampled = {key: v for key, v in found.items() if v is not None} or self.sampled

    def add_maximum(self, time: float, mib: float) -> None:
        if mib > (self.htcondor_peak_mib or 0):  # A figure of 0 means that it was never sampled.
            self.htcondor_peak_mib, self.is_peak_rounded = mib, False
            if len(self.packed_maxima) >= _MOST_POINTS * _POINT.size:
                self.packed_maxima = b"".join(_POINT.pack(*point) for point in self.maxima[::2])
            self.packed_maxima += _POINT.pack(time, mib)

    @property
    def maxima(self) -> list[tuple[float, float]]:
        """The time and the size of each new peak that its log tells of."""
        return list(_POINT.iter_unpack(self.packed_maxima))

    def add_incident(self, kind: str, reason: str) -> None:
        """Notes a stop for memory. Of equal ones, the latest is kept."""
        incident = MemoryStop(kind, reason[:300])
        others = [other for other in self.incidents if other != incident]
        self.incidents = (*others[1 - _MOST_INCIDENTS :], incident)

    def note_reason(
        self, kind: str, reason: str, code: float | None, subcode: float | None, run: Run
    ) -> bool:
        """Ends a run with a hold, eviction or removal.

        True if that was for lack of memory. A reason that only speaks of memory is kept to show.
        """
        said, known_mib = reasons.read(reason), run.peak_mib
        has_never_run = self.submitted_at and not (self.started_at or self.highest_mib)
        if has_never_run and not (said.kernel_killed or said.node_ran_out):
            said = reasons.Reason()  # Whatever it says of memory can only be of the request.
        is_for_memory = run.stop(_ENDINGS.get(kind, EVICTED), said, code, subcode)
        if run.peak_mib != known_mib:
            self.htcondor_peak_mib = max(self.htcondor_peak_mib or 0, run.peak_mib or 0)
        self.request_memory_mib = self.request_memory_mib or run.request_mib
        if is_for_memory or said.names_memory:
            self.add_incident(kind, reason or f"code {code}")
        return is_for_memory

    def note_exit(self, code: float | None, signal: float | None) -> bool:
        """Ends the last run. True if the OOM killer may have done that."""
        self.exit_code = None if signal or code is None else int(code)
        if is_killed := self.runs[-1].exit(code, signal):
            how = "ended by" if signal else "exit code 137, which a shell gives for"
            reason = f"{how} SIGKILL, which is how the OOM killer ends a job"
            self.add_incident("kill", reason)
        return is_killed

    @property
    def identity(self) -> tuple[str, float | None, str]:
        """Copies of one job's ad agree in this, and in GlobalJobId if both have it."""
        return self.job, self.submitted_at, self.owner

    @property
    def last_run(self) -> Run:
        """A job that has never run has a blank one."""
        return self.runs[-1] if self.runs else Run()

    @property
    def has_left_queue(self) -> bool:
        return self.status in ("finished", "removed")

    @property
    def has_succeeded(self) -> bool:
        return bool(self.runs) and self.runs[-1].ending == SUCCEEDED

    @property
    def stopped_at_mib(self) -> float:
        """The highest limit that has stopped it, or 0."""
        return max([run.stopped_at_mib for run in self.runs], default=0)

    @property
    def memory_trouble(self) -> str | None:
        troubles = [run.trouble for run in self.runs if run.trouble]
        return troubles[-1] if troubles else None

    @property
    def is_wrongly_held(self) -> bool:
        return self.is_held_for_memory and self.memory_trouble == NODE_SHORT

    @property
    def highest_mib(self) -> float:
        """The highest of all its figures for a peak, or 0 if it was never measured."""
        sampled_mib = self.sampled.get("peak_memory_mib", 0)
        return max(sampled_mib, self.htcondor_peak_mib or 0, self.image_peak_mib)

    @property
    def peak_mib(self) -> float | None:
        """Our own peak if the samples cover the whole run, and else the highest figure.

        Ours is better than MemoryUsage, since it counts shared pages once.
        """
        if not self.sampled.get("peak_memory_mib") or self.incidents:
            return self.highest_mib or None
        # Starting and ending take some seconds, but a short job may do all its growing in them.
        is_whole = self._missed_s <= max(15, (self.run_s or 0) / 10) and self.is_half_covered
        if is_whole:
            return max(self.sampled["peak_memory_mib"], self.image_peak_mib)
        return self.highest_mib or None

    @property
    def is_half_covered(self) -> bool:
        return self._missed_s <= (self.run_s or 0) / 2

    @property
    def _missed_s(self) -> float:
        run_s = self.run_s or 0
        return run_s - self.sampled.get("covered_s", run_s if self.sampled else 0)

    @property
    def is_peak_known(self) -> bool:
        """Whether its last run was measured well enough to cut a request by."""
        if self.image_peak_mib:
            return True
        is_short = (self.run_s or 0) < _SHORT_RUN_S
        if self.sampled:
            return self.is_half_covered and not (is_short and self._missed_s > _LAST_MOMENTS_S)
        # HTCondor gives every ad an ImageSize. Who has left that out vouches for the other figure.
        return not is_short or not (self.from_log or self.image_mib)

    @property
    def bound_mib(self) -> float:
        """A size that its peak is not above: ImageSize, or else the request that it ran with."""
        # Whatever else it counts, ImageSize is not below the peak. If it is far below, it is in the
        # wrong unit, as for a Docker job, or leaves out much swap.
        if self.image_mib and self.image_mib >= self.highest_mib / 2:
            return self.image_mib
        return self.request_memory_mib or math.inf

    @property
    def overuse(self) -> float:
        """How many times its request it has used, or 0 unless that is a quarter more."""
        times = (self.peak_mib or 0) / (self.request_memory_mib or math.inf)
        return times if times >= FAR_OVER and not self.is_peak_rounded else 0
