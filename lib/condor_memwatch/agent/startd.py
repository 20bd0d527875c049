"""The hook's three ways to reach its startd: print an ad, ask for the slots, and ask for a push."""

from __future__ import annotations

import fcntl
import math
import re
import sys
import termios
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..errors import MemwatchError
from ..linux.families import SLOT_NAME
from . import debug
from .config import Config
from .errands import Chore, Errand, Spawn
from .tools import Tools

_LONGEST_PUSH_RETRY_S = 300  # A site may refuse the push for good, and the startd logs each try.
_PUSH_TOOL = "condor_update_machine_ad"
_REFUSAL = re.compile("DENIED|AUTHENTICATE")
# A START that names any of the job's attributes may be false only for want of a job to judge.
_IS_CLOSED = (
    '(State == "Owner" || State == "Drained" || '
    '(!Start) is true && !unresolved(Start, "^(?!FirstUpdateMemwatch).")) is true'
)
# HTCondor shuts a slot by making its Requirements false, or a string that says why it is broken.
_LACKS_GATE = '!(regexp("^false|MemwatchGate", unparse(Requirements)) || isString(Requirements))'
# A tab or a line break in a name would end its column, and an empty name would make none.
_AS_TEXT = 'replaceAll("[[:cntrl:]]", strcat("=", {} ?: ""), "?")'
_LIMITS = '(PartitionableSlot is true ? unparse(WithinResourceLimits) : "")'
# Each column has the expression to ask for, and the pattern of the answer.
_COLUMNS = (
    ("Name", f"(?P<name>{SLOT_NAME})@(?P<node>.*)"),
    ("SlotID", r"(?P<number>\d+)"),
    ("TotalSlotMemory", r"(?P<memory>\d+)"),
    ("DynamicSlot is true", "(?P<dynamic>true|false)"),
    ("BackfillSlot is true", "(?P<backfill>true|false)"),
    ("PartitionableSlot is true", "(?P<partitionable>true|false)"),
    ("TotalMemory", r"(?P<offered>\d+)"),
    ("DetectedMemory", r"(?P<detected>\d+)"),
    ("int(TotalSlotCpus ?: 1)", r"(?P<cpus>\d+)"),
    (_AS_TEXT.format("JobId"), "=(?P<job>.*)"),
    (_AS_TEXT.format("RemoteUser"), "=(?P<owner>.*)"),
    (_AS_TEXT.format("GlobalJobId"), "=(?P<global_id>.*)"),
    ("JobUniverse is 11", "(?P<parallel>true|false)"),
    ("MemwatchIsBorrower is true", "(?P<borrower>true|false)"),
    ("JobPid isnt undefined", "(?P<begun>true|false)"),
    (_AS_TEXT.format(_LIMITS), "=(?P<limits>.*)"),
    ("isList(ChildFirstUpdateMemwatchLoan)", "(?P<lists_loans>true|false)"),
    ('unparse(MemwatchAllowsBorrower) != ""', "(?P<has_borrowing_rule>true|false)"),
    ('State is "Preempting"', "(?P<evicting>true|false)"),
    (_LACKS_GATE, "(?P<lacks_gate>true|false)"),
    (_IS_CLOSED, "(?P<closed>.*)"),  # The site's START can make this column anything at all.
)
_ROW = re.compile("\t".join(pattern for _, pattern in _COLUMNS))


class JobName(NamedTuple):
    number: str
    owner: str
    global_id: str


class Slot(NamedTuple):
    name: str
    memory_mib: int
    cpus: int = 1
    is_dynamic: bool = False
    is_backfill: bool = False
    is_partitionable: bool = False
    is_closed: bool = False  # The site has closed it, so it would take no job without the gate.
    job: JobName | None = None
    is_parallel: bool = False  # Its job is one rank of a parallel job.
    is_borrower: bool = False
    has_begun: bool = False  # Its job itself runs, and no prepare hook or transfer of input.
    number: int = 1  # Its SlotID, which a dynamic slot shares with its parent.
    is_evicting: bool = False
    lacks_gate: bool = False  # It is open, and its Requirements do not have the gate.
    # Lending needs these three of a partitionable slot.
    limits: str = ""  # The text of its WithinResourceLimits.
    lists_loans: bool = False
    has_borrowing_rule: bool = False  # HTCondor could read MEMWATCH_MAY_BORROW.


class Offer(NamedTuple):
    """The Memory that the slots can promise between them."""

    total_mib: int
    configured_mib: int = 0  # MEMORY less RESERVED_MEMORY, if the admin has set MEMORY.
    share_of_detected: float = 1  # If not, a negative RESERVED_MEMORY puts this above 1.

    def overcommit(self, ram_mib: int) -> float:
        """How much Memory the admin means to offer for each MiB of RAM."""
        return max(self.configured_mib / max(ram_mib, 1), self.share_of_detected, 1)

    def real_mib(self, ram_mib: int) -> float:
        """The RAM that the slots stand for."""
        return self.total_mib / self.overcommit(ram_mib)


class Slots(NamedTuple):
    """One answer of the startd's."""

    by_name: dict[str, Slot]
    offer: Offer
    node: str  # The startd's name.
    # These jobs were running when we asked. A later job may have a slot of the same name.
    job_keys: Collection[str] = ()
    took_s: float = 0
    asked_s: float = -math.inf

    @property
    def fixed(self) -> list[Slot]:
        """The slots that last as long as the startd."""
        return [slot for slot in self.by_name.values() if not slot.is_dynamic]

    @property
    def partitionable(self) -> list[Slot]:
        return [slot for slot in self.by_name.values() if slot.is_partitionable]

    @property
    def borrowers(self) -> list[Slot]:
        return [slot for slot in self.by_name.values() if slot.is_borrower]

    def carved_from(self, parent: Slot) -> list[Slot]:
        return [s for s in self.by_name.values() if s.is_dynamic and s.number == parent.number]

    @property
    def ungated(self) -> str | None:
        """The first slot that is open, and lacks the gate."""
        return next((slot.name for slot in self.by_name.values() if slot.lacks_gate), None)

    @property
    def first(self) -> str:
        return self.fixed[0].name


