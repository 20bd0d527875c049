from __future__ import annotations

import argparse
import os
import re
from pathlib import Path

from .. import choices, installation
from ..condor.tools import Startd
from ..errors import MemwatchError
from .terminal import say, warn


def config_folders(options: argparse.Namespace) -> list[Path]:
    if options.config_dir:
        return [Path(os.path.abspath(os.path.expanduser(options.config_dir)))]
    try:
        names = re.findall(r"[^,\s]+", Startd().macros().get("LOCAL_CONFIG_DIR", ""))
    except MemwatchError:
        names = []
    if not names:
        raise MemwatchError("HTCondor names no config folder here; give --config-dir")
    return [Path(name) for name in names]


def run(options: argparse.Namespace) -> int:
    folder = config_folders(options)[-1]
    before = installation.inodes(folder)
    stage = vars(options).get("stage")  # a script of release 1.0 passes none
    for warning in installation.install(folder, options.pss, stage):
        warn(f"warning: {warning}")
    chosen = choices.in_effect(folder, installation.chosen_in(folder))
    mode = chosen.mode + ", with PSS" * chosen.pss
    mode += ", with shedding as a dry run" * (chosen.shed != "false" and not chosen.sheds)
    if installation.inodes(folder) == before:
        say(f"Installed in {folder}, unchanged. Mode: {mode}.")
        return 0
    say(f"Installed in {folder}. Mode: {mode}.")
    say(f"Settings: {folder / installation.SETTINGS}")
    say("Next: run `condor_reconfig`, then `condor_memwatch check`.")
    if chosen.publish_only:
        say("Later, `condor_memwatch install --gate` turns the gate on.")
    return 0
