"""Made-up slot ads, as the collector would give them."""

import classad2

SLOT = {
    "State": "Unclaimed",
    "Cpus": 8,
    "Memory": 8192,
    "TotalMemory": 8192,
    "PartitionableSlot": True,
    "TotalSlotMemory": 8192,
    "TotalSlotCpus": 8,
}
FIGURES = {
    "DetectedFreeMemory": 7900,
    "MemoryHeadroom": 8192,
    "MemorySampleTime": 95,
    "MemwatchMode": "gate",
    "MemwatchVersion": "1.1.0",
    "MemwatchWithheld": 0,
}


def slot(name, *figures, start="true", **more):
    policy = classad2.ClassAd(f"[Start = {start}; Requirements = START && MemwatchGate]")
    policy["MemwatchGate"] = classad2.ExprTree("MemwatchWithheld == 0")
    given = {"Name": f"slot1@{name}", "Machine": name, **policy, **dict(*figures), **more}
    return classad2.ClassAd({**SLOT, **given})
