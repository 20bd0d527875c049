"""Ticks that a real hook recorded on a live pool, replayed with no clock and no pool."""

import itertools

from condor_memwatch.decide.decision import decide
from condor_memwatch.decide.state import State
from condor_memwatch.settings import Settings
from testbed import ticks

TICKS = ticks.load("short-starved-healthy")


def replay(**settings):
    state, decisions = State(), []
    for tick in TICKS:
        state, decision = decide(state, tick, Settings(**settings))
        decisions.append(decision)
    return decisions


def kind(decision):
    verdict = decision.verdict
    return "starved" if verdict.starved else "healthy" if verdict.usable_mib is None else "short"


def test_each_change_of_state_is_pushed_once():
    pushed = [kind(decision) for decision in replay(reopen_s=2) if decision.push_now]
    states = [state for state, _ in itertools.groupby(pushed)]
    assert states == ["healthy", "short", "starved", "short", "healthy"]
    assert len(pushed) <= len(states) + 1  # and one large change a minute


def test_the_gate_closes_on_the_very_tick_that_sees_the_shortage():
    first = next(decision for decision in replay() if decision.tick.node.available_mib == 100)
    assert first.push_now and "holds 502 MiB, and requested 256 MiB" in first.verdict.reason


def test_a_job_beyond_its_request_is_credited_with_only_that():
    usable = [d.verdict.usable_mib for d in replay(reopen_s=2) if kind(d) == "short"]
    assert (usable[0], usable[-1]) == (3700 - 256, 3200 + 256 - 256)


def test_with_the_default_patience_the_node_has_not_reopened_by_the_end():
    assert kind(replay()[-1]) == "starved"


def test_a_new_hook_says_nothing_until_the_startd_has_answered():
    assert [decision.print_now for decision in replay()[:2]] == [False, True]
