"""Configs that real sites have, under which the gate must keep both its promises."""

import pytest

from testbed.pool import slot_type, stays, wait_until

ROUND = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
HALVES = slot_type(1, 1, "50%", True) + slot_type(2, 1, "50%", True)


@pytest.mark.core
def test_values_that_end_in_a_comment_survive_an_install_under_running_jobs(pool):
    commented = {"START": "TARGET.Banned isnt true", "CLAIM_WORKLIFE": 600, ROUND: "RequestMemory"}
    site = {macro: f"{text} // as agreed (2019" for macro, text in commented.items()}
    pool.start(available=3700, plugin=False, **site)
    pool.submit(count=2)
    pool.expect_starts(2, seconds=0)
    startd = pool.run("pgrep condor_startd")
    pool.install()
    pool.run("condor_reconfig")
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 3444 - 2048)
    banned = pool.submit("+Banned = true", memory=128)
    pool.submit(count=6)
    pool.expect_starts(3)
    assert f"{banned}.0" not in pool.events(1) and not pool.events(4)
    assert pool.run("pgrep condor_startd") == startd and pool.memwatch("check")["status"] == "OK"


@pytest.mark.parametrize(
    ("config", "admitted"),
    [
        (HALVES + "SLOT_TYPE_2_NAME_PREFIX = gpu-slot", 3),
        (f"{ROUND} = quantize(RequestMemory, {{MY.Grain}})", 3),
        (f"{ROUND} = quantize(RequestMemory, {{TARGET.TotalSlotMemory / 8}})", 3),
        (f"{ROUND} = quantize(RequestMemory, {{TARGET.TotalSlotMemory / 4}})", 1),
        (f"{ROUND} = RequestMemory + 600\nMUST_MODIFY_REQUEST_EXPRS = true", 2),
    ],
    ids=["gpu-slot", "undefined", "by-the-slot", "by-the-slot-larger", "must-pad"],
)
def test_burst(pool, config, admitted):
    pool.start(config, available=3700)
    pool.submit(count=8)
    pool.expect_starts(admitted)
    pool.expect_no_more_matches()
    assert pool.memwatch("why 1")["nodes"][0]["cause"] == "real-memory"


def test_overcommit_by_a_negative_reserve_costs_a_healthy_node_nothing(pool):
    ram = int(pool.run("condor_config_val DETECTED_MEMORY"))
    pool.set_available(ram - 250, total=ram)
    pool.start(MEMORY="", RESERVED_MEMORY=-(ram // 2), NUM_CPUS=16)
    pool.submit(memory=ram // 8 - 128, count=16)
    pool.expect_starts(12)


def test_a_long_stale_time_does_not_let_a_live_hooks_verdict_lapse(pool):
    pool.start(available=100, MEMWATCH_STALE_S=3600, MEMWATCH_HOLD_S=9, UPDATE_INTERVAL=2)
    pool.submit()
    stays(lambda: pool.live("MemoryStarved") is True and not pool.started(), seconds=30)


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("STARTD.SYSTEM_STARTD_ATTRS = Foo", "STARTD.SYSTEM_STARTD_ATTRS is overwritten"),
        ("STARTD_RESOURCE_PREFIX = a:b", "a slot's name has a space, colon"),
    ],
    ids=["own-list", "odd-name"],
)
def test_what_cannot_be_gated_is_reported(pool, config, problem):
    pool.start(config, available=3700)
    assert problem in pool.advertised("MemwatchProblem")
    report = pool.attempt("condor_memwatch check")
    assert report.returncode in (1, 2) and problem in report.stdout
