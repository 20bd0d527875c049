"""The part of `check` that asks the running startd."""

from __future__ import annotations

import time
from collections.abc import Iterator

from .. import __version__
from ..agent.config import NO_GRANT, Config
from ..agent.settings import Settings
from ..condor.ads import Ad, number, value
from ..condor.daemons import Daemons
from ..errors import MemwatchError
from ..linux import host
from ..linux.kernel import Kernel, Reader
from . import offers
from .findings import CRITICAL, OK, WARNING, Finding
from .local import TOOLS

# These differ between any two modes, and between a config with the plugin and one without.
_SWITCHES = tuple(f"_MEMWATCH_{part}_IS_ON" for part in ("GATE", "SHED", "LEND", "USAGE", "PSS"))


def findings(
    config: Config, chosen: Settings, reported: list[str], wants_gate: bool, timeout_s: float
) -> Iterator[Finding]:
    """What the startd shows, but for the hook's problems that are `reported` already."""
    try:
        address = config.startd_address()
        slots = Daemons(timeout_s).startd_slots(address)
        running = _switches_in_startd(address, timeout_s)
    except MemwatchError as error:
        yield Finding(CRITICAL, str(error), "start HTCondor, with STARTD in DAEMON_LIST")
        return
    if not slots:
        return
    if any(map(offers.is_shutting_down, slots)):
        yield _shutting_down(chosen)
        return
    is_current = running == list(map(config.text_of, _SWITCHES))
    if not is_current or value(slots[0], "MemwatchVersion") not in (None, __version__):
        message = "a reconfig is due: the startd has not read what is installed"
        yield Finding(WARNING, message, "run condor_reconfig")
    if any(running):
        yield from _sample(slots[0], chosen, reported)
        yield from _version(config)
        yield from _pressure(slots[0])
        yield from _grant(config)
        yield from _needless_memory(slots, config)
    if wants_gate and is_current:
        yield from _running_gate(slots)


def _switches_in_startd(address: str, timeout_s: float) -> list[str]:
    """The switches, by the config that the running startd last read."""
    tools = TOOLS._replace(timeout_s=int(timeout_s))
    answer = tools.run("condor_config_val", "-address", address, *_SWITCHES)
    return ["" if line == "Not defined" else line for line in answer.splitlines()]


def _shutting_down(chosen: Settings) -> Finding:
    message = "the node is shutting down: it takes no job, and HTCondor has ended the hook"
    if chosen.sheds:
        return Finding(WARNING, f"{message}, so nothing is shed until the startd is back")
    return Finding(OK, message)


def _running_gate(slots: list[Ad]) -> Iterator[Finding]:
    for slot in slots:
        name = value(slot, "Name")
        if not (offers.has_gate(slot) or offers.is_shut(slot)):
            fix = "run condor_reconfig; if that does not help, find what else sets them"
            yield Finding(CRITICAL, f"the Requirements of {name} lack the gate", fix)
            return


def _grant(config: Config) -> Iterator[Finding]:
    """Notes a grant that is withheld. It is no warning, since the site may let the hook in."""
    if config.withholds_grant:
        yield Finding(OK, NO_GRANT)


def _needless_memory(slots: list[Ad], config: Config) -> Iterator[Finding]:
    """Notes a lender whose slots offer more than the RAM. That does no harm while it lends."""
    ram_mib = number(offers.of_first_slot(slots, "MemwatchRam"))
    if config.memory_is_set and ram_mib and offers.figure(slots[0], "TotalMemory") > ram_mib:
        fix = "the MEMORY line can go, at the next restart; without lending, it is an overcommit"
        yield Finding(OK, "lending needs no MEMORY above the RAM, and ignores it", fix)


def _sample(slot: Ad, chosen: Settings, reported: list[str]) -> Iterator[Finding]:
    sampled = number(value(slot, "MemorySampleTime"))
    fix = "run condor_reconfig; STARTD_CRON_LOG_NON_ZERO_EXIT = true puts the cause in StartLog"
    configured_s = time.time() - offers.figure(slot, "DaemonLastReconfigTime")
    if sampled is None and configured_s < chosen.stale_s:
        yield Finding(WARNING, "the hook is only just starting", "check again in a moment")
    elif sampled is None:
        yield Finding(CRITICAL, "the startd has never heard from the hook", fix)
    elif (age_s := abs(time.time() - sampled)) > chosen.stale_s and offers.is_draining(slot):
        # A drain hides the one sign of a shutdown.
        silence = f"the node is draining, and the hook last spoke {age_s:.0f} s ago"
        yield Finding(WARNING, silence, f"if the node is not shutting down too, {fix}")
    elif age_s > chosen.stale_s:
        yield Finding(CRITICAL, f"the sample is stale: the hook last spoke {age_s:.0f} s ago", fix)
    elif (available := value(slot, "DetectedFreeMemory")) is None:
        yield Finding(CRITICAL, "the hook cannot measure available memory")
    elif value(slot, "MemoryStarved") is True:
        yield Finding(OK, f"the node is starved: {value(slot, 'MemoryStarvedReason')}")
    else:
        mode = "publish-only" if chosen.publish_only else "the gate is on"
        if chosen.mode == "lend":
            mode += ", and so are shedding and lending"
        elif chosen.sheds:
            mode += ", and so is shedding"
        yield Finding(OK, f"{available} MiB available, sampled {age_s:.0f} s ago; {mode}")
    problem = str(value(slot, "MemwatchProblem") or "")
    for message in reported:
        problem = problem.replace(message, "").strip("; ")
    if problem:
        yield Finding(WARNING, f"the hook reports: {problem}")


def _version(config: Config) -> Iterator[Finding]:
    known = f"HTCondor {config.version} has a known update fault"
    if config.ignores_cron_push:
        # If that tool fails, the hook reports it.
        yield Finding(OK, f"{known}: it ignores a cron push, so condor_update_machine_ad is used")
    elif config.gate_lags:
        lag = "the gate can lag the hook by UPDATE_INTERVAL, which it lowers to 30 s"
        yield Finding(WARNING, f"{known}: {lag}", "upgrade HTCondor")


def _pressure(slot: Ad) -> Iterator[Finding]:
    """Notes a kernel without pressure figures. That is common, and the rest of the gate works."""
    reader = Reader(Kernel())
    host.read_pressure(reader)
    if value(slot, "MemoryPressureFull") is None and any(f.is_absence for f in reader.faults):
        yield Finding(
            OK,
            "the kernel has no pressure figures, so thrashing alone does not close the gate",
            "boot with psi=1, which RHEL's kernels need: grubby --update-kernel=ALL --args=psi=1",
        )
