"""The work beside the gate. Each feature is loaded only when it is on, and may fail by itself."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

from .accounting import Job
from .advertise import PushWishes
from .gate import Verdict
from .sampling import Sample, Wishes
from .settings import Settings

if TYPE_CHECKING:
    from .main import Hook


class JobEvent(NamedTuple):
    """What one feature did to a job, for later ones to record."""

    kind: str  # shed, would-shed or not-shed
    job: Job
    cause: str = ""
    sample: Sample | None = None  # That of the order, if it was an earlier one.


class Shedding:
    """What shedding says of itself in this turn. If it is off or has failed, it says nothing."""

    works = False


class Turn(NamedTuple):
    """One turn of the hook's loop, as the features see it. They may add to the last four."""

    sample: Sample
    verdict: Verdict
    events: list[JobEvent]
    push: PushWishes
    next_sample: Wishes
    shedding: Shedding


class Feature(Protocol):
    def update(self, turn: Turn) -> None: ...


def wanted(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each one's name and class, in the order in which they run. Shedding cannot wait for disks."""
    if settings.shed != "false":
        yield "shedding", "shedding.shedder:Shedder"
    if settings.keeps_to_ram:
        yield "lending", "lending.lender:Lender"
    yield "the handover to the next hook", "handover:Handover"
    yield "the journal", "journal.recorder:Recorder"
    if settings.reports_job_usage:
        yield "job usage", "usage.tracker:Tracker"
    if settings.textfile:
        yield "the Prometheus textfile", "prometheus:Textfile"


def load(hook: Hook) -> dict[str, Feature]:
    features = {}
    for name, place in wanted(hook.settings):
        module, _, kind = place.partition(":")
        with hook.problems.catching(name):
            features[name] = getattr(importlib.import_module(f".{module}", __package__), kind)(hook)
        if name not in features:
            hook.problems.set(name, f"{name} is off until the next reconfig")
    return features
