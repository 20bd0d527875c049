"""Is the plugin working on this node, and if not, what should change?"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from ..agent import versions
from ..agent.config import MAIN_FILE, Config, defined_at
from ..agent.settings import Settings
from ..condor.ads import Ad, number, value
from ..condor.daemons import Daemons
from ..errors import MemwatchError
from ..linux import host
from ..linux.kernel import Kernel, Reader
from . import local, offers, this_node
from .local import TOOLS

OK, WARNING, CRITICAL, UNKNOWN = range(4)  # Nagios exit codes


class Finding(NamedTuple):
    level: int
    message: str
    fix: str = ""


def findings(daemons: Daemons) -> list[Finding]:
    """Worst first."""
    config = Config.read(TOOLS)
    if not config.is_installed:
        fix = "run `condor_memwatch install`, then condor_reconfig"
        return [Finding(CRITICAL, "the plugin is not in HTCondor's config", fix)]
    if config.missing_parts:
        fix = "run `condor_memwatch install`, or copy all of condor_config.d; then condor_reconfig"
        return [
            Finding(CRITICAL, f"HTCondor's config lacks {', '.join(config.missing_parts)}", fix)
        ]
    sensors = this_node.sensors_like_the_hooks(Kernel(), config)
    chosen, bad_settings = config.settings_for(sensors.node)
    lost = [] if chosen.publish_only else list(_lost_gates(config))
    found = [*_hook(config), *lost, *_job_usage(config, chosen)]
    found += _lost_shedding(config) if chosen.sheds and config.can_shed else ()
    found += [Finding(WARNING, bad, "correct it, then run condor_reconfig") for bad in bad_settings]
    try:
        slots = daemons.startd_slots(config.startd_address())
    except MemwatchError as error:
        found.append(Finding(CRITICAL, str(error), "start HTCondor, with STARTD in DAEMON_LIST"))
    else:
        if slots:
            found += _sample(slots[0], chosen, bad_settings)
            found += _version(slots[0])
            found += _pressure(slots[0])
        if not (chosen.publish_only or lost):
            found += _running_gate(slots)
    return sorted(found, key=lambda finding: -finding.level)


def _hook(config: Config) -> Iterator[Finding]:
    for name in config.job_lists_without_hook():
        yield Finding(
            CRITICAL,
            f"{name} is overwritten at {defined_at(TOOLS, name)}, so the hook does not run",
            "write `STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) ...` there",
        )
    if obstacle := local.hook_obstacle(config.python, Path(config.hooks_folder)):
        yield Finding(CRITICAL, obstacle, "make it readable to all, or install it again under /opt")


def _lost_gates(config: Config) -> Iterator[Finding]:
    for name in config.starts_without_gate():
        fix = {
            "START": f"move that into a file that is read before {MAIN_FILE}",
            "STARTD.START": "set START instead",
        }.get(name, f"write `{name} = $(START) && (...)`")
        yield Finding(CRITICAL, f"{name} at {defined_at(TOOLS, name)} drops the gate", fix)


def _lost_shedding(config: Config) -> Iterator[Finding]:
    for name in config.policies_without_shedding():
        policy = re.sub(r"^(STARTD\.|SLOT_TYPE_\d+_)", "", name)
        fix = f"set {policy} alone, in a file that is read before {MAIN_FILE}"
        yield Finding(CRITICAL, f"{name} at {defined_at(TOOLS, name)} drops shedding", fix)


def _running_gate(slots: list[Ad]) -> Iterator[Finding]:
    for slot in slots:
        name = value(slot, "Name")
        if value(slot, "Draining"):  # condor_drain brings its own START.
            continue
        if not offers.has_gate(slot):
            yield Finding(CRITICAL, f"the START of {name} has no gate", "run condor_reconfig")
            return
        if number(value(slot, "MemwatchWithheld")) is None:
            fix = "if STARTD_ATTRS is set later, write `STARTD_ATTRS = $(STARTD_ATTRS) ...` there"
            yield Finding(CRITICAL, f"{name} has no MemwatchWithheld, so its gate is open", fix)
            return


def _sample(slot: Ad, chosen: Settings, reported: list[str]) -> Iterator[Finding]:
    sampled = number(value(slot, "MemorySampleTime"))
    fix = "run condor_reconfig; STARTD_CRON_LOG_NON_ZERO_EXIT = true puts the cause in StartLog"
    if sampled is None:
        yield Finding(CRITICAL, "the startd has never heard from the hook", fix)
    elif (age_s := abs(time.time() - sampled)) > chosen.stale_s:
        yield Finding(CRITICAL, f"the sample is stale: the hook last spoke {age_s:.0f} s ago", fix)
    elif (available := value(slot, "DetectedFreeMemory")) is None:
        yield Finding(CRITICAL, "the hook cannot measure available memory")
    elif value(slot, "MemoryStarved") is True:
        yield Finding(OK, f"the node is starved: {value(slot, 'MemoryStarvedReason')}")
    else:
        mode = "publish-only" if chosen.publish_only else "the gate is on"
        if chosen.sheds:
            mode += ", and so is shedding"
        yield Finding(OK, f"{available} MiB available, sampled {age_s:.0f} s ago; {mode}")
    problem = str(value(slot, "MemwatchProblem") or "")
    for message in reported:
        problem = problem.replace(message, "").strip("; ")
    if problem:
        yield Finding(WARNING, f"the hook reports: {problem}")


def _version(slot: Ad) -> Iterator[Finding]:
    version = versions.parse(str(value(slot, "CondorVersion")))
    known = f"HTCondor {'.'.join(map(str, version))} has a known update fault"
    if versions.has_fault(version, versions.NO_PUSH):
        # If that tool fails, the hook reports it.
        yield Finding(OK, f"{known}: it ignores a cron push, so condor_update_machine_ad is used")
    elif versions.has_fault(version, versions.LAGGING_START):
        lag = "START can lag the hook by UPDATE_INTERVAL, which the gate lowers to 30 s"
        yield Finding(WARNING, f"{known}: {lag}", "upgrade HTCondor")


def _pressure(slot: Ad) -> Iterator[Finding]:
    """This is no warning, since it is the default on many nodes, and the rest of the gate works."""
    reader = Reader(Kernel())
    host.read_pressure(reader)
    if value(slot, "MemoryPressureFull") is None and any(f.is_absence for f in reader.faults):
        yield Finding(
            OK,
            "the kernel has no pressure figures, so thrashing alone does not close the gate",
            "boot with psi=1, which RHEL's kernels need: grubby --update-kernel=ALL --args=psi=1",
        )


def _job_usage(config: Config, chosen: Settings) -> Iterator[Finding]:
    if config.uses_htcondors_pss and config.base_cgroup:
        yield Finding(
            WARNING,
            "USE_PSS does nothing where jobs are tracked by cgroups, and BASE_CGROUP is set",
            "remove USE_PSS, and run `condor_memwatch install --pss`",
        )
    if chosen.pss:
        yield from _pss_helper(config)


def _pss_helper(config: Config) -> Iterator[Finding]:
    processes = [each.info for each in psutil.process_iter(["name", "cmdline", "uids"])]
    words = (word for process in processes for word in process["cmdline"] or ())
    if any(word.endswith("/memwatch_pss") for word in words):
        return
    # A pilot's helper gets no privilege, and so is never refused.
    masters = (p["uids"] for p in processes if p["name"] == "condor_master" and p["uids"])
    is_roots = any(uids.real == 0 for uids in masters)
    if is_roots and (obstacle := local.pss_obstacle(config.python, Path(config.hooks_folder))):
        fix = "let only root change that; condor_master tries again by itself, within an hour"
        yield Finding(WARNING, f"MEMWATCH_PSS is refused: {obstacle}", fix)
    else:
        fix = "run condor_reconfig, and see MasterLog; a later DAEMON_LIST must keep $(DAEMON_LIST)"
        yield Finding(WARNING, "the PSS helper is not running", fix)
