"""Tells which attributes a file's ads lack, if they were saved with `-attributes`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..condor.ads import STATUSES
from ..condor.jobad import JobAd

_FEWEST_IN_WHOLE_AD = 50  # condor_submit alone sets more than this.


def checked(
    ads: Iterable[JobAd], also_needed: Sequence[Sequence[str]], warn: Callable[[str], None]
) -> Iterator[JobAd]:
    """Passes the ads on. Any one name of each list in `also_needed` will do."""
    lacking: Counter[str] = Counter()
    count = 0
    for ad in ads:
        if len(ad) < _FEWEST_IN_WHOLE_AD:
            lacking.update(
                names[0] for names in (*_needed(ad), *also_needed) if not ad.has_any(*names)
            )
        count += 1
        yield ad
    if lacking:
        warn(
            f"{max(lacking.values())} of {count} ads lack {', '.join(lacking)}; "
            "add what is missing to -attributes, or leave that option out"
        )


def _needed(ad: JobAd) -> Iterator[Sequence[str]]:
    yield from (["ProcId"], ["JobStatus"], ["RequestMemory"])
    status = STATUSES.get(ad.number("JobStatus"), "finished")
    if status == "held":
        yield ["HoldReason"]
    if status == "finished" or ad.has_any("JobCurrentStartDate"):
        # MemoryUsage is usually a formula of the resident size.
        usage = ["ResidentSetSize_RAW", "ResidentSetSize", "RealMemoryUsage"]
        yield usage if ad.is_formula("MemoryUsage") else [*usage, "MemoryUsage"]
        has_rerun = (ad.number("NumJobStarts") or ad.number("JobRunCount") or 1) > 1
        is_timed = ad.has_any("JobCurrentStartDate", "JobCurrentStartExecutingDate")
        if has_rerun or not is_timed or not ad.has_any("CompletionDate", "EnteredCurrentStatus"):
            yield ["RemoteWallClockTime"]
