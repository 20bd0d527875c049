"""A first request and its retries, as lines for a submit file."""

from __future__ import annotations

from collections.abc import Sequence

RETRIES_FROM = "25.2.1"

_HOLDS = " + ".join(
    f"(NumHoldsByReason.{reason} ?: 0)"
    for reason in ("JobOutOfResources", "StartdHeldJob", "SystemPolicy")
)
# The kernel's limit gives code 34. A site's policy may give no subcode, so the figures count too.
_IS_FOR_MEMORY = (
    "member(HoldReasonCode, {21, 26, 34}) && (HoldReasonSubCode == 102 || "
    "MemoryUsage > MemoryProvisioned || (HoldReasonCode == 34 && HoldReasonSubCode == 0))"
)


def lines(tries_mib: Sequence[int]) -> list[str]:
    """Some sites refuse a size without a unit."""
    found = [f"request_memory = {mib} MB" for mib in tries_mib[:1]]
    if retries := ", ".join(f"{mib} MB" for mib in tries_mib[1:]):
        found.append(f"retry_request_memory = {retries}")
    return found


def lines_for_older_pools(tries_mib: Sequence[int]) -> list[str]:
    """The job is held, its holds choose its next request, and it releases itself.

    HTCondor 25 can count one hold several times. That may skip a retry, but must not end them, so
    the size of the last slot does. The count only stops a loop, if a site cuts the request.
    """
    retries = len(tries_mib) - 1
    if retries < 1:
        return lines(tries_mib)
    return [
        f"+MemoryHolds = {_HOLDS}",
        f"request_memory = {{{', '.join(map(str, tries_mib))}}}[min({{MemoryHolds, {retries}}})]",
        f"periodic_release = MemoryHolds < 10 && MemoryProvisioned < {tries_mib[-1]} && "
        + _IS_FOR_MEMORY,
    ]
