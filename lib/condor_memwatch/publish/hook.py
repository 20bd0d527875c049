"""The startd cron job: sample, decide, print."""

from __future__ import annotations

import math
import os
import signal
import sys
import time
from collections.abc import Callable

from .. import __version__
from .. import settings as settings_module
from ..decide import cadence, gate
from ..errors import MemwatchError
from ..files import write_atomically
from ..jobs.sandbox import Sandboxes
from ..jobs.store import Store
from ..jobs.tracker import Tracker
from ..sense.kernel import Kernel
from ..sense.node import NodeReading, NodeSensor
from ..text import printable, size
from . import classad, prometheus
from .deadman import DeadmanSwitch
from .startd import NO_PUSH, Slot, Startd, has_fault, parse_version, updates_often
from .survey import Survey

_USAGE_PRINT_S = 4
_PUSH_REFUSED = (
    "this HTCondor version ignores a cron job's push, and condor_update_machine_ad failed: "
    "give user condor WRITE access to its own startd, or set UPDATE_INTERVAL = 60"
)


class Hook:
    def __init__(
        self, kernel: Kernel, startd: Startd, startd_pid: int, clock_s: Callable[[], float]
    ) -> None:
        self._kernel, self._startd, self._clock_s = kernel, startd, clock_s
        self._macros = startd.macros()
        version = parse_version(self._macros.get("CONDOR_VERSION", ""))
        self._pushes_by_tool = has_fault(version, NO_PUSH)
        ram_mib = NodeSensor(kernel).read().ram_mib
        self.settings, self._bad_settings = settings_module.parse(self._macros, ram_mib)
        sandboxes = None
        if self.settings.reports_job_usage and "EXECUTE" in self._macros:
            is_nested = self._macros.get("STARTER_NESTED_SCRATCH", "").lower() == "true"
            sandboxes = Sandboxes(self._macros["EXECUTE"], is_nested)
        store = Store(f"{self._macros['LOCK']}/memwatch", startd_pid)
        self._tracker = Tracker(store, self.settings.pss, sandboxes)
        self._survey = Survey(
            kernel, startd, startd_pid, self._macros, self.settings, self._tracker
        )
        self._state, self._told = gate.State(), cadence.Told()
        self._slots: list[Slot] = []
        self._complained: set[str] = set()
        self._textfile_problem = self._largest = ""
        self._largest_s = self._usage_s = self._usage_sampled_at = -math.inf
        self._usage_was_empty = False

    def step(self) -> float:
        """One sample. Returns how long to sleep."""
        survey, now_s = self._survey, self._clock_s()
        if survey.is_at_rest(now_s):
            return cadence.SAMPLE_S
        self._kernel.faults.clear()
        self._startd.reap()
        node = survey.read(now_s)
        now_s = self._clock_s()  # on a thrashing node, that can take a minute
        totals = survey.layout.totals if survey.layout else None
        self._state = gate.step(self._state, node, survey.census, totals, self.settings, now_s)
        verdict, problems = self._state.verdict, self._problems()
        has_rivals = verdict.usable_mib is not None and len(self._slots) > 1
        news = cadence.News(
            verdict.starved, node.available_mib, verdict.usable_mib, "; ".join(problems),
            frozenset(job.key for job in survey.jobs or []) if has_rivals else frozenset(),
            self._tracker.wants_push,
        )  # fmt: skip
        action = cadence.decide(self._told, news, now_s, time.time(), self.settings.stale_s)
        self._told = action.told
        self._print_jobs(now_s, action.push_now)
        if action.print_now:
            self._print_node(node, problems, action.push_now, now_s)
        return cadence.sample_interval_s(node.available_mib, node.ram_mib)

    def _problems(self) -> list[str]:
        problems = [
            *self._bad_settings,
            *self._kernel.faults.values(),
            *filter(None, (self._survey.problem, self._tracker.problem, self._textfile_problem)),
        ]
        if self._survey.jobs is None:
            problems.append(
                "the ledger is off: a job is hidden, by hidepid or in a virtual machine"
            )
        if self._startd.push_failed and not updates_often(self._macros):
            problems.append(_PUSH_REFUSED)
        return problems

    def _print_jobs(self, now_s: float, at_once: bool) -> None:
        layout, usages = self._survey.layout, self._tracker.by_slot
        if layout and not self._slots:
            self._slots = [slot for slot in layout.slots if not slot.is_dynamic]
            _emit(classad.promises_ads(self._slots))
        sampled_at = self._survey.jobs_sampled_at
        is_new = sampled_at != self._usage_sampled_at and bool(usages or not self._usage_was_empty)
        if self._slots and is_new and (at_once or now_s - self._usage_s >= _USAGE_PRINT_S):
            _emit(classad.usage_table_ad(self._slots[0].name, usages, sampled_at))
            self._usage_s, self._usage_sampled_at = now_s, sampled_at
            self._usage_was_empty = not usages

    def _print_node(self, node: NodeReading, problems: list[str], push: bool, now_s: float) -> None:
        layout, verdict = self._survey.layout, self._state.verdict
        if verdict.starved:
            verdict = verdict._replace(reason=verdict.reason + self._largest_outsider(now_s))
        values = classad.measured(node, self._survey.census, verdict, time.time())
        if problems:
            values["MemwatchProblem"] = "; ".join(problems)[:400]
        slots_mib = layout.totals.total_mib if layout else None
        first_slot = self._slots[0].name if self._slots else None
        _emit(classad.node_ad(values, verdict, first_slot, slots_mib, self.settings, push))
        if push and self._pushes_by_tool:
            self._startd.push(self._macros)
        self._write_textfile(values, len(problems))
        # The startd keeps our stderr in memory.
        for complaint in {*problems, *self._kernel.absences.values()} - self._complained:
            if len(self._complained) < 100:
                self._complained.add(complaint)
                print(f"memwatch: {printable(complaint)}", file=sys.stderr, flush=True)

    def _largest_outsider(self, now_s: float) -> str:
        if now_s - self._largest_s >= 60:
            self._largest_s, self._largest = now_s, ""
            if largest := self._survey.job_sensor.largest_outsider():
                name, pid, mib = largest
                self._largest = f"; largest: {name} (pid {pid}), {size(mib)}"
        return self._largest

    def _write_textfile(self, values: dict[str, classad.Value], problems: int) -> None:
        if path := self.settings.textfile:
            try:
                write_atomically(path, prometheus.textfile(values, self._state.verdict, problems))
                self._textfile_problem = ""
            except OSError as error:
                self._textfile_problem = f"cannot write MEMWATCH_TEXTFILE {path}: {error.strerror}"


def _emit(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def main(tools_folder: str = "") -> int:
    if tools_folder == "--version":  # lets `install` and `check` see that the hook can start
        print(__version__)
        return 0
    # A reconfig sends SIGHUP. The startd then starts a new hook, with the new settings and code.
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(0))
    try:
        hook = Hook(Kernel(), Startd(tools_folder), os.getppid(), time.monotonic)
        deadman = DeadmanSwitch(max(4 * hook.settings.stale_s, 60))
        while True:
            deadman.postpone(time.monotonic())
            time.sleep(hook.step())
    except MemwatchError as error:
        print(f"memwatch: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the startd has gone
        return 1
