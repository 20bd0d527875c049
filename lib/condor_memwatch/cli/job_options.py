"""The options that `job` and `waste` share."""

from __future__ import annotations

import argparse
import time
from typing import NamedTuple

from ..errors import MemwatchError
from ..jobs.selection import Selection
from . import moments


class JobOptions(NamedTuple):
    selection: Selection
    by: str
    every_row: bool
    csv: bool

    @staticmethod
    def of(options: argparse.Namespace) -> JobOptions:
        given = vars(options)  # a script of release 1.0 passes none of these
        if given.get("csv") and options.json:
            raise MemwatchError("give --csv or --json, not both")
        typed = given.get("since")
        since = None if typed is None else moments.period(typed, None, time.time())[0]
        owners, constraints = (tuple(given.get(key, ())) for key in ("owner", "constraint"))
        selection = Selection(owners, constraints, since)
        return JobOptions(
            selection, given.get("by", "auto"), bool(given.get("all")), bool(given.get("csv"))
        )
