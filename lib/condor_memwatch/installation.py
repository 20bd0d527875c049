"""Writes and removes the drop-in files."""

from __future__ import annotations

import os
import pwd
import re
import stat
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from . import choices
from .errors import MemwatchError
from .files import write_atomically
from .settings import PREFIX, Settings

SETTINGS = "99-memwatch.conf"
MACHINERY = "zz-memwatch.conf"
# These do nothing without MACHINERY, so that one is written last and removed first.
PARTS = tuple(f"zz-memwatch.{part}.conf" for part in ("gate", "pss", "shed", "usage", "versions"))

_PACKAGE = Path(__file__).absolute().parent
HOOKS = (_PACKAGE / "hooks").resolve()
_TEMPLATES = _PACKAGE / "condor_config.d"


def install(folder: Path, pss: bool, stage: str | None = None) -> list[str]:
    """Returns warnings. What an earlier install chose stands, unless it is chosen anew."""
    _require_writable(folder)
    places = {"PYTHON": sys.executable, "HOOKS": str(HOOKS)}
    for place in places.values():
        if re.search(r"""["'$]""", place) or not place.isprintable():
            raise MemwatchError(f"HTCondor's config cannot hold a quote or $ in a path: {place}")
    chosen = chosen_in(folder) | ({choices.PSS: "true"} if pss else {})
    if stage:
        choices.require_effect(folder, stage)
        chosen = choices.at_stage(chosen, stage)
    if choices.PSS in chosen and os.geteuid() == 0:
        require_root_only(_helper_code())
    machinery = _read(_TEMPLATES / MACHINERY)
    for name, place in places.items():
        default = re.findall(rf"(?m)^MEMWATCH_{name} = .*$", machinery)[0]
        machinery = machinery.replace(default, f"MEMWATCH_{name} = {place}")

    _keep_settings(folder, create=True)
    # This comes first, so that a reconfig meanwhile never finds a gate that was not asked for.
    if chosen:
        _write(folder / choices.FILE, choices.text(chosen))
    else:
        (folder / choices.FILE).unlink(missing_ok=True)
    for name in PARTS:
        _write(folder / name, _read(_TEMPLATES / name))
    _write(folder / MACHINERY, machinery)
    return list(_warnings(folder))


def _warnings(folder: Path) -> Iterator[str]:
    obstacle = hook_obstacle(sys.executable, HOOKS)
    closed = _closed_to_others(Path(sys.executable).resolve()) or _closed_to_others(HOOKS)
    if closed and not (obstacle or _condor_account()):
        obstacle = f"user condor cannot run the hook, unless it may read {closed}"
    if obstacle:
        yield f"{obstacle}. Until that is put right, the gate stays open"
    for path, text in choices.config_files(folder).items():
        is_later = path.name > PARTS[0] and path.name not in PARTS
        if is_later and re.search(r"(?im)^\s*(START\s*=(?!.*\$\(START\))|use\s+POLICY)", text):
            yield f"{path} is read after {MACHINERY}, and may drop the gate from START"


def chosen_in(folder: Path) -> dict[str, str]:
    """Release 1.0 kept its one choice in MACHINERY."""
    paths = (folder / MACHINERY, folder / choices.FILE)
    return dict(choices.CHOICE.findall("\n".join(_read(path) for path in paths if path.exists())))


def has_pss(folder: Path) -> bool:
    return choices.PSS in chosen_in(folder)


def inodes(folder: Path) -> dict[str, int]:
    """Of our files. Each is written by replacing it, so these show whether any has changed."""
    names = (choices.FILE, SETTINGS, MACHINERY, *PARTS)
    return {name: (folder / name).stat().st_ino for name in names if (folder / name).exists()}


def missing_files(macros: Mapping[str, str]) -> list[str]:
    """The parts that HTCondor should have read, and has not. Release 1.0 had no parts."""
    read = macros.get("_MEMWATCH_FILES", "").split()
    return [name for name in PARTS if name not in read] if MACHINERY in read else []


