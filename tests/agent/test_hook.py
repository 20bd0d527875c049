"""The hook, on made-up /proc trees."""

import itertools
import shutil
import threading
import time

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.on_tree import QuietStartd, hook_on
from condor_memwatch import __version__, attributes
from testbed.pool import meminfo


def queries():
    return [thread for thread in threading.enumerate() if thread.name == "errand"]


def await_queries():
    for query in queries():
        query.join()


@pytest.fixture
def run_hook(tree, tmp_path, capsys):
    def run(*changes, **options):
        hook, clock = hook_on(tree.kernel, tmp_path, **options)
        for change in [lambda: None, *changes]:
            await_queries()
            change()
            clock.now_s += 5
            hook.step()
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
    assert reason.endswith("7992 MiB is held outside HTCondor (programs 7992 MiB)")


def test_a_slow_look_at_an_idle_node_does_not_hide_the_next_job(tree, run_hook, monkeypatch):
    monkeypatch.setattr(time, "thread_time", itertools.count(step=0.2).__next__)
    tree.process(11, "memwatch", 10)
    tree.write("proc/10/task/10/children", "11 ")

    def start_job():
        tree.write("proc/10/task/10/children", "11 20 ")
        tree.starter(20)
        tree.process(21, "job", 20, mib=100)

    ads = parse(run_hook(start_job).out)
    tables = [ad["FirstUpdateMemwatchJobs"] for ad in ads if "FirstUpdateMemwatchJobs" in ad]
    assert tables[0] == "" and ",100,100,100," in tables[-1]


def test_a_kills_victim_is_named_on_the_very_turn(tree, tmp_path):
    def count(kills):
        tree.write("proc/vmstat", f"oom_kill {kills}\n")
        tree.write("sys/fs/cgroup/htcondor/memory.events", f"oom 0\noom_kill {kills}\n")

    tree.mount_cgroups("/daemons")
    tree.cgroup("/htcondor/slot1_1@node", {"anon": 900})
    tree.starter(20)
    tree.process(21, "job", 20, mib=900, cgroup="0::/htcondor/slot1_1@node")
    tree.write("proc/meminfo", meminfo(20))
    count(0)
    hook, clock = hook_on(tree.kernel, tmp_path)
    hook.step(), hook.step()
    tree.exit(21)
    shutil.rmtree(tree.path / "sys/fs/cgroup/htcondor/slot1_1@node")
    count(1)
    clock.now_s += 0.25
    hook.step()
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


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ({}, "gate"),
        ({"publish_only": "true", "shed": "true"}, "publish-only"),
        ({"shed": "dry-run"}, "gate"),
        ({"shed": "true"}, "shed"),
        ({"late": "MEMWATCH_SHED = true"}, "gate"),  # This is set too late for the config.
    ],
)
def test_the_mode_in_effect_is_advertised_with_the_version(run_hook, options, mode):
    ad = node_ads(run_hook(lambda: None, **options).out)[-1]
    assert (ad["MemwatchMode"], ad["MemwatchVersion"]) == (mode, __version__)


@given(st.text())
def test_any_text_stays_one_string(text):
    line = f"Reason = {attributes.literal(text)}\nNext = 1\n"
    ad = classad2.parseOne(line, classad2.ParserType.Old)
    assert len(ad.eval("Reason")) == len(text) and ad["Next"] == 1 and len(ad) == 2


@pytest.mark.parametrize("answered", [0, 1], ids=["the-slots", "a-jobs-request"])
def test_no_verdict_waits_for_condor_status(tree, tmp_path, capsys, answered):
    tree.starter(20)
    tree.process(21, "job", 20, mib=100)
    answers = threading.Semaphore(answered)

    class StuckStartd(QuietStartd):
        def list_slots(self, job_keys):
            assert answers.acquire(timeout=30)
            return super().list_slots(job_keys)

    hook, clock = hook_on(tree.kernel, tmp_path, kind=StuckStartd)
    if answered:
        await_queries()
    for available in (6000, 6000, 100):
        tree.write("proc/meminfo", meminfo(available))
        hook.step()
        clock.now_s += 0.25
    assert {ad.eval("MemoryStarved") for ad in node_ads(capsys.readouterr().out)} == {True}
    assert len(queries()) == 1
    answers.release()
    await_queries()
