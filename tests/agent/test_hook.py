import itertools
import threading
import time

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from condor_memwatch import __version__
from condor_memwatch.agent import hook
from condor_memwatch.condor.tools import Startd
from condor_memwatch.decide.gate import Slots
from condor_memwatch.decide.tick import Layout, Slot
from condor_memwatch.errors import MemwatchError
from condor_memwatch.publish import classad
from testbed.pool import meminfo


class QuietStartd(Startd):
    """Stands in for the tools alone. The live tests prove what the startd makes of the output."""

    def __init__(self, folder, slots=1, **macros):
        super().__init__()
        self._macros = {"LOCK": str(folder), **macros}
        self._slots = [Slot(f"slot{n + 1}", 8192 // slots) for n in range(slots)]

    def macros(self):
        return self._macros

    def layout(self, _):
        return Layout(self._slots, Slots(8192))


class Clock:
    now_s = 0.0

    def __call__(self):
        return self.now_s


def queries():
    return [thread for thread in threading.enumerate() if thread.name == "slot listing"]


def await_queries():
    for query in queries():
        query.join()


@pytest.fixture
def run_hook(tree, tmp_path, capsys):
    def run(*changes, **options):
        clock = Clock()
        running = hook.Hook(tree.kernel, QuietStartd(tmp_path, **options), 10, clock)
        for change in [lambda: None, *changes]:
            await_queries()
            change()
            clock.now_s += 5
            running.step()
        return capsys.readouterr()

    return run


def parse(output):
    ads, lines = [], []
    for line in output.splitlines():
        assert len(line) < 65536
        if line.startswith("-"):
            ads.append(classad2.parseOne("\n".join(lines), classad2.ParserType.Old))
            assert len(ads[-1]) == len(lines)
            lines = []
        else:
            lines.append(line)
    return ads


def node_ads(output):
    return [ad for ad in parse(output) if "MemorySampleTime" in ad]


def test_classad2_parses_all_that_is_printed(tree, run_hook):
    tree.starter(20)
    tree.process(21, "job", 20, mib=100)
    tree.process(30, 'a"\\\n-\x1b\\', 1, mib=900)
    printed = run_hook(lambda: tree.write("proc/meminfo", meminfo(100)), slots=2000)
    reason = node_ads(printed.out)[-1].eval("MemoryStarvedReason")
    assert reason.endswith("largest: a'/?-?/ (pid 30), 900 MiB")


@pytest.mark.parametrize(
    ("age_s", "available", "starved"),
    [(0, 100, True), (30, 100, True), (31, None, True), (601, None, None), (-100, 100, True)],
)
def test_figures_expire_with_the_age_of_the_collectors_copy(
    tree, run_hook, age_s, available, starved
):
    tree.write("proc/meminfo", meminfo(100))
    ad = node_ads(run_hook().out)[-1]
    del ad["FirstUpdateMemwatchAge"]  # as the startd does
    ad["MyCurrentTime"] = ad["MemorySampleTime"] + age_s
    values = [ad.eval(name) for name in ("DetectedFreeMemory", "MemoryStarved")]
    assert [None if value is classad2.Value.Undefined else value for value in values] == [
        available,
        starved,
    ]


@pytest.mark.parametrize(
    ("sampled_s", "refreshed_s", "stale"),
    [(0, -250, False), (0, 3600, False), (-3600, 0, True), (3600, 0, True)],
    ids=["idle-slot", "set-back-and-alive", "set-forward-and-dead", "set-back-and-dead"],
)
def test_the_startd_is_not_fooled_by_a_step_of_the_clock(run_hook, sampled_s, refreshed_s, stale):
    ad = node_ads(run_hook().out)[-1]
    ad["MemorySampleTime"] = int(time.time()) + sampled_s
    ad["MyCurrentTime"] = int(time.time()) + refreshed_s
    assert ad.eval("MemoryStale") is stale


def test_a_shortage_ends_the_hooks_rest_at_the_next_sample(tree, tmp_path, capsys):
    clock = Clock()
    running = hook.Hook(tree.kernel, QuietStartd(tmp_path), 10, clock)
    await_queries()
    for available in (6000, 6001, 100):
        tree.write("proc/meminfo", meminfo(available))
        running.step()
        clock.now_s += 0.8
    assert node_ads(capsys.readouterr().out)[-1].eval("MemoryStarvedReason").startswith("100 MiB")


def test_a_slow_look_at_an_idle_node_does_not_hide_the_next_job(
    tree, tmp_path, run_hook, monkeypatch
):
    monkeypatch.setattr(time, "process_time", itertools.count(step=0.2).__next__)
    execute = tmp_path / "execute"
    execute.mkdir()

    def start_job():
        (execute / "dir_20").mkdir()
        tree.starter(20)
        tree.process(21, "job", 20, mib=100)

    ads = parse(run_hook(start_job, EXECUTE=str(execute)).out)
    tables = [ad["FirstUpdateMemwatchJobs"] for ad in ads if "FirstUpdateMemwatchJobs" in ad]
    assert tables[0] == "" and ",100,100,100," in tables[-1]


@pytest.mark.parametrize("stalled_s", [0, 100])
def test_the_kill_that_ends_a_shortage_is_seen_and_held_in_full(tree, tmp_path, capsys, stalled_s):
    times_s = []
    running = hook.Hook(tree.kernel, QuietStartd(tmp_path, MEMWATCH_REOPEN_S="1"), 10, times_s.pop)

    def sample(now_s, available, kills, takes_s=0):
        times_s[:] = now_s + takes_s, now_s
        tree.write("proc/meminfo", meminfo(available))
        tree.write("proc/vmstat", f"nr_free_pages 1\nallocstall_normal {kills}\noom_kill {kills}\n")
        running.step()

    sample(0, 100, kills=0)
    sample(0.25, 7000, kills=1, takes_s=stalled_s)
    for later_s in (1, 2, 3, 50):
        sample(stalled_s + later_s, 7000, kills=1)
    assert "the kernel killed" in node_ads(capsys.readouterr().out)[-1].eval("MemoryStarvedReason")


def test_a_kills_victim_is_looked_for_on_the_very_tick(tree, tmp_path):
    tree.starter(20)
    tree.process(21, "job", 20, mib=900)
    tree.write("proc/meminfo", meminfo(20))
    tree.write("proc/vmstat", "nr_free_pages 1\nallocstall_normal 0\noom_kill 0\n")
    clock = Clock()
    running = hook.Hook(tree.kernel, QuietStartd(tmp_path, LOG=str(tmp_path)), 10, clock)
    running.step()
    tree.exit(21)
    tree.write("proc/vmstat", "nr_free_pages 1\nallocstall_normal 1\noom_kill 1\n")
    clock.now_s += 0.25
    running.step()
    assert '"victims":[{"job":null,"slot":"slot1_1"' in (tmp_path / "MemwatchJournal").read_text()


def test_a_vm_job_erases_no_other_jobs_peak(tree, run_hook):
    tree.starter(20)
    tree.process(21, "job", 20, mib=900)

    def start_vm():
        tree.process(21, "job", 20, mib=100, faulted_mib=900)
        tree.starter(30, "slot1_2")
        tree.process(31, "condor_vm-gahp", 30, mib=5)

    ads = parse(run_hook(start_vm, lambda: None).out)
    *_, table = (ad["FirstUpdateMemwatchJobs"] for ad in ads if "FirstUpdateMemwatchJobs" in ad)
    assert table.split(",")[1:3] == ["100", "900"] and "slot1_2" not in table


def test_a_fault_is_reported_once(tree, run_hook):
    texts = ["junk", meminfo(3000), "junk", "more junk"]
    printed = run_hook(*(lambda text=text: tree.write("proc/meminfo", text) for text in texts))
    assert printed.err.count("/proc/meminfo") == printed.err.count("/proc/pressure/memory") == 1


def test_an_unwritable_textfile_is_reported_and_stops_nothing(run_hook):
    printed = run_hook(lambda: None, MEMWATCH_TEXTFILE="/nonexistent/x.prom")
    assert "cannot write MEMWATCH_TEXTFILE" in printed.err
    assert "DetectedFreeMemory" in node_ads(printed.out)[-1]


def test_a_new_hook_on_a_short_node_does_not_count_the_incident_again(tree, tmp_path, monkeypatch):
    slow = threading.Event()
    layout = QuietStartd.layout
    monkeypatch.setattr(QuietStartd, "layout", lambda *given: slow.wait(30) and layout(*given))
    path, clock = tmp_path / "m.prom", Clock()
    for _ in range(2):
        slow.clear()
        startd = QuietStartd(tmp_path, MEMWATCH_TEXTFILE=str(path))
        running = hook.Hook(tree.kernel, startd, 10, clock)
        for _ in range(4):  # the first step comes before the startd has listed its slots
            clock.now_s += 5
            running.step()
            slow.set()
            await_queries()
        assert "\ncondor_memwatch_incidents_total 1\n" in path.read_text()


@pytest.mark.parametrize(
    ("macros", "mode"),
    [
        ({}, "gate"),
        ({"MEMWATCH_PUBLISH_ONLY": "true", "MEMWATCH_SHED": "true"}, "publish-only"),
        ({"MEMWATCH_SHED": "dry-run"}, "gate"),
        ({"MEMWATCH_SHED": "true"}, "gate"),  # this config lacks the file that carries out orders
    ],
)
def test_the_mode_in_effect_is_advertised_with_the_version(run_hook, macros, mode):
    ad = node_ads(run_hook(lambda: None, **macros).out)[-1]
    assert (ad["MemwatchMode"], ad["MemwatchVersion"]) == (mode, __version__)


@given(st.text())
def test_any_text_stays_one_string(text):
    line = f"Reason = {classad.literal(text)}\nNext = 1\n"
    ad = classad2.parseOne(line, classad2.ParserType.Old)
    assert len(ad.eval("Reason")) == len(text) and ad["Next"] == 1 and len(ad) == 2


@pytest.mark.parametrize("answered", [0, 1], ids=["first-listing", "a-jobs-request"])
def test_no_verdict_waits_for_condor_status(tree, tmp_path, capsys, answered):
    tree.starter(20)
    tree.process(21, "job", 20, mib=100)
    answers = threading.Semaphore(answered)

    class StuckStartd(QuietStartd):
        def layout(self, macros):
            assert answers.acquire(timeout=30)
            return super().layout(macros)

    clock = Clock()
    running = hook.Hook(tree.kernel, StuckStartd(tmp_path), 10, clock)
    if answered:
        await_queries()
    for available in (6000, 6000, 100):
        tree.write("proc/meminfo", meminfo(available))
        running.step()
        clock.now_s += 0.25
    assert [ad.eval("MemoryStarved") for ad in node_ads(capsys.readouterr().out)] == [True]
    assert len(queries()) == 1
    answers.release()
    await_queries()


def test_a_failed_listing_is_reported_and_tried_again(run_hook, monkeypatch):
    answers = [Layout([Slot("slot1", 8192)], Slots(8192))]

    def layout(*_):
        if len(answers) < 2:
            raise MemwatchError("denied")
        return answers[0]

    monkeypatch.setattr(QuietStartd, "layout", layout)
    first, *_, last = node_ads(run_hook(lambda: answers.append(None), lambda: None).out)
    assert first["MemwatchProblem"].endswith("which the ledger needs: denied")
    assert "MemwatchProblem" not in last and last.eval("FirstUpdateMemwatchUsable") == 6000 - 256
