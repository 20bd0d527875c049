"""A real DAG and a real parallel job that run twice, and real holds of several sorts."""

import json
import shlex

import pytest

from condor_memwatch.jobs import submitfile
from testbed.policies import DEDICATED, POLICIES, WATCHFUL
from testbed.pool import HELD, RUNNING, stays, wait_until

STEP_MIB = {"map": 210, "count": 40}
SAMPLES = ("ash", "birch", "cedar")


def reports(pool, *sources):
    for source in sources:
        found = json.loads(pool.run(f"condor_memwatch job --json {source}", "submitter"))
        assert found["warnings"] == [], source
        yield found


def gib_seconds(figures, name):
    return 3600 * figures[f"{name}_gib_hours"]


def is_most_of(counted_s, wall_s):
    """A log lacks the seconds that each run takes to start and end, many on a busy machine."""
    return 0.5 * wall_s < counted_s < wall_s + 3


def rerun(pool, job):
    """The job spends 20 s on hold between its runs."""
    pool.run(f"condor_hold {job}", "submitter")
    stays(lambda: pool.queue("JobStatus", job=job) == [[HELD]], seconds=20)
    pool.run(f"condor_release {job}", "submitter")
    wait_until(lambda: pool.queue("JobStatus", "NumJobStarts", job=job) == [[RUNNING, 2]])
    stays(lambda: pool.queue("JobStatus", job=job) == [[RUNNING]], seconds=8)


def test_a_dag_whose_node_runs_twice(pool):
    pool.start(DAGMAN_USER_LOG_SCAN_INTERVAL=1, **WATCHFUL)
    files = {
        "n.sub": "executable = /share/hold\narguments = mib=$(mib) until=/share/end\n"
        "request_memory = 1 GB\ntransfer_executable = false\nshould_transfer_files = no\n"
        "accounting_group = bio.plants\nlog = job.log\nqueue\n",
        "d.dag": "".join(
            f'JOB {sample}_{step} n.sub\nVARS {sample}_{step} mib="{mib}"\n'
            for sample in SAMPLES
            for step, mib in STEP_MIB.items()
        ),
    }
    for name, text in files.items():
        pool.run(f"printf %s {shlex.quote(text)} >{name}", "submitter")
    pool.run("condor_submit_dag d.dag", "submitter")
    wait_until(lambda: [mib > 30 for [mib] in pool.queue("MemoryUsage ?: 0")].count(True) == 6, 180)
    wait_until(lambda: sum(pool.held_mib()) >= 750)
    stays(lambda: len(pool.held_mib()) == 6, seconds=6)
    [cluster] = [c for c, node in pool.queue("ClusterId", "DAGNodeName") if node == "birch_map"]
    rerun(pool, cluster)
    (pool.share / "end").touch()
    wait_until(lambda: len(pool.history("ClusterId")) == 7)

    names = "ClusterId", "RemoteWallClockTime", "LastRemoteWallClockTime", "ResidentSetSize_RAW"
    ads = {ad[0]: ad[1:] for ad in pool.history(*names) if ad[0] != 1}
    all_s, (both_s, last_s, peak_kib) = sum(ad[0] for ad in ads.values()), ads[cluster]
    history = "$(condor_config_val HISTORY)"
    for found in reports(pool, "1", "job.log", "d.dag.nodes.log", f". {history}"):
        kinds = {kind["name"]: kind["jobs"] for kind in found["groups"] if kind["measured_jobs"]}
        assert kinds == {"map": 3, "count": 3}
        [job] = [job for job in found["jobs"] if job["node"] == "birch_map"]
        assert job["htcondor_peak_memory_mib"] == pytest.approx(peak_kib / 1024, abs=1)
        assert (job["memory_trouble"], len(job["runs"])) == (None, 2)
        assert is_most_of(gib_seconds(found["summary"], "requested"), all_s)
        assert is_most_of(gib_seconds(found["summary"], "lost"), both_s - last_s)
    for source in ("", "-name node --by AcctGroup", f"{history} <(condor_history -json)"):
        [group] = pool.memwatch(f"waste {source}")["accounting_groups"]
        assert (group["accounting_group"], group["jobs"]) == ("bio.plants", 6)
        assert gib_seconds(group, "requested") == pytest.approx(all_s, abs=0.5)
    assert pool.memwatch("waste --until 1h")["owners"] == []


