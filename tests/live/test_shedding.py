"""Rule 6, and what the startd makes of an order to shed."""

import re
import time

import pytest

import expanded
from condor_memwatch.agent.accounting import Job
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.shedding.courier import orders_ad
from testbed.policies import BACKFILL, DEDICATED
from testbed.pool import HELD, IDLE, RUNNING, slot_type, stays, wait_until
from testbed.shedding import journal, running

JOB = "/share/hold mib=200 sleep=999"
DESKTOP = "use POLICY : Desktop\nStartIdleTime = -2\nCPUIdle = true\n"
DEAF = {"STARTD.DENY_WRITE": "*"}
SUSPENDING = DESKTOP + (
    "WANT_SUSPEND = true\nCONTINUE = false\n"
    "SUSPEND = TARGET.ClusterId == 2 && time() - JobStart > 8  // once it has grown"
)
# Each of these would by itself keep the job for an hour, or hold it.
STUBBORN = """
MAXJOBRETIREMENTTIME = 3600 // an hour
MachineMaxVacateTime = 3600
WANT_SUSPEND_VANILLA = true
WANT_VACATE_VANILLA = true
PREEMPT_VANILLA = TARGET.Unwanted is true
KILL_VANILLA = false
WANT_HOLD = true
WANT_HOLD_REASON = "the site's own"
WANT_HOLD_SUBCODE = 7
"""


def start_jobs(pool, *runs, memory=256):
    """Each has grown, and is at least 2 s younger than the one before."""
    for run in runs:
        before, mib = running(pool), int(re.search(r"mib=(\d+)", run)[1])
        pool.submit(run=run, memory=memory)
        wait_until(lambda n=before, mib=mib: sum(pool.held_mib()[n:]) >= mib, interval=0.3)
        time.sleep(2)


def shed_one(pool, then_mib=330):
    """The made-up meminfo must show by hand that the job's memory has come back."""
    before = running(pool)
    pool.set_available(100)
    wait_until(lambda: running(pool) < before, timeout=40, interval=0.1)
    pool.set_available(then_mib)


def starts(pool):
    """Each job's status, and how often it has started. The queue's own count lags."""
    logged = pool.events(1)
    return [[status, logged.count(f"{n}.0")] for n, status in pool.queue("ClusterId", "JobStatus")]


@pytest.mark.core
def test_the_youngest_job_is_shed_cleared_and_run_again(pool):
    pool.start(MEMWATCH_SHED="true", MEMWATCH_OOM_HOLD_S=25)
    start_jobs(pool, JOB, JOB)
    assert pool.memwatch("check")["status"] == "OK"
    shed_one(pool)
    wait_until(lambda: starts(pool) == [[RUNNING, 1], [IDLE, 1]])
    stays(lambda: starts(pool) == [[RUNNING, 1], [IDLE, 1]], seconds=10)
    # A new reason alone is no news: it waits for the hook's next regular sample.
    wait_until(lambda: "just after a job was shed" in pool.live("MemoryStarvedReason"))
    assert [bool(row[0]) for row in pool.slots("MemwatchVictims")] == [True, False]

    why = pool.memwatch("why 2.0", "submitter")
    assert why["memory_trouble"] == "node-short" and "no fault of its own" in why["summary"]
    for source in ("2.0", "job.log"):
        job = pool.memwatch(f"job {source}", "submitter")["jobs"][-1]
        assert (job["memory_trouble"], job["release_command"]) == ("node-short", None)
        assert job["recommended_request_mib"] == job["request_memory_mib"]
    assert pool.memwatch("job 1.0", "submitter")["jobs"][0]["memory_trouble"] is None

    pool.set_available(7000)
    wait_until(lambda: starts(pool) == [[RUNNING, 1], [RUNNING, 2]])
    assert not pool.events(12)
    [incident] = pool.memwatch("incidents")["incidents"]
    assert (incident["victims"], incident["oom_kills"]) == (["2.0"], 0)
    assert {job["owner"] for job in incident["jobs"]} == {"submitter@node"}
    assert "shed job 2.0 of submitter" in pool.run("grep memwatch: /var/log/condor/StartLog")
    assert "1 node had an incident" in pool.run("condor_memwatch pool")


