"""`pool` and `why`, against a real collector that holds made-up nodes."""

import json

from testbed.pool import PYTHON, Pool

from . import row

# Each kind of node has 8 cores: its config, and how many one-core jobs it runs.
KINDS = {
    "full": ("", 8),
    "one core free": ("", 7),
    "idle": ("", 0),
    "static, full": ("use FEATURE : StaticSlots", 8),
}

# Runs inside the pool, so that entering it is not timed. The commands take turns.
BEST_TIMES = """
import json, subprocess, sys, time
best = {}
for _ in range(5):
    for name, command in json.load(open(sys.argv[1])).items():
        began = time.monotonic()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        best[name] = min(best.get(name, 1e9), time.monotonic() - began)
print(json.dumps(best))
"""


def reports():
    for kind, (config, running) in KINDS.items():
        with Pool("25") as pool:
            jobs = _prepare(pool, config, running)
            for first, nodes in ((1, 1000), (1000, 10_000)):
                pool.add_nodes([f"node{n}" for n in range(first, nodes)])
                measure = f"{nodes:,} nodes, {kind}: {len(pool.slots('Name')):,} slots"
                row(measure, _ratios(pool, *jobs), "none")


def _prepare(pool, config, running):
    """Returns two idle jobs: one that suits the nodes, and one that suits none."""
    pool.start(config, STARTD_ENVIRONMENT="")
    if running:
        pool.submit(memory=128, count=running)
        pool.wait_for_busy_slots(running)
    pool.stop_matching()
    pool.write("/tmp/best_times.py", BEST_TIMES)
    wants = "requirements = DetectedFreeMemory > 2000"
    return pool.submit(wants), pool.submit(f'{wants} && OpSys == "BeOS"')


def _ratios(pool, suited, unsuited):
    commands = {
        "condor_status": ["condor_status"],
        "pool": ["condor_memwatch", "pool"],
        "why": ["condor_memwatch", "why", str(suited)],
        "why (unsuited)": ["condor_memwatch", "why", str(unsuited)],
    }
    pool.write("/tmp/commands.json", json.dumps(commands))
    best_s = json.loads(pool.run(f"{PYTHON} /tmp/best_times.py /tmp/commands.json"))
    stock_s = best_s["condor_status"]
    return ", ".join(f"{name} {s / stock_s:.1f}x ({s:.2f} s)" for name, s in best_s.items())