def test_a_parallel_job_that_runs_twice(pool):
    pool.start(DEDICATED, SCHEDD_INTERVAL=5, **WATCHFUL)
    run = "/share/hold mib=110 until=/share/end"
    pool.submit("universe = parallel", "machine_count = 3", run=run)
    wait_until(lambda: sum(pool.held_mib()) >= 330, timeout=180)
    stays(lambda: len(pool.held_mib()) == 3, seconds=10)
    rerun(pool, 1)
    (pool.share / "end").touch()
    [[both_s, last_s, peak_kib]] = wait_until(
        lambda: pool.history(
            "RemoteWallClockTime", "LastRemoteWallClockTime", "ResidentSetSize_RAW"
        )
    )
    for found in reports(pool, "1", "job.log", "$(condor_config_val HISTORY)"):
        [job], summary = found["jobs"], found["summary"]
        assert job["htcondor_peak_memory_mib"] == pytest.approx(peak_kib / 1024, abs=1)
        assert is_most_of(gib_seconds(summary, "requested") / 3, both_s)
        assert is_most_of(gib_seconds(summary, "lost") / 3, both_s - last_s)
        assert "only its first node" in found["notes"][0]
    summary = pool.memwatch("waste")["summary"]
    assert gib_seconds(summary, "requested") == pytest.approx(3 * both_s, abs=0.5)


@pytest.mark.core
def test_our_retries_leave_a_job_on_hold_that_is_held_for_its_cores(pool):
    """The hold has memory's subcode, and the schedd rounds the job's size to above its slot's."""
    pool.start(
        SYSTEM_PERIODIC_HOLD="MemoryUsage > 490",
        SYSTEM_PERIODIC_HOLD_SUBCODE=102,
        SYSTEM_PERIODIC_HOLD_REASON='"Excessive CPU usage"',
        **WATCHFUL,
    )
    pool.submit(*submitfile.lines_for_older_pools([512, 1024]), run="/share/hold mib=490 sleep=999")
    wait_until(
        lambda: pool.queue("JobStatus", "ResidentSetSize_RAW < 512 * 1024") == [[HELD, True]]
    )
    stays(lambda: pool.queue("JobStatus", "NumJobStarts") == [[HELD, 1]], seconds=8)
    for source in ("1.0", "job.log"):
        [job] = pool.memwatch(f"job {source}", "submitter")["jobs"]
        assert (job["memory_trouble"], job["held_commands"]) == (None, [])


def test_one_pair_of_commands_frees_the_jobs_held_for_memory_and_no_other(pool):
    pool.start(POLICIES["node"], NUM_CPUS=16, **WATCHFUL)
    pool.submit("hold = true")
    run = "/share/hold mib=140 sleep=999"
    pool.submit(run=run, memory="128 MB", count=12)
    pool.submit("log = two.log", run=run, memory="128 MB", count=2)
    wait_until(lambda: pool.queue("JobStatus") == [[HELD]] * 15, timeout=180)
    wait_until(lambda: sum(job.startswith("2.") for job in pool.events(12)) == 12)
    for source, those in (("job.log", "-constraint"), ("3", "3.0 3.1")):
        shown = pool.run(f"condor_memwatch job {source}", "submitter").split("\n")
        commands = [line for line in shown if line.startswith("condor_")]
        assert len(commands) == 2 and all(those in command for command in commands)
        pool.run(" && ".join(commands), "submitter")
    expected = [[HELD, 0]] + [[RUNNING, 2]] * 14
    wait_until(lambda: pool.queue("JobStatus", "NumJobStarts") == expected, timeout=180)
