"""The text of the ads that the hook prints.

Every expression in them comes from a template in the config, which explains it. The hook only
fills in the numbers and the names.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from .. import __version__, attributes
from ..attributes import Value, literal, plain_ad
from .config import Config
from .sample import Sample
from .settings import Settings
from .startd import Slot
from .verdict import Verdict

_TERMS_A_LINE = 500  # The startd splits a line at 64 KiB.
_LONGEST_PROBLEM = 400
_LONGEST_TURN_S = 2  # A heartbeat is printed at the first turn after it is due.


def tagged(tag: str, values: Mapping[str, Value], **expressions: str) -> str:
    """An ad that the startd keeps until the hook prints another with the same tag."""
    return f"{plain_ad(values)}{_lines(expressions)}- {tag} update:false\n"


def for_first_slot(tag: str, slot: str, values: Mapping[str, Value], **expressions: str) -> str:
    """A tagged ad for one slot. SlotName matches by prefix, so the @ keeps slot10 apart."""
    return tagged(tag, {"SlotName": f"{slot}@", **values}, **expressions)


def push_ad(config: Config, slots: Sequence[str]) -> str:
    """An ad that sends the collector those slots alone, on the versions that can."""
    is_meant = config.fill("WhenPushed", slots=", ".join(map(literal, slots)))
    return f"SlotMergeConstraint = {is_meant}\n- push update:true\n"


def figures(sample: Sample, verdict: Verdict) -> dict[str, Value]:
    measured = {a.name: getattr(sample.node, a.reading) for a in attributes.MACHINE if a.reading}
    return measured | {
        "NonCondorMemory": sample.outside_mib,
        "MemoryStarved": verdict.is_starved,
        "MemoryStarvedReason": None if verdict.is_starved is None else verdict.reason,
        "MemorySampleTime": int(sample.wall_time),
    }


def headroom_mib(settings: Settings, sample: Sample, verdict: Verdict) -> int | None:
    """What can still be promised, as far as the hook knows. The startd's count is never behind."""
    limit_mib = _limit_mib(settings, sample, verdict)
    return None if limit_mib is None else max(limit_mib - sample.promised_mib, 0)


def problem_ad(problem: str) -> str:
    return plain_ad({"MemwatchProblem": problem, "MemwatchVersion": __version__}) + _end(push=True)


def node_ad(
    config: Config, settings: Settings, sample: Sample, verdict: Verdict, problem: str, push: bool
) -> str:
    """The figures, for every slot. zz-memwatch.gate.conf explains the FirstUpdate names."""
    memory, slots, spare_mib = sample.node.memory, sample.slots, None
    if memory and slots:
        real_mib = settings.spare_of(memory.available_mib, memory.ram_mib)
        overcommit = 1 if settings.lends else slots.offer.overcommit(memory.ram_mib)
        spare_mib = int(real_mib * overcommit)
    values = figures(sample, verdict) | {
        "MemoryStale": False,
        "MemwatchVersion": __version__,
        "MemwatchMode": settings.mode,
        "FirstUpdateMemwatchUsable": verdict.usable_mib,
        "FirstUpdateMemwatchSpare": spare_mib,
        "FirstUpdateMemwatchLimit": _limit_mib(settings, sample, verdict),
        "FirstUpdateMemwatchHome": slots.first if slots else None,
    }
    if problem:
        values["MemwatchProblem"] = problem[:_LONGEST_PROBLEM]
    return plain_ad(values) + _lines(from_templates(config, "SlotMergeConstraint")) + _end(push)


def recovery_ad(config: Config, sample: Sample) -> str:
    """When the node last became healthy. It is an ad of its own, so that it outlasts this hook."""
    values = {"FirstUpdateMemwatchRecovered": int(sample.wall_time)}
    return tagged("recovered", values, **from_templates(config, "SlotMergeConstraint"))


def overlay_ads(config: Config, settings: Settings, sample: Sample, verdict: Verdict) -> list[str]:
    """Ads that the startd lays over the node's, in this order, each while a condition holds."""
    expiring = [attribute.name for attribute in attributes.MACHINE if attribute.expires]
    overlays: dict[str, dict[str, Value]] = {
        "WhenWorkingCopy": {
            "MemoryHeadroom": headroom_mib(settings, sample, verdict),
            "MemwatchWithheld": 0,
        },
        "WhenStale": {**dict.fromkeys([*expiring, "MemoryHeadroom"]), "MemoryStale": True},
        "WhenExpired": {
            "MemoryStarved": None if verdict.is_starved else verdict.is_starved,
            "FirstUpdateMemwatchUsable": None,
        },
        "WhenAsleep": _as_if_empty(sample.node.ram_mib),
    }
    blanks = {"stale_s": literal(settings.stale_s), "hold_s": literal(settings.hold_s)}
    printed = [
        tagged(tag, values, SlotMergeConstraint=config.fill(tag, **blanks))
        for tag, values in overlays.items()
    ]
    if "WHENUNGUARDED" in config.templates:  # Only some versions of HTCondor need it.
        refresh_s = literal(math.ceil(settings.heartbeat_s) + _LONGEST_TURN_S)
        gate = config.fill("MemwatchGate", refresh_s=refresh_s)
        when = config.fill("WhenUnguarded")
        printed.append(tagged("WhenUnguarded", {}, MemwatchGate=gate, SlotMergeConstraint=when))
    return printed


