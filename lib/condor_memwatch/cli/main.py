"""The arguments of `condor_memwatch`. A command's module is imported only when it runs."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from .. import __version__
from ..condor.deadline import DEFAULT_TIMEOUT_S, isolated
from ..errors import MemwatchError, MemwatchTimeout
from ..text import printable


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 3600):
        raise argparse.ArgumentTypeError("give whole seconds, from 1 to 3600")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="condor_memwatch",
        description="Real memory for HTCondor. With no command: where this node's memory is.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    parser.add_argument("--root", default="/", metavar="DIR", help="read DIR in place of /")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, *options: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if "json" in options:
            sub.add_argument(
                "--json", action="store_true", default=argparse.SUPPRESS, help="print JSON alone"
            )
        if "pool" in options:
            sub.add_argument("-pool", "--pool", metavar="HOST[:PORT]", help="the collector to ask")
        if "name" in options:
            sub.add_argument("-name", "--name", metavar="SCHEDD", help="the schedd to ask")
        if "timeout" in options:
            sub.add_argument(
                "--timeout", type=_seconds, default=DEFAULT_TIMEOUT_S, metavar="SECONDS",
                help="how long to wait for each daemon (default: %(default)s)",
            )  # fmt: skip
        if "jobs" in options:
            _add_job_options(sub)
        if "folder" in options:
            sub.add_argument("--config-dir", metavar="DIR", help="default: LOCAL_CONFIG_DIR")
        return sub

    command("ad", "print this node's ad once", "json").add_argument(
        "--root", default=argparse.SUPPRESS, metavar="DIR", help="read DIR in place of /"
    )
    command("install", "write the drop-in files", "folder").add_argument(
        "--pss", action="store_true", help="measure jobs' PSS, through a privileged helper"
    )
    command("uninstall", "remove the drop-in files", "folder")
    command("check", "is the plugin working here? Exits with Nagios codes", "json", "timeout")
    command("pool", "all nodes, worst first", "json", "pool", "timeout").add_argument(
        "-constraint", "--constraint", metavar="EXPR", action="append", default=[],
        help="only nodes with a slot for which EXPR is true",
    )  # fmt: skip
    incidents = command("incidents", "what happened when memory ran short", "json")
    incidents.add_argument(
        "journals", nargs="*", metavar="JOURNAL", help="a copy, or a folder; default: this node's"
    )
    for bound in ("since", "until"):
        incidents.add_argument(
            f"-{bound}", f"--{bound}", metavar="TIME", help="such as 03:00, 2026-03-01 03:00 or 2h"
        )
    command("why", "why a job is not starting", "json", "pool", "name", "timeout").add_argument(
        "job", metavar="JOB", help="such as 12.0, or 12 for the cluster's first idle job"
    )
    job = command("job", "what jobs really used", "json", "pool", "name", "timeout", "jobs")
    job.add_argument(
        "jobs", nargs="*", metavar="JOB|FILE",
        help="a job, a cluster, a DAG, an event log, a history file, a folder of them, or - for "
        "standard input; default: your jobs of the last week",
    )  # fmt: skip
    job.add_argument("--follow", action="store_true", help="stream figures until the jobs end")
    waste = command(
        "waste",
        "who requests memory and does not use it",
        "json",
        "pool",
        "name",
        "timeout",
        "jobs",
    )
    waste.set_defaults(timeout=120)  # a schedd takes 10 s or more to send a long history
    waste.add_argument(
        "files", nargs="*", metavar="FILE",
        help="a history file, a folder of them, or - for standard input; default: the schedd",
    )  # fmt: skip
    waste.add_argument(
        "-global", "--global", dest="is_global", action="store_true", help="ask every schedd"
    )
    return parser


def _add_job_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-owner", "--owner", metavar="USER", action="append", default=[], help="only USER's jobs"
    )
    command.add_argument(
        "-constraint", "--constraint", metavar="EXPR", action="append", default=[],
        help="only jobs for which EXPR is true",
    )  # fmt: skip
    command.add_argument(
        "-since", "--since", metavar="TIME",
        help="leave out jobs that ended before TIME, such as 2026-03-01 or 2d",
    )  # fmt: skip
    command.add_argument(
        "--by", choices=("auto", "node", "batch", "executable", "cluster"), default="auto",
        help="what makes jobs one kind (default: DAG node, or else batch name, or else executable)",
    )  # fmt: skip
    command.add_argument("-all", "--all", action="store_true", help="list every row")
    command.add_argument("--csv", action="store_true", help="print CSV alone")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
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
