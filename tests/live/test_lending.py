"""Places and loans, on a node with 8 GiB of RAM."""

import concurrent.futures
import json
import time

import pytest

from testbed.loans import (
    GO_ON,
    LENDER,
    NEVER,
    SMALL,
    await_loan_room,
    borrowers,
    kill_hook_for_good,
    lend_to,
)
from testbed.policies import DEDICATED
from testbed.pool import RUNNING, Pool, slot_type, stays, wait_until

pytestmark = pytest.mark.takes_minutes
SUSPENDED = 7


def cause(pool, job):
    [node] = pool.memwatch(f"why {job}", "submitter")["nodes"]
    return node


def only_job(pool, job):
    [found] = pool.memwatch(f"job {job}", "submitter")["jobs"]
    return found


@pytest.mark.core
def test_a_node_lends_to_those_who_may_borrow_while_its_hook_lives(pool):
    pool.start(DEDICATED, **LENDER)
    assert pool.advertised("MemwatchMode") == "lend"
    wait_until(lambda: pool.memwatch("check")["status"] == "OK")
    huge = pool.submit(memory=10240)
    first = pool.submit(run=SMALL, count=8)
    wait_until(lambda: pool.started() == 8)
    careful = {
        pool.submit("+MemwatchBorrow = RequestMemory < 1000"): "MemwatchBorrow",
        pool.submit('+NumJobStarts = "2"'): "2 times",
        pool.submit("periodic_hold = NumJobStarts > 5"): "MEMWATCH_MAY_BORROW",
    }
    await_loan_room(pool, 7168)
    pool.expect_starts(8, seconds=8)
    assert pool.matches() <= 9
    for job, words in careful.items():
        assert (found := cause(pool, job))["cause"] == "loan"
        assert words in found["detail"]
    assert cause(pool, huge)["too_big"]

    # Seven fit beside the forecasts, and their own come down only after they have been watched.
    lines = ["+MemwatchBorrow = RequestMemory > 1000", '+NumJobStarts = "0"']
    lent = pool.submit(*lines, "periodic_hold = false", run=GO_ON, count=8)
    pool.expect_starts(15, seconds=6)
    assert "the job asks 1024 MiB" in cause(pool, lent)["detail"]
    assert pool.memwatch("pool")["lendable_mib"] < 1024
    wait_until(lambda: pool.memwatch("pool")["lent_mib"] == 8192, timeout=250)
    [node] = pool.memwatch("pool")["nodes"]
    assert (node["status"], node["mode"], node["borrowers"]) == ("ok", "lend", 8)
    assert "Lent: 8192 MiB, to 8 jobs" in pool.run("condor_memwatch")
    assert pool.memwatch("incidents")["lending_gained_core_hours"] > 0
    assert only_job(pool, f"{lent}.0")["is_borrower"] is True
    assert only_job(pool, f"{first}.0")["is_borrower"] is False
    [ad] = json.loads(pool.run("condor_status -json slot1@node"))
    assert (type(ad["Memory"]), ad["Cpus"]) == (int, 16)
    assert (ad["TotalMemory"], ad["TotalSlotMemory"], ad["TotalCpus"]) == (8192, 8192, 24)

    # A reconfig makes the startd forget the borrowers, so the hook must have kept them.
    hook, before = pool.hook_pids(), borrowers(pool)
    pool.reconfigure()
    wait_until(lambda: pool.hook_pids() not in ([], hook))
    pool.run(f"touch /share/end.{first}.0")
    pool.expect_starts(17, seconds=6)
    assert int(pool.events(1)[-1].split(".")[0]) in careful
    assert borrowers(pool) == before

    # This job comes last, since a race between a schedd's two schedulers can leave a claim idle.
    parallel = pool.submit("universe = parallel", "machine_count = 1")
    await_loan_room(pool)
    pool.expect_starts(17, seconds=8)
    assert "parallel" in cause(pool, parallel)["detail"]

    assert not pool.events(4)
    kill_hook_for_good(pool)
    wait_until(lambda: len(pool.events(4)) == 8)
    stays(lambda: pool.started() == 17)
    assert sorted(pool.events(4)) == before


