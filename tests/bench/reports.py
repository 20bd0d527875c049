"""`pool` and `why`, against a real collector that holds made-up nodes."""

import time

from testbed.pool import Pool, wait_until

from . import row

# Copies of this node's real ads, under other names and with other figures.
ADVERTISE = """
import sys, classad2, htcondor2
collector = htcondor2.Collector()
real = collector.query(htcondor2.AdType.Startd, 'Machine == "node"')
for n in range(*map(int, sys.argv[1:3])):
    ads = [classad2.ClassAd(str(ad)) for ad in real]
    for ad in ads:
        withheld = 7500 * (n % 10 == 0)
        ad["Name"] = ad["Name"].replace("@node", f"@node{n}")
        ad.update({"Machine": f"node{n}", "ClassAdLifetime": 9999, "MemwatchWithheld": withheld})
        free = 7900 - withheld - n % 97
        ad["DetectedFreeMemory"] = classad2.ExprTree(f"MemoryStale ? undefined : {free}")
    collector.advertise(ads, "UPDATE_STARTD_AD")
"""


def _best_s(pool, command):
    times = []
    for _ in range(3):
        began = time.monotonic()
        pool.run(f"{command} >/dev/null")
        times.append(time.monotonic() - began)
    return min(times)


def reports():
    for running in (0, 7):
        with Pool("25") as pool:
            pool.start(STARTD_ENVIRONMENT="")
            if running:
                pool.submit(memory=128, count=running)
                wait_until(
                    lambda running=running: pool.slots("Activity").count(["Busy"]) == running
                )
            pool.run("condor_off -daemon negotiator")
            wait_until(lambda: pool.attempt("pgrep condor_negot").returncode)
            job = pool.submit("requirements = DetectedFreeMemory > 2000")
            pool.write("/tmp/advertise.py", ADVERTISE)
            for first, nodes in ((1, 1000), (1000, 10_000)):
                pool.run(f"/opt/memwatch/bin/python /tmp/advertise.py {first} {nodes}")
                wait_until(lambda nodes=nodes: len(pool.memwatch("pool")["nodes"]) == nodes)
                stock_s = _best_s(pool, "condor_status")
                times = {
                    name: _best_s(pool, f"condor_memwatch {name}")
                    for name in ("pool", f"why {job}")
                }
                result = ", ".join(
                    f"`{n.split()[0]}` {s / stock_s:.1f}x ({s:.2f} s)" for n, s in times.items()
                )
                row(
                    f"{nodes:,} nodes, {nodes * (running + 1):,} slots",
                    result,
                    "2x `condor_status`",
                )
