"""Queries to the collector, the schedd and the startd. Each failure is one clear line."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import MemwatchError
from .deadline import deadline

with warnings.catch_warnings():  # a machine with only event logs has no config, and needs none
    warnings.simplefilter("ignore")
    import classad2
    import htcondor2 as htcondor2

Ad = Any  # classad2.ClassAd, which has no type information

# HTCondor 23's own bindings raise only built-in exceptions.
FAILURES = (
    getattr(htcondor2, "HTCondorException", OSError),
    getattr(classad2, "ClassAdException", OSError),
    OSError, RuntimeError, SyntaxError, ValueError,
)  # fmt: skip
STATUSES = {1: "idle", 2: "running", 3: "removed", 4: "finished", 5: "held", 6: "running",
            7: "suspended"}  # fmt: skip


class JobId(NamedTuple):
    cluster: int
    proc: int | None

    @staticmethod
    def parse(text: str) -> JobId | None:
        """Takes 12, 12.0, and 012.000.000 as an event log has it."""
        match = re.fullmatch(r"\(?([0-9]{1,10})(?:\.([0-9]{1,10})(?:\.0+)?|\.)?\)?", text.strip())
        return match and JobId(int(match[1]), int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        return f"cluster {self.cluster}" if self.proc is None else f"job {self.cluster}.{self.proc}"

    @property
    def constraint(self) -> str:
        proc = "" if self.proc is None else f" && ProcId == {self.proc}"
        return f"ClusterId == {self.cluster}{proc}"


def expression(text: str) -> Any:
    return classad2.ExprTree(text)


def quoted(text: str) -> str:
    """For a constraint, which is in the old ClassAd syntax. `classad2.quote` writes the new one."""
    inner = text.replace('"', '\\"')
    # A backslash is plain text there, except before a quote.
    return f'substr("{inner} ", 0, -1)' if text.endswith("\\") else f'"{inner}"'


def share_equal_expressions() -> None:
    """From now on, parse a START that thousands of slots have in common only once.

    The bindings turn HTCondor's ClassAd cache off as they load; the config turns it back on.
    """
    htcondor2.reload_config()


def checked_constraint(text: str) -> str:
    """As typed: the strict parser knows only the new syntax, and would change backslashes."""
    plain = re.sub(r'\\(?!")', "#", text)
    try:
        for form in (plain, f"({plain})"):  # one alone would pass `a; b = c`, or `a) || (b`
            expression(form)
    except FAILURES:
        raise MemwatchError(f"the constraint is not a ClassAd expression: {text}") from None
    return text


@functools.cache
def _reference(name: str) -> Any:
    """`ad.eval(name)` would copy the attribute's expression each time."""
    return expression("'" + re.sub(r"['\\]", r"\\\g<0>", name) + "'")


def value(ad: Ad, name: str) -> Any:
    """The attribute's value, or None if it is missing, undefined or an error."""
    try:
        found = _reference(name).eval(ad)
    except UnicodeError:
        return None
    return None if type(found) is classad2.Value else found


def number(found: Any) -> float | None:
    return found if type(found) in (int, float) and abs(found) < 1e15 else None


def job_name(ad: Ad) -> str:
    return f"{value(ad, 'ClusterId')}.{value(ad, 'ProcId')}"


class Daemons:
    def __init__(self, timeout_s: int, pool: str | None = None, schedd: str | None = None) -> None:
        self._timeout_s, self._pool, self._schedd_name = timeout_s, pool, schedd

    @contextlib.contextmanager
    def _asking(self, daemon: str) -> Iterator[None]:
        try:
            with deadline(daemon, self._timeout_s):
                yield
        except FAILURES as error:
            raise MemwatchError(f"cannot ask {daemon}: {' '.join(str(error).split())}") from None

    @property
    def _collector_name(self) -> str:
        host = self._pool or htcondor2.param.get("COLLECTOR_HOST")
        if not host:
            raise MemwatchError("no collector is configured here; give -pool")
        return f"the collector at {host}"

    def slots(self, constraint: str, projection: Sequence[str]) -> list[Ad]:
        with self._asking(self._collector_name):
            collector = htcondor2.Collector(self._pool)
            return list(collector.query(htcondor2.AdType.Startd, constraint, list(projection)))

    def startd_slots(self, address: str, constraint: str = "true") -> list[Ad]:
        """Straight from a startd, which answers the same query, with no lag."""
        with self._asking("the startd"):
            return list(htcondor2.Collector(address).query(htcondor2.AdType.Startd, constraint))

    def slot_now(self, name: str) -> Ad | None:
        constraint = f"Name == {quoted(name)}"
        for ad in self.slots(constraint, ["MyAddress"]):
            return next(iter(self.startd_slots(str(value(ad, "MyAddress")), constraint)), None)
        return None

    @functools.cached_property
    def _schedd(self) -> Any:
        if not (self._schedd_name or self._pool):
            with self._asking("the local schedd"):
                return htcondor2.Schedd()
        name = self._schedd_name or htcondor2.param.get("FULL_HOSTNAME")
        text = quoted(name)
        with self._asking(self._collector_name):
            found = htcondor2.Collector(self._pool).query(
                htcondor2.AdType.Schedd,
                f'Name == {text} || Machine == {text} || split(Name, ".")[0] == {text}',
            )
        if not found:
            raise MemwatchError(f"{self._collector_name} knows no schedd {name}; see -name")
        return htcondor2.Schedd(min(found, key=lambda ad: value(ad, "Name") != name))

    def queued(self, constraint: str, projection: Sequence[str] = (), limit: int = -1) -> list[Ad]:
        schedd = self._schedd
        with self._asking("the schedd"):
            return list(schedd.query(constraint, list(projection), limit=limit))

    def history(self, job: JobId, projection: Sequence[str]) -> list[Ad]:
        schedd = self._schedd
        with self._asking("the schedd's history"):
            wanted = -1 if job.proc is None else 1
            return list(schedd.history(job.constraint, list(projection), match=wanted))
