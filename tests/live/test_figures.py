"""Figures are plain values wherever people read them, and a job's usage is its own."""

import json

import pytest

from condor_memwatch import attributes
from testbed.pool import PYTHON, wait_until

# A node that has had no incident has no time for one.
FIGURES = [a.name for a in attributes.MACHINE if a.unit != "string" and "Incident" not in a.name]
WITHOUT_LENDING = FIGURES[: FIGURES.index("MemwatchLoanRoom")]
FIRST_SLOTS = {f"Memwatch{name}" for name in ("JobsMemory", "Lent", "Borrowers", "Ram", "Short")}
BINDINGS = f"""{PYTHON} -c 'import htcondor2, json, sys
ads = htcondor2.Collector().query(htcondor2.AdType.Startd, "SlotID == 1")
print(json.dumps({{name: ads[0][name] for name in sys.argv[1:]}}))'"""


def usage(pool):
    return sorted(mib for [mib] in pool.slots("RecentRealMemoryUsage", direct=True) if mib)


@pytest.mark.core
@pytest.mark.parametrize(
    ("config", "names"),
    [
        ("", WITHOUT_LENDING),
        ("use FEATURE : StaticSlots", WITHOUT_LENDING),
        ("MEMWATCH_LEND = true", FIGURES),
    ],
    ids=["dynamic", "static", "lending"],
)
def test_every_figure_is_a_plain_value(pool, config, names):
    pool.start(config, available=3700)
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 3444)
    wait_until(lambda: pool.advertised(f"{names[-1]} isnt undefined"))
    [ad, *_] = json.loads(pool.run("condor_status -json"))
    by_bindings = json.loads(pool.run(f"{BINDINGS} {' '.join(names)}"))
    for figures in ({name: ad[name] for name in names}, by_bindings):
        assert {type(value) for value in figures.values()} <= {int, float, bool}
        assert (figures["DetectedFreeMemory"], figures["MemoryHeadroom"]) == (3700, 3444)

    # A job's own slot is not the first, which alone has some of the figures.
    names = [name for name in names if name not in FIRST_SLOTS]
    arguments = " ".join(f"$$({name}) $$([{name}])" for name in names)
    recorded = f"job_machine_attrs = {' '.join(names)}"
    pool.submit(recorded, "output = out", run=f"/bin/echo {arguments}")
    [found] = wait_until(lambda: pool.history(*(f"MachineAttr{name}0" for name in names)))
    words = list(map(json.loads, pool.run("cat out", "submitter").split()))
    assert words[::2] == found == pytest.approx(words[1::2])
    figures = dict(zip(names, found))
    assert (figures["DetectedFreeMemory"], figures["MemoryHeadroom"]) == (3700, 3444)


def test_headroom_is_a_plain_and_current_value_under_publish_only(pool):
    pool.start(MEMWATCH_PUBLISH_ONLY="true")
    pool.submit(count=3)
    pool.expect_starts(3, seconds=0)

    def headroom():
        return json.loads(pool.run("condor_status -json slot1@node"))[0]["MemoryHeadroom"]

    wait_until(lambda: headroom() == 8192 - 3072, timeout=20)


def test_usage_beyond_the_request_is_reported_in_full(pool):
    pool.start(available=3700)
    pool.submit(run="/share/hold fork=3 mib=100 sleep=999", memory=256)
    wait_until(lambda: pool.advertised("MemoryHeadroom") and 400 <= sum(usage(pool)) < 440)
    wait_until(lambda: pool.live("MemoryHeadroom") == 3444)


@pytest.mark.parametrize("user", ["root", "submitter"], ids=["root", "pilot"])
def test_a_worker_that_detaches_is_its_jobs(pool, user):
    pool.write("/usr/local/bin/detach", '#!/bin/sh\nsetsid -f /share/hold "$@"; exec sleep 999\n')
    pool.run("chmod 755 /usr/local/bin/detach")
    pool.start(available=3700, user=user)
    for mib in (100, 200):
        pool.submit(run=f"/usr/local/bin/detach mib={mib} sleep=999")
    pool.expect_starts(2, seconds=0)
    pool.run("setsid -f /share/hold mib=50 sleep=999 >/dev/null 2>&1", "submitter")
    wait_until(lambda: [mib // 20 for mib in usage(pool)] == [5, 10])
    wait_until(lambda: pool.live("NonCondorMemory") == pytest.approx(4492 - 310, abs=15))


@pytest.mark.parametrize("flags", ["", "--pss"])
def test_a_slots_own_execute_folder_gets_the_figures(pool, flags):
    """Where the hook may not write in a sandbox, the PSS helper does."""
    pool.run(f"install -d -o {'condor' if flags else 'submitter'} /scratch")
    pool.start(flags=flags, user="root" if flags else "submitter", SLOT1_EXECUTE="/scratch")
    pool.submit(run="/share/hold mib=50 sleep=11")
    wait_until(lambda: pool.run("ls /scratch"))
    [[peak]] = wait_until(lambda: pool.history("RealMemoryUsage"))
    assert 50 <= peak < 60