class Startd:
    def __init__(self, tools: Tools, config: Config, spawn: Spawn) -> None:
        self._tools, self._config = tools, config
        self.slots: Slots | None = None
        self.told_bytes = 0
        self._query, self._push = Errand(spawn), Errand(spawn, _LONGEST_PUSH_RETRY_S)

    def tell(self, ads: str) -> None:
        self.told_bytes += sys.stdout.buffer.write(ads.encode())
        sys.stdout.buffer.flush()

    def has_read(self, told_bytes: int) -> bool:
        """Whether the startd has taken that much from the pipe."""
        unread = fcntl.ioctl(sys.stdout.fileno(), termios.FIONREAD, bytes(4))
        return self.told_bytes - int.from_bytes(unread, sys.byteorder) >= told_bytes

    @property
    def is_asking(self) -> bool:
        return self._query.is_running

    @property
    def asked_s(self) -> float:
        return self._query.began_s

    @property
    def query_failure(self) -> str:
        return self._query.failure

    def slots_problem(self, now_s: float) -> str:
        return self._query.problem(now_s)

    def may_ask(self, now_s: float) -> bool:
        return self._query.is_rested(now_s)

    def ask_for_slots(self, job_keys: Collection[str], now_s: float) -> None:
        """Begins a query, whose answer will be in `slots`. These jobs are running now."""

        def ask() -> None:
            self.slots = slots = self.list_slots(job_keys)._replace(asked_s=now_s)
            debug.log("the startd listed %d slots in %.2f s", len(slots.by_name), slots.took_s)

        purpose = "list the startd's slots, which the ledger needs"
        self._query.want(Chore(purpose, "condor_status", ask))
        self._query.advance(now_s)

    def list_slots(self, job_keys: Collection[str]) -> Slots:
        began_s = time.monotonic()
        query = ["-direct", self._config.startd_address(), "-af:t", *(c for c, _ in _COLUMNS)]
        answer = self._tools.run("condor_status", *query)
        rows = sorted(map(_parse_row, answer.split("\n")[:-1]), key=lambda row: int(row["number"]))
        if not rows:
            raise MemwatchError("the startd lists no slots")
        slots = list(map(_slot, rows))
        if len({slot.name.lower() for slot in slots}) < len(slots):
            raise MemwatchError("two slots have the same name")
        return Slots(
            by_name={slot.name: slot for slot in slots},
            offer=self._offer(slots, int(rows[0]["offered"]), int(rows[0]["detected"])),
            node=rows[0]["node"],
            job_keys=job_keys,
            took_s=time.monotonic() - began_s,
        )

    def _offer(self, slots: Sequence[Slot], offered_mib: int, detected_mib: int) -> Offer:
        # Backfill slots hand out the same memory a second time.
        fixed = [slot for slot in slots if not slot.is_dynamic]
        total_mib = max(
            sum(slot.memory_mib for slot in fixed if not slot.is_backfill),
            sum(slot.memory_mib for slot in fixed if slot.is_backfill),
        )
        if self._config.can_lend:  # Places end at the RAM, whatever share of MEMORY the slots have.
            return Offer(total_mib, configured_mib=total_mib)
        if self._config.memory_is_set:
            return Offer(total_mib, configured_mib=offered_mib)
        return Offer(total_mib, share_of_detected=offered_mib / (detected_mib or 1))

    @property
    def push_failure(self) -> str:
        """Why the last push failed, if it did, and what to do."""
        failure = self._push.failure
        if _REFUSAL.search(failure):
            return self._config.push_refusal
        return f"{failure}; wait for the next try" if failure else ""

    def push(self, now_s: float) -> None:
        """Has the startd evaluate its policy and resend its ads, which a cron job cannot."""
        self._push.want(Chore("push", _PUSH_TOOL, self.run_push_tool))
        self._push.advance(now_s)

    def resume_push(self, now_s: float) -> None:
        """Starts a push that had to wait for the last one, or tries a failed one again."""
        self._push.advance(now_s)

    def run_push_tool(self) -> None:
        ignored = 'MyType = "Machine"\n'  # The tool needs some attribute to set.
        self._tools.run(_PUSH_TOOL, "-name", self._config.startd_address(), stdin=ignored)


def _parse_row(line: str) -> re.Match[str]:
    """One slot's columns. A slot that was skipped would be missing from the promises."""
    if row := _ROW.fullmatch(line):
        return row
    raise MemwatchError(f"a slot's name has a space, colon, quote or backslash: {line[:40]}")


def _slot(row: re.Match[str]) -> Slot:
    return Slot(
        name=row["name"],
        memory_mib=int(row["memory"]),
        cpus=int(row["cpus"]),
        is_dynamic=row["dynamic"] == "true",
        is_backfill=row["backfill"] == "true",
        is_partitionable=row["partitionable"] == "true",
        is_closed=row["closed"] == "true",
        job=JobName(row["job"], row["owner"], row["global_id"]) if row["job"] else None,
        is_parallel=row["parallel"] == "true",
        is_borrower=row["borrower"] == "true",
        has_begun=row["begun"] == "true",
        number=int(row["number"]),
        is_evicting=row["evicting"] == "true",
        lacks_gate=row["lacks_gate"] == "true",
        limits=row["limits"],
        lists_loans=row["lists_loans"] == "true",
        has_borrowing_rule=row["has_borrowing_rule"] == "true",
    )
