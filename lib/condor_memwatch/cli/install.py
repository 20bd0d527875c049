from __future__ import annotations

import argparse
import os
import re
from pathlib import Path

from .. import installation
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
    for warning in installation.install(folder, options.pss):
        warn(f"warning: {warning}")
    say(f"Installed in {folder}{', with PSS' if installation.has_pss(folder) else ''}.")
    say(f"Settings: {folder / installation.SETTINGS}")
    say("Next: run `condor_reconfig`, then `condor_memwatch check`.")
    return 0
