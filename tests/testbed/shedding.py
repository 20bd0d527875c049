"""What the live tests of shedding look at."""

import json


def running(pool):
    return int(pool.attempt("pgrep -cx hold").stdout)


def journal(pool, event):
    lines = pool.run("cat /var/log/condor/MemwatchJournal").split("\n")
    entries = [entry for entry in map(json.loads, lines) if entry["event"] == event]
    return [victim["job"] for entry in entries for victim in entry["victims"]]
