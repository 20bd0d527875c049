"""`condor_memwatch pool`."""

from __future__ import annotations

import argparse
import collections
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..admin import nodes, one_node
from ..admin.nodes import Node
from ..agent.settings import MODES
from ..attributes import literal
from ..condor.daemons import Daemons
from ..text import count, printable, size
from . import times
from .terminal import bar, paint, print_json, say, size_cell, table

SMALL_POOL = 40  # So many nodes fit on a screen.
_STYLES = {
    "starved": "red",
    "stale": "magenta",
    "bad-attributes": "magenta",
    "short": "yellow",
    "no-plugin": "dim",
    "offline": "dim",
    "ok": "green",
}


def run(options: argparse.Namespace) -> int:
    daemons, full = Daemons(options.timeout, options.pool), []
    if options.node is None:
        found = nodes.worst_first(daemons, options.constraint)
    else:
        full = one_node.find(daemons, options.node, options.constraint)
        found = [each.node for each in full]
    if options.json:
        listed = [node._asdict() for node in found]
        for row, each in zip(listed, full):
            row.update(ad=each.ad, slots=[slot._asdict() for slot in each.slots])
        print_json({"nodes": listed, **_totals(found)})
    elif full:
        for each in full:
            _show_in_full(each)
    else:
        shown = found if options.all else _worth_a_row(found)
        _show_rows(shown)
        _show_totals(_totals(found), found, len(found) - len(shown))
    return 0


def _totals(found: Sequence[Node]) -> dict[str, Any]:
    modes = collections.Counter(node.mode for node in found)
    versions = collections.Counter(node.version for node in found if node.version)
    return {
        "statuses": collections.Counter(node.status for node in found),
        "modes": {mode: modes[mode] for mode in MODES if modes[mode]},
        "versions": dict(versions.most_common()),
        "cores_idle_for_memory": sum(node.cores_idle_for_memory for node in found),
        "gpus_idle_for_memory": sum(node.gpus_idle_for_memory for node in found),
        "cores_behind_requests": sum(node.cores_behind_requests for node in found),
        "lendable_mib": sum(node.lendable_mib for node in found),
        "lent_mib": sum(node.lent_mib for node in found),
        "borrowers": sum(node.borrowers for node in found),
    }


def _worth_a_row(found: Sequence[Node]) -> Sequence[Node]:
    if len(found) <= SMALL_POOL:
        return found
    # A few nodes without the plugin were missed. Many are a rollout that is under way.
    is_rollout = sum(node.status == "no-plugin" for node in found) > SMALL_POOL
    quiet = ("ok", "offline", "no-plugin") if is_rollout else ("ok", "offline")
    return [n for n in found if n.status not in quiet or n.detail or n.last_incident]


def _show_rows(shown: Sequence[Node]) -> None:
    if not shown:
        return
    width = min(max([len("NODE"), *(len(node.node) for node in shown)]), 60) + 2
    heading = f"{'NODE':<{width}}{'STATUS':<15}{'AVAILABLE':<27}{'OUTSIDE':>10}{'HEADROOM':>11}"
    say(f"{heading}  INCIDENT" if any(node.last_incident for node in shown) else heading, "bold")
    print("".join(_row(node, width) for node in shown))


def _show_totals(totals: Mapping[str, Any], found: Sequence[Node], unlisted: int) -> None:
    tally = ", ".join(f"{number} {status}" for status, number in totals["statuses"].items())
    say(f"{count(len(found), 'node')}{': ' if found else ''}{tally}.")
    for key in ("modes", "versions"):
        if totals[key]:
            tally = ", ".join(f"{name} on {number}" for name, number in totals[key].items())
            say(f"{key.title()}: {tally}.")
    _show_idle(totals["cores_idle_for_memory"], totals["gpus_idle_for_memory"])
    _show_lending(totals)
    if troubled := sum(node.last_incident is not None for node in found):
        say(f"{count(troubled, 'node')} had an incident this week; see `incidents -global`.")
    if unlisted:
        say(f"Not listed: {count(unlisted, 'node')} with nothing to report. --all lists them too.")


def _show_idle(cores: int, gpus: int) -> None:
    stranded = f" and {count(gpus, 'GPU')}" if gpus else ""
    say(f"{count(cores, 'core')}{stranded} idle for lack of memory.")


def _show_lending(totals: Mapping[str, Any]) -> None:
    if cores := totals["cores_behind_requests"]:
        waiting = f"{count(cores, 'core')} idle because running jobs have requested all the Memory."
        unused_mib = totals["lendable_mib"]
        unused = f" Those jobs do not use {size(unused_mib)} of it, which could be lent."
        say(waiting + unused if unused_mib else waiting)
    elif totals["modes"] and "lend" not in totals["modes"]:
        say("No core waits behind requests, so lending would gain nothing now.")
    if "lend" in totals["modes"] or totals["borrowers"]:
        say(f"Lent: {size(totals['lent_mib'])}, to {count(totals['borrowers'], 'job')}.")


def _show_in_full(full: one_node.FullNode) -> None:
    node = full.node
    _show_rows([node])
    if node.mode:
        say(f"Mode: {node.mode}. Version: {node.version or 'unknown'}.")
    _show_idle(node.cores_idle_for_memory, node.gpus_idle_for_memory)
    _show_lending(_totals([node]))
    say()
    for name, figure in full.ad.items():
        if figure is not None:
            say(f"  {name} = {literal(figure)}")
    say()
    rows = [["SLOT", "STATE", "CORES", "GPUS", "MEMORY", "WITHHELD", "USED", "JOB"]]
    for slot in full.slots:
        tenant = " ".join(filter(None, (slot.job, slot.owner)))
        rows.append(
            [
                slot.name,
                f"{slot.state}/{slot.activity}",
                *(f"{number or 0:g}" for number in (slot.cpus, slot.gpus)),
                *map(size_cell, (slot.memory_mib, slot.withheld_mib, slot.used_mib)),
                tenant or (f"takes none: {slot.closed}" if slot.closed else ""),
            ]
        )
    table(rows, on_the_left=(0, 1, 7))
    say()


def _row(node: Node, name_width: int) -> str:
    style = _STYLES[node.status]
    ago = node.last_incident and f"  {times.duration(time.time() - node.last_incident)} ago"
    return (
        f"{printable(node.node).ljust(name_width)}{paint(node.status.ljust(15), style)}"
        f"{bar(node.available_mib or 0, node.ram_mib or node.total_mib or 0, 16, style)}"
        f"{_cell(node.available_mib, 11)}{_cell(node.outside_mib, 10)}"
        f"{_cell(node.headroom_mib, 11)}{ago or ''}\n"
    ) + (node.detail and f"    {printable(node.detail)}\n")


def _cell(mib: float | None, width: int) -> str:
    return size_cell(mib).rjust(width)
