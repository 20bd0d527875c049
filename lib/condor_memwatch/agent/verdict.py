"""What the gate has made of a sample."""

from __future__ import annotations

import math
from typing import NamedTuple

HEALTHY, SHORT, STARVED, UNKNOWN = "healthy", "short", "starved", "unknown"


class Verdict(NamedTuple):
    is_starved: bool | None = None  # None if the gate cannot tell.
    reason: str = ""
    usable_mib: int | None = None  # What all jobs may request together. None unless it is short.

    @property
    def is_short(self) -> bool:
        """Whether outside use is beyond the allowance. A node can be starved as well."""
        return self.usable_mib is not None

    @property
    def state(self) -> str:
        if self.is_starved is None:
            return UNKNOWN
        if self.is_starved:
            return STARVED
        return SHORT if self.is_short else HEALTHY

    def limit_mib(self, if_healthy: int | None) -> int | None:
        """What may be promised in all, which is the headroom of a node without jobs."""
        if self.is_starved is None:
            return None
        if self.is_starved:
            return 0
        return self.usable_mib if self.is_short else if_healthy


def idle_cores(free_cores: float, free_mib: float, headroom_mib: float) -> int:
    """The free cores that lack memory: with headroom for half the slots' free Memory, half do."""
    if free_mib <= 0:
        return 0
    return math.ceil(free_cores * (1 - min(max(headroom_mib, 0) / free_mib, 1)))
