"""No feature can stop the gate, and none is loaded unless it is on."""

import importlib
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.world import World
from condor_memwatch.agent import debug, features
from condor_memwatch.agent.settings import Settings
from testbed.roots import CHECKOUT

ALL_ON = {"shed": "true", "job_usage": True, "textfile": "/nonexistent/x.prom"}
FEATURES = dict(features.wanted(Settings(**ALL_ON)))


def fail(*_):
    raise IndexError("a bug")


def class_of(name):
    module, _, kind = FEATURES[name].partition(":")
    return getattr(importlib.import_module(f"condor_memwatch.agent.{module}"), kind)


@pytest.mark.parametrize("method", ["__init__", "update"])
@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_that_fails_is_named_and_the_gate_works_on(monkeypatch, name, method):
    monkeypatch.setattr(class_of(name), method, fail)
    world = World(8192, jobs=0, **ALL_ON).leave(3700).run(5, may_fail=True)
    assert world.times_s("FirstUpdateMemwatchUsable = 3444")
    assert world.times_s(f"{name} failed: IndexError('a bug') at test_features.py:")
    assert world.leave(100).run(700, may_fail=True).verdict.is_starved
    assert any(problem.startswith(name) for problem in world.problems)


def test_a_feature_that_fails_lets_go_of_the_gate_and_of_the_collector(monkeypatch):
    world = World(shed="true", exit_s=99).run(10).leave(50).run(5)
    assert world.times_s("- orders") and world.turns[-1].push.not_now
    monkeypatch.setattr(class_of("shedding"), "update", fail)
    world.leave(1000).run(25, may_fail=True)
    assert world.verdict.state == "healthy" and world.pushes_s[-1] > 30


def test_a_passing_failure_is_shown_for_ten_minutes(monkeypatch):
    world = World()
    with monkeypatch.context() as patched:
        patched.setattr(class_of("the journal"), "update", fail)
        world.run(0.01, may_fail=True)
    assert world.run(590, may_fail=True).problems and not world.run(20).problems


@settings(max_examples=40)
@given(
    st.fixed_dictionaries(
        {
            "reserve_mib": st.sampled_from([0, 1, "50%"]),
            "shed": st.sampled_from(["dry-run", "true"]),
            "publish_only": st.booleans(),
            "reopen_s": st.sampled_from([0, 20]),
            "job_usage": st.just(True),
        }
    ),
    st.sampled_from([2048, 1 << 20]),
    st.lists(st.tuples(st.sampled_from([0, 50, 300, 900]), st.booleans()), min_size=1, max_size=4),
)
def test_no_setting_and_no_shortage_makes_a_feature_fail(chosen, ram_mib, steps):
    world = World(ram_mib, jobs=6, **chosen).run(3)
    for available, kills in steps:
        world.more = {"pressure_full_percent": 60}
        if kills and world.jobs:
            world.kill(next(iter(world.jobs)))
        for _ in range(5):
            world.reclaims += 1
            world.leave(available).run(1)
    assert not [problem for problem in world.problems if "failed" in problem]


def loaded_by(module):
    # -S leaves every other package out of reach.
    script = (
        f"import sys; sys.path.append('lib'); import condor_memwatch.{module}; print(*sys.modules)"
    )
    command = [sys.executable, "-I", "-S", "-c", script]
    return subprocess.check_output(command, cwd=CHECKOUT, text=True).split()


def test_the_gate_loads_no_feature_and_no_logging():
    parts = {part for module in loaded_by("agent.main") for part in module.split(".")}
    assert not parts & {"shedding", "journal", "usage", "prometheus", "handover", "logging"}


def test_only_the_features_that_are_on_are_loaded():
    assert list(World(publish_only=True).hook.features) == list(FEATURES)[1:3]


def test_the_pss_helper_loads_nothing_of_the_gate():
    ours = [name for name in loaded_by("agent.usage.pss_helper") if ".agent." in name]
    assert {name.rpartition(".")[2] for name in ours} == {"tools", "usage", "sandbox", "pss_helper"}


@pytest.fixture
def debugged(monkeypatch):
    monkeypatch.setattr(debug, "_logger", None)  # This puts it back after the test.
    return lambda **options: World(debug=True, **options)


def test_the_debug_log_says_what_was_read_what_was_decided_and_why(debugged):
    world = debugged(shed="true").run(3).grow("mat\nlab", 1100, 50).run(20).leave(600).run(25)
    log = (world.folder / debug.NAME).read_text()
    for words in (
        "available_mib=871", "is left for requests; a healthy node has 1536", "decided short",
        "just after a job was shed", "MiB a second", "shed: Job(key='1.3'",
        "pushed to the collector: the node's state is new", "scanned 4 jobs",
    ):  # fmt: skip
        assert words in log
    assert all(line[:2] == "20" and line.isprintable() for line in log.splitlines())


def test_the_debug_log_is_bounded(debugged, monkeypatch):
    monkeypatch.setattr(debug, "LARGEST_FILE", 10_000)
    world = debugged().run(300)
    sizes = [path.stat().st_size for path in world.folder.glob(f"{debug.NAME}*")]
    assert len(sizes) == 2 and max(sizes) <= 10_000


def test_a_debug_log_that_cannot_be_written_is_a_problem_and_stops_nothing(debugged):
    world = debugged(macros={"LOG": "/nonexistent"}).leave(100).run(3)
    assert world.verdict.is_starved and world.times_s("cannot write the debug log")


def test_there_is_no_debug_log_by_default():
    world = World().run(3)
    assert not (world.folder / debug.NAME).exists()


def test_a_slot_without_the_gate_is_reported_until_it_has_that():
    world = World(jobs=0)
    world.lacks_gate = True
    assert world.run(5).problems == ["the Requirements of slot1 lack the gate"]
    world.lacks_gate = False
    assert world.run(40).problems == []
