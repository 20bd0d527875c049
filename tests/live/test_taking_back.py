"""How loans end: when memory is needed, when the hook has gone, and when lending is turned off."""

import time

import pytest

from testbed.loans import (
    GO_ON,
    LENDER,
    NEVER,
    SMALL,
    await_loan_room,
    borrowers,
    carved_mib,
    lend_to,
)
from testbed.pool import CONFIG_DIR, HOOK_PATTERN, RUNNING, stays, wait_until
from testbed.releases import PIP_NEW, PIP_OLD, unpack_release

pytestmark = pytest.mark.takes_minutes
TRANSFER = "should_transfer_files = yes"


def clusters(jobs):
    return {int(job.split(".")[0]) for job in jobs}


def test_a_loan_ends_with_its_job_and_a_job_is_taken_back_only_twice(pool):
    pool.start(MEMWATCH_OOM_HOLD_S=2, **LENDER)
    pool.submit(run=SMALL, memory=4096, count=2)
    await_loan_room(pool, 7168)
    borrower = pool.submit(run="/share/hold mib=150 sleep=999", memory=6144)
    wait_until(lambda: pool.started() == 3)

    # While the hook is stopped, its last word still credits the job that ends.
    waiting = pool.submit(run=GO_ON, memory=5120)
    pool.run(f"pkill -STOP -f '{HOOK_PATTERN}'; touch /share/end.1.0")
    wait_until(lambda: pool.events(5))
    stays(lambda: pool.started() == 3, seconds=5)
    pool.remove(waiting)
    pool.run(f"pkill -CONT -f '{HOOK_PATTERN}'")

    for starts in (3, 4):
        wait_until(lambda n=starts: pool.started() == n, timeout=150)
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
    pool.start(**LENDER | {"MEMORY": 2048 * scale, "MEMWATCH_OOM_HOLD_S": 10})
    small, large, count = 75 * scale, 225 * scale, 12 if scale == 1 else 16
    rate_mib_s = 5 if scale == 1 else 40  # Beside other pools, a startd can stall for seconds.
    grower = f"/share/hold mib={small} until=/share/grow rate={rate_mib_s} mib={large}"
    pool.submit(run=f"{grower} until=/share/end", memory=256 * scale, count=8)
    began_s, job = time.monotonic(), f"/share/hold mib={small} until=/share/end"
    lent = pool.submit(run=job, memory=256 * scale, count=count - 8)
    pool.expect_starts(8)
    wait_until(lambda: sum(mib > small for mib in pool.held_mib()) == count, timeout=400)
    print(f"{count} jobs ran after {time.monotonic() - began_s:.0f} s")
    assert not pool.events(4)

    pool.run("touch /share/grow")
    wait_until(lambda: sum(mib > large for mib in pool.held_mib()) == 8)
    time.sleep(4)
    shed = set(pool.events(4))
    assert clusters(shed) == {lent}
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


@pytest.mark.newest
def test_no_job_is_shed_while_the_borrowers_only_fetch_or_clear_up(pool):
    pool.add_actor()
    pool.follow_processes(total=2048, outside=60)
    slow = {"ENABLE_URL_TRANSFERS": "true", "FILETRANSFER_PLUGINS": "/share/actor"}
    slow |= {"SLOW_HOOK_JOB_EXIT": "/usr/local/bin/prepare", "SLOW_HOOK_JOB_EXIT_TIMEOUT": 999}
    pool.start(MEMORY=2048, **LENDER, **slow)
    loading = "/share/hold mib=20 until=/share/grow rate=200 mib=440 sleep=999"
    pool.submit(run=loading, memory=512, count=4)
    wait_until(lambda: pool.started() == 4)
    pool.submit(TRANSFER, "transfer_input_files = slow://node/input", memory=512)
    pool.submit('+HookKeyword = "SLOW"', '+Role = "exit"', run="/bin/true", memory=512)
    marks = [pool.share / f"marks/{name}.begun" for name in ("input", "exit")]
    wait_until(lambda: all(mark.exists() for mark in marks), timeout=200)
    wait_until(lambda: pool.live("MemwatchBorrowers") == 2)

    pool.run("touch /share/grow")
    wait_until(lambda: sum(mib > 440 for mib in pool.held_mib()) == 4)
    stays(lambda: not pool.events(4))


@pytest.mark.newest
def test_a_borrower_saves_its_work_if_the_fall_leaves_time(pool):
    pool.add_actor()
    pool.start(MEMWATCH_OOM_HOLD_S=2, **LENDER)
    saves = [TRANSFER, "when_to_transfer_output = ON_EXIT_OR_EVICT"]
    _, lent = lend_to(pool, 1, *saves, run="/share/actor saving job")
    wait_until(lambda: pool.live("MemwatchBorrowers") == 1)
    pool.set_available(150)
    wait_until(lambda: pool.events(4), interval=0.2)
    pool.set_available(7942)
    wait_until((pool.share / "marks/job.run1").exists, timeout=150)
    assert pool.events(4)[0] == f"{lent}.0"