@pytest.mark.core
def test_borrowers_give_way_for_cores_and_their_claims_take_only_other_borrowers(pool):
    pool.start(**LENDER | {"NUM_CPUS": 15})
    placed, lent = lend_to(pool, 7, run=SMALL)
    wide = pool.submit(NEVER, "request_cpus = 8", run=SMALL)
    pool.run(f"touch /share/end.{placed}.0")
    wait_until(lambda: f"{wide}.0" in pool.events(1))
    wait_until(lambda: len(pool.jobs(SUSPENDED)) == 7)
    assert only_job(pool, f"{lent}.0")["waits_for_cores"]
    assert "suspended until cores are free" in pool.run(f"condor_memwatch job {lent}.0")
    assert pool.slots("MemwatchLoanRoom", "Cpus", direct=True)[0] == [0, 0]

    pool.run(f"touch /share/end.{wide}.0")
    wait_until(lambda: len(pool.jobs(RUNNING)) == 14)
    wait_until(lambda: pool.live("MemwatchLoanRoom") > 7168)
    filler = pool.submit(NEVER)
    wait_until(lambda: f"{filler}.0" in pool.events(1))
    assert {job.split(".")[0] for job in pool.events(10)} == {str(lent)}

    # With no negotiator, only a claim that is reused can start a job.
    pool.stop_matching()
    careful, second = pool.submit(NEVER, "priority = 9"), pool.submit(run=GO_ON)
    pool.run(f"touch /share/end.{lent}.0")
    wait_until(lambda: f"{second}.0" in pool.events(1))
    assert f"{second}.0" in borrowers(pool)
    pool.run(f"touch /share/end.{lent}.1")
    wait_until(lambda: len(borrowers(pool)) == 6)
    stays(lambda: pool.queue("NumShadowStarts ?: 0", job=careful) == [[0]], seconds=5)
    assert not pool.events(4)


@pytest.mark.newest
def test_large_jobs_start_in_the_twins_cycles_beside_endless_small_ones(opened, version):
    def cycles_to_each_start(pool, lends):
        as_shipped = {"NEGOTIATOR_INTERVAL": 60, "NEGOTIATOR_CYCLE_DELAY": 20}
        pool.start(plugin=lends, **LENDER | {"NUM_CPUS": 12, **as_shipped})
        large = [
            pool.submit(NEVER, f"request_cpus = {cpus}", run=SMALL, memory=4096)
            for cpus in (2, 2, 2, 8)
        ]
        wait_until(lambda: pool.started() == 2, timeout=200)
        pool.submit("nice_user = true", run=GO_ON, memory=512, count=100)
        wait_until(lambda: pool.started() == (10 if lends else 2), timeout=300)
        found = []
        for ended, following in zip(large, large[2:]):
            if following == large[-1]:  # It needs a new claim, so it ends just after a cycle.
                before = pool.cycles()
                wait_until(lambda n=before: pool.cycles() > n, timeout=120)
            before = pool.cycles()
            pool.run(f"touch /share/end.{ended}.0")
            wait_until(lambda n=following: f"{n}.0" in pool.events(1), timeout=200)
            found.append(pool.cycles() - before)
        assert not pool.events(4)
        assert not {f"{cluster}.0" for cluster in large} & set(pool.events(10))
        return found

    pools = [opened(Pool(version)), opened(Pool(version))]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        ours, stock = threads.map(cycles_to_each_start, pools, (True, False))
    assert ours[-1] == stock[-1] == 1


@pytest.mark.newest
def test_a_single_core_that_is_owed_is_given_back(pool):
    """The startd shows a Cpus of -1 as 0."""
    pool.start(**LENDER | {"NUM_CPUS": 10})
    placed, _ = lend_to(pool, 2)
    pool.submit(NEVER, "request_cpus = 2")
    pool.run(f"touch /share/end.{placed}.0")
    wait_until(lambda: len(pool.jobs(SUSPENDED)) == 1)
    assert pool.live("Cpus") == 1


@pytest.mark.newest
def test_a_job_counts_in_full_until_it_runs(pool):
    pool.add_actor()
    pool.start(SLOW_HOOK_PREPARE_JOB="/usr/local/bin/prepare", **LENDER)
    pool.submit('+HookKeyword = "SLOW"', '+Role = "slow"', run=GO_ON, count=15)
    wait_until(lambda: len(pool.jobs(RUNNING)) == 8)
    stays(lambda: len(pool.jobs(RUNNING)) == 8, seconds=70)
    pool.run("touch /share/cues/slow.step")
    wait_until(lambda: pool.started() == 15, timeout=200)


@pytest.mark.newest
def test_jobs_that_never_borrow_preempt_only_jobs_with_a_place(pool):
    pool.start(RANK="TARGET.Preferred is true", **LENDER)
    placed, _ = lend_to(pool, 6)
    before = borrowers(pool)
    pool.run(f"condor_qedit {placed} Requirements false", "submitter")
    preferred = pool.submit("+Preferred = true", NEVER, count=14)
    wait_until(lambda: pool.started() == 14 + 8, timeout=200)
    stays(lambda: pool.started() == 14 + 8, seconds=15)
    assert {job.split(".")[0] for job in pool.events(1)[14:]} == {str(preferred)}
    assert {job.split(".")[0] for job in pool.events(4)} == {str(placed)}
    assert borrowers(pool) == before


@pytest.mark.newest
def test_the_totals_are_true_and_a_place_elsewhere_comes_before_a_loan(pool):
    pool.start(SLOT_WEIGHT="TotalCpus * Memory / TotalMemory", **LENDER)
    pool.submit(run=GO_ON, memory="TARGET.TotalMemory")
    pool.wait_for_busy_slots(1)
    assert [8192, 24] in pool.slots("Memory", "SlotWeight")
    await_loan_room(pool)
    pool.add_startd("empty", available=7942)
    job = pool.submit(run=GO_ON)
    wait_until(lambda: pool.started() == 2)
    assert "empty" in pool.queue("RemoteHost", job=job)[0][0]


