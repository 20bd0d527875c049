"""Scripts that were written against release 1.0 keep working."""

import functools
import importlib
import inspect
from pathlib import Path

import pytest

from agent.test_hook import QuietStartd
from condor_memwatch.decide import cadence, census, gate
from condor_memwatch.sense import meminfo, pressure, zfs
from condor_memwatch.settings import Settings
from testbed.pool import meminfo as made_up_meminfo

# Each line is module:name, and then its arguments. One that had a default ends in "=".
OFFERED = (Path(__file__).parent / "cases/released-1.0.txt").read_text().splitlines()


def test_every_name_is_at_its_old_path_and_takes_its_old_arguments():
    for line in OFFERED:
        path, *arguments = line.split()
        module, names = path.split(":")
        found = importlib.import_module(f"condor_memwatch.{module}")
        found = functools.reduce(getattr, names.split("."), found)
        if not arguments:
            continue
        is_method = "." in names and "self" in inspect.signature(found).parameters
        bind = functools.partial(inspect.signature(found).bind, *[None] * is_method)
        named = [argument.rstrip("=") for argument in arguments]
        bound = bind(**dict.fromkeys(named))
        if not bound.kwargs:  # a wrapper shows no names
            assert list(bind(*named).arguments.items())[is_method:] == list(zip(named, named))
        bind(*(argument for argument in arguments if not argument.endswith("=")))


def test_an_old_path_gives_todays_object():
    from condor_memwatch.agent.snapshot import take
    from condor_memwatch.publish import snapshot

    assert snapshot.take is take
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("condor_memwatch.publish.nothing")


def test_fields_keep_their_old_names():
    counted = census.Census(outside_mib=1, reachable_mib=2, promisable_mib=3, held_mib={})
    assert counted._replace(promisable_mib=4)[:3] == (1, 2, 4)
    assert (counted.reachable_mib, counted.promisable_mib) == (2, 3)
    assert gate.State(reachable=1, promisable=2).promisable == 2
    assert cadence.News(None, 1, 1, rivals=frozenset("a")).rivals == {"a"}


def test_readers_still_leave_their_faults_with_the_kernel(tree):
    tree.write("proc/meminfo", "junk")
    kernel = tree.kernel
    assert meminfo.read(kernel).total_kib is None and zfs.reclaimable_kib(kernel) == 0
    assert pressure.read(kernel, path=pressure.HOST_PATH) == (None, None)
    assert (list(kernel.faults), list(kernel.absences)) == ([meminfo.PATH], [pressure.HOST_PATH])


def test_a_survey_reads_the_node_its_jobs_and_its_slots(tree, tmp_path):
    from condor_memwatch.jobs.store import Store
    from condor_memwatch.jobs.tracker import Tracker
    from condor_memwatch.publish.survey import Survey

    tree.write("proc/meminfo", made_up_meminfo(3700))
    tree.starter(20)
    tree.process(21, "job", 20, mib=100)
    tracker = Tracker(Store(str(tmp_path / "usage"), 10), with_pss=False)
    survey = Survey(tree.kernel, QuietStartd(tmp_path), 10, {}, Settings(), tracker)
    assert not survey.is_at_rest(0)
    assert survey.read(0).available_mib == 3700
    assert (survey.census.reachable_mib, survey.layout.totals.total_mib) == (3800, 8192)
    assert [job.held_kib for job in survey.jobs] == [100 * 1024] and not survey.problem
    assert [usage.memory_mib.peak for usage in tracker.by_slot.values()] == [100]
    assert survey.is_at_rest(1) and not survey.is_at_rest(60)
