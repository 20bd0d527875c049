"""Whether any node of the pool could run what is advised."""

from __future__ import annotations

from collections.abc import Iterable

from ..condor.ads import number, value
from ..condor.daemons import Daemons
from ..text import size
from .groups import JobGroup

_SIZES = ("TotalSlotMemory", "MemwatchRam")


def largest_if_below(daemons: Daemons, request_mib: float) -> float | None:
    """The pool's largest slot, if the pool can be asked and that is too small for the request."""

    def largest(hurried: Daemons) -> float:
        # A node's first slot nearly always settles it, and a pool of static slots has many more.
        first_mib = _largest(hurried, "SlotID == 1")
        if first_mib >= request_mib:
            return first_mib
        return max(first_mib, _largest(hurried, f"TotalSlotMemory > {first_mib}"))

    found_mib = daemons.if_quick(largest) if request_mib and daemons.has_collector else None
    return found_mib if found_mib and found_mib < request_mib else None


def _largest(daemons: Daemons, constraint: str) -> float:
    """A node that lends takes no request above its RAM, whatever its slots offer."""
    slots = daemons.slots(f"DynamicSlot isnt true && {constraint}", _SIZES)
    sizes = (filter(None, (number(value(slot, name)) for name in _SIZES)) for slot in slots)
    return max((min(both, default=0) for both in sizes), default=0)


def for_groups(daemons: Daemons, groups: Iterable[JobGroup]) -> float | None:
    return largest_if_below(daemons, max((max(tries_mib(group)) for group in groups), default=0))


def tries_mib(group: JobGroup) -> list[int]:
    return [group.recommended_request_mib or 0, *group.recommended_retry_mib]


def warning(request_mib: float, largest_mib: float | None) -> str | None:
    if largest_mib is None or request_mib <= largest_mib:
        return None
    return (
        f"No node in this pool could run a request of {size(request_mib)}: the largest slot has "
        f"{largest_mib:.0f} MiB."
    )
