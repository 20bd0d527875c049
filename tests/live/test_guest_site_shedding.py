"""Shedding on a node as sites run them: with swap, with containers, and under heavy file I/O."""

import pytest

from testbed import roots
from testbed.pool import IDLE, wait_until
from testbed.shortage import HOLD, await_jobs, oom_kills, owner_takes_memory
from testbed.site_node import NEEDS_MICROMAMBA, WAYS, SiteNode, holding

pytestmark = NEEDS_MICROMAMBA


def owner_kills_nothing(node, runs, **options):
    for _ in range(runs):
        outcome = owner_takes_memory(node, **options)
        print("OWNER", outcome)
        assert (outcome.kills, outcome.held, outcome.finished) == (0, 0, 4) and outcome.owner_s
        yield outcome.restarts


def test_zram_with_data_that_does_not_compress_is_no_room(opened, pytestconfig):
    node = opened(SiteNode())
    node.add_zram()
    node.start_shedding()
    assert all(owner_kills_nothing(node, pytestconfig.getoption("runs"), steps="noise=1"))


def test_disk_swap_that_jobs_may_use_is_room_until_the_node_thrashes(opened, pytestconfig):
    node = opened(SiteNode())
    node.add_disk_swap()
    node.start_shedding()
    runs = pytestconfig.getoption("runs")
    assert not any(owner_kills_nothing(node, runs, growth="rate=10 mib=1100"))

    node.submit(run=f"{HOLD} noise=1 mib=236 churn=900", memory=256, count=4)
    await_jobs(node, 4, 236)
    node.run(f"setsid -f {HOLD} noise=1 rate=50 mib=1300 churn=400 >/dev/null 2>&1")
    wait_until(lambda: node.events(4), timeout=300, interval=5)
    assert not oom_kills(node)
    assert "tasks stalled" in node.run("grep 'memwatch: shed' /var/log/condor/StartLog")


@pytest.mark.skipif("25.0" not in roots.long_term_series(), reason="it needs HTCondor 25.0")
def test_disk_swap_that_jobs_may_not_use_is_no_room(opened, pytestconfig):
    node = opened(SiteNode("25.0"))
    node.add_disk_swap()
    node.start_shedding()
    assert all(owner_kills_nothing(node, pytestconfig.getoption("runs")))


def test_an_apptainer_job_is_shed_and_cleared(opened):
    node = opened(SiteNode())
    node.add_containers()
    node.start_shedding()
    cluster = node.submit(*WAYS["apptainer"], run=holding(600), memory=640)
    await_jobs(node, 1, 600)
    node.run(f"setsid -f {HOLD} rate=50 mib=1300 sleep=400 >/dev/null 2>&1")
    wait_until(lambda: node.queue("JobStatus") == [[IDLE]], timeout=200, interval=4)
    wait_until(lambda: node.advertised("MemwatchVictims"), interval=3)
    [job] = node.memwatch(f"job {cluster}", "submitter")["jobs"]
    assert job["memory_trouble"] == "node-short" and not oom_kills(node)
    assert node.attempt("pgrep -u submitter").returncode == 1


def test_heavy_file_io_on_a_full_node_sheds_nothing(opened):
    node = opened(SiteNode())
    node.start_shedding(MEMORY="$(DETECTED_MEMORY) * 3 / 2")
    # The promises do not fit, so only the readings keep these jobs.
    node.submit(run=f"{HOLD} rate=10 mib=350 sleep=999", memory=512, count=4)
    await_jobs(node, 4, 350)
    copy = "dd if=/dev/zero of=/var/tmp/big bs=1M count=1500; cat /var/tmp/big{,,} >/dev/null"
    node.run(f"while ((SECONDS < 60)); do {copy}; done; rm /var/tmp/big")
    print(node.run("cat /proc/pressure/memory; grep -E 'MemAvailable|MemFree' /proc/meminfo"))
    assert int(node.run("awk '/^pgsteal_file/ {print $2}' /proc/vmstat")) > 1 << 20
    assert not (node.events(4) or oom_kills(node))
    assert "shed" not in node.run("cat /var/log/condor/MemwatchJournal")
