"""The textfile for node_exporter. Its labels have only our own words, never outside text."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING

from .. import __version__, attributes
from ..attributes import Value
from ..files import write_atomically
from . import ads
from .gate import HEALTHY, UNKNOWN
from .settings import MODES

if TYPE_CHECKING:
    from .features import Turn
    from .main import Hook

PREFIX = "condor_memwatch_"
_TO_BASE_UNITS = {"MiB": 1 << 20, "percent": 0.01}
_LONGEST_FILE = 1 << 16


class Textfile:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._path = hook, str(hook.settings.textfile)
        # Counting goes on from the last hook's file, so a reconfig loses and repeats no incident.
        earlier = _read_counts(self._path)
        self._incidents = earlier.get("incidents_total", 0)
        self._shed_jobs = earlier.get("shed_jobs_total", 0)
        self._taken_back = earlier.get("loans_taken_back_total", 0)
        self._is_in_incident = bool(earlier.get("starved") or earlier.get("ledger_active"))

    def update(self, turn: Turn) -> None:
        shed_jobs = [event.job for event in turn.events if event.kind == "shed"]
        self._shed_jobs += len(shed_jobs)
        self._taken_back += sum(job.is_borrower for job in shed_jobs)
        if turn.verdict.state != UNKNOWN:
            if turn.verdict.state != HEALTHY and not self._is_in_incident:
                self._incidents += 1
            self._is_in_incident = turn.verdict.state != HEALTHY
        # The file is as fresh as the startd's figures.
        if shed_jobs or self._hook.advertiser.printed_at == turn.sample.wall_time:
            failure = f"cannot write MEMWATCH_TEXTFILE {self._path}"
            with self._hook.problems.using_files("textfile", failure):
                write_atomically(self._path, self._text(turn))

    def _text(self, turn: Turn) -> str:
        sample, verdict = turn.sample, turn.verdict
        figures, usable_mib = ads.figures(sample, verdict), verdict.usable_mib
        headroom_mib = ads.headroom_mib(self._hook.settings, sample, verdict)
        promised_mib = sample.promised_mib if sample.slots else None
        jobs_mib = sample.accounts.jobs_mib if sample.accounts else None
        loans_mib = [job.request_mib or 0 for job in sample.jobs if job.is_borrower]
        advertised = (attribute for attribute in attributes.MACHINE if attribute.metric)
        metrics = [
            *(_metric(str(a.metric), a.meaning, figures[a.name], a.unit) for a in advertised),
            _metric("ledger_active", "outside use is beyond the allowance", usable_mib is not None),
            _metric("usable_bytes", "what all jobs may request together", usable_mib, "MiB"),
            _metric("problems", "what MemwatchProblem names", len(self._hook.problems.messages)),
            _metric("ram_bytes", "the node's RAM", sample.node.ram_mib, "MiB"),
            _metric("headroom_bytes", "what can still be promised to jobs", headroom_mib, "MiB"),
            _metric("promised_bytes", "what the running jobs have requested", promised_mib, "MiB"),
            _metric("jobs_bytes", "what the running jobs use", jobs_mib, "MiB"),
            _metric("incidents_total", "times that it became short or starved", self._incidents),
            _metric("shed_jobs_total", "jobs that were shed", self._shed_jobs),
            _metric("lent_bytes", "what the borrowers have requested", sum(loans_mib), "MiB"),
            _metric("borrowers", "jobs that run on lent memory", len(loans_mib)),
            _metric("loans_taken_back_total", "borrowers that were shed", self._taken_back),
            _heading("mode", "1 for the mode that is in effect"),
            *(f'{PREFIX}mode{{mode="{m}"}} {m == self._hook.settings.mode:d}\n' for m in MODES),
            _heading("build_info", "the plugin's version"),
            f'{PREFIX}build_info{{version="{__version__}"}} 1\n',
        ]
        return "".join(metrics)


def _read_counts(path: str) -> dict[str, int]:
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        found = re.findall(rf"(?m)^{PREFIX}(\w+) ([0-9]{{1,15}})$", file.read(_LONGEST_FILE))
        return {name: int(number) for name, number in found}
    return {}


def _heading(name: str, meaning: str) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    return f"# HELP {PREFIX}{name} {meaning}\n# TYPE {PREFIX}{name} {kind}\n"


def _metric(name: str, meaning: str, value: Value, unit: str = "") -> str:
    """What is unknown is left out."""
    if not isinstance(value, (int, float)):
        return ""
    number = round(value * _TO_BASE_UNITS.get(unit, 1), 4)
    return f"{_heading(name, meaning)}{PREFIX}{name} {number}\n"
