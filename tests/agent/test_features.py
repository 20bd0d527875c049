"""No feature can stop the gate, and none is loaded unless it is on."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.all_on import ALL_ON, FILES, NAMES, classes
from agent.world import World
from condor_memwatch.agent import debug, logfile
from condor_memwatch.agent.errands import Errand, in_thread
from testbed.pool import wait_until
from testbed.roots import CHECKOUT


def fail(*_):
    raise IndexError("a bug")


@pytest.mark.parametrize(("method", "said"), [("__init__", "start {}"), ("update", "{} failed")])
@pytest.mark.parametrize("name", NAMES)
def test_a_feature_that_fails_is_named_and_the_gate_works_on(monkeypatch, name, method, said):
    monkeypatch.setattr(classes()[name], method, fail)
    world = World(8192, jobs=0, textfile="/nonexistent/x.prom", **ALL_ON)
    problem = f"{said.format(name)}: IndexError('a bug') at test_features.py:"
    assert world.leave(3700).run(5, may_fail=True).times_s("FirstUpdateMemwatchUsable = 3444")
    assert world.times_s(problem)
    assert world.leave(100).run(700, may_fail=True).verdict.is_starved
    assert problem in "".join(world.problems)


@pytest.mark.parametrize("name", [*NAMES, "the gate's state"])
def test_a_file_that_hangs_at_the_start_costs_only_its_own_feature(tmp_path, name):
    """To open a pipe that has no writer blocks, as a dead file server does."""
    folders = {"LOG": str(tmp_path), "LOCK": str(tmp_path)}
    world = World(8192, jobs=0, textfile=tmp_path / "x.prom", macros=folders, **ALL_ON)
    world.startd_pid, world.spawn = os.getpid(), in_thread
    pipe = tmp_path / {**FILES, "the gate's state": "memwatch/gate.json"}[name].format(
        **vars(world)
    )
    os.mkfifo(pipe)
    world.restart_hook().leave(3700)
    others = [other for other in NAMES if other != name]
    try:
        wait_until(lambda: list(world.run(0.1).hook.features.running) == others, interval=0.01)
        assert world.run(30).verdict.usable_mib == 3444
        assert [p for p in world.problems if name in p and "gave no answer in 25 s" in p]
    finally:
        os.close(os.open(pipe, os.O_WRONLY))
    wait_until(lambda: list(world.run(0.1).hook.features.running) == NAMES, interval=0.01)
    world.hook.writer.finish(10)


@pytest.mark.parametrize(
    "purpose",
    [
        "keep the gate's state",
        "keep the orders to shed",
        "keep the jobs' forecasts",
        "write the journal",
        "write the startd's log",
        "keep job usage",
        "hand job usage to the starters",
        "read the jobs' PSS",
        "write MEMWATCH_TEXTFILE",
        "write the debug log",
    ],
)
def test_a_write_that_hangs_is_named_and_the_gate_and_shedding_work_on(
    debugged, monkeypatch, tmp_path, purpose
):
    def run_unless_it_hangs(errand, chore, run=Errand._run):
        if chore.purpose != purpose:
            run(errand, chore)

    world = debugged(textfile=tmp_path / "x.prom", pss=True, **ALL_ON).run(10)
    monkeypatch.setattr(Errand, "_run", run_unless_it_hangs)
    assert world.leave(50).run(5).leave(400).run(40).verdict.is_starved
    assert list(world.jobs) == ["1.0", "1.1", "1.2"]
    hung = [problem for problem in world.problems if "gave no answer" in problem]
    assert [problem.partition(": ")[0] for problem in hung] == [f"cannot {purpose}"]


def under_a_cap(script):
    """A read without a bound would meet this cap, and not the end of this machine's RAM."""
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))\n"
    command = [sys.executable, "-c", cap + script]
    return subprocess.check_output(command, cwd=CHECKOUT / "tests", text=True)


