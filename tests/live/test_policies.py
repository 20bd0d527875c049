"""The gate outlasts the site's policy, and HTCondor's own clauses outlast the gate."""

import pytest

from testbed.pool import IDLE, STATIC, WHOLE, slot_type, stays, wait_until

ROOM_FOR_THREE = 3700
LATER_FILES = {
    "prefixed": "STARTD.START = true",
    "by-slot-type": "SLOT_TYPE_1_START = true",
    "template": "use POLICY : Always_Run_Jobs\nSTARTD_ATTRS = Foo\nCLAIM_WORKLIFE = 3600",
}


def expect_three_of_eight(pool, run="/bin/sleep 1000"):
    pool.submit(run=run, count=8)
    pool.expect_starts(3)
    assert not pool.events(4) and not pool.events(12)


@pytest.mark.core
@pytest.mark.parametrize("layout", [WHOLE, STATIC], ids=["partitionable", "static"])
def test_a_later_start_drops_nothing_in_a_first_burst_or_a_second(pool, layout):
    pool.configure("START = True", name="zzz-late")
    pool.start(layout, available=ROOM_FOR_THREE)
    expect_three_of_eight(pool, run="/share/hold until=/share/end")
    assert pool.advertised("MemwatchProblem") is None and pool.memwatch("check")["status"] == "OK"
    assert pool.memwatch(f"why {pool.jobs(IDLE)[0]}")["nodes"][0]["cause"] == "real-memory"
    (pool.share / "end").touch()
    wait_until(lambda: len(pool.events(5)) == 8)
    # A slot that opens again has its Requirements reset by the startd.
    pool.submit(count=8)
    pool.expect_starts(8 + 3)


@pytest.mark.parametrize("later", LATER_FILES)
def test_nor_does_any_other_way_to_set_it_on_a_running_node(pool, later):
    pool.start(WHOLE, available=ROOM_FOR_THREE)
    pool.reconfigure(LATER_FILES[later], name="zzz-late")
    expect_three_of_eight(pool)
    assert pool.memwatch("check")["status"] == "OK"


@pytest.mark.core
def test_a_plain_drain_closes_the_node_and_one_with_a_start_keeps_the_gate(pool):
    pool.start(WHOLE, available=ROOM_FOR_THREE + 128, MAXJOBRETIREMENTTIME=3600)
    pool.submit(memory=128)  # A drain is over once the last job has retired.
    pool.expect_starts(1, seconds=0)
    pool.run("condor_drain -graceful slot1@node")
    pool.submit(count=8)
    pool.expect_starts(1, seconds=8)
    pool.run("pkill -STOP condor_negot; condor_drain -cancel slot1@node")
    pool.run("condor_drain -graceful -start true slot1@node; pkill -CONT condor_negot")
    pool.expect_starts(1 + 3)
    assert pool.live("Draining") and pool.memwatch("check")["status"] == "OK"


def test_the_sites_own_refusals_and_the_slots_limits_still_hold(pool):
    pool.configure("START = TARGET.Banned isnt true", name="zzz-late")
    pool.start()
    pool.submit("+Banned = true")
    pool.submit('+Requirements = OpSys == "LINUX"', "request_cpus = 9")
    wanted = pool.submit()
    pool.expect_starts(1)
    assert pool.events(1) == [f"{wanted}.0"] and pool.matches() == 1


@pytest.mark.core
def test_a_peaceful_restart_is_told_as_such_and_the_gate_comes_back(pool):
    pool.start(available=ROOM_FOR_THREE, MEMWATCH_STALE_S=6, UPDATE_INTERVAL=3)
    pool.submit(run="/share/hold until=/share/end")
    pool.expect_starts(1, seconds=0)
    pool.run("condor_restart -peaceful -daemon startd")
    wait_until(lambda: pool.advertised("MemoryStale"))
    cluster = pool.submit(count=8)
    report = pool.attempt("condor_memwatch check")
    assert report.returncode == 0 and "the node is shutting down" in report.stdout
    assert "reconfig" not in report.stdout
    explained = pool.run(f"condor_memwatch why {cluster}.0", "submitter")
    assert "the node is shutting down" in explained and "START" not in explained
    assert "it is shutting down" in pool.run("condor_memwatch pool", "submitter")
    stays(lambda: pool.started() == 1, seconds=4)
    (pool.share / "end").touch()
    pool.expect_starts(1 + 3)


@pytest.mark.core
@pytest.mark.parametrize("step", ["uninstall", "install --publish-only"])
def test_taking_the_gate_out_gives_the_node_back_under_running_jobs(pool, step):
    pool.start(slot_type(1, 1, "50%", True) + slot_type(2, 4, "cpus=1, 1/8"), plugin=False)
    stock = pool.slots("unparse(Requirements)", direct=True)
    pool.set_available(ROOM_FOR_THREE)
    pool.install()
    pool.run("condor_reconfig")
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 3444)
    expect_three_of_eight(pool, run="/share/hold until=/share/end")
    pool.run(f"condor_memwatch {step}; condor_reconfig")
    pool.expect_starts(8, seconds=0)
    (pool.share / "end").touch()
    wait_until(lambda: len(pool.events(5)) == 8)
    wait_until(lambda: pool.slots("unparse(Requirements)", direct=True) == stock)
    assert not pool.events(4)
