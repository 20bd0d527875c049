import pytest

from agent.world import Process, World
from condor_memwatch.agent.sampling import ScanBudget
from condor_memwatch.agent.turn import Wishes


def node(available, *jobs_mib, request_mib=512, **options):
    world = World(8192, jobs=0, **options)
    world.jobs = {f"1.{n}": Process(mib, request_mib) for n, mib in enumerate(jobs_mib)}
    return world.leave(available)


def crowded(available, *jobs_mib):
    """After its first scan, it can afford no other for minutes."""
    world = node(available, *jobs_mib)
    world.scan_cpu_s = 2
    return world.run(1)


@pytest.mark.parametrize(
    ("available", "jobs_mib", "interval_s"), [(7900, (), 30), (7400, (500,), 2), (3700, (), 2)]
)
def test_jobs_are_scanned_in_turn_and_a_short_host_for_other_startds(
    available, jobs_mib, interval_s
):
    first, second, *_ = node(available, *jobs_mib).run(70).scans_s[-2:]
    assert interval_s <= second - first < interval_s + 0.9


@pytest.mark.parametrize(
    ("before", "jobs_mib", "after", "is_scanned"),
    [
        (7900, (), 7700, False),
        (7900, (), 7600, True),
        (7400, (500,), 7200, False),
        (7400, (500,), 7100, True),
        (3700, (500,), 3690, False),
        (3700, (500,), 3680, True),
    ],
)
def test_a_fall_is_scanned_at_once_if_it_could_change_the_verdict(
    before, jobs_mib, after, is_scanned
):
    world = node(before, *jobs_mib, job_interval_s=20).run(1)
    assert world.leave(after).run(0.01).turns[-1].sample.is_scanned is is_scanned


def test_a_first_job_is_scanned_at_once():
    world = node(7900).run(3)
    world.jobs["1.0"] = Process(1)
    assert world.run(0.01).turns[-1].sample.jobs


@pytest.mark.parametrize("cost_s", [0.0001, 0.05, 2])
def test_scans_stay_within_their_share_even_when_always_wanted(cost_s):
    budget, spent_s = ScanBudget(2), 0
    for now_s in range(100_000):
        if budget.allows_scan(now_s):
            budget.charge(cost_s, 2000, now_s)
            spent_s += cost_s
    assert 0 < spent_s / 100_000 <= ScanBudget.CORE_SHARE * 1.02


@pytest.mark.parametrize("cpu_s", [0.001, 0.1, 0.5])
def test_a_slow_scan_shortens_the_wait(cpu_s):
    world = node(7400, 500)
    world.scan_cpu_s = cpu_s
    assert world.run(3).hook.wait_s + cpu_s <= 0.8


@pytest.mark.parametrize(
    ("available", "job_mib", "within_s"), [(7900, 50, 30), (7900, 500, 0), (3700, 5, 2)]
)
def test_the_startd_is_asked_at_once_only_for_what_the_verdict_needs(available, job_mib, within_s):
    world = node(available).run(0.01)
    world.jobs["1.0"] = Process(job_mib, 512)
    asked_s = world.run(40).queries_s[1]
    assert within_s <= asked_s < within_s + 0.9


def test_the_outsiders_are_ranked_as_the_node_nears_starvation():
    world = node(7900).run(5)
    for available, rankings in ((7800, 1), (7700, 1), (200, 2), (190, 2), (90, 3)):
        assert len(world.leave(available).run(5).rankings_s) == rankings


def test_a_new_hook_keeps_quiet_until_it_knows_the_requests_and_needs_no_scan_for_them():
    world = node(3700, 500, request_mib=128).run(1)
    first = next(turn for turn in world.turns if turn.verdict.is_starved is not None)
    assert first.verdict.usable_mib == 3700 + 128 - 256 and not first.sample.is_scanned
    assert world.times_s("MemorySampleTime =")[0] == first.sample.now_s > 0


def test_a_fall_is_the_outsides_until_a_scan_shows_that_a_job_took_it():
    world = node(3700, 50)
    world.scan_cpu_s = 2
    world.run(3)
    usable = []
    for job_mib in (60, 500, 150):
        world.jobs["1.0"].mib = job_mib
        usable.append(world.run(1).verdict.usable_mib)
    world.jobs["1.0"].mib, world.hook.wishes = 500, Wishes(scan=True)
    assert [*usable, world.run(0.01).verdict.usable_mib] == [3494, 3044, 3044, 3494]


def test_a_healthy_node_closes_on_a_fall_that_it_cannot_scan():
    world = crowded(7400, 500)
    assert world.verdict.state == "healthy"
    assert world.leave(1200).run(0.01).verdict.usable_mib == 1200 + 500 - 256


def test_memory_that_an_ended_job_should_have_freed_is_missed():
    world = crowded(3700, 500)
    assert world.verdict.usable_mib == 3944
    world.jobs.clear()
    assert world.leave(3700).run(0.01).verdict.usable_mib == 3444


def test_pages_that_a_job_has_released_are_not_awaited_until_a_late_scan():
    world = crowded(3700, 500)
    world.jobs["1.0"].mib, world.hook.wishes = 50, Wishes(scan=True)
    assert world.leave(3700).run(2.9).verdict.usable_mib == 3944
    assert world.run(1).verdict.usable_mib == 3494