@pytest.mark.core
def test_a_job_far_over_its_request_is_named_and_held(pool):
    pool.start(MEMWATCH_SHED="true")
    start_jobs(pool, "/share/hold mib=600 sleep=999", JOB)
    pool.set_available(200)
    wait_until(lambda: "job 1.0 holds 6" in pool.live("MemoryStarvedReason"))
    shed_one(pool, then_mib=700)
    hold = ("JobStatus", "HoldReasonCode", "HoldReasonSubCode")
    wait_until(lambda: pool.queue(*hold) == [[HELD, 21, 102], [RUNNING, None, None]])
    assert "Request: 256 megabytes. Memory usage: 6" in pool.queue("HoldReason")[0][0]
    [job] = pool.memwatch("job 1.0", "submitter")["jobs"]
    assert (job["memory_trouble"], job["release_command"]) == ("over-request", None)
    [incident] = pool.memwatch("incidents")["incidents"]
    assert (incident["culprit"], incident["victims"], incident["shed"]) == ("1.0", [], ["1.0"])


def test_a_backfill_job_goes_first_however_old(pool):
    pool.start(BACKFILL, MEMWATCH_SHED="true")
    pool.submit("+BackfillJob = true", run=JOB, memory=256)
    wait_until(lambda: sum(pool.held_mib()) >= 200)
    start_jobs(pool, "/share/hold mib=300 sleep=999")
    shed_one(pool)
    wait_until(lambda: starts(pool) == [[IDLE, 1], [RUNNING, 1]])


def test_neither_a_dip_nor_a_shortage_that_jobs_cannot_cure_sheds_anything(pool):
    pool.start(MEMWATCH_SHED="true")
    start_jobs(
        pool,
        "/share/hold mib=200 until=/share/shrink mib=30 sleep=999",
        "/share/hold mib=30 sleep=999",
    )
    for available in (0, 100, 20):
        pool.set_available(available)
        time.sleep(1.5)
        pool.set_available(7000)
        time.sleep(2)
    (pool.share / "shrink").touch()
    wait_until(lambda: max(pool.held_mib()) < 50)
    time.sleep(2)
    pool.set_available(20)
    stays(lambda: starts(pool) == [[RUNNING, 1]] * 2, seconds=15)


@pytest.mark.parametrize("setting", ["false", "dry-run"])
def test_unless_shedding_is_on_no_policy_changes_and_no_job_ends(pool, setting):
    policy = "condor_config_val -dump '^(PREEMPT|KILL|WANT_|MAXJOBRETIRE)' | grep -v '^#'"
    pool.configure(STUBBORN)
    stock = pool.run(policy)
    pool.start(STUBBORN, MEMWATCH_SHED=setting)
    assert pool.run(policy) == stock
    start_jobs(pool, JOB, JOB)
    pool.set_available(100)
    stays(lambda: starts(pool) == [[RUNNING, 1]] * 2, seconds=12)
    [incident] = pool.memwatch("incidents")["incidents"]
    assert (incident["would_shed"], incident["victims"]) == (["2.0"] * (setting == "dry-run"), [])


