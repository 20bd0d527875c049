"""Real jobs in the sum, reused claims, and nothing stranded."""

import pytest

from testbed.pool import HELD, Pool, stays, wait_until

STATIC = "use FEATURE : StaticSlots"


def near(figure, expected, slack=24):
    return figure is not None and abs(figure - expected) <= slack


def test_growth_into_a_request_does_not_move_the_sum_but_growth_beyond_it_does(pool):
    pool.start(available=3700)
    steps = "until=/share/1 mib=200 until=/share/2 mib=500 sleep=999"
    pool.submit(run=f"/share/hold {steps}", memory=256)
    pool.expect_starts(1, seconds=0)

    def grow(step, held, headroom):
        (pool.share / step).touch()
        wait_until(lambda: near(pool.slots("RecentRealMemoryUsage", direct=True)[1][0], held))
        pool.set_available(3700 - held)
        wait_until(lambda: pool.live("DetectedFreeMemory") == 3700 - held)
        wait_until(lambda: near(pool.live("MemoryHeadroom"), headroom), 20)
        stays(lambda: near(pool.live("MemoryHeadroom"), headroom), seconds=8)
        wait_until(lambda: near(pool.live("NonCondorMemory"), 4492), timeout=20)

    grow("1", held=200, headroom=3444 - 256)
    grow("2", held=500, headroom=3444 - 500)


def test_a_forking_jobs_shared_pages_count_once(pool):
    pool.start(available=3500)
    pool.submit(run="/share/hold mib=200 fork=3 sleep=999", memory=2048)
    wait_until(lambda: pool.run("pgrep -c -u submitter hold || true") == "4")
    wait_until(lambda: near(pool.live("MemoryHeadroom"), 3444 - 2048))
    stays(lambda: near(pool.live("MemoryHeadroom"), 3444 - 2048))


@pytest.mark.parametrize(
    ("config", "lines"),
    [
        ("", ["requirements = DetectedFreeMemory > 2000"]),
        (STATIC, ["requirements = DetectedFreeMemory > 2000"]),
        ("", ['requirements = DetectedFreeMemory > 2000 && Name != "start" && TARGET.Start']),
        ("", ["+Roomy = TARGET.DetectedFreeMemory > 2000", "requirements = MY.Roomy"]),
    ],
    ids=["partitionable", "static", "naming-start", "indirect"],
)
def test_a_reused_claim_checks_the_jobs_requirements_again(pool, config, lines):
    pool.start(config, available=6000, NUM_CPUS=1, MEMORY=1024)
    pool.submit(*lines, run="/share/hold until=/share/go sleep=1", memory=128, count=3)
    pool.expect_starts(1, seconds=2)
    pool.set_available(1700)
    wait_until(lambda: pool.live("DetectedFreeMemory") == 1700)
    (pool.share / "go").touch()
    wait_until(lambda: pool.events(5))
    pool.expect_starts(1)
    pool.set_available(6000)
    wait_until(lambda: len(pool.events(5)) == 3, timeout=120)
    assert not pool.events(12) and [HELD] not in pool.queue("JobStatus")


def test_a_healthy_node_can_be_filled(pool):
    pool.start(available=8192 - 250)
    for lines, memory in (([], 8192), (["requirements = TARGET.Cpus >= 4"], 128)):
        cluster = pool.submit(*lines, run="/bin/true", memory=memory)
        wait_until(lambda cluster=cluster: f"{cluster}.0" in pool.events(5))
    pool.submit(count=8)
    pool.expect_starts(10, seconds=0)


# What a probe requires. Each runs plain, and again with a clause on DetectedFreeMemory.
PROBES = [
    "true",
    "TARGET.Cpus >= 4",
    "TARGET.Cpus == 8",
    "TARGET.Memory >= 4096",
    "Memory > 8000",
    "TARGET.PartitionableSlot",
    "TARGET.DynamicSlot =!= true",
    'SlotType == "Partitionable"',
    'State == "Unclaimed"',
    'TARGET.Name == "slot1@node"',
    "TARGET.Disk > 100000",
    "TARGET.NumDynamicSlots == 0",
    "TARGET.Start =!= false",
    "TARGET.LastHeardFrom > 0",
    "TARGET.AuthenticatedIdentity =!= undefined",
    "SubmitterUserPrio > 0 || TARGET.Cpus > 1",
    "TARGET.RemoteUser =?= undefined",
    "MY.Welcome",
    "MY.RequestMemory < TARGET.Memory / 2",
]
WELCOME = ["+Welcome = TARGET.Start"]
IMPOSSIBLE = ["TARGET.Cpus >= 9", 'OpSys == "WINDOWS"', "NoSuchAttribute > 1"]
SIZES = ["8192", "8100", "1", "TARGET.Memory", "ifThenElse(Cpus > 4, 5000, 100)"]


def submit_probes(pool, clause):
    """Without the plugin there is no such figure, so there the clause is an equally true one."""
    wanted = [*PROBES, *IMPOSSIBLE, *(f"({probe}) && {clause}" for probe in PROBES)]
    for requirement in wanted:
        pool.submit(
            f"requirements = {requirement}",
            *WELCOME * ("Welcome" in requirement),
            run="/bin/true",
            memory=128,
        )
    for request in SIZES:
        pool.submit(run="/bin/true", memory=request)
    return len(wanted) + len(SIZES)


def test_the_same_probe_jobs_start_with_and_without_the_plugin(opened, version):
    stock = opened(Pool(version)).start(plugin=False)
    gated = opened(Pool(version)).start()
    total = submit_probes(stock, "TARGET.DetectedMemory > 2000")
    submit_probes(gated, "TARGET.DetectedFreeMemory > 2000")
    possible = total - len(IMPOSSIBLE)
    wait_until(lambda: len(stock.events(5)) == possible, timeout=300)
    wait_until(lambda: set(gated.events(5)) >= set(stock.events(5)), timeout=120)
    stays(lambda: set(gated.events(1)) == set(stock.events(1)), seconds=5)
    assert possible >= 25


def fill_and_run_short(pool):
    pool.start()
    pool.submit(run="/share/hold until=/share/end", count=8)
    wait_until(lambda: pool.started() == 8)
    pool.set_available(6 * 1024 + 256 + 500)
    wait_until(lambda: pool.live("NonCondorMemory") > 1000)


@pytest.mark.core
def test_no_claim_is_stranded_when_jobs_end_together_on_a_short_node(pool):
    fill_and_run_short(pool)
    pool.submit(count=8)
    pool.end_jobs_together("/share/end")
    pool.expect_starts(8 + 6, seconds=4)


def test_nor_if_the_node_recovers_just_after(pool):
    fill_and_run_short(pool)
    pool.end_jobs_together("/share/end")
    wait_until(lambda: len(pool.events(5)) == 8)
    pool.set_available(7942)
    wait_until(lambda: pool.slots("State", direct=True) == [["Unclaimed"]])
