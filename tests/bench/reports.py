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
_SHAPES = 20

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


def waiting():
    """`why` for 10,000 idle jobs of 20 shapes, none of which any node takes."""
    with Pool("25") as pool:
        _prepare(pool, "", 7)
        for shape in range(_SHAPES):
            wants = f"requirements = DetectedFreeMemory > {2000 + shape}"
            cluster = pool.submit(wants, f"request_cpus = {2 + shape % 3}", count=10_000 // _SHAPES)
        why = ["runuser", "-u", "submitter", "--", "condor_memwatch", "why"]
        for first, nodes in ((1, 10), (10, 1000), (1000, 10_000)):
            pool.add_nodes([f"node{n}" for n in range(first, nodes)])
            best_s = _best_times(pool, {"one": [*why, f"{cluster}.0"], "all": why})
            found = f"{best_s['all'] / best_s['one']:.1f}x ({best_s['all']:.2f} s)"
            row(f"`why` for all jobs over one's, on {nodes:,} nodes", found, "25x")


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
    best_s = _best_times(pool, commands)
    stock_s = best_s["condor_status"]
    return ", ".join(f"{name} {s / stock_s:.1f}x ({s:.2f} s)" for name, s in best_s.items())


def _best_times(pool, commands):
    pool.write("/tmp/commands.json", json.dumps(commands))
    return json.loads(pool.run(f"{PYTHON} /tmp/best_times.py /tmp/commands.json"))
