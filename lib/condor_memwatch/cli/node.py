"""`condor_memwatch` with no command: this node."""

from __future__ import annotations

import argparse
import contextlib
import socket
from collections.abc import Mapping
from typing import Any

from .. import attributes
from ..errors import MemwatchError
from ..pool import deadline
from ..publish import classad, snapshot, startd
from ..sense import consumers
from ..sense.kernel import Kernel
from ..text import size
from .terminal import bar, print_json, say, warn

_STARTD_TIMEOUT_S = 10


def run(options: argparse.Namespace) -> int:
    kernel = Kernel(options.root)
    taken = snapshot.take(kernel)
    advertised = None
    if "MEMWATCH_HOOKS" in taken.macros:
        with contextlib.suppress(MemwatchError):  # the node's own figures still stand
            if (status := deadline.supervise()) is not None:
                return status
            advertised = _advertised(taken.macros)
    ad = advertised or taken.values
    node = taken.node
    is_gated = advertised is not None and advertised["MemwatchWithheld"] is not None
    report = {
        "node": socket.gethostname(),
        "cgroup": node.cgroup_path,
        "total_mib": node.ram_mib,
        "jobs_mib": taken.jobs_mib,
        "outside_mib": taken.values["NonCondorMemory"],
        "available_mib": node.available_mib,
        "cache_mib": None
        if node.unused_mib is None
        else (node.available_mib or 0) - node.unused_mib,
        "taking_jobs": not (ad["MemoryStarved"] and (is_gated or not advertised)),
        "reason": ad["MemoryStarvedReason"] or None,
        "is_advertised": advertised is not None,
        "ad": ad,
        "largest": [
            consumer._asdict() for consumer in consumers.largest(kernel, taken.outsiders, 5)
        ],
    }
    if is_gated and ad["MemoryHeadroom"] == 0 and not ad["MemoryStarved"]:
        report |= {"taking_jobs": False, "reason": "all the memory that jobs can have is promised"}
    for complaint in set(taken.complaints) - set(kernel.absences.values()):
        warn(complaint)
    if options.json:
        print_json(report)
    else:
        _show(report)
    return 0


def _advertised(macros: Mapping[str, str]) -> dict[str, Any] | None:
    from ..pool.daemons import Daemons, value  # only where HTCondor is

    for slot in Daemons(_STARTD_TIMEOUT_S).startd_slots(startd.address(macros)):
        if "MemorySampleTime" in slot:
            return {attribute.name: value(slot, attribute.name) for attribute in attributes.MACHINE}
    return None


def _show(report: Mapping[str, Any]) -> None:
    ad = report["ad"]
    if not report["taking_jobs"]:
        say(f"{report['node']}  not taking jobs: {report['reason']}", "bold red")
    elif ad["MemoryStarved"]:
        say(f"{report['node']}  starved, but the gate is off: {report['reason']}", "bold yellow")
    elif ad["MemoryHeadroom"] is None:
        say(f"{report['node']}  taking jobs, unchecked: there is no fresh figure", "bold yellow")
    else:
        say(f"{report['node']}  taking jobs: room for {size(ad['MemoryHeadroom'])}", "bold green")
    limit = f", the limit of cgroup {report['cgroup']}" if report["cgroup"] else ""
    say()
    say(f"RAM: {size(report['total_mib'])}{limit}")
    for label, key, style in (
        ("HTCondor's jobs", "jobs_mib", "blue"),
        ("outside HTCondor", "outside_mib", "yellow"),
        ("available", "available_mib", "green"),
        ("  of it, cache", "cache_mib", "cyan"),
    ):
        if report[key] is not None or key != "cache_mib":
            drawn = bar(report[key] or 0, report["total_mib"] or 0, 40, style)
            print(f"  {label:<17} {drawn} {size(report[key]):>10}")
    say()
    say("Advertised:" if report["is_advertised"] else "No startd advertises this. It would say:")
    for name, figure in ad.items():
        if figure is not None or not name.startswith("Memwatch"):
            say(f"  {name} = {classad.literal(figure)}")
    if report["largest"]:
        say()
        say("Largest outside HTCondor:")
    for user in report["largest"]:
        say(f"  {size(user['memory_mib']):>10}  {user['name']} (pid {user['pid']}, {user['user']})")
