"""Is the plugin working on this node, and if not, what should change?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from ..agent.config import MAIN_FILE, Config
from ..agent.settings import Settings
from ..errors import MemwatchError
from ..linux.kernel import Kernel
from . import local, this_node
from .findings import CRITICAL, UNKNOWN, WARNING, WORST_FIRST, Finding
from .local import TOOLS, defined_at


def findings(timeout_s: float) -> list[Finding]:
    """All that is found on this node, worst first."""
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
    lost = list(_overwritten_lists(config, chosen))
    found = [*lost, *_hook(config), *_job_usage(config, chosen)]
    if chosen.sheds and config.can_shed:
        found += _lost_shedding(config)
    found += [Finding(WARNING, bad, "correct it, then run condor_reconfig") for bad in bad_settings]
    wants_gate = not (chosen.publish_only or lost)
    try:
        from . import check_startd  # Only this part needs the bindings, which may be too old.
    except MemwatchError as error:
        found.append(Finding(UNKNOWN, f"cannot ask the startd: {error}"))
    else:
        found += check_startd.findings(config, chosen, bad_settings, wants_gate, timeout_s)
    return sorted(found, key=lambda finding: WORST_FIRST.index(finding.level))


def _hook(config: Config) -> Iterator[Finding]:
    if obstacle := local.hook_obstacle(config.python, Path(config.hooks_folder)):
        yield Finding(CRITICAL, obstacle, "make it readable to all, or install it again under /opt")


def _overwritten_lists(config: Config, chosen: Settings) -> Iterator[Finding]:
    for name in config.overwritten_lists(chosen):
        loss = "the hook or the gate" if "CRON" in name else "the gate"
        message = f"{name} is overwritten at {defined_at(TOOLS, name)}, which drops {loss}"
        macro = _without_prefix(name)
        yield Finding(CRITICAL, message, f"write `{macro} = $({macro}) ...` there")


def _without_prefix(macro: str) -> str:
    return re.sub(r"^(STARTD\.|SLOT_TYPE_\d+_)", "", macro)


def _lost_shedding(config: Config) -> Iterator[Finding]:
    for name in config.policies_without_shedding():
        fix = f"set {_without_prefix(name)} alone, in a file that is read before {MAIN_FILE}"
        yield Finding(CRITICAL, f"{name} at {defined_at(TOOLS, name)} drops shedding", fix)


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
