"""The loop without its outputs, for scripts that used release 1.0's class of this name."""

from __future__ import annotations

from collections.abc import Mapping

from ..condor import site
from ..condor.tools import Startd
from ..decide import schedule
from ..decide.census import Census
from ..decide.decision import decide, listing_problem
from ..decide.state import State
from ..decide.tick import Layout
from ..sense.jobs import JobReading
from ..sense.kernel import Kernel
from ..sense.node import NodeReading
from ..settings import Settings
from .lister import Lister
from .sampler import Sampler
from .tracker import Tracker


class Survey:
    def __init__(
        self,
        kernel: Kernel,
        startd: Startd,
        startd_pid: int | None,
        macros: Mapping[str, str],
        settings: Settings,
        tracker: Tracker,
    ) -> None:
        self._settings, self._tracker, self._lister = settings, tracker, Lister(startd, macros)
        self._state, self._now_s = State(), 0.0
        folders = site.execute_folders(macros)
        self._sampler = Sampler(kernel, settings, lambda: self._now_s, startd_pid, folders)
        self.job_sensor = self._sampler.job_sensor
        self.jobs: list[JobReading] | None = []
        self.jobs_sampled_at = 0.0
        self.census: Census | None = None
        self.layout: Layout | None = None
        self.problem = ""

    def is_at_rest(self, now_s: float) -> bool:
        return self._sampler.is_at_rest(schedule.plan(self._state, self._settings, now_s), now_s)

    def read(self, now_s: float) -> NodeReading:
        """Unlike the hook, this waits for the startd's list of slots when it needs one."""
        self._now_s, settings = now_s, self._settings
        tick = self._sampler.sample(schedule.plan(self._state, settings, now_s))
        state, _ = decide(self._state, tick._replace(listing=self._lister.listing), settings)
        if schedule.plan(state, settings, now_s).ask_startd:
            self._lister.ask(state.job_keys, now_s, wait=True)
            state, _ = decide(self._state, tick._replace(listing=self._lister.listing), settings)
        self._state, self.census, self.layout = state, state.census, state.listing.layout
        self.jobs = None if state.jobs is None else list(state.jobs)
        self.problem = listing_problem(state.listing)
        if tick.scan:
            self.jobs_sampled_at = tick.scan.began_at
            if tick.scan.seen is not None:
                self._tracker.update(tick.scan.seen, {}, now_s)
        return tick.node
