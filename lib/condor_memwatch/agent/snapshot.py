"""One turn of the hook's loop, for a command to show. It needs no HTCondor."""

from __future__ import annotations

import contextlib
import os
import time
from typing import NamedTuple

from .. import attributes
from ..condor import site
from ..condor.tools import Startd
from ..decide import gate
from ..decide.decision import decide
from ..decide.schedule import Plan
from ..decide.state import State
from ..decide.tick import Feedback
from ..errors import MemwatchError
from ..publish import classad
from ..publish.classad import Value
from ..sense.kernel import Kernel
from ..sense.node import NodeReading
from .sampler import Sampler


class Snapshot(NamedTuple):
    node: NodeReading
    jobs_mib: int | None
    values: dict[str, Value]
    outsiders: list[int]
    complaints: list[str]
    macros: dict[str, str]  # empty without HTCondor


def take(kernel: Kernel) -> Snapshot:
    if kernel.root and not os.path.isdir(kernel.root):
        raise MemwatchError(f"{kernel.root}: no such folder")
    macros: dict[str, str] = {}
    if not kernel.root:  # this host's settings are not those of another host's tree
        with contextlib.suppress(MemwatchError):
            macros = Startd().macros()
    chosen, bad_settings = site.read_settings(macros, Kernel(kernel.root))
    sampler = Sampler(kernel, chosen, time.monotonic)
    tick = sampler.sample(Plan())._replace(feedback=tuple(map(Feedback, bad_settings)))
    _, decision = decide(State(), tick, chosen)

    node, census = tick.node, decision.census
    # Only the startd knows what it has promised. Without it, all that is spare counts as headroom.
    spare_mib = gate.spare_mib(node.available_mib or 0, node.ram_mib or 0, chosen)
    values = classad.values_of(decision)
    values["MemoryHeadroom"] = gate.limit_mib(decision.verdict, spare_mib)
    return Snapshot(
        node,
        sum(census.held_mib.values()) if census else None,
        {a.name: values[a.name] for a in attributes.MACHINE if a.name in values},
        sampler.job_sensor.outsiders(),
        decision.complaints,
        macros,
    )
