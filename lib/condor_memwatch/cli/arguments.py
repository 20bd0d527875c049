"""The arguments of `condor_memwatch`. The manual page and the completions are made from these."""

from __future__ import annotations

import argparse

from .. import __version__
from ..condor.deadline import DEFAULT_TIMEOUT_S

_PROGRAM = "condor_memwatch"
# For each command: what it does, and examples, each with a remark.
_COMMANDS = {
    "why": (
        "why jobs are not starting",
        {
            "why": "all your idle and held jobs, by cause",
            "why 12.0": "one job",
            "why 12 -name ap2": "a cluster or a DAG, on another schedd",
        },
    ),
    "job": (
        "what jobs really used, and what to request",
        {
            "job": "your jobs of the last week",
            "job 12.0 --follow": "a running job, until it ends",
            "job job.log": "from an event log, with no pool",
        },
    ),
    "waste": (
        "who requests memory and does not use it",
        {
            "waste --since 30d": "on this schedd",
            "waste -global --csv": "on all, for a spreadsheet",
        },
    ),
    "pool": (
        "the pool's nodes, worst first, or one in full",
        {
            "pool": "those that need attention",
            "pool node17": "one node, with its slots",
            "pool --all -constraint 'TotalGPUs > 0'": "every node with a GPU",
        },
    ),
    "incidents": (
        "what happened when memory ran short",
        {
            "incidents --since 02:30 --until 03:30": "on this node",
            "incidents node7 --since 2d": "on another, if you are its administrator",
            "incidents -global": "the pool's worst nodes and culprits",
            "incidents -global --keep kept/": "with the nodes that have gone since",
            "incidents copies/": "from copies of journals",
        },
    ),
    "check": (
        "is the plugin working here? Exits with Nagios codes",
        {
            "check": "0 is OK, 1 a warning, 2 critical, 3 unknown",
        },
    ),
    "ad": ("print this node's ad once", {"ad --json": "what the hook would measure now"}),
    "install": (
        "write the drop-in files, and choose how much the plugin does",
        {
            "install --publish-only": "only watch, at first",
            "install --gate": "then keep out the jobs that do not fit",
            "install --shed": "then also end a job to save the node",
            "install --lend": "then also lend what jobs request and do not use",
        },
    ),
    "uninstall": ("remove the drop-in files", {"uninstall": "then run condor_reconfig"}),
    "end-loans": (
        "send this node's borrowers back, and lend no more until a reconfig",
        {"end-loans": "before you turn lending off by hand"},
    ),
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog=_PROGRAM,
        description="Real memory for HTCondor. With no command: where this node's memory is.",
        epilog=_examples({"": "this node", "why 12.0": "an idle job", "job -h": "more examples"}),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=__version__)
    top.add_argument("--json", action="store_true", help="print JSON alone")
    top.add_argument("--root", default="/", metavar="DIR", help="read DIR in place of /")
    subparsers = top.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    commands = {
        name: subparsers.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=_examples(examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for name, (summary, examples) in _COMMANDS.items()
    }
    _add_shared(commands)
    commands["why"].add_argument(
        "job",
        nargs="?",
        metavar="JOB",
        help="a job such as 12.0, a cluster or a DAG; default: all your idle and held jobs",
    )
    _add_job(commands["job"])
    _add_waste(commands["waste"])
    _add_pool(commands["pool"])
    _add_incidents(commands["incidents"])
    commands["ad"].add_argument(
        "--root", default=argparse.SUPPRESS, metavar="DIR", help="read DIR in place of /"
    )
    _add_install(commands["install"])
    return top


def _examples(remarks: dict[str, str]) -> str:
    width = max(map(len, remarks))
    lines = (f"  {_PROGRAM} {typed:<{width}}  # {remark}" for typed, remark in remarks.items())
    return "\n".join(["examples:", *lines])


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 3600):
        raise argparse.ArgumentTypeError("give whole seconds, from 1 to 3600")
    return int(text)


