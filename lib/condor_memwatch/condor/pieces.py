"""Cuts a stream of text into records, holding only one at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ..errors import MemwatchError

LONGEST_RECORD = 1 << 20


def split(chunks: Iterable[str], boundary: re.Pattern[str]) -> Iterator[tuple[int, str, bool]]:
    """Each piece's first line number, its text, and whether it is the last.

    `boundary` must match one newline, and only look at what follows it.
    """
    line, rest = 1, ""
    for chunk in chunks:
        *whole, rest = boundary.split(rest + chunk)
        for text in whole:
            if len(text) > LONGEST_RECORD:
                raise too_long(line)
            yield line, text, False
            line += text.count("\n") + 1
        if len(rest) > LONGEST_RECORD:
            raise too_long(line)
    yield line, rest, True


def too_long(line: int) -> MemwatchError:
    return MemwatchError(f"line {line}: a record is over the limit of {LONGEST_RECORD >> 20} MiB")
