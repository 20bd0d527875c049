"""The textfile for node_exporter. Its labels have only our own words, never outside text."""

from __future__ import annotations

import contextlib
import functools
import re

from .. import __version__, attributes
from ..attributes import Value
from ..files import read_bounded, write_atomically
from . import ads
from .accounting import requested_mib
from .errands import Chore
from .settings import MODES, Settings
from .turn import NO_WISHES, Feature, Turn, Wishes
from .verdict import HEALTHY, UNKNOWN

PREFIX = "condor_memwatch_"
_TO_BASE_UNITS = {"MiB": 1 << 20, "percent": 0.01}


class Textfile(Feature):
    def __init__(self, settings: Settings) -> None:
        self._settings, self._path = settings, str(settings.textfile)
        # Counting goes on from the last hook's file, so a reconfig loses and repeats no incident.
        earlier = _read_counts(self._path)
        self._incidents = earlier.get("incidents_total", 0)
        self._shed_jobs = earlier.get("shed_jobs_total", 0)
        self._taken_back = earlier.get("loans_taken_back_total", 0)
        self._is_in_incident = bool(earlier.get("starved") or earlier.get("ledger_active"))

    def update(self, turn: Turn) -> Wishes:
        shed_jobs = [event.job for event in turn.wishes.events if event.kind == "shed"]
        self._shed_jobs += len(shed_jobs)
        self._taken_back += sum(job.is_borrower for job in shed_jobs)
        if turn.verdict.state != UNKNOWN:
            if turn.verdict.state != HEALTHY and not self._is_in_incident:
                self._incidents += 1
            self._is_in_incident = turn.verdict.state != HEALTHY
        # The file is as fresh as the startd's figures.
        if not (shed_jobs or turn.has_told_figures):
            return NO_WISHES
        write = functools.partial(write_atomically, self._path, self._text(turn))
        return Wishes(chores=(Chore("write MEMWATCH_TEXTFILE", self._path, write),))

    def _text(self, turn: Turn) -> str:
        sample, verdict = turn.sample, turn.verdict
        figures, usable_mib = ads.figures(sample, verdict), verdict.usable_mib
        headroom_mib = ads.headroom_mib(self._settings, sample, verdict)
        promised_mib = requested_mib(sample.jobs) if sample.slots else None
        advertised = (attribute for attribute in attributes.MACHINE if attribute.metric)
        metrics = [
            *(_metric(str(a.metric), a.meaning, figures[a.name], a.unit) for a in advertised),
            _metric("ledger_active", "outside use is beyond the allowance", verdict.is_short),
            _metric("usable_bytes", "what all jobs may request together", usable_mib, "MiB"),
            _metric("problems", "what MemwatchProblem names", len(turn.problems)),
            _metric("ram_bytes", "the node's RAM", sample.node.ram_mib, "MiB"),
            _metric("headroom_bytes", "what can still be promised to jobs", headroom_mib, "MiB"),
            _metric("promised_bytes", "what the running jobs have requested", promised_mib, "MiB"),
            _metric("jobs_bytes", "what the running jobs use", sample.jobs_mib, "MiB"),
            _metric("incidents_total", "times that it became short or starved", self._incidents),
            _metric("shed_jobs_total", "jobs that were shed", self._shed_jobs),
            _metric("lent_bytes", "what the borrowers have requested", sample.lent_mib, "MiB"),
            _metric("borrowers", "jobs that run on lent memory", len(sample.borrowers)),
            _metric("loans_taken_back_total", "borrowers that were shed", self._taken_back),
            _heading("mode", "1 for the mode that is in effect"),
            *(f'{PREFIX}mode{{mode="{m}"}} {m == self._settings.mode:d}\n' for m in MODES),
            _heading("build_info", "the plugin's version"),
            f'{PREFIX}build_info{{version="{__version__}"}} 1\n',
        ]
        return "".join(metrics)


def _read_counts(path: str) -> dict[str, int]:
    with contextlib.suppress(OSError):
        found = re.findall(rf"(?m)^{PREFIX}(\w+) ([0-9]{{1,15}})$", read_bounded(path))
        return {name: int(number) for name, number in found}
    return {}


def _heading(name: str, meaning: str) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    return f"# HELP {PREFIX}{name} {meaning}\n# TYPE {PREFIX}{name} {kind}\n"


def _metric(name: str, meaning: str, value: Value, unit: str = "") -> str:
    """One metric's lines, or none if its value is unknown."""
    if not isinstance(value, (int, float)):
        return ""
    number = round(value * _TO_BASE_UNITS.get(unit, 1), 4)
    return f"{_heading(name, meaning)}{PREFIX}{name} {number}\n"
