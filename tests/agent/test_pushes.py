"""When a job's figures are sent, where the hook cannot write in its sandbox."""

import re

import pytest

from agent.world import Process, World, config

ONE_SLOT, ALL_SLOTS = "24.0.23", "23.9.6"


def node(version, has_cgroups=False, ram_mib=8192):
    world = World(ram_mib, jobs=0, job_usage=True, version=version)
    world.has_cgroups, world.printed = has_cgroups, []
    return world.restart_hook(after_s=0).run(30)


def start(world, key="1.0", mib=20):
    world.jobs[key] = Process(mib, 1024, started_s=world.now_s)
    return world.now_s


def deliveries(world, key="1.0"):
    """When the job's slot was pushed, with the peak and the covered seconds that it then had."""
    found, row = [], None
    for at_s, ad in world.printed:
        row = re.search(rf" {key}:\d+,\d+,(\d+),\d+,[\d.]+,(\d+)", ad) or row
        is_for_slot = f'"{key}"' in ad and ad.endswith("- push update:true\n")
        if row and (is_for_slot or ad.endswith("- update:true\n")):
            found.append((at_s, int(row[1]), int(row[2])))
    return found


@pytest.mark.parametrize("scan_cpu_s", [0.0001, 0.015], ids=["small", "crowded"])
def test_half_of_any_run_over_5_minutes_is_covered_by_two_pushes(scan_cpu_s):
    world = node(ONE_SLOT, has_cgroups=True)
    world.scan_cpu_s, began_s = scan_cpu_s, start(world)
    sent = deliveries(world.run(2000))
    for run_s in range(300, 600):  # The routine updates cover longer ones.
        covered_s = [covered_s for at_s, _, covered_s in sent if at_s + 2 <= began_s + run_s]
        assert max(covered_s, default=0) >= run_s / 2, run_s
    assert len(sent) == 2
    assert len(world.pushes_s) == 1


@pytest.mark.parametrize(("has_cgroups", "pushes"), [(True, 0), (False, 1)])
def test_a_job_of_a_minute_costs_a_push_only_for_a_peak_that_image_size_lacks(has_cgroups, pushes):
    world = node(ONE_SLOT, has_cgroups)
    start(world)
    world.run(30).jobs["1.0"].mib = 60
    assert len(deliveries(world.run(30))) == pushes


@pytest.mark.parametrize("version", [ONE_SLOT, ALL_SLOTS, "23.0.28"])
def test_a_late_peak_is_sent_within_seconds(version):
    world = node(version)
    start(world)
    world.run(34).jobs["1.0"].mib = 294
    while 294 not in [peak_mib for _, peak_mib, _ in deliveries(world.run(0.5))]:
        assert world.now_s < 30 + 34 + 4
    world.jobs["1.0"].mib = 303
    assert deliveries(world.run(6))[-1][1] == 303


@pytest.mark.parametrize(
    ("version", "has_cgroups", "is_peak"),
    [
        ("23.0.28", True, True),
        (ONE_SLOT, True, True),
        (ONE_SLOT, False, False),
        (ALL_SLOTS, True, False),
        ("24.0.1", True, False),
        ("25.14.1", True, True),
    ],
)
def test_the_node_says_if_image_size_is_a_peak(version, has_cgroups, is_peak):
    assert bool(node(version, has_cgroups).times_s("ImageSizeIsPeakUsage = true")) == is_peak


@pytest.mark.parametrize("slots", [8, 256])
@pytest.mark.slow
def test_pushes_of_all_slots_cost_less_than_the_jobs_own_ads(slots):
    world, jobs = node(ALL_SLOTS, ram_mib=1 << 20), 0
    for jobs in range(10 * slots):
        world.jobs.pop(f"{jobs - slots}.0", None)
        start(world, f"{jobs}.0")
        world.grow(f"{jobs}.0", 320, 5).run(60 / slots)
    pushes = [at_s for at_s in world.pushes_s if at_s > 30 + 120]
    assert len(world.pushes_s) > 1
    assert len(pushes) * (slots + 2) <= 0.75 * 8 * slots


def test_a_large_node_that_has_been_quiet_sends_each_of_a_few_peaks():
    world = node(ALL_SLOTS, ram_mib=1 << 20)
    for number in range(256):
        start(world, f"{number}.0")
    world.run(100)
    for mib in (100, 200, 300):
        world.jobs["1.0"].mib = mib
        assert deliveries(world.run(6))[-1][1] == mib


def test_steady_jobs_cost_no_push():
    world = node(ALL_SLOTS)
    start(world)
    assert len(world.run(2000).pushes_s) == 1


@pytest.mark.parametrize(
    ("version", "can"),
    [
        ("23.0.28", False),
        ("23.10.29", False),
        ("24.0.17", False),
        ("24.0.18", True),
        ("24.12.17", False),
        ("25.0.8", True),
        ("25.6.1", False),
        ("25.7.2", True),
    ],
)
def test_the_versions_that_push_one_slot(version, can):
    assert config(version=version).can_push_one_slot == can
