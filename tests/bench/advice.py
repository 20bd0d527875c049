"""The advice for a kind of job, scored on workflows' traces beside two other rules.

A rule sees the first half of each kind's jobs, and the second half runs on its advice. A try that
is too small costs its request for the whole run. Past the last retry, the request doubles.
"""

import csv
import os
import random
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from condor_memwatch.jobs import advice, groups
from jobs.stories import finished
from testbed.roots import CHECKOUT

from . import row

TRACES = Path(os.environ.get("MEMWATCH_TEST_TRACES", CHECKOUT.parent / "shared/cases/traces.csv"))
SPREADS = {
    "narrow": lambda chance: chance.gauss(1, 0.03),
    "even": lambda chance: chance.uniform(0.2, 1),
    "log-normal": lambda chance: chance.lognormvariate(0, 0.5),
    "a rare outlier": lambda chance: chance.gauss(1, 0.1) * (8 if chance.random() < 0.02 else 1),
}


def ours(jobs):
    [group] = groups.of([finished(None, peak_mib, run_s) for peak_mib, run_s in jobs]).groups
    return [group.recommended_request_mib, *group.recommended_retry_mib]


def tovar(jobs):
    """The first request that would have cost least, and then the largest peak."""
    steps = sorted({advice.rounded(peak_mib) for peak_mib, _ in jobs})

    def cost(first_mib):
        return sum((first_mib + steps[-1] * (mib > first_mib)) * run_s for mib, run_s in jobs)

    return sorted({min(steps, key=cost), steps[-1]})


def largest(jobs):
    return [advice.rounded(1.2 * max(peak_mib for peak_mib, _ in jobs))]


def score(rule, workflows):
    """The geometric mean of memory-time requested over used, and the mean share of jobs retried."""
    costs, shares = [], []
    for kinds in workflows:
        requested, used, retried = 0, 0, []
        for jobs in kinds:
            advised = rule(jobs[: len(jobs) // 2])
            for peak_mib, run_s in jobs[len(jobs) // 2 :]:
                tries = advised[:1]
                while tries[-1] < peak_mib:
                    tries.append(
                        advised[len(tries)] if len(tries) < len(advised) else 2 * tries[-1]
                    )
                requested, used = requested + sum(tries) * run_s, used + peak_mib * run_s
                retried.append(len(tries) > 1)
        costs.append(requested / used)
        shares.append(statistics.mean(retried))
    return statistics.geometric_mean(costs), statistics.mean(shares)


def recorded():
    workflows = defaultdict(lambda: defaultdict(list))
    with open(TRACES, newline="") as file:
        for job in csv.DictReader(file):
            figures = float(job["peak_mib"]), float(job["run_s"])
            workflows[job["workflow"]][job["kind"]].append(figures)
    return [list(kinds.values()) for kinds in workflows.values()]


def made_up(spread):
    """One workflow of 20 kinds, from 256 MiB to 8 GiB, with 200 jobs each."""
    chance = random.Random(1)
    sizes_mib = [2 ** chance.uniform(8, 13) for _ in range(20)]
    return [
        [(mib * spread(chance), chance.lognormvariate(6, 0.6)) for _ in range(200)]
        for mib in sizes_mib
    ]


def traces():
    if not TRACES.exists():
        sys.exit(f"{TRACES} is missing; see docs/contributing.md.")
    sets = {
        TRACES.name: recorded(),
        **{name: [made_up(spread)] for name, spread in SPREADS.items()},
    }
    for name, workflows in sets.items():
        scores = {rule: score(rule, workflows) for rule in (ours, tovar, largest)}
        cost, retried = (mine / theirs for mine, theirs in zip(scores[ours], scores[tovar]))
        each = "; ".join(f"{r.__name__} {c:.3f}, {s:.1%}" for r, (c, s) in scores.items())
        row(
            f"advice on {name}",
            f"{cost:.3f}x the cost, {retried:.2f}x the retries ({each})",
            "1.02x, 0.5x",
        )
