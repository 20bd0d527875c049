"""The journal, and the evidence for a rollout, on a live pool."""

import pytest

from testbed.pool import wait_until

JOURNAL = "/var/log/condor/MemwatchJournal"


@pytest.mark.core
@pytest.mark.parametrize("layout", ["", "use FEATURE : StaticSlots"], ids=["pslot", "static"])
def test_publish_only_counts_the_jobs_that_the_gate_would_keep_out(pool, layout):
    pool.start(layout, available=3700, MEMWATCH_PUBLISH_ONLY="true")
    pool.submit(count=8)
    pool.expect_starts(8, seconds=0)
    wait_until(lambda: pool.memwatch("incidents")["would_have_refused"] == 5)
    pool.expect_starts(8, seconds=6)
    report = pool.memwatch("incidents")
    assert (report["would_have_refused"], report["gate_cost_core_hours"]) == (5, 0)


def test_the_gates_cost_and_the_incident_outlast_a_restart_and_a_full_disk(pool):
    pool.start()
    wait_until(lambda: pool.attempt(f"wc -l <{JOURNAL}").stdout == "1\n")
    assert pool.advertised("MemwatchLastIncident") is None
    pool.run(
        "mkdir /tmp/disk; mount -t tmpfs -o size=64k,mode=777 none /tmp/disk; "
        f"cp -p {JOURNAL} /tmp/disk/j; ln -sf /tmp/disk/j {JOURNAL}; "
        f"head -c $((4090 - $(wc -c <{JOURNAL}))) /dev/zero | tr '\\0' '\\n' >>{JOURNAL}; "
        "cat /dev/zero >/tmp/disk/filler; true"
    )
    pool.set_available(3700)
    wait_until(lambda: "No space left" in str(pool.live("MemwatchProblem")))
    pool.submit(count=8)
    pool.expect_starts(3, seconds=6)
    pool.run("rm /tmp/disk/filler")
    wait_until(lambda: pool.live("MemwatchProblem") is None)

    hook = pool.hook_pids()
    pool.run("condor_restart -fast -daemon startd")
    wait_until(lambda: pool.hook_pids() not in ([], hook) and pool.live("MemwatchLastIncident"))
    pool.set_available(7942)
    wait_until(lambda: pool.memwatch("incidents")["incidents"][-1]["has_ended"])
    report = pool.memwatch("incidents --since 10m")
    [incident] = report["incidents"]
    lasted_h = (incident["end"] - incident["start"]) / 3600
    assert (
        incident["state"] == "short" and 0 < report["gate_cost_core_hours"] <= 5 * lasted_h + 0.001
    )
    assert len(report["warnings"]) == 1  # the line that the full disk tore
    assert pool.memwatch("pool")["nodes"][0]["last_incident"] >= int(incident["start"])


@pytest.mark.core
@pytest.mark.parametrize("layout", ["", "use FEATURE : StaticSlots"], ids=["pslot", "static"])
def test_a_node_that_the_site_has_closed_costs_no_core_hours(pool, layout):
    def cost_of_an_incident():
        before = pool.memwatch("incidents")
        pool.set_available(100)
        wait_until(lambda: pool.live("MemoryStarved"))
        pool.set_available(7942)
        ended = [True] * (len(before["incidents"]) + 1)
        wait_until(
            lambda: [i["has_ended"] for i in pool.memwatch("incidents")["incidents"]] == ended
        )
        return pool.memwatch("incidents")["gate_cost_core_hours"] - before["gate_cost_core_hours"]

    pool.start(layout, START="KeyboardIdle < -5")
    wait_until(lambda: pool.attempt(f"wc -l <{JOURNAL}").stdout == "1\n")
    assert cost_of_an_incident() == 0
    lines = pool.run(f"wc -l <{JOURNAL}")
    pool.reconfigure(START="TARGET.Wanted is true")
    wait_until(lambda: pool.run(f"wc -l <{JOURNAL}") != lines)
    assert cost_of_an_incident() > 0


@pytest.mark.parametrize(
    ("macros", "name"),
    [
        ({"DEFAULT_DOMAIN_NAME": "example.org"}, "node.example.org"),
        ({"STARTD_NAME": "pilot"}, "pilot@node"),
        ({"STARTD_NAME": "pilot@elsewhere"}, "pilot@elsewhere"),
    ],
    ids=["domain", "name", "whole-name"],
)
def test_a_reconfig_in_a_shortage_makes_one_incident_under_the_startds_name(pool, macros, name):
    pool.start(available=100, **macros)
    pool.run("condor_reconfig")
    wait_until(lambda: pool.attempt(f"grep -c '\"start\"' {JOURNAL}").stdout == "2\n")
    pool.set_available(7942)
    wait_until(lambda: pool.memwatch("incidents")["incidents"][-1]["has_ended"])
    assert [incident["node"] for incident in pool.memwatch("incidents")["incidents"]] == [name]
