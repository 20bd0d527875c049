"""Made-up sites: a seed picks a layout, slot names, a START, a rounding and an overcommit."""

import random
from typing import NamedTuple

from .pool import slot_type

LAYOUTS = [
    [(1, "100%", True)],
    [(2, "50%", True)],
    [(1, "75%", True), (1, "25%", True)],
    [(8, "cpus=1, 1/8", False)],
    [(2, "cpus=1, 25%", False), (4, "cpus=1, 1/8", False)],
    [(1, "50%", True), (4, "cpus=1, 1/8", False)],
    [(2, "cpus=1, 1/8", False), (1, "75%", True)],
]
PREFIXES = ["", "", "gpu-slot", "big.mem", "Batch_", "c++"]
# Each job is Wanted, and none is Banned.
STARTS = [
    "",
    "START = true // takes anything",
    "START = TARGET.Wanted /* ours */ || TARGET.Banned // or (theirs",
    "START = TARGET.Banned is true ? false : SlotID != 2",
    "START = 1",
    'START = TARGET.Cmd != "http://example.org/" && \\\n  TARGET.Wanted',
    "START @=end\n  TARGET.Wanted // ours\n  && TARGET.Banned isnt true // and sound\n@end",
    "SITE = TARGET.Wanted // ours\nSTART = $(SITE)",
    "START = TARGET.Wanted\nSLOT_TYPE_1_START = $(START) && TARGET.Banned isnt true",
    "use POLICY : Desktop\nStartIdleTime = -2\nCPUIdle = true\nSUSPEND = false",
]
_ROUND = "MODIFY_REQUEST_EXPR_REQUESTMEMORY ="
ROUNDINGS = [
    "",
    _ROUND,
    f"{_ROUND} quantize(RequestMemory, {{512}}) // half a GiB",
    f"{_ROUND} RequestMemory + 300",
    f"{_ROUND} RequestMemory * 1.25",
    f"{_ROUND} quantize(RequestMemory, {{MY.Grain}})",
    f"{_ROUND} max({{RequestMemory, int(TARGET.TotalSlotMemory / TARGET.TotalSlotCpus)}})",
    f"{_ROUND} RequestMemory + 256\nMUST_MODIFY_REQUEST_EXPRS = true",
    f"SLOT_TYPE_1_{_ROUND} quantize(RequestMemory, {{768}})",
    "CONSUMPTION_POLICY = true",
]
# The config, what it multiplies RAM by, and whether the node's RAM must be what HTCondor detects.
OVERCOMMITS = [
    ("", 1, False),
    ("", 1, False),
    ("RESERVED_MEMORY = 1024", 1, False),
    ("MEMORY = 12288", 1.5, False),
    ("RESERVED_MEMORY = -4096", 1.5, False),
    ("MEMORY =\nRESERVED_MEMORY = -($(DETECTED_MEMORY) / 2)", 1.5, True),
]


class Site(NamedTuple):
    config: str
    overcommit: float
    has_detected_ram: bool
    request_share: float  # of RAM, for each job
    short_share: float  # of RAM, which is available when the node is short


def layout(pick, prefixes=PREFIXES):
    return "\n".join(
        slot_type(number, *kind, extra=f"SLOT_TYPE_{number}_NAME_PREFIX = {prefix}" * bool(prefix))
        for number, kind in enumerate(pick(LAYOUTS), start=1)
        for prefix in [pick(prefixes)]
    )


def generate(seed):
    pick = random.Random(seed).choice
    slots = layout(pick)
    overcommit, *meaning = pick(OVERCOMMITS)
    config = "\n".join([slots, pick(STARTS), pick(ROUNDINGS), overcommit])
    return Site(config, *meaning, pick([0.06, 0.1, 0.122, 0.2]), pick([0.3, 0.45, 0.7]))
