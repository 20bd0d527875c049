"""A first request and its retries, as lines for a submit file."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

RETRIES_FROM = "25.2.1"

_HOLDS = " + ".join(
    f"(NumHoldsByReason.{reason} ?: 0)"
    for reason in ("JobOutOfResources", "StartdHeldJob", "SystemPolicy")
)
# Sites reuse codes, so the reason counts too. It may begin with a host's name, which is skipped.
_PAST_THE_HOST = "(?i)^(Error from [^ ]+)?+"
_OTHER = "cpu|core|disk|space|gpu|time|hours|hrs|wast"
_OTHER_FATE = "exit|stuck|hung|hang|stall|idle|progress"
_NAMES_MEMORY_ALONE = f'regexp("{_PAST_THE_HOST}(?!.*({_OTHER})).*memory", HoldReason)'
_NAMES_OTHER_ALONE = (
    f'regexp("{_PAST_THE_HOST}(?!.*(?<!gpu )memory).*({_OTHER}|{_OTHER_FATE})", HoldReason)'
)
# MemoryUsage is rounded up. A policy on memory may judge by it, but it is no evidence by itself.
_IS_FOR_MEMORY = (
    f"member(HoldReasonCode, {{21, 26, 34}}) && ({_NAMES_MEMORY_ALONE} ? "
    "HoldReasonCode == 34 || HoldReasonSubCode == 102 || MemoryUsage > MemoryProvisioned : "
    f"ResidentSetSize_RAW > 1024 * MemoryProvisioned && !{_NAMES_OTHER_ALONE})"
)


@functools.lru_cache(maxsize=64)
def takes_retries(condor_version: str) -> bool | None:
    """Whether the HTCondor of this CondorVersion has retry_request_memory, if it names one."""
    found = re.search(r"[0-9]{1,9}(?:\.[0-9]{1,9}){2}", condor_version)
    if not found:
        return None
    return [*map(int, found[0].split("."))] >= [*map(int, RETRIES_FROM.split("."))]


def lines(tries_mib: Sequence[int]) -> list[str]:
    """The tries as lines of a submit file. Some sites refuse a size without a unit."""
    found = [f"request_memory = {mib} MB" for mib in tries_mib[:1]]
    if retries := ", ".join(f"{mib} MB" for mib in tries_mib[1:]):
        found.append(f"retry_request_memory = {retries}")
    return found


def lines_for_older_pools(tries_mib: Sequence[int]) -> list[str]:
    """The same without retries: the job is held, raises its request, and releases itself.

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
