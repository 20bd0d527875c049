"""The ads that the hook prints.

Every expression in them comes from a template in the config, which explains it. This
file only fills in the numbers and names.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Union

from .. import __version__, attributes, released
from ..decide import gate
from ..decide.census import Census
from ..decide.decision import Decision
from ..decide.entry import Story
from ..decide.gate import Verdict
from ..decide.shedding import ORDER_S, Order
from ..decide.tick import Slot
from ..decide.usage import Usage
from ..sense.node import NodeReading
from ..settings import Settings
from ..text import printable

Value = Union[bool, int, float, str, None]
Templates = Mapping[str, str]  # by upper-case name

_TEMPLATE_PREFIX = "_MEMWATCH_TEMPLATE_"
_LONGEST_LINE = 60_000  # the startd splits a line at 64 KiB
_TERMS_A_LINE = 500
_LONGEST_PROBLEM = 400
_LONGEST_JOB_ID = 140


def templates_in(macros: Mapping[str, str]) -> Templates:
    """The config's own templates. That of release 1.0 has none."""
    found = {
        name.removeprefix(_TEMPLATE_PREFIX): text
        for name, text in macros.items()
        if name.startswith(_TEMPLATE_PREFIX)
    }
    return found or released.TEMPLATES


def _fill(templates: Templates, name: str, **blanks: str) -> str:
    return re.sub(r"<(\w+)>", lambda blank: blanks[blank[1]], templates[name.upper()])


def _fill_each(templates: Templates, names: Iterable[str], **blanks: str) -> dict[str, str]:
    """Those of the named attributes that this config asks for."""
    return {name: _fill(templates, name, **blanks) for name in names if name.upper() in templates}


def literal(value: Value) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, str):
        # The old and new ClassAd syntaxes disagree on backslashes, so none is written.
        return '"' + printable(value).replace("\\", "/").replace('"', "'") + '"'
    return str(value).lower()


def measured(
    node: NodeReading, census: Census | None, verdict: Verdict, wall_time: float
) -> dict[str, Value]:
    values: dict[str, Value] = {
        a.name: getattr(node, a.reading) for a in attributes.MACHINE if a.reading
    }
    return values | {
        "NonCondorMemory": census.outside_mib if census else None,
        "MemoryStarved": verdict.starved,
        "MemoryStarvedReason": None if verdict.starved is None else verdict.reason,
        "MemorySampleTime": int(wall_time),
    }


def values_of(decision: Decision) -> dict[str, Value]:
    return measured(decision.tick.node, decision.census, decision.verdict, decision.tick.wall_time)


def plain_ad(values: Mapping[str, Value]) -> str:
    return "".join(f"{name} = {literal(value)}\n" for name, value in values.items())


def decision_ad(decision: Decision, settings: Settings, templates: Templates) -> str:
    values = values_of(decision) | {"MemwatchVersion": __version__, "MemwatchMode": settings.mode}
    if decision.problems:
        values["MemwatchProblem"] = "; ".join(decision.problems)[:_LONGEST_PROBLEM]
    first_slot = slots_mib = None
    if layout := decision.tick.listing.layout:
        first_slot, slots_mib = layout.fixed_slots[0].name, layout.totals.total_mib
    return node_ad(
        values, decision.verdict, first_slot, slots_mib, settings, decision.push_now, templates,
        decision.spare_mib,
    )  # fmt: skip


def overlay_ads(decision: Decision, settings: Settings, templates: Templates) -> list[str]:
    """The ads that the startd lays over the node's ad, in this order, each on a condition."""
    verdict = decision.verdict
    expiring = [attribute.name for attribute in attributes.MACHINE if attribute.expires]
    overlays: dict[str, dict[str, Value]] = {
        "WhenWorkingCopy": {"MemoryHeadroom": decision.headroom_mib, "MemwatchWithheld": 0},
        "WhenStale": {**dict.fromkeys([*expiring, "MemoryHeadroom"]), "MemoryStale": True},
        "WhenExpired": {
            "MemoryStarved": None if verdict.starved else verdict.starved,
            "FirstUpdateMemwatchUsable": None,
        },
    }
    blanks = {"stale_s": literal(settings.stale_s), "hold_s": literal(settings.hold_s)}
    return [
        f"{plain_ad(overlays[tag])}SlotMergeConstraint = {condition}\n- {tag} update:false\n"
        for tag, condition in _fill_each(templates, overlays, **blanks).items()
    ]


def node_ad(
    values: Mapping[str, Value],
    verdict: Verdict,
    first_slot: str | None,
    slots_mib: int | None,
    settings: Settings,
    push: bool,
    templates: Templates = released.TEMPLATES,
    spare_mib: int | None = None,
) -> str:
    """For every slot. The startd adds up the promises whenever it reads them."""
    limit_mib = gate.limit_mib(verdict, slots_mib) if first_slot else None
    blanks = {
        "stale_s": literal(settings.stale_s),
        "hold_s": literal(settings.hold_s),
        "usable_mib": literal(verdict.usable_mib),
        "spare_mib": literal(spare_mib),
        "limit_mib": literal(limit_mib),
        "first_slot": literal(first_slot),
    }
    ad = {name: literal(value) for name, value in values.items()}
    ad["MemoryStale"] = literal(False)
    names = [
        "FirstUpdateMemwatchUsable", "FirstUpdateMemwatchSpare", "FirstUpdateMemwatchLimit",
        "FirstUpdateMemwatchHome", "SlotMergeConstraint",
    ]  # fmt: skip
    if templates is released.TEMPLATES:  # that gate has no overlays, so each figure expires itself
        for attribute in attributes.MACHINE:
            if attribute.expires and values[attribute.name] is not None:
                ad[attribute.name] = _fill(templates, "Figure", figure=ad[attribute.name])
        ad["MemoryHeadroom"] = literal(None)
        names += ["FirstUpdateMemwatchAge", "MemoryStale"]
        names += ["MemoryStarved"] * bool(verdict.starved)
        names += ["MemoryHeadroom"] * (limit_mib is not None)
    return _lines(ad | _fill_each(templates, names, **blanks)) + f"- update:{literal(push)}\n"


