import pytest

from agent.world import Process, World
from condor_memwatch.attributes import INCIDENTS_ADVERTISED_S


def test_a_healthy_node_writes_one_line():
    world = World(shed="true").run(1500)
    world.jobs["2.0"] = Process(100, started_s=world.now_s)
    assert [entry.event for entry in world.run(60).entries()] == ["start"]
    assert not world.times_s("- story")


def test_a_kill_is_told_with_its_cast_and_the_minute_before():
    world = World().run(100).grow("matlab", 1100, 50).run(17.3).kill("1.2").run(5)
    [kill] = world.entries("kill")
    assert (kill.oom_kills, kill.culprit, kill.node) == (1, "matlab", "node")
    assert kill.victims == (("1.2", "1.2", "ann@ap", 256, 240, "ap#1.2#1", False, False),)
    assert [holder.name for holder in kill.outsiders] == ["matlab", "sshd"] and len(kill.jobs) == 4
    assert 60 <= kill.time - kill.samples[0].time < 63 and len(kill.samples) <= 63
    assert min(sample.available_mib for sample in kill.samples) < 70
    assert [entry.state for entry in world.entries("state")] == ["short", "starved"]
    assert world.times_s("MemwatchVictims")[0] in world.pushes_s
    assert world.cleared == f"kill {int(kill.time)} ap#1.2#1"
    world.clock_step_s = INCIDENTS_ADVERTISED_S
    assert world.run(1).cleared == ""


def test_a_new_hook_advertises_the_last_weeks_victims():
    world = World().run(10).leave(20).run(3).kill("1.2").run(5).leave(1000).run(70)
    story = [ad for _, ad in world.printed if "- story" in ad][-1]
    world.printed.clear()
    assert world.restart_hook().run(2).times_s(story) and "ap#1.2#1" in story


def test_a_job_that_ends_beside_the_victim_is_not_taken_for_it():
    world = World().run(10).leave(20)
    world.jobs["1.0"].mib = 100
    del world.run(3).jobs["1.0"]
    assert world.kill("1.2").run(5).victims("kill") == ["1.2"]


def test_jobs_that_end_while_the_hook_is_stalled_after_a_kill_are_no_victims():
    world = World().run(10).leave(20).run(3).kill("1.2")
    world.kills += 1  # a cgroup's kill is counted twice
    world.run(0.01).now_s += 20
    world.jobs.clear()
    assert world.run(5).victims("kill") == ["1.2"]


def test_a_job_whose_script_outlives_its_killed_child_is_a_victim():
    world = World().run(10).leave(20).run(3)
    world.jobs["1.1"].mib, world.kills, world.reclaims = 2, 1, 1
    assert world.run(5).victims("kill") == ["1.1"]


def test_a_shed_job_is_not_the_kernels_victim_too():
    world = World(shed="true", exit_s=1).run(10).leave(20).run(3.9)
    world.kills = world.reclaims = 1
    assert (world.run(9).victims("shed"), world.victims("kill")) == (["1.3"], [])


@pytest.mark.parametrize(("available", "kills"), [(30_000, 0), (9000, 1)])
def test_a_job_that_dies_at_its_own_limit_is_not_cleared(available, kills):
    world = World(ram_mib=65536).leave(available).run(10).kill("1.2").run(5)
    assert (len(world.entries("kill")), world.cleared) == (kills, "")


def test_a_runaway_is_blamed_and_not_cleared_by_its_own_kill():
    world = World().run(10).grow("1.0", 1090, 50).run(20)
    assert world.verdict.reason.endswith("job 1.0 holds 1090 MiB, and requested 256 MiB")
    [kill] = world.kill("1.0").run(5).entries("kill")
    assert (kill.culprit, world.cleared) == ("1.0", "")


def test_a_small_outsider_is_not_blamed_for_a_tmpfs():
    world = World().run(10).leave(50).run(5)
    assert "sshd" not in world.verdict.reason
    assert [entry.culprit for entry in world.entries("state")] == [None]


def test_the_culprit_is_who_grew_and_not_who_is_largest():
    world = World(ram_mib=8192, allowance_mib=4000)
    world.outsiders["postgres"] = Process(3500)
    world.run(10).grow("matlab", 3400, 200).run(30)
    assert [entry.culprit for entry in world.entries("state")] == ["matlab", "matlab"]


def burst(**options):
    world = World(8192, jobs=0, **options).leave(3700).run(10)
    for n in range(8):
        world.jobs[f"1.{n}"] = Process(1, 1024, world.now_s)
        world.run(0.4)
    return world.run(15)


def refused(world):
    return sum(entry.would_have_refused for entry in world.entries())


def test_the_gate_would_have_refused_five_of_eight_and_none_that_replace_the_others():
    world = burst(publish_only=True)
    assert refused(world) == 5
    del world.jobs["1.0"]
    world.jobs["2.0"] = Process(1, 1024, world.now_s)
    assert refused(world.run(60)) == 5
    world.jobs["2.1"] = Process(1, 1024, world.now_s)
    assert refused(world.run(60)) == 6 and refused(burst()) == 0


def test_refused_jobs_that_meet_a_kill_are_counted_once():
    world = burst(publish_only=True).leave(20).run(3).kill("1.7").run(9).kill("1.0").run(9)
    kills = world.entries("kill")
    assert [kill.refused_at_kill for kill in kills] == [5, 0]
    assert [kill.victims[0].would_be_refused for kill in kills] == [True, False]


@pytest.mark.parametrize(("available", "cores"), [(7900, 0), (4352, 4), (100, 8)])
def test_the_gates_cost_is_tallied_in_few_lines(available, cores):
    world = World(8192, jobs=0).leave(available).run(1800).leave(7900).run(30)
    assert sum(entry.idle_core_s for entry in world.entries()) == pytest.approx(
        cores * 1820, rel=0.01
    )
    assert len(world.entries()) < 20


def test_the_time_that_an_owner_is_at_the_desk_is_no_cost_of_the_gate():
    world = World(8192, jobs=0).leave(100).run(1800)
    world.is_closed = True
    world.run(7200).leave(7900).run(30)
    assert 8 * 1800 <= sum(entry.idle_core_s for entry in world.entries()) <= 8 * (1800 + 610)
    assert len(world.queries_s) < 30
