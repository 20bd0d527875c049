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
SMALL = JOB._replace(held_kib=50 << 10)
STATIC = JOB._replace(slot="slot1")
KNOWN = Listing(Layout([Slot("slot1", 8192), Slot("slot1_1", 512, True)], Slots(8192)), {"j"})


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
        (tick(7400, (JOB,), KNOWN), 1, True),
        (tick(7400, (JOB,), KNOWN), 2, False),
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
        (tick(3700), 2, math.inf),  # another startd may have come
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
        (tick(7850, (SMALL,), LISTED._replace(asked_s=0)), 29, False),
        (tick(7850, (SMALL,), LISTED._replace(asked_s=0)), 30, True),
        (tick(7400, (JOB,), LISTED._replace(asked_s=0)), 0, True),  # it may be over its request
        (tick(7400, (STATIC,), LISTED._replace(asked_s=0)), 29, False),  # its slot's size is known
        (tick(7400, (STATIC,), LISTED._replace(asked_s=0)), 30, True),  # but not its name
        (tick(3700, (STATIC,), LISTED._replace(asked_s=0)), 2, True),
        (tick(3700, (JOB,)), 0, True),
        (tick(3700, (JOB,), LISTED._replace(job_keys=frozenset("j"))), 0, False),
    ],
)
def test_the_startd_is_asked_at_once_only_for_what_the_verdict_needs(first, now_s, asks):
    assert plan(first, now_s).ask_startd is asks


@pytest.mark.parametrize(
    ("first", "now_s", "below"),
    [(tick(7900), 1, 0.15 * 8192), (tick(900), 1, 450), (tick(100), 60, math.inf)],
)
def test_the_largest_outsider_is_looked_up_as_the_node_nears_starvation(first, now_s, below):
    assert plan(first, now_s).name_below_mib == below


def test_a_new_hook_keeps_quiet_until_it_knows_the_requests_and_needs_no_scan_for_them():
    state, before = decide(State(), tick(3700, (JOB,)), Settings())
    answered = tick(3690, listing=LISTED._replace(job_keys=frozenset("j")))._replace(scan=None)
    _, after = decide(state, answered, Settings())
    assert not before.print_now and after.print_now
    assert after.verdict.usable_mib == 3700 + 128 - 256


def usable_after(*ticks):
    state, found = State(), []
    for second, each in enumerate(ticks):
        state, decision = decide(state, each._replace(now_s=second), Settings())
        found.append(decision.verdict.usable_mib)
    return found


def test_a_fall_is_the_outsides_until_a_scan_shows_that_a_job_took_it():
    first, grown = tick(3700, (SMALL,), KNOWN), tick(3250, (JOB,), KNOWN)
    unscanned = [tick(mib, listing=KNOWN)._replace(scan=None) for mib in (3690, 3250, 3600)]
    assert usable_after(first, *unscanned, grown) == [3494, 3494, 3044, 3044, 3494]


def test_a_healthy_node_closes_on_a_fall_that_it_cannot_scan():
    fallen = tick(1200, listing=KNOWN)._replace(scan=None)
    assert usable_after(tick(7400, (JOB,), KNOWN), fallen) == [None, 1200 + 500 - 256]


def test_memory_that_an_ended_job_should_have_freed_is_missed():
    ended = tick(3700, listing=KNOWN)._replace(scan=None, ended={"j"})
    assert plan(tick(3700, (JOB,), KNOWN), 1).watched_keys == {"j"}
    assert usable_after(tick(3700, (JOB,), KNOWN), ended, tick(3700)) == [3944, 3444, 3444]


def test_pages_that_a_job_has_released_are_not_awaited_until_a_late_scan():
    shrunk = tick(3700, (SMALL,), KNOWN)
    later = [shrunk._replace(scan=None)] * 4
    assert usable_after(tick(3700, (JOB,), KNOWN), shrunk, *later) == [3944] * 5 + [3494]


@pytest.mark.parametrize("cpu_s", [0.001, 0.1, 0.5])
def test_a_slow_scan_shortens_the_wait(cpu_s):
    assert plan(tick(7400, (JOB,), KNOWN, cpu_s), 0).wait_s + cpu_s <= 0.8


def test_a_live_hook_speaks_before_its_verdict_would_lapse():
    state, spoke = State(), []
    for second in range(0, 2000, 4):
        state, decision = decide(state, tick(100, now_s=second), Settings(stale_s=3600))
        spoke += [second] * decision.print_now
    assert max(b - a for a, b in zip(spoke, [*spoke[1:], 2000])) < Settings().hold_s / 2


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
