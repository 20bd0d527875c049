"""The list of features, and what each is given. One is loaded only when it is on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from .config import Config
from .culprit import CulpritFinder
from .errands import Chore
from .sampling import Clock
from .sensors import Sensors
from .settings import Settings
from .turn import NO_WISHES, Feature, Wishes


class Supplies(NamedTuple):
    """What the functions below take a feature's needs from. No feature sees all of it."""

    config: Config
    settings: Settings
    sensors: Sensors
    clock: Clock
    culprits: CulpritFinder
    has_read: Callable[[int], bool]  # Whether the startd has read that many bytes of ours.


def _shedding(given: Supplies) -> Feature:
    from .shedding.shedder import Shedder

    swap_mib, now_s = given.sensors.usable_swap_mib, given.clock.monotonic()
    return Shedder(given.config, given.settings, swap_mib, given.has_read, now_s)


def _lending(given: Supplies) -> Feature:
    if given.settings.lends:
        from .lending.lender import Lender

        return Lender(given.config, given.settings, given.clock.monotonic())
    from .lending.dry_run import DryRun

    return DryRun(given.config, given.settings)


def _journal(given: Supplies) -> Feature:
    from .journal.recorder import Recorder

    is_private, publish_only = given.sensors.are_processes_hidden, given.settings.publish_only
    return Recorder(given.config, publish_only, given.culprits.find, is_private)


def _job_usage(given: Supplies) -> Feature:
    from .usage.tracker import Tracker

    sensors = given.sensors
    image_size_is_peak = sensors.has_v2_job_cgroups() and not given.config.has_cache_in_image_size
    return Tracker(given.config, sensors.startd_pid, given.settings.pss, image_size_is_peak)


def _textfile(given: Supplies) -> Feature:
    from .prometheus import Textfile

    return Textfile(given.settings)


class Listed(NamedTuple):
    name: str
    start: Callable[[Supplies], Feature]
    is_on: Callable[[Settings], bool]
    place: Callable[[Supplies], str] = lambda given: given.config.state_folder  # Of its files.


# They run in this order, and each sees the wishes of those before it.
FEATURES = (
    Listed("shedding", _shedding, lambda settings: settings.shed != "false"),
    Listed("lending", _lending, lambda settings: settings.lend != "false"),
    Listed("the journal", _journal, lambda _: True, place=lambda given: given.config.log_folder),
    Listed("job usage", _job_usage, lambda settings: settings.reports_job_usage),
    Listed(
        "the Prometheus textfile",
        _textfile,
        lambda settings: settings.textfile is not None,
        place=lambda given: str(given.settings.textfile),
    ),
)


class Features:
    """Those that are on. Each is started by a chore, since it reads what the last hook left."""

    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._started: dict[str, Feature] = {}
        self.running: dict[str, Feature] = {}

    def starting(self) -> list[Chore]:
        given = self._supplies
        return [
            Chore(f"start {each.name}", each.place(given), functools.partial(self._start, each))
            for each in FEATURES
            if each.is_on(given.settings)
        ]

    def adopt(self) -> Wishes:
        """Lets those that have started since the last turn run, and gives their first wishes."""
        wishes = NO_WISHES
        if len(self._started) > len(self.running):
            known, started = self.running, dict(self._started)
            self.running = {f.name: started[f.name] for f in FEATURES if f.name in started}
            for name in started.keys() - known.keys():
                wishes |= started[name].first_wishes
        return wishes

    def _start(self, listed: Listed) -> None:
        self._started[listed.name] = listed.start(self._supplies)
