"""How often the kinds that `job` finds are a workflow's true steps."""

import itertools
import random

from condor_memwatch.condor.jobad import JobAd
from condor_memwatch.jobs import groups
from condor_memwatch.jobs.fromad import record_of
from jobs import stories, workflows

from . import row

SEEDS = 20


def is_right(jobs):
    ads = (JobAd.parse(stories.as_long([workflows.ad_of(job)])) for job in jobs)
    found, true = groups.of([*map(record_of, ads)]).kinds, [job.step for job in jobs]
    return len(set(zip(found, true))) == len(set(found)) == len(set(true))


def made_up():
    single, mixed = [], []
    for seed, scheme, naming in itertools.product(
        range(SEEDS), workflows.SCHEMES, workflows.SAMPLES
    ):
        chance = random.Random(f"bench {seed} {scheme} {naming}")
        single.append(is_right(workflows.make(chance, scheme, naming)))
        steps, other = chance.sample(workflows.STEPS, 8), chance.choice(list(workflows.SCHEMES))
        jobs = workflows.make(chance, scheme, naming, steps=steps[:4])
        if other != scheme:
            mixed.append(is_right(jobs + workflows.make(chance, other, naming, 10_000, steps[4:])))
    for name, results in (("one workflow", single), ("two of one owner", mixed)):
        row(f"kinds of {name}", f"{sum(results)} of {len(results)} are right", "all")
