import pytest

from agent.world import Process, World


def calm(**options):
    return World(8192, jobs=0, **options).leave(7900)


def gaps(times_s):
    return [b - a for a, b in zip(times_s, times_s[1:])]


def test_heartbeats_are_printed_and_never_pushed():
    world = calm().run(35)
    assert [round(at_s) for at_s in world.times_s("MemorySampleTime =")] == [0, 0, 10, 21, 31]
    assert world.pushes_s == [0]


def test_a_live_hook_speaks_before_its_verdict_would_lapse():
    world = calm(stale_s=3600).leave(100).run(2000)
    assert max(gaps([*world.times_s("MemorySampleTime ="), 2000])) < 600 / 2


def test_each_change_of_state_is_pushed_once_and_on_the_turn_that_sees_it():
    world = calm(reopen_s=2).run(5).leave(3700).run(5).leave(100).run(5).leave(7900).run(30)
    pushed = [turn.verdict.state for turn in world.turns if turn.sample.now_s in world.pushes_s]
    # The second push of a starved node is the one routine push of that minute.
    assert pushed == ["healthy", "short", "starved", "starved", "healthy"]
    assert [round(at_s) for at_s in world.pushes_s[:3]] == [0, 5, 10]


def test_the_startd_is_told_once_when_the_node_has_recovered():
    world = calm(reopen_s=2).run(5).leave(100).run(5).leave(3700).run(10)
    assert not world.times_s("MemwatchRecovered =")
    assert len(world.leave(7900).run(60).times_s("MemwatchRecovered =")) == 1


@pytest.mark.parametrize(("request_mib", "pushes"), [(2048, 1), (1024, 0)])
def test_the_jobs_use_is_pushed_only_where_their_requests_leave_cores_idle(request_mib, pushes):
    world = World(8192, jobs=0)
    world.jobs = {f"1.{n}": Process(100, request_mib) for n in range(4)}
    before = len(world.run(200).pushes_s)
    assert len(world.grow("1.0", 400, 100).run(200).pushes_s) - before == pushes
    assert "MemwatchJobsMemory = 700" in [ad for _, ad in world.printed if "- use" in ad][-1]


def test_other_large_changes_are_pushed_once_a_minute():
    world = calm(allowance_mib=8192).run(1).grow("matlab", 6000, 30).run(200)
    assert len(world.pushes_s) >= 3 and min(gaps(world.pushes_s[1:])) >= 60


def test_a_dip_that_a_slot_update_may_have_carried_is_corrected():
    world = calm(allowance_mib=8192).run(1).leave(3000).run(1).leave(1000).run(5)
    assert [round(at_s) for at_s in world.leave(3000).run(200).pushes_s] == [0, 1, 61]


def test_the_push_for_a_jobs_exit_is_repeated_once_its_claim_has_gone(monkeypatch):
    two_fixed = property(lambda slots: [slots.by_name["slot1"]] * 2)
    monkeypatch.setattr("condor_memwatch.agent.startd.Slots.fixed", two_fixed)
    world = calm().leave(3700)
    world.jobs["1.0"] = Process(1)
    world.run(5).jobs.clear()
    assert gaps(world.run(200).pushes_s)[1:] == [pytest.approx(60, abs=1)]


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_of_the_clock_is_answered_at_once(step_s):
    world = calm().run(4)
    world.clock_step_s = step_s
    assert [round(at_s) for at_s in world.run(5).pushes_s] == [0, 4]


@pytest.mark.parametrize(("available", "speaks_s"), [(3700, 200), (100, 0)])
def test_however_slow_the_startd_is_a_new_hook_tells_only_of_starvation(available, speaks_s):
    world = calm(answer_s=200).leave(available).run(210)
    assert world.times_s("MemorySampleTime =")[0] == pytest.approx(speaks_s, abs=0.3)
    assert world.queries_s == [0] and world.verdict.usable_mib is not None


def test_a_refused_query_is_told_of_at_once_and_tried_again_ever_more_rarely():
    world = calm().leave(3700)
    world.denial = "denied"
    assert world.run(200).times_s("which the ledger needs: denied")[0] == 0
    assert [round(gap) for gap in gaps(world.queries_s)] == [2, 4, 8, 16, 32, 60, 60]
    world.denial = ""
    assert (world.run(60).problems, world.verdict.usable_mib) == ([], 3444)


def test_a_push_that_is_refused_is_tried_again_ever_more_rarely():
    world = calm(version="23.9.6", allowance_mib=8192)
    world.refuses_push = True
    tries_s = world.run(1500).tool_runs_s
    assert gaps(tries_s)[-4:] == pytest.approx([256, 300, 300, 300], abs=1)
    world.refuses_push = False
    assert world.run(300).problems == []


@pytest.mark.parametrize(("interval", "is_a_problem"), [("300", True), ("60", False)])
def test_a_refused_push_is_a_problem_only_if_the_collector_lags(interval, is_a_problem):
    world = calm(version="23.9.6", macros={"_MEMWATCH_UPDATE_INTERVAL": interval})
    world.refuses_push = True
    assert bool(world.run(3).times_s("refuses the hook's condor_update_machine_ad")) is is_a_problem
