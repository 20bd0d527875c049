"""What a site's config means for the plugin: where jobs run, and whether it has lost the gate."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..sense.cgroup import Placement
from ..sense.kernel import Kernel
from ..sense.node import NodeSensor
from ..settings import Settings, parse
from . import versions
from .tools import SHEDDING_POLICY

GATE_MARK = "memwatchwithheld"  # in every START that has the gate, once in lower case
_ORDER_MARK = "firstupdatememwatchorder"
_CGROUPS_BESIDE_DAEMONS = (23, 8, 1)


def read_settings(
    macros: Mapping[str, str], kernel: Kernel, placement: Placement | None = None
) -> tuple[Settings, list[str]]:
    """A size may be a share of the node's RAM, and what that is depends on another setting."""
    use_cgroup_limit = parse(macros)[0].use_cgroup_limit
    return parse(macros, NodeSensor(kernel, use_cgroup_limit, placement).read().ram_mib)


def for_starter(macros: Mapping[str, str], name: str) -> str:
    return macros.get(f"STARTER.{name}", macros.get(name, ""))


def execute_folders(macros: Mapping[str, str]) -> list[str]:
    names = (name for name in macros if re.fullmatch(r"(SLOT\d+_)?EXECUTE", name))
    return list(dict.fromkeys(macros[name] for name in sorted(names) if macros[name]))


def placement(macros: Mapping[str, str], is_root: bool) -> Placement | None:
    """Where the starters make their jobs' cgroups. None if jobs stay in the startd's own."""
    base = for_starter(macros, "BASE_CGROUP").strip("/")
    version = versions.parse_version(macros.get("CONDOR_VERSION", ""))
    return Placement(base, version >= _CGROUPS_BESIDE_DAEMONS) if base and is_root else None


def starts_without_gate(macros: Mapping[str, str]) -> list[str]:
    """The macros that give some slot a START of their own."""
    return _lacking(macros, "START", GATE_MARK)


def policies_without_shedding(macros: Mapping[str, str]) -> list[str]:
    return _lacking(macros, SHEDDING_POLICY, _ORDER_MARK)


def _lacking(macros: Mapping[str, str], policy: str, mark: str) -> list[str]:
    return [
        name
        for name, text in macros.items()
        if re.fullmatch(rf"(STARTD\.|SLOT_TYPE_\d+_)?({policy})", name)
        and f"STARTD.{name}" not in macros
        and text
        and mark not in text.lower()
    ]


def can_shed(macros: Mapping[str, str]) -> bool:
    """Whether zz-memwatch.shed.conf has been read, with shedding on."""
    return "_MEMWATCH_TEMPLATE_ORDER" in macros


def problems(macros: Mapping[str, str], settings: Settings) -> list[str]:
    """Ways in which the config has turned part of the plugin off."""
    found = []
    if not settings.publish_only:
        found = [f"{name} drops the gate" for name in starts_without_gate(macros)]
    # Release 1.0's config has no list of files, and may add nothing to STARTD_ATTRS.
    if "_MEMWATCH_FILES" in macros and "MemoryHeadroom" not in macros.get("STARTD_ATTRS", ""):
        found.append("STARTD_ATTRS is overwritten, which drops MemoryHeadroom and the gate")
    if settings.shed == "true" and settings.publish_only:
        found.append("publish-only evicts nothing, so MEMWATCH_SHED = true is a dry run")
    elif settings.sheds and not can_shed(macros):
        found.append("MEMWATCH_SHED is a dry run: set it before zz-memwatch.shed.conf is read")
    elif settings.sheds:
        found += [f"{name} drops shedding" for name in policies_without_shedding(macros)]
    return found
