"""Reading, writing and opening files where others may be looking, or meddling."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

LARGEST_FILE = 4 << 20  # No file of the hook's grows beyond this.


def read_bounded(path: str) -> str:
    """The text of a file, up to LARGEST_FILE bytes. A link may lead to a device that has no end."""
    with open(path, "rb") as file:
        return file.read(LARGEST_FILE).decode(errors="replace")


def write_atomically(path: str, text: str) -> None:
    """Replaces a file. Readers see the old one or the new, and a failure leaves nothing behind."""
    folder, name = os.path.split(path)
    # HTCondor and node_exporter both skip a file whose name ends in a tilde.
    draft = os.path.join(folder, f".{name}.{os.getpid()}~")
    try:
        with open(draft, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    except BaseException:  # A user may interrupt `install` at any point.
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


@contextlib.contextmanager
def opened_folder(path: str) -> Iterator[int]:
    """A descriptor for `dir_fd`. The folder may not be a link, and cannot be swapped once open."""
    folder = os.open(path, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield folder
    finally:
        os.close(folder)
