"""The options that `job` and `waste` share."""

from __future__ import annotations

import argparse
import time

from ..errors import MemwatchError
from ..jobs.selection import Selection
from . import times


def selection_of(options: argparse.Namespace) -> Selection:
    if options.csv and options.json:
        raise MemwatchError("give --csv or --json, not both")
    start, end = times.period(options.since, options.until, time.time())
    since, until = None if options.since is None else start, None if options.until is None else end
    return Selection(tuple(options.owner), tuple(options.constraint), since, until)
