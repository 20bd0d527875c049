"""`incidents -global` on a large pool, through a real collector and the real condor_fetchlog."""

import json
import time

from agent.world import World
from condor_memwatch.agent.journal import entries
from testbed.pool import Pool

from . import row

JOURNAL = "/var/log/condor/MemwatchJournal"
MEASURE = """/opt/memwatch/bin/python -c '
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=open("/tmp/report", "w"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)'"""


def _journal(incidents):
    """Each incident lasts two minutes, on a node with 32 jobs, and costs one of them."""
    world = World(16384, jobs=32).run(70).grow("matlab", 8400, 200).run(45).kill("1.2").run(5)
    world.outsiders.pop("matlab")
    one = world.run(90).entries()
    return "".join(
        entries.line(entry._replace(time=entry.time + day * 86400))
        for day in range(incidents)
        for entry in one
    )


def _timed(pool, arguments):
    began_s = time.monotonic()
    mib = int(pool.run(f"{MEASURE} condor_memwatch incidents {arguments}"))
    return time.monotonic() - began_s, mib


def fetching():
    """Every copy of the node's ad has its address, so one startd serves all the journals."""
    with Pool("25") as pool:
        pool.start(STARTD_ENVIRONMENT="").stop_matching()
        pool.add_nodes([f"n{number}" for number in range(499)])
        results = []
        for incidents in (3, 30):
            (pool.share / "journal").write_text(text := _journal(incidents))
            pool.run(f"cat /share/journal >{JOURNAL}")
            results.append(_timed(pool, "-global --json"))
            assert json.loads(pool.run("tail -c 99 /tmp/report | sed 's/.*\"unr/{\"unr/'")) == {
                "unreached": [],
                "warnings": [],
            }
            result = f"{results[-1][0]:.0f} s, {results[-1][1]} MiB"
            row(f"500 journals of {len(text) >> 10} KiB", result, "100 MiB")
        row("ten times the input", f"{results[1][0] / results[0][0]:.1f}x the time", "10x")

        full = _journal((8 << 20) // len(_journal(1)))
        (pool.share / "journal").write_text(full)
        pool.run(
            "mkdir /share/copies; for n in $(seq 40); do "
            'sed "s/:\\"node\\"/:\\"n$n\\"/" /share/journal >/share/copies/MemwatchJournal.$n; done'
        )
        for period in ("", "--until 2027-01-16"):
            seconds, mib = _timed(pool, f"/share/copies --json {period}")
            row(f"40 full journals {period}", f"{seconds:.0f} s, {mib} MiB", "")
