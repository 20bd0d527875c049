"""The real hook and its sensors, on a /proc tree, with no clock and no startd."""

import time

from agent import world
from condor_memwatch.agent.errands import in_thread
from condor_memwatch.agent.main import Hook
from condor_memwatch.agent.sensors import Sensors
from condor_memwatch.agent.startd import Slot, Startd
from condor_memwatch.agent.tools import Tools
from condor_memwatch.linux.node import Confinement, NodeSensor


class QuietStartd(Startd):
    """Stands in for the tools alone. The live tests prove what the startd makes of the output."""

    def __init__(self, config, count=1):
        super().__init__(Tools(), config, in_thread)
        self._each = [Slot(f"slot{n + 1}", 8192 // count) for n in range(count)]

    def list_slots(self, job_keys):
        return world.slots(*self._each, job_keys=job_keys)


class Clock:
    now_s = 0.0
    time = staticmethod(time.time)

    def monotonic(self):
        return self.now_s


def hook_on(
    kernel, folder, slots=1, kind=QuietStartd, startd_pid=10, spawn=world.at_once, **options
):
    config = world.config(folder, **options)
    node, startd = NodeSensor(kernel, Confinement()), kind(config, slots)
    startd.ask_for_slots((), 0)
    clock = Clock()
    return Hook(config, Sensors(kernel, node, startd_pid), startd, clock, spawn), clock
