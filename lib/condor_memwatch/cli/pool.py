from __future__ import annotations

import argparse
import collections
import time

from ..condor.daemons import Daemons
from ..pool import nodes
from ..text import printable
from . import moments
from .terminal import bar, count, paint, print_json, say, size_cell

_STYLES = {"starved": "red", "stale": "magenta", "bad-attributes": "magenta", "short": "yellow",
           "no-plugin": "dim", "ok": "green"}  # fmt: skip


def run(options: argparse.Namespace) -> int:
    found = nodes.worst_first(Daemons(options.timeout, options.pool), options.constraint)
    idle_cores = sum(node.cores_idle_for_memory for node in found)
    statuses = collections.Counter(node.status for node in found)
    if options.json:
        listed = [node._asdict() for node in found]
        print_json({"nodes": listed, "statuses": statuses, "cores_idle_for_memory": idle_cores})
        return 0
    # The columns are padded here, because a rich Table takes seconds over 10,000 rows.
    width = min(max([len("NODE"), *(len(node.node) for node in found)]), 60) + 2
    troubled = sum(node.last_incident is not None for node in found)
    heading = f"{'NODE':<{width}}{'STATUS':<15}{'AVAILABLE':<27}{'OUTSIDE':>10}{'HEADROOM':>11}"
    say(heading + "  INCIDENT" * bool(troubled), "bold")
    print("".join(_row(node, width) for node in found))
    tally = ", ".join(f"{number} {status}" for status, number in statuses.items())
    say(f"{count(len(found), 'node')}{': ' * bool(found)}{tally}.")
    say(f"{count(idle_cores, 'core')} idle for lack of memory.")
    if troubled:
        say(f"{count(troubled, 'node')} had an incident this week; see `incidents` there.")
    return 0


def _row(node: nodes.Node, name_width: int) -> str:
    style = _STYLES[node.status]
    ago = node.last_incident and f"  {moments.duration(time.time() - node.last_incident)} ago"
    return (
        f"{printable(node.node).ljust(name_width)}{paint(node.status.ljust(15), style)}"
        f"{bar(node.available_mib or 0, node.total_mib or 0, 16, style)}"
        f"{_cell(node.available_mib, 11)}{_cell(node.outside_mib, 10)}"
        f"{_cell(node.headroom_mib, 11)}{ago or ''}\n"
    ) + (node.detail and f"    {printable(node.detail)}\n")


def _cell(mib: float | None, width: int) -> str:
    return size_cell(mib).rjust(width)
