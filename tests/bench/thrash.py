"""How soon a job goes on a node that thrashes, and whether keeping the daemons in RAM helps."""

import concurrent.futures
import shutil

from testbed import roots
from testbed.shortage import HOLD, await_jobs, oom_kills
from testbed.site_node import SiteNode

from . import row

RUNS = 3
UNITS = {
    "HTCondor's own unit": {},
    "LimitMEMLOCK": {"condor.service": "[Service]\nLimitMEMLOCK=256M\n"},
    "MemoryMin": {
        "system.slice": "[Slice]\nMemoryMin=128M\n",
        "condor.service": "[Service]\nMemoryMin=128M\n",
    },
}


def thrash():
    with concurrent.futures.ThreadPoolExecutor(2) as threads:  # a core for each guest
        runs = list(threads.map(_run, [*UNITS] * RUNS))
    for n, unit in enumerate(UNITS):
        row(
            f"until a job goes on a node that thrashes, with {unit}",
            "; ".join(runs[n :: len(UNITS)]),
            "no kill",
        )


def _run(unit):
    """Each has a guest of its own, since the kernel learns from one shortage what is in use."""
    with SiteNode() as node:
        for name, text in UNITS[unit].items():
            node.extend_unit(name, text)
        node.add_disk_swap()
        # The pressure wavers around the default limit, and to wait for it is not to be slow.
        node.start_shedding(MEMWATCH_PRESSURE_PERCENT=10)
        node.submit(run=f"{HOLD} noise=1 mib=236 churn=9999", memory=256, count=4)
        await_jobs(node, 4, 236)
        if unit == "MemoryMin":  # The daemons' own cgroup has this file only once a job has run.
            node.run("echo 128M >/sys/fs/cgroup/system.slice/condor.service/leaf/memory.min")
        shutil.copy(roots.HERE / "squeeze", node.share)
        locked = node.run("awk '/^Mlocked/ {print int($2 / 1024)}' /proc/meminfo")
        took_s = float(node.run("cp /share/squeeze /tmp; /tmp/squeeze $(pgrep -x memwatch) 500"))
        return f"{took_s:.0f} s and {oom_kills(node)} kills, with {locked} MiB locked"
