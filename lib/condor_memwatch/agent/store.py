"""The files in $(LOCK)/memwatch, which outlast a hook and connect it to the PSS helper.

usage.<startd's pid>   a line a job: its key, then its Name=value figures
pss.request            a line a job: its key, its pids with commas between, then its figures
pss                    a line a job: its key, and its PSS in KiB

Only the helper of release 1.0 reads the pids. Today's finds them by itself.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence

from .. import attributes
from ..decide.usage import Series, Usage
from ..files import write_atomically
from ..sense.jobs import JobReading


class Store:
    def __init__(self, folder: str, startd_pid: int) -> None:
        self.folder = folder
        self._usage_path = f"{folder}/usage.{startd_pid}"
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

    def save(self, usages: Mapping[str, Usage], figures: Mapping[str, list[str]]) -> None:
        lines = []
        for key, usage in usages.items():
            pss_s = usage.pss_mib.covered_s if usage.pss_mib else 0
            lines.append(f"{key} {' '.join(figures[key])} PssSeconds={pss_s:.0f}\n")
        write_atomically(self._usage_path, "".join(lines))

    def ask_helper(self, jobs: Sequence[JobReading], figures: Mapping[str, list[str]]) -> None:
        rows = ([job.key, ",".join(map(str, job.pids)), *figures.get(job.key, ())] for job in jobs)
        write_atomically(f"{self.folder}/pss.request", "".join(f"{' '.join(r)}\n" for r in rows))

    def new_pss_mib(self) -> dict[str, float]:
        """The helper's answer, unless it has been read before."""
        try:
            stamp = os.stat(f"{self.folder}/pss").st_mtime_ns
            is_new, self._pss_stamp = stamp != self._pss_stamp, stamp
            return {key: int(kib) / 1024 for key, kib in _rows(f"{self.folder}/pss") if is_new}
        except (OSError, ValueError):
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
