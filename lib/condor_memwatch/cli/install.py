"""`condor_memwatch install`, `uninstall` and `end-loans`."""

from __future__ import annotations

import argparse
import contextlib
import os
from pathlib import Path

from ..admin import installation, recall
from ..admin.local import TOOLS
from ..agent.config import MAIN_FILE, Config
from ..errors import MemwatchError
from ..text import count
from .terminal import say, warn


def install(options: argparse.Namespace) -> int:
    folder = _config_folders(options)[-1]
    settings, has_changed, warnings = installation.install(folder, options.pss, options.stage)
    for warning in warnings:
        warn(f"warning: {warning}")
    mode = settings.mode
    if settings.pss:
        mode += ", with PSS"
    if settings.shed != "false" and not settings.sheds:
        mode += ", with shedding as a dry run"
    if settings.lend == "dry-run":
        mode += ", with lending as a dry run"
    if not has_changed:
        say(f"Installed in {folder}, unchanged. Mode: {mode}.")
        return 0
    say(f"Installed in {folder}. Mode: {mode}.")
    say(f"Settings: {folder / installation.SETTINGS}")
    say("Next: run `condor_reconfig`, then `condor_memwatch check`.")
    if settings.publish_only:
        say("Later, `condor_memwatch install --gate` turns the gate on.")
    if settings.lend == "dry-run":
        say("In a few days, `condor_memwatch incidents -global` says what lending would gain.")
    return 0


def uninstall(options: argparse.Namespace) -> int:
    folders = _config_folders(options)
    ours = [folder for folder in folders if (folder / MAIN_FILE).exists()]
    for folder in ours or folders[-1:]:
        notes = installation.uninstall(folder)
        say(f"Removed from {folder}." if ours else f"Not installed in {folder}.")
        for note in notes:
            say(f"Note: {note}.")
    if ours:
        say("Next: run `condor_reconfig`.")
    return 0


def end_loans(_: argparse.Namespace) -> int:
    gone = recall.end_loans(Config.read(TOOLS))
    say(f"{count(gone, 'borrower')} went back to the queue. Nothing is lent until a reconfig.")
    return 0


def _config_folders(options: argparse.Namespace) -> list[Path]:
    if options.config_dir:
        return [Path(os.path.abspath(os.path.expanduser(options.config_dir)))]
    with contextlib.suppress(MemwatchError):
        if names := Config.read(TOOLS).config_folders:
            return [Path(name) for name in names]
    raise MemwatchError("HTCondor names no config folder here; give --config-dir")
