"""A pool whose two schedds each have a job 1.0."""

import pytest

from jobs.stories import ad, as_history
from testbed.pool import HELD, IDLE, wait_until

SECOND = "-name second@node"
# The job cannot start again once it is released, so its request and status stay to be seen.
HELD_ONCE = (
    "requirements = NumJobStarts == 0",
    "periodic_hold = JobStatus == 2 && NumJobStarts > 0",
    'periodic_hold_reason = "It used too much memory"',
)


def state(pool, schedd=""):
    return pool.queue("JobStatus", "RequestMemory", job=f"{schedd} 1.0")


def pasted(pool, question):
    shown = pool.run(f"condor_memwatch {question}", "submitter").split("\n")
    return [line.strip() for line in shown if line.strip().startswith("condor_")]


def test_pasted_commands_act_on_the_job_that_was_asked_about(pool):
    if pool.version == "23.0":
        pytest.skip("this schedd cannot authenticate the newer condor_qedit")
    pool.start(plugin=False).add_schedd()
    pool.submit(*HELD_ONCE, memory=256)
    pool.submit(*HELD_ONCE, "log = second.log", memory=256, options=SECOND)
    wait_until(lambda: state(pool) == state(pool, SECOND) == [[HELD, 256]])
    for question in ("why 1.0", "why", "job 1.0", "job job.log"):
        commands = pasted(pool, question)
        assert commands == ["condor_qedit 1.0 RequestMemory 512", "condor_release 1.0"], question

    asked = f"{SECOND} -pool 127.0.0.1"
    for question in ("why 1.0", "why", "job 1.0", "job second.log"):
        assert pasted(pool, f"{question} {asked}") == [
            f"condor_qedit {asked} 1.0 RequestMemory 512",
            f"condor_release {asked} 1.0",
        ]
    by_name, by_log = pasted(pool, f"job 1.0 {asked}"), pasted(pool, "job second.log")
    for commands in (by_name, by_log):
        pool.run(" && ".join(commands), "submitter")
        assert state(pool, SECOND) == [[IDLE, 512]]
        assert state(pool) == [[HELD, 256]]
        undo = f"condor_hold {SECOND} 1.0; condor_qedit {SECOND} 1.0 RequestMemory 256"
        pool.run(undo, "submitter")


def test_waste_counts_every_schedd_and_names_one_that_is_silent(pool):
    pool.start(plugin=False).add_schedd()
    for path, owner in (("$(condor_config_val HISTORY)", "ann"), ("/var/lib/second/history", "bo")):
        (pool.share / "past").write_text(as_history([ad(1, owner)]))
        pool.run(f"install -o condor -m 644 /share/past {path}")

    def owners():
        found = pool.memwatch("waste -global --timeout 8")
        return [owner["owner"] for owner in found["owners"]], found["warnings"]

    assert owners() == (["ann", "bo"], [])
    pool.run("pkill -STOP -f '[l]ocal-name second'")
    found, [warning] = owners()
    assert found == ["ann"] and warning.startswith("second@node: the schedd gave no answer")
