"""ClassAds, constraints and job numbers, through HTCondor's bindings."""

from __future__ import annotations

import copyreg
import functools
import re
import warnings
from typing import Any, NamedTuple

from ..errors import MemwatchError

_TOO_OLD = (
    "this needs HTCondor's Python bindings from 23.7.2 or later, and {}; "
    "install condor-memwatch with pip, which brings its own"
)

with warnings.catch_warnings():  # A machine with only event logs has no config, and needs none.
    warnings.simplefilter("ignore")
    try:
        import classad2 as classad2
        import htcondor2 as htcondor2
    except ImportError as error:
        raise MemwatchError(_TOO_OLD.format(f"cannot load them ({error})")) from None
if not hasattr(htcondor2, "RemoteParam"):  # Of all that we use, this came last.
    raise MemwatchError(_TOO_OLD.format("those here are older"))

Ad = Any  # This stands for classad2.ClassAd, which has no type information.

# HTCondor 23's own bindings raise only built-in exceptions.
FAILURES = (
    getattr(htcondor2, "HTCondorException", OSError),
    getattr(classad2, "ClassAdException", OSError),
    OSError,
    RuntimeError,
    SyntaxError,
    ValueError,
)
STATUSES = {
    htcondor2.JobStatus.IDLE: "idle",
    htcondor2.JobStatus.RUNNING: "running",
    htcondor2.JobStatus.TRANSFERRING_OUTPUT: "running",
    htcondor2.JobStatus.SUSPENDED: "suspended",
    htcondor2.JobStatus.HELD: "held",
    htcondor2.JobStatus.REMOVED: "removed",
    htcondor2.JobStatus.COMPLETED: "finished",
}
IS_IDLE = f"JobStatus == {htcondor2.JobStatus.IDLE:d}"
IS_HELD = f"JobStatus == {htcondor2.JobStatus.HELD:d}"
UNIVERSES_WITHOUT_NODES = (7, 9, 12)  # These are scheduler, grid and local.

# Ads come back from a child process as pickles, which HTCondor 23's own bindings cannot make.
copyreg.pickle(classad2.ClassAd, lambda ad: (classad2.ClassAd, (repr(ad),)))


class JobId(NamedTuple):
    cluster: int
    proc: int | None

    @staticmethod
    def parse(text: str) -> JobId | None:
        """Takes 12, 12.0, and 012.000.000 as an event log has it."""
        match = re.fullmatch(r"\(?([0-9]{1,10})(?:\.([0-9]{1,10})(?:\.0+)?|\.)?\)?", text.strip())
        return match and JobId(int(match[1]), int(match[2]) if match[2] else None)

    @staticmethod
    def require(text: str) -> JobId:
        if job_id := JobId.parse(text):
            return job_id
        raise MemwatchError(f"{text} is not a job number, such as 12.0")

    def __str__(self) -> str:
        return f"cluster {self.cluster}" if self.proc is None else f"job {self.cluster}.{self.proc}"

    @property
    def constraint(self) -> str:
        proc = "" if self.proc is None else f" && ProcId == {self.proc}"
        return f"ClusterId == {self.cluster}{proc}"


def expression(text: str) -> Any:
    return classad2.ExprTree(text)


def quoted(text: str) -> str:
    """A string for a constraint. Those use the old ClassAd syntax, and `classad2.quote` the new."""
    inner = text.replace('"', '\\"')
    # A backslash is plain text there, except before a quote. So one at the very end needs a space
    # after it, which substr takes off again.
    return f'substr("{inner} ", 0, -1)' if text.endswith("\\") else f'"{inner}"'


def share_equal_expressions() -> None:
    """From now on, parse a START that thousands of slots have in common only once.

    The bindings turn HTCondor's ClassAd cache off as they load; the config turns it back on.
    """
    htcondor2.reload_config()


def checked_constraint(text: str) -> str:
    """Returns the text as it was typed, if it is one expression.

    The parser knows only the new ClassAd syntax, so it is shown a copy without backslashes.
    """
    plain = re.sub(r'\\(?!")', "#", text)
    try:
        for form in (plain, f"({plain})"):  # Either alone would pass `a; b = c`, or `a) || (b`.
            expression(form)
    except FAILURES:
        raise MemwatchError(f"the constraint is not a ClassAd expression: {text}") from None
    return text


def conjuncts(text: str) -> list[str]:
    """The parts of `a && (b && c)`. The bindings cannot take an expression apart."""
    depth, cuts, closes = 0, [], []
    for token in re.finditer(r""""(?:\\.|[^"\\])*"|[(\[{)\]}]|&&|\|\||(?<!=)\?""", text):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
            if depth == 0:
                closes.append(token.end())
        elif depth == 0 and token[0] == "&&":
            cuts.append(token.start())
        elif depth == 0 and token[0] in ("||", "?"):
            return [text]
    if cuts:
        bounds = zip([-2, *cuts], [*cuts, len(text)])
        return [part for a, b in bounds for part in conjuncts(text[a + 2 : b].strip())]
    return conjuncts(text[1:-1]) if text[:1] == "(" and closes == [len(text)] else [text]


@functools.cache
def _reference(name: str) -> Any:
    """An expression that names the attribute. It is quicker than `ad.eval(name)`, which copies."""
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
