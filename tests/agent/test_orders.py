"""What becomes of an order to shed, and what is recorded of it."""

import json

import pytest

from agent.mortal import FREEING_MIB_S, GIB, busy_node, steady
from agent.world import World, shedding
from condor_memwatch.linux.kills import Kills


def stalled_below_its_floor(stall_s):
    node = busy_node(64 * GIB, 32)
    node.stalled_until_s = node.now_s + stall_s
    return node.take(node.available_mib - 500)


def fates(world):
    return [(e.event, e.victims[0].job) for e in world.entries("shed", "not-shed")]


@pytest.mark.parametrize("danger_s", [4, 8, 11])
def test_a_danger_that_passes_while_the_startd_stalls_costs_no_job(danger_s):
    node = stalled_below_its_floor(12).run(danger_s)
    assert node.take(-8 * GIB).run(30).ends == [] and len(node.times_s('is "1.31"')) == 1
    assert fates(node) == [("not-shed", "1.31")] and node.cleared == ""
    assert not node.verdict.is_starved and not node.problems


def ends_by_itself(node, name):
    node.end(name, "itself")
    node.run(2)
    assert fates(node) == [("not-shed", name)] and node.cleared == ""
    assert not node.run(2).verdict.is_starved


@pytest.mark.parametrize("after_s", [0.8, 2, 8])
def test_a_job_that_ends_just_after_its_order_was_withdrawn_was_not_shed(after_s):
    node = busy_node(64 * GIB, 32)
    node.refuses_push = True  # The order then waits for the startd's next poll.
    node.run(3.5).take(node.available_mib - 500)
    while not node.times_s('is "1.31"'):
        node.run(0.1)
    assert node.take(-8 * GIB).run(0.2 + after_s).ends == []
    ends_by_itself(node, "1.31")


@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_a_job_that_ends_before_the_startd_has_read_its_order_was_not_shed(is_withdrawn):
    node = stalled_below_its_floor(40).run(4)
    ends_by_itself(node.take(-8 * GIB).run(1) if is_withdrawn else node, "1.31")


def test_a_job_that_is_slow_to_go_after_its_order_was_withdrawn_was_shed():
    world = shedding(exit_s=8).leave(50).run(3).leave(1000).run(12)
    assert fates(world) == [("shed", "1.3")]


def test_a_fall_that_stops_short_of_the_floor_while_the_startd_stalls_costs_no_job():
    node = busy_node(64 * GIB, 32)
    node.stalled_until_s = node.now_s + 15
    assert node.demand(steady(GIB, node.available_mib - 1500)).run(30).ends == []
    assert node.times_s("- orders")


def test_an_order_runs_out_by_itself_if_the_hook_dies():
    node = stalled_below_its_floor(12).run(4)
    assert node.times_s("- orders") and node.restart_hook(after_s=30).ends == []


@pytest.mark.parametrize("stall_s", [12, 90])
def test_an_order_stands_through_a_stall_and_is_recorded_once_it_has_worked(stall_s):
    node = stalled_below_its_floor(stall_s).run(stall_s - 1)
    assert fates(node) == [] and node.cleared == ""
    assert node.run(20).ended_by("shed") == ["1.31"] and fates(node) == [("shed", "1.31")]
    [entry] = node.entries("shed")
    assert entry.available_mib == 500 and "1.31" in node.cleared and not node.problems


def test_an_order_that_ran_out_while_the_hook_stalled_too_is_given_again():
    node = stalled_below_its_floor(40).run(4)
    node._pass(60)
    assert node.ends == [] and node.run(3).ended_by("shed") == ["1.31"]
    assert fates(node) == [("shed", "1.31")]


def test_a_hook_that_is_slow_leaves_other_work_until_its_order_has_worked():
    world = shedding(exit_s=20)
    world.ranking_takes_s = 15
    orders_s = world.leave(50).run(60).times_s('is "1.3"')
    assert world.victims() == ["1.3"] and len(orders_s) > 10
    assert not [at_s for at_s in world.rankings_s if orders_s[0] <= at_s < orders_s[-1]]


def test_an_order_lasts_longer_where_the_hook_and_the_startd_are_both_slow():
    node = busy_node(64 * GIB, 32, late_s=8)
    node.scan_takes_s = 12
    assert node.take(node.available_mib - 500).run(120).ended_by("shed") == ["1.31"]
    assert fates(node) == [("shed", "1.31")]


def test_a_job_that_the_kernel_got_to_first_was_not_shed():
    node = stalled_below_its_floor(40).run(4)
    node.kill("1.31", Kills(1, victims={"1.31"})).run(20)
    assert fates(node) == [("not-shed", "1.31")] and node.victims("kill") == ["1.31"]


def test_a_startd_that_is_slow_to_notice_gets_its_orders_earlier():
    node = busy_node(64 * GIB, 32, 0.7)
    node.refuses_push = True
    node.restart_hook(0).run(5).demand(steady(GIB, 30 * GIB)).run(40)
    assert node.ended_by("shed") and not node.ended_by("killed")