def test_files_without_end_are_read_in_part_and_the_journal_is_a_problem(tmp_path):
    (tmp_path / "memwatch").mkdir()
    for name in (*FILES.values(), "memwatch/gate.json", "memwatch/pss"):
        (tmp_path / name.format(startd_pid=1)).symlink_to("/dev/full")
    settings = {"textfile": f"{tmp_path}/x.prom", "pss": "true", **ALL_ON}
    settings["macros"] = {"LOG": str(tmp_path), "LOCK": str(tmp_path)}
    shown = under_a_cap(
        "from agent.world import World\n"
        f"world = World(**{settings}).leave(20).run(5)\n"
        "print(world.verdict.state, len(world.hook.features.running), *world.problems, sep='\\n')"
    ).splitlines()
    assert shown[:2] == ["starved", str(len(NAMES))]
    full = f"cannot write the journal: {tmp_path}/MemwatchJournal: No space left on device"
    assert [line for line in shown if line.startswith("cannot")] == [full]


def test_a_kernels_file_without_end_is_a_fault(tmp_path):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/meminfo").symlink_to("/dev/full")
    shown = under_a_cap(
        "from condor_memwatch.linux import kernel, node\n"
        f"print(node.NodeSensor(kernel.Kernel('{tmp_path}'), None).read().faults[0].message)"
    )
    assert shown == "/proc/meminfo: File too large\n"


def test_a_feature_that_fails_lets_go_of_the_gate_and_of_the_collector(monkeypatch):
    world = World(shed="true", exit_s=99).run(10).leave(50).run(5)
    assert world.times_s("- orders") and world.turns[-1].wishes.no_update
    monkeypatch.setattr(classes()["shedding"], "update", fail)
    world.leave(1000).run(25, may_fail=True)
    assert world.verdict.state == "healthy" and world.pushes_s[-1] > 30


def test_a_passing_failure_is_shown_for_ten_minutes(monkeypatch):
    world = World()
    with monkeypatch.context() as patched:
        patched.setattr(classes()["the journal"], "update", fail)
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
            "lend": st.sampled_from(["false", "dry-run", "true"]),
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


@pytest.mark.parametrize("name", NAMES)
def test_the_gate_loads_no_feature(name):
    package = ".".join(classes()[name].__module__.split(".")[:3])
    assert package not in loaded_by("agent.main")


def test_only_the_features_that_are_on_are_loaded():
    assert list(World(publish_only=True).run(1).hook.features.running) == ["the journal"]


def test_the_deadman_is_armed_before_the_rest_of_the_hook_is_loaded():
    script = """
import runpy, sys
def watch(event, arguments):
    if event == "import" and arguments[0].endswith("agent.main"):
        print(open("/proc/self/timers").read().count("signal: 9/"))
sys.addaudithook(watch)
sys.argv[1:] = ["--version"]
runpy.run_path("hooks/memwatch", run_name="__main__")"""
    command = [sys.executable, "-I", "-S", "-c", script]
    assert subprocess.check_output(command, cwd=CHECKOUT, text=True).split()[0] == "1"


def test_the_pss_helper_loads_nothing_of_the_gate():
    ours = [name for name in loaded_by("agent.usage.pss_helper") if ".agent." in name]
    assert {name.rpartition(".")[2] for name in ours} == {"tools", "usage", "sandbox", "pss_helper"}


@pytest.fixture
def debugged(monkeypatch):
    monkeypatch.setattr(debug, "_file", None)  # This puts it back after the test.
    return lambda **options: World(debug=True, **options)


def test_the_debug_log_says_what_was_read_what_was_decided_and_why(debugged):
    world = debugged(shed="true").run(3).grow("mat\nlab", 1100, 50).run(20).leave(600).run(25)
    log = (world.folder / debug.NAME).read_text()
    for words in (
        "available_mib=871",
        "is left for requests; a healthy node has 1536",
        "decided short",
        "just after a job was shed",
        "MiB a second",
        "shed: Job(key='1.3'",
        "pushed to the collector: there is urgent news",
        "scanned 4 jobs",
    ):
        assert words in log
    assert all(line[:2] == "20" and line.isprintable() for line in log.splitlines())


def test_the_debug_log_is_bounded(debugged, monkeypatch):
    monkeypatch.setattr(logfile, "LARGEST_FILE", 10_000)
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
