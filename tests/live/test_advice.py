"""`job` and `waste` on real schedds, and their advice pasted into real submit files."""

import json
import shlex

import pytest

from jobs.stories import ad, as_history
from testbed.policies import POLICIES, WATCHFUL
from testbed.pool import HELD, wait_until

RETRIES_FROM = (25, 2, 1)


def advised_lines(pool):
    """For a kind of job that needs 128 MiB, but for a few that needed 256 or 512."""
    peaks = [60] * 95 + [200] * 4 + [400]
    (pool.share / "past").write_text(as_history(ad(n, peak=mib) for n, mib in enumerate(peaks)))
    shown = pool.run("condor_memwatch job /share/past", "submitter").split("\n")
    fork = shown.index("Or on any version:")
    return shown[fork - 2 : fork], shown[fork + 1 : fork + 4]


def finishes_by_itself(pool, lines):
    """It holds its memory until it has a slot that is large enough."""
    seconds = "$(grep -qx 'Memory = 512' $_CONDOR_MACHINE_AD && echo 6 || echo 999)"
    pool.write("/share/outlier", f"#!/bin/sh\nexec /share/hold mib=300 sleep={seconds}\n")
    pool.run("chmod 755 /share/outlier")
    cluster = pool.submit(*lines, "request_disk = 1 MB", run="/share/outlier", memory="1 MB")
    wait_until(lambda: pool.history("JobStatus", "ExitCode", job=cluster) == [[4, 0]], timeout=240)
    [job] = pool.memwatch(f"job {cluster}", "submitter")["jobs"]
    runs = [run for run in job["runs"] if run["limit_mib"]]  # a refused claim is no run
    assert [(run["limit_mib"], run["memory_trouble"]) for run in runs[:1] + runs[-1:]] == [
        (128, "over-request"),
        (512, None),
    ]
    assert (job["exit_code"], job["recommended_request_mib"]) == (0, 384)


@pytest.mark.core
@pytest.mark.parametrize("policy", POLICIES)
def test_an_outlier_is_stopped_retries_by_itself_and_finishes(pool, policy):
    pool.start(POLICIES[policy], SUBMIT_REQUEST_MISSING_UNITS="error", **WATCHFUL)
    newer, older = advised_lines(pool)
    assert newer == ["request_memory = 128 MB", "retry_request_memory = 256 MB, 512 MB"]
    finishes_by_itself(pool, older)
    if policy == "node" and pool.release >= RETRIES_FROM:
        finishes_by_itself(pool, newer)


def test_a_held_job_finishes_after_the_commands_that_it_is_given(pool):
    pool.start(POLICIES["node"], **WATCHFUL)
    # HTCondor may stop it while it still grows. Twice any size past this request rounds to 640.
    pool.submit(run="/share/hold mib=300 until=/share/go", memory="256 MB")
    wait_until(lambda: pool.queue("JobStatus") == [[HELD]] and pool.events(12))
    commands = ["condor_qedit 1.0 RequestMemory 640", "condor_release 1.0"]
    for question in ("why 1.0", "job 1.0", "job job.log"):
        shown = pool.run(f"condor_memwatch {question}", "submitter")
        assert "\n".join(["", *commands]) in shown
    pool.run("; ".join(commands), "submitter")
    wait_until(lambda: pool.queue("JobStatus", "MemoryProvisioned") == [[2, 640]])
    (pool.share / "go").touch()
    wait_until(lambda: pool.history("JobStatus") == [[4]])


