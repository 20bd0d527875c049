"""Is the plugin working on this node, and if not, what should change?"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from .. import installation
from ..condor import site, tools, versions
from ..condor.ads import Ad, number, value
from ..condor.daemons import Daemons
from ..condor.tools import Startd
from ..errors import MemwatchError
from ..sense import pressure
from ..sense.kernel import Kernel
from ..settings import Settings
from . import offers

OK, WARNING, CRITICAL, UNKNOWN = range(4)  # Nagios exit codes
_MORE_MACROS = "CRON_JOBLIST$|USE_PSS$"


class Finding(NamedTuple):
    level: int
    message: str
    fix: str = ""


def findings(daemons: Daemons) -> list[Finding]:
    """Worst first."""
    startd = Startd()
    macros = {**startd.macros(), **startd.macros(_MORE_MACROS)}
    if "MEMWATCH_HOOKS" not in macros:
        fix = "run `condor_memwatch install`, then condor_reconfig"
        return [Finding(CRITICAL, "the plugin is not in HTCondor's config", fix)]
    chosen, bad_settings = site.read_settings(macros, Kernel())
    if missing := installation.missing_files(macros):
        fix = "run `condor_memwatch install`, or copy all of condor_config.d; then condor_reconfig"
        return [Finding(CRITICAL, f"HTCondor's config lacks {', '.join(missing)}", fix)]
    lost = [] if chosen.publish_only else list(_lost_gates(startd, macros))
    found = [*_hook(startd, macros), *lost, *_job_usage(macros, chosen)]
    found += _lost_shedding(startd, macros) if chosen.sheds and site.can_shed(macros) else ()
    found += [Finding(WARNING, bad, "correct it, then run condor_reconfig") for bad in bad_settings]
    try:
        slots = daemons.startd_slots(tools.address(macros))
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


def _hook(startd: Startd, macros: Mapping[str, str]) -> Iterator[Finding]:
    if "MEMWATCH" not in re.split(r"[\s,]+", macros.get("STARTD_CRON_JOBLIST", "").upper()):
        name = "STARTD." * ("STARTD.STARTD_CRON_JOBLIST" in macros) + "STARTD_CRON_JOBLIST"
        yield Finding(
            CRITICAL,
            f"{name} is overwritten at {startd.defined_at(name)}, so the hook does not run",
            "write `STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) ...` there",
        )
    python, hooks = macros.get("MEMWATCH_PYTHON", ""), Path(macros["MEMWATCH_HOOKS"])
    if obstacle := installation.hook_obstacle(python, hooks):
        yield Finding(CRITICAL, obstacle, "make it readable to all, or install it again under /opt")


def _lost_gates(startd: Startd, macros: Mapping[str, str]) -> Iterator[Finding]:
    for name in site.starts_without_gate(macros):
        fix = {
            "START": f"move that into a file that is read before {installation.MACHINERY}",
            "STARTD.START": "set START instead",
        }.get(name, f"write `{name} = $(START) && (...)`")
        yield Finding(CRITICAL, f"{name} at {startd.defined_at(name)} drops the gate", fix)


def _lost_shedding(startd: Startd, macros: Mapping[str, str]) -> Iterator[Finding]:
    for name in site.policies_without_shedding(macros):
        policy = re.sub(r"^(STARTD\.|SLOT_TYPE_\d+_)", "", name)
        fix = f"set {policy} alone, in a file that is read before {installation.MACHINERY}"
        yield Finding(CRITICAL, f"{name} at {startd.defined_at(name)} drops shedding", fix)


def _running_gate(slots: list[Ad]) -> Iterator[Finding]:
    for slot in slots:
        name = value(slot, "Name")
        if value(slot, "Draining"):  # condor_drain brings its own START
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
        mode += ", and so is shedding" * chosen.sheds
        yield Finding(OK, f"{available} MiB available, sampled {age_s:.0f} s ago; {mode}")
    problem = str(value(slot, "MemwatchProblem") or "")
    for message in reported:
        problem = problem.replace(message, "").strip("; ")
    if problem:
        yield Finding(WARNING, f"the hook reports: {problem}")


def _version(slot: Ad) -> Iterator[Finding]:
    version = versions.parse_version(str(value(slot, "CondorVersion")))
    known = f"HTCondor {'.'.join(map(str, version))} has a known update fault"
    if versions.has_fault(version, versions.NO_PUSH):
        # If that tool fails, the hook reports it.
        yield Finding(OK, f"{known}: it ignores a cron push, so condor_update_machine_ad is used")
    elif versions.has_fault(version, versions.LAGGING_START):
        lag = "START can lag the hook by UPDATE_INTERVAL, which the gate lowers to 30 s"
        yield Finding(WARNING, f"{known}: {lag}", "upgrade HTCondor")


def _pressure(slot: Ad) -> Iterator[Finding]:
    """This is no warning, since it is the default on many nodes, and the rest of the gate works."""
    _, faults = pressure.measure(Kernel(), pressure.HOST_PATH)
    if value(slot, "MemoryPressureFull") is None and any(fault.is_absence for fault in faults):
        yield Finding(
            OK,
            "the kernel has no pressure figures, so thrashing alone does not close the gate",
            "boot with psi=1, which RHEL's kernels need: grubby --update-kernel=ALL --args=psi=1",
        )


def _job_usage(macros: Mapping[str, str], chosen: Settings) -> Iterator[Finding]:
    use_pss = site.for_starter(macros, "USE_PSS").lower() in ("true", "yes", "1")
    if use_pss and site.for_starter(macros, "BASE_CGROUP"):
        yield Finding(
            WARNING,
            "USE_PSS does nothing where jobs are tracked by cgroups, and BASE_CGROUP is set",
            "remove USE_PSS, and run `condor_memwatch install --pss`",
        )
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    if chosen.pss and not any(a.endswith("/memwatch_pss") for command in commands for a in command):
        fix = "run condor_reconfig, and see MasterLog; a later DAEMON_LIST must keep $(DAEMON_LIST)"
        yield Finding(WARNING, "the PSS helper is not running", fix)
