import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.world import Process, World
from condor_memwatch.linux.cgroup import Cgroup


def shedding(**options):
    return World(**{"shed": "true", **options}).run(10)


@pytest.mark.parametrize(("rate", "shed"), [(2, 2), (20, 3), (50, 3), (150, 4), (300, 4)])
def test_the_youngest_jobs_make_way_for_the_owners_program(rate, shed):
    world = shedding().grow("matlab", 1100, rate).run(1100 / rate + 20)
    assert world.lowest_mib > 0
    assert 2 <= len(world.victims()) <= shed
    assert world.victims() == ["1.3", "1.2", "1.1", "1.0"][: len(world.victims())]


def test_a_startd_that_is_slow_to_notice_gets_its_orders_earlier():
    world = World(shed="true", exit_s=5.5)
    world.refuses_push = True
    world.run(10)
    assert world.grow("matlab", 1100, 50).run(40).lowest_mib > 0


def test_a_runaway_is_held_alone_and_the_node_stays_open():
    world = shedding()
    world.jobs = {name: Process(100, 128, job.started_s) for name, job in world.jobs.items()}
    world.grow("1.0", 1700, 40).run(70)
    [entry] = world.entries("shed")
    assert (entry.culprit, entry.victims[0].job, entry.victims[0].is_at_fault) == (
        "1.0",
        "1.0",
        True,
    )
    assert world.lowest_mib > 0 and world.verdict.state == "healthy"


@settings(max_examples=60)
@given(st.integers(0, 300), st.floats(0.1, 1.5), st.floats(0.5, 5), st.sampled_from([0, 3, 8]))
def test_a_dip_sheds_nothing(depth_mib, dip_s, between_s, creep_mib_s):
    world = shedding().grow("backup", 200, creep_mib_s).run(5)
    for _ in range(3):
        usual_mib = world.unnamed_mib
        world.leave(depth_mib).run(dip_s)
        world.unnamed_mib = usual_mib
        world.run(between_s)
    assert world.victims() == []


def test_a_program_that_takes_all_for_a_moment_sheds_nothing():
    world = shedding().grow("compiler", 850, 1500).run(1.5)
    del world.outsiders["compiler"]
    assert world.run(10).victims() == []


def test_a_job_that_rushes_to_fill_its_request_is_no_danger():
    world = shedding(ram_mib=16384)
    world.jobs["2.0"] = Process(1, 14500, world.now_s)
    assert world.grow("2.0", 14500, 2000).run(30).victims() == []
    assert world.available_mib < 1000


@pytest.mark.parametrize(("held_mib", "sheds"), [(50, False), (70, True)])
def test_jobs_that_hold_too_little_to_help_are_left(held_mib, sheds):
    world = shedding()
    for job in world.jobs.values():
        job.mib = held_mib
    assert bool(world.leave(10).run(30).victims()) is sheds


@pytest.mark.parametrize(
    ("node", "sheds"),
    [
        ({}, True),
        ({"memory": None}, False),
        ({"free_swap_mib": 4000}, False),
        ({"free_swap_mib": 4000, "cgroup": Cgroup(2, "", "/pilot")}, True),
        ({"free_swap_mib": 4000, "pressure_full_percent": 60}, True),
    ],
)
def test_a_low_level_must_be_known_and_real(node, sheds):
    world = shedding()
    world.more = node
    assert world.leave(50).run(8).victims() == ["1.3"] * sheds


def test_nothing_is_shed_on_a_stale_reading():
    world = shedding()
    world.ranking_takes_s, world.hook.sampler._wants_outsiders = 5, lambda *_: True
    assert world.leave(50).run(60).victims() == []


@pytest.mark.parametrize(("mode", "event"), [("dry-run", "would-shed"), ("true", "shed")])
def test_a_node_without_a_reserve_sheds_when_it_thrashes(mode, event):
    world = shedding(shed=mode, reserve_mib=0).leave(50)
    world.more = {"pressure_full_percent": 60}
    for _ in range(8):
        world.reclaims += 1
        world.run(1)
    assert world.victims(event) == ["1.3"]


