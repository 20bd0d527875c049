"""Every run counts once, and a figure that the input cannot hold is said to be an estimate."""

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from condor_memwatch.condor.jobad import JobAd
from condor_memwatch.jobs import held, memory_time, merging, report, rounding
from condor_memwatch.jobs.fromad import record_of
from condor_memwatch.jobs.memory_time import PART_OF_A_RUN, ROUNDED_PEAK, UNKNOWN_REQUEST
from jobs.stories import (
    OVER_SLOT,
    ad,
    as_long,
    end,
    evict,
    execute,
    grow,
    hold,
    hold_for_memory,
    measure,
    record,
    release,
    remove,
)
from jobs.workflows import KILL, rounded_kib


def gib_minutes(job):
    spent = memory_time.of(job)
    return tuple(round(60 * part, 3) for part in (spent.requested, spent.unused, spent.lost))


def from_ad(**changes):
    attributes = {name: value for name, value in ad(7, **changes).items() if value is not None}
    return record_of(JobAd.parse(as_long([attributes])))


RUN = [execute(4096), grow(1024)]  # It ends with the next event, after two minutes.
NODES = [(14, f"Node {n} executing on host: <127.0.0.1:1>\n") for n in (1, 0, 2)]


@pytest.mark.parametrize(
    ("events", "expected", "notes"),
    [
        ([*RUN, end()], (8, 6, 0), ()),
        ([*RUN, end(code=1)], (8, 6, 0), ()),
        ([*RUN, end(code=137)], (8, 6, 8), ()),
        ([*RUN, end(signal=11)], (8, 6, 8), ()),
        ([*RUN, remove()], (8, 6, 8), ()),
        ([*RUN, evict(), hold(1), release(), hold(1), release(), *RUN, end()], (16, 12, 8), ()),
        ([*RUN, hold_for_memory(), release(), execute(8192), end(6144)], (16, 2, 8), ()),
        ([execute(4096), evict()], (0, 0, 4), ()),
        # A start that fails has figures of its own, which are not the last run's.
        ([*RUN, evict(), evict(9, 512, 512), remove()], (8, 6, 8), ()),
        (RUN, (4, 3, 0), (PART_OF_A_RUN,)),
        ([*RUN, *RUN, end()], (12, 9, 4), (PART_OF_A_RUN,)),
        ([execute(), grow(1024), evict()], (0, 0, 0), (memory_time.NO_REQUEST,)),
        (
            [*NODES, execute(), evict(), *NODES, execute(), end(1024, 4096, 4096)],
            (24, 18, 12),
            (memory_time.FIRST_NODE_ONLY, memory_time.CLOSING_FIGURE),
        ),
    ],
)
def test_a_log(events, expected, notes):
    job = record(*events)
    assert (gib_minutes(job), memory_time.notes(job)) == (expected, notes)


TWICE = {"NumJobStarts": 2, "RemoteWallClockTime": 7200, "LastRemoteWallClockTime": 3600}
RAISED = {**TWICE, "peak": 3072, "LastHoldReasonCode": 21, "LastHoldReason": OVER_SLOT}
WAITING = {"CompletionDate": 0, "EnteredCurrentStatus": 999_999, "ExitCode": None}


@pytest.mark.parametrize(
    ("changes", "expected", "notes"),
    [
        (TWICE, (480, 360, 240), ()),
        ({**TWICE, "LastRemoteWallClockTime": None}, (480, 360, 240), ()),
        ({**TWICE, **WAITING, "JobStatus": 5}, (480, 360, 480), ()),
        (
            {**TWICE, **WAITING, "JobStatus": 1, "LastRemoteWallClockTime": None},
            (480, 360, 480),
            (),
        ),
        ({**TWICE, **WAITING, "JobStatus": 2, "ServerTime": 2800}, (600, 450, 480), ()),
        ({**TWICE, **WAITING, "JobStatus": 7, "ServerTime": 2800}, (600, 450, 480), ()),
        (RAISED, (420, 60, 180), (UNKNOWN_REQUEST,)),
        ({**RAISED, "LastHoldReason": KILL.format(2048)}, (360, 60, 120), ()),
        (
            {"JobUniverse": 11, "MaxHosts": 1, "AllRemoteHosts": "a,b,c"},
            (720, 540, 0),
            (memory_time.FIRST_NODE_ONLY,),
        ),
    ],
)
def test_an_ad(changes, expected, notes):
    job = from_ad(**changes)
    assert (gib_minutes(job), memory_time.notes(job)) == (expected, notes)


def test_trailing_spaces_do_not_make_a_request_a_formula():
    text = as_long([ad(7, request=4000, MemoryProvisioned=4096, **TWICE)]).replace("\n", " \n")
    job = record_of(JobAd.parse(text))
    assert (job.request_memory_mib, memory_time.notes(job)) == (4000, ())


def test_a_log_that_is_older_or_newer_than_the_ad_loses_no_run():
    logged = [*RUN, evict(), *RUN, end()]
    submitted = {"QDate": record().submitted_at}
    older = from_ad(**submitted, JobStatus=2, ServerTime=1060)
    assert list(map(gib_minutes, merging.merged([older], [record(*logged)]))) == [(16, 12, 8)]
    newer = from_ad(**submitted, **TWICE | {"NumJobStarts": 3})
    [job] = merging.merged([newer], [record(*logged[:4])])
    assert gib_minutes(job) == (480, 360, 240)


