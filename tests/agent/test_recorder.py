import pytest

from agent.world import Process, World
from condor_memwatch.agent import debug
from condor_memwatch.attributes import INCIDENTS_ADVERTISED_S
from condor_memwatch.linux.host import Contents
from condor_memwatch.linux.kills import Kills


def test_a_healthy_node_writes_one_line():
    world = World(shed="true").run(1500)
    world.jobs["2.0"] = Process(100, started_s=world.now_s)
    assert [entry.event for entry in world.run(60).entries()] == ["start"]
    assert not world.times_s("- story")


def test_a_kill_is_told_with_its_cast_and_the_minute_before():
    world = World().run(100).grow("matlab", 1100, 50).run(17.3).kill("1.2").run(5)
    [kill] = world.entries("kill")
    assert (kill.oom_kills, kill.culprit, kill.node) == (1, "matlab", "node")
    assert kill.victims == (("1.2", "1.2", "ann@ap", 256, 240, "ap#1.2#1", False, False, False),)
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


def test_jobs_that_end_as_an_outsider_is_killed_are_no_victims():
    world = World().run(10).leave(20).run(3).kill()
    world.jobs.clear()
    [kill] = world.run(5).entries("kill")
    assert (kill.victims, kill.possible_victims, world.times_s("Victims")) == ((), (), [])


@pytest.mark.parametrize(
    ("has_cgroups", "evidence", "condition"),
    [
        (True, Kills(1, possible_victims={"1.1", "1.2"}), "if-oom"),
        (True, Kills(unexplained=1), "if-sigkill"),
        (False, Kills(of_shortage=1), "if-sigkill"),
    ],
)
def test_without_evidence_of_who_died_nobody_is_cleared(has_cgroups, evidence, condition):
    world = World()
    world.has_cgroups = has_cgroups
    world.run(10).leave(20).run(3).kill("1.2", evidence).jobs["1.1"].mib = 2
    [kill] = world.run(5).entries("kill")
    assert (kill.victims, world.cleared) == ((), "")
    listed = "; ".join(f"{condition} {int(kill.time)} ap#{job}#1" for job in ("1.1", "1.2"))
    assert world.times_s(f'MemwatchPossibleVictims = "{listed}"')[0] in world.pushes_s
    world.printed.clear()
    assert world.restart_hook().run(2).times_s(listed)


def test_a_runaway_is_blamed_and_not_cleared_by_its_own_kill():
    world = World().run(10).grow("1.0", 1090, 50).run(20)
    assert world.verdict.reason.endswith("job 1.0 holds 1090 MiB, and requested 256 MiB")
    [kill] = world.kill("1.0").run(5).entries("kill")
    assert (kill.culprit, world.cleared) == ("1.0", "")


@pytest.mark.parametrize("was_healthy_s", [0, 10])
def test_a_tmpfs_is_blamed_and_not_the_process_that_grew_beside_it(was_healthy_s):
    world = World(96 << 10).run(was_healthy_s)
    world.outsiders["postgres"] = Process(2048)
    last = world.leave(50).run(5).entries("state", "start")[-1]
    assert (last.culprit, last.culprit_kind) == ("tmpfs", "tmpfs")
    assert (
        "(tmpfs and shared memory 92.8 GiB, programs 2065 MiB, the kernel 200 MiB)" in last.reason
    )
    assert sum(mib for _, mib in last.holdings) + last.available_mib == 96 << 10


@pytest.mark.parametrize(
    ("contents", "culprit"),
    [
        (Contents(1000 << 10, huge_kib=6000 << 10), "huge pages"),
        (Contents(1000 << 10, compressed_kib=6000 << 10), "zram"),
        (Contents(1000 << 10), "kernel"),
        (Contents(7900 << 10), None),
    ],
)
def test_other_kinds_of_use_are_blamed_too(contents, culprit):
    world = World(8192).run(10)
    world.more = {"contents": contents}
    assert world.leave(50).run(5).entries("state")[-1].culprit == culprit


def test_a_process_that_maps_the_shared_memory_is_blamed_for_it():
    world = World(8192).run(10)
    world.more = {"contents": Contents(1000 << 10, shared_kib=6900 << 10)}
    world.outsiders["postgres"] = Process(6900)
    assert world.run(5).entries("state")[-1].culprit == "postgres"


@pytest.mark.parametrize(("hides_processes", "mode"), [(False, 0o044), (True, 0)])
def test_an_outsiders_name_is_in_the_journal_alone(tmp_path, monkeypatch, hides_processes, mode):
    monkeypatch.setattr(debug, "_file", None)
    (tmp_path / "StartLog").touch()
    world = World(macros={"STARTD_LOG": str(tmp_path / "StartLog")}, shed="true", debug=True)
    world.hides_processes = hides_processes
    (world.folder / "MemwatchJournal.old").touch()
    assert world.run(10).grow("matlab", 1100, 50).run(19).kill("1.0").run(5).entries("kill")
    logs = (tmp_path / "StartLog").read_text() + (world.folder / "MemwatchLog").read_text()
    assert "a program outside HTCondor" in logs and "matlab" not in logs + str(world.printed)
    assert {path.stat().st_mode & 0o077 for path in world.folder.glob("MemwatchJ*")} == {mode}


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


@pytest.mark.slow
def test_the_time_that_an_owner_is_at_the_desk_is_no_cost_of_the_gate():
    world = World(8192, jobs=0).leave(100).run(1800)
    world.is_closed = True
    world.run(7200).leave(7900).run(30)
    assert 8 * 1800 <= sum(entry.idle_core_s for entry in world.entries()) <= 8 * (1800 + 610)
    assert len(world.queries_s) < 30
