"""A folder with the last journal that each node gave, for when the node is gone.

Each file is a plain journal, named after its node. Its time is when it was fetched.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import urllib.parse
from collections.abc import Sequence
from typing import NamedTuple

from ..agent.journal.files import NAME
from ..errors import MemwatchError

_SUFFIX = f".{NAME}"  # With this, `incidents FOLDER` reads the copies too.


class Copy(NamedTuple):
    node: str
    path: str
    saved_at: float


class KeptJournals:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        except OSError as error:
            raise MemwatchError(f"cannot keep journals in {folder}: {error.strerror}") from None

    def copies(self) -> dict[str, Copy]:
        """Each node's."""
        found = {}
        for entry in os.scandir(self._folder):
            if entry.name.endswith(_SUFFIX) and entry.is_file():
                node = urllib.parse.unquote(entry.name.removesuffix(_SUFFIX))
                found[node] = Copy(node, entry.path, entry.stat().st_mtime)
        return found

    def save(self, node: str, parts: Sequence[str]) -> None:
        """Replaces the node's copy with these files, the newest of which comes first.

        A journal names users and programs, so only its owner may read a copy. A failure, a power
        cut or another run at the same time leaves a whole one.
        """
        path = os.path.join(self._folder, urllib.parse.quote(node, safe="@") + _SUFFIX)
        try:
            with contextlib.ExitStack() as on_failure:
                descriptor, draft = tempfile.mkstemp(prefix=".", suffix="~", dir=self._folder)
                on_failure.callback(os.unlink, draft)
                _write(descriptor, parts)
                os.replace(draft, path)
                on_failure.pop_all()
        except OSError as error:
            raise MemwatchError(f"cannot keep {path}: {error.strerror}") from None


def _write(descriptor: int, parts: Sequence[str]) -> None:
    with open(descriptor, "wb") as target:
        for part in reversed(parts):
            with open(part, "rb") as source:
                shutil.copyfileobj(source, target)
            target.write(b"\n")  # A torn last line must not swallow the next part's first.
        target.flush()
        os.fsync(descriptor)
