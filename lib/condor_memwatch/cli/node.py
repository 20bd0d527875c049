"""`condor_memwatch` with no command, and `condor_memwatch ad`: this node."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from ..admin import this_node
from ..agent import outside
from ..attributes import literal, plain_ad
from ..text import count, size
from .terminal import bar, print_json, say, warn


def run(options: argparse.Namespace) -> int:
    found = this_node.report(options.root)
    for problem in found.problems:
        warn(problem)
    report = {**found._asdict(), "largest": [consumer._asdict() for consumer in found.largest]}
    if options.json:
        print_json(report)
    else:
        _show(report)
    return 0


def ad(options: argparse.Namespace) -> int:
    found = this_node.measure(options.root)
    node = found.sample.node
    for problem in [*found.problems, *(fault.message for fault in node.faults if fault.is_absence)]:
        warn(problem)
    if node.limited_by:
        warn(f"the node has {size(node.ram_mib)}, by {node.limited_by}")
    if options.json:
        print_json(found.ad)
    else:
        print(plain_ad(found.ad), end="")
    return 0


def _rows(report: Mapping[str, Any]) -> Iterator[tuple[str, int | None, str]]:
    """Where the memory is. The rows that are not indented add up to the RAM."""
    yield "HTCondor's jobs", report["jobs_mib"], "blue"
    yield "outside HTCondor", report["outside_mib"], "yellow"
    for name, mib in outside.largest_first(report["outside_by_kind"]):
        yield f"  {name}", mib, "yellow"
    parts_mib = [report[key] for key in ("jobs_mib", "outside_mib", "available_mib")]
    if None not in parts_mib and (beyond_mib := report["total_mib"] - sum(parts_mib)) > 0:
        yield outside.BEYOND_LIMIT, beyond_mib, "magenta"
    yield "available", report["available_mib"], "green"
    if report["cache_mib"] is not None:
        yield "  of it, cache", report["cache_mib"], "cyan"


def _show(report: Mapping[str, Any]) -> None:
    ad = report["ad"]
    if not report["taking_jobs"]:
        say(f"{report['node']}  not taking jobs: {report['reason']}", "bold red")
    elif ad["MemoryStarved"]:
        say(f"{report['node']}  starved, but the gate is off: {report['reason']}", "bold yellow")
    elif ad["MemoryHeadroom"] is None:
        say(f"{report['node']}  taking jobs, unchecked: there is no fresh figure", "bold yellow")
    elif ad["MemoryHeadroom"] == 0 and ad.get("MemwatchLoanRoom"):
        loan = size(ad["MemwatchLoanRoom"])
        say(f"{report['node']}  taking borrowers: room for {loan}", "bold green")
    elif ad["MemoryHeadroom"] == 0:
        cause = ": the gate is off" if ad.get("MemwatchWithheld") is None else ""
        say(f"{report['node']}  still offers slots, with no memory to spare{cause}", "bold yellow")
    else:
        verb = "taking jobs" if report["is_advertised"] else "could take jobs"
        say(f"{report['node']}  {verb}: room for {size(ad['MemoryHeadroom'])}", "bold green")
    limit = f", by {report['limited_by']}" if report["limited_by"] else ""
    say()
    say(f"RAM: {size(report['total_mib'])}{limit}")
    for label, mib, style in _rows(report):
        drawn = bar(mib or 0, report["total_mib"] or 0, 36, style)
        print(f"  {label:<29} {drawn} {size(mib):>10}")
    if report["swap_mib"]:
        jobs = size(report["jobs_swap_mib"])
        say(f"In swap: {size(report['swap_mib'])}, of which jobs have {jobs}")
    if ad.get("MemwatchLent") is not None:
        say(f"Lent: {size(ad['MemwatchLent'])}, to {count(ad['MemwatchBorrowers'], 'job')}")
    say()
    say("Advertised:" if report["is_advertised"] else "No startd advertises this. It would say:")
    for name, figure in ad.items():
        if figure is not None or not name.startswith("Memwatch"):
            say(f"  {name} = {literal(figure)}")
    if report["largest"]:
        say()
        say("Largest outside HTCondor:")
    for user in report["largest"]:
        say(f"  {size(user['memory_mib']):>10}  {user['name']} (pid {user['pid']}, {user['user']})")
