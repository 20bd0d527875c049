"""Rule 3: a refusal must not repeat, count as a run, or follow an eviction made for that job."""

import time

import pytest

from testbed.policies import DEDICATED
from testbed.pool import STATIC, stays, wait_until

RANK = "RANK = TARGET.Urgent =?= true\n"
LAYOUTS = {"partitionable": "", "static": STATIC, "merging": "ALLOW_PSLOT_PREEMPTION = true\n"}


@pytest.mark.parametrize("layout", ["partitionable", "static"])
def test_a_preferred_job_replaces_one_on_a_full_node_that_is_a_little_short(pool, layout):
    pool.start(LAYOUTS[layout] + RANK)
    pool.submit(count=8)
    pool.expect_starts(8, seconds=0)
    pool.set_available(7300)
    wait_until(lambda: all(mib == 7300 for [mib] in pool.slots("DetectedFreeMemory")))
    pool.submit("+Urgent = true", memory=512)
    pool.expect_starts(9)
    assert len(pool.events(4)) == 1


def test_a_preferred_job_replaces_none_where_it_would_not_fit(pool):
    pool.start(RANK)
    pool.submit(count=8)
    pool.expect_starts(8, seconds=0)
    pool.set_available(900)
    wait_until(lambda: all(mib == 900 for [mib] in pool.slots("DetectedFreeMemory")))
    pool.submit("+Urgent = true")
    pool.expect_starts(8)
    assert not pool.events(4)


@pytest.mark.core
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_match_on_an_old_ad_evicts_none_in_vain(pool, layout):
    # A push for a job's usage would bring the ad up to date.
    pool.start(LAYOUTS[layout] + RANK, available=3700, MEMWATCH_JOB_USAGE="false")
    pool.submit(count=3)
    pool.expect_starts(3, seconds=5)
    # A first fall is pushed. The next must wait for a minute.
    pool.set_available(3500)
    wait_until(lambda: pool.advertised("DetectedFreeMemory") == 3500)
    time.sleep(3)
    pool.set_available(1000)
    wait_until(lambda: pool.live("DetectedFreeMemory") == 1000)
    assert pool.advertised("DetectedFreeMemory") == 3500
    urgent = pool.submit("+Urgent = true", memory=3072 if layout == "merging" else 1024)
    wait_until(lambda: pool.matches() > 1 if layout != "static" else pool.matches() > 3)
    time.sleep(15)
    evicted = len(pool.events(4))
    if f"{urgent}.0" in pool.events(1):
        assert evicted == (3 if layout == "merging" else 1)
    else:  # some versions ask START before they evict
        assert evicted == 0
    assert pool.started() == 3 + bool(evicted)


@pytest.mark.core
@pytest.mark.parametrize("layout", ["partitionable", "static"])
def test_a_node_that_starves_during_retirement_still_takes_the_job_that_waited(pool, layout):
    policy = "MAXJOBRETIREMENTTIME = 30\nMachineMaxVacateTime = 1\n"
    policy += "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true\n"
    pool.start(LAYOUTS[layout] + RANK + policy, available=1024 + 300)
    pool.submit()
    pool.expect_starts(1, seconds=0)
    if layout == "static":  # until the idle slots' ads say that there is no room
        wait_until(lambda: [0] not in pool.slots('State == "Claimed" ? 1 : MemwatchWithheld'))
    urgent = pool.submit("+Urgent = true")
    wait_until(lambda: ["Retiring"] in pool.slots("Activity", direct=True) or pool.events(4))
    pool.set_available(100)
    wait_until(lambda: pool.events(4))
    pool.expect_starts(2)
    assert f"{urgent}.0" in pool.events(1)


@pytest.mark.core
def test_a_static_slots_refusal_is_no_run(pool):
    pool.start(STATIC, available=3700)
    pool.submit(count=8)
    pool.expect_starts(3)
    runs = sorted(count or 0 for [count] in pool.queue("JobRunCount"))
    if pool.has_trait("CLAIMS_UNCHECKED"):
        assert runs[-1] <= 2
    else:
        assert runs == [0] * 5 + [1] * 3


@pytest.mark.parametrize("layout", ["partitionable", "static"])
@pytest.mark.parametrize("available", [100, 1000], ids=["starved", "short"])
def test_a_claim_is_not_reused_only_to_be_refused(pool, layout, available):
    pool.start(LAYOUTS[layout])
    pool.submit(run="/share/hold until=/share/end", count=9)
    pool.expect_starts(8, seconds=2)
    pool.set_available(available)
    wait_until(lambda: all(mib == available for [mib] in pool.slots("DetectedFreeMemory")))
    (pool.share / "end").touch()
    wait_until(lambda: len(pool.history("ProcId")) == 8)
    stays(lambda: pool.queue("JobRunCount ?: 0") == [[0]])


@pytest.mark.core
def test_a_parallel_job_that_prefers_a_short_node_runs(pool):
    pool.start(STATIC + DEDICATED + "NEGOTIATOR_PRE_JOB_RANK = 0", available=3700)
    pool.add_startd("roomy", available=7942)
    # The short node can see the other's processes, and soon leaves it half of what is usable.
    halved = 'splitSlotName(Name)[1] == "node" && MemoryHeadroom < 2000'
    wait_until(lambda: pool.slots(halved).count([True]) == 8)
    prefers_short = 'rank = splitSlotName(TARGET.Name)[1] == "node"'
    pool.submit("universe = parallel", "machine_count = 6", prefers_short)
    wait_until(lambda: len(pool.events(14)) == 6, timeout=180)
    busy = wait_until(lambda: pool.slots('Activity == "Busy" ? splitSlotName(Name)[1] : ""'))
    assert busy.count(["node"]) <= 3 and pool.queue("JobRunCount") == [[1]]