@pytest.mark.core
def test_an_order_that_is_left_standing_does_not_hit_the_slots_next_job(pool):
    """In place of the hook, a cron job repeats one order, with an hour to run."""
    pool.start("use FEATURE : StaticSlots", NUM_CPUS=1, MEMWATCH_SHED="true", POLLING_INTERVAL=1)
    pool.submit(run=JOB)
    wait_until(lambda: running(pool))
    time.sleep(2)
    now = time.time()
    config = Config(expanded.macros("MEMWATCH_SHED = true"))
    pool.write("/share/order", orders_ad(config, [Job("", "slot1", 200)], now, now + 3600))
    pool.write("/share/print", "#!/bin/sh\ncat /share/order\n")
    pool.run("chmod 755 /share/print")
    pool.reconfigure(
        STARTD_CRON_JOBLIST="ORDER",
        STARTD_CRON_ORDER_EXECUTABLE="/share/print",
        STARTD_CRON_ORDER_PERIOD=1,
        name="zzz-order",
    )
    wait_until(lambda: pool.started() == 2)
    stays(lambda: starts(pool) == [[RUNNING, 2]], seconds=8)


def test_a_hook_that_is_killed_in_mid_order_evicts_no_second_job(pool):
    # With its push refused, the order waits for the startd's next poll.
    pool.start(MEMWATCH_SHED="true", MEMWATCH_OOM_HOLD_S=30, UPDATE_INTERVAL=5, **DEAF)
    wait_until(lambda: "shedding is slow" in str(pool.live("MemwatchProblem")))
    start_jobs(pool, JOB, JOB, JOB)
    [hook] = pool.hook_pids()
    pool.set_available(100)
    pool.run(
        "until grep -qs cause $(condor_config_val LOCK)/memwatch/shedding.json; do :; done; "
        f"kill -9 {hook}"
    )
    wait_until(lambda: running(pool) == 2, timeout=20, interval=0.1)
    pool.set_available(7000)
    wait_until(lambda: pool.live("DetectedFreeMemory") == 7000)
    wait_until(lambda: "just after a job was shed" in pool.live("MemoryStarvedReason"))
    wait_until(lambda: starts(pool) == [[RUNNING, 1], [RUNNING, 1], [RUNNING, 2]])
    assert pool.events(4) == pool.memwatch("incidents")["incidents"][0]["shed"] == ["3.0"]


def stall_the_startd(pool):
    """Returns its pid, once the hook has given an order that it cannot have seen."""
    pool.start(MEMWATCH_SHED="true")
    start_jobs(pool, JOB, JOB)
    startd = pool.run("pgrep -x condor_startd")
    pool.run(f"kill -STOP {startd}")
    pool.set_available(100)
    wait_until(lambda: "cause" in pool.attempt("cat /*/lock/condor/memwatch/shedding.json").stdout)
    return startd


@pytest.mark.core
def test_a_danger_that_passes_while_the_startd_stalls_costs_no_job(pool):
    startd = stall_the_startd(pool)
    time.sleep(11)
    pool.set_available(7000)
    time.sleep(1)
    pool.run(f"kill -CONT {startd}")
    stays(lambda: running(pool) == 2, seconds=8)
    wait_until(lambda: journal(pool, "not-shed") == ["2.0"])
    assert pool.memwatch("incidents")["incidents"][0]["shed"] == []
    assert pool.live("MemwatchVictims") is None


def test_an_order_that_ran_out_unseen_is_given_again_and_only_then_recorded(pool):
    startd = stall_the_startd(pool)
    [hook] = pool.hook_pids()
    pool.run(f"kill -STOP {hook}; sleep 8; kill -CONT {startd}")
    stays(lambda: running(pool) == 2 and not journal(pool, "shed"), seconds=6)
    pool.run(f"kill -CONT {hook}")
    wait_until(lambda: running(pool) == 1, interval=0.1)
    pool.set_available(330)
    wait_until(lambda: journal(pool, "shed") == pool.events(4) == ["2.0"])


