"""Real cgroups, a real OOM killer and a clock that can be set: HTCondor 23 in a guest."""

import time

import pytest

from condor_memwatch.jobs import submitfile
from testbed import roots
from testbed.pool import CONFIG_DIR, Guest, stays, wait_until
from testbed.shortage import HOLD, oom_kills

USUAL_RECIPE = """
STARTD_CRON_JOBLIST = FREE
STARTD_CRON_FREE_EXECUTABLE = /usr/local/bin/free-memory
STARTD_CRON_FREE_PERIOD = 2
START = (TARGET.RequestMemory <= MY.FreeMemory) =!= false
"""


def hold_outside(guest, mib, prefix=""):
    """The OOM killer spares it, as it would a tmpfs."""
    guest.run(f"{prefix}fallocate -l {mib}M /dev/shm/outside")


def incident(guest, name, hold_until_a_kill=False):
    """Six jobs request 256 MiB and grow to 240. Returns the OOM kills, and the jobs that finish."""
    before = oom_kills(guest)
    release = f"/home/submitter/release{before}"
    last_step = f" until={release}" * hold_until_a_kill
    cluster = guest.submit(
        "periodic_remove = JobStatus == 5 || NumJobStarts > 1",  # a killed job gets no second try
        run=f"{HOLD} sleep=8 mib=236 sleep=18{last_step}",
        memory=256,
        count=6,
    )
    if hold_until_a_kill:
        wait_until(lambda: oom_kills(guest) > before, timeout=400, interval=2)
        guest.run(f"touch {release}")
    guest.run(f"condor_wait /home/submitter/job.log {cluster}")  # polling would slow the guest
    wait_until(lambda: len(guest.history("ProcId", job=cluster)) == 6)
    result = oom_kills(guest) - before, guest.history("ExitCode", job=cluster).count([0])
    print(f"INCIDENT {name}: {result[0]} OOM kills, {result[1]} of 6 finished")
    return result


def incident_ends_badly(guest, name):
    """Returns the OOM kills."""
    # Thrashing can hold some jobs back until the others' 18 s are over, and then none is killed.
    kills, finished = incident(guest, name, hold_until_a_kill=True)
    assert kills > 0 and finished < 6
    # It can also leave a claim without a job, which would keep its slot from the next incident.
    guest.run("condor_vacate -fast")
    wait_until(lambda: len(guest.slots("Name", direct=True)) == 1, interval=3)
    return kills


@pytest.mark.in_ci
def test_the_incident_ends_well(guest, pytestconfig):
    runs = pytestconfig.getoption("runs")
    hold_outside(guest, 950)
    guest.start(MEMORY="", MEMWATCH_REOPEN_S="")
    assert [incident(guest, "plugin") for _ in range(runs)] == [(0, 6)] * runs


def test_the_incident_without_the_plugin(guest):
    hold_outside(guest, 950)
    guest.start(MEMORY="", plugin=False)
    incident_ends_badly(guest, "stock")

    script = (
        """#!/bin/sh\nawk '/MemAvailable/ {print "FreeMemory =", int($2/1024)}' /proc/meminfo\n"""
    )
    guest.write("/usr/local/bin/free-memory", script)
    guest.run("chmod 755 /usr/local/bin/free-memory")
    guest.reconfigure(USUAL_RECIPE)
    wait_until(lambda: (guest.live("FreeMemory") or 0) > 500 and len(guest.slots("Name")) == 1)
    incident_ends_badly(guest, "usual recipe")


def test_the_incident_in_a_pilot(opened):
    guest = opened(Guest(ram_mib=3584))
    inside = "echo $$ >/sys/fs/cgroup/pilot/cgroup.procs; "
    guest.run(
        "cd /sys/fs/cgroup && mkdir pilot && "
        "echo 2G >pilot/memory.max && "
        f"chown -R submitter /var/{{log,lib,spool}}/condor /run/{{,lock/}}condor {CONFIG_DIR}"
    )
    hold_outside(guest, 950, inside)
    guest.allow_everyone()
    guest.configure(NUM_CPUS=8, MEMORY=2048)
    guest.run(inside + "su submitter -c condor_master")
    guest.wait_for_daemons()
    kills = incident_ends_badly(guest, "pilot, stock")

    guest.run("condor_memwatch install && condor_reconfig", "submitter")
    wait_until(lambda: 600 < (guest.advertised("DetectedFreeMemory") or 0) < 1100)
    assert guest.advertised("MemoryOomKills") == kills
    assert guest.run(f"ps -o user:20= -p {guest.hook_pids()[0]}") == "submitter"
    assert incident(guest, "pilot, plugin") == (0, 6)


def test_usage_and_pss_under_cgroups(guest):
    hold_outside(guest, 600)
    guest.start(flags="--pss", MEMORY="")
    release, submitted_s = "/home/submitter/release", time.monotonic()
    guest.submit(run=f"{HOLD} sleep=29 mib=200 fork=3 sleep=30 until={release}", memory=512)
    wait_until(lambda: guest.started())
    headroom = guest.live("MemoryHeadroom")
    wait_until(lambda: guest.attempt("pgrep -cx hold").stdout == "4\n", timeout=200, interval=3)
    grown_after_s = time.monotonic() - submitted_s
    assert guest.run("cat /sys/fs/cgroup/htcondor/*/memory.max") == str(512 << 20)
    stays(lambda: abs(guest.live("MemoryHeadroom") - headroom) < 64)
    # The helper keeps to its share of a core, so in a guest its readings can be a minute apart.
    measured = "grep -Eq '^PssUsage *= *(19|2.).$' /var/lib/condor/execute/dir_*/.update.ad"
    wait_until(lambda: guest.attempt(measured).returncode == 0, timeout=300, interval=3)
    guest.run(f"touch {release}")
    wait_until(lambda: guest.history("ClusterId"), interval=3)
    [job] = guest.memwatch("job 1.0", "submitter")["jobs"]
    print("USAGE", job)
    assert 190 <= job["peak_pss_mib"] <= 215 and 190 <= job["peak_memory_mib"] <= 215
    empty_s = job["covered_s"] * (1 - job["average_memory_mib"] / job["peak_memory_mib"])
    assert 25 <= empty_s <= grown_after_s and job["covered_s"] - empty_s >= 25


