"""What the flags of `install` chose. That has a file of its own, since a package owns the others.

Each choice is written as a default, so that the admin's own setting wins in any file.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..agent import settings
from ..agent.config import MAIN_FILE, Config
from ..agent.settings import Settings
from ..agent.tools import Tools
from ..errors import MemwatchError
from .local import TEMPLATES, TOOLS, defined_at

FILE = "98-memwatch-install.conf"
PSS = "MEMWATCH_PSS"
_ONLY, _SHED, _LEND = "MEMWATCH_PUBLISH_ONLY", "MEMWATCH_SHED", "MEMWATCH_LEND"
# These are the stages of a rollout, each named as its flag is. A default cannot have a minus sign.
STAGES = {
    "publish-only": {_ONLY: "true"},
    "gate": {},
    "shed-dry-run": {_SHED: "dry_run"},
    "shed": {_SHED: "true"},
    "lend-dry-run": {_LEND: "dry_run"},
    "lend": {_SHED: "true", _LEND: "true"},
}
# packaging/keep-settings writes this line too.
_HEADING = "# condor-memwatch: what `condor_memwatch install` was asked for, in format 1.\n"
CHOICE = re.compile(r"(?m)^(MEMWATCH_\w+) = \$\(\1:(\w+)\)$")


def text(chosen: Mapping[str, str]) -> str:
    return _HEADING + "".join(f"{macro} = $({macro}:{chosen[macro]})\n" for macro in sorted(chosen))


def _decided_by(stage: str) -> tuple[str, ...]:
    """The macros that a stage is about. Lending's dry run works beside any choice of the others."""
    return (_LEND,) if stage == "lend-dry-run" else (_ONLY, _SHED, _LEND)


def at_stage(chosen: Mapping[str, str], stage: str) -> dict[str, str]:
    others = {macro: value for macro, value in chosen.items() if macro not in _decided_by(stage)}
    return others | STAGES[stage]


def can_ask_htcondor() -> bool:
    return shutil.which("condor_config_val") is not None


def offers_more_than_ram(folder: Path) -> bool:
    """Whether the config sets MEMORY above what HTCondor detects."""
    if not can_ask_htcondor():
        return False
    with _trial(folder, {}) as (tools, _):
        return Config.read(tools).offers_more_than_ram


def in_effect(folder: Path, chosen: Mapping[str, str]) -> Settings:
    """The settings that HTCondor would read with these choices, or without it the choices alone."""
    if not can_ask_htcondor():
        return _as_settings(chosen)
    with _trial(folder, chosen) as (tools, _):
        return Config.read(tools).settings()[0]


def _as_settings(chosen: Mapping[str, str]) -> Settings:
    """What the config would make of these choices, which are in our own few words."""
    as_read = {f"_{macro}_TEXT": word for macro, word in chosen.items()}
    return settings.parse({**chosen, **as_read})[0]


def require_effect(folder: Path, stage: str, got: Settings) -> None:
    """Refuses a stage that one of the admin's settings overrides."""
    wanted = _as_settings(STAGES[stage])
    # A dry run of the admin's own does no harm to a stage that says nothing of that feature.
    is_overridden = {
        _ONLY: got.publish_only != wanted.publish_only,
        _SHED: got.shed != wanted.shed and (got.sheds or _SHED in STAGES[stage]),
        _LEND: got.lend != wanted.lend and (got.mode == "lend" or _LEND in STAGES[stage]),
    }
    if not (macro := next(filter(is_overridden.get, _decided_by(stage)), None)):
        return
    with _trial(folder, {}) as (tools, copy):
        value = Config.read(tools).text_of(macro)
        place = defined_at(tools, macro).replace(str(copy), str(folder))
    raise MemwatchError(f"{macro} = {value} in {place} would override --{stage}; remove that line")


def overwritten_lists(folder: Path, chosen: Settings) -> list[tuple[str, str]]:
    """Each macro that drops part of what is installed in the folder, and where it is set."""
    with _trial(folder, {}) as (tools, copy):
        names = Config.read(tools).overwritten_lists(chosen)
        return [(name, defined_at(tools, name).replace(str(copy), str(folder))) for name in names]


@contextlib.contextmanager
def _trial(folder: Path, chosen: Mapping[str, str]) -> Iterator[tuple[Tools, Path]]:
    """Tools that read a copy of the folder, which has these choices, in place of the folder."""
    with tempfile.TemporaryDirectory() as scratch:
        copy, top_file = Path(scratch, "config.d"), Path(scratch, "condor_config")
        copy.mkdir()
        for path in folder.iterdir():
            if path.name not in (FILE, MAIN_FILE) and os.access(path, os.R_OK):
                (copy / path.name).symlink_to(path)
        (copy / FILE).write_text(text(chosen))
        # The shipped main file reads the settings. The installed one may hold some of the admin's.
        mains = (path for path in (folder / MAIN_FILE, TEMPLATES / MAIN_FILE) if path.is_file())
        (copy / MAIN_FILE).write_bytes(b"\n".join(path.read_bytes() for path in mains))
        top_file.write_text(_top_config(folder, copy))
        yield TOOLS._replace(environment={**os.environ, "CONDOR_CONFIG": str(top_file)}), copy


def _top_config(folder: Path, copy: Path) -> str:
    """A folder that is not part of this host's config, such as a pilot's, is read by itself."""
    with contextlib.suppress(MemwatchError):  # This host may have no config of its own.
        folders = Config.read(TOOLS).config_folders
        names = [
            str(copy) if Path(name).resolve() == folder.resolve() else name for name in folders
        ]
        dump = TOOLS.config_val("-dump", "LOCAL_CONFIG_DIR")
        if names != folders and (top := re.search(r"Contributing configuration.*\n#\t(.*)", dump)):
            return (
                f"CONFIG_ROOT = {os.path.dirname(top[1])}\ninclude : {top[1]}\n"
                f"LOCAL_CONFIG_DIR = {', '.join(names)}\n"
            )
    return f"LOCAL_CONFIG_DIR = {copy}\n"
