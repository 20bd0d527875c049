"""Real jobs' memory, replayed through the real hook on simulated nodes of several shapes."""

import concurrent.futures
import functools
import itertools
import json
import lzma
import operator
import statistics
from typing import NamedTuple

from agent.lending_rules import PLACE
from agent.mortal import GIB
from agent.queueing import Queued, QueueingNode, User
from testbed.roots import CHECKOUT

from . import row

CASES = CHECKOUT.parent / "shared/cases"
SERIES = {
    "memory-series.jsonl.xz": ("eager", "sarek"),
    "memory-series-more.jsonl.xz": ("chipseq", "mag", "rnaseq"),
}
WORKFLOWS = [workflow for workflows in SERIES.values() for workflow in workflows]


class Shape(NamedTuple):
    ram_gib: int
    cores: int
    hours: int = 24
    goal: str = "no load under 0.99"


SHAPES = [
    Shape(64, 128, goal="2.0"),
    Shape(64, 32, goal="1.3"),
    Shape(64, 16, goal="1.15"),
    Shape(16, 8),
    Shape(512, 256, hours=6),
]


class Score(NamedTuple):
    work_core_s: float
    placed_core_s: float
    could_gain_core_s: float
    redone: float
    kills: int
    shed: int
    shed_with_a_place: int


class Oracle(QueueingNode):
    """It starts a job if, by every job's real future, the node will never run out."""

    def admits(self, job):
        total_mib = list(job.mib)
        for run in self.runs.values():
            future = run.job.mib[run.step : run.step + len(job.mib)]
            total_mib[: len(future)] = map(operator.add, total_mib, future)
        return max(total_mib) <= self.ram_mib - GIB / 4


def _with_a_queue_of_borrowers(ram_mib, cores, queue, **options):
    """The same jobs come twice: once to take the places, and once only to borrow."""
    first, second = itertools.tee(queue)
    node = QueueingNode(ram_mib, cores, (j._replace(may_borrow=False) for j in first), **options)
    node.users.append(User(second, only_borrows=True))
    return node


_unwatched = functools.partial(QueueingNode, has_hook=False, lend="false")
RULES = {
    "stock": _unwatched,
    "lending": QueueingNode,
    "the dry run": functools.partial(QueueingNode, lend="dry-run", shed="false"),
    "borrowers of their own": _with_a_queue_of_borrowers,
    "a fixed overcommit of 2": functools.partial(_unwatched, overcommit=2),
    "the oracle": functools.partial(Oracle, overcommit=1000, has_hook=False, lend="false"),
}


@functools.cache
def _jobs(workflow):
    [name] = (name for name, workflows in SERIES.items() if workflow in workflows)
    with lzma.open(CASES / name, "rt") as file:
        jobs = (job for job in map(json.loads, file) if job["workflow"] == workflow)
        return [Queued(job["request_mib"], job["mib"], job["cpus"]) for job in jobs]


def replay(rule, workflow, shape):
    """Jobs that the node could not run alone are left out."""
    ram_mib = shape.ram_gib * GIB
    queue = [
        job
        for job in _jobs(workflow)
        if job.request_mib <= ram_mib and job.cpus <= shape.cores
        if max(job.mib) <= ram_mib - GIB / 2
    ]
    node = RULES[rule](ram_mib, shape.cores, itertools.cycle(queue), cycle_s=60)
    node.run(shape.hours * 3600)
    return Score(
        work_core_s=node.work_core_s(),
        placed_core_s=node.work_core_s([PLACE]),
        could_gain_core_s=sum(entry.could_gain_core_s for entry in node.entries()),
        redone=node.redone_core_s / (node.work_core_s() + node.redone_core_s),
        kills=len(node.ended_by("killed")),
        shed=len(node.ended_by("shed")),
        shed_with_a_place=len(node.shed_with_a_place),
    )


def shapes():
    if missing := [name for name in SERIES if not (CASES / name).exists()]:
        row("lending", f"not run: {CASES} lacks {missing[0]}", "")
        return
    with concurrent.futures.ProcessPoolExecutor() as processes:
        runs = {
            shape: {r: [processes.submit(replay, r, w, shape) for w in WORKFLOWS] for r in RULES}
            for shape in SHAPES
        }
        for shape, by_rule in runs.items():
            _report(shape, {rule: [run.result() for run in each] for rule, each in by_rule.items()})


def _report(shape, scores):
    node, stock = f"{shape.cores} cores on {shape.ram_gib} GiB", scores["stock"]

    def over_stock(rule, figure):
        return [getattr(s, figure) / base.work_core_s for s, base in zip(scores[rule], stock)]

    for rule in ("stock", "lending", "a fixed overcommit of 2", "the oracle"):
        result = f"work {_mean(over_stock(rule, 'work_core_s'))}; {_harm(scores[rule])}"
        goal = f"{shape.goal}; under 1% redone; no kill; only borrowers shed"
        row(f"{node}: {rule}", result, goal if rule == "lending" else "")
    rule = "borrowers of their own"
    result = f"{_mean(over_stock(rule, 'placed_core_s'))}; {_harm(scores[rule])}"
    row(f"{node}: work of the jobs with places, beside a queue of borrowers", result, "0.99")
    estimates = over_stock("the dry run", "could_gain_core_s")
    gains = [work - 1 for work in over_stock("lending", "work_core_s")]
    each = ", ".join(f"{estimate:.2f} for {gain:.2f}" for estimate, gain in zip(estimates, gains))
    result = f"{sum(estimates) / sum(gains):.2f} ({each})"
    row(f"{node}: the dry run's estimate over the real gain", result, "0.75 to 1.25")


def _mean(ratios):
    return f"{statistics.geometric_mean(ratios):.3f}, least {min(ratios):.3f}"


def _harm(scores):
    *_, redone, kills, shed, with_a_place = zip(*scores)
    return (
        f"redone {statistics.mean(redone):.2%}, most {max(redone):.2%}; {sum(kills)} kills; "
        f"{sum(shed)} shed, {sum(with_a_place)} of them no borrowers"
    )
