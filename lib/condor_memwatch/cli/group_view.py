"""What `job` and `waste` both show in a terminal."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence

from ..jobs import capacity, submitfile
from ..jobs.groups import JobGroup
from ..text import count, size
from . import terminal
from .terminal import bar, say


def hours(gib_hours: float) -> str:
    return f"{gib_hours:,.{0 if abs(gib_hours) >= 100 else 2}f}"


def is_worth_saying(gib_hours: float) -> bool:
    return gib_hours >= 0.005


def say_lost(gib_hours: float) -> None:
    if is_worth_saying(gib_hours):
        say(f"Lost: {hours(gib_hours)} GiB-hours went to runs that were evicted, held or killed.")


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}.", "yellow")


def table(rows: Sequence[Sequence[str]], on_the_left: Container[str]) -> None:
    """Prints rows under the headings of the first, but for columns that are empty."""
    columns = [column for column in zip(*rows) if set(column[1:]) - {"", "-"}]
    left = [number for number, column in enumerate(columns) if column[0] in on_the_left]
    terminal.table(list(zip(*columns)), left)


def worth_showing(kinds: Sequence[JobGroup], most: int | None) -> list[JobGroup]:
    """The kinds to list, those that need more first. One with no figure is only for `--all`."""
    ranked = sorted(
        kinds,
        key=lambda kind: (
            not kind.stopped_jobs,
            not _mostly_overuses(kind),
            not kind.measured_jobs,
        ),
    )
    if most is None:
        return ranked
    return [kind for kind in ranked[:most] if kind.stopped_jobs or kind.measured_jobs]


def _mostly_overuses(kind: JobGroup) -> bool:
    return kind.overusing_jobs > kind.measured_jobs / 2


def say_overuse(kinds: Sequence[JobGroup]) -> None:
    """Jobs that use far more than they request are what runs a node out of memory."""
    if jobs := sum(kind.overusing_jobs for kind in kinds):
        worst = max(kinds, key=lambda kind: kind.worst_overuse)
        owner = f" of {worst.owner}" if worst.owner else ""
        which = f", in {worst.name}{owner}" if len(kinds) > 1 else ""
        most = f"{'up to ' if jobs > 1 else ''}{times_over(worst.worst_overuse)}"
        say(f"Over: {count(jobs, 'job')} used {most} the request{which}.", "red")


def times_over(factor: float) -> str:
    return f"{factor:,.{0 if factor >= 10 else 1}f} times"


def say_if_too_large(request_mib: float, largest_slot_mib: float | None, indent: str = "") -> None:
    if warning := capacity.warning(request_mib, largest_slot_mib):
        say(indent + warning, "yellow")


def advise(group: JobGroup, largest_slot_mib: float | None, indent: str = "") -> None:
    """Prints the form of retry that the jobs' HTCondor takes, or both if that is unknown."""
    if not group.submit_lines:
        say(f"{indent}No advice: {group.recommendation_reason}.")
        return
    has_two_forms = group.takes_retries is None and bool(group.recommended_retry_mib)
    version = f", on HTCondor {submitfile.RETRIES_FROM} or later" if has_two_forms else ""
    say(f"{indent}Next time ({group.recommendation_reason}){version}:")
    for line in group.older_submit_lines if group.takes_retries is False else group.submit_lines:
        say(indent + line, "bold green")
    if has_two_forms:
        say(f"{indent}Or on any version:")
        for line in group.older_submit_lines:
            say(indent + line, "green")
    too_large = [mib for mib in capacity.tries_mib(group) if mib > (largest_slot_mib or math.inf)]
    say_if_too_large(min(too_large, default=0), largest_slot_mib, indent)
    if is_worth_saying(group.saved_gib_hours):
        say(f"{indent}That would have saved {hours(group.saved_gib_hours)} GiB-hours.")


def histogram(group: JobGroup, indent: str) -> None:
    most = max((row["jobs"] for row in group.peaks), default=0)
    for row in group.peaks:
        # A single outlier must show.
        drawn = bar(max(row["jobs"], most / 30), most, 30, "green")
        print(f"{indent}peak up to {size(row['up_to_mib']):>10} {drawn} {row['jobs']}")


def say_more(rows: int, most: int | None, noun: str = "") -> None:
    if most is not None and rows > most:
        more = count(rows - most, f"more {noun}") if noun else f"{rows - most} more"
        say(f"  and {more}, which --all lists")
