"""Real jobs' memory, replayed through the real hook on a simulated node."""

import collections
import concurrent.futures
import functools
import itertools
import json
import lzma
import math
import operator
import random
import statistics
from typing import NamedTuple

from agent.mortal import GIB
from agent.queueing import Queued, QueueingNode
from testbed.roots import CHECKOUT

from . import row

SERIES = CHECKOUT.parent / "shared/cases/memory-series.jsonl.xz"
LOADS = list(itertools.product(("eager", "sarek"), ("in order", "shuffled", "tight")))
GOAL = "work 1.9, and 1.35 on each; redone 1%, and 3% on each; no kill; only borrowers shed"


class Score(NamedTuple):
    work_core_s: float
    redone: float
    kills: int
    shed: int
    shed_with_a_place: int


class Oracle(QueueingNode):
    """It starts a job if, by every job's real future, the node will never run out."""

    def admits(self, job):
        if not super().admits(job):
            return False
        total_mib = [0.0] * len(job.mib)
        for other, first_step in [(job, self._step), *self.runs.values()]:
            future = other.mib[self._step - first_step :][: len(job.mib)]
            total_mib[: len(future)] = map(operator.add, total_mib, future)
        return max(total_mib) <= self.ram_mib - GIB / 4


RULES = {
    "stock": functools.partial(QueueingNode, overcommit=1, has_hook=False, lend="false"),
    "a fixed overcommit of 1.5": functools.partial(QueueingNode, overcommit=1.5, lend="false"),
    "a fixed overcommit of 2": functools.partial(QueueingNode, overcommit=2, lend="false"),
    "lending": QueueingNode,
    "the oracle": functools.partial(Oracle, has_hook=False, lend="false"),
}


def _queue(workflow, order):
    with lzma.open(SERIES, "rt") as file:
        jobs = [job for job in map(json.loads, file) if job["workflow"] == workflow]
    if order == "shuffled":
        random.Random(1).shuffle(jobs)
    if order != "tight":
        return [Queued(job["request_mib"], job["mib"], job["cpus"]) for job in jobs]
    peaks_mib = collections.defaultdict(float)
    for job in jobs:
        peaks_mib[job["kind"]] = max(peaks_mib[job["kind"]], *job["mib"])
    return [Queued(math.ceil(1.1 * peaks_mib[job["kind"]]), job["mib"]) for job in jobs]


def replay(rule, load, ram_gib=64, hours=24):
    """The node has two cores for each GiB. Jobs that it could not run alone are left out."""
    queue = [job for job in _queue(*load) if job.request_mib <= ram_gib * GIB]
    queue = [job for job in queue if max(job.mib) <= (ram_gib - 0.5) * GIB]
    node = RULES[rule](ram_gib * GIB, 2 * ram_gib, itertools.cycle(queue)).run(hours * 3600)
    return Score(
        work_core_s=node.work_core_s,
        redone=node.redone_core_s / (node.work_core_s + node.redone_core_s),
        kills=len(node.ended_by("killed")),
        shed=len(node.ended_by("shed")),
        shed_with_a_place=len(node.shed_with_a_place),
    )


def _compare(rules, ram_gib, hours):
    if not SERIES.exists():
        row("lending", f"not run: there is no {SERIES}", GOAL)
        return
    with concurrent.futures.ProcessPoolExecutor() as processes:
        runs = {
            (rule, load): processes.submit(replay, rule, load, ram_gib, hours)
            for rule in ("stock", *rules)
            for load in LOADS
        }
        stock = {load: runs["stock", load].result().work_core_s for load in LOADS}
        for rule in rules:
            scores = {load: runs[rule, load].result() for load in LOADS}
            groups = {"all six": LOADS}
            if rule == "lending":
                groups |= {"eager": LOADS[:3], "sarek, held out": LOADS[3:]}
                groups |= {", ".join(load): [load] for load in LOADS}
            for name, chosen in groups.items():
                result = _summary([scores[load] for load in chosen], map(stock.get, chosen))
                row(f"{rule} on {ram_gib} GiB for {hours} h: {name}", result, GOAL)


def _summary(scores, stock_core_s):
    work = [score.work_core_s / core_s for score, core_s in zip(scores, stock_core_s)]
    _, redone, kills, shed, with_a_place = zip(*scores)
    return (
        f"work {statistics.geometric_mean(work):.2f}, least {min(work):.2f}; "
        f"redone {statistics.mean(redone):.2%}, most {max(redone):.2%}; {sum(kills)} kills; "
        f"{sum(shed)} shed, {sum(with_a_place)} of them no borrowers"
    )


def loads():
    _compare(list(RULES)[1:], ram_gib=64, hours=24)


def sizes():
    _compare(["lending"], ram_gib=16, hours=24)
    _compare(["lending"], ram_gib=512, hours=6)
