"""What the hook asks of HTCondor's own tools. The Python bindings are too large for it."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping

from ..decide.gate import Slots
from ..decide.tick import Layout, Slot
from ..errors import MemwatchError, MemwatchTimeout
from ..sense.families import SLOT_NAME

_TIMEOUT_S = 8
_MACROS = (
    "MEMWATCH_|^(START(D|ER)[.])?(LOCK|(SLOT[0-9]+_)?EXECUTE|(DETECTED_)?MEMORY|STARTD_ADDRESS_FILE"
    "|UPDATE_INTERVAL|LOCAL_CONFIG_DIR|STARTER_NESTED_SCRATCH|CONDOR_VERSION|BASE_CGROUP"
    "|(SLOT_TYPE_[0-9]+_)?START|STARTD_ATTRS)$"
)
# `NAME = value`, which may expand to several lines; or `NAME @=tag`, and then lines up to `@tag`.
_MACRO = re.compile(r"(?ms)^([\w.]+) (?:=(.*?)(?=^[\w.]+ (?:=\s|@=)|^#|\Z)|@=(\w+)\n(.*?)^\s*@\3$)")
_COLUMNS = (
    "Name", "SlotID", "TotalSlotMemory", "DynamicSlot is true", "BackfillSlot is true",
    "PartitionableSlot is true", "TotalMemory", "DetectedMemory",
)  # fmt: skip
_ROW = re.compile(rf"({SLOT_NAME})@.*" + r"\t(\d+)" * 2 + r"\t(true|false)" * 3 + r"\t(\d+)" * 2)


class Startd:
    def __init__(self, tools_folder: str = "") -> None:
        """With no folder, the tools are found on PATH."""
        self._tools_folder = tools_folder
        self._push: subprocess.Popen[bytes] | None = None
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
        listing = self._run("condor_status", "-direct", address(macros), "-af:t", *_COLUMNS)
        rows = sorted(map(_row, listing.split("\n")[:-1]), key=lambda row: int(row[1]))
        if not rows:
            raise MemwatchError("the startd lists no slots")
        slots = [Slot(row[0], int(row[2]), *(flag == "true" for flag in row[3:6])) for row in rows]
        if len({slot.name.lower() for slot in slots}) < len(slots):
            raise MemwatchError("two slots have the same name")
        # Backfill slots hand out the same memory a second time.
        total_mib = max(
            sum(s.memory_mib for s in slots if not s.is_dynamic and s.is_backfill == backfill)
            for backfill in (False, True)
        )
        is_set = macros.get("MEMORY", "") not in ("", "0", macros.get("DETECTED_MEMORY"))
        offered_mib, detected_mib = map(int, rows[0][6:])
        if is_set:
            return Layout(slots, Slots(total_mib, offered_mib))
        return Layout(slots, Slots(total_mib, stretch=max(offered_mib / (detected_mib or 1), 1)))

    def push(self, macros: Mapping[str, str]) -> None:
        """Have the slot ads resent, on versions where `- update:true` does nothing."""
        if self._push:
            self._push.kill()  # subprocess reaps it later, so that nothing waits here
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
        """Notes how the last push ended, if it has."""
        if self._push and self._push.poll() is not None:
            self.push_failed, self._push = self._push.returncode != 0, None

    def _tool(self, name: str) -> str:
        return os.path.join(self._tools_folder, name)

    def _run(self, name: str, *arguments: str) -> str:
        try:
            done = subprocess.run(
                [self._tool(name), *arguments], capture_output=True, timeout=_TIMEOUT_S,
                encoding="utf-8", errors="replace", check=False,
            )  # fmt: skip
        except OSError as error:
            raise MemwatchError(f"cannot run {name}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise MemwatchTimeout(f"{name} gave no answer in {_TIMEOUT_S} s") from None
        if done.returncode:
            raise MemwatchError(f"{name} failed: {' '.join(done.stderr.split())[:160]}")
        return done.stdout


def _row(line: str) -> tuple[str, ...]:
    """A slot that was skipped would be missing from the promises, so none may be."""
    if match := _ROW.fullmatch(line):
        return match.groups()
    raise MemwatchError(f"a slot's name has a space, colon, quote or backslash: {line[:40]}")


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