def test_only_a_node_wide_kill_starves_the_node_and_the_clock_may_step(guest):
    # The guest can thrash for minutes before the kill, and a hook that silent would be replaced.
    settings = {"MEMWATCH_OOM_HOLD_S": 40, "MEMWATCH_STALE_S": 100}
    guest.start(MEMORY="", CGROUP_MEMORY_LIMIT_POLICY="hard", **settings)
    guest.submit(run=f"{HOLD} mib=400 sleep=99", memory=128)
    wait_until(lambda: guest.live("MemoryOomKills"))
    stays(lambda: guest.live("MemoryStarved") is False, seconds=6)

    running = guest.submit(memory=128)
    wait_until(lambda: guest.started() == 2)
    guest.attempt(f"echo 1000 >/proc/self/oom_score_adj; {HOLD} mib=3000")
    wait_until(lambda: "kernel killed" in str(guest.live("MemoryStarvedReason")), timeout=60)
    hook = guest.hook_pids()
    guest.reconfigure(MEMWATCH_OOM_HOLD_S=600)
    wait_until(lambda: guest.hook_pids() not in ([], hook))
    heard = int(guest.run("date +%s"))
    wait_until(lambda: guest.live("MemorySampleTime") > heard)
    assert "kernel killed" in guest.live("MemoryStarvedReason")
    guest.reconfigure(MEMWATCH_OOM_HOLD_S=40)
    wait_until(lambda: guest.live("MemoryStarved") is False)

    for step in ("+15 minutes", "-15 minutes"):
        guest.run(f"date -s '{step}'")
        time.sleep(3)
        wait_until(lambda: abs(guest.live("MemorySampleTime - time()")) < 15, timeout=45)
        assert guest.live("MemoryStale") is False and guest.live("MemwatchWithheld") == 0
    assert f"{running}.0" not in guest.events(4)


@pytest.mark.parametrize("series", ["23", *(s for s in roots.long_term_series() if s != "24.0")])
def test_the_limit_that_counts_is_the_one_around_the_jobs(opened, series):
    guest = opened(Guest(version=series))
    base = "/htcondor" if series == "23.0" else "/site/htcondor"
    guest.run(
        f"set -e; cd /sys/fs/cgroup; mkdir -p site/condor .{base}; "
        "echo +cpu +io +memory +pids >site/cgroup.subtree_control; "
        f"echo 600M >site/condor/memory.max; echo 1200M >.{base}/memory.max"
    )
    guest.configure(NUM_CPUS=2, MEMORY=1200)
    guest.install()
    guest.run("echo $$ >/sys/fs/cgroup/site/condor/cgroup.procs; condor_master")
    guest.wait_for_daemons()
    wait_until(lambda: 1100 < (guest.live("DetectedFreeMemory") or 0) <= 1200)
    # The caller has no limit of its own, and then a small one.
    for move in ("", "echo $$ >/sys/fs/cgroup/site/condor/cgroup.procs; "):
        assert f"1200 MiB, by the limit of cgroup {base}" in guest.run(f"{move}condor_memwatch")
    guest.submit(memory=1024)
    pid = wait_until(lambda: guest.attempt("pgrep -u submitter sleep").stdout.strip(), 200, 3)
    assert guest.run(f"cat /proc/{pid}/cgroup").startswith(f"0::{base}/")


def test_a_job_that_the_kernel_stops_retries_by_itself_with_the_advised_lines(guest):
    guest.start(MEMORY="", CGROUP_MEMORY_LIMIT_POLICY="hard", PERIODIC_EXPR_INTERVAL=5)
    guest.submit(*submitfile.lines_for_older_pools([128, 512]), run=f"{HOLD} mib=300 sleep=9")
    wait_until(lambda: guest.history("JobStatus", "ExitCode") == [[4, 0]], timeout=400, interval=3)
    assert guest.history("LastHoldReasonCode", "MemoryProvisioned") == [[34, 512]]
    [job] = guest.memwatch("job 1.0", "submitter")["jobs"]
    assert (job["runs"][0]["limit_mib"], job["runs"][0]["ending"]) == (128, "held")
    assert 128 < job["recommended_request_mib"] <= 512


def test_a_jobs_own_limit_is_told_from_the_nodes_under_memory_localevents(guest):
    guest.run("mount -o remount,memory_localevents /sys/fs/cgroup; grep localevents /proc/mounts")
    guest.start(MEMORY="", CGROUP_MEMORY_LIMIT_POLICY="hard", MEMWATCH_STALE_S=100)
    guest.submit(run=f"{HOLD} sleep=10 mib=400 sleep=99", memory=128)
    wait_until(lambda: guest.live("MemoryOomKills"))
    stays(lambda: guest.live("MemoryStarved") is False, seconds=15)
    guest.attempt(f"echo 1000 >/proc/self/oom_score_adj; {HOLD} mib=3000")
    wait_until(lambda: "kernel killed" in str(guest.live("MemoryStarvedReason")), timeout=60)
    assert not guest.live("MemwatchVictims")
