import os

import pytest

from condor_memwatch.agent.store import Store
from condor_memwatch.agent.tracker import Tracker
from condor_memwatch.sense.jobs import JobReading


def tracker(folder, with_pss=False):
    return Tracker(Store(str(folder), os.getpid()), with_pss)


def feed(tracking, *samples, key="20.1"):
    for second, mib in samples:
        job = JobReading(key, "slot1", mib * 1024, 0, cpu_s=second / 2, age_s=second, pids=(21,))
        tracking.update([job], {}, second)
    return tracking.by_slot["slot1"].figures()


def test_the_average_is_weighted_by_time_not_by_samples(tmp_path):
    figures = feed(tracker(tmp_path), *[(s, 400) for s in range(11)], (10.01, 0), (100, 0))
    assert (figures["peak_memory_mib"], figures["average_memory_mib"]) == (400, 40)
    assert (figures["average_cpu_cores"], figures["covered_s"]) == (0.5, 100)
    assert figures["peak_pss_mib"] is None


def test_a_restart_keeps_the_figures_and_does_not_claim_the_gap(tmp_path):
    feed(tracker(tmp_path), (0, 300), (10, 300))
    figures = feed(tracker(tmp_path), (50, 100), (60, 100))
    assert [figures[k] for k in ("peak_memory_mib", "average_memory_mib", "covered_s")] == [
        300,
        200,
        20,
    ]


def test_the_slots_next_job_starts_afresh(tmp_path):
    tracking = tracker(tmp_path)
    feed(tracking, (0, 300), (10, 300))
    assert feed(tracking, (11, 5), key="44.9")["peak_memory_mib"] == 5


@pytest.mark.parametrize("damage", ["20.1 RealMemoryUsage=", "\xff\0", "20.1 a=b=c\n"])
def test_a_damaged_store_loses_only_coverage(tmp_path, damage):
    (tmp_path / f"usage.{os.getpid()}").write_text(damage)
    assert feed(tracker(tmp_path), (50, 100), (60, 100))["covered_s"] == 10


def test_an_unwritable_store_is_reported_and_figures_go_on(tmp_path):
    tracking = tracker("/dev/null/memwatch")
    assert feed(tracking, (0, 7))["peak_memory_mib"] == 7
    assert "cannot keep job usage" in tracking.problem


def test_each_answer_of_the_pss_helper_counts_once(tmp_path):
    tracking = tracker(tmp_path, with_pss=True)
    for second, kib in ((0, 102400), (10, 307200)):
        (tmp_path / "pss").write_text(f"20.1 {kib}\n99.9 1\n")
        os.utime(tmp_path / "pss", (second + 1, second + 1))
        figures = feed(tracking, (second, 1), (second + 5, 1))
    assert (figures["peak_pss_mib"], figures["average_pss_mib"]) == (300, 200)
    assert (tmp_path / "pss.request").read_text().startswith("20.1 21 RecentRealMemoryUsage=1 ")
