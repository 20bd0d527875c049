from __future__ import annotations

import contextlib
import os


def write_atomically(path: str, text: str) -> None:
    """Readers see the old file or the new one, and a failure leaves nothing behind."""
    folder, name = os.path.split(path)
    # HTCondor and node_exporter both skip a name like this.
    draft = os.path.join(folder, f".{name}.{os.getpid()}~")
    try:
        with open(draft, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
