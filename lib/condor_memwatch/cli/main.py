"""Runs `condor_memwatch`. A command's module is imported only when it runs."""

from __future__ import annotations

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from ..condor.deadline import in_child_process
from ..errors import MemwatchError, MemwatchTimeout
from ..text import printable
from .arguments import parser

# Any other command is the function `run` in the module of its own name.
_SHARING_A_MODULE = {
    None: ("node", "run"),
    "ad": ("node", "ad"),
    "install": ("install", "install"),
    "uninstall": ("install", "uninstall"),
    "end-loans": ("install", "end_loans"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    _replace_closed_streams()
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        if options.command not in ("pool", "why", "job", "waste"):
            return _run(options)
        return _run_in_child(options)
    except BrokenPipeError:  # The reader has gone, as in `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MemwatchError, OSError) as error:
        print(f"condor_memwatch: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _replace_closed_streams() -> None:
    """The next file or pipe that we opened would otherwise take a closed stream's descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115


def _run(options: argparse.Namespace) -> int:
    module, function = _SHARING_A_MODULE.get(options.command, (options.command, "run"))
    status = int(getattr(importlib.import_module(f"{__package__}.{module}"), function)(options))
    sys.stdout.flush()
    return status


def _run_in_child(options: argparse.Namespace) -> int:
    """One child makes all the queries and prints the report, so that no ad need be copied back."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # This ends the child too.
    # A report piles up objects that hold no cycles, and the default would scan them over and over.
    gc.set_threshold(100_000)
    try:
        return in_child_process(lambda: _run(options))
    except (MemwatchTimeout, KeyboardInterrupt, SystemExit):
        if sys.stderr.isatty():  # This clears the child's progress line, and shows the cursor.
            sys.stderr.write("\r\x1b[K\x1b[?25h")
        raise