@pytest.mark.parametrize("has_cgroups", [True, False])
def test_memory_that_is_on_its_way_back_is_counted(has_cgroups):
    node = busy_node(1024 * GIB, 8, 0.9)  # Each job takes half a minute to exit.
    node.has_cgroups = has_cgroups
    assert node.take(node.available_mib - GIB).run(60).ended_by("shed") == ["1.7"]
    assert fates(node) == [("shed", "1.7")]


@pytest.mark.parametrize(("rate_mib_s", "seconds", "victims"), [(0, 8, 1), (0, 15, 2), (20, 4, 2)])
def test_pages_that_the_kernel_is_slow_to_show_are_awaited_unless_the_fall_goes_on(
    rate_mib_s, seconds, victims
):
    world = shedding().leave(120)
    while "1.3" in world.jobs:
        world.run(0.1)
    assert len(world.leave(120).grow("matlab", 999, rate_mib_s).run(seconds).victims()) == victims


@pytest.mark.parametrize("has_cgroups", [True, False])
def test_a_fall_as_fast_as_a_job_frees_its_memory_is_not_taken_to_have_stopped(has_cgroups):
    node = busy_node(256 * GIB, 64)
    node.has_cgroups = has_cgroups
    node.demand(steady(FREEING_MIB_S, 80 * GIB)).run(25)
    assert node.ended_by("shed") and not node.ended_by("killed")


def test_an_order_that_is_ignored_is_reported_clears_no_one_and_goes_to_the_next_job():
    world = shedding(jobs=2, exit_s=1e9).leave(50).run(15)
    world.hear_orders = lambda names, _: "1.0" in names and world.jobs.pop("1.0", None)
    assert fates(world.run(60)) == [("not-shed", "1.1"), ("shed", "1.0")]
    orders = [ad for _, ad in world.printed if "- orders" in ad]
    assert orders[-1].startswith("FirstUpdateMemwatchOrder = undefined")
    assert "1.1" not in world.cleared
    assert world.problems == ["the startd ignored an order to shed a job"]


def test_the_only_job_is_named_again_however_often_that_was_ignored():
    world = shedding(jobs=1, exit_s=1e9).leave(50).run(100)
    assert world.times_s('is "1.0"')[-1] > world.now_s - 2 and fates(world) == [("not-shed", "1.0")]


def test_a_new_hook_records_the_last_order_and_adds_none_to_it():
    world = shedding(exit_s=8).leave(50).run(4).restart_hook(after_s=1)
    assert world.run(40).victims() == ["1.3"] and len(world.jobs) == 3
    assert "just after a job was shed" in world.verdict.reason


def test_an_order_that_an_earlier_release_saved_is_taken_over():
    world = shedding(exit_s=8).leave(50).run(4)
    path = world.folder / "memwatch/shedding.json"
    path.write_text(path.read_text().replace('"is_borrower"', '"may_borrow": true, "is_borrower"'))
    assert world.restart_hook(after_s=1).run(40).victims() == ["1.3"]


def test_a_job_that_went_while_no_hook_ran_is_recorded():
    world = shedding(exit_s=3).leave(50).run(4).restart_hook()
    assert world.run(10).victims() == ["1.3"] and "1.3" in world.cleared


def test_a_new_hook_meets_a_fall_at_once():
    node = busy_node(32 * GIB, 32).demand(steady(200, 10 * GIB))
    while not node.ends:
        node.run(0.5)
    node.run(1).restart_hook(after_s=1.5).run(40)
    assert len(node.ended_by("shed")) > 5 and not node.ended_by("killed")


def test_a_new_hook_acts_even_before_the_startd_has_listed_its_slots():
    world = World(shed="true", answer_s=300).leave(50).run(10)
    assert len(world.jobs) == 3 and len(world.entries("shed")) == 1


def test_a_reconfig_waits_while_a_danger_is_near_and_not_otherwise():
    node = busy_node(32 * GIB, 32)
    assert not node.turns[-1].wishes.no_restart
    assert node.demand(steady(500, 6 * GIB)).run(8).turns[-1].wishes.no_restart
    assert not node.run(10).turns[-1].wishes.no_restart


def test_the_pause_that_an_earlier_release_left_is_kept():
    world = shedding().leave(50).run(5)
    path = world.folder / "memwatch/shedding.json"
    saved = json.loads(path.read_text())
    del saved["orders"]
    path.write_text(json.dumps(saved))
    assert "just after a job" in world.leave(900).restart_hook().run(30).verdict.reason


def test_a_pause_that_is_over_is_not_taken_up_again():
    world = shedding().leave(50).run(5).leave(1500).restart_hook(after_s=700)
    assert world.run(0.01).verdict.is_starved is not True


def test_pushes_wait_for_the_order_but_the_gate_does_not():
    world = World(shed="true").run(10).grow("matlab", 800, 50).run(30)
    closing = next(turn for turn in world.turns if turn.verdict.is_starved)
    closed_s = closing.sample.now_s
    assert closed_s in world.times_s("MemoryStarved = true") and closed_s not in world.pushes_s
    free = next(t for t in world.turns if t.sample.now_s > closed_s and not t.wishes.no_update)
    assert free.sample.now_s in world.pushes_s and world.cleared
