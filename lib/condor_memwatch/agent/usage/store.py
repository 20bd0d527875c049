"""The usage files in $(LOCK)/memwatch, which outlast a hook and connect it to the PSS helper.

usage.<startd's pid>   a line a job: its key, then its Name=value figures
pss.request            the same, for the helper
pss                    the helper's answer, with a line a job: its key, and its PSS in KiB
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping

from ...files import read_bounded, write_atomically
from ..statefile import make_state_folder
from .figures import Usage


class Store:
    def __init__(self, folder: str, startd_pid: int | None) -> None:
        self.folder = folder
        self._usage_path = f"{folder}/usage.{startd_pid}"
        self._answered_ns = 0

    def load(self) -> dict[str, Usage]:
        """The figures that an earlier hook of this startd left."""
        with contextlib.suppress(OSError):  # The next save reports a folder that is of no use.
            for name in os.listdir(self.folder):
                if name.startswith("usage.") and not os.path.exists(f"/proc/{name[6:]}"):
                    os.unlink(f"{self.folder}/{name}")
        usages = {}
        for key, *pairs in _rows(self._usage_path):
            with contextlib.suppress(ValueError, KeyError):
                by_name = dict(pair.split("=") for pair in pairs)
                usages[key] = Usage.restored(by_name, float(by_name["PssSeconds"]))
        return usages

    def save(self, usages: Mapping[str, Usage], for_helper: bool) -> None:
        lines = []
        for key, usage in usages.items():
            pss_s = usage.pss_mib.covered_s if usage.pss_mib else 0
            lines.append(f"{key} {' '.join(usage.assignments())} PssSeconds={pss_s:.0f}\n")
        make_state_folder(self.folder)
        write_atomically(self._usage_path, "".join(lines))
        if for_helper:
            write_atomically(f"{self.folder}/pss.request", "".join(lines))

    def new_pss_mib(self) -> dict[str, float]:
        """The helper's answer, unless it has been read before."""
        try:
            answered_ns = os.stat(f"{self.folder}/pss").st_mtime_ns
            is_new, self._answered_ns = answered_ns != self._answered_ns, answered_ns
            return {key: int(kib) / 1024 for key, kib in _rows(f"{self.folder}/pss") if is_new}
        except (OSError, ValueError):
            return {}


def _rows(path: str) -> list[list[str]]:
    try:
        return [line.split() for line in read_bounded(path).splitlines() if line.strip()]
    except OSError:
        return []