def _add_shared(commands: dict[str, argparse.ArgumentParser]) -> None:
    for name, command in commands.items():
        if name in ("install", "uninstall"):
            command.add_argument("--config-dir", metavar="DIR", help="default: LOCAL_CONFIG_DIR")
        elif name != "end-loans":
            command.add_argument(
                "--json", action="store_true", default=argparse.SUPPRESS, help="print JSON alone"
            )
        if name in ("why", "job", "waste", "pool", "incidents"):
            command.add_argument(
                "-pool", "--pool", metavar="HOST[:PORT]", help="the collector to ask"
            )
        if name in ("why", "job", "waste"):
            command.add_argument("-name", "--name", metavar="SCHEDD", help="the schedd to ask")
        if name in ("why", "job", "waste", "pool", "incidents", "check"):
            # A schedd takes 10 s or more to send a long history.
            default_s = 120 if name == "waste" else DEFAULT_TIMEOUT_S
            command.add_argument(
                "--timeout",
                type=_seconds,
                default=default_s,
                metavar="SECONDS",
                help=f"how long to wait for each daemon (default: {default_s})",
            )


def _add_job(command: argparse.ArgumentParser) -> None:
    _add_job_options(command)
    command.add_argument(
        "jobs",
        nargs="*",
        metavar="JOB|FILE",
        help="a job, a cluster, a DAG, an event log, a history file, a folder of them, or - for "
        "standard input; default: your jobs of the last week",
    )
    command.add_argument("--follow", action="store_true", help="stream figures until the jobs end")


def _add_waste(command: argparse.ArgumentParser) -> None:
    _add_job_options(command)
    command.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a history file, a folder of them, or - for standard input; default: the schedd",
    )
    command.add_argument(
        "-global", "--global", dest="is_global", action="store_true", help="ask every schedd"
    )


def _add_job_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-owner", "--owner", metavar="USER", action="append", default=[], help="only USER's jobs"
    )
    command.add_argument(
        "-constraint",
        "--constraint",
        metavar="EXPR",
        action="append",
        default=[],
        help="only jobs for which EXPR is true",
    )
    command.add_argument(
        "-since",
        "--since",
        metavar="TIME",
        help="leave out jobs that ended before TIME, such as 2026-03-01, 2026-03 or 2d",
    )
    command.add_argument(
        "-until",
        "--until",
        metavar="TIME",
        help="leave out jobs that had not ended by TIME",
    )
    command.add_argument(
        "--by",
        default="auto",
        metavar="WAY",
        help="what makes jobs one kind: auto, node, batch, executable, cluster, an attribute such "
        "as AcctGroup, or a regular expression for their names (default: auto)",
    )
    command.add_argument("-all", "--all", action="store_true", help="list every row")
    command.add_argument("--csv", action="store_true", help="print CSV alone")


def _add_pool(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "node", nargs="?", metavar="NODE", help="a node's, host's or slot's name: show it in full"
    )
    command.add_argument(
        "-constraint",
        "--constraint",
        metavar="EXPR",
        action="append",
        default=[],
        help="only nodes with a slot for which EXPR is true",
    )
    command.add_argument(
        "-all", "--all", action="store_true", help="list every node, even of a large pool"
    )


def _add_incidents(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "journals",
        nargs="*",
        metavar="NODE|JOURNAL",
        help="a node, a copy of a journal, or a folder of them; default: this node",
    )
    command.add_argument(
        "-global", "--global", dest="is_global", action="store_true", help="ask every node"
    )
    command.add_argument(
        "-keep",
        "--keep",
        metavar="DIR",
        help="save each fetched journal in DIR, and use the last copy of a node that is gone",
    )
    for bound in ("since", "until"):
        command.add_argument(
            f"-{bound}",
            f"--{bound}",
            metavar="TIME",
            help="such as 03:00, 2026-03-01 03:00, 2026-03 or 2h",
        )


def _add_install(command: argparse.ArgumentParser) -> None:
    stages = command.add_mutually_exclusive_group()
    for stage, meaning in (
        ("publish-only", "advertise memory, but leave all policy alone"),
        ("gate", "also keep out jobs that do not fit; the default of a first install"),
        ("shed-dry-run", "also record which jobs would be shed"),
        ("shed", "also end a job when the node is about to run out of memory"),
        ("lend-dry-run", "record what lending would gain, and keep the present stage"),
        ("lend", "also lend the memory that jobs request and do not use"),
    ):
        stages.add_argument(
            f"--{stage}", dest="stage", action="store_const", const=stage, help=meaning
        )
    command.add_argument(
        "--pss", action="store_true", help="measure jobs' PSS, through a privileged helper"
    )
