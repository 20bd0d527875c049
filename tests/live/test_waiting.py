"""`why` for many jobs at once, and for jobs that the negotiator holds back."""

import shlex

import pytest

from testbed.pool import IDLE, PYTHON, RUNNING, wait_until


def groups(pool, which=""):
    found = pool.memwatch(f"why {which}", "submitter")["groups"]
    return [(group["cause"], group["jobs"]) for group in found]


def test_all_of_a_users_jobs_a_clusters_and_a_dags(pool):
    if pool.version == "23.0":
        pytest.skip("this schedd cannot authenticate the newer DAGMan")
    pool.start(available=3700, DAGMAN_USER_LOG_SCAN_INTERVAL=1)
    assert "is idle or held" in pool.run("condor_memwatch why", "submitter")
    pool.submit("request_memory = 5000 + 4000 * ($(Process) == 3)", count=4)
    pool.submit('requirements = OpSys == "BeOS"', count=2)
    pool.submit("hold = true")
    files = {
        "n.sub": "executable = /bin/true\nrequest_cpus = 9\nqueue\n",
        "inner.dag": "JOB wide n.sub\n",
        "d.dag": "SUBDAG EXTERNAL inner inner.dag\n",
    }
    for name, text in files.items():
        pool.run(f"printf %s {shlex.quote(text)} >{name}", "submitter")
    pool.run("condor_submit_dag d.dag", "submitter")
    wait_until(lambda: "6.0" in pool.jobs(IDLE))

    of_cluster = [("slot-memory", ["1.3"]), ("real-memory", ["1.0", "1.1", "1.2"])]
    assert groups(pool, 1) == of_cluster
    others = [("job-requirements", ["2.0", "2.1"]), ("held", ["3.0"]), ("cpus", ["6.0"])]
    assert sorted(groups(pool)) == sorted(of_cluster + others)
    assert pool.memwatch("why")["groups"] == []
    shown = pool.run("condor_memwatch why", "submitter")
    assert shown.startswith("8 jobs wait.") and "real-memory: 3 jobs (1.0, 1.1, 1.2)" in shown
    script = "import condor_memwatch as m; print(*(g.cause for g in m.explain_jobs(1)))"
    assert pool.run(f"{PYTHON} -c '{script}'", "submitter") == "slot-memory real-memory"

    for dag in ("4", "4.0", "5"):
        answer = pool.memwatch(f"why {dag}", "submitter")
        assert (answer["job"], answer["dag_node"]) == ("6.0", "wide")
        assert "will never start" in answer["summary"]


@pytest.mark.core
def test_a_job_that_fits_but_is_behind_a_limit_or_a_quota(pool):
    pool.start(
        LICENCE_LIMIT=1,
        GROUP_NAMES="physics",
        GROUP_QUOTA_physics=1,
        GROUP_ACCEPT_SURPLUS="false",
        CLAIM_PARTITIONABLE_LEFTOVERS="false",  # With these, a schedd overruns a quota.
    )
    pool.submit("concurrency_limits = licence", memory=128, count=3)
    pool.submit("accounting_group = physics", memory=128, count=3)
    wait_until(lambda: len(pool.jobs(RUNNING)) == 2)

    def summaries():
        return [pool.memwatch(f"why {job}", "submitter")["summary"] for job in pool.jobs(IDLE)]

    wait_until(lambda: all("holds it back" in summary for summary in summaries()), interval=3)
    found = summaries()
    assert all("concurrency limit licence" in summary for summary in found[:2])
    assert all("physics uses 1 of its quota of 1" in summary for summary in found[2:])
    assert [(cause, len(jobs)) for cause, jobs in groups(pool)] == [("negotiator", 2)] * 2

    pool.stop_matching()
    assert "It fits" in pool.memwatch(f"why {pool.submit(memory=128)}", "submitter")["summary"]
