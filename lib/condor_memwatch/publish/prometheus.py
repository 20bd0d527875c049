"""A textfile for node_exporter. It has no labels, so no outside text reaches it."""

from __future__ import annotations

from collections.abc import Mapping

from .. import attributes
from ..decide.gate import Verdict
from .classad import Value

PREFIX = "condor_memwatch_"
_TO_BASE_UNITS = {"MiB": 1 << 20, "percent": 0.01}


def textfile(values: Mapping[str, Value], verdict: Verdict, problems: int) -> str:
    samples = [
        (attribute.metric, attribute.meaning, attribute.unit, values[attribute.name])
        for attribute in attributes.MACHINE
        if attribute.metric
    ] + [
        (
            "ledger_active",
            "outside use is beyond the allowance",
            "",
            verdict.usable_mib is not None,
        ),
        ("usable_bytes", "what all jobs may request together", "MiB", verdict.usable_mib),
        ("problems", "bad settings and unreadable files", "", problems),
    ]
    text = ""
    for metric, meaning, unit, value in samples:
        if isinstance(value, (int, float)):
            name = PREFIX + metric
            kind = "counter" if name.endswith("_total") else "gauge"
            text += f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"
            text += f"{name} {round(value * _TO_BASE_UNITS.get(unit, 1), 4)}\n"
    return text
