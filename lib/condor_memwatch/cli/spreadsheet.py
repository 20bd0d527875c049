"""CSV whose text stays text in a spreadsheet."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from ..text import printable

# A formula, or what would be taken for a number, a date or a truth value.
_NOT_TEXT = re.compile(r"(?i)\s*(?:[=+@'-]|[0-9.][-+0-9.,:/e% ]*$|(?:true|false)\s*$)")
# As a number, job 1.10 would be job 1.1.
_MISREAD_JOB = re.compile(r"[0-9]+\.[0-9]+0$")


def write(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(column, row[column]) for column in columns] for row in rows)


def _cell(column: str, content: object) -> object:
    if isinstance(content, list):
        return " ".join(map(str, content))
    if not isinstance(content, str):
        return content
    text = printable(content)
    if (_MISREAD_JOB if column == "job" else _NOT_TEXT).match(text):
        return "'" + text
    # Where the list separator is a semicolon, one of those begins a new cell.
    return re.sub(r';(?=[\s"]*[=+@-])', ";'", text)
