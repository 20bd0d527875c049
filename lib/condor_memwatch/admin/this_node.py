"""The node that we run on: a sample such as the hook takes, and what the startd advertises."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

import psutil

from .. import attributes
from ..agent import ads, outside
from ..agent.config import Config
from ..agent.gate import Gate
from ..agent.sample import Sample
from ..agent.sampling import Sampler
from ..agent.sensors import Sensors, WatchedStartd, watched_startd_file
from ..attributes import Value
from ..errors import MemwatchError
from ..linux.kernel import Kernel
from ..linux.node import NodeSensor
from ..linux.processes import Outsider
from .local import TOOLS

_STARTD_TIMEOUT_S = 10


class OutsideProcess(NamedTuple):
    name: str
    pid: int
    user: str | None
    memory_mib: int


class NodeReport(NamedTuple):
    node: str
    cgroup: str | None  # The cgroup whose limit is the node's size, if there is one.
    total_mib: int | None
    jobs_mib: int | None
    outside_mib: int | None
    available_mib: int | None
    cache_mib: int | None  # The part of `available_mib` that is cache.
    taking_jobs: bool
    reason: str | None
    is_advertised: bool  # Whether `ad` is the startd's, and not what it would say.
    ad: dict[str, Value]
    largest: list[OutsideProcess]
    problems: list[str]
    limited_by: str | None = None  # Why `total_mib` is less than the host's RAM.
    outside_by_kind: Mapping[str, int] = MappingProxyType({})  # These add up to `outside_mib`.
    swap_mib: int = 0  # What is in the host's swap.
    jobs_swap_mib: int = 0


class Measurement(NamedTuple):
    config: Config
    sample: Sample
    ad: dict[str, Value]
    problems: list[str]


def measure(root: str) -> Measurement:
    """One turn of the hook's loop. It needs no HTCondor."""
    kernel, config = Kernel(root), Config({})
    if kernel.root and not os.path.isdir(kernel.root):
        raise MemwatchError(f"{kernel.root}: no such folder")
    if not kernel.root:  # This host's settings are not those of another host's tree.
        with contextlib.suppress(MemwatchError):
            config = Config.read(TOOLS)
    sensors = sensors_like_the_hooks(kernel, config)
    settings, problems = config.settings_for(sensors.node)
    sample = Sampler(sensors, None, settings, time).read(is_healthy=True)
    verdict, memory = Gate(settings).update(sample), sample.node.memory

    # Only the startd knows what it has promised. Without it, all that is spare counts as headroom.
    spare_mib = settings.spare_of(memory.available_mib, memory.ram_mib) if memory else None
    values = ads.figures(sample, verdict) | {"MemoryHeadroom": verdict.limit_mib(spare_mib)}
    ad = {a.name: values[a.name] for a in attributes.MACHINE if a.name in values}
    return Measurement(config, sample, ad, problems + sample.problems)


def sensors_like_the_hooks(kernel: Kernel, config: Config) -> Sensors:
    """Sensors that go by the limits around the startd's jobs, and not around our caller."""
    noted = _watched_startd(config.state_folder) if config.is_installed else None
    startds = _startd_pids(kernel)
    if noted and noted.startd_pid not in startds:
        noted = None
    # Of several startds that run no hook of this config's, none has a better claim than we do.
    only_pid = startds[0] if len(startds) == 1 else None
    startd_pid = noted.startd_pid if noted else only_pid
    confinement = config.confinement(kernel, startd_pid, limits_of=startd_pid or "self")
    if confinement and noted:
        confinement = confinement._replace(numa_nodes=noted.numa_nodes)
    return Sensors(kernel, NodeSensor(kernel, confinement), startd_pid)


def _watched_startd(state_folder: str) -> WatchedStartd | None:
    saved = watched_startd_file(state_folder).load()
    try:
        return WatchedStartd(int(saved["startd_pid"]), [int(node) for node in saved["numa_nodes"]])
    except (KeyError, TypeError, ValueError):
        return None


def _startd_pids(kernel: Kernel) -> list[int]:
    parents = {}
    # psutil raises IndexError for a copy of /proc that has no process.
    with _psutil_under(kernel), contextlib.suppress(OSError, IndexError):
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error):
                if (process := psutil.Process(pid)).name() == "condor_startd":
                    parents[pid] = process.ppid()
    # A startd forks for a moment to start each job.
    return [pid for pid, parent in parents.items() if parent not in parents]


@contextlib.contextmanager
def _psutil_under(kernel: Kernel) -> Iterator[None]:
    usual, psutil.PROCFS_PATH = psutil.PROCFS_PATH, f"{kernel.root}/proc"
    try:
        yield
    finally:
        psutil.PROCFS_PATH = usual


def report(root: str) -> NodeReport:
    config, sample, own_ad, problems = measure(root)
    node, advertised = sample.node, _advertised(config)
    ad, refusal = advertised or (own_ad, _own_refusal(own_ad))
    cache_mib = None
    if node.available_mib is not None and node.unused_mib is not None:
        cache_mib = node.available_mib - node.unused_mib
    with _psutil_under(Kernel(root)):
        largest = list(map(_described, outside.worth_naming(sample.outsiders, node.ram_mib)))
    return NodeReport(
        node=socket.gethostname(),
        cgroup=node.cgroup_path,
        total_mib=node.ram_mib,
        jobs_mib=outside.jobs_mib(sample),
        outside_mib=sample.outside_mib,
        available_mib=node.available_mib,
        cache_mib=cache_mib,
        taking_jobs=refusal is None,
        reason=refusal or str(ad["MemoryStarvedReason"] or "") or None,
        is_advertised=advertised is not None,
        ad=ad,
        largest=largest,
        problems=problems,
        limited_by=node.limited_by,
        outside_by_kind=outside.by_kind(sample),
        swap_mib=node.used_swap_mib,
        jobs_swap_mib=sum(job.swap_kib for job in sample.scan.jobs) // 1024,
    )


def _described(outsider: Outsider) -> OutsideProcess:
    """Adds its whole name and its user. Looking up a user can block, so the hook does not."""
    try:
        process = psutil.Process(outsider.pid)
        return OutsideProcess(process.name(), outsider.pid, process.username(), outsider.memory_mib)
    except (psutil.Error, OSError):  # It has just exited, or a copy of /proc lacks some file.
        return OutsideProcess(outsider.name, outsider.pid, None, outsider.memory_mib)


def _own_refusal(ad: Mapping[str, Value]) -> str | None:
    """Why the gate would take no job, if there were a startd."""
    if ad["MemoryStarved"]:
        return str(ad["MemoryStarvedReason"])
    return "only the reserve is available" if ad["MemoryHeadroom"] == 0 else None


def _advertised(config: Config) -> tuple[dict[str, Value], str | None] | None:
    """The startd's ad, and why it takes no job. None if it has nothing to say, or is silent."""
    if not config.is_installed:
        return None
    with contextlib.suppress(MemwatchError):
        # A machine without HTCondor need not have the bindings.
        from ..condor.ads import value
        from ..condor.daemons import Daemons
        from . import offers

        slots = Daemons(_STARTD_TIMEOUT_S).startd_slots(config.startd_address())
        for slot in slots:
            if "MemorySampleTime" in slot:
                ad = {a.name: value(slot, a.name) for a in attributes.MACHINE}
                return ad, offers.why_no_job_fits(slots)
    return None
