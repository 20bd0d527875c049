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
from . import ads, debug, features
from .advertise import Advertiser, PushWishes
from .config import Config
from .deadman import DeadmanSwitch
from .features import Shedding, Turn
from .gate import HEALTHY, Gate
from .peers import Announcer, Figures
from .problems import Problems
from .sampling import Clock, Sample, Sampler
from .sensors import Sensors
from .startd import Startd
from .tools import Tools

_NO_GATE_FILE = "zz-memwatch.gate.conf is missing or old: run condor_memwatch install, and reconfig"
_LONGEST_STAY_S = 120  # A reconfig waits this long at most for a danger to pass.


class Hook:
    def __init__(self, config: Config, sensors: Sensors, startd: Startd, clock: Clock) -> None:
        self.config, self.sensors, self.startd, self.clock = config, sensors, startd, clock
        self.problems = Problems(clock.monotonic)
        settings, bad_settings = config.settings_for(sensors.node)
        if settings.debug:
            with self.problems.catching("the debug log"):
                debug.start(config.log_folder, lambda why: self.problems.note_failure("log", why))
        debug.log("started version %s, with %s", __version__, settings)
        self.problems.set("config", *config.problems(settings), *bad_settings)
        self.settings = settings = config.in_effect(settings)

        self.sampler = Sampler(sensors, startd, settings, clock)
        self.gate = Gate(settings)
        self.advertiser = Advertiser(startd, config, settings, self.problems)
        self._announcer = Announcer()
        self.features = features.load(self)

    def step(self) -> Turn:
        sample = self.sampler.read(is_healthy=self.gate.verdict.state == HEALTHY)
        verdict = self.gate.update(sample)
        self._note_problems(sample)
        # The startd hears first, since the features write to disks that may be slow.
        self.advertiser.tell_startd(sample, verdict)
        with self.problems.catching("telling other startds"):
            self._tell_other_startds(sample)

        turn = Turn(sample, verdict, [], PushWishes(), self.sampler.wishes, Shedding())
        for name, feature in self.features.items():
            with self.problems.catching(name):
                feature.update(turn)
        self.advertiser.tell_collector(sample, verdict, turn.push)
        return turn

    def _tell_other_startds(self, sample: Sample) -> None:
        if sample.slots and sample.node.memory:
            overrun_mib = sample.accounts.overrun_mib if sample.accounts else 0
            self._announcer.announce(Figures(sample.own_slots_mib, overrun_mib))

    def _note_problems(self, sample: Sample) -> None:
        self.problems.set("sample", *sample.problems, self.startd.slots_problem(sample.now_s))
        self.problems.set("gate", self._lost_gate(sample))
        for fault in sample.node.faults:  # A file that this kernel lacks is worth one line too.
            self.problems.complain(fault.message)

    def _lost_gate(self, sample: Sample) -> str:
        """Names a slot whose Requirements lack the gate, whatever took it out."""
        if self.settings.publish_only or not (sample.slots and sample.slots.ungated):
            return ""
        self.sampler.wishes.slots = True  # The gate may only have been late, so we ask again.
        return f"the Requirements of {sample.slots.ungated} lack the gate"


def main(tools_folder: str = "") -> int:
    if tools_folder == "--version":  # This lets `install` and `check` see that the hook can start.
        print(__version__)
        return 0
    # A reconfig sends SIGHUP. The startd then starts a new hook, with the new settings and code.
    signal.signal(signal.SIGHUP, lambda *_: sys.exit(0))
    with contextlib.suppress(OSError), open("/proc/self/comm", "w", encoding="ascii") as name:
        name.write("memwatch")
    try:
        _run(Tools(tools_folder))
        return 0
    except MemwatchError as error:
        print(f"memwatch: {error}", file=sys.stderr)
    except BrokenPipeError:  # The startd has gone.
        pass
    return 1


def _run(tools: Tools) -> None:
    config, kernel, startd_pid = Config.read(tools), Kernel(), os.getppid()
    startd = Startd(tools, config)
    while not config.has_gate_file:
        # Without that file no figure would ever expire, so none is given.
        startd.tell(ads.problem_ad(_NO_GATE_FILE))
        time.sleep(300)
    startd.ask_for_slots((), time.monotonic())
    # The hook has inherited the startd's limits, and can look at itself even under hidepid.
    node = NodeSensor(kernel, config.confinement(kernel, startd_pid, limits_of="self"))
    hook = Hook(config, Sensors(kernel, node, startd_pid, config.execute_folders), startd, time)
    deadman = DeadmanSwitch(max(4 * hook.settings.silence_s, 60))
    reconfigs_s: list[float] = []
    signal.signal(signal.SIGHUP, lambda *_: reconfigs_s.append(time.monotonic()))
    while True:
        deadman.postpone()
        turn = hook.step()
        if reconfigs_s:
            may_stay = turn.sample.now_s - reconfigs_s[0] < _LONGEST_STAY_S
            if not (turn.next_sample.no_restart and may_stay):
                return
        time.sleep(hook.sampler.wait_s)
