import classad2
import pytest

from condor_memwatch.admin import waiting
from condor_memwatch.condor.ads import JobId
from condor_memwatch.condor.streams import Listener
from condor_memwatch.errors import MemwatchError
from condor_memwatch.jobs import report, sources
from condor_memwatch.jobs.schedd import Schedd as Asked
from condor_memwatch.jobs.selection import Selection
from jobs.schedd import Schedd, job
from jobs.stories import OVER_SLOT

SAMPLED = {"RealMemoryUsage": 350, "RealMemoryAverageUsage": 200, "SampledSecondsUsage": 98}


def read(**options):
    asked = Asked(Schedd(**options), Listener())
    return list(map(report.usage_of, asked.records(asked.search(JobId(7, None)))))


def test_htcondors_own_figures():
    [found] = read(ended=[job()])
    assert found[:3] == ("7.0", "finished", 1000)
    assert (found.peak_memory_mib, found.peak_pss_mib, found.average_memory_mib) == (400, 300, None)
    assert (found.run_s, found.average_cpu_cores, found.recommended_request_mib) == (100, 0.5, 512)


@pytest.mark.parametrize(
    ("run_s", "covered_s", "peak"),
    [(100, 98, 350), (100, 20, 400), (11, 9, 350), (11, 1, 400), (11, 0, 400), (24, 10, 400)],
)
def test_our_peak_counts_if_it_covers_the_run(run_s, covered_s, peak):
    sampled = {**SAMPLED, "SampledSecondsUsage": covered_s}
    [found] = read(ended=[job(**sampled, JobCurrentStartTransferOutputDate=100 + run_s)])
    assert found.peak_memory_mib == peak
    assert found.average_memory_mib == (200 if 2 * covered_s >= run_s else None)


def test_a_request_that_follows_the_jobs_use_is_read_from_its_slot():
    [found] = read(ended=[job(RequestMemory=classad2.ExprTree("MemoryUsage"))])
    assert found.request_memory_mib == 1024


def test_a_hold_for_memory_is_told_once():
    reason = "over its memory limit"
    [found] = read(queued=[job(JobStatus=5, HoldReason=reason, LastHoldReason=reason)])
    assert (found.status, found.incidents) == ("held", [{"kind": "hold", "reason": reason}])


def test_the_newest_job_of_each_number_counts():
    ended = [job(ProcId=1, RequestMemory=2), job(ProcId=1, RequestMemory=1), job()]
    found = read(ended=ended, queued=[job(JobStatus=1, RequestMemory=3)])
    assert [(one.job, one.request_memory_mib) for one in found] == [("7.0", 3), ("7.1", 2)]


@pytest.mark.parametrize(("on_slot", "current"), [("ours", 77), ("the next job", None)])
def test_a_running_jobs_figures_come_from_its_slot(on_slot, current):
    slot = classad2.ClassAd({"GlobalJobId": on_slot, "RecentRealMemoryUsage": 77})
    [found] = read(queued=[job(JobStatus=2, GlobalJobId="ours", RemoteHost="a@b")], slot=slot)
    assert (found.status, found.current_memory_mib) == ("running", current)


def test_an_unknown_job_is_an_error():
    with pytest.raises(MemwatchError, match="cluster 7 is in neither"):
        read()


def gathered(schedd, *job_ids, **selection):
    records, warnings = sources.gather(schedd, job_ids, [], Selection(**selection))
    return [record.job for record in records], warnings


def test_the_schedds_limit_is_not_taken_for_no_such_job():
    schedd = Schedd(ended=[job(ClusterId=9), job(ProcId=1), job()], limit=2)
    for ask in (
        lambda: gathered(schedd, JobId(7, 0)),
        lambda: waiting.explain(schedd, JobId(7, 0))[0],
    ):
        with pytest.raises(MemwatchError, match=r"may be in the history: .* newest 2 records"):
            ask()
    jobs, [warning] = gathered(schedd, JobId(7, None))
    assert jobs == ["7.1"] and "HISTORY_HELPER_MAX_HISTORY" in warning
    assert gathered(schedd, JobId(7, 1)) == (["7.1"], [])


