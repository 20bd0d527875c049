"""Made-up lives of a node: a seed picks a site, and a few acts of jobs, events and memory."""

import random
from typing import NamedTuple

from . import sites

# What is available while an act's jobs are under way, in MiB of 8192.
HEALTHY, A_LITTLE_SHORT, SHORT, STARVED = 7942, 2500, 700, 100
KINDS = ("brief", "parallel", "checkpointing", "dag", "saving", "slow-input", "prepared")
EVENTS = (
    "nothing",
    "reconfig",
    "drain",
    "drain-with-start",
    "peaceful-restart",
    "suspension",
    "preemption",
    "killed-hook",
    "flicker",
)
# These take a claim from a parallel job's rank, which crashes the schedd of a stock 23.0 too.
_ENDS_CLAIMS = ("drain", "drain-with-start", "peaceful-restart", "preemption")
# A stock startd cannot signal the starter of a slot that has a + in its name.
_PREFIXES = [prefix for prefix in sites.PREFIXES if "+" not in prefix]
# Every core must be able to take a job, so that an act knows which of its jobs will start.
_STARTS = [start for start in sites.STARTS if "SlotID" not in start]
_ROUNDINGS = [text for text in sites.ROUNDINGS if "MUST" not in text and "POLICY" not in text]
_OVERCOMMITS = [text for text, _, needs_detected_ram in sites.OVERCOMMITS if not needs_detected_ram]
_LATER_FILES = ["", "", "START = true", "STARTD.START = true\nCLAIM_WORKLIFE = 3600"]


class Act(NamedTuple):
    kinds: tuple[str, ...]  # Or ("whole",), for jobs that take all of the node.
    event: str
    available_mib: int


class Life(NamedTuple):
    acts: list[Act]
    config: str = ""
    later_config: str = ""  # This is read after the plugin's files.
    flags: str = ""
    has_borrowers: bool = False  # An endless queue of them waits throughout.


def generate(seed):
    chance = random.Random(f"life {seed}")
    pick = chance.choice
    parts = [sites.layout(pick, _PREFIXES), pick(_STARTS), pick(_ROUNDINGS), pick(_OVERCOMMITS)]
    levels = [HEALTHY, pick([A_LITTLE_SHORT, SHORT]), STARVED]
    acts = [_act(chance, level) for level in chance.sample(levels, len(levels))]
    if chance.random() < 0.5:
        event = pick([event for event in EVENTS if event != "preemption"])
        acts.insert(chance.randrange(len(acts)), Act(("whole",), event, pick(levels)))
    return Life(acts, "\n".join(parts), pick(_LATER_FILES), pick(["", "", "--shed"]))


def generate_for_lender(seed):
    """The node stays healthy, since only then must its places be the twin's."""
    chance = random.Random(f"lender's life {seed}")
    events = [event for event in EVENTS if event not in ("preemption", "flicker")]
    acts = [_act(chance, HEALTHY, events) for _ in range(2)]
    return Life(acts, chance.choice(_STARTS), chance.choice(_LATER_FILES), "--lend", True)


def _act(chance, available_mib, events=EVENTS):
    kinds = chance.sample(KINDS, 3)
    if "parallel" in kinds:  # It takes three places, and a node may have only six.
        kinds = ["parallel", *[kind for kind in kinds if kind != "parallel"][:1]]
    events = [event for event in events if "parallel" not in kinds or event not in _ENDS_CLAIMS]
    return Act(tuple(kinds), chance.choice(events), available_mib)
