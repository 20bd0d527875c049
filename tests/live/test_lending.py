"""Lending, on a node with 8 GiB of RAM whose slots offer 24."""

import time

import pytest

from testbed.policies import DEDICATED
from testbed.pool import CONFIG_DIR, HOOK_PATTERN, RUNNING, slot_type, stays, wait_until

pytestmark = pytest.mark.takes_minutes
LENDER = {"MEMORY": 24576, "NUM_CPUS": 24, "flags": "--lend"}
# These jobs use little, so that many pools can run side by side.
SMALL = "/share/hold mib=20 until=/share/end.$(Cluster).$(Process)"
GO_ON = "/share/hold mib=20 sleep=999"


def running(pool):
    return len(pool.jobs(RUNNING))


def await_loan_room(pool, mib=1024):
    wait_until(lambda: (pool.advertised("MemwatchLoanRoom") or 0) >= mib, timeout=200, interval=2)


def cause(pool, job):
    [node] = pool.memwatch(f"why {job}", "submitter")["nodes"]
    return node


def kill_hook_for_good(pool):
    pool.run(f"chmod 0 $(condor_config_val MEMWATCH_HOOKS); pkill -KILL -f '{HOOK_PATTERN}'")


@pytest.mark.core
def test_a_node_lends_to_those_who_may_borrow_while_its_hook_lives(pool):
    pool.start(DEDICATED, **LENDER)
    assert pool.advertised("MemwatchMode") == "lend"
    wait_until(lambda: pool.memwatch("check")["status"] == "OK")
    huge = pool.submit(memory=10240)
    first = pool.submit(run=SMALL, count=8)
    wait_until(lambda: pool.started() == 8)
    careful = pool.submit("+MemwatchBorrow = false")
    weary = pool.submit("+NumJobStarts = 2")
    await_loan_room(pool, 7168)
    pool.expect_starts(8, seconds=8)
    assert pool.matches() <= 9
    for job, words in ((careful, "MemwatchBorrow"), (weary, "2 times")):
        assert (found := cause(pool, job))["cause"] == "loan" and words in found["detail"]
    assert cause(pool, huge)["too_big"]

    # Seven fit beside the forecasts, and their own come down only after they have been watched.
    borrowers = pool.submit(run=GO_ON, count=8)
    pool.expect_starts(15, seconds=6)
    assert "the job asks 1024 MiB" in cause(pool, borrowers)["detail"]
    wait_until(lambda: pool.started() == 16, timeout=150)
    wait_until(lambda: pool.memwatch("pool")["lent_mib"] == 8192, timeout=150)
    [node] = pool.memwatch("pool")["nodes"]
    assert (node["status"], node["mode"], node["borrowers"]) == ("ok", "lend", 8)
    assert "Lent: 8192 MiB, to 8 jobs" in pool.run("condor_memwatch")
    assert pool.memwatch("incidents")["lending_gained_core_hours"] > 0

    # A place that a job leaves goes to one job that never borrows, and no borrower moves up.
    pool.run(f"touch /share/end.{first}.0")
    pool.expect_starts(17)
    assert pool.events(1)[-1] in (f"{careful}.0", f"{weary}.0")
    assert pool.live("MemwatchBorrowers") == 8

    # This job comes last, since a race between a schedd's two schedulers can leave a claim idle.
    parallel = pool.submit("universe = parallel", "machine_count = 1")
    await_loan_room(pool)
    pool.expect_starts(17, seconds=8)
    assert "parallel" in cause(pool, parallel)["detail"]

    assert pool.live("MemwatchLoanRoom") > 0
    kill_hook_for_good(pool)
    wait_until(lambda: pool.live("MemwatchLoanRoom") == 0, timeout=20)
    pool.submit(memory=128, count=4)
    stays(lambda: pool.started() == 17)
    assert not pool.events(4)


