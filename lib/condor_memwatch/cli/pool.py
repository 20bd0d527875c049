from __future__ import annotations

import argparse
import collections

from ..pool import nodes
from ..pool.daemons import Daemons
from ..text import printable, size
from .terminal import bar, count, paint, print_json, say

_STYLES = {"starved": "red", "stale": "magenta", "bad-attributes": "magenta", "short": "yellow",
           "no-plugin": "dim", "ok": "green"}  # fmt: skip


def run(options: argparse.Namespace) -> int:
    found = nodes.worst_first(Daemons(options.timeout, options.pool), options.constraint)
    idle_cores = sum(node.cores_idle_for_memory for node in found)
    statuses = collections.Counter(node.status for node in found)
    if options.json:
        listed = [vars(node) for node in found]
        print_json({"nodes": listed, "statuses": statuses, "cores_idle_for_memory": idle_cores})
        return 0
    # Laid out by hand: a rich Table takes seconds over 10,000 rows.
    width = min(max((len(node.node) for node in found), default=0), 60) + 2
    say(
        f"{'NODE':<{max(width, 6)}}{'STATUS':<15}{'AVAILABLE':<27}{'OUTSIDE':>10}{'HEADROOM':>11}",
        "bold",
    )
    for node in found:
        style = _STYLES[node.status]
        available, outside, headroom = (
            "-" if mib is None else size(mib)
            for mib in (node.available_mib, node.outside_mib, node.headroom_mib)
        )
        print(
            f"{printable(node.node):<{max(width, 6)}}{paint(f'{node.status:<15}', style)}"
            f"{bar(node.available_mib or 0, node.total_mib or 0, 16, style)}"
            f"{available:>11}{outside:>10}{headroom:>11}"
        )
        if node.detail:
            say(f"    {node.detail}")
    say()
    tally = ", ".join(f"{number} {status}" for status, number in statuses.items())
    say(f"{count(len(found), 'node')}{': ' * bool(found)}{tally}.")
    say(f"{count(idle_cores, 'core')} idle for lack of memory.")
    return 0
