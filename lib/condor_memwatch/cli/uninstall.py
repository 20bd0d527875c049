from __future__ import annotations

import argparse

from .. import installation
from .install import config_folders
from .terminal import say


def run(options: argparse.Namespace) -> int:
    folders = config_folders(options)
    ours = [folder for folder in folders if (folder / installation.MACHINERY).exists()]
    for folder in ours or folders[-1:]:
        notes = installation.uninstall(folder)
        say(f"Removed from {folder}." if ours else f"Not installed in {folder}.")
        for note in notes:
            say(f"Note: {note}.")
    if ours:
        say("Next: run `condor_reconfig`.")
    return 0
