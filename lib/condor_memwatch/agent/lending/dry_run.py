"""Lends nothing, and estimates from the real forecasts what lending would gain."""

from __future__ import annotations

from ..accounting import FULL_SHARE
from ..config import Config
from ..sample import Sample
from ..settings import Settings
from ..turn import NO_WISHES, Feature, Turn, Wishes
from .outlook import Outlook

_MOST_LENT_RAMS = 2  # zz-memwatch.lend.conf has the same limit.


class DryRun(Feature):
    def __init__(self, config: Config, settings: Settings) -> None:
        self._outlook = Outlook(config, settings)

    def update(self, turn: Turn) -> Wishes:
        sample, slots = turn.sample, turn.sample.slots
        if slots is None:
            return NO_WISHES
        wishes = self._outlook.follow(sample, slots)
        capacity_mib = self._outlook.capacity_mib(turn)
        if capacity_mib is None or not slots.partitionable:
            return wishes
        credit_mib = sum(self._outlook.credits_mib.values())
        return wishes | Wishes(could_gain_cores=could_gain_cores(sample, capacity_mib, credit_mib))


def could_gain_cores(sample: Sample, capacity_mib: int, credit_mib: int) -> float:
    """The cores that borrowers would have, if jobs like the running ones were waiting."""
    jobs = [job for job in sample.jobs if job.request_mib]
    requested_mib, ram_mib = sample.promised_mib, sample.own_slots_mib
    # A node with room for more jobs is waiting for those, and not for memory.
    if requested_mib < FULL_SHARE * ram_mib:
        return 0
    forecast_mib = max(requested_mib - credit_mib, 1)
    # The last loan needs room for its whole request, and not only for its forecast.
    room_mib = max(capacity_mib - forecast_mib - credit_mib / len(jobs), 0)
    times_as_many = min(room_mib / forecast_mib, _MOST_LENT_RAMS * ram_mib / requested_mib)
    return min(times_as_many * sum(job.cpus for job in jobs), sample.free_cores)
