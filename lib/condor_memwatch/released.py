"""Keeps scripts, hooks and config files of release 1.0 working with today's code."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

# Each old module, and the modules that hold its names now.
MOVED = {
    "jobs.logfile": ("condor.logfile",),
    "jobs.sandbox": ("agent.sandbox",),
    "jobs.store": ("agent.store",),
    "jobs.tracker": ("agent.tracker",),
    "jobs.usage": ("decide.usage",),
    "pool.daemons": ("condor.ads", "condor.daemons"),
    "pool.deadline": ("condor.deadline",),
    "publish.deadman": ("agent.deadman",),
    "publish.hook": ("agent.hook",),
    "publish.snapshot": ("agent.snapshot",),
    "publish.startd": ("condor.versions", "condor.tools"),
    "publish.survey": ("agent.survey",),
}

# The gate of release 1.0 has no templates, and expects the hook to print these expressions.
_AGE = "(FirstUpdateMemwatchAge ?: (MyCurrentTime - MemorySampleTime))"
_CARVED = "TotalSlotMemory - Memory"
TEMPLATES = {
    "FIGURE": "MemoryStale ? undefined : <figure>",
    "FIRSTUPDATEMEMWATCHAGE": "max({min({MyCurrentTime, time()}) - MemorySampleTime, "
    "MemorySampleTime - time()})",
    "MEMORYSTALE": f"{_AGE} > <stale_s>",
    "MEMORYSTARVED": f"{_AGE} > <hold_s> ? undefined : true",
    "FIRSTUPDATEMEMWATCHUSABLE": f"{_AGE} > <hold_s> ? undefined : <usable_mib>",
    "FIRSTUPDATEMEMWATCHHOME": "<first_slot>",
    "FIRSTUPDATEMEMWATCHOWN": 'PartitionableSlot isnt true ? (((State == "Claimed" || '
    'State == "Preempting") && Activity != "Idle") ? Memory : 0) : BackfillSlot is true ? '
    f"min({{(sum(ChildMemory) ?: ({_CARVED})), {_CARVED}}}) : {_CARVED}",
    "TERM": "SlotEval(<slot>, FirstUpdateMemwatchOwn)",
    "FIRSTUPDATEMEMWATCHPROMISED": "<terms>",
    "MEMORYHEADROOM": "SlotEval(<first_slot>, MemoryStale ? undefined : "
    "max({<limit_mib> - FirstUpdateMemwatchPromised, 0}))",
    "SLOTMERGECONSTRAINT": 'TARGET.MyType isnt "StartD"',
}

_Class = TypeVar("_Class", bound=type)


class MovedModules:
    """An import hook that fills an old module with the names of its successors."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, module = name.partition(".")
        is_moved = package == __package__ and module in MOVED
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for successor in MOVED[module.__name__.partition(".")[2]]:
            names = vars(importlib.import_module(f"{__package__}.{successor}"))
            vars(module).update({n: v for n, v in names.items() if not n.startswith("__")})


def keep_old_paths() -> None:
    # It goes first, because an upgrade by `cp -r` leaves the old files in place.
    sys.meta_path.insert(0, MovedModules())


def old_fields(**new_names: str) -> Callable[[_Class], _Class]:
    """Lets a NamedTuple be read, built and changed by the names that its fields used to have."""

    def translating(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *given, **named: method(
            *given, **{new_names.get(name, name): value for name, value in named.items()}
        )

    def decorate(cls: _Class) -> _Class:
        for old, new in new_names.items():
            setattr(cls, old, getattr(cls, new))
        for method in ("__new__", "_replace"):
            setattr(cls, method, translating(getattr(cls, method)))
        return cls

    return decorate