def uninstall(folder: Path) -> list[str]:
    """Returns a note for each file that is left."""
    _require_writable(folder)
    notes = []
    _keep_settings(folder, create=False)
    for name in (MACHINERY, *PARTS, choices.FILE):
        (folder / name).unlink(missing_ok=True)
    if (folder / SETTINGS).exists():
        if _read(folder / SETTINGS) == _read(_TEMPLATES / SETTINGS):
            (folder / SETTINGS).unlink()
        else:
            notes.append(f"kept {folder / SETTINGS}, which holds your settings")
    return notes


def _condor_account() -> pwd.struct_passwd | None:
    """User condor, if there is one and we can act as it."""
    try:
        return pwd.getpwnam("condor") if os.geteuid() == 0 else None
    except KeyError:
        return None


def hook_obstacle(python: str, hooks: Path) -> str | None:
    """Why the hook does not start, as user condor or else as ourselves."""
    condor = _condor_account()
    try:
        done = subprocess.run(
            [python, "-I", "-S", str(hooks / "memwatch"), "--version"],
            user=condor and condor.pw_uid, group=condor and condor.pw_gid,
            extra_groups=condor and os.getgrouplist("condor", condor.pw_gid),
            cwd="/", capture_output=True, text=True, errors="replace", timeout=30, check=False,
        )  # fmt: skip
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"user condor cannot run the hook: {error}"
    complaint = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    return f"user condor cannot run the hook: {complaint}" if done.returncode else None


def _closed_to_others(path: Path) -> Path | None:
    for part in (*reversed(path.parents), path):
        needed = stat.S_IXOTH if part.is_dir() else stat.S_IROTH
        if not (os.access(part, os.F_OK) and part.stat().st_mode & needed):
            return part
    return None


def _helper_code() -> list[Path]:
    """All that the PSS helper runs with privilege: Python, its library, and our own files."""
    python = [Path(sys.executable), Path(sysconfig.get_path("stdlib"))]
    # A venv's pyvenv.cfg says which library its Python loads.
    python += Path(sys.prefix).glob("pyvenv.cfg")
    # A module that is added to one of these folders could be imported in place of ours.
    folders = [_PACKAGE.parent, _PACKAGE, HOOKS.parent]
    return [*python, *folders, HOOKS / "memwatch_pss", *_PACKAGE.rglob("*")]


def require_root_only(paths: Iterable[Path]) -> None:
    """Refuses a path that anyone but root could change or replace."""
    for path in paths:
        for part in (*path.parents, path.resolve(), *path.resolve().parents):
            status = part.stat()
            # With an ACL, the group's bits show the most that any named user may do.
            is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            # Others can add names to a sticky folder, but not replace root's. That is safe above
            # our files, as with /tmp, but not in a folder from which Python imports.
            is_sticky = status.st_mode & stat.S_ISVTX and part != path.resolve()
            if status.st_uid != 0 or (is_shared and not is_sticky):
                raise MemwatchError(
                    f"--pss runs {path} with privilege, but others can change {part}"
                )


def _require_writable(folder: Path) -> None:
    if not folder.is_dir():
        raise MemwatchError(f"{folder}: no such folder; try `condor_config_val LOCAL_CONFIG_DIR`")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise MemwatchError(f"{folder}: the folder is read-only to this user")


def _keep_settings(folder: Path, create: bool) -> None:
    """Settings that the admin typed into our own files move to theirs."""
    names = "|".join(PREFIX + field for field in Settings._fields)
    ours = (folder / name for name in (MACHINERY, *PARTS))
    machinery = "\n".join(_read(path) for path in ours if path.exists())
    typed = re.findall(rf"(?im)^[ \t]*((?:{names})[ \t]*=.*)$", machinery)
    moved = "".join(f"\n{line}\n" for line in typed if not choices.CHOICE.match(line))
    exists = (folder / SETTINGS).exists()
    if moved or (create and not exists):
        _write(folder / SETTINGS, _read((folder if exists else _TEMPLATES) / SETTINGS) + moved)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="surrogateescape")


def _write(path: Path, text: str) -> None:
    try:
        if path.is_file() and path.stat().st_mode & stat.S_IROTH and _read(path) == text:
            return
        write_atomically(str(path), text)
    except OSError as error:
        raise MemwatchError(f"cannot write {path}: {error.strerror}") from None
