"""Advertises this node's real ads under each name on stdin, with other figures.

Each tenth copy is short of memory, and each hundredth runs another system.
"""

import sys

import classad2
import htcondor2

collector = htcondor2.Collector()
real = collector.query(htcondor2.AdType.Startd, 'Machine == "node"')
for n, name in enumerate(sys.stdin.read().splitlines(), 1):
    ads = [classad2.ClassAd(str(ad)) for ad in real]
    for ad in ads:
        withheld = 7500 * (n % 10 == 0)
        ad["Name"] = ad["Name"].replace("@node", f"@{name}")
        ad.update({"Machine": name, "ClassAdLifetime": 9999, "MemwatchWithheld": withheld})
        if withheld:
            ad["MemoryHeadroom"] = max(ad["MemoryHeadroom"] - withheld, 0)
        if n % 100 == 99:
            ad["OpSys"] = "WINDOWS"
        free = 7900 - withheld - n % 97
        ad["DetectedFreeMemory"] = classad2.ExprTree(f"MemoryStale ? undefined : {free}")
    collector.advertise(ads, "UPDATE_STARTD_AD")