def test_a_loan_ends_with_its_job_and_a_job_is_taken_back_only_twice(pool):
    pool.start(MEMWATCH_OOM_HOLD_S=2, **LENDER)
    pool.submit(run=SMALL, memory=4096, count=2)
    await_loan_room(pool, 7168)
    borrower = pool.submit(run="/share/hold mib=150 sleep=999", memory=6144)
    wait_until(lambda: pool.started() == 3)

    # While the hook is stopped, its last word still credits the job that ends.
    pool.submit(run=GO_ON, memory=4096, count=2)
    pool.run(f"pkill -STOP -f '{HOOK_PATTERN}'; touch /share/end.1.0")
    wait_until(lambda: pool.events(5))
    stays(lambda: pool.started() == 3, seconds=6)
    assert pool.queue("NumShadowStarts ?: 0", job=borrower + 1) == [[0], [0]]
    pool.run(f"condor_rm {borrower + 1}", "submitter")
    pool.run(f"pkill -CONT -f '{HOOK_PATTERN}'")

    # The next hook must know the borrower too.
    hook = pool.hook_pids()
    pool.reconfigure()
    wait_until(lambda: pool.hook_pids() not in ([], hook))
    for starts in (3, 4):
        wait_until(lambda n=starts: pool.started() == n and running(pool) == 2, timeout=150)
        wait_until(lambda: pool.live("MemwatchBorrowers") == 1 and sum(pool.held_mib()) > 170)
        pool.set_available(100)
        wait_until(lambda: len(pool.held_mib()) == 1, interval=0.1)
        pool.set_available(7942)
    await_loan_room(pool, 6144)
    stays(lambda: pool.started() == 4)
    assert pool.events(4) == [f"{borrower}.0"] * 2
    assert pool.memwatch("incidents")["incidents"][-1]["losses"][-1]["was_borrower"]
    pool.run("touch /share/end.1.1")
    wait_until(lambda: pool.started() == 5)


@pytest.mark.parametrize("scale", [1, pytest.param(4, marks=pytest.mark.roomy)])
def test_borrowers_alone_are_shed_and_every_job_finishes(request, version, scale):
    """These jobs take real memory, so the node that runs beside other pools has only 2 GiB."""
    pool = request.getfixturevalue("pool" if scale == 1 else "roomy_pool")
    pool.follow_processes(total=2048 * scale, outside=60 * scale)
    pool.start(**LENDER | {"MEMORY": 6144 * scale, "MEMWATCH_OOM_HOLD_S": 10})
    small, large, count = 75 * scale, 225 * scale, 12 if scale == 1 else 16
    grower = f"/share/hold mib={small} until=/share/grow rate={10 * scale} mib={large}"
    pool.submit(run=f"{grower} until=/share/end", memory=256 * scale, count=8)
    began_s, job = time.monotonic(), f"/share/hold mib={small} until=/share/end"
    borrowers = pool.submit(run=job, memory=256 * scale, count=count - 8)
    pool.expect_starts(8)
    wait_until(lambda: sum(mib > small for mib in pool.held_mib()) == count, timeout=400)
    print(f"{count} jobs ran after {time.monotonic() - began_s:.0f} s")
    assert not pool.events(4)

    pool.run("touch /share/grow")
    wait_until(lambda: sum(mib > large for mib in pool.held_mib()) == 8)
    time.sleep(4)
    shed = set(pool.events(4))
    assert shed and all(job.startswith(f"{borrowers}.") for job in shed)
    assert pool.lowest_mib > 0 and not pool.events(12)
    story = "needed the memory that it had lent"
    wait_until(lambda: story in pool.memwatch(f"why {min(shed)}", "submitter")["summary"])
    [job] = pool.memwatch(f"job {min(shed)}", "submitter")["jobs"]
    assert job["memory_trouble"] == "node-short" and story in job["incidents"][0]["reason"]
    report = pool.memwatch("incidents")
    assert report["lending_redone_core_hours"] > 0
    assert {incident["culprit"] for incident in report["incidents"]} == {"lending"}

    pool.run("touch /share/end")
    wait_until(lambda: len(pool.events(5)) == count, timeout=200)
    print(f"{len(shed)} were shed, and {pool.lowest_mib} MiB were left at the least")