@given(st.integers(5000, 1 << 31))
def test_the_schedds_rounding(kib):
    assert rounding.is_rounded_kib(rounded_kib(kib))
    assert rounding.is_rounded_kib(kib) == (kib == rounded_kib(kib))
    assert -(-rounded_kib(kib) // 1024) in rounding.rounded_mib(-(-kib // 1024))


FIRST = [execute(8192), measure(7_577_600, 7_577_600)]
RECONNECTED = 23, "Job reconnected to slot1_1@node\n"


@pytest.mark.parametrize(
    ("events", "peak_mib", "note"),
    [
        ([*FIRST, evict(), execute(8192), measure(10**7, 10**7), end(9766)], 7400, None),
        ([*FIRST, evict(), execute(8192), evict(9766), execute(8192), end(9766)], 7400, None),
        ([*FIRST, evict(), end(9766)], 7400, None),
        ([*FIRST, evict(), end(9800)], 9800, None),
        ([*FIRST, RECONNECTED, end(9766)], 7400, None),
        ([*FIRST, evict(), execute(16384), measure(10**7 + 4), end(9766)], 9766, None),
        ([*FIRST, evict(), execute(16384), end(9800)], 9800, None),
        ([*FIRST, end(9766)], 9766, None),
        (
            [execute(8192), hold(1), release(), execute(8192), end(9766)],
            9766,
            f"{ROUNDED_PEAK}; {memory_time.CLOSING_FIGURE}",
        ),
    ],
)
def test_a_peak_in_a_log_is_a_measurement(events, peak_mib, note):
    found = report.usage_of(record(*events))
    assert (found.peak_memory_mib, found.note) == (peak_mib, note)


def test_an_ad_with_only_the_rounding_says_so_and_is_not_blamed_for_it():
    stopped = {"JobStatus": 5, "HoldReason": "stopped", "HoldReasonCode": 26}
    job = from_ad(request=8192, peak=None, ResidentSetSize=10**7, **stopped)
    assert (job.peak_mib, job.memory_trouble, memory_time.notes(job)) == (
        9766,
        None,
        (ROUNDED_PEAK,),
    )


def held_job(job, peak_mib):
    found = record(execute(1024), grow(peak_mib), hold_for_memory())
    found.job = job
    return found


def test_held_jobs_share_their_commands_unless_they_differ_twofold():
    jobs = [held_job(f"7.{proc}", 1025 + proc) for proc in range(800)]
    those = "-constraint 'ClusterId == 7 && ProcId >= 0 && ProcId <= 799'"
    assert held.commands(jobs) == [
        f"condor_qedit {those} RequestMemory 3712",
        f"condor_release {those}",
    ]
    assert held.commands([*jobs[:2], held_job("10.0", 50_000), record(*RUN, hold(1))]) == [
        "condor_qedit 7.0 7.1 RequestMemory 2176",
        "condor_qedit 10.0 RequestMemory 100096",
        "condor_release 7.0 7.1 10.0",
    ]


@given(st.lists(st.tuples(*[st.integers(0, 14)] * 4), min_size=1, max_size=4))
def test_the_constraint_means_exactly_the_held_jobs(blocks):
    ids = {(c, p) for a, b, x, y in blocks for c in range(a, b + 1) for p in range(x, y + 1)}
    ids |= {(20, proc) for proc in range(0, 22, 2)}
    *_, command = held.commands(held_job(f"{cluster}.{proc}", 1100) for cluster, proc in ids)
    constraint = classad2.ExprTree(command.split("'")[1])
    every = [(cluster, proc) for cluster in range(22) for proc in range(22)]
    meant = {
        (c, p) for c, p in every if constraint.eval(classad2.ClassAd({"ClusterId": c, "ProcId": p}))
    }
    assert meant == ids


SENT = 40, "Finished transferring output files\n"
WORKING = grow(1024)


@pytest.mark.parametrize(
    ("events", "lost_minutes"),
    [
        ([WORKING, WORKING, WORKING, evict()], 4),
        ([SENT, SENT, WORKING, evict()], 2),
        ([WORKING, SENT, WORKING, hold(1)], 2),
        ([SENT, SENT, WORKING, remove()], 4),  # Nothing will resume from its checkpoint.
    ],
)
def test_a_checkpoint_in_a_log_saves_the_time_before_it(events, lost_minutes):
    job = record(execute(1024), *events)
    assert gib_minutes(job)[2] == lost_minutes


@pytest.mark.parametrize(("committed_s", "lost"), [(3600, 4), (3600 + 2700, 1)])
def test_a_checkpoint_in_an_ad_saves_the_time_before_it(committed_s, lost):
    found = ad(1, CheckpointNumber=2, CommittedTime=committed_s, **TWICE)
    assert memory_time.of(record_of(JobAd.parse(as_long([found])))).lost == pytest.approx(lost)
