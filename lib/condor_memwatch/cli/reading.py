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
    since = None if options.since is None else times.period(options.since, None, time.time())[0]
    return Selection(tuple(options.owner), tuple(options.constraint), since)
