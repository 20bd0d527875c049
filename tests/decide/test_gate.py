import pytest
from hypothesis import given
from hypothesis import strategies as st

from condor_memwatch.decide import census, gate
from condor_memwatch.decide.gate import Slots
from condor_memwatch.sense.jobs import JobReading
from condor_memwatch.sense.node import Host, NodeReading
from condor_memwatch.sense.peers import Peers
from condor_memwatch.settings import Settings

RAM = 8192
SLOTS = Slots(RAM)


def node(available, ram=RAM, **more):
    return NodeReading(ram, available, None if available is None else ram - available, **more)


def job(mib, surely=None, key="j"):
    return JobReading(key, "slot1_1", mib * 1024, (mib if surely is None else surely) * 1024)


def verdicts(readings, jobs=(), requests=(), slots=SLOTS, step_s=1):
    state, found = gate.State(), []
    for tick, reading in enumerate(readings):
        counted = census.take(reading, jobs, dict(requests))
        state = gate.step(state, reading, counted, slots, Settings(), tick * step_s)
        found.append(state.verdict)
    return found


def admits(verdict):
    return -1 if verdict.starved else 1e9 if verdict.usable_mib is None else verdict.usable_mib


@pytest.mark.parametrize(
    ("reading", "slots", "usable"),
    [
        (node(3700), SLOTS, 3444),
        (node(RAM - 512), SLOTS, None),
        (node(RAM - 513), SLOTS, RAM - 513 - 256),
        (node(97_000, ram=100_000), Slots(100_000), None),
        (node(96_999, ram=100_000), Slots(100_000), 96_743),
        (node(RAM - 2512), Slots(RAM - 2000), None),  # RESERVED_MEMORY
        (node(3700), Slots(2 * RAM, 2 * RAM), 6888),
        (node(RAM - 512), Slots(2 * RAM, 2 * RAM), None),
        (node(1900, ram=2000), Slots(64_000), 1644),  # a pilot that detected the host's RAM
        (node(RAM - 512), Slots(RAM * 3 // 2, stretch=1.5), None),  # a negative RESERVED_MEMORY
        (node(3700), Slots(RAM * 3 // 2, stretch=1.5), 3444 * 3 // 2),
        (node(RAM - 768, cache_floor_mib=256), SLOTS, None),  # the floor of a ZFS ARC
        (node(RAM - 769, cache_floor_mib=4000), SLOTS, RAM - 769 - 256),
        (node(3700), None, None),
    ],
)
def test_the_sum(reading, slots, usable):
    assert verdicts([reading], slots=slots) == [(False, "", usable)]


@pytest.mark.parametrize(
    ("held", "available", "usable"),
    [
        (job(0), 3700, 3444),
        (job(1000), 2700, 3444),
        (job(1500), 2200, 3444 - (1500 - 1024)),
        (job(3200, surely=800), 2900, 2900 + 1024 - 256),  # shared pages, not told apart
    ],
)
def test_a_job_is_credited_up_to_its_request(held, available, usable):
    assert verdicts([node(available)], [held], {"j": 1024})[0].usable_mib == usable


def test_a_node_full_of_its_own_jobs_is_healthy():
    assert verdicts([node(900)], [job(7000)], {"j": 7000}) == [(False, "", None)]


def test_memory_beyond_a_request_counts_against_the_allowance():
    assert verdicts([node(5440)], [job(2500)], {"j": 128})[0].usable_mib == 5440 + 128 - 256
    assert verdicts([node(7940 - 1200)], [job(1200)], {"j": 1024})[0].usable_mib is None


def test_what_a_job_holds_does_not_depend_on_its_request():
    assert census.take(node(5000), [job(2000, surely=500)], {"j": 1024}).held_mib == {"j": 2000}


@pytest.mark.parametrize(
    ("reading", "peers", "usable"),
    [
        (node(3700), Peers(4096, 0), 3444 // 2),
        (node(7900), Peers(4096, 0), None),
        (node(3900), Peers(4096, 4000), None),
        (node(6000), Peers(1024, 0), None),
        (node(7900), Peers(RAM, 0), None),
        (node(3700, ram=4096, host=Host(RAM, 3700)), Peers(4096, 0), 3444 // 2),
        (node(3700, ram=4096, host=Host(64_000, 60_000)), Peers(4096, 0), None),
        (node(3000, ram=4096, host=Host(64_000, 60_000)), Peers(4096, 0, True), 2744 // 2),
    ],
)
def test_startds_share_a_host_or_a_limit_that_is_short_for_them_together(reading, peers, usable):
    counted = census.take(reading, [], {}, peers=peers)
    state = gate.step(gate.State(), reading, counted, Slots(4096), Settings(), 0)
    assert state.verdict.usable_mib == usable


@given(st.lists(st.integers(1, RAM), min_size=2, max_size=5), st.integers(256, RAM - 513))
def test_startds_together_promise_no_more_than_a_short_host_has(sizes, available):
    def limit(size):
        counted = census.take(node(available), [], {}, peers=Peers(sum(sizes) - size, 0))
        state = gate.step(gate.State(), node(available), counted, Slots(size), Settings(), 0)
        return min(gate.limit_mib(state.verdict, size), size)

    assert sum(map(limit, sizes)) <= available + 512


def test_an_exiting_jobs_pages_are_awaited_for_one_census_only():
    running = census.take(node(3900), [job(4000)], {})
    exiting = census.take(node(3900), [], {}, running)
    assert exiting.outside_mib == running.outside_mib == 292
    assert census.take(node(3900), [], {}, exiting).outside_mib == 4292


def test_so_are_those_of_another_startds_job():
    running = census.take(node(3900), [], {}, peers=Peers(4096, 4000))
    exiting = census.take(node(3900), [], {}, running, Peers(4096, 0))
    assert exiting.shared.for_requests_mib == 7900
    assert census.take(node(3900), [], {}, exiting, Peers(4096, 0)).shared.for_requests_mib == 3900


def test_it_closes_at_once_and_reopens_slowly():
    found = verdicts([node(7900), node(255), *[node(7900)] * 30])
    assert [verdict.starved for verdict in found] == [False] + [True] * 21 + [False] * 10
    assert found[-1].usable_mib is None


def test_a_small_recovery_is_believed_in_the_end():
    found = verdicts([node(RAM - 520), *[node(RAM - 500)] * 40], step_s=10)
    assert found[20].usable_mib is not None and found[-1].usable_mib is None


@pytest.mark.parametrize(
    ("available", "stalls", "starved"), [(900, 5, True), (900, 4, False), (5000, 5, False)]
)
def test_only_a_node_wide_kill_starves(available, stalls, starved):
    before, after = node(available, oom_kills=7, stalls=4), node(5000, oom_kills=8, stalls=stalls)
    found = verdicts([before, *[after] * 70])
    assert (found[0].starved, found[1].starved, found[59].starved) == (False, starved, starved)
    assert not found[-1].starved


@pytest.mark.parametrize("blind", [node(None), node(10, may_have_more=True)])
def test_without_a_figure_the_last_verdict_holds_for_ten_minutes(blind):
    found = verdicts([node(100), *[blind] * 7], step_s=100)
    assert [verdict.starved for verdict in found] == [True] * 7 + [None]
    assert verdicts([blind]) == [(None, "", None)]


def changes(values):
    return sum(a != b for a, b in zip(values, values[1:]))


@given(
    st.sampled_from([256, round(0.15 * RAM), RAM - 512, 256 + 1024, 256 + 3072]),
    st.lists(st.integers(-60, 60), min_size=2, max_size=280),
    st.sampled_from([0.0, 50.0]),
)
def test_memory_that_hovers_at_any_threshold_closes_once_and_stays(threshold, noise, pressure):
    found = verdicts([node(threshold + n, pressure_full_percent=pressure) for n in noise])
    assert changes([verdict.starved for verdict in found]) <= 1
    allowed = [admits(verdict) for verdict in found]
    assert allowed == sorted(allowed, reverse=True)


@given(st.sampled_from([256, RAM - 512]), st.integers(1, 3000), st.integers(1, 19))
def test_swings_of_any_size_never_reopen_while_they_are_quick(threshold, swing, seconds):
    cycle = [node(threshold - 1), *[node(min(threshold + swing, RAM))] * seconds]
    assert changes([admits(verdict) for verdict in verdicts(cycle * 40)]) == 0


@given(st.lists(st.floats(15.1, 24.9), min_size=2, max_size=280))
def test_pressure_that_hovers_closes_once(percents):
    found = verdicts([node(900, pressure_full_percent=percent) for percent in percents])
    assert changes([verdict.starved for verdict in found]) <= 1


@given(
    st.lists(st.integers(0, RAM - 1000), max_size=40),
    st.lists(st.integers(0, RAM - 1000), min_size=2, max_size=2),
    st.sampled_from([SLOTS, Slots(6000), Slots(2 * RAM, 2 * RAM)]),
    st.sampled_from([0.0, 50.0]),
    st.integers(0, 1000),
)
def test_more_outside_use_never_admits_more(history, pair, slots, pressure, held):
    def after(available):
        readings = [node(mib, pressure_full_percent=pressure) for mib in (*history, available)]
        return admits(verdicts(readings, [job(held)], {"j": 512}, slots, step_s=11)[-1])

    assert after(min(pair)) <= after(max(pair))
