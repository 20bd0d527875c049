"""Measures jobs' PSS. This is the only code that runs with any privilege: see hooks/memwatch_pss.

User condor can write the helper's folder, so the helper trusts nothing in it:

- It takes no pid from the request. It finds each job's processes by itself.
- It passes on only our own attributes, with numbers for values, and only to a running job.
- It follows no link, and reads and answers only in a folder that is user condor's own.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
import time
from collections.abc import Collection

from ... import attributes
from ...errors import MemwatchError
from ...files import opened_folder
from ...linux import processes
from ...linux.families import Families
from ...linux.kernel import Kernel, counter
from .. import tools
from .sandbox import Sandboxes

_INTERVAL_S = 2
_CORE_SHARE = 0.007
_REMEASURE_S = 60  # Even an idle job's share of libraries changes, as other jobs come and go.
_LONGEST_REQUEST = 1 << 24
_NAMES = "|".join(attribute.name for attribute in attributes.JOB.values())
_FIGURE = re.compile(rf"(?:{_NAMES})=(?:undefined|[0-9]{{1,15}}(?:\.[0-9]{{1,15}})?)")

# Each process's page faults and resident size. While these stand still, so does a job's PSS.
_Activity = dict[int, tuple[int, int]]


class Helper:
    def __init__(self, kernel: Kernel, folder: str, sandboxes: Sandboxes | None) -> None:
        self._kernel, self._folder, self._sandboxes = kernel, folder, sandboxes
        self._families = Families(kernel, startd_pids=())
        self._request_ns = 0
        self._request: dict[str, list[str]] = {}
        self._measured: dict[str, tuple[_Activity, int]] = {}
        self._due_s = self._remeasure_s = 0.0

    def step(self, now_s: float) -> None:
        with contextlib.suppress(OSError), opened_folder(self._folder) as folder:
            if os.fstat(folder).st_uid == os.geteuid():
                self._serve(folder, now_s)

    def _serve(self, folder: int, now_s: float) -> None:
        is_new = self._read_request(folder)
        is_due = now_s >= self._due_s
        if not (self._request and (is_due or (is_new and self._sandboxes))):
            return
        began_s = time.process_time()
        jobs = {f.key: f.pids for f in self._families.refresh() or () if f.key in self._request}
        if is_new and self._sandboxes:
            for key in jobs:
                self._sandboxes.deliver(key, self._request[key])
        if not is_due:
            return
        if now_s >= self._remeasure_s:
            self._measured, self._remeasure_s = {}, now_s + _REMEASURE_S
        self._measured = {key: self._measure(key, pids) for key, pids in jobs.items()}
        _answer(folder, "".join(f"{k} {kib}\n" for k, (_, kib) in self._measured.items() if kib))
        # Large jobs take long to read, so they are read less often. A minute's share of the
        # core can be saved up, so that one slow round leaves no gap.
        self._due_s = max(self._due_s, now_s - 60) + (time.process_time() - began_s) / _CORE_SHARE

    def _read_request(self, folder: int) -> bool:
        """Whether there was a new one."""
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open("pss.request", flags, dir_fd=folder), "rb") as file:
            found = os.fstat(file.fileno())
            is_ours = stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid()
            if not is_ours or found.st_mtime_ns == self._request_ns:
                return False
            text = file.read(min(found.st_size, _LONGEST_REQUEST)).decode(errors="replace")
        rows = filter(None, map(str.split, text.split("\n")))
        most = len(attributes.JOB)
        self._request = {key: list(filter(_FIGURE.fullmatch, words))[:most] for key, *words in rows}
        self._request_ns = found.st_mtime_ns
        return True

    def _measure(self, key: str, pids: Collection[int]) -> tuple[_Activity, int]:
        before = self._activity(pids)
        if key in self._measured and self._measured[key][0] == before:
            return self._measured[key]
        rollups = (self._kernel.read_or_empty(f"/proc/{pid}/smaps_rollup") for pid in before)
        kib = sum(counter(rollup, b"Pss:") for rollup in rollups)
        # When a process exits meanwhile, its share of the pages is counted a second time.
        return before, kib if len(self._activity(pids)) == len(before) else 0

    def _activity(self, pids: Collection[int]) -> _Activity:
        found = filter(None, (processes.read(self._kernel, pid) for pid in pids))
        return {p.pid: (p.faults, p.resident_kib) for p in found if p.resident_kib}


def _answer(folder: int, text: str) -> None:
    # O_EXCL refuses any name that exists, so this can write only a file that it has just made.
    with contextlib.suppress(FileNotFoundError):
        os.unlink("pss~", dir_fd=folder)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open("pss~", flags, 0o644, dir_fd=folder), "w", encoding="ascii") as draft:
        draft.write(text)
    os.replace("pss~", "pss", src_dir_fd=folder, dst_dir_fd=folder)


def main(folder: str, execute_folder: str = "", tools_folder: str = "") -> None:
    folders = [execute_folder]
    if tools_folder:  # A config file has no way to list each SLOTn_EXECUTE in our arguments.
        with contextlib.suppress(MemwatchError):
            folders += tools.execute_folders(
                tools.Tools(tools_folder).macros(tools.EXECUTE_FOLDERS)
            )
    sandboxes = Sandboxes(folders, is_nested=False) if execute_folder else None
    helper = Helper(Kernel(), folder, sandboxes)
    while True:
        time.sleep(_INTERVAL_S)
        helper.step(time.monotonic())
