"""A kind of job, for a terminal."""

from __future__ import annotations

from ..jobs import submitfile
from ..jobs.groups import JobGroup
from ..text import size
from .terminal import bar, say


def hours(gib_hours: float) -> str:
    return f"{gib_hours:,.{0 if abs(gib_hours) >= 100 else 2}f}"


def advise(group: JobGroup, for_older_pools: bool, indent: str = "") -> None:
    if not group.submit_lines:
        say(f"{indent}No advice: {group.recommendation_reason}.")
        return
    has_two_forms = for_older_pools and group.older_submit_lines != group.submit_lines
    version = f", on HTCondor {submitfile.RETRIES_FROM} or later" if has_two_forms else ""
    say(f"{indent}Next time ({group.recommendation_reason}){version}:")
    for line in group.submit_lines:
        say(indent + line, "bold green")
    if has_two_forms:
        say(f"{indent}Or on any version:")
        for line in group.older_submit_lines:
            say(indent + line, "green")
    if group.saved_gib_hours >= 0.005:
        say(f"{indent}That would have saved {hours(group.saved_gib_hours)} GiB-hours.")


def histogram(group: JobGroup, indent: str) -> None:
    most = max((row["jobs"] for row in group.peaks), default=0)
    for row in group.peaks:
        # A single outlier must show.
        drawn = bar(max(row["jobs"], most / 30), most, 30, "green")
        print(f"{indent}peak up to {size(row['up_to_mib']):>10} {drawn} {row['jobs']}")


def say_more(rows: int, most: int | None, noun: str = "") -> None:
    if most is not None and rows > most:
        say(f"  and {rows - most} more{noun}, which --all lists")