def test_a_dag_and_every_source_give_the_same_jobs(pool):
    pool.start(
        "EVENT_LOG = $(LOG)/EventLog",
        DAGMAN_USER_LOG_SCAN_INTERVAL=1,
        EVENT_LOG_MAX_SIZE=2000,
        EVENT_LOG_MAX_ROTATIONS=50,
        **WATCHFUL,
    )
    files = {
        "n.sub": "executable = /share/hold\narguments = mib=60 sleep=8\nrequest_memory = 1 GB\n"
        "transfer_executable = false\nshould_transfer_files = no\nlog = n.log\nqueue\n",
        "inner.dag": "JOB merge n.sub\n",
        "d.dag": "JOB fit_1 n.sub\nJOB fit_2 n.sub\nSUBDAG EXTERNAL inner inner.dag\n",
    }
    for name, text in files.items():
        pool.run(f"printf %s {shlex.quote(text)} >{name}", "submitter")
    pool.run("condor_submit_dag d.dag", "submitter")
    wait_until(lambda: len(pool.history("ClusterId")) == 5, timeout=180)

    def measured(command):
        found = json.loads(pool.run(f"{command} --json", "submitter"))
        assert found["warnings"] == []
        assert all(60 <= (job["peak_memory_mib"] or 60) < 90 for job in found["jobs"])
        return {g["name"]: g["jobs"] for g in found["groups"] if g["measured_jobs"]}

    job = "condor_memwatch job"
    for command in (
        f"{job} 1",
        f"{job} 1.0 -name node",
        job,
        f"{job} -name node --since 1h",
        f"{job} .",
        f"{job} --owner submitter",
        f"{job} -constraint 'JobUniverse == 5'",
        f"{job} /var/log/condor/EventLog*",
        f"{job} $(condor_config_val HISTORY) n.log",
        f"condor_history -long | {job} -",
        f"condor_history -json | gzip | {job} -",
    ):
        assert measured(command) == {"fit": 2, "merge": 1}, command
    assert len(pool.memwatch("job 1", "submitter")["jobs"]) == 3
    assert pool.memwatch("job")["jobs"] == []

    for source in ("", "-name node", "-global", "$(condor_config_val SPOOL)"):
        found = pool.memwatch(f"waste {source}")
        [owner] = found["owners"]
        assert (owner["owner"], owner["jobs"], found["partial"]) == ("submitter", 3, False), source
        assert 0.9 < owner["unused_gib_hours"] / owner["requested_gib_hours"] < 0.96


@pytest.mark.core
def test_a_schedds_history_limit_is_not_taken_for_no_such_job(pool):
    pool.start(plugin=False, HISTORY_HELPER_MAX_HISTORY=5)
    ads = [ad(1), *(ad(2, ProcId=proc, EnteredCurrentStatus=4600) for proc in range(8))]
    (pool.share / "past").write_text(
        "".join(
            as_history([one]).replace(
                "= 0 ProcId = 0", f"= {one['ClusterId']} ProcId = {one['ProcId']}"
            )
            for one in ads
        )
    )
    pool.run("install -o condor -m 644 /share/past $(condor_config_val HISTORY)")
    for command in ("job", "why"):
        assert pool.memwatch(f"{command} 1.0", "submitter")  # the files are at hand
        done = pool.attempt(f"condor_memwatch {command} 1.0 -name node", "submitter")
        assert done.returncode == 1 and "searches only its newest 5 records" in done.stderr
    for command in ("job 2", "job --owner ann", "waste"):
        here, there = (pool.memwatch(f"{command} {where}") for where in ("", "-name node"))
        assert here["summary"]["jobs"] >= 8 and not here["partial"]
        assert there["summary"]["jobs"] == 5 and there["partial"]
    assert not pool.memwatch("job 2.7 -name node")["partial"]
    pool.run("printf 'executable = /bin/true\\nqueue\\n' | condor_submit hold=true", "submitter")
    assert not pool.memwatch("job 1 -name node")["partial"]  # it is newer than all of those
    assert not pool.memwatch("waste -name node --since 1h")["partial"]


def test_a_silent_startd_costs_only_its_own_fresh_figures(pool):
    pool.start(START="TARGET.Other =!= true")
    pool.add_startd("other", START="TARGET.Other =?= true")
    pool.submit("+Other = $(Process) == 1", run="/share/hold mib=40 sleep=999", count=2)
    pool.wait_for_busy_slots(2)

    def jobs():
        return pool.memwatch("job 1 --timeout 8", "submitter")["jobs"]

    wait_until(lambda: all(job["current_memory_mib"] for job in jobs()))
    pool.signal_added("other", "startd", "STOP")
    answering, silent = jobs()
    assert (answering["note"], answering["current_memory_mib"] >= 40) == (None, True)
    assert (silent["status"], silent["request_memory_mib"]) == ("running", 1024)
    assert "these are the schedd's" in silent["note"]


def test_advice_suits_the_pool_that_was_asked(pool):
    pool.start(plugin=False)
    peaks = [6000] * 19 + [8000]
    ads = [ad(n, "submitter", request=16384, peak=mib) for n, mib in enumerate(peaks, 1)]
    (pool.share / "past").write_text(as_history(ads))
    pool.run("install -o condor -m 644 /share/past $(condor_config_val HISTORY)")
    for command in ("waste", "job --owner submitter"):
        shown = pool.run(f"condor_memwatch {command}", "submitter")
        assert ("retry_request_memory" in shown) == (pool.release >= RETRIES_FROM)
        assert ("periodic_release" in shown) == (pool.release < RETRIES_FROM)
        assert "No node in this pool could run a request of 9600 MiB" in shown
