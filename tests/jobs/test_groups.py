"""The advice for a kind of job."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import advice as scoring
from condor_memwatch.jobs import groups, kinds, outcome, sizing
from jobs import stories
from jobs.stories import end, execute, grow, hold, record


def finished(peak_mib, count=1):
    return [stories.finished(8192, peak_mib, 3600)] * count


def tries(*records):
    [group] = groups.of([*itertools.chain(*records)]).groups
    return [group.recommended_request_mib, *group.recommended_retry_mib]


def test_one_outlier_raises_only_the_retries():
    [group] = groups.of(finished(900, 9999) + finished(30_000)).groups
    assert (group.recommended_request_mib, group.recommended_retry_mib) == (1024, [30720, 36352])
    assert group.saved_gib_hours == 10_000 * (8 - 1) - 30
    assert group.submit_lines == [
        "request_memory = 1024 MB",
        "retry_request_memory = 30720 MB, 36352 MB",
    ]


def test_few_jobs_are_said_to_be_few():
    [group] = groups.of(finished(900, 8) + finished(3000)).groups
    assert group.too_few_jobs and "too few" in group.recommendation_reason
    assert group.submit_lines == group.older_submit_lines == ["request_memory = 3712 MB"]


def test_a_stopped_job_is_a_lower_bound():
    stopped = [record(execute(2048), grow(100), hold(34))]
    assert tries(finished(900, 50), stopped) == [1024, 4096]
    assert tries(finished(900, 50), stopped * 20) == [4096]


def test_an_unfinished_job_can_raise_the_advice_but_not_lower_it():
    failed = [record(execute(8192), end(30, 8192, 8192, code=1))]
    assert tries(failed * 50) == tries(failed * 50, finished(900)) == [8192]
    assert tries(failed * 500, finished(900, 20)) == tries(finished(900, 20)) == [1024, 1152]
    assert tries([record(execute(8192), grow(3000))] * 20, finished(900, 20))[0] == 3072


def test_no_measurement_gives_no_number():
    [group] = groups.of([record(execute(1024), end(0, 1024, 1024))] * 20).groups
    assert (group.recommended_request_mib, group.submit_lines) == (None, [])


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 99), st.integers(1, 30)), min_size=1))
def test_no_other_tries_cost_less_while_few_jobs_retry(rows):
    needs = sizing.Needs()
    for steps, seconds, jobs in rows:
        needs.add(128 * steps**2, seconds * jobs, jobs)
    last = max(needs.jobs) + 128
    found = sizing.cheapest_tries(needs, last)
    assert found == sorted(set(found)) and found[-1] == last
    assert needs.share_above(found[0]) <= sizing.MOST_RETRIED
    for first, second in itertools.combinations_with_replacement(sorted(needs.jobs), 2):
        if needs.share_above(first) < sizing.MOST_RETRIED:
            assert needs.cost(found) <= needs.cost(sorted({first, second, last}))


def test_an_owners_countless_kinds_are_not_all_kept_and_the_rest_get_no_advice():
    batches = ["".join(letters) for letters in itertools.product("abcdefgh", repeat=2)]
    jobs = [stories.finished(2048, 900, 3600, batch=batch) for batch in batches] * 10
    jobs += [stories.finished(204_800, 90_000, 3600, batch="worst")] * 10
    tally = groups.Groups(most_kinds=3)
    tally.add("ann", [outcome.of(job, kinds.AUTO) for job in jobs])
    worst, others, *rest = tally.worst_first()
    assert (worst.name, len(rest), tally.memory_time.requested) == ("worst", 2, 3280)
    assert (others.name, others.jobs, others.recommended_request_mib) == (
        "(other kinds)",
        620,
        None,
    )


def test_the_advice_scores_near_tovars_rule_with_fewer_retries():
    if not scoring.TRACES.exists():
        pytest.skip("other people's traces are not part of the project")
    ours, theirs = (scoring.score(r, scoring.recorded()) for r in (scoring.ours, scoring.tovar))
    assert ours[0] <= 1.02 * theirs[0] and ours[1] <= theirs[1] / 2
