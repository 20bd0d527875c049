"""A textfile for node_exporter. Its labels hold only our own words, never outside text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .. import __version__, attributes
from ..decide.decision import Decision
from ..decide.gate import Verdict
from ..settings import MODES
from . import classad
from .classad import Value

PREFIX = "condor_memwatch_"
_TO_BASE_UNITS = {"MiB": 1 << 20, "percent": 0.01}

Sample = tuple[str, str, str, Value]  # a metric, its meaning, its unit and its value


class Counts(NamedTuple):
    incidents: int = 0
    shed_jobs: int = 0
    is_in_incident: bool = False

    def after(self, decision: Decision) -> Counts:
        """This goes by the journal's entries, so that it agrees with `incidents`."""
        incidents, shed_jobs, is_in_incident = self
        for entry in decision.entries:
            shed_jobs += entry.event == "shed"
            if entry.event in ("start", "state"):
                was_in_incident, is_in_incident = is_in_incident, entry.state != "healthy"
                incidents += is_in_incident and not was_in_incident
        return Counts(incidents, shed_jobs, is_in_incident)


def counts_in(text: str) -> Counts:
    """Those of an earlier hook's file, so that a reconfig neither loses nor repeats an incident."""
    found = {name: int(n) for name, n in re.findall(rf"(?m)^{PREFIX}(\w+) ([0-9]{{1,15}})$", text)}
    is_in_incident = bool(found.get("starved") or found.get("ledger_active"))
    return Counts(found.get("incidents_total", 0), found.get("shed_jobs_total", 0), is_in_incident)


def textfile(values: Mapping[str, Value], verdict: Verdict, problems: int) -> str:
    """The node's figures and the verdict."""
    samples: list[Sample] = [
        (attribute.metric, attribute.meaning, attribute.unit, values[attribute.name])
        for attribute in attributes.MACHINE
        if attribute.metric
    ]
    is_short = verdict.usable_mib is not None
    return _text([
        *samples,
        ("ledger_active", "outside use is beyond the allowance", "", is_short),
        ("usable_bytes", "what all jobs may request together", "MiB", verdict.usable_mib),
        ("problems", "bad settings and unreadable files", "", problems),
    ])  # fmt: skip


def decision_textfile(decision: Decision, mode: str, counts: Counts) -> str:
    """All of the metrics."""
    census = decision.census
    jobs_mib = sum(census.held_mib.values()) if census else None
    text = textfile(classad.values_of(decision), decision.verdict, len(decision.problems))
    text += _text([
        ("ram_bytes", "the node's RAM", "MiB", decision.tick.node.ram_mib),
        ("headroom_bytes", "what can still be promised to new jobs", "MiB", decision.headroom_mib),
        ("promised_bytes", "what the running jobs have requested", "MiB", decision.promised_mib),
        ("jobs_bytes", "what the running jobs hold", "MiB", jobs_mib),
        ("incidents_total", "times that the node became short or starved", "", counts.incidents),
        ("shed_jobs_total", "jobs that the startd was told to shed", "", counts.shed_jobs),
    ])  # fmt: skip
    text += _heading("mode", "1 for the mode that is in effect")
    text += "".join(f'{PREFIX}mode{{mode="{each}"}} {each == mode:d}\n' for each in MODES)
    text += _heading("build_info", "the plugin's version")
    return text + f'{PREFIX}build_info{{version="{__version__}"}} 1\n'


def _heading(metric: str, meaning: str) -> str:
    kind = "counter" if metric.endswith("_total") else "gauge"
    return f"# HELP {PREFIX}{metric} {meaning}\n# TYPE {PREFIX}{metric} {kind}\n"


def _text(samples: Iterable[Sample]) -> str:
    return "".join(
        f"{_heading(metric, meaning)}{PREFIX}{metric} "
        f"{round(value * _TO_BASE_UNITS.get(unit, 1), 4)}\n"
        for metric, meaning, unit, value in samples
        if isinstance(value, (int, float))
    )
