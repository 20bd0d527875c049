"""This host's HTCondor, as the commands find it."""

from __future__ import annotations

import os
import pwd
import re
import subprocess
from pathlib import Path

from ..agent.tools import Tools

TOOLS = Tools(timeout_s=60)
PACKAGE = Path(__file__).absolute().parent.parent
TEMPLATES = PACKAGE / "condor_config.d"  # The config files, as they are shipped.


def defined_at(tools: Tools, macro: str) -> str:
    """The file and line that gave the macro its value."""
    match = re.search(r"# at: (.*)", tools.config_val("-verbose", macro))
    return match[1] if match else "the config"


def condor_account() -> pwd.struct_passwd | None:
    """User condor, if there is one and we can act as it."""
    try:
        return pwd.getpwnam("condor") if os.geteuid() == 0 else None
    except KeyError:
        return None


def hook_obstacle(python: str, hooks: Path) -> str | None:
    """Why the hook does not start, as user condor or else as ourselves."""
    complaint = _complaint_of([python, "-I", "-S", str(hooks / "memwatch"), "--version"])
    return complaint and f"user condor cannot run the hook: {complaint}"


def pss_obstacle(python: str, hooks: Path) -> str | None:
    """Why the PSS helper would refuse to run with privilege."""
    return _complaint_of([python, "-I", "-S", str(hooks / "memwatch_pss"), "--check"])


def _complaint_of(command: list[str]) -> str | None:
    """Why the command fails, if it does. Root runs it as user condor, as others may change it."""
    condor = condor_account()
    try:
        done = subprocess.run(
            command,
            user=condor.pw_uid if condor else None,
            group=condor.pw_gid if condor else None,
            extra_groups=os.getgrouplist("condor", condor.pw_gid) if condor else None,
            cwd="/",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TOOLS.timeout_s,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return None
    return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
