"""Hands a job's figures to its starter, which reads .update.ad and lets the last value win.

The startd rewrites that file at each collector update, which keeps it short. A starter hook could
deliver them too, but up to HTCondor 24.0 a hook disturbs the starter's cgroup tracking.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from .. import attributes
from .usage import Usage


def assignments(usage: Usage) -> list[str]:
    return [
        f"{attributes.JOB[key].name}={'undefined' if value is None else value}"
        for key, value in usage.figures().items()
    ]


class Sandboxes:
    def __init__(self, execute_folder: str, is_nested: bool) -> None:
        self._execute_folder = execute_folder
        self._inner = "/htcondor" if is_nested else ""

    def deliver(self, job_key: str, lines: Iterable[str]) -> bool:
        """Works where the folder is ours: in a nested sandbox, and in a pilot."""
        folder = f"{self._execute_folder}/dir_{job_key.partition('.')[0]}{self._inner}"
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            if os.stat(folder).st_uid != os.geteuid():
                return False
            descriptor = os.open(f"{folder}/.update.ad", flags, 0o644)
            try:
                os.write(descriptor, "".join(f"{line}\n" for line in lines).encode())
            finally:
                os.close(descriptor)
        except OSError:
            return False
        return True