@pytest.mark.parametrize(
    ("available", "reclaims", "sheds"), [(9000, 1, 0), (1500, 0, 0), (1500, 1, 1)]
)
def test_pressure_counts_only_where_the_node_itself_is_short(available, reclaims, sheds):
    world = shedding(ram_mib=16384).leave(available)
    world.more = {"pressure_full_percent": 60}
    for _ in range(12):
        world.reclaims += reclaims
        world.run(1)
    assert len(world.victims()) == sheds


def test_pressure_that_is_only_fading_sheds_no_second_job():
    world = shedding().leave(150)
    percent = 100
    for _ in range(15):
        world.more = {"pressure_full_percent": percent}
        percent *= 0.82 if world.run(2).victims() else 1
    assert world.victims() == ["1.3"]


def test_memory_that_is_on_its_way_back_is_counted():
    assert shedding(exit_s=9).leave(50).run(30).victims() == ["1.3"]


def test_an_order_that_is_ignored_is_reported_and_clears_no_one():
    world = shedding(jobs=1, exit_s=1e9).leave(50).run(60)
    assert world.victims() == world.victims("not-shed") == ["1.0"]
    orders = [ad for _, ad in world.printed if "- orders" in ad]
    assert orders[-1].startswith("FirstUpdateMemwatchOrder = undefined") and world.cleared == ""
    assert world.problems == ["the startd ignored an order to shed a job"]


@pytest.mark.parametrize(("available", "reopens_s"), [(1000, 60), (400, 600)])
def test_the_node_waits_until_the_shed_job_could_come_back(available, reopens_s):
    world = shedding().leave(50).run(5)
    [entry] = world.entries("shed")
    world.leave(available).run(700)
    closed = next(turn for turn in reversed(world.turns) if turn.verdict.is_starved)
    assert closed.sample.wall_time - entry.time == pytest.approx(reopens_s, abs=1)


def test_a_new_hook_lets_the_last_order_run_its_course():
    world = shedding(exit_s=15).leave(50).run(4).restart_hook()
    assert world.run(40).victims() == ["1.3"]
    assert "just after a job was shed" in world.verdict.reason


def test_a_pause_that_is_over_is_not_taken_up_again():
    world = shedding().leave(50).run(5).leave(1500).restart_hook(after_s=700)
    assert world.run(0.01).verdict.is_starved is not True


@pytest.mark.parametrize("options", [{"shed": "dry-run"}, {"publish_only": True}])
def test_a_dry_run_names_as_many_jobs_and_orders_nothing(options):
    world = shedding(**options).leave(50).run(60)
    assert world.victims("would-shed") == ["1.3"] and len(world.jobs) == 4
    assert not (world.times_s("- orders") or world.times_s("MemwatchVictims"))


def test_with_shedding_off_nothing_is_ordered_or_even_named():
    world = World().leave(10).run(60)
    assert not world.entries("shed", "would-shed") and len(world.jobs) == 4


def test_samples_come_faster_as_room_shrinks_and_a_roomy_node_pays_nothing():
    def wait_s(available, shed):
        return World(ram_mib=16384, shed=shed).leave(available).run(30).hook.sampler.wait_s

    assert wait_s(15000, "true") == wait_s(15000, "false")
    assert [wait_s(mib, "true") for mib in (2800, 800, 300)] == [0.7, 0.2, 0.1]


def test_a_fall_that_pauses_after_a_job_has_gone_is_met_as_soon_as_it_resumes():
    world = shedding().grow("matlab", 530, 50)
    while "1.3" in world.jobs:
        world.run(0.1)
    assert world.leave(340).run(5).victims() == ["1.3"]  # its pages do not show as available
    assert world.grow("matlab", 1100, 50).run(0.8).victims() == ["1.3", "1.2"]


def test_pushes_wait_for_the_order_but_the_gate_does_not():
    world = shedding().grow("matlab", 600, 50).run(30)
    closing = next(turn for turn in world.turns if turn.verdict.is_starved)
    closed_s = closing.sample.now_s
    assert closed_s in world.times_s("MemoryStarved = true") and closed_s not in world.pushes_s
    free = next(t for t in world.turns if t.sample.now_s > closed_s and not t.push.not_now)
    assert free.sample.now_s in world.pushes_s and world.cleared