def test_a_parallel_job_is_left_alone_and_gives_all_its_outputs(pool):
    """One of its ranks is far over its request."""
    rank = "/share/hold mib=$((_CONDOR_PROCNO == 2 ? 500 : 200)) until=/share/end"
    finish = "touch /home/submitter/out$_CONDOR_PROCNO; sleep $((_CONDOR_PROCNO ? 0 : 5))"
    pool.write("/share/rank", f"#!/bin/sh\n{rank} && {finish}\n")
    pool.run("chmod 755 /share/rank")
    pool.start(slot_type(1, 4, "cpus=1, memory=256") + DEDICATED, MEMWATCH_SHED="true")
    pool.submit("universe = parallel", "machine_count = 4", run="/share/rank", memory=256)
    wait_until(lambda: sum(pool.held_mib()) >= 1100, timeout=180)
    pool.set_available(100)
    wait_until(lambda: "parallel jobs" in str(pool.live("MemwatchProblem")))
    stays(lambda: running(pool) == 4, seconds=6)
    pool.set_available(6000)
    wait_until(lambda: pool.live("MemoryStarved") is False)
    (pool.share / "end").touch()
    wait_until(lambda: pool.history("ExitCode") == [[0]])
    assert pool.run("ls out?", "submitter").split() == ["out0", "out1", "out2", "out3"]


@pytest.mark.core
@pytest.mark.parametrize("site", [SUSPENDING, STUBBORN], ids=["desktop", "own"])
def test_no_policy_of_the_site_keeps_a_shed_job(pool, site):
    pool.start(site, MEMWATCH_SHED="true")
    start_jobs(pool, JOB, JOB)
    if site == SUSPENDING:
        wait_until(lambda: ["Suspended"] in pool.slots("Activity", direct=True))
    shed_one(pool)
    wait_until(lambda: starts(pool) == [[RUNNING, 1], [IDLE, 1]])
    assert not pool.events(12)


def test_the_sites_own_preempt_retirement_and_hold_work_as_before(pool):
    pool.start(
        "PREEMPT = TARGET.Unwanted is true // ours\nWANT_HOLD = TARGET.Wicked is true\n"
        'WANT_HOLD_REASON = "wicked"\nWANT_HOLD_SUBCODE = 7\n'
        "MAXJOBRETIREMENTTIME = TARGET.Senior is true ? 3600 : 0",
        MEMWATCH_SHED="true",
    )
    once = "requirements = (JobRunCount ?: 0) == 0 || MY.JobStatus == 2"
    pool.write("/share/polite", "#!/bin/sh\ntrap 'touch vacated; exit' TERM; sleep 999 & wait\n")
    pool.run("chmod 755 /share/polite")
    pool.submit()
    pool.submit("+Unwanted = true", once, run="/share/polite")
    pool.submit("+Unwanted = true", "+Wicked = true")
    pool.submit("+Unwanted = true", "+Senior = true")
    expected = [[RUNNING, 1], [IDLE, 1], [HELD, 1], [RUNNING, 1]]
    wait_until(lambda: starts(pool) == expected and ["Retiring"] in pool.slots("Activity"))
    [[reason, subcode]] = pool.queue("HoldReason", "HoldReasonSubCode", job=3)
    assert reason.endswith("wicked") and subcode == 7
    pool.run("test -e vacated", "submitter")


def test_the_desktop_policy_still_suspends_and_then_evicts(pool):
    pool.start(DESKTOP + "KeyboardBusy = false\nCPUBusy = false", MEMWATCH_SHED="true")
    pool.submit()
    pool.expect_starts(1, seconds=6)
    assert not pool.events(10)
    pool.reconfigure(KeyboardBusy="true", CPUIdle="false", MaxSuspendTime=6)
    wait_until(lambda: pool.events(4))
    assert pool.events(10) == ["1.0"] and not pool.events(12)


def test_a_later_policy_that_drops_shedding_is_reported(pool):
    pool.configure(name="zzz-late", PREEMPT="false")
    pool.start(MEMWATCH_SHED="true")
    assert pool.live("MemwatchProblem") == "PREEMPT drops shedding"
    worst = pool.memwatch("check")["findings"][0]
    assert worst["level"] == "CRITICAL" and "zzz-late" in worst["message"]
