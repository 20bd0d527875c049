"""A small file in which one hook leaves figures for the next, or for a command."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any

from ..files import write_atomically
from ..linux.kernel import Kernel

_VERSION = 1


class StateFile:
    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._path = folder, f"{folder}/{name}.json"
        # Pids and the monotonic clock start afresh at each boot, so an earlier one's file is void.
        boot = Kernel().read_or_empty("/proc/sys/kernel/random/boot_id").decode().strip()
        self._heading = {"version": _VERSION, "boot": boot}

    def load(self) -> dict[str, Any]:
        """Empty if there is nothing of use. The next save replaces a damaged file."""
        with contextlib.suppress(OSError, ValueError), open(self._path, encoding="utf-8") as file:
            found = json.load(file)
            if isinstance(found, dict) and found.items() >= self._heading.items():
                return found
        return {}

    def save(self, fields: Mapping[str, Any]) -> None:
        make_state_folder(self._folder)
        write_atomically(self._path, json.dumps({**self._heading, **fields}) + "\n")

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)


def make_state_folder(folder: str) -> None:
    """Whatever the umask is, every user's commands must be able to read it."""
    os.makedirs(folder, exist_ok=True)
    os.chmod(folder, 0o755)
