"""How a run's ending is judged, and what one job is advised."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condor_memwatch.jobs import advice, report
from jobs.stories import (
    OVER_SLOT,
    end,
    evict,
    execute,
    grow,
    hold,
    hold_for_memory,
    measure,
    record,
    release,
    remove,
)

OVER, UNCLEAR = "over-request", "unclear"
KILL = "Job has gone over cgroup memory limit of 1024 megabytes. Last measured usage: {} megabytes."
OLD_KILL = "Job has gone over memory limit of 1024 megabytes. Peak usage: 1024 megabytes."
BY_POLICY = "The job attribute PeriodicRemove expression 'MemoryUsage > 9' evaluated to TRUE"
STOPPED = [execute(1024), grow(300), hold(34, 102), release()]
STORIES = {
    "success": ([execute(4096), measure(900 << 10, 900 << 10), end(900, 4000, 4096)], None, 1152),
    "only a closing figure": ([execute(4096), end(900, 4000, 4096)], None, 4000),
    "that, above its request": ([execute(), end(900, 500, 512)], None, 1152),
    "a short run, request unknown": ([execute(), grow(30), end()], None, None),
    "running, request unknown": ([execute(), grow(30)], None, None),
    "never sampled": ([execute(4096), end(0, 4000, 4096)], None, None),
    "a blank usage": ([execute(), end("", 4000, 4096)], None, None),
    "failure": ([execute(), end(30, 4000, 4096, code=1)], None, 4000),
    "failure near its request": ([execute(), end(3900, 4000, 4096, signal=6)], None, 4736),
    "failure, request unknown": ([execute(), grow(30), end(code=1)], None, None),
    "running": ([execute(4096), grow(30)], None, 4096),
    "a static slot is no request": ([execute(64000, "slot3"), grow(30), evict()], None, None),
    "removed": ([execute(4096), grow(30), remove()], None, 4096),
    "killed at its limit": ([execute(), end(1000, 1000, 1024, signal=9)], OVER, 2048),
    "killed far below it": ([execute(), end(100, 1000, 1024, signal=9)], UNCLEAR, 1000),
    "the kernel's limit": ([execute(1024), grow(1000), hold(34)], OVER, 2048),
    "a spike, or the node": ([execute(), hold(34, 102, KILL.format(30))], UNCLEAR, 2048),
    "the limit as its usage": ([execute(), hold(34, 102, KILL.format(1024))], UNCLEAR, 2048),
    "a peak at the limit": ([execute(), hold(34, 0, OLD_KILL)], OVER, 2048),
    "out of disk": ([execute(1024), grow(1000), hold(34, 104)], None, 1280),
    "out of disk, no subcode": ([execute(1024), grow(9), hold(34, 0, "no disk left")], None, 1024),
    "a site's policy": ([execute(1024), grow(1500), hold(26, 0, "zu groß")], OVER, 3072),
    "a site's other policy": ([execute(1024), grow(9), hold(26, 0, "wasting memory")], None, 1024),
    "a user's words": ([execute(1024), grow(9), hold(1, 0, "out of memory")], None, 1024),
    "a missing file": ([execute(1024), grow(1500), hold(12, 2, "memory.txt")], None, 1920),
    "removed by policy": ([execute(1024), grow(1500), remove(BY_POLICY)], OVER, 3072),
    "evicted for a retry": (
        [execute(1024), evict(reason=OVER_SLOT, codes=" Code 21 Subcode 102")],
        OVER,
        2048,
    ),
    "removed while held": ([*STOPPED[:3], remove()], UNCLEAR, 2048),
    "released as it was": ([*STOPPED, execute(1024)], UNCLEAR, 2048),
    "released with more": ([*STOPPED, execute(8192)], UNCLEAR, 8192),
    "then failed with less": ([*STOPPED, execute(512), end(9, 512, 512, code=1)], UNCLEAR, 2048),
    "then finished": ([*STOPPED, execute(8192), end(300, 8192, 8192)], UNCLEAR, 1280),
    "then finished as it was": ([*STOPPED, execute(1024), end(300, 1024, 1024)], UNCLEAR, 1024),
    "then finished unsampled": ([execute(1024), hold(34), execute(2048), end()], UNCLEAR, 2048),
    "removed once finished": ([execute(), end(900, 500, 512), remove()], None, 1152),
}


@pytest.mark.parametrize("story", STORIES)
def test_stories(story):
    events, trouble, advised = STORIES[story]
    found = report.usage_of(record(*events))
    assert (found.memory_trouble, found.recommended_request_mib) == (trouble, advised)


def test_each_run_has_its_own_figures():
    first = [execute(1024), grow(1100), evict(1100, 1000, 1024), hold_for_memory(), release()]
    found = report.usage_of(record(*first, execute(2048), evict(), execute(), end("", 3000, 3072)))
    assert [tuple(run.values()) for run in found.runs] == [
        (1000, 1024, 1100, 120, "held", OVER),
        (2048, 2048, None, 60, "evicted", None),
        (3000, 3072, None, 60, "succeeded", None),
    ]
    assert (found.request_memory_mib, found.exit_code, found.held_commands) == (3000, 0, [])


def test_a_parallel_job_is_said_to_be_measured_on_one_node():
    found = report.usage_of(record((14, "Node 0 executing on host: <127.0.0.1:1>\n"), execute()))
    assert "only its first node" in found.note


SLOTS = st.integers(1, 64).map(lambda steps: 128 * steps)
ENDINGS = st.sampled_from([[hold(34)], [hold_for_memory()], [evict()], [hold(1)], [remove()], []])


@given(
    st.lists(st.tuples(SLOTS, st.integers(0, 9000), ENDINGS), min_size=1, max_size=4),
    st.sampled_from([None, 0, 1, 137]),
)
def test_advice_is_never_below_a_limit_that_stopped_the_job_or_a_failed_request(runs, code):
    events = [e for slot, peak, ending in runs for e in (execute(slot), grow(peak), *ending)]
    if code is not None:
        events += [execute(runs[-1][0]), end(code=code)]
    advised = advice.for_job(record(*events)).request_mib
    limits = [slot for slot, _, ending in runs if ending in ([hold(34)], [hold_for_memory()])]
    peak = max(peak for _, peak, _ in runs)
    if not (limits or peak):
        assert advised is None
    else:
        assert advised >= max([peak, *limits]) and (code == 0 or advised >= runs[-1][0])
