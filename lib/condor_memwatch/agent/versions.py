"""The HTCondor versions with a fault that matters to us. Each range includes both its ends.

zz-memwatch.versions.conf lists the first three sets too.
"""

from __future__ import annotations

import re

Version = tuple[int, ...]

# In these, a cron job's `- update:true` pushes nothing to the collector.
NO_PUSH = (
    ((23, 7, 2), (23, 10, 999)),
    ((24, 0, 0), (24, 0, 17)),
    ((24, 1, 1), (24, 12, 17)),
    ((25, 0, 0), (25, 0, 7)),
    ((25, 1, 0), (25, 6, 1)),
)
# The gate sees the hook's output only at the next update.
LAGGING_START = (
    ((24, 0, 18), (24, 0, 20)),
    ((24, 12, 18), (24, 12, 20)),
    ((25, 0, 8), (25, 0, 10)),
    ((25, 7, 2), (25, 10, 1)),
)
# A static slot's claim is granted without a look at its Requirements.
UNCHECKED_CLAIMS = (
    ((23, 7, 2), (23, 10, 22)),
    ((24, 0, 0), (24, 0, 6)),
    ((24, 1, 1), (24, 6, 1)),
)
# Under cgroup v2, ImageSize includes file cache. In later ones it is the peak of the job's memory.
CACHE_IN_IMAGE_SIZE = (
    ((0, 0, 0), (23, 0, 18)),
    ((23, 1, 0), (23, 10, 18)),
    ((24, 0, 0), (24, 0, 1)),
    ((24, 1, 0), (24, 2, 0)),
)


def pushes_one_slot(version: Version) -> bool:
    """The cure for NO_PUSH also made a push send only the slots that its ad is for."""
    return version > NO_PUSH[0][0] and not has_fault(version, NO_PUSH)


def has_fault(version: Version, fault: tuple[tuple[Version, Version], ...]) -> bool:
    return any(first <= version <= last for first, last in fault)


def parse(text: str) -> Version:
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", text)
    return tuple(map(int, match.groups())) if match else ()
