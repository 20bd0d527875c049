"""Every feature, as the list has them, for the tests that show that none can stop the gate."""

import functools

from agent.world import World
from condor_memwatch.agent.features import FEATURES

NAMES = [feature.name for feature in FEATURES]
ALL_ON = {"shed": "true", "lend": "true", "job_usage": "true"}
# What each reads as it starts, within LOG, LOCK or the textfile's folder.
FILES = {
    "shedding": "memwatch/shedding.json",
    "lending": "memwatch/lending.json",
    "the journal": "MemwatchJournal",
    "job usage": "memwatch/usage.{startd_pid}",
    "the Prometheus textfile": "x.prom",
}


@functools.cache
def classes():
    """Each feature's class, by its name."""
    running = World(textfile="/nonexistent/x.prom", **ALL_ON).run(0.01).hook.features.running
    assert list(running) == NAMES, "ALL_ON leaves a feature off"
    return {name: type(feature) for name, feature in running.items()}
