"""The reports on made-up workflows have their true kinds and memory-time, from any source."""

import random

import pytest

from condor_memwatch.condor.streams import Listener
from condor_memwatch.jobs import batches, groups, sources, waste
from condor_memwatch.jobs.kinds import AUTO
from condor_memwatch.jobs.selection import EVERY_JOB
from jobs import workflows
from jobs.schedd import Schedd


def true_steps(jobs):
    steps = {}
    for job in jobs:
        steps.setdefault(job.step, []).append(job)
    return list(steps.values())


def check_figures(found, jobs):
    truth = [
        (len(step), *map(sum, zip(*(job.gib_hours() for job in step)))) for step in true_steps(jobs)
    ]
    figures = [(g.jobs, g.requested_gib_hours, g.unused_gib_hours, g.lost_gib_hours) for g in found]
    assert len(figures) == len(truth), [group.name for group in found]
    for ours, true in zip(sorted(figures), sorted(truth)):
        assert ours == pytest.approx(true, abs=1e-3)


def check_job(paths, jobs):
    records, warnings = sources.gather(Schedd(), [], list(map(str, paths)))
    grouped = groups.of(records)
    kinds = {}
    for record, kind in zip(records, grouped.kinds):
        kinds.setdefault(kind, set()).add(record.job)
    truth = [{f"{job.cluster}.0" for job in step} for step in true_steps(jobs)]
    assert sorted(map(sorted, kinds.values())) == sorted(map(sorted, truth)), list(kinds)
    check_figures(grouped.groups, jobs)
    by_job = {record.job: record for record in records}
    for job in jobs:
        record = by_job[f"{job.cluster}.0"]
        was_killed = any(run.stop and run.stop[2] == workflows.KILL for run in job.runs)
        assert (record.peak_mib, bool(record.memory_trouble)) == (job.peak_mib, was_killed)
    assert warnings == []


def check_waste(paths, jobs):
    counter = waste.WasteCounter(Schedd(), EVERY_JOB, AUTO, Listener())
    counter.read_files(list(map(str, paths)))
    [owner] = counter.result().owners
    check_figures(owner.groups, jobs)


def check_every_source(folder, jobs, has_names_in_log):
    log, history, copy = folder / "d.dag.nodes.log", folder / "history", folder / "history.1"
    log.write_text(workflows.as_log(jobs))
    history.write_text(workflows.as_history(jobs))
    copy.write_text(workflows.as_history(jobs[::3]))
    check_job([history], jobs)
    check_job([log, history, copy], jobs)
    check_waste([history, copy], jobs)
    if has_names_in_log:
        check_job([log], jobs)


@pytest.mark.parametrize("naming", workflows.SAMPLES)
@pytest.mark.parametrize("scheme", workflows.SCHEMES)
@pytest.mark.slow
def test_one_workflow(tmp_path, scheme, naming, pytestconfig):
    for seed in range(pytestconfig.getoption("--runs")):
        jobs = workflows.make(random.Random(f"{scheme} {naming} {seed}"), scheme, naming)
        check_every_source(tmp_path, jobs, scheme in workflows.NAMED_IN_LOGS)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_an_owner_with_two_workflows_of_the_same_samples(tmp_path, seed):
    chance = random.Random(seed)
    steps, naming = chance.sample(workflows.STEPS, 8), chance.choice(list(workflows.SAMPLES))
    jobs = workflows.make(chance, "step first", naming, steps=steps[:4])
    jobs += workflows.make(chance, "step last", naming, 10_000, steps=steps[4:])
    check_every_source(tmp_path, jobs, has_names_in_log=True)


def test_an_owner_whose_jobs_are_sorted_a_part_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "MOST_JOBS_AT_ONCE", 300)
    steps = ["trim", "bwa_mem", "bowtie2", "plot"]
    jobs = workflows.make(random.Random(1), "step last", "barcodes", steps=steps, samples=500)
    check_every_source(tmp_path, jobs, has_names_in_log=True)