@pytest.mark.roomy
def test_nothing_is_lent_beside_jobs_that_use_their_requests(roomy_pool, version):
    roomy_pool.follow_processes(total=8192, outside=250)
    roomy_pool.start(**LENDER)
    roomy_pool.submit(run="/share/hold mib=950 sleep=999", count=24)
    roomy_pool.expect_starts(8, seconds=150)
    assert not roomy_pool.events(4)


@pytest.mark.parametrize(
    ("layout", "starts"),
    [(slot_type(1, 24, "cpus=1, memory=1024"), 8), (slot_type(1, 2, "1/2", partitionable=True), 8)],
    ids=["static", "two partitionable"],
)
def test_other_layouts_keep_to_the_ram_and_then_lend(pool, layout, starts):
    pool.start(layout, **LENDER)
    pool.submit(run=GO_ON, count=12)
    pool.expect_starts(starts)
    assert pool.live("MemwatchBorrowers") == 0
    wait_until(lambda: pool.started() == 12, timeout=200)
    wait_until(lambda: pool.live("MemwatchBorrowers") == 4)


def test_without_shedding_the_node_stays_at_its_ram_and_says_so(pool):
    pool.start(MEMORY=24576, NUM_CPUS=24, MEMWATCH_LEND="true")
    pool.submit(run=GO_ON, count=12)
    pool.expect_starts(8, seconds=45)
    assert "set MEMWATCH_SHED = true" in pool.attempt("condor_memwatch check").stdout
    assert pool.memwatch("pool")["statuses"] == {"ok": 1}

    # Without lending, the same Memory is a fixed overcommit, and nothing of lending stays behind.
    pool.reconfigure(MEMWATCH_LEND="false")
    wait_until(lambda: pool.started() == 12)
    left = "MemwatchLent ?: MemwatchRam ?: MemwatchLoanRoom"
    wait_until(lambda: pool.live(left) is None)


def test_pool_shows_the_gain_before_and_check_what_lending_lacks(pool):
    pool.follow_processes(total=2048, outside=100)
    pool.start(MEMORY=2048, NUM_CPUS=12, flags="--publish-only")
    pool.submit(run="/share/hold mib=75 sleep=999", memory=256, count=8)
    wait_until(lambda: 1350 < pool.memwatch("pool")["lendable_mib"] < 1560, timeout=150)
    assert pool.memwatch("pool")["cores_behind_requests"] == 4

    assert "restart the startd" in pool.install("--lend")
    pool.run("condor_reconfig")
    wait_until(lambda: "set `MEMORY = 3 *" in pool.attempt("condor_memwatch check").stdout)
    assert "take that line out" in pool.run(f"condor_memwatch uninstall --config-dir {CONFIG_DIR}")


def test_a_preferred_job_still_replaces_one_on_a_node_that_has_lent(pool):
    pool.start(RANK="TARGET.Preferred is true", **LENDER | {"NUM_CPUS": 3})
    pool.submit(run=GO_ON, memory=4096, count=3)
    wait_until(lambda: pool.started() == 3, timeout=200)
    preferred = pool.submit("+Preferred = true", "+MemwatchBorrow = false", memory=4096)
    wait_until(lambda: f"{preferred}.0" in pool.events(1), timeout=150)
    assert len(pool.events(4)) == 1


def test_no_claim_is_stranded_when_jobs_end_together(pool):
    pool.start(**LENDER | {"NUM_CPUS": 10})
    pool.submit(run="/share/hold until=/share/end", count=8)
    wait_until(lambda: pool.started() == 8)
    pool.submit(run=GO_ON, count=10)
    wait_until(lambda: pool.started() == 10, timeout=200)
    pool.end_jobs_together("/share/end")
    wait_until(lambda: pool.started() == 18, timeout=200)
