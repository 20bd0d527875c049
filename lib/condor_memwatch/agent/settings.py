"""The MEMWATCH_* macros: their defaults, their limits, and how their text is read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

PREFIX = "MEMWATCH_"
MODES = ("publish-only", "gate", "shed", "lend")
_SET_BY_INSTALL = ("MEMWATCH_PYTHON", "MEMWATCH_HOOKS")


class Settings(NamedTuple):
    """The settings. Field `reserve_mib` is macro MEMWATCH_RESERVE_MIB, and so on."""

    publish_only: bool = False
    reserve_mib: int = 256
    allowance_mib: int | None = None
    pressure_percent: int = 20
    oom_hold_s: int = 60
    reopen_s: int = 20
    stale_s: int = 30
    hold_s: int = 600
    startup_wait_s: int = 20
    close_on_silence: bool = False
    use_cgroup_limit: bool = True
    job_interval_s: int = 2
    job_usage: bool | None = None
    pss: bool = False
    textfile: str | None = None
    shed: str = "false"  # It may also be dry-run or true.
    debug: bool = False
    lend: str = "false"  # It has the same three values.
    may_borrow: str | None = None  # Only the startd evaluates this.

    @property
    def sheds(self) -> bool:
        return self.shed == "true" and not self.publish_only

    @property
    def lends(self) -> bool:
        """Whether lending is on. More Memory than RAM is then no ratio to keep."""
        return self.lend == "true" and not self.publish_only

    @property
    def mode(self) -> str:
        if self.sheds:
            return "lend" if self.lends else "shed"
        return "publish-only" if self.publish_only else "gate"

    @property
    def reports_job_usage(self) -> bool:
        return not self.publish_only if self.job_usage is None else self.job_usage

    @property
    def silence_s(self) -> int:
        """How long the hook may be silent before the startd acts on it."""
        return min(self.stale_s, self.hold_s)

    @property
    def heartbeat_s(self) -> float:
        """How often the hook speaks to the startd, even if it has no news."""
        return self.silence_s / 3

    def reserve_of(self, ram_mib: int) -> int:
        """The reserve in MiB. On a very small node, even the default could be most of the RAM."""
        return min(self.reserve_mib, ram_mib // 2)

    def spare_of(self, mib: int, ram_mib: int) -> int:
        """How much of `mib` may go to jobs."""
        return max(mib - self.reserve_of(ram_mib), 0)


_LIMITS = {
    "reserve_mib": (0, 1 << 24),
    "allowance_mib": (0, 1 << 26),
    "pressure_percent": (1, 100),
    "oom_hold_s": (0, 3600),
    "reopen_s": (0, 3600),
    "stale_s": (5, 3600),
    "hold_s": (5, 86400),
    "job_interval_s": (1, 300),
}
# These sizes may also be a share of RAM.
_MOST_PERCENT = {"reserve_mib": 50, "allowance_mib": 100}
# zz-memwatch.conf reads all the other settings but the two texts, and leaves one of these words or
# a number in _MEMWATCH_<setting>_TEXT.
_SWITCH_WORDS = {"true": True, "false": False}
_STAGE_WORDS = {"true": "true", "false": "false", "dry_run": "dry-run"}
_UNITS = {
    "mib": {"": 1, "m": 1, "mb": 1, "mib": 1, "g": 1024, "gb": 1024, "gib": 1024},
    "s": {"": 1, "s": 1},
    "percent": {"": 1, "%": 1},
}


def parse(macros: Mapping[str, str], ram_mib: int | None = None) -> tuple[Settings, list[str]]:
    """The settings, and one message for each macro that was ignored."""
    values: dict[str, Any] = {}
    complaints = []
    for macro, text in sorted(macros.items()):
        if not macro.startswith(PREFIX) or macro in _SET_BY_INSTALL or not text:
            continue
        field = macro[len(PREFIX) :].lower()
        if field not in Settings._fields:
            complaints.append(f"{macro} is not a setting; check its spelling")
            continue
        try:
            if field == "textfile":
                values[field] = _read_path(text)
            elif field == "may_borrow":
                values[field] = text
            elif field in _LIMITS:
                values[field] = _read_number(field, text, ram_mib)
            elif f"_{macro}_TEXT" in macros:  # Otherwise the plugin is not installed.
                values[field] = _as_config_read_it(field, macros[f"_{macro}_TEXT"])
        except ValueError as wanted:
            complaints.append(f"{macro} = {text[:40]} is not {wanted}; using the default")
    return Settings(**values), complaints


def _read_path(text: str) -> str:
    path = text.strip('"')
    if not (path.startswith("/") and path.endswith(".prom")):
        raise ValueError("an absolute path that ends in .prom")
    return path


def _as_config_read_it(field: str, word: str) -> bool | int | str:
    if field == "startup_wait_s":
        if word.isdecimal():
            return int(word)
        wanted = "a number from 0 to 600"
    elif field in ("shed", "lend"):
        if word in _STAGE_WORDS:
            return _STAGE_WORDS[word]
        wanted = "true, false or dry-run"
    else:
        if word in _SWITCH_WORDS:
            return _SWITCH_WORDS[word]
        wanted = "true or false"
    # The config puts the text inside a ClassAd string, so a quote breaks it even in a comment.
    raise ValueError(f"{wanted}, on a line without double quotes")


def _read_number(field: str, text: str, ram_mib: int | None) -> int:
    least, most = _LIMITS[field]
    if field == "reserve_mib" and ram_mib:
        most = ram_mib // 2  # A larger value is in the wrong unit, and would starve the node.
    units = _UNITS[field.rpartition("_")[2]]
    most_percent = _MOST_PERCENT.get(field)
    if match := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *([a-z%]*) *(?:#.*)?", text.lower()):
        amount, unit = float(match[1]), match[2]
        if unit in units and least <= round(amount * units[unit]) <= most:
            return round(amount * units[unit])
        if unit == "%" and most_percent and amount <= most_percent:
            if not ram_mib:
                raise ValueError("usable, since the size of RAM is unknown")
            return int(amount * ram_mib / 100)
    or_share = f", or up to {most_percent}% of RAM" if most_percent else ""
    raise ValueError(f"a number from {least} to {most}{or_share}")