@pytest.mark.newest
@pytest.mark.parametrize(
    ("layout", "lent"),
    [
        (slot_type(1, 12, "cpus=1, memory=1024"), 0),
        (slot_type(1, 2, "cpus=8, memory=4096", partitionable=True), 4),
    ],
    ids=["static", "two partitionable"],
)
def test_slots_that_do_not_add_up_to_memory_have_places_for_all_the_ram(pool, layout, lent):
    pool.start(layout, MEMORY=24576, **LENDER)
    pool.submit(run=GO_ON, count=12)
    pool.expect_starts(8)
    assert not borrowers(pool)
    if lent:
        wait_until(lambda: len(borrowers(pool)) == lent, timeout=200)
    else:
        stays(lambda: pool.started() == 8, seconds=35)
        assert "only a partitionable slot can lend" in pool.live("MemwatchProblem")


@pytest.mark.newest
@pytest.mark.parametrize("policy", ["", "CONSUMPTION_POLICY = true"], ids=["plain", "consuming"])
def test_a_loan_keeps_to_the_slots_other_limits(pool, policy):
    pool.start(policy, MACHINE_RESOURCE_Tokens=2, **LENDER)
    lend_to(pool, 1)
    pool.submit("request_Tokens = 1", run=GO_ON, count=4)
    pool.expect_starts(11)
    assert len(borrowers(pool)) == 3


@pytest.mark.newest
def test_the_admin_chooses_who_borrows(pool):
    pool.start(MEMWATCH_MAY_BORROW="Project ==", **LENDER)
    wait_until(lambda: "MEMWATCH_MAY_BORROW is no" in str(pool.live("MemwatchProblem")))
    pool.reconfigure(MEMWATCH_MAY_BORROW='Project == "cheap"')
    pool.submit(run=GO_ON, count=12)
    wait_until(lambda: pool.started() == 8)
    cheap = pool.submit('+Project = "cheap"', "periodic_hold = NumJobStarts > 5", run=GO_ON)
    wait_until(lambda: borrowers(pool) == [f"{cheap}.0"], timeout=200)
    pool.expect_starts(9)


def test_pool_and_the_dry_run_show_the_gain_before_anything_is_lent(pool):
    pool.follow_processes(total=2048, outside=100)
    pool.install("--publish-only")
    pool.start(MEMORY=2048, NUM_CPUS=12, flags="--lend-dry-run")
    assert pool.advertised("MemwatchMode") == "publish-only"
    pool.submit(run="/share/hold mib=75 sleep=999", memory=256, count=12)
    wait_until(lambda: 1250 < pool.memwatch("pool")["lendable_mib"] < 1560, timeout=150)
    assert pool.memwatch("pool")["cores_behind_requests"] == 4

    wait_until(lambda: pool.memwatch("incidents")["lending_could_gain_core_hours"], timeout=150)
    time.sleep(10)
    [node] = pool.memwatch("incidents -global")["dry_runs"]
    assert node["node"] == "node"
    assert node["lending_could_gain_core_hours"] > 0
    assert pool.started() == 8


@pytest.mark.roomy
def test_nothing_is_lent_beside_jobs_that_use_their_requests(roomy_pool, version):
    roomy_pool.follow_processes(total=8192, outside=250)
    roomy_pool.start(**LENDER)
    roomy_pool.submit(run="/share/hold mib=950 sleep=999", count=24)
    roomy_pool.expect_starts(8, seconds=150)
    assert not roomy_pool.events(4)


def test_no_claim_is_stranded_when_jobs_end_together(pool):
    pool.start(**LENDER | {"NUM_CPUS": 10})
    pool.submit(run="/share/hold until=/share/end", count=10)
    wait_until(lambda: pool.started() == 10, timeout=200)
    pool.submit(run=GO_ON, count=10)
    pool.end_jobs_together("/share/end")
    wait_until(lambda: pool.started() == 20, timeout=200)


def test_a_borrower_stays_one_through_a_reconfig_before_the_hook_has_listed_it(pool):
    # That window is a second or two, so here the hook's list is made too old for any slot.
    pool.install(LENDER["flags"])
    rule = "_MEMWATCH_TEMPLATE_WhenBorrowing"
    unlisted = pool.run(f"condor_config_val {rule}").replace("<listed_at>", "0 * <listed_at>")
    pool.configure(f"{rule} = {unlisted}", name="zzz-late")
    pool.start(**LENDER)
    _, lent = lend_to(pool, 2)
    hook = pool.hook_pids()
    pool.reconfigure()
    wait_until(lambda: pool.hook_pids() not in ([], hook))
    stays(lambda: {f"{lent}.0", f"{lent}.1"} <= set(borrowers(pool)), seconds=4)
