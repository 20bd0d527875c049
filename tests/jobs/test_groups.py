"""Kinds of job, and the advice for each."""

import itertools

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import advice as scoring
from condor_memwatch.jobs import groups, kinds, sizing, submitfile
from condor_memwatch.jobs.record import Record
from jobs import stories
from jobs.stories import end, execute, grow, hold, record


@pytest.mark.parametrize(
    ("node", "kind"),
    [
        ("split_17", "split"), ("node7", "node"), ("bowtie2_17", "bowtie2"),
        ("step1-003-b", "step1-b"), ("1267647_DS", "DS"), ("mProject_ID0000012", "mProject_ID"),
        ("fit_9f86d081884c7d65", "fit"), ("outer+inner:3", "outer+inner"), ("merge", "merge"),
        ("job.123e4567-e89b-12d3-a456-426614174000", "job"), ("scan_0.25_1.5", "scan"),
        ("12", "numbered nodes"),
    ],
)  # fmt: skip
def test_a_node_loses_its_varying_parts(node, kind):
    assert kinds.kind_of(Record("1.0", node=node)).name == kind


def test_the_way_to_group_can_be_chosen():
    job = Record(
        "5.1", node="a_1", batch="b+5", executable="/bin/python3", arguments="-u /x/c.py 1"
    )
    names = [kinds.kind_of(job, by).name for by in kinds.WAYS]
    assert names == ["a", "a", "b+5", "python3 c.py", "cluster 5"]


def test_executables_of_one_name_are_told_apart_but_not_by_a_runs_number():
    paths = ("/a/run_1/go.sh", "/a/run_2/go.sh", "/b/go.sh", "/b/other")
    found = groups.of(Record("1.0", executable=path) for path in paths)
    assert {g.name: g.jobs for g in found} == {"/a/run/go.sh": 2, "/b/go.sh": 1, "other": 1}


def finished(peak_mib, count=1):
    return [stories.finished(8192, peak_mib, 3600)] * count


def tries(*records):
    [group] = groups.of(itertools.chain(*records))
    return [group.recommended_request_mib, *group.recommended_retry_mib]


def test_one_outlier_raises_only_the_retries():
    [group] = groups.of(finished(900, 9999) + finished(30_000))
    assert (group.recommended_request_mib, group.recommended_retry_mib) == (1024, [30720, 36352])
    assert group.saved_gib_hours == 10_000 * (8 - 1) - 30
    assert group.submit_lines == [
        "request_memory = 1024 MB",
        "retry_request_memory = 30720 MB, 36352 MB",
    ]


def test_few_jobs_are_said_to_be_few():
    [group] = groups.of(finished(900, 8) + finished(3000))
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
    [group] = groups.of([record(execute(1024), end(0, 1024, 1024))] * 20)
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


def test_an_owners_countless_kinds_are_not_all_kept():
    tally = groups.Groups(most_kinds=3)
    for a, b in itertools.product("abcdefgh", repeat=2):
        tally.add(stories.finished(2048, 900, 3600, batch=a + b, executable=a))
    found = tally.worst_first()
    assert (len(found), sum(group.requested_gib_hours for group in found)) == (7, 128)
    assert (found[0].name, found[0].recommended_request_mib) == ("(other kinds)", None)


@pytest.mark.parametrize(
    ("holds", "code", "subcode", "usage", "request_mib", "is_released"),
    [
        ("", 0, 0, 0, 128, False),
        ("JobOutOfResources = 1", 34, 0, 9, 256, True),
        ("JobOutOfResources = 1", 34, 104, 9, 256, False),
        ("JobOutOfResources = 1; StartdHeldJob = 1", 21, 102, 9, 512, True),
        ("SystemPolicy = 1", 26, 0, 200, 256, True),
        ("SystemPolicy = 1", 26, 0, 9, 256, False),
        ("TransferOutputError = 1", 12, 2, 200, 128, False),
        ("SystemPolicy = 3", 26, 0, 200, 512, True),
        ("StartdHeldJob = 10", 21, 102, 900, 512, False),
    ],
)
def test_the_older_form_retries_only_for_memory(
    holds, code, subcode, usage, request_mib, is_released
):
    lines = "; ".join(submitfile.lines_for_older_pools([128, 256, 512])).lstrip("+")
    job = classad2.ClassAd(
        f"[{lines}; HoldReasonCode = {code}; HoldReasonSubCode = {subcode}; MemoryUsage = {usage};"
        f"MemoryProvisioned = 128; {f'NumHoldsByReason = [{holds}]' * bool(holds)}]"
    )
    assert (job.eval("request_memory"), job.eval("periodic_release")) == (request_mib, is_released)
    job["MemoryProvisioned"] = 512
    assert job.eval("periodic_release") is False


def test_the_advice_scores_near_tovars_rule_with_fewer_retries():
    if not scoring.TRACES.exists():
        pytest.skip("other people's traces are not part of the project")
    ours, theirs = (scoring.score(r, scoring.recorded()) for r in (scoring.ours, scoring.tovar))
    assert ours[0] <= 1.02 * theirs[0] and ours[1] <= theirs[1] / 2
