"""Times, as admins type and read them. All are in local time, unless they name a zone."""

from __future__ import annotations

import contextlib
import datetime
import math
import re
import time

from ..errors import MemwatchError

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LATEST = 1e11  # This is in the year 5138.
_AGO = re.compile(
    r"-?([0-9]{1,9}(?:\.[0-9]+)?) *(s|m|h|d|w|(?:sec|second|min|minute|hour|day|week)s?)(?: ago)?"
)
_DAY = re.compile(r"today|yesterday|[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{8}")
_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
_ON_A_DAY = re.compile(r"(today|yesterday)? *(?:([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?)?")


def period(since: str | None, until: str | None, now: float) -> tuple[float, float]:
    """A time of day alone is its last occurrence; for `until`, the first after `since`.

    A day or a month alone is included whole.
    """
    start = -float("inf") if since is None else _parse(since, now)
    if until is None:
        return start, float("inf")
    end = _parse(until, now)
    if since is not None and re.fullmatch(r"[0-9:]*:[0-9]+", until.strip()):
        next_day = datetime.datetime.fromtimestamp(start) + datetime.timedelta(days=1, seconds=-1)
        end = _parse(until, next_day.timestamp())
    elif _DAY.fullmatch(until.strip().lower()):
        next_day = datetime.datetime.fromtimestamp(end) + datetime.timedelta(days=1)
        end = math.nextafter(next_day.timestamp(), 0)
    elif _MONTH.fullmatch(until.strip()):
        next_month = datetime.datetime.fromtimestamp(end) + datetime.timedelta(days=31)
        end = math.nextafter(next_month.replace(day=1).timestamp(), 0)
    if end < start:
        raise MemwatchError(f"--until {until} is before --since {since}")
    return start, end


def _parse(typed: str, now: float) -> float:
    """The time that the text means, kept within the years in which a calendar can reckon."""
    return min(max(_moment(typed, now), 0), _LATEST)


def _moment(typed: str, now: float) -> float:
    text = typed.strip().lower()
    if text == "now":
        return now
    if ago := _AGO.fullmatch(text):
        return now - float(ago[1]) * _UNITS_S[ago[2][0]]
    if re.fullmatch(r"@?(0|[0-9]{9,10})(\.[0-9]+)?", text):
        return float(text.lstrip("@"))
    with contextlib.suppress(ValueError, OverflowError):
        if text and (found := _ON_A_DAY.fullmatch(text)):
            clock = datetime.time(*(int(part or 0) for part in found.groups()[1:]))  # type: ignore[arg-type]
            moment = datetime.datetime.combine(datetime.date.fromtimestamp(now), clock)
            is_yesterday = found[1] == "yesterday" or (not found[1] and moment.timestamp() > now)
            return (moment - datetime.timedelta(days=is_yesterday)).timestamp()
        if _MONTH.fullmatch(text):
            text += "-01"
        return datetime.datetime.fromisoformat(text.upper().replace("Z", "+00:00")).timestamp()
    raise MemwatchError(f"{typed!r} is not a time, such as 03:00, 2026-03-01 03:00, 2026-03 or 2h")


def shown(moment: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(form, time.localtime(moment))


def unit_for(seconds: float) -> tuple[str, int]:
    """The unit that suits this time, and its length."""
    units = (("days", 86400, 2), ("h", 3600, 1), ("min", 60, 2))
    return next(((unit, s) for unit, s, least in units if seconds >= least * s), ("s", 1))


def duration(seconds: float) -> str:
    unit, unit_s = unit_for(seconds)
    figure = max(seconds, 0) / unit_s
    return f"{round(figure, 1 if unit_s >= 3600 and figure < 10 else 0):g} {unit}"
