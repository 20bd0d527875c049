"""Hands a job's figures to its starter, by adding them to the .update.ad in its sandbox.

The starter lets the last value in that file win. The startd rewrites the file at each collector
update, which keeps it short. A starter hook could deliver the figures too, but up to HTCondor 24.0
such a hook disturbs the starter's cgroup tracking.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Sequence

from ...files import opened_folder


class Sandboxes:
    def __init__(self, execute_folders: Sequence[str], is_nested: bool) -> None:
        self._folders = execute_folders
        self._inner = "/htcondor" if is_nested else ""

    def deliver(self, job_key: str, lines: Iterable[str]) -> bool:
        """Returns whether it could. The hook may write only in a nested sandbox, or a pilot's.

        The PSS helper may write anywhere, and both the job and user condor can lay traps for it.
        So no link is followed, and only a plain file of the job's, or of ours, is written.
        """
        paths = (f"{top}/dir_{job_key.partition('.')[0]}{self._inner}" for top in self._folders)
        path = next(filter(os.path.lexists, paths), "")
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            with opened_folder(path) as folder:
                owner, us = os.fstat(folder).st_uid, os.geteuid()
                if owner == 0 and us != 0:  # No job runs as root.
                    return False
                with open(os.open(".update.ad", flags, 0o644, dir_fd=folder), "wb") as file:
                    found = os.fstat(file.fileno())
                    is_plain = stat.S_ISREG(found.st_mode) and found.st_nlink == 1
                    if is_safe := is_plain and found.st_uid in (owner, us):
                        file.write("".join(f"{line}\n" for line in lines).encode())
                    return is_safe
        except OSError:
            return False
