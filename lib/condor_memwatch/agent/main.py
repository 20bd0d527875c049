"""The hook: a startd cron job that samples the node, judges it, and tells the startd."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time

from .. import __version__
from ..errors import MemwatchError
from ..linux.kernel import Kernel
from ..linux.node import NodeSensor
from . import ads, debug
from .config import Config
from .deadman import LONGEST_START_S, DeadmanSwitch
from .errands import Spawn, Writer, in_thread
from .features import Features, Supplies
from .gate import Gate
from .peers import Announcer, Figures
from .problems import Problems
from .publisher import Publisher
from .sample import Sample
from .sampling import Clock, Sampler
from .sensors import Sensors, watched_startd_file
from .startd import Startd
from .statefile import StateFile
from .tools import Tools
from .turn import NO_WISHES, Turn, Wishes
from .verdict import HEALTHY

END_LOANS = signal.SIGUSR1
_LONGEST_STAY_S = 120  # A reconfig waits this long at most for a danger to pass.
_LONGEST_HANDOVER_S = 3  # A hook waits this long at most for its files, as it starts and ends.
_LATE_GATE_S = 10  # A slot's gate may only have been late, so the startd is asked again this often.


class Hook:
    def __init__(
        self, config: Config, sensors: Sensors, startd: Startd, clock: Clock, spawn: Spawn
    ) -> None:
        settings, bad_settings = config.settings_for(sensors.node)
        if settings.debug:
            debug.start(config.log_folder)
        debug.log("started version %s, with %s", __version__, settings)
        self.problems = Problems(clock.monotonic)
        self.problems.set("config", *config.problems(settings), *bad_settings)
        self.settings = settings = config.in_effect(settings)

        self._startd = startd
        self.sampler = Sampler(sensors, startd, settings, clock)
        self.gate = Gate(settings)
        self._gate_file = StateFile(config.state_folder, "gate", "the gate's state")
        self._publisher = Publisher(startd, config, settings)
        self._announcer = Announcer()
        supplies = Supplies(config, settings, sensors, clock, self.gate.culprits, startd.has_read)
        self.features = Features(supplies)
        self.wishes = NO_WISHES  # Those of the last turn.
        self.ends_loans = False

        self.writer = Writer(spawn)
        noting = watched_startd_file(config.state_folder).saving(sensors.watched_startd._asdict())
        chores = [self.gate.taking_over(self._gate_file), noting, *self.features.starting()]
        self.writer.take_on(chores, clock.monotonic())

    @property
    def wait_s(self) -> float:
        """How long to sleep before the next turn."""
        return self.sampler.wait_s(self.wishes)

    def step(self) -> Turn:
        """One turn of the loop. Returns it with all the features' wishes."""
        gate, publisher, startd = self.gate, self._publisher, self._startd
        first_wishes = self.features.adopt()
        last_wishes = self.wishes | first_wishes
        sample = self.sampler.read(gate.verdict.state == HEALTHY, last_wishes)
        verdict = gate.update(sample, last_wishes)
        own_wishes, problems = self._note_problems(sample), self.problems.messages
        has_told_figures = publisher.tell_figures(sample, verdict, problems)
        with self.problems.catching("telling other startds"):
            self._tell_other_startds(sample)

        publisher.grant(first_wishes, sample.now_s)
        turn = Turn(
            sample=sample,
            verdict=verdict,
            wishes=own_wishes,
            new_kills=gate.new_kills,
            believed_for_requests_mib=gate.believed_for_requests_mib,
            problems=problems,
            has_told_figures=has_told_figures,
            told_bytes=startd.told_bytes,
            push_failure=startd.push_failure,
            ends_loans=self.ends_loans,
        )
        for name, feature in self.features.running.items():
            wishes = NO_WISHES
            with self.problems.catching(name):
                wishes = feature.update(turn)
            self.problems.set(name, *wishes.problems)
            if wishes != NO_WISHES:
                publisher.grant(wishes, sample.now_s)
                turn = turn._replace(wishes=turn.wishes | wishes, told_bytes=startd.told_bytes)

        self.wishes = turn.wishes
        publisher.update_collector(sample, turn.wishes)
        chores = gate.handing_over(self._gate_file, sample.now_s) + debug.chores()
        self.writer.take_on(chores + first_wishes.chores + turn.wishes.chores, sample.now_s)
        return turn

    def _tell_other_startds(self, sample: Sample) -> None:
        if sample.slots and sample.node.memory:
            overrun_mib = sample.accounts.overrun_mib if sample.accounts else 0
            self._announcer.announce(Figures(sample.own_slots_mib, overrun_mib))

    def _note_problems(self, sample: Sample) -> Wishes:
        """Notes those that are no feature's. Returns what it takes to see one of them end."""
        for fault in sample.node.faults:  # A file that this kernel lacks is worth one line too.
            self.problems.complain(fault.message)
        found = [*sample.problems, self._publisher.problem, *self.writer.problems(sample.now_s)]
        wishes = NO_WISHES
        if sample.slots and not self.settings.publish_only and (slot := sample.slots.ungated):
            found.append(f"the Requirements of {slot} lack the gate")
            wishes = Wishes(slots_since_s=sample.now_s - _LATE_GATE_S)
        self.problems.set("the hook", *found)
        return wishes


def main(deadman: DeadmanSwitch, tools_folder: str = "") -> int:
    if tools_folder == "--version":  # This lets `install` and `check` see that the hook can start.
        print(__version__)
        return 0
    # A reconfig sends SIGHUP. The startd then starts a new hook, with the new settings and code.
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(0))
    with contextlib.suppress(OSError), open("/proc/self/comm", "w", encoding="ascii") as name:
        name.write("memwatch")
    try:
        _run(Tools(tools_folder), deadman)
        return 0
    except MemwatchError as error:
        print(f"memwatch: {error}", file=sys.stderr)
    except BrokenPipeError:  # The startd has gone.
        pass
    return 1


def _run(tools: Tools, deadman: DeadmanSwitch) -> None:
    # `install` and `uninstall` send this before they turn lending off.
    recalls: list[bool] = []
    signal.signal(END_LOANS, lambda *_: recalls.append(True))
    config, kernel, startd_pid = Config.read(tools), Kernel(), os.getppid()
    startd = Startd(tools, config, in_thread)
    if not config.has_gate:
        # Without its rules no figure would ever expire, so none is given.
        startd.tell(ads.problem_ad(config.lack_of_files))
        signal.pause()
    startd.ask_for_slots((), time.monotonic())
    # The hook has inherited the startd's limits, and can look at itself even under hidepid.
    node = NodeSensor(kernel, config.confinement(kernel, startd_pid, limits_of="self"))
    hook = Hook(config, Sensors(kernel, node, startd_pid), startd, time, in_thread)
    hook.writer.finish(_LONGEST_HANDOVER_S)
    reconfigs_s: list[float] = []
    signal.signal(signal.SIGHUP, lambda *_: reconfigs_s.append(time.monotonic()))
    longest_silence_s = max(4 * hook.settings.silence_s, 60)
    deadman.postpone(LONGEST_START_S)
    while True:
        hook.ends_loans = bool(recalls)
        turn = hook.step()
        if turn.has_told_figures:
            deadman.postpone(longest_silence_s)
        if reconfigs_s:
            may_stay = turn.sample.now_s - reconfigs_s[0] < _LONGEST_STAY_S
            if not (turn.wishes.no_restart and may_stay):
                break
        time.sleep(hook.wait_s)
    hook.writer.finish(_LONGEST_HANDOVER_S)
