"""When a node sheds, and whom. test_orders.py has what becomes of an order."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.mortal import GIB, MortalNode, busy_node, sawtooth, steady, stepped
from agent.world import Process, World, shedding


def overpromised(ram_mib):
    """Its jobs request all of it, and use 2 GiB each."""
    world = World(ram_mib, shed="true")
    for job in world.jobs.values():
        job.mib, job.request_mib = 2048, ram_mib // 4
    return world.run(10)


def loading(ram_mib, jobs, request_mib, goal_mib, rate_mib_s):
    node = MortalNode(ram_mib).run(5)
    for n in range(jobs):
        node.jobs[f"1.{n}"] = Process(0, request_mib, node.now_s, rate_mib_s, goal_mib)
    return node


@pytest.mark.parametrize(("rate", "shed"), [(2, 2), (20, 2), (50, 2), (100, 3), (300, 4)])
def test_the_youngest_jobs_make_way_for_the_owners_program(rate, shed):
    world = shedding().grow("matlab", 1100, rate).run(1100 / rate + 20)
    assert world.lowest_mib > 0
    assert world.victims() == ["1.3", "1.2", "1.1", "1.0"][:shed]


def test_a_runaway_is_held_alone_and_the_node_stays_open():
    world = shedding()
    world.jobs = {name: Process(100, 128, job.started_s) for name, job in world.jobs.items()}
    world.grow("1.0", 1700, 40).run(70)
    [entry] = world.entries("shed")
    [victim] = entry.victims
    assert (entry.culprit, victim.job, victim.is_at_fault) == ("1.0", "1.0", True)
    assert world.lowest_mib > 0 and world.verdict.state == "healthy"


@settings(max_examples=40)
@given(st.integers(0, 300), st.floats(0.1, 1.5), st.floats(0.9, 5), st.sampled_from([0, 3]))
def test_a_dip_sheds_nothing(depth_mib, dip_s, between_s, creep_mib_s):
    world = shedding().grow("backup", 200, creep_mib_s).run(5)
    for _ in range(4):
        usual_mib = world.unnamed_mib
        world.leave(depth_mib).run(dip_s)
        world.unnamed_mib = usual_mib
        world.run(between_s)
    assert world.victims() == []


@pytest.mark.parametrize(("ram_gib", "jobs"), [(64, 32), (1024, 256)])
@pytest.mark.parametrize("filled_share", [1850 / 2048, 0.99])
def test_a_healthy_node_whose_jobs_all_load_at_once_sheds_nothing(ram_gib, jobs, filled_share):
    request_mib = ram_gib * GIB // jobs
    node = loading(ram_gib * GIB, jobs, request_mib, filled_share * request_mib, 100)
    assert node.run(request_mib / 100 + 5).ends == []
    assert node.available_mib < (1.001 - filled_share) * node.ram_mib


def test_a_node_that_overcommits_sheds_before_its_jobs_have_filled_their_requests():
    node = loading(64 * GIB, 48, 2048, 1850, 40)
    node.overcommit = 1.5
    assert node.restart_hook(0).run(60).ended_by("killed") == []
    assert 48 - len(node.ends) >= 33


def test_a_job_that_stops_at_its_request_is_no_danger_even_beside_idle_promises():
    node = loading(32 * GIB, 1, 28 * GIB, 28 * GIB, 2 * GIB)
    node.overcommit, node.jobs["idle"] = 1.5, Process(2 * GIB, 16 * GIB)
    assert node.restart_hook(0).run(25).ends == [] and node.available_mib < 2 * GIB


@pytest.mark.parametrize("ram_gib", [8, 16, 64])
@pytest.mark.parametrize("filled_share", [0.8, 1])
def test_an_outside_that_takes_512_mib_every_5_s_never_runs_the_node_out(ram_gib, filled_share):
    node = busy_node(ram_gib * GIB, 8, 1 - 2.3 / ram_gib, filled_share)
    node.demand(stepped(512, 5, 6 * GIB)).run(65)
    assert node.ended_by("shed") and not node.ended_by("killed")


def test_two_large_steps_that_leave_room_are_no_trend():
    node = busy_node(64 * GIB, 16, 0.5, 0.6)
    assert node.take(14 * GIB).run(10).take(14 * GIB).run(10).ends == []


def test_teeth_that_leave_the_floor_alone_shed_nothing():
    node = busy_node(64 * GIB, 32)
    assert node.demand(sawtooth(GIB, 4 * GIB)).run(40).ends == []


def test_a_fast_fall_takes_large_jobs_and_passes_over_small_ones_that_are_a_little_over():
    small = [Process(140, 128, started_s=-30) for _ in range(80)]
    large = [Process(5 * GIB, 6 * GIB, started_s=-7200) for _ in range(8)]
    node = MortalNode(64 * GIB, small + large).run(5)
    node.demand(steady(2 * GIB, node.available_mib + 4 * GIB)).run(15)
    assert [(end.how, end.mib) for end in node.ends] == [("shed", 5 * GIB)] * 2


def test_all_that_must_go_are_ordered_at_once():
    node = busy_node(1024 * GIB, 256, 0.9)
    node.take(node.available_mib - 2 * GIB).run(8)
    times_s = [end.at_s for end in node.ends]
    assert len(times_s) == 6 and max(times_s) - min(times_s) < 0.5
    assert node.available_mib >= node.floor_mib


def old_giant_and_young_jobs():
    giant = Process(100 * GIB + 5, 100 * GIB, started_s=-55 * 3600, cpus=64)
    young = [Process(1500, 2048, started_s=-300 + n) for n in range(40)]
    return MortalNode(192 * GIB, [giant, *young]).run(5)


def test_an_old_job_that_is_a_little_over_its_request_stays():
    node = old_giant_and_young_jobs()
    assert node.take(node.available_mib - node.floor_mib + GIB).run(10).ended_by("shed") == ["1.40"]


@pytest.mark.parametrize("overcommit", [1, 1.5])
def test_after_a_large_job_has_gone_the_node_takes_what_really_fits(overcommit):
    node = MortalNode(192 * GIB, [Process(100 * GIB, 110 * GIB)])
    node.overcommit = overcommit
    node.restart_hook(0).run(5).take(node.available_mib - GIB // 2).run(10).take(GIB).run(70)
    assert node.ended_by("shed") and "just after a job was shed" in node.verdict.reason
    assert node.run(15).verdict.state == "short" and node.verdict.usable_mib // GIB == 99
    assert node.run(600).verdict.usable_mib // GIB == int(99.25 * overcommit)


@pytest.mark.parametrize(("may_swap", "sheds"), [(True, False), (False, True)])
def test_swap_is_room_only_if_the_jobs_may_use_it(may_swap, sheds):
    node = busy_node(32 * GIB, 16)
    node.disk_swap_mib, node.jobs_may_swap = 16 * GIB, may_swap
    node.demand(steady(200, 8 * GIB)).run(50)
    assert bool(node.ended_by("shed")) is sheds and not node.ended_by("killed")


def test_a_node_sheds_before_its_swap_runs_out_too():
    node = busy_node(32 * GIB, 16)
    node.disk_swap_mib = 2 * GIB
    node.demand(steady(500, 12 * GIB)).run(30)
    assert node.ended_by("shed") and not node.ended_by("killed")


def test_ranks_of_a_parallel_job_are_left_alone_and_the_admin_is_told():
    world = shedding()
    world.jobs = {f"2.{n}": Process(240, started_s=5, is_parallel=True) for n in range(4)}
    world.jobs["1.0"] = Process(200, started_s=-9000)
    assert world.run(5).leave(50).run(10).leave(50).run(30).victims() == ["1.0"]
    assert "parallel jobs" in world.problems[0] and not world.leave(900).run(2).problems


@pytest.mark.parametrize(
    ("ram_mib", "held_mib", "sheds"),
    [(2048, 30, False), (2048, 40, True), (65536, 150, False), (65536, 170, True)],
)
def test_jobs_that_hold_too_little_to_help_are_left(ram_mib, held_mib, sheds):
    world = shedding(ram_mib=ram_mib)
    for job in world.jobs.values():
        job.mib = held_mib
    assert bool(world.leave(10).run(30).victims()) is sheds


@pytest.mark.parametrize(
    ("ram_mib", "reserve", "floor_mib"),
    [(4096, 256, 128), (65536, 256, 1311), (65536, "10%", 3276), (65536, 0, 1311)],
)
def test_the_floor_scales_with_the_node_and_with_the_reserve(ram_mib, reserve, floor_mib):
    world = World(ram_mib, shed="true", reserve_mib=reserve)
    for job in world.jobs.values():
        job.request_mib = ram_mib // 4
    assert world.run(5).leave(floor_mib).run(30).victims() == []
    assert world.leave(floor_mib - 1).run(30).victims() == ["1.3"]


def test_a_short_node_that_the_gate_has_filled_keeps_its_jobs_below_the_floor():
    node = MortalNode(64 * GIB).take(20 * GIB).run(30)
    request_mib = node.verdict.usable_mib // 16
    for n in range(16):
        node.jobs[f"1.{n}"] = Process(0, request_mib, node.now_s, 200, request_mib)
    assert node.run(30).ends == [] and node.available_mib < 300


def test_nothing_is_shed_on_a_figure_that_is_unknown():
    world = shedding()
    world.more = {"memory": None}
    assert world.leave(50).run(8).victims() == []


def test_nothing_is_shed_on_a_stale_reading():
    world = shedding()
    world.ranking_takes_s, world.hook.sampler._wants_outsiders = 5, lambda *_: True
    assert not world.leave(50).run(60).times_s("- orders")


@pytest.mark.parametrize(("available", "sheds"), [(9000, 0), (2700, 0), (2500, 1)])
def test_pressure_counts_only_with_little_available(available, sheds):
    world = overpromised(65536).leave(available)
    world.more = {"pressure_full_percent": 60}
    assert len(world.run(30).victims()) == sheds


def test_pressure_sheds_nothing_from_a_node_whose_promises_fit():
    world = shedding(ram_mib=65536).leave(400)
    world.more = {"pressure_full_percent": 60}
    assert world.run(30).victims() == []


@pytest.mark.parametrize(("decay", "victims"), [(0.82, 1), (1, 4)])
def test_pressure_that_is_only_fading_sheds_no_second_job(decay, victims):
    world, percent = overpromised(65536), 100
    for _ in range(15):  # Pages come back from swap, and fill all that was freed.
        world.more = {"pressure_full_percent": percent}
        percent *= decay if world.leave(2000).run(2).victims() else 1
    assert len(world.victims()) == victims


def test_an_order_stands_while_the_pressure_wavers():
    world = overpromised(65536).leave(2000)
    world.exit_s = 1e9
    for percent in (31, 29, 25, 22, 27):
        world.more = {"pressure_full_percent": percent}
        world.run(2)
    assert world.times_s('is "1.3"') == world.times_s("- orders") != []


@pytest.mark.parametrize("options", [{"shed": "dry-run"}, {"publish_only": True}])
def test_a_dry_run_names_as_many_jobs_and_orders_nothing(options):
    world = shedding(**options).leave(50).run(60).grow("matlab", 20, 1).run(600)
    assert world.victims("would-shed") == ["1.3"] and len(world.jobs) == 4
    assert not (world.times_s("- orders") or world.times_s("MemwatchVictims"))
    assert not world.entries("shed", "not-shed") and "ignored" not in str(world.problems)


def test_with_shedding_off_nothing_is_ordered_or_even_named():
    world = World().leave(10).run(60)
    assert not world.entries("shed", "would-shed") and len(world.jobs) == 4


def test_samples_come_faster_as_room_shrinks_and_a_roomy_or_idle_node_pays_nothing():
    def wait_s(available, **options):
        return World(ram_mib=16384, **options).leave(available).run(30).hook.wait_s

    assert wait_s(9000, shed="true") == wait_s(9000) == wait_s(3000, shed="true", jobs=0)
    assert [wait_s(mib, shed="true") for mib in (7000, 2000, 400)] == [0.7, 0.2, 0.1]


def test_a_node_that_stays_low_with_nothing_to_shed_is_scanned_no_more_than_any():
    def scans(shed):
        world = World(shed=shed, jobs=1)
        world.jobs["1.0"].mib = 50
        return len(world.leave(50).run(120).scans_s)

    assert scans("true") <= 1.2 * scans("false")
