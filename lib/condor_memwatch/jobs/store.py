"""The files in $(LOCK)/memwatch, through which the hook, the job hook and the PSS helper meet.

usage.<startd's pid>   a line a job: its key, then Name=value pairs for the job ad
pss.request            a line a job: its key, then its pids
pss                    a line a job: its key, and its PSS in KiB
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence

from .. import attributes
from ..files import write_atomically
from ..sense.jobs import JobReading
from .usage import Series, Usage


class Store:
    def __init__(self, folder: str, startd_pid: int, execute_folder: str | None = None) -> None:
        self.folder = folder
        self._execute_folder = execute_folder
        self._usage_path = f"{folder}/usage.{startd_pid}"
        self._request = ""
        self._pss_stamp = 0

    def load(self) -> dict[str, Usage]:
        """The figures that an earlier hook of this startd left."""
        os.makedirs(self.folder, exist_ok=True)
        os.chmod(self.folder, 0o755)
        for name in os.listdir(self.folder):
            if name.startswith("usage.") and not os.path.exists(f"/proc/{name[6:]}"):
                os.unlink(f"{self.folder}/{name}")
        usages = {}
        for key, *pairs in _rows(self._usage_path):
            with contextlib.suppress(ValueError, KeyError):
                usages[key] = _restore(dict(pair.split("=") for pair in pairs))
        return usages

    def save(self, usages: Mapping[str, Usage]) -> None:
        lines = []
        for key, usage in usages.items():
            pairs = [
                f"{attributes.JOB[name].name}={'undefined' if value is None else value}"
                for name, value in usage.figures().items()
            ]
            if self._execute_folder:
                self._append_to_sandbox(key, "\n".join(pairs) + "\n")
            pss_s = usage.pss_mib.covered_s if usage.pss_mib else 0
            lines.append(f"{key} {' '.join(pairs)} PssSeconds={pss_s:.0f}\n")
        write_atomically(self._usage_path, "".join(lines))

    def _append_to_sandbox(self, key: str, lines: str) -> None:
        """The starter reads this file, and the last value wins. The startd rewrites it at each
        collector update, which keeps it short. Only a nested sandbox has it within our reach."""
        path = f"{self._execute_folder}/dir_{key.partition('.')[0]}/htcondor/.update.ad"
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                os.write(descriptor, lines.encode())
            finally:
                os.close(descriptor)

    def exchange_pss(self, jobs: Sequence[JobReading]) -> dict[str, float]:
        """Ask about these jobs, and return the MiB in the helper's answer, if it is a new one."""
        request = "".join(f"{job.key} {' '.join(map(str, job.pids))}\n" for job in jobs)
        if request != self._request:
            write_atomically(f"{self.folder}/pss.request", request)
            self._request = request
        try:
            stamp = os.stat(f"{self.folder}/pss").st_mtime_ns
            is_new, self._pss_stamp = stamp != self._pss_stamp, stamp
            return {key: int(kib) / 1024 for key, kib in _rows(f"{self.folder}/pss") if is_new}
        except (FileNotFoundError, ValueError):
            return {}


def _rows(path: str) -> list[list[str]]:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return [line.split() for line in file if line.strip()]
    except FileNotFoundError:
        return []


def _restore(stored: Mapping[str, str]) -> Usage:
    def get(key: str) -> float:
        return float(stored[attributes.JOB[key].name])

    def series(kind: str, covered_s: float) -> Series:
        current, peak, average = (get(f"{a}_{kind}_mib") for a in ("current", "peak", "average"))
        return Series(current, peak, average, covered_s, None)

    has_pss = stored[attributes.JOB["peak_pss_mib"].name] != "undefined"
    pss = series("pss", float(stored["PssSeconds"])) if has_pss else None
    return Usage(series("memory", get("covered_s")), get("average_cpu_cores"), pss_mib=pss)
