"""What the flags of `install` chose. That has a file of its own, since a package owns the others.

Each choice is written as a default, so that the admin's own setting wins in any file.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from . import settings
from .errors import MemwatchError

FILE = "98-memwatch-install.conf"
PSS = "MEMWATCH_PSS"
_ONLY, _SHED = "MEMWATCH_PUBLISH_ONLY", "MEMWATCH_SHED"
# The stages of a rollout, each named as its flag is.
STAGES = {
    "publish-only": {_ONLY: "true"},
    "gate": {},
    "shed-dry-run": {_SHED: "dry_run"},  # a default cannot hold a minus sign
    "shed": {_SHED: "true"},
}
# packaging/keep-settings writes this line too.
_HEADING = "# condor-memwatch: what `condor_memwatch install` was asked for, in format 1.\n"
CHOICE = re.compile(r"(?m)^(MEMWATCH_\w+) = \$\(\1:(\w+)\)$")
_SETTING = re.compile(rf"(?im)^[ \t]*(?:STARTD\.)?({_ONLY}|{_SHED}|{PSS})[ \t]*=[ \t]*(\S.*)$")
# HTCondor's default LOCAL_CONFIG_DIR_EXCLUDE_REGEXP.
_NOT_CONFIG = re.compile(r"^[.#]|(~|\.(rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved))$")


def text(chosen: Mapping[str, str]) -> str:
    return _HEADING + "".join(f"{macro} = $({macro}:{chosen[macro]})\n" for macro in sorted(chosen))


def at_stage(chosen: Mapping[str, str], stage: str) -> dict[str, str]:
    others = {macro: value for macro, value in chosen.items() if macro not in (_ONLY, _SHED)}
    return others | STAGES[stage]


def config_files(folder: Path) -> dict[Path, str]:
    """Those that HTCondor reads, in its order, with their text."""
    return {
        path: path.read_text(encoding="utf-8-sig", errors="replace")
        for path in sorted(folder.iterdir())
        if path.is_file() and os.access(path, os.R_OK) and not _NOT_CONFIG.search(path.name)
    }


def _own_settings(folder: Path) -> dict[str, tuple[str, Path]]:
    """By macro, the last value that the admin gave it, and where."""
    return {
        found[1].upper(): (found[2].strip(), path)
        for path, content in config_files(folder).items()
        for found in _SETTING.finditer(content)
        if not CHOICE.match(found[0])
    }


def in_effect(folder: Path, chosen: Mapping[str, str]) -> settings.Settings:
    own = {macro: value for macro, (value, _) in _own_settings(folder).items()}
    return settings.parse({**chosen, **own})[0]


def require_effect(folder: Path, stage: str) -> None:
    """Refuses a stage that one of the admin's settings would override."""
    wanted, _ = settings.parse(STAGES[stage])
    for macro, (value, path) in _own_settings(folder).items():
        got, _ = settings.parse({**STAGES[stage], macro: value})
        if got.mode != wanted.mode or (macro in STAGES[stage] and got != wanted):
            raise MemwatchError(
                f"{macro} = {value} in {path} would override --{stage}; remove that line"
            )
