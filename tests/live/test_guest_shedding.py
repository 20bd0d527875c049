"""Memory runs out after jobs have started, under a real kernel."""

import pytest

from testbed import roots
from testbed.pool import HELD, RUNNING, Guest, wait_until
from testbed.shortage import (
    AS_SHIPPED,
    HOLD,
    OWNERS_PROGRAM,
    await_jobs,
    oom_kills,
    owner_takes_memory,
)

SERIES = ["23", *(series for series in roots.long_term_series() if series == "24.0")]


def release_script():
    """As the manual gives it."""
    blocks = (roots.CHECKOUT / "docs/incidents.md").read_text().split("```")[1::2]
    return next(block.removeprefix("sh") for block in blocks if "condor_release" in block)


def a_runaway_is_held_and_its_neighbours_are_untouched(guest):
    before = oom_kills(guest)
    runaway = guest.submit(
        run=f"{HOLD} mib=20 until=/home/submitter/run rate=40 mib=1700 sleep=99", memory=128
    )
    await_jobs(guest, 1, 20)
    others = guest.submit(run=f"{HOLD} mib=100 sleep=999", memory=128, count=3)
    await_jobs(guest, 3, 100)
    guest.run("touch /home/submitter/run")
    wait_until(lambda: guest.events(12) or oom_kills(guest) > before, timeout=300, interval=4)
    assert oom_kills(guest) == before
    hold = ("JobStatus", "HoldReasonCode", "HoldReasonSubCode")
    wait_until(lambda: guest.queue(*hold, job=runaway) == [[HELD, 21, 102]])
    assert guest.queue("JobStatus", "JobRunCount", job=others) == [[RUNNING, 1]] * 3
    [job] = guest.memwatch(f"job {runaway}", "submitter")["jobs"]
    assert job["memory_trouble"] == "over-request" and job["recommended_request_mib"] > 1024
    assert guest.memwatch("incidents")["incidents"][-1]["culprit"] == f"{runaway}.0"


@pytest.mark.parametrize("series", [pytest.param("23", marks=pytest.mark.in_ci), *SERIES[1:]])
def test_shedding_saves_the_node_and_its_jobs(opened, series, pytestconfig):
    guest = opened(Guest(version=series))
    guest.start(MEMWATCH_SHED="true", **AS_SHIPPED)
    for _ in range(pytestconfig.getoption("runs")):
        outcome = owner_takes_memory(guest)
        print("OWNER", outcome)
        assert (outcome.kills, outcome.held, outcome.finished) == (0, 0, 4)
        assert outcome.owner_s and outcome.restarts
    jobs = guest.memwatch(f"job {outcome.cluster}", "submitter")["jobs"]
    assert sum(job["memory_trouble"] == "node-short" for job in jobs) == outcome.restarts

    hook = guest.hook_pids()
    guest.reconfigure(CGROUP_MEMORY_LIMIT_POLICY="none")
    wait_until(lambda: guest.hook_pids() not in ([], hook), interval=3)
    a_runaway_is_held_and_its_neighbours_are_untouched(guest)


@pytest.mark.parametrize("series", SERIES)
def test_without_shedding_the_story_is_told_and_the_victim_cleared(opened, series):
    guest = opened(Guest(version=series))
    # The guest can thrash for minutes before the kill, and a hook that silent would be replaced.
    guest.start(MEMWATCH_STALE_S=100, **AS_SHIPPED)
    outcome = owner_takes_memory(guest)
    print("OWNER", outcome)
    assert outcome.kills and outcome.owner_s
    struck = {*guest.events(12), *guest.events(7), *guest.events(4)}

    startd = guest.run("pgrep condor_startd")
    guest.run("condor_restart -daemon startd")
    wait_until(lambda: guest.attempt("pgrep condor_startd").stdout.split() not in ([], [startd]))
    wait_until(
        lambda: guest.live("MemwatchVictims") and guest.advertised("MemwatchVictims"), 200, 3
    )
    print(guest.run("cat /var/log/condor/MemwatchJournal"))
    [incident] = [i for i in guest.memwatch("incidents")["incidents"] if i["oom_kills"]]
    assert (incident["culprit"], set(incident["victims"])) == (OWNERS_PROGRAM, struck)
    assert "the kernel killed job" in guest.run("grep memwatch: /var/log/condor/StartLog")

    victim = incident["victims"][0]
    [job] = guest.memwatch(f"job {victim}", "submitter")["jobs"]
    assert (job["memory_trouble"], job["recommended_request_mib"]) == ("node-short", 256)
    if job["status"] == "held":
        why = guest.memwatch(f"why {victim}", "submitter")
        assert why["memory_trouble"] == "node-short"
        assert job["release_command"] == f"condor_release {victim}" in why["summary"]
        guest.run(release_script(), "submitter")
        wait_until(lambda: guest.events(13) == guest.events(12))


def test_jobs_are_shed_as_ever_after_the_clock_has_stepped_back(guest):
    # A long time to vacate would make up for a retirement that has grown by the step.
    guest.start(MEMWATCH_SHED="true", MachineMaxVacateTime=1, **AS_SHIPPED)
    outcome = owner_takes_memory(guest, meanwhile="date -s '-2 minutes'")
    print("OWNER", outcome)
    assert (outcome.kills, outcome.held, outcome.finished) == (0, 0, 4)
    assert outcome.owner_s and outcome.restarts
