"""The startd cron job. Its loop is: plan, sample one tick, decide, and tell each output."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable

from .. import __version__
from ..condor import site
from ..condor.tools import Startd
from ..decide import schedule
from ..decide.decision import Decision, decide
from ..decide.state import resumed
from ..decide.tick import Feedback
from ..errors import MemwatchError
from ..sense import processes
from ..sense.kernel import Kernel
from .complaints import Complaints
from .deadman import DeadmanSwitch
from .job_usage import JobUsage
from .journal import Journal
from .lister import Lister
from .nameplate import Nameplate
from .node_ad import NodeAd
from .orders import Orders
from .sampler import Sampler
from .start_log import StartLog
from .textfile import Textfile

Output = Callable[[Decision], Feedback]


class Hook:
    def __init__(
        self, kernel: Kernel, startd: Startd, startd_pid: int, clock_s: Callable[[], float]
    ) -> None:
        macros = startd.macros()
        self._lister = Lister(startd, macros)
        self._lister.ask(frozenset(), -float("inf"))
        placement = site.placement(macros, is_root=processes.real_uid(kernel, startd_pid) == 0)
        self.settings, bad_settings = site.read_settings(macros, kernel, placement)
        self._bad_config = tuple(map(Feedback, site.problems(macros, self.settings) + bad_settings))
        if self.settings.sheds and not site.can_shed(macros):
            self.settings = self.settings._replace(shed="dry-run")
        self._clock_s = clock_s
        journal = Journal(macros.get("LOG", ""))
        folders = site.execute_folders(macros)
        self._sampler = Sampler(kernel, self.settings, clock_s, startd_pid, folders, placement)
        # The verdict goes out first, since the others write to disks that may be slow.
        self.outputs: list[Output] = [
            NodeAd(startd, macros, self.settings),
            Orders(startd, macros, self.settings),
            Nameplate(kernel),
            journal,
            StartLog(macros.get("STARTD_LOG", "")),
            JobUsage(macros, self.settings, startd_pid),
            Textfile(self.settings),
            Complaints(),
        ]
        self._feedback: tuple[Feedback, ...] = ()
        self._state, self._plan = resumed(journal.recall(), time.time(), clock_s), schedule.Plan()

    def step(self) -> float:
        """One turn of the loop. Returns how long to sleep."""
        now_s = self._clock_s()
        if self._sampler.is_at_rest(self._plan, now_s):
            return self._plan.wait_s
        plan = schedule.plan(self._state, self.settings, now_s)
        if plan.ask_startd:
            self._lister.ask(self._state.job_keys, now_s)
        tick = self._sampler.sample(plan)._replace(
            listing=self._lister.listing, feedback=self._bad_config + self._feedback
        )
        self._state, decision = decide(self._state, tick, self.settings)
        self._feedback = tuple(output(decision) for output in self.outputs)
        self._plan = schedule.plan(self._state, self.settings, tick.now_s)
        return self._plan.wait_s


def main(tools_folder: str = "") -> int:
    if tools_folder == "--version":  # lets `install` and `check` see that the hook can start
        print(__version__)
        return 0
    # A reconfig sends SIGHUP. The startd then starts a new hook, with the new settings and code.
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(0))
    try:
        hook = Hook(Kernel(), Startd(tools_folder), os.getppid(), time.monotonic)
        deadman = DeadmanSwitch(max(4 * hook.settings.silence_s, 60))
        while True:
            deadman.postpone(time.monotonic())
            time.sleep(hook.step())
    except MemwatchError as error:
        print(f"memwatch: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the startd has gone
        return 1
