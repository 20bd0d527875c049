"""A small file in which one hook leaves figures for the next, or for a command."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any

from ..files import read_bounded, write_atomically
from ..linux.kernel import Kernel
from .errands import Chore

_VERSION = 1


class StateFile:
    def __init__(self, folder: str, name: str, contents: str) -> None:
        """`contents` says what the file holds, for a problem's message."""
        self._folder, self._path = folder, f"{folder}/{name}.json"
        self._purpose = f"keep {contents}"
        # Pids and the monotonic clock start afresh at each boot, so an earlier one's file is void.
        boot = Kernel().read_or_empty("/proc/sys/kernel/random/boot_id").decode().strip()
        self._heading = {"version": _VERSION, "boot": boot}

    def load(self) -> dict[str, Any]:
        """Its fields, or none if it has nothing of use. The next save replaces a damaged file."""
        with contextlib.suppress(OSError, ValueError, RecursionError):
            found = json.loads(read_bounded(self._path))
            if isinstance(found, dict) and found.items() >= self._heading.items():
                return found
        return {}

    def loading(self, into: list[dict[str, Any]]) -> Chore:
        return Chore(self._purpose, self._path, lambda: into.append(self.load()))

    def saving(self, fields: Mapping[str, Any]) -> Chore:
        text = json.dumps({**self._heading, **fields}) + "\n"
        return Chore(self._purpose, self._path, lambda: self._save(text))

    def removing(self) -> Chore:
        return Chore(self._purpose, self._path, self._remove)

    def _save(self, text: str) -> None:
        make_state_folder(self._folder)
        write_atomically(self._path, text)

    def _remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)


def make_state_folder(folder: str) -> None:
    """Makes it readable to every user's commands, whatever the umask is."""
    os.makedirs(folder, exist_ok=True)
    os.chmod(folder, 0o755)
