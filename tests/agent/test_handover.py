"""A reconfig starts a new hook, which must go on where the last one stopped."""

import json
import math

import pytest

import journals
from agent.world import World
from condor_memwatch.agent.config import Config


def reopened_s(world):
    return next(t.sample.now_s for t in reversed(world.turns) if t.verdict.is_starved)


def killed_at_10_s():
    return World().run(7).leave(20).run(3).kill("1.2").leave(1000)


@pytest.mark.parametrize("reconfigs", [1, 3])
def test_the_hold_after_a_kill_goes_on(reconfigs):
    world = killed_at_10_s()
    for _ in range(reconfigs):
        world.run(6).restart_hook()
    world.run(100)
    assert reopened_s(world) == pytest.approx(10 + 60, abs=1)
    assert all(turn.verdict.is_starved for turn in world.turns if 10 < turn.sample.now_s < 69)
    assert len(world.entries("kill")) == 1


@pytest.mark.parametrize(("low_mib", "state"), [(100, "starved"), (3700, "short")])
def test_a_slow_reopening_goes_on_and_is_not_begun_again(low_mib, state):
    world = World(8192, jobs=0).leave(low_mib).run(10).leave(7900).run(6).restart_hook()
    assert world.run(8).verdict.state == state
    assert world.run(2).verdict.state == "healthy"


def test_a_short_node_that_stops_being_starved_waits_for_the_slots():
    world = World(8192, jobs=0, answer_s=9, reopen_s=0).leave(100).run(2).leave(3700).run(10)
    assert "healthy" not in {turn.verdict.state for turn in world.turns}


def test_version_1_of_the_gates_file_is_read():
    world = World(8192, jobs=0).run(10)
    path = world.folder / "memwatch/startd.json"
    heading = {key: json.loads(path.read_text())[key] for key in ("version", "boot")}
    rises = ("small_since_s", "small_lowest", "large_since_s", "large_lowest")
    figure = {"value": 100, **dict.fromkeys(rises, math.inf)}
    names = ("available", "for_requests", "shared_for_requests", "calm_percent")
    saved = {**heading, "saved_s": 9, "killed_s": -math.inf, **dict.fromkeys(names, figure)}
    path.with_name("gate.json").write_text(json.dumps(saved))
    assert "still recovering from 100 MiB" in world.restart_hook().run(2).verdict.reason


def test_a_healthy_node_leaves_nothing_that_could_close_it():
    world = killed_at_10_s().run(90)
    assert not (world.folder / "memwatch/gate.json").exists()


@pytest.mark.parametrize(
    "change",
    [
        {"boot": "an earlier one"},
        {"version": 2},
        {"saved_s": 1e9},
        {"saved_s": -1e9},
        {"killed_s": "soon"},
        {"available": None},
        {"available": {"value": []}},
    ],
    ids=str,
)
def test_a_file_that_is_old_or_damaged_closes_no_healthy_node(change):
    world = killed_at_10_s().run(6)
    path = world.folder / "memwatch/gate.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert world.leave(1100).restart_hook().run(2).verdict.state == "healthy"


def test_a_folder_that_cannot_be_written_is_reported_and_the_gate_works():
    world = World(macros={"LOCK": "/dev/null"}).leave(100).run(3)
    assert world.verdict.is_starved and "cannot keep the gate's state" in "".join(world.problems)


def test_a_reconfig_in_a_shortage_makes_one_incident_whatever_uname_says():
    world = World(answer_s=3).run(10).leave(100).run(10).restart_hook().run(10)
    world.leave(1000).run(30)
    _, [incident], _ = journals.read(world.folder)
    assert (incident.node, incident.has_ended) == ("node", True)


@pytest.mark.parametrize(
    ("configured", "name"),
    [
        ("", "n1.example.org"),
        ("n1", "n1.example.org"),
        ("pilot", "pilot@n1.example.org"),
        ("pilot@elsewhere", "pilot@elsewhere"),
    ],
)
def test_the_startds_name_is_known_before_it_answers(configured, name):
    macros = {"STARTD_NAME": configured, "FULL_HOSTNAME": "n1.example.org"}
    assert Config(macros).startd_name == name
