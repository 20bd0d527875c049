"""Shedding beside the default rules of earlyoom and of the kubelet, on the simulated node."""

import math
import random

from agent.mortal import GIB, MortalNode, sawtooth, steady, stepped
from agent.world import Process

from . import row

NODES = [(32, 4), (32, 32), (32, 256), (64, 32), (256, 64), (1024, 256)]  # GiB and jobs
SEEDS = range(2)


class Earlyoom:
    """Under 10% available, it ends the largest job, which is then lost, and waits for its exit."""

    def __init__(self):
        self._due_s = 0

    def __call__(self, node):
        if node.now_s < self._due_s or node.exiting:
            return
        headroom_mib = node.available_mib - 0.1 * node.ram_mib
        if headroom_mib <= 0 and node.jobs:
            node.end(max(node.jobs, key=lambda name: node.jobs[name].mib), "signalled")
        self._due_s = node.now_s + min(max(headroom_mib / 6000, 0.1), 1)


class Kubelet:
    """Every 10 s, under 100 MiB available, it evicts the job that is most over its request."""

    def __init__(self):
        self._due_s = 0

    def __call__(self, node):
        if node.now_s < self._due_s or node.exiting:
            return
        if node.available_mib < 100 and node.jobs:
            over_mib = {name: job.mib - job.request_mib for name, job in node.jobs.items()}
            node.end(max(over_mib, key=over_mib.get), "shed")
        else:
            self._due_s = node.now_s + 10


GUARDS = {"shedding": lambda: None, "earlyoom": Earlyoom, "the kubelet": Kubelet}


def full_node(ram_gib, count, seed, guard=None):
    """Its jobs are a minute to two days old, and use 85% of RAM and 90% of their requests."""
    dice = random.Random(seed)
    weights = [dice.uniform(1, 2) for _ in range(count)]
    sizes = [0.85 * ram_gib * GIB * weight / sum(weights) for weight in weights]
    jobs = [Process(mib, math.ceil(mib / 0.9), -60 * 2880 ** dice.random()) for mib in sizes]
    return MortalNode(ram_gib * GIB, jobs, guard=guard).run(dice.uniform(3, 13))


def falls(rate_mib_s):
    """The outside takes all that is left, and then a tenth of RAM or as much as 30 s allow."""

    def play(node):
        beyond_mib = min(0.1 * node.ram_mib, 30 * rate_mib_s)
        node.take(max(node.available_mib - node.floor_mib - 10 * rate_mib_s, 0)).run(5)
        total_mib = max(node.available_mib, 0) - node.freed_mib + beyond_mib
        node.demand(steady(rate_mib_s, total_mib)).run(total_mib / rate_mib_s + 12)

    return play


def steps(node):
    node.demand(stepped(node.ram_mib / 100, 5, node.ram_mib / 4)).run(135)


def teeth(node):
    node.demand(sawtooth(GIB, min(node.available_mib - 2 * node.floor_mib, 20 * GIB))).run(45)


def loading(node):
    for job in node.jobs.values():
        job.mib, job.goal_mib, job.rate_mib_s = 0, job.request_mib, max(job.request_mib / 20, 100)
    node.run(30)


LOADS = {
    "a fall of 200 MiB/s": falls(200),
    "a fall of 2 GiB/s": falls(2 * GIB),
    "a step of 1% of RAM every 5 s": steps,
    "teeth of 1 GiB/s that leave 4% of RAM": teeth,
    "jobs that all load up to their requests, which fit": loading,
}


def played(play, guard):
    nodes = [full_node(*size, seed, guard()) for size in NODES for seed in SEEDS]
    for node in nodes:
        play(node)
    return nodes


def needless(node):
    """The ended jobs that could have stayed without the node running out, the last first."""
    surplus_mib = node.freed_mib - max(node.most_wanted_mib - node.ram_mib, 0)
    count = 0
    for end in reversed(node.ends):
        if end.how != "killed" and end.mib <= surplus_mib + 1e-6:
            count, surplus_mib = count + 1, surplus_mib - end.mib
    return count


def excess(node):
    """What was freed, less the largest job, over what had to be freed to keep the floor."""
    return sum(sorted(end.mib for end in node.ends)[:-1]) / node.had_to_free_mib


def guards():
    for load, play in LOADS.items():
        for name, guard in GUARDS.items():
            nodes = played(play, guard)
            ends = [end for node in nodes for end in node.ends]
            result = (
                f"{sum(end.how == 'killed' for end in ends)} kills, "
                f"{sum(end.how != 'shed' for end in ends)} jobs lost, {len(ends)} ended, "
                f"{sum(map(needless, nodes))} needlessly, "
                f"{sum(end.work_s for end in ends) / 3600:.0f} core-hours to redo"
            )
            row(f"{load}, {name}", result, "no kill, and no job shed where the promises fit")
            if name == "shedding" and all(node.had_to_free_mib for node in nodes):
                worst = max(nodes, key=excess)
                over = sum(excess(node) > 1.2 for node in nodes)
                result = (
                    f"{excess(worst):.2f} on {worst.ram_mib // GIB} GiB; over 1.2 in {over} runs"
                )
                row(f"{load}, freed over needed at worst, but for one job", result, "1.2")
    for size in NODES:
        row(
            "the fastest fall survived by {} GiB with {} jobs".format(*size),
            _fastest(size),
            "2 GiB/s",
        )


def _fastest(size):
    for halves in range(1, 21):
        for seed in SEEDS:
            falls(halves * GIB / 2)(node := full_node(*size, seed))
            if node.ended_by("killed"):
                return f"{(halves - 1) / 2} GiB/s"
    return "10 GiB/s, the fastest tried"
