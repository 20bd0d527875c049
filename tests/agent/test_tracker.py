import os

import pytest

from agent.world import Process, World
from condor_memwatch.agent.turn import Wishes


def one_job(**options):
    world = World(jobs=0, job_usage=True, **options)
    world.startd_pid = os.getpid()  # The files of a startd that has gone are deleted.
    return world.restart_hook(after_s=0)


def hold(world, mib, seconds, key="20.1"):
    world.jobs = {key: Process(mib, 1024, started_s=0)}
    return world.run(seconds).hook.features.running["job usage"].usages[key].figures()


def test_the_average_is_weighted_by_time_not_by_samples():
    world = one_job()
    for _ in range(100):
        world.hook.wishes = Wishes(scan=True)
        hold(world, 400, 0.1)
    figures = hold(world, 0, 90)
    assert (figures["peak_memory_mib"], figures["peak_pss_mib"]) == (400, None)
    assert (figures["average_memory_mib"], figures["covered_s"]) == pytest.approx((42, 99), abs=3)


def test_a_restart_keeps_the_figures_and_does_not_claim_the_gap():
    world = one_job()
    hold(world, 300, 20)
    figures = hold(world.restart_hook(after_s=40), 100, 20)
    found = [figures[key] for key in ("peak_memory_mib", "average_memory_mib", "covered_s")]
    assert found == pytest.approx([300, 200, 38], abs=4)


def test_the_first_releases_file_is_read():
    world = one_job()
    (world.folder / f"memwatch/usage.{os.getpid()}").write_text(
        "20.1 RecentRealMemoryUsage=5 RealMemoryUsage=700 RealMemoryAverageUsage=50 "
        "RealCpusAverageUsage=0.5 SampledSecondsUsage=90 RecentPssUsage=4 PssUsage=600 "
        "PssAverageUsage=40 PssSeconds=88\n"
    )
    figures = hold(world.restart_hook(), 5, 0.01)
    assert [figures[k] for k in ("peak_memory_mib", "peak_pss_mib", "covered_s")] == [700, 600, 90]


def test_the_slots_next_job_starts_afresh():
    world = one_job()
    hold(world, 300, 10)
    assert hold(world, 5, 3, key="44.9")["peak_memory_mib"] == 5


@pytest.mark.parametrize("damage", ["20.1 RealMemoryUsage=", "\xff\0", "20.1 a=b=c\n"])
def test_a_damaged_store_loses_only_coverage(damage):
    world = one_job()
    (world.folder / f"memwatch/usage.{os.getpid()}").write_text(damage)
    assert 8 <= hold(world.restart_hook(after_s=50), 100, 10)["covered_s"] <= 10


def test_an_unwritable_store_is_reported_and_figures_go_on():
    world = one_job(macros={"LOCK": "/dev/null"})
    assert hold(world, 7, 1)["peak_memory_mib"] == 7
    assert "cannot keep job usage" in "".join(world.problems)


def test_each_answer_of_the_pss_helper_counts_once():
    world = one_job(pss=True)
    answer = world.folder / "memwatch/pss"
    for second, kib in ((1, 102400), (2, 307200)):
        answer.write_text(f"20.1 {kib}\n99.9 1\n")
        os.utime(answer, (second, second))
        figures = hold(world, 1, 10)
    assert (figures["peak_pss_mib"], figures["average_pss_mib"]) == (300, 200)
    assert answer.with_suffix(".request").read_text().startswith("20.1 RecentRealMemoryUsage=1 ")
