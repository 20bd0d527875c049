"""Runs HTCondor's own tools. Its Python bindings are too large for the hook."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

from ..errors import MemwatchError, MemwatchTimeout

EXECUTE_FOLDERS = "(SLOT[0-9]+_)?EXECUTE"
# A macro is `NAME = value`, which may expand to several lines; or `NAME @=tag`, up to `@tag`.
_MACRO = re.compile(r"(?ms)^([\w.]+) (?:=(.*?)(?=^[\w.]+ (?:=\s|@=)|^#|\Z)|@=(\w+)\n(.*?)^\s*@\3$)")


class Tools(NamedTuple):
    folder: str = ""  # With none, the tools are found on PATH.
    # On a node that thrashes, a tool can take minutes. To start it afresh would only add to that.
    timeout_s: int = 300
    environment: Mapping[str, str] | None = None

    def run(self, tool: str, *arguments: str, stdin: str = "") -> str:
        try:
            done = subprocess.run(
                [os.path.join(self.folder, tool), *arguments],
                input=stdin,
                capture_output=True,
                timeout=self.timeout_s,
                env=self.environment,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise MemwatchError(f"cannot run {tool}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise MemwatchTimeout(f"{tool} gave no answer in {self.timeout_s} s") from None
        if done.returncode:
            raise MemwatchError(f"{tool} failed: {' '.join(done.stderr.split())[:160]}")
        return done.stdout

    def config_val(self, *arguments: str) -> str:
        return self.run("condor_config_val", "-subsystem", "STARTD", *arguments)

    def macros(self, names: str) -> dict[str, str]:
        """The macros whose names match this pattern, as the startd sees them, in upper case."""
        dump = self.config_val("-expand", "-dump", f"^(START(D|ER)[.])?({names})$")
        found = {n.upper(): (line or lines).strip() for n, line, _, lines in _MACRO.findall(dump)}
        for name in [name for name in found if name.startswith("STARTD.")]:
            found[name.removeprefix("STARTD.")] = found[name]
        return found


def execute_folders(macros: Mapping[str, str]) -> list[str]:
    """Those in which the starters make their jobs' sandboxes."""
    names = sorted(name for name in macros if re.fullmatch(EXECUTE_FOLDERS, name))
    return list(dict.fromkeys(macros[name] for name in names if macros[name]))
