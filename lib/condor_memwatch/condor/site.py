"""What a site's config means for the plugin: where jobs run, and whether it has lost the gate."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..sense.cgroup import Placement
from ..settings import Settings
from . import versions

GATE_MARK = "memwatchwithheld"  # in every START that has the gate, once in lower case
_CGROUPS_BESIDE_DAEMONS = (23, 8, 1)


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
    return [
        name
        for name, text in macros.items()
        if re.fullmatch(r"(STARTD\.|SLOT_TYPE_\d+_)?START", name)
        and not (name == "START" and "STARTD.START" in macros)
        and text
        and GATE_MARK not in text.lower()
    ]


def problems(macros: Mapping[str, str], settings: Settings) -> list[str]:
    """Ways in which the config has turned part of the plugin off."""
    found = []
    if not settings.publish_only:
        found = [f"{name} drops the gate" for name in starts_without_gate(macros)]
    # Release 1.0's config has no list of files, and may add nothing to STARTD_ATTRS.
    if "_MEMWATCH_FILES" in macros and "MemoryHeadroom" not in macros.get("STARTD_ATTRS", ""):
        found.append("STARTD_ATTRS is overwritten, which drops MemoryHeadroom and the gate")
    return found
