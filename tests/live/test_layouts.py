"""The burst: 3700 MiB available, and eight jobs of 1024 MiB at once."""

import time

import pytest

from testbed.policies import BACKFILL
from testbed.pool import STATIC, slot_type, stays, wait_until

BURSTS = {
    "partitionable": ("", 3),
    "static": (STATIC, 3),
    "two-partitionable": (slot_type(1, 2, "50%", True), 3),
    "mixed-and-renamed": (
        slot_type(1, 4, "cpus=1, memory=1024", extra="SLOT_TYPE_1_NAME_PREFIX = fixed")
        + slot_type(2, 1, "cpus=4, memory=4096", True),
        3,
    ),
    "desktop": ("use POLICY : Desktop\nStartIdleTime = -2\nCPUIdle = true\nSUSPEND = false", 3),
    "consumption-policy": ("CONSUMPTION_POLICY = true", 3),
    "own-rounding": ("MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(MY.RequestMemory, {1536})", 2),
    "own-padding": ("MODIFY_REQUEST_EXPR_REQUESTMEMORY = RequestMemory + 512", 2),
    "overcommitted": ("MEMORY = 16384", 6),
    "publish-only": ("MEMWATCH_PUBLISH_ONLY = true", 8),
}


@pytest.mark.parametrize("layout", BURSTS)
def test_burst(pool, layout):
    config, admitted = BURSTS[layout]
    pool.start(config, available=3700)
    pool.submit(count=8)
    pool.expect_starts(admitted, seconds=15)
    pool.expect_no_more_matches()
    assert not pool.events(4) and not pool.events(12)
    assert ["Owner"] not in pool.slots("State")


@pytest.mark.core
def test_a_claim_on_an_outdated_match_is_turned_back(pool):
    """The collector's ads for the idle slots still say that there is room."""
    pool.start(STATIC, available=1024 + 256 + 10)
    time.sleep(5)
    pool.submit()
    pool.expect_starts(1, seconds=0)
    pool.submit(count=7)
    pool.expect_starts(1, seconds=15)
    pool.expect_no_more_matches()


@pytest.mark.core
@pytest.mark.parametrize("ads", ["current", "outdated"])
def test_a_partitionable_slot_that_a_schedd_claims_whole_is_gated_without_a_crash(pool, ads):
    if ads == "outdated":  # No ad says that the node is short, so the startd must say no itself.
        pool.configure(name="zzz-late", MemwatchWithheld=0)
    # Stock HTCondor crashes if a second cycle comes before the collector has heard of the claim.
    pool.start(
        available=3700,
        ENABLE_CLAIMABLE_PARTITIONABLE_SLOTS="true",
        NEGOTIATOR_CYCLE_DELAY=20,
        MEMWATCH_STALE_S=9,
    )
    if ads == "outdated":  # With a silent hook, a new dynamic slot has a say too.
        pool.run(f"kill -STOP {pool.hook_pids()[0]}")
        wait_until(lambda: pool.live("MemoryStale"))
    pool.submit(count=8)
    wait_until(pool.started)
    # Stock HTCondor 25 starts only one job on such a slot.
    stays(lambda: pool.started() <= 3 and not pool.events(4), seconds=15)
    assert pool.live("State") == "Claimed"


def test_without_the_plugin_all_eight_start(pool):
    pool.start(available=3700, plugin=False)
    pool.submit(count=8)
    pool.expect_starts(8, seconds=0)


@pytest.mark.parametrize("config", ["", STATIC], ids=["partitionable", "static"])
def test_every_job_of_a_burst_gets_its_turn(pool, config):
    pool.start(config, available=3700)
    pool.submit(run="/bin/sleep 4", count=8)
    most = 0
    while len(pool.events(5)) < 8:
        most = max(most, pool.slots("Activity", direct=True).count(["Busy"]))
        assert pool.matches() < 40
        time.sleep(0.5)
    assert most == 3


def test_a_request_that_fits_only_unrounded_is_not_matched(pool):
    pool.start(available=1000 + 256 + 10)
    pool.submit(memory=1000)
    pool.expect_starts(0)
    assert pool.matches() == 0


