import math

import pytest

from condor_memwatch.decide import schedule
from condor_memwatch.decide.decision import decide
from condor_memwatch.decide.gate import Slots
from condor_memwatch.decide.state import State
from condor_memwatch.decide.tick import Layout, Listing, Scan, Slot, Tick
from condor_memwatch.sense.jobs import JobReading
from condor_memwatch.sense.kernel import Fault
from condor_memwatch.sense.node import NodeReading
from condor_memwatch.settings import Settings

LISTED = Listing(Layout([Slot("slot1", 8192), Slot("slot1_1", 128, True)], Slots(8192)))
JOB = JobReading("j", "slot1_1", 500 << 10, 500 << 10, pids=(21,))


def tick(available, jobs=(), listing=LISTED, cpu_s=0.001, now_s=0, **more):
    node = NodeReading(8192, available, 8192 - available, **more)
    return Tick(now_s, now_s, node, available << 10, True, Scan(jobs, 0, cpu_s), (), listing)


def plan(first, now_s):
    return schedule.plan(decide(State(), first, Settings())[0], Settings(), now_s)


@pytest.mark.parametrize(
    ("first", "now_s", "rests"),
    [
        (tick(7900), 3, True),
        (tick(7900), 4, False),
        (tick(7400, (JOB,)), 1, True),
        (tick(7400, (JOB,)), 2, False),
        (tick(1000), 1, False),
        (tick(7900, cgroup_path="/pilot"), 1, False),
        (tick(7900, faults=(Fault("/proc/vmstat"),)), 1, False),
        (tick(7900, faults=(Fault("/proc/pressure", "none", is_absence=True),)), 1, True),
        (tick(7900, listing=Listing(is_pending=True)), 1, False),
    ],
)
def test_when_it_may_rest(first, now_s, rests):
    assert (now_s < plan(first, 0).rest_until_s) is rests


@pytest.mark.parametrize(
    ("first", "now_s", "below"),
    [
        (tick(7900), 29, 8192 - 512),
        (tick(7900), 30, math.inf),
        (tick(7400, (JOB,)), 1, 8192 - 512 - 500),
        (tick(7400, (JOB,)), 2, math.inf),
        (tick(3700), 1, 3700 - 16),
        (tick(3700, cpu_s=2), 1, -math.inf),
    ],
)
def test_jobs_are_scanned_in_turn_and_on_a_fall_that_could_change_the_verdict(first, now_s, below):
    assert plan(first, now_s).scan_below_mib == below


@pytest.mark.parametrize(
    ("first", "now_s", "asks"),
    [
        (tick(7900, listing=Listing()), 0, True),
        (tick(7900, listing=Listing(is_pending=True)), 99, False),
        (tick(7900, listing=Listing(failure="x", failures=3, asked_s=0)), 7, False),
        (tick(7900, listing=Listing(failure="x", failures=3, asked_s=0)), 8, True),
        (tick(7900, listing=Listing(failure="x", failures=5000, asked_s=0)), 60, True),
        (tick(7400, (JOB,)), 0, False),
        (tick(3700, (JOB,)), 0, True),
        (tick(3700, (JOB,), LISTED._replace(job_keys=frozenset("j"))), 0, False),
    ],
)
def test_the_startd_is_asked_only_for_what_the_verdict_needs(first, now_s, asks):
    assert plan(first, now_s).ask_startd is asks


@pytest.mark.parametrize(
    ("first", "now_s", "below"),
    [(tick(7900), 1, 0.15 * 8192), (tick(900), 1, 450), (tick(100), 60, math.inf)],
)
def test_the_largest_outsider_is_looked_up_as_the_node_nears_starvation(first, now_s, below):
    assert plan(first, now_s).name_below_mib == below


def test_a_new_hook_keeps_quiet_until_it_knows_the_requests_and_needs_no_scan_for_them():
    state, before = decide(State(), tick(3700, (JOB,)), Settings())
    answered = tick(3600, listing=LISTED._replace(job_keys=frozenset("j")))._replace(scan=None)
    _, after = decide(state, answered, Settings())
    assert not before.print_now and after.print_now
    assert after.verdict.usable_mib == 3700 + 128 - 256


@pytest.mark.parametrize(
    ("first", "speaks"),
    [
        (tick(3700, listing=Listing(is_pending=True)), False),
        (tick(100, listing=Listing(is_pending=True)), True),
        (tick(3700, listing=Listing(failure="denied", failures=1)), True),
    ],
)
def test_without_the_slots_a_new_hook_tells_only_of_starvation_or_failure(first, speaks):
    assert decide(State(), first, Settings())[1].print_now is speaks
