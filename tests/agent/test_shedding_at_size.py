"""The promises of shedding, on made-up nodes of 2 GiB to 1 TiB with 4 to 256 jobs."""

import math
import random

import pytest

from agent.mortal import GIB, MortalNode, sawtooth, steady, stepped
from agent.world import Process

pytestmark = pytest.mark.slow
SEEDS = range(24)


def spread(dice, least, most):
    return math.exp(dice.uniform(math.log(least), math.log(most)))


def some_node(dice, least_gib=2, used_share=0.75):
    """Its jobs differ in size, in age and in how much of their requests they use."""
    ram_mib = int(spread(dice, least_gib, 1024) * GIB)
    count = int(spread(dice, 4, min(256, used_share * ram_mib / 64)))
    weights = [dice.uniform(1, 3) for _ in range(count)]
    sizes = [used_share * ram_mib * weight / sum(weights) for weight in weights]
    jobs = [
        Process(mib, math.ceil(mib * dice.uniform(1, 1.25)), -spread(dice, 10, 200_000))
        for mib in sizes
    ]
    node = MortalNode(ram_mib, jobs, late_s=dice.uniform(0.05, 0.5))
    node.has_cgroups = dice.random() < 0.7
    return node.run(3)


def leave(node, room_mib):
    """Spares the test the first part of a long fall."""
    return node.take(max(node.available_mib - room_mib, 0)).run(3)


def some_growth(dice, node, total_mib, seconds=8):
    rate = spread(dice, min(total_mib / seconds, 5 * GIB), 5 * GIB)
    step_mib = max(node.ram_mib * dice.uniform(0.001, 0.01), total_mib / seconds / 2)
    return dice.choice(
        [steady(rate, total_mib), stepped(step_mib, 0.5, total_mib), sawtooth(rate, total_mib)]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_no_job_is_killed_in_a_steady_fall_of_up_to_2_gib_a_second(seed):
    dice = random.Random(seed)
    node, rate = (
        some_node(dice, 32),
        2 * GIB if seed < 6 else spread(dice, 50, 2048),
    )
    leave(node, node.floor_mib + 4 * rate).demand(steady(rate, node.floor_mib + 8 * rate))
    node.run(min(node.floor_mib / rate, 6) + 12)
    assert not node.ended_by("killed")


@pytest.mark.parametrize("seed", SEEDS)
def test_no_job_is_killed_by_steps_of_up_to_a_hundredth_of_ram(seed):
    dice = random.Random(seed)
    node = some_node(dice)
    step_mib = node.ram_mib * dice.choice([0.01, dice.uniform(0.005, 0.01)])
    every_s = max(dice.uniform(0.5, 3), step_mib / (2 * GIB))
    leave(node, node.floor_mib + 3 * step_mib).demand(stepped(step_mib, every_s, 10 * step_mib))
    assert node.run(10 * every_s + 3).ended_by("shed") and not node.ended_by("killed")


@pytest.mark.parametrize("seed", SEEDS)
def test_no_more_go_than_the_floor_and_the_next_two_seconds_need(seed):
    dice = random.Random(seed)
    node, rate = some_node(dice), spread(dice, 20, 5 * GIB)
    leave(node, node.floor_mib + 3 * rate)
    total_mib = min(node.available_mib - node.floor_mib + dice.uniform(0.5, 4) * rate, node.ram_mib)
    node.demand(steady(rate, total_mib)).run(12)
    sizes_mib = sorted(end.mib for end in node.ends if end.how == "shed")
    ahead_mib = max(2.2 * rate - node.floor_mib / 2, 0)
    assert sum(sizes_mib[:-1]) <= node.had_to_free_mib + ahead_mib


@pytest.mark.parametrize("seed", SEEDS)
def test_no_job_is_shed_while_the_promises_fit_however_the_jobs_grow(seed):
    dice = random.Random(seed)
    node = some_node(dice, used_share=0.3)
    node.take(dice.choice([0, 0.1, 0.4]) * node.ram_mib).run(3)
    scale = (node.available_mib - 256) / sum(job.mib for job in node.jobs.values()) + 1
    requests_mib = {f"2{name}": int(job.mib * scale) for name, job in node.jobs.items()}
    node.jobs = {}
    node.run(1)
    rate = spread(dice, 500, 5 * GIB) / len(requests_mib)
    for name, mib in requests_mib.items():
        node.jobs[name] = Process(
            max(mib - rate * dice.uniform(3, 8), 0), mib, node.now_s, rate, mib
        )
    assert node.run(12).ends == [] and node.available_mib < 256 + len(requests_mib) + 2
    for _ in range(3):  # Some let go of their memory, and take it again in steps or steadily.
        jobs = dice.sample(list(node.jobs.values()), dice.randint(1, len(node.jobs)))
        for job in jobs:
            job.mib, job.rate_mib_s = 0, dice.choice([0, job.request_mib / dice.uniform(1, 3)])
        for _ in range(4):
            node.run(dice.uniform(0.3, 1.5))
            for job in jobs:
                job.mib = min(job.mib + job.request_mib / 4, job.request_mib)
    assert node.run(3).ends == []


@pytest.mark.parametrize("seed", SEEDS)
def test_no_job_is_shed_while_the_outside_stays_clear_of_the_floor(seed):
    dice = random.Random(seed)
    node = some_node(dice)
    total_mib = min((node.available_mib - node.floor_mib) / 2, 40 * GIB)
    assert node.demand(some_growth(dice, node, total_mib)).run(15).ends == []


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_no_job_is_shed_where_all_of_them_hold_too_little_to_help(seed):
    dice = random.Random(seed)
    node = some_node(dice)
    for job in node.jobs.values():
        job.mib = 127 / len(node.jobs)
    leave(node, 8 * GIB).demand(some_growth(dice, node, node.available_mib))
    assert node.run(12).ended_by("shed") == []


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_no_job_is_shed_on_stale_readings(seed):
    dice = random.Random(seed)
    node = leave(some_node(dice), 8 * GIB)
    node.ranking_takes_s, node.hook.sampler._wants_outsiders = 2.1, lambda *_: True
    node.demand(some_growth(dice, node, node.available_mib))
    assert node.run(20).ended_by("shed") == []