def test_backfill_jobs_are_counted_once(pool):
    pool.start(BACKFILL, available=3700)
    pool.submit()
    pool.expect_starts(1, seconds=0)
    backfill = pool.submit("+BackfillJob = true", count=7)
    pool.expect_starts(3)
    assert pool.live("MemoryHeadroom") == 3444 - 3072
    pool.submit(count=7)
    pool.expect_starts(3)
    pool.expect_no_more_matches()
    pool.remove(backfill)
    pool.expect_starts(5)


def test_a_primary_job_displaces_backfill_on_a_healthy_node(pool):
    pool.start(BACKFILL + 'PREEMPT = size(ResourceConflict ?: "") > 0')
    pool.submit("+BackfillJob = true", memory=8192)
    pool.expect_starts(1, seconds=0)
    pool.submit(memory=8192)
    pool.expect_starts(2, seconds=0)


@pytest.mark.parametrize("config", ["", STATIC], ids=["partitionable", "static"])
def test_preemption_swaps_jobs_but_never_on_a_starved_node(pool, config):
    pool.start(config + "RANK = TARGET.Urgent =?= true", available=3700)
    pool.submit(count=8)
    pool.expect_starts(3)
    pool.submit("+Urgent = true")
    pool.expect_starts(4)
    assert len(pool.events(4)) == 1
    assert pool.slots("Activity", direct=True).count(["Busy"]) == 3

    pool.set_available(100)
    wait_until(lambda: all(starved for [starved] in pool.slots("MemoryStarved")))
    pool.submit("+Urgent = true")
    pool.expect_starts(4)
    assert len(pool.events(4)) == 1


def test_the_ledger_is_right_after_draining(pool):
    pool.start(available=3700)
    pool.submit(count=8)
    pool.expect_starts(3, seconds=3)
    pool.run("condor_drain -fast slot1@node")
    wait_until(lambda: pool.slots("State", "MemoryHeadroom", direct=True) == [["Drained", 3444]])
    pool.expect_starts(3, seconds=3)
    pool.run("condor_drain -cancel slot1@node")
    pool.expect_starts(6)


def test_a_policy_that_preempts_on_start_evicts_nothing(pool):
    pool.start(PREEMPT="START =?= false", POLLING_INTERVAL=1)
    pool.submit("requirements = DetectedFreeMemory > 2000")
    pool.expect_starts(1, seconds=0)
    pool.set_available(100)
    wait_until(lambda: pool.live("MemoryStarved"))
    stays(lambda: not pool.events(4))


def test_the_ledger_is_off_where_the_slots_cannot_be_listed(pool):
    pool.start(available=3700, **{"STARTD.DENY_READ": "*"})
    assert "cannot list the startd's slots" in pool.advertised("MemwatchProblem")
    pool.submit(count=8)
    pool.expect_starts(8, seconds=0)
    time.sleep(10)  # until the claims' own updates are over
    pool.set_available(100)
    wait_until(lambda: pool.advertised("MemoryStarved"), timeout=30)


@pytest.mark.core
def test_a_job_with_no_request_waits_on_a_starved_static_slot(pool):
    pool.start(STATIC, available=100)
    pool.submit(memory="undefined")
    pool.expect_starts(0)
    pool.set_available(7942)
    if pool.release < (25, 0, 0):  # A stock 25 turns such a job away from a static slot too.
        pool.expect_starts(1, seconds=0)


@pytest.mark.core
@pytest.mark.parametrize("config", ["", "CONSUMPTION_POLICY = true"], ids=["plain", "consumption"])
def test_a_job_is_judged_at_the_size_that_is_carved_for_it(pool, config):
    pool.start(config, available=3700)
    pool.submit("+_condor_RequestMemory = 2048", count=8)
    wait_until(pool.started)
    time.sleep(12)
    carved = [mib for mib, is_job in pool.slots("Memory", "DynamicSlot", direct=True) if is_job]
    assert 3444 - carved[0] < sum(carved) <= 3444 and pool.started() == len(carved)
    assert config or carved == [2048]
    pool.expect_no_more_matches()