@pytest.mark.newest
def test_the_borrowers_have_gone_before_a_peaceful_restart_leaves_the_node_unwatched(pool):
    pool.start(MAXJOBRETIREMENTTIME=3600, **LENDER)
    placed, lent = lend_to(pool, 4)
    pool.run("condor_restart -peaceful -daemon startd")
    wait_until(lambda: len(pool.events(4)) == 4)
    stays(lambda: clusters(pool.events(4)) == {lent})
    assert clusters(pool.jobs(RUNNING)) == {placed}


LEAVING = {
    "shed": "condor_memwatch install --shed",
    "uninstall": "condor_memwatch uninstall",
    "by hand": f"echo 'MEMWATCH_LEND = false' >{CONFIG_DIR}/99-zz",
    "both by hand": f"rm {CONFIG_DIR}/98-memwatch-install.conf",
}


@pytest.mark.newest
@pytest.mark.parametrize("way", LEAVING)
def test_to_turn_lending_off_ends_the_loans(pool, way):
    # Without the config's help, the lease cannot cut a site's time to retire short.
    pool.start(MAXJOBRETIREMENTTIME=0 if way == "both by hand" else 3600, **LENDER)
    _, lent = lend_to(pool, 4)
    wait_until(lambda: pool.live("MemwatchBorrowers") == 4)
    pool.submit(memory=12288)
    assert not pool.attempt(LEAVING[way]).stderr
    assert carved_mib(pool) == (12288 if "by hand" in way else 8192)
    pool.run("condor_reconfig")
    wait_until(lambda: carved_mib(pool) == 8192)
    stays(lambda: pool.started() == 12)
    assert clusters(pool.events(4)) == {lent}
    wait_until(lambda: pool.advertised("MemwatchLent ?: MemwatchLoanRoom") is None)
    assert pool.slots("Memory", "Cpus")[0] == [0, 16]


@pytest.mark.newest
@pytest.mark.parametrize(
    ("install", "remove"),
    [("dpkg -i /share/new/*.deb", "dpkg -r"), ("rpm -i --nodeps /share/new/*.rpm", "rpm -e")],
    ids=["deb", "rpm"],
)
def test_to_remove_the_package_ends_the_loans_first(pool, install, remove):
    pool.offer_packages()
    pool.run(install)
    pool.start(**LENDER)
    lend_to(pool, 2)
    pool.run(f"{remove} condor-memwatch")
    assert carved_mib(pool) == 8192


@pytest.mark.newest
def test_a_drain_that_takes_jobs_keeps_to_the_ram_and_guards_its_loans(pool):
    pool.start(MAXJOBRETIREMENTTIME=3600, **LENDER)
    placed, lent = lend_to(pool, 2, run="/share/hold mib=100 sleep=999")
    pool.run("condor_drain -graceful -start true slot1@node")
    pool.submit(memory=12288)
    pool.submit(count=4)
    stays(lambda: pool.started() == 10, seconds=15)
    pool.run(f"touch /share/end.{placed}.0")
    pool.expect_starts(11)
    pool.set_available(60)
    wait_until(lambda: pool.events(4), interval=0.2)
    assert clusters(pool.events(4)[:1]) == {lent}


@pytest.mark.newest
def test_a_node_that_followed_release_1_6_keeps_its_loans_and_goes_on_lending(pool):
    unpack_release("1.6", pool.share / "old")
    pool.run(PIP_OLD)
    pool.start(MEMORY=24576, **LENDER)
    placed = pool.submit(run=SMALL, count=8)
    wait_until(lambda: pool.started() == 8)
    lent = pool.submit(run=GO_ON, count=2)
    wait_until(lambda: pool.live("MemwatchBorrowers") == 2, timeout=200)
    state = "$(condor_config_val LOCK)/memwatch/lending.json"
    wait_until(lambda: pool.run(f"cat {state}").split('"unplaced"')[1].count(".") == 2)

    pool.run(f"{PIP_NEW}; condor_memwatch install; condor_reconfig")
    wait_until(lambda: borrowers(pool) == [f"{lent}.0", f"{lent}.1"])
    wait_until(lambda: "the MEMORY line can go" in pool.run("condor_memwatch check; true"))
    assert pool.memwatch("check")["status"] == "OK"
    careful = pool.submit(NEVER, count=2)
    pool.submit(run=GO_ON, count=2)
    wait_until(lambda: len(borrowers(pool)) == 4, timeout=200)
    pool.run(f"touch /share/end.{placed}.0")
    pool.expect_starts(13)
    assert clusters(pool.events(1)[-1:]) == {careful}
    assert not pool.events(4)

    pool.configure(MEMORY="3 * $(DETECTED_MEMORY)", name="51-memory")
    assert "take that line out" in pool.run("condor_memwatch uninstall")
    assert carved_mib(pool) == 8192
