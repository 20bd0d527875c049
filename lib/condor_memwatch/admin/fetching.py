"""Fetches nodes' journals with condor_fetchlog, and so with the caller's own rights."""

from __future__ import annotations

import collections
import concurrent.futures
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..condor.ads import Ad, htcondor2, value
from ..condor.daemons import Daemons
from ..errors import MemwatchError
from . import nodes, one_node

_AT_ONCE = 8
_LOG = "_MEMWATCH_JOURNAL"  # zz-memwatch.conf gives the journal this name.
_NO_SUCH_FILE = "unable to access it"
_CAUSES = {
    "no log file by that name": "its plugin is older than 1.3, or it has none",
    _NO_SUCH_FILE: "it has no journal",
    "couldn't connect": "it is down, or refuses you; this takes ADMINISTRATOR there",
}
_ATTRIBUTES = ("Name", "Offline", "MemwatchVersion", "MemorySampleTime")


class Source(NamedTuple):
    node: str
    slot: str  # The collector knows a startd by the names of its slots.
    is_asleep: bool


class Fetched(NamedTuple):
    node: str
    paths: list[str]  # These last until the next node's turn.
    failure: str = ""


def every_node(daemons: Daemons) -> list[Source]:
    """Those that run the plugin."""
    found = nodes.by_node(daemons.slots(nodes.FIRST_OR_FREE, _ATTRIBUTES))
    return [
        _source(node, slots)
        for node, slots in found.items()
        if any("MemwatchVersion" in slot or "MemorySampleTime" in slot for slot in slots)
    ]


def nodes_named(daemons: Daemons, typed: str) -> list[Source]:
    found = nodes.by_node(daemons.slots(one_node.is_named(typed), _ATTRIBUTES))
    return [_source(node, slots) for node, slots in found.items()]


def _source(node: str, slots: Sequence[Ad]) -> Source:
    return Source(node, str(value(slots[0], "Name")), value(slots[0], "Offline") is True)


def fetch(sources: Sequence[Source], pool: str | None, timeout_s: float) -> Iterator[Fetched]:
    """The nodes' journals. Only a few are fetched ahead of the reader, so they fill no disk."""
    if not sources:
        return
    command = [_tool(), "-pool", pool, "-startd"] if pool else [_tool(), "-startd"]
    with (
        tempfile.TemporaryDirectory() as folder,
        concurrent.futures.ThreadPoolExecutor(_AT_ONCE) as threads,
    ):
        waiting = collections.deque(enumerate(sources))
        running: set[concurrent.futures.Future[Fetched]] = set()
        while waiting or running:
            while waiting and len(running) < _AT_ONCE:
                number, source = waiting.popleft()
                path = f"{folder}/{number}"
                running.add(threads.submit(_fetch_node, command, source, path, timeout_s))
            done, running = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
            for future in done:
                yield (fetched := future.result())
                for path in fetched.paths:
                    os.unlink(path)


def _tool() -> str:
    """The tool's path. It is in SBIN, which an ordinary user's PATH often lacks."""
    folders = [os.environ.get("PATH", os.defpath), str(htcondor2.param.get("SBIN", ""))]
    if found := shutil.which("condor_fetchlog", path=os.pathsep.join(folders)):
        return found
    raise MemwatchError("condor_fetchlog, which comes with HTCondor, is not installed here")


def _fetch_node(command: list[str], source: Source, path: str, timeout_s: float) -> Fetched:
    if source.is_asleep:
        return Fetched(source.node, [], "it is offline")
    if source.slot.startswith("-"):  # The tool would take that for an option.
        return Fetched(source.node, [], "condor_fetchlog cannot be given its name")
    fetched = Fetched(source.node, [])
    # In this order, a journal that is rotated in between loses no entry.
    for suffix in ("", ".old"):
        fetched.paths.append(path + suffix)
        failure = _fetch_file([*command, source.slot, _LOG + suffix], path + suffix, timeout_s)
        if failure and not (suffix and _NO_SUCH_FILE in failure):
            cause = next((cause for text, cause in _CAUSES.items() if text in failure), failure)
            return fetched._replace(failure=cause)
    return fetched


def _fetch_file(command: list[str], path: str, timeout_s: float) -> str:
    """Returns why it failed, if it did."""
    with open(path, "wb") as file:
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                timeout=timeout_s,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return f"it gave no answer in {timeout_s:g} s (see --timeout)"
    if done.returncode == 0:
        return ""
    return " ".join(done.stderr.split())[:160] or f"exit status {done.returncode}"
