"""The attributes in the text of a classic event. Text that lacks a vital one is a ValueError."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

from .ads import FAILURES, expression
from .jobad import JobAd

SUBMIT, EXECUTE, EVICTED, TERMINATED, IMAGE_SIZE, SHADOW_EXCEPTION, GENERIC = 0, 1, 4, 5, 6, 7, 8
ABORTED, HELD, RELEASED, NODE_EXECUTE = 9, 12, 13, 14
RECONNECTED, RECONNECT_FAILED, AD_INFORMATION, FILE_TRANSFER = 23, 24, 28, 40
OUTPUT_SENT = 6  # This is the Type of a FILE_TRANSFER event.

_Attributes = dict[str, Any]

_NOTE = re.compile(r'\b(DAGNodeName|JobBatchName) = ("(?:[^"\\]|\\.)*")')
_NODE = re.compile(r"Node ([0-9]{1,9}) ")
_SLOT = re.compile(r"\n[ \t]*SlotName: (\S+)")
_SLOT_MEMORY = re.compile(r"\n[ \t]*Memory = ([0-9]{1,12})\b")
_SIZE = re.compile(r"\n[ \t]*([0-9]{1,15}) +- +(\w+)")
_IMAGE_SIZE = re.compile(r"Image size of job updated: ([0-9]{1,15})\b")
_EXIT = re.compile(r"ormal termination \((return value|signal) (-?[0-9]{1,10})\)")
_CPU = re.compile(r"Usr [0-9 :]*, Sys [0-9 :]*")
_TABLE = re.compile(r"Partitionable Resources :(.*)")
_MEMORY_ROW = re.compile(r" Memory(?: \(MB\))? +:(.*)")
_COLUMNS = {"Usage": "MemoryUsage", "Request": "RequestMemory", "Allocated": "Memory"}
_CODES = re.compile(r"Code ([0-9]{1,10}) Subcode (-?[0-9]{1,10})[ \t]*$", re.MULTILINE)
_EVICTION_REASON = re.compile(
    r"Received By Job\n(?:[ \t]*\([01]\) .*\n)*"
    r"[ \t]*(?!\s|\([01]\) |Partitionable )(?:Reason: )?(.+)"
)


def attributes(kind: int, text: str) -> Any:
    """An event's attributes, in something with `get`. `text` begins after its time."""
    parse = _PARSERS.get(kind)
    return parse(text) if parse else {}


def _submit(text: str) -> _Attributes:
    first, _, notes = text.partition("\n")
    found = {"SubmitHost": first.partition("host: ")[2]}
    if notes:
        found["LogNotes"] = notes.partition("\n")[0].strip()
        for name, string in _NOTE.findall(notes):
            with contextlib.suppress(*FAILURES):
                found[name] = expression(string).eval() if "\\" in string else string[1:-1]
    return found


def _execute(text: str) -> _Attributes:
    slot, memory = _SLOT.search(text), _SLOT_MEMORY.search(text)
    return {"SlotName": slot and slot[1], "Memory": memory and int(memory[1])}


def _node_execute(text: str) -> _Attributes:
    node = _NODE.match(text)
    return {**_execute(text), "Node": node and int(node[1])}


def _image_size(text: str) -> _Attributes:
    found = {name: int(figure) for figure, name in _SIZE.findall(text)}
    image_size = _IMAGE_SIZE.match(text)
    return {**found, "Size": int(image_size[1])} if image_size else found


def _run_ended(text: str) -> _Attributes:
    found: _Attributes = {}
    if status := _EXIT.search(text):
        found["TerminatedBySignal" if status[1] == "signal" else "ReturnValue"] = int(status[2])
    if cpu := _CPU.search(text):
        found["RunRemoteUsage"] = cpu[0]
    if (table := _TABLE.search(text)) and (row := _MEMORY_ROW.search(text, table.end())):
        for heading, cell in _cells(table[1], row[1]):
            if heading in _COLUMNS and cell.replace(".", "", 1).isdecimal():
                found[_COLUMNS[heading]] = float(cell) if "." in cell else int(cell)
    return found


def _cells(headings: str, row: str) -> list[tuple[str, str]]:
    cells = row.split()
    if len(cells) >= len(_COLUMNS):
        return list(zip(_COLUMNS, cells))
    # A cell is blank, so the others are known by the heading that each is aligned with.
    ends = {word.end(): word[0] for word in re.finditer(r"\S+", headings)}
    return [
        (ends[min(ends, key=lambda end: abs(end - cell.end()))], cell[0])
        for cell in re.finditer(r"\S+", row)
    ]


def _terminated(text: str) -> _Attributes:
    found = _run_ended(text)
    if "ReturnValue" not in found and "TerminatedBySignal" not in found:
        raise ValueError(text)
    return found


def _evicted(text: str) -> _Attributes:
    reason = _EVICTION_REASON.search(text)
    codes = _codes(text.partition("\n")[0], "Reason")
    return {**_run_ended(text), **codes, "Reason": reason and reason[1]}


def _codes(text: str, prefix: str) -> _Attributes:
    codes = _CODES.search(text)
    return {f"{prefix}Code": int(codes[1]), f"{prefix}SubCode": int(codes[2])} if codes else {}


def _second_line(text: str) -> str:
    return text.partition("\n")[2].partition("\n")[0].strip()


def _held(text: str) -> _Attributes:
    return {"HoldReason": _second_line(text), **_codes(text.rpartition("\n")[2], "HoldReason")}


def _file_transfer(text: str) -> _Attributes:
    return {"Type": OUTPUT_SENT} if text.startswith("Finished transferring output") else {}


_PARSERS: dict[int, Callable[[str], Any]] = {
    SUBMIT: _submit,
    EXECUTE: _execute,
    NODE_EXECUTE: _node_execute,
    EVICTED: _evicted,
    TERMINATED: _terminated,
    IMAGE_SIZE: _image_size,
    SHADOW_EXCEPTION: lambda text: {"Message": _second_line(text)},
    GENERIC: lambda text: {"Info": text},
    ABORTED: lambda text: {"Reason": _second_line(text)},
    HELD: _held,
    FILE_TRANSFER: _file_transfer,
    AD_INFORMATION: lambda text: JobAd.parse(text.partition("\n")[2]),
}