def promises_ads(slots: Sequence[Slot], templates: Templates = released.TEMPLATES) -> str:
    """Two ads: what each slot works out for itself, and on the first, the sum over the node."""
    # Slot by slot, the Memory of the static slots so far, on top of all the partitionable ones.
    totals = itertools.accumulate(
        (0 if slot.is_partitionable else slot.memory_mib for slot in slots),
        initial=sum(slot.memory_mib for slot in slots if slot.is_partitionable),
    )
    names = [
        "FirstUpdateMemwatchOwn", "FirstUpdateMemwatchHasEvicted", "FirstUpdateMemwatchWantsMore",
        "FirstUpdateMemwatchUpTo", "SlotMergeConstraint",
    ]  # fmt: skip
    each = _fill_each(templates, names, running_totals=",".join(map(str, list(totals)[1:])))
    terms = [_fill(templates, "Term", slot=literal(slot.name)) for slot in slots]
    # The sum over thousands of slots is too long for one line, so it is printed in parts.
    parts = {
        f"FirstUpdateMemwatchSum{start}": f"SlotEval({literal(slots[0].name)}, "
        f"sum({{{', '.join(terms[start : start + _TERMS_A_LINE])}}}))"
        for start in range(0, len(terms), _TERMS_A_LINE)
    }
    total = "FirstUpdateMemwatchPromised"
    first = {
        "SlotName": literal(f"{slots[0].name}@"),
        **parts,
        total: _fill(templates, total, terms=" + ".join(parts)),
    }
    return f"{_lines(each)}- own update:false\n{_lines(first)}- sum update:false\n"


def daemon_ad(startd_attrs: str, templates: Templates) -> str:
    """Takes our long expressions out of the startd's ad about itself, to spare the collector."""
    if "WHENDAEMONAD" not in templates:
        return ""
    ours = {"MemwatchTakesParallel", *(attribute.name for attribute in attributes.JOB.values())}
    names = re.findall(r"\w+", startd_attrs)
    blanked = [name for name in names if name in ours or name.startswith("FirstUpdateMemwatch")]
    ad = dict.fromkeys(blanked, literal(None))
    ad["SlotMergeConstraint"] = _fill(templates, "WhenDaemonAd")
    return _lines(ad) + "- daemon update:false\n"


def usage_table_ad(first_slot: str, usages: Mapping[str, Usage], sampled_at: float) -> str:
    """One table of all jobs, on the first slot. zz-memwatch.usage.conf gives each slot its row."""
    rows, room = [], _LONGEST_LINE
    for slot, usage in usages.items():
        figures = ",".join(map(literal, usage.figures().values()))
        rows.append(f" {slot}:{int(sampled_at)},{figures}")
        room -= len(rows[-1])
        if room < 200:
            break
    table = {"SlotName": f'"{first_slot}@"', "FirstUpdateMemwatchJobs": literal("".join(rows))}
    return _lines(table) + "- jobs update:false\n"


def orders_ad(orders: Sequence[Order], templates: Templates) -> str:
    """For every slot, each of which works out whether its job is meant."""
    expression = literal(None)
    for order in orders:
        job, reason = order.job, ""
        if job.is_far_over:
            reason = (
                "The node ran short of memory while this job held far more than it requested. "
                f"Request: {job.request_mib} megabytes. Memory usage: {job.held_mib} megabytes."
            )
        expression = _fill(
            templates, "Order",
            slot=literal(job.slot), job=literal(job.tenant.job if job.tenant else None),
            seen_at=literal(int(order.seen_at)), expires_at=literal(int(order.given_at + ORDER_S)),
            hold_reason=literal(reason), other_orders=expression,
        )  # fmt: skip
    ad = {"FirstUpdateMemwatchOrder": expression, **_fill_each(templates, ["SlotMergeConstraint"])}
    return _lines(ad) + "- orders update:false\n"


def story_ad(first_slot: str, story: Story) -> str:
    """On the first slot alone, to spare the collector."""
    ad: dict[str, Value] = {"SlotName": f"{first_slot}@"}
    if story.last_incident:
        ad["MemwatchLastIncident"] = story.last_incident
    if story.cleared:
        rows = (f"{event} {time} {job[-_LONGEST_JOB_ID:]}" for event, time, job in story.cleared)
        ad["MemwatchVictims"] = "; ".join(row.replace(";", "?") for row in rows)
    return plain_ad(ad) + "- story update:false\n"


def _lines(ad: Mapping[str, str]) -> str:
    return "".join(f"{name} = {expression}\n" for name, expression in ad.items())
