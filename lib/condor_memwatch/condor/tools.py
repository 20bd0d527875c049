"""What the hook asks of HTCondor's own tools. The Python bindings are too large for it."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Mapping

from ..decide.gate import Slots
from ..decide.tick import Layout, Slot, Tenant
from ..errors import MemwatchError, MemwatchTimeout
from ..sense.families import SLOT_NAME

_TIMEOUT_S = 8
# A busy startd finishes a query that we have given up on, so to ask again only adds to its load.
_LONG_TIMEOUT_S = 25
SHEDDING_POLICY = (
    "(PREEMPT|KILL|WANT_SUSPEND|WANT_VACATE)(_VANILLA)?|WANT_HOLD(_REASON|_SUBCODE)?"
    "|MAXJOBRETIREMENTTIME"
)
_MACROS = (
    "MEMWATCH_|^(START(D|ER)[.])?(LOCK|(SLOT[0-9]+_)?EXECUTE|(DETECTED_)?MEMORY|STARTD_ADDRESS_FILE"
    "|UPDATE_INTERVAL|LOCAL_CONFIG_DIR|STARTER_NESTED_SCRATCH|CONDOR_VERSION|BASE_CGROUP"
    f"|(SLOT_TYPE_[0-9]+_)?(START|{SHEDDING_POLICY})|STARTD_ATTRS|LOG|STARTD_LOG|POLLING_INTERVAL)$"
)
# `NAME = value`, which may expand to several lines; or `NAME @=tag`, and then lines up to `@tag`.
_MACRO = re.compile(r"(?ms)^([\w.]+) (?:=(.*?)(?=^[\w.]+ (?:=\s|@=)|^#|\Z)|@=(\w+)\n(.*?)^\s*@\3$)")
# A START that names any of the job's attributes, but for those that the gate does, may be false
# only for want of a job to judge.
_IS_CLOSED = (
    '(State == "Owner" || State == "Drained" || Start is false && '
    '!unresolved(Start, "^(?!RequestMemory$|JobUniverse$|PartitionableSlot$|ConsumptionMemory$'
    '|FirstUpdateMemwatch).")) is true'
)
_COLUMNS = (
    "Name", "SlotID", "TotalSlotMemory", "DynamicSlot is true", "BackfillSlot is true",
    "PartitionableSlot is true", "TotalMemory", "DetectedMemory", "int(TotalSlotCpus ?: 1)",
    # A tab or a line break in a name would end its column.
    *(f'replaceAll("[[:cntrl:]]", strcat("=", {name} ?: ""), "?")'
      for name in ("JobId", "RemoteUser", "GlobalJobId")),
    _IS_CLOSED,
)  # fmt: skip
_ROW = re.compile(
    rf"({SLOT_NAME})@(.*)"
    + r"\t(\d+)" * 2
    + r"\t(true|false)" * 3
    + r"\t(\d+)" * 3
    + r"\t=(.*)" * 3
    + r"\t(.*)"  # whatever the site's START does to this column, it must not cost the ledger
)


class Startd:
    def __init__(self, tools_folder: str = "") -> None:
        """With no folder, the tools are found on PATH."""
        self._tools_folder = tools_folder
        self._push: subprocess.Popen[bytes] | None = None
        self._listing_timeout_s = _TIMEOUT_S
        self._pushed_s = 0.0
        self._next_push: Mapping[str, str] | None = None
        self.push_failed = False

    def macros(self, pattern: str = _MACROS) -> dict[str, str]:
        """The startd's view of the config, expanded, by upper-case name."""
        dump = self._run("condor_config_val", "-subsystem", "STARTD", "-expand", "-dump", pattern)
        found = {n.upper(): (line or lines).strip() for n, line, _, lines in _MACRO.findall(dump)}
        own = {name[7:]: value for name, value in found.items() if name.startswith("STARTD.")}
        return {**found, **own}

    def defined_at(self, macro: str) -> str:
        match = re.search(r"# at: (.*)", self._run("condor_config_val", "-verbose", macro))
        return match[1] if match else "the config"

    def layout(self, macros: Mapping[str, str]) -> Layout:
        query = "-direct", address(macros), "-af:t", *_COLUMNS
        timeout_s, self._listing_timeout_s = self._listing_timeout_s, _LONG_TIMEOUT_S
        listing = self._run("condor_status", *query, timeout_s=timeout_s)
        rows = sorted(map(_row, listing.split("\n")[:-1]), key=lambda row: int(row[2]))
        if not rows:
            raise MemwatchError("the startd lists no slots")
        slots = list(map(_slot, rows))
        if len({slot.name.lower() for slot in slots}) < len(slots):
            raise MemwatchError("two slots have the same name")
        # Backfill slots hand out the same memory a second time.
        total_mib = max(
            sum(s.memory_mib for s in slots if not s.is_dynamic and s.is_backfill == backfill)
            for backfill in (False, True)
        )
        is_set = macros.get("MEMORY", "") not in ("", "0", macros.get("DETECTED_MEMORY"))
        offered_mib, detected_mib = map(int, rows[0][7:9])
        stretch = max(offered_mib / (detected_mib or 1), 1)
        totals = Slots(total_mib, offered_mib) if is_set else Slots(total_mib, stretch=stretch)
        return Layout(slots, totals, rows[0][1])

    def push(self, macros: Mapping[str, str]) -> None:
        """Has the startd evaluate its policy and resend its ads, which a cron job cannot."""
        if self._push and self._push.poll() is None:
            if time.monotonic() - self._pushed_s < _LONG_TIMEOUT_S:
                self._next_push = macros  # on a slow node, to start afresh could take for ever
                return
            self._push.kill()  # subprocess reaps it later, so that nothing waits here
        self._next_push, self._pushed_s = None, time.monotonic()
        try:
            self._push = subprocess.Popen(
                [self._tool("condor_update_machine_ad"), "-name", address(macros)],
                stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            )  # fmt: skip
            assert self._push.stdin
            with self._push.stdin as update:
                update.write(b'MyType = "Machine"\n')  # the startd ignores this attribute
        except (OSError, MemwatchError):
            self._push, self.push_failed = None, True

    def reap(self) -> None:
        """Notes how the last push ended, if it has, and starts the one that waited for it."""
        if self._push and self._push.poll() is not None:
            self.push_failed, self._push = self._push.returncode != 0, None
        if self._next_push is not None:
            self.push(self._next_push)

    def _tool(self, name: str) -> str:
        return os.path.join(self._tools_folder, name)

    def _run(self, name: str, *arguments: str, timeout_s: int = _TIMEOUT_S) -> str:
        try:
            done = subprocess.run(
                [self._tool(name), *arguments], capture_output=True, timeout=timeout_s,
                encoding="utf-8", errors="replace", check=False,
            )  # fmt: skip
        except OSError as error:
            raise MemwatchError(f"cannot run {name}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise MemwatchTimeout(f"{name} gave no answer in {timeout_s} s") from None
        if done.returncode:
            raise MemwatchError(f"{name} failed: {' '.join(done.stderr.split())[:160]}")
        return done.stdout


def _row(line: str) -> tuple[str, ...]:
    """A slot that was skipped would be missing from the promises, so none may be."""
    if match := _ROW.fullmatch(line):
        return match.groups()
    raise MemwatchError(f"a slot's name has a space, colon, quote or backslash: {line[:40]}")


def _slot(row: tuple[str, ...]) -> Slot:
    is_dynamic, is_backfill, is_partitionable = (flag == "true" for flag in row[4:7])
    tenant = Tenant(*row[10:13]) if row[10] else None
    return Slot(
        row[0], int(row[3]), is_dynamic, is_backfill, is_partitionable, int(row[9]), tenant,
        row[13] == "true",
    )  # fmt: skip


def address(macros: Mapping[str, str]) -> str:
    path = macros.get("STARTD_ADDRESS_FILE", "")
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.readline().strip()
    except OSError as error:
        raise MemwatchError(f"no startd address in {path}: {error.strerror}") from None


def updates_often(macros: Mapping[str, str]) -> bool:
    """Whether the admin has applied the other remedy for a push that does nothing."""
    interval = macros.get("UPDATE_INTERVAL", "")
    return interval.isdecimal() and int(interval) <= 60