def test_a_dag_means_its_nodes_and_theirs():
    dagman = {"JobUniverse": 7, "Cmd": "/usr/bin/condor_dagman"}
    ended = [
        job(ClusterId=8, DAGManJobId=7, Owner="ann"),
        job(ClusterId=9, DAGManJobId=7, **dagman),
        job(ClusterId=10, DAGManJobId=9, Owner="bo"),
        job(ClusterId=11),
    ]
    for own_ad in ([job(**dagman)], []):
        assert gathered(Schedd(ended + own_ad), JobId(7, 0)) == (["8.0", "10.0"], [])
    assert gathered(Schedd(ended), JobId(7, None), owners=["bo"]) == (["10.0"], [])
    assert gathered(Schedd([job(**dagman)]), JobId(7, None)) == (["7.0"], [])


def test_a_job_that_is_in_both_the_queue_and_the_history_counts_once():
    assert gathered(Schedd([job(), job(ProcId=1)], [job()])) == (["7.0", "7.1"], [])


HELD = {"JobStatus": 5, "HoldReason": OVER_SLOT, "HoldReasonCode": 21, "HoldReasonSubCode": 102}
RELEASED = {"JobStatus": 1, "LastHoldReasonCode": 34, "LastHoldReasonSubCode": 102}


@pytest.mark.parametrize(
    ("changes", "trouble", "advised", "commands"),
    [
        (HELD, "over-request", 2048, ["condor_qedit 7.0 RequestMemory 2048", "condor_release 7.0"]),
        ({**HELD, "RequestMemory": 3000}, "over-request", 3000, ["condor_release 7.0"]),
        ({**HELD, "HoldReason": "disk usage exceeded request_disk"}, None, 1000, []),
        ({**HELD, "HoldReasonCode": 1, "ExitSignal": 9}, None, 1000, []),
        (RELEASED, "unclear", 2048, []),
        ({**RELEASED, "JobStatus": 3, "CompletionDate": 0}, "unclear", 2048, []),
        ({"JobStatus": 3, "ExitCode": 0}, None, 512, []),
        ({**RELEASED, "JobStatus": 4, "JobRunCount": 2}, "unclear", 512, []),
        ({"ExitCode": 1}, None, 1000, []),
        ({"ExitCode": 0, "ExitBySignal": False, "ExitSignal": 9}, None, 512, []),
        ({"ExitCode": 137, "ResidentSetSize_RAW": 1000 * 1024}, "over-request", 2048, []),
        ({"ResidentSetSize_RAW": 0, "ResidentSetSize": 0}, None, None, []),
    ],
)
def test_an_ad_is_judged_by_its_codes_and_figures(changes, trouble, advised, commands):
    [found] = read(queued=[job(**changes)])
    assert (found.memory_trouble, found.recommended_request_mib) == (trouble, advised)
    assert found.held_commands == commands
    if commands:
        answer = waiting.explain(
            Schedd(queued=[job(JobCurrentStartDate=None, **changes)]), JobId(7, 0)
        )[0]
        assert answer.held_commands == commands
        assert all(command in answer.summary for command in commands)


def test_a_run_keeps_the_request_that_it_had():
    [found] = read(queued=[job(**HELD, RequestMemory=3000)])
    assert (found.request_memory_mib, found.runs[0]["request_mib"]) == (3000, 1024)


def test_a_hold_while_idle_does_not_lengthen_the_run():
    ad = job(JobStatus=5, LastVacateTime=120, EnteredCurrentStatus=9000)
    del ad["CompletionDate"], ad["JobCurrentStartTransferOutputDate"]
    assert read(queued=[ad])[0].run_s == 20


def test_a_parallel_job_is_said_to_be_measured_on_one_node():
    assert "only its first node" in read(ended=[job(JobUniverse=11)])[0].note
