"""Keeps every running job's usage, across restarts of the hook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..decide import usage
from ..decide.usage import Usage
from ..sense.jobs import JobReading
from . import sandbox
from .sandbox import Sandboxes
from .store import Store

# Where we cannot write in the sandbox, only a collector update carries a job's figures to it.
# A short job could end before the next one, so jobs of this age get an extra update.
_YOUNG_S = (15, 150)


class Tracker:
    def __init__(self, store: Store, with_pss: bool, sandboxes: Sandboxes | None = None) -> None:
        self._store = store
        self._sandboxes = sandboxes
        self._with_pss = with_pss
        self._updated_s: float | None = None
        self._store_is_current = False
        self._usages: dict[str, Usage] = {}
        self.by_slot: dict[str, Usage] = {}
        self.wants_push = False
        self.problem = ""
        try:
            self._usages = store.load()
        except OSError as error:
            self._note(error)

    def update(self, jobs: Sequence[JobReading], held_mib: Mapping[str, int], now_s: float) -> None:
        gap_s = 0 if self._updated_s is None else now_s - self._updated_s
        self._updated_s = now_s
        if not jobs and not self._usages and self._store_is_current:
            return
        usages = {}
        for job in jobs:
            last = self._usages.get(job.key)
            if job.age_s is not None:
                held = held_mib.get(job.key, job.held_kib / 1024)
                usages[job.key] = usage.sample(last, held, job.cpu_s, job.age_s, now_s, gap_s)
            elif last:  # it has ended, and its output is being transferred
                usages[job.key] = last
        pss_mib = self._store.new_pss_mib() if self._with_pss else {}
        for key in pss_mib.keys() & usages.keys():
            series = usage.extend(usages[key].pss_mib, pss_mib[key], now_s)
            usages[key] = usages[key]._replace(pss_mib=series)
        self._usages = usages
        self.by_slot = {job.slot: usages[job.key] for job in jobs if job.slot and job.key in usages}
        self._hand_on(jobs)

    def _hand_on(self, jobs: Sequence[JobReading]) -> None:
        figures = {key: sandbox.assignments(found) for key, found in self._usages.items()}
        young = 0
        for job in jobs:
            if self._sandboxes and job.key in figures:
                is_delivered = self._sandboxes.deliver(job.key, figures[job.key]) or self._with_pss
                young += not is_delivered and _YOUNG_S[0] <= (job.age_s or 0) < _YOUNG_S[1]
        # A push resends every slot's ad, which is worth it only if most jobs need it.
        self.wants_push = 2 * young > len(jobs)
        try:
            self._store.save(self._usages, figures)
            if self._with_pss:
                self._store.ask_helper(jobs, figures)
            self._store_is_current, self.problem = True, ""
        except OSError as error:
            self._note(error)

    def _note(self, error: OSError) -> None:
        self.problem = f"cannot keep job usage in {self._store.folder}: {error.strerror}"
