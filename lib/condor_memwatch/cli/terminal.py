"""Output that the commands share. Outside text goes through `printable`, and is never markup."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Container, Sequence

from ..text import printable, size


def print_json(report: object) -> None:
    print(json.dumps(report), flush=True)


def warn(message: str) -> None:
    print(f"condor_memwatch: {printable(message)}", file=sys.stderr)


def say(line: str = "", style: str = "") -> None:
    print(paint(printable(line), style))


@functools.cache
def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"


def paint(text: str, style: str) -> str:
    if not (style and _wants_colour()):
        return text
    from rich.style import Style  # slow to import, and of no use to a pipe

    return Style.parse(style).render(text)


def is_unicode() -> bool:
    return sys.stdout.encoding.lower().startswith("utf")


def bar(part: float, whole: float, width: int, style: str = "") -> str:
    filled = min(max(round(width * part / whole), 0), width) if whole > 0 else 0
    full, empty = "█░" if is_unicode() else "#."
    return paint(full * filled, style) + empty * (width - filled)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def size_cell(mib: float | None) -> str:
    return "-" if mib is None else size(mib)


def table(rows: Sequence[Sequence[str]], on_the_left: Container[int]) -> None:
    """The first row has the headings. Columns are aligned right, but for those named."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        cells = [
            cell.ljust(width) if column in on_the_left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths))
        ]
        say("  " + "  ".join(cells).rstrip(), "bold" if row is rows[0] else "")
