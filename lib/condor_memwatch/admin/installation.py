"""Writes and removes the drop-in files."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..agent.config import MAIN_FILE, PARTS, Config
from ..agent.settings import PREFIX, Settings
from ..errors import MemwatchError
from ..files import write_atomically
from . import choices, local, recall
from .local import PACKAGE, TEMPLATES, TOOLS

SETTINGS = "99-memwatch.conf"

HOOKS = (PACKAGE / "hooks").resolve()
_OVERCOMMIT_STAYS = (
    "without lending, a MEMORY above the RAM is a fixed overcommit: "
    "take that line out, and restart the startd"
)


class Installed(NamedTuple):
    settings: Settings  # Those that HTCondor will read.
    has_changed: bool
    warnings: list[str]


def install(folder: Path, pss: bool, stage: str | None) -> Installed:
    """Writes the files. What an earlier install chose stands, unless it is chosen anew."""
    _require_writable(folder)
    main_text = _main_text()
    chosen = chosen_in(folder) | ({choices.PSS: "true"} if pss else {})
    if stage:
        chosen = choices.at_stage(chosen, stage)
    in_effect = choices.in_effect(folder, chosen)
    if stage:
        choices.require_effect(folder, stage, in_effect)
    if in_effect.pss and os.geteuid() == 0 and (why := local.pss_obstacle(sys.executable, HOOKS)):
        raise MemwatchError(why)

    warnings = [] if in_effect.mode == "lend" else list(_stop_lending(folder))
    before = _inodes(folder)
    _keep_settings(folder, create=True)
    # The choices come first, so that a reconfig meanwhile never finds a gate that is not wanted.
    if chosen:
        _write(folder / choices.FILE, choices.text(chosen))
    else:
        (folder / choices.FILE).unlink(missing_ok=True)
    # The parts do nothing without the main file, so that one is written last and removed first.
    for name in PARTS:
        _write(folder / name, _read(TEMPLATES / name))
    _write(folder / MAIN_FILE, main_text)
    warnings += _warnings(folder, in_effect)
    return Installed(in_effect, _inodes(folder) != before, warnings)


def is_lending(folder: Path) -> bool:
    """Whether lending is on. A config that HTCondor cannot read must not prevent a removal."""
    with contextlib.suppress(MemwatchError):
        is_installed = (folder / MAIN_FILE).exists()
        return is_installed and choices.in_effect(folder, chosen_in(folder)).lends
    return False


def _stop_lending(folder: Path) -> Iterator[str]:
    """Ends the loans, if the folder is this host's own. Gives a note for whatever is left."""
    with contextlib.suppress(MemwatchError):  # This host may have no HTCondor.
        config = Config.read(TOOLS)
        # The startd may still lend by an earlier config, so it is asked whatever the files say.
        if folder.resolve() in (Path(name).resolve() for name in config.config_folders):
            try:
                recall.end_loans(config)
            except MemwatchError as error:
                yield str(error)
        if is_lending(folder) and choices.offers_more_than_ram(folder):
            yield _OVERCOMMIT_STAYS


def _main_text() -> str:
    text = _read(TEMPLATES / MAIN_FILE)
    for name, place in {"PYTHON": sys.executable, "HOOKS": str(HOOKS)}.items():
        if re.search(r"""["'$]""", place) or not place.isprintable():
            raise MemwatchError(f"HTCondor's config cannot hold a quote or $ in a path: {place}")
        default = re.findall(rf"(?m)^MEMWATCH_{name} = .*$", text)[0]
        text = text.replace(default, f"MEMWATCH_{name} = {place}")
    return text


def _warnings(folder: Path, in_effect: Settings) -> Iterator[str]:
    obstacle = local.hook_obstacle(sys.executable, HOOKS)
    closed = _closed_to_others(Path(sys.executable).resolve()) or _closed_to_others(HOOKS)
    if closed and not (obstacle or local.condor_account()):
        obstacle = f"user condor cannot run the hook, unless it may read {closed}"
    if obstacle:
        yield f"{obstacle}. Until that is put right, the gate stays open"
    if not choices.can_ask_htcondor():
        yield "condor_config_val is not on PATH, so the mode leaves out any settings of your own"
    else:
        for name, place in choices.overwritten_lists(folder, in_effect):
            yield f"{name} is overwritten at {place}; `condor_memwatch check` says what to do"


def chosen_in(folder: Path) -> dict[str, str]:
    """The stored choices. Release 1.0 stored that of PSS in the main file."""
    paths = (folder / MAIN_FILE, folder / choices.FILE)
    return dict(choices.CHOICE.findall("\n".join(_read(path) for path in paths if path.exists())))


def _inodes(folder: Path) -> dict[str, int]:
    """Our files' inodes. Each is written by replacing it, so these show any change."""
    names = (choices.FILE, SETTINGS, MAIN_FILE, *PARTS)
    return {name: (folder / name).stat().st_ino for name in names if (folder / name).exists()}


def uninstall(folder: Path) -> list[str]:
    """Removes the files, and returns a note for each thing that is left."""
    _require_writable(folder)
    notes = list(_stop_lending(folder))
    _keep_settings(folder, create=False)
    for name in (MAIN_FILE, *PARTS, choices.FILE):
        (folder / name).unlink(missing_ok=True)
    if (folder / SETTINGS).exists():
        if _read(folder / SETTINGS) == _read(TEMPLATES / SETTINGS):
            (folder / SETTINGS).unlink()
        else:
            notes.append(f"kept {folder / SETTINGS}, which may hold your settings")
    return notes


def _closed_to_others(path: Path) -> Path | None:
    for part in (*reversed(path.parents), path):
        needed = stat.S_IXOTH if part.is_dir() else stat.S_IROTH
        if not (os.access(part, os.F_OK) and part.stat().st_mode & needed):
            return part
    return None


def _require_writable(folder: Path) -> None:
    if not folder.is_dir():
        raise MemwatchError(f"{folder}: no such folder; try `condor_config_val LOCAL_CONFIG_DIR`")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise MemwatchError(f"{folder}: the folder is read-only to this user")


def _keep_settings(folder: Path, create: bool) -> None:
    """Settings that the admin typed into our own files move to theirs."""
    names = "|".join(PREFIX + field for field in Settings._fields)
    ours = (folder / name for name in (MAIN_FILE, *PARTS))
    text = "\n".join(_read(path) for path in ours if path.exists())
    typed = re.findall(rf"(?im)^[ \t]*((?:{names})[ \t]*=.*)$", text)
    moved = "".join(f"\n{line}\n" for line in typed if not choices.CHOICE.match(line))
    exists = (folder / SETTINGS).exists()
    if moved or (create and not exists):
        _write(folder / SETTINGS, _read((folder if exists else TEMPLATES) / SETTINGS) + moved)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="surrogateescape")


def _write(path: Path, text: str) -> None:
    try:
        if path.is_file() and path.stat().st_mode & stat.S_IROTH and _read(path) == text:
            return
        write_atomically(str(path), text)
    except OSError as error:
        raise MemwatchError(f"cannot write {path}: {error.strerror}") from None
