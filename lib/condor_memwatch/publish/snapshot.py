"""One sample of this node, taken as the hook takes it, with or without HTCondor."""

from __future__ import annotations

import contextlib
import os
import time
from typing import NamedTuple

from .. import attributes, settings
from ..decide import census, gate
from ..errors import MemwatchError
from ..sense.jobs import JobSensor
from ..sense.kernel import Kernel
from ..sense.node import NodeReading, NodeSensor
from . import classad
from .classad import Value
from .startd import Startd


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
    chosen, complaints = settings.parse(macros, NodeSensor(Kernel(kernel.root)).read().ram_mib)
    node = NodeSensor(kernel, chosen.use_cgroup_limit).read()
    job_sensor = JobSensor(kernel)
    counted = census.take(node, job_sensor.read(node.huge_anon_kib), {})
    verdict = gate.step(gate.State(), node, counted, None, chosen, 0).verdict
    values = classad.measured(node, counted, verdict, time.time())
    values["MemoryHeadroom"] = None
    if verdict.starved is not None and node.available_mib is not None:
        # Only the startd knows what has been promised and is not yet in use.
        spare_mib = node.available_mib - gate.reserve_mib(node.ram_mib or 0, chosen)
        values["MemoryHeadroom"] = 0 if verdict.starved else spare_mib
    return Snapshot(
        node,
        sum(counted.held_mib.values()) if counted else None,
        {a.name: values[a.name] for a in attributes.MACHINE if a.name in values},
        job_sensor.outsiders(),
        [*complaints, *kernel.faults.values(), *kernel.absences.values()],
        macros,
    )
