"""Runs `condor_memwatch`. A command's module is imported only when it runs."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from ..condor.deadline import isolated
from ..errors import MemwatchError, MemwatchTimeout
from ..text import printable
from .arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        if options.command not in ("pool", "why", "job", "waste"):
            return _run(options)
        return _run_in_child(options)
    except BrokenPipeError:  # as in `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MemwatchError, OSError) as error:
        print(f"condor_memwatch: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _run(options: argparse.Namespace) -> int:
    command = importlib.import_module(f"{__package__}.{options.command or 'node'}")
    status = int(command.run(options))
    sys.stdout.flush()
    return status


def _run_in_child(options: argparse.Namespace) -> int:
    """One child makes all the queries and prints the report, so that no ad need be copied back."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the child is ended too
    try:
        return isolated(lambda: _run(options))
    except (MemwatchTimeout, KeyboardInterrupt, SystemExit):
        if sys.stderr.isatty():  # clear the child's progress line, and show the cursor again
            sys.stderr.write("\r\x1b[K\x1b[?25h")
        raise