def _as_if_empty(ram_mib: int | None) -> dict[str, Value]:
    """The figures of a node that sleeps. Only waking it can show what it has by then."""
    return {
        "NonCondorMemory": 0,
        "MemoryPressureSome": 0.0,
        "MemoryPressureFull": 0.0,
        "MemoryStarved": False,
        "DetectedFreeMemory": ram_mib,
        "CacheAdjustedFreeMemory": ram_mib,
        "MemoryStarvedReason": "",
        "FirstUpdateMemwatchUsable": None,
        "FirstUpdateMemwatchLimit": ram_mib,
    }


def promises_ads(config: Config, slots: Sequence[Slot]) -> str:
    """What each slot works out for itself, its parent, and on the first, the sum over the node."""
    own = from_templates(
        config,
        "FirstUpdateMemwatchOwn",
        "FirstUpdateMemwatchHasEvicted",
        "FirstUpdateMemwatchWantsMore",
        "SlotMergeConstraint",
    )
    if "FIRSTUPDATEMEMWATCHUPTO" in config.templates:  # Only some versions of HTCondor need it.
        totals = ",".join(map(str, _running_totals_mib(slots)))
        own["FirstUpdateMemwatchUpTo"] = config.fill(
            "FirstUpdateMemwatchUpTo", running_totals=totals
        )
    terms = [config.fill("Term", slot=literal(slot.name)) for slot in slots]
    # The sum over thousands of slots is too long for one line, so it is printed in parts.
    parts = {
        f"FirstUpdateMemwatchSum{start}": f"SlotEval({literal(slots[0].name)}, "
        f"sum({{{', '.join(terms[start : start + _TERMS_A_LINE])}}}))"
        for start in range(0, len(terms), _TERMS_A_LINE)
    }
    total = {**parts, "FirstUpdateMemwatchPromised": " + ".join(parts)}
    parents = "".join(_parent_ad(config, slot) for slot in slots if slot.is_partitionable)
    return tagged("own", {}, **own) + parents + for_first_slot("sum", slots[0].name, {}, **total)


def _parent_ad(config: Config, parent: Slot) -> str:
    return tagged(
        f"parent{parent.number}",
        {"FirstUpdateMemwatchParent": parent.name},
        SlotMergeConstraint=config.fill("WhenInFamily", number=literal(parent.number)),
    )


def daemon_ad(config: Config) -> str:
    """Takes our long expressions out of the startd's ad about itself, to spare the collector."""
    ours = {"MemwatchGate", "MemwatchTakesParallel", "MemwatchIsBorrower"}
    ours |= {attribute.name for attribute in attributes.JOB.values()}
    names = [n for n in config.startd_attrs if n in ours or n.startswith("FirstUpdateMemwatch")]
    return tagged("daemon", dict.fromkeys(names), SlotMergeConstraint=config.fill("WhenDaemonAd"))


def _running_totals_mib(slots: Sequence[Slot]) -> list[int]:
    """Slot by slot, the Memory of the static slots so far, on top of all the partitionable ones."""
    base_mib = sum(slot.memory_mib for slot in slots if slot.is_partitionable)
    static_mib = (0 if slot.is_partitionable else slot.memory_mib for slot in slots)
    return [base_mib + mib for mib in itertools.accumulate(static_mib)]


def _limit_mib(settings: Settings, sample: Sample, verdict: Verdict) -> int | None:
    if sample.slots is None:
        return None
    whole_mib = sample.own_slots_mib if settings.lends else sample.slots.offer.total_mib
    return verdict.limit_mib(if_healthy=whole_mib)


def from_templates(config: Config, *names: str) -> dict[str, str]:
    return {name: config.fill(name) for name in names}


def _lines(expressions: Mapping[str, str]) -> str:
    return "".join(f"{name} = {expression}\n" for name, expression in expressions.items())


def _end(push: bool) -> str:
    return f"- update:{literal(push)}\n"
