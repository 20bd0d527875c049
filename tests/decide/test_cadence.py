import pytest

from condor_memwatch.decide import cadence
from condor_memwatch.decide.budget import CORE_SHARE, Budget
from condor_memwatch.decide.cadence import News, Told

CALM = News(False, 6000, None)


def told_at(stream, clock=lambda second: second):
    told, prints, pushes = Told(), [], []
    for second, news in enumerate(stream):
        print_now, push_now, told = cadence.decide(told, news, second, clock(second), stale_s=30)
        prints += [second] * print_now
        pushes += [second] * push_now
    return prints, pushes


def test_heartbeats_are_printed_and_never_pushed():
    assert told_at([CALM] * 35) == ([0, 10, 20, 30], [0])


def test_a_change_of_verdict_is_pushed_at_once():
    stream = [CALM, News(False, 6000, 5744), News(True, 100, 0), News(None, None, None)]
    assert told_at(stream)[1] == [0, 1, 2, 3]


def test_other_large_changes_are_pushed_once_a_minute():
    stream = [News(False, 6000 - 20 * second, None) for second in range(200)]
    pushes = told_at(stream)[1][1:]
    assert len(pushes) >= 2 and all(b - a >= 60 for a, b in zip(pushes, pushes[1:]))


def test_a_dip_that_a_slot_update_may_have_carried_is_corrected():
    dip, low = News(False, 1000, None), News(False, 3000, None)
    assert told_at([CALM, low, *[dip] * 5, *[low] * 200])[1] == [0, 1, 61]


def test_the_push_for_a_jobs_exit_is_repeated_once_its_claim_has_gone():
    running = CALM._replace(job_keys=frozenset("a"))
    assert told_at([running, *[CALM] * 200])[1] == [0, 1, 61]


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_of_the_clock_is_answered_at_once(step_s):
    prints, pushes = told_at([CALM] * 9, lambda second: second + step_s * (second >= 4))
    assert prints == pushes == [0, 4]


@pytest.mark.parametrize("cost_s", [0.0001, 0.05, 2])
def test_reading_jobs_stays_within_its_share_even_when_always_hurried(cost_s):
    budget, spent_s = Budget(), 0
    for now_s in range(100_000):
        if now_s >= budget.due_s or budget.may_hurry(now_s):
            budget, spent_s = budget.after(cost_s, now_s, 2, 2000), spent_s + cost_s
    assert 0 < spent_s / 100_000 <= CORE_SHARE * 1.02
