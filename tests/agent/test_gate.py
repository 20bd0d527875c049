import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import world
from agent.world import reading as node
from condor_memwatch.agent import accounting
from condor_memwatch.agent.accounting import Accountant, Job
from condor_memwatch.agent.gate import Gate
from condor_memwatch.agent.peers import Peers
from condor_memwatch.agent.sample import Sample
from condor_memwatch.agent.settings import Settings
from condor_memwatch.agent.startd import Offer
from condor_memwatch.linux.kills import Kills
from condor_memwatch.linux.node import Memory

RAM = 8192
SLOTS = Offer(RAM)


def job(mib, request=None):
    return Job("j", "slot1_1", mib, request)


def verdicts(readings, jobs=(), slots=SLOTS, step_s=1, peers=None, kills=()):
    gate, listed = Gate(Settings()), slots and world.slots()._replace(offer=slots)
    return [
        gate.update(
            Sample(
                n * step_s,
                0,
                each,
                kills=dict(kills).get(n, Kills()),
                accounts=accounting.count(each, jobs, peers),
                slots=listed,
            )
        )
        for n, each in enumerate(readings)
    ]


def admits(verdict):
    return -1 if verdict.is_starved else 1e9 if verdict.usable_mib is None else verdict.usable_mib


@pytest.mark.parametrize(
    ("reading", "slots", "usable"),
    [
        (node(3700), SLOTS, 3444),
        (node(RAM - 512), SLOTS, None),
        (node(RAM - 513), SLOTS, RAM - 513 - 256),
        (node(97_000, ram=100_000), Offer(100_000), None),
        (node(96_999, ram=100_000), Offer(100_000), 96_743),
        (node(RAM - 2512), Offer(RAM - 2000), None),  # RESERVED_MEMORY
        (node(3700), Offer(2 * RAM, 2 * RAM), 6888),
        (node(RAM - 512), Offer(2 * RAM, 2 * RAM), None),
        (node(1900, ram=2000), Offer(64_000), 1644),  # a pilot that detected the host's RAM
        (
            node(RAM - 512),
            Offer(RAM * 3 // 2, share_of_detected=1.5),
            None,
        ),  # a negative RESERVED_MEMORY
        (node(3700), Offer(RAM * 3 // 2, share_of_detected=1.5), 3444 * 3 // 2),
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
        (0, 3700, 3444),
        (1000, 2700, 3444),
        (1500, 2200, 3444 - (1500 - 1024)),
        (3200, 2900, 2900 + 1024 - 256),  # shared pages, not told apart
    ],
)
def test_a_job_is_credited_up_to_its_request(held, available, usable):
    assert verdicts([node(available)], [job(held, 1024)])[0].usable_mib == usable


def test_a_node_full_of_its_own_jobs_is_healthy():
    assert verdicts([node(900)], [job(7000, 7000)]) == [(False, "", None)]


def test_memory_beyond_a_request_counts_against_the_allowance():
    assert verdicts([node(5440)], [job(2500, 128)])[0].usable_mib == 5440 + 128 - 256
    assert verdicts([node(7940 - 1200)], [job(1200, 1024)])[0].usable_mib is None


def test_what_a_job_uses_does_not_depend_on_its_request():
    assert accounting.count(node(5000), [job(2000, 1024)]).jobs_mib == 2000


@pytest.mark.parametrize(
    ("reading", "peers", "usable"),
    [
        (node(3700), Peers(4096, 0), 3444 // 2),
        (node(7900), Peers(4096, 0), None),
        (node(3900), Peers(4096, 4000), None),
        (node(6000), Peers(1024, 0), None),
        (node(7900), Peers(RAM, 0), None),
        (node(3700, ram=4096, host=Memory(RAM, 3700, 0)), Peers(4096, 0), 3444 // 2),
        (node(3700, ram=4096, host=Memory(64_000, 60_000, 0)), Peers(4096, 0), None),
        (node(3000, ram=4096, host=Memory(64_000, 60_000, 0)), Peers(4096, 0, True), 2744 // 2),
    ],
)
def test_startds_share_a_host_or_a_limit_that_is_short_for_them_together(reading, peers, usable):
    assert verdicts([reading], slots=Offer(4096), peers=peers)[0].usable_mib == usable


@given(st.lists(st.integers(1, RAM), min_size=2, max_size=5), st.integers(256, RAM - 513))
def test_startds_together_promise_no_more_than_a_short_host_has(sizes, available):
    def limit(size):
        [verdict] = verdicts(
            [node(available)], slots=Offer(size), peers=Peers(sum(sizes) - size, 0)
        )
        return min(verdict.limit_mib(size), size)

    assert sum(map(limit, sizes)) <= available + 512


def scans(*each):
    accountant = Accountant()
    for jobs, peers in each:
        accountant.note_scan(accounting.count(node(3900), jobs, peers), jobs, 0)
        yield accountant.accounts


def test_an_exiting_jobs_pages_are_awaited_for_one_scan_only():
    found = scans(([job(4000)], None), ([], None), ([], None))
    assert [accounts.outside_mib for accounts in found] == [292, 292, 4292]


def test_so_are_those_of_another_startds_job():
    found = scans(*(([], Peers(4096, used_mib)) for used_mib in (4000, 0, 0)))
    assert [accounts.shared.for_requests_mib for accounts in found] == [7900, 7900, 3900]


@pytest.mark.parametrize("stalled_s", [0, 100])
def test_the_kill_that_ends_a_shortage_is_seen_and_starves_the_node_in_full(stalled_s):
    made_up = world.World(8192, reopen_s=1).leave(100).run(3).kill("1.0").leave(7000)
    made_up.scan_takes_s = stalled_s
    made_up.run(0.01).scan_takes_s = 0
    assert "the kernel killed" in made_up.run(50).verdict.reason


def test_it_closes_at_once_and_reopens_slowly():
    found = verdicts([node(7900), node(255), *[node(7900)] * 30])
    assert [verdict.is_starved for verdict in found] == [False] + [True] * 21 + [False] * 10
    assert found[-1].usable_mib is None


def test_a_small_recovery_is_believed_in_the_end():
    found = verdicts([node(RAM - 520), *[node(RAM - 500)] * 40], step_s=10)
    assert found[20].usable_mib is not None and found[-1].usable_mib is None


@pytest.mark.parametrize(
    ("ram", "available", "reclaims", "kills", "starved"),
    [
        (RAM, 900, 0, Kills(of_shortage=1), True),
        (RAM, 5000, 0, Kills(of_shortage=1), False),
        (RAM, 5000, 0, Kills(of_shortage=1, victims={"j"}), True),
        (RAM, 400, 1, Kills(), False),
        (RAM, 400, 1, Kills(unexplained=1), True),
        (RAM, 400, 0, Kills(unexplained=1), False),
        (RAM, 900, 1, Kills(unexplained=1), False),
        (1 << 18, 20 << 10, 1, Kills(unexplained=1), False),
        (1 << 20, 20 << 10, 1, Kills(unexplained=1), False),
        (1 << 20, 1500, 1, Kills(unexplained=1), True),
    ],
)
def test_only_a_node_wide_kill_starves(ram, available, reclaims, kills, starved):
    before, after = node(available, ram, reclaims=4), node(ram - 900, ram, reclaims=4 + reclaims)
    found = verdicts([before, *[after] * 70], kills={1: kills})
    assert [found[n].is_starved for n in (0, 1, 59)] == [False, starved, starved]
    assert not found[-1].is_starved


@pytest.mark.parametrize("blind", [node(None), node(10, memory=None)])
def test_without_a_figure_the_last_verdict_holds_for_ten_minutes(blind):
    found = verdicts([node(100), *[blind] * 7], step_s=100)
    assert [verdict.is_starved for verdict in found] == [True] * 7 + [None]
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
    assert changes([verdict.is_starved for verdict in found]) <= 1
    allowed = [admits(verdict) for verdict in found]
    assert allowed == sorted(allowed, reverse=True)


@given(st.sampled_from([256, RAM - 512]), st.integers(1, 3000), st.integers(1, 19))
def test_swings_of_any_size_never_reopen_while_they_are_quick(threshold, swing, seconds):
    cycle = [node(threshold - 1), *[node(min(threshold + swing, RAM))] * seconds]
    assert changes([admits(verdict) for verdict in verdicts(cycle * 40)]) == 0


@given(st.lists(st.floats(15.1, 24.9), min_size=2, max_size=280))
def test_pressure_that_hovers_closes_once(percents):
    found = verdicts([node(900, pressure_full_percent=percent) for percent in percents])
    assert changes([verdict.is_starved for verdict in found]) <= 1


@given(
    st.lists(st.integers(0, RAM - 1000), max_size=40),
    st.lists(st.integers(0, RAM - 1000), min_size=2, max_size=2),
    st.sampled_from([SLOTS, Offer(6000), Offer(2 * RAM, 2 * RAM)]),
    st.sampled_from([0.0, 50.0]),
    st.integers(0, 1000),
)
def test_more_outside_use_never_admits_more(history, pair, slots, pressure, held):
    def after(available):
        readings = [node(mib, pressure_full_percent=pressure) for mib in (*history, available)]
        return admits(verdicts(readings, [job(held, 512)], slots, step_s=11)[-1])

    assert after(min(pair)) <= after(max(pair))
