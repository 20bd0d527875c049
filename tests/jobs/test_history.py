import classad2
import pytest

from condor_memwatch.condor.ads import JobId
from condor_memwatch.condor.daemons import Daemons
from condor_memwatch.errors import MemwatchError
from condor_memwatch.jobs import history, report

FINISHED = """[ClusterId = 7; ProcId = 0; JobStatus = 4; RequestMemory = 1000;
    MemoryProvisioned = 1024; MemoryUsage = (ResidentSetSize + 1023) / 1024;
    ResidentSetSize = 500000; ResidentSetSize_RAW = 409600; ProportionalSetSizeKb = 307200;
    JobCurrentStartDate = 90; JobCurrentStartExecutingDate = 100; CompletionDate = 230;
    JobCurrentStartTransferOutputDate = 200; RemoteUserCpu = 40; RemoteSysCpu = 10]"""
SAMPLED = {"RealMemoryUsage": 350, "RealMemoryAverageUsage": 200, "SampledSecondsUsage": 98}


def job(**changes):
    ad = classad2.ClassAd(FINISHED)
    ad.update(changes)
    return ad


class Schedd(Daemons):
    """Like the real one, it sends only the attributes that were asked for."""

    def __init__(self, ended=(), queued=(), slot=None):
        self._ended, self._queued, self._slot = ended, queued, slot

    def queued(self, _, projection):
        return self._only(self._queued, projection)

    def history(self, _, projection):
        return self._only(self._ended, projection)

    def slot_now(self, _):
        return self._slot

    def _only(self, ads, names):
        return [classad2.ClassAd({n: ad[n] for n in names if n in ad}) for ad in ads]


def read(**options):
    schedd = Schedd(**options)
    return list(map(report.usage_of, history.records(schedd, history.find(schedd, JobId(7, None)))))


def test_htcondors_own_figures():
    [found] = read(ended=[job()])
    assert found[:3] == ("7.0", "finished", 1000)
    assert (found.peak_memory_mib, found.peak_pss_mib, found.average_memory_mib) == (400, 300, None)
    assert (found.run_s, found.average_cpu_cores, found.recommended_request_mib) == (100, 0.5, 512)


@pytest.mark.parametrize(("covered_s", "peak"), [(98, 350), (20, 400)])
def test_our_peak_counts_if_it_covers_the_run(covered_s, peak):
    [found] = read(ended=[job(**{**SAMPLED, "SampledSecondsUsage": covered_s})])
    assert (found.peak_memory_mib, found.average_memory_mib) == (peak, 200)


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
    [found] = read(queued=[job(JobStatus=2, GlobalJobId="ours")], slot=slot)
    assert (found.status, found.current_memory_mib) == ("running", current)


def test_an_unknown_job_is_an_error():
    with pytest.raises(MemwatchError, match="cluster 7 is in neither"):
        read()
