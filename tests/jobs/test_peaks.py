"""A job of 49 s holds 300 MiB for the last 15, and HTCondor's one report saw 23."""

import pytest

from condor_memwatch.condor.jobad import JobAd
from condor_memwatch.jobs import eventlog, groups, report
from condor_memwatch.jobs.fromad import record_of
from jobs import stories
from jobs.schedd import job

SHORT = {"JobCurrentStartTransferOutputDate": 149, "ResidentSetSize_RAW": 23 << 10}
PEAK = {"ImageSize_RAW": 300 << 10, "ImageSize": 350_000, "ImageSizeIsPeakUsage": True}


def sampled(peak_mib, covered_s):
    return {
        "RealMemoryUsage": peak_mib,
        "RealMemoryAverageUsage": 22,
        "SampledSecondsUsage": covered_s,
    }


def record(**attributes):
    return record_of(JobAd.of(job(**{**SHORT, **attributes})))


@pytest.mark.parametrize(
    ("attributes", "peak", "average", "advice"),
    [
        (PEAK, 300, None, 384),
        ({**PEAK, **sampled(23, 34)}, 300, 22, 384),
        ({**PEAK, **sampled(602, 40)}, 602, 22, 768),
        # ImageSize may be the virtual size, or include cache. It is then only a bound.
        ({"ImageSize_RAW": 300 << 10, **sampled(23, 16)}, 23, None, 384),
        ({"ImageSize_RAW": 9000 << 10, **sampled(23, 34)}, 23, 22, 1000),
        ({"ImageSize_RAW": 9000 << 10}, 23, None, 1000),
        ({"ImageSize_RAW": 9000 << 10, **sampled(23, 46)}, 23, 22, 128),
        ({"ImageSize_RAW": 30 << 10, **sampled(23, 16)}, 23, None, 128),
        ({"ImageSize_RAW": 21 << 10, **sampled(20, 16)}, 23, None, 128),  # MemoryUsage is rounded.
        (sampled(23, 16), 23, None, 1000),
        # Docker's is in MiB, a large program's begins large, and an earlier run's may be virtual.
        ({**PEAK, "ImageSize_RAW": 23, **sampled(23, 16)}, 23, None, 1000),
        ({**PEAK, "ExecutableSize": 350_000, **sampled(23, 46)}, 23, 22, 128),
        ({**PEAK, "ImageSize_RAW": 9000 << 10, "NumJobStarts": 2, **sampled(23, 46)}, 23, 22, 128),
    ],
)
def test_the_peak_the_average_and_the_advice(attributes, peak, average, advice):
    found = report.usage_of(record(**attributes))
    assert (found.peak_memory_mib, found.average_memory_mib) == (peak, average)
    assert found.recommended_request_mib == advice


def test_a_long_run_that_is_half_covered_is_judged_by_its_samples():
    long = {"ImageSize_RAW": 9000 << 10, "JobCurrentStartTransferOutputDate": 1100}
    advised = [
        report.usage_of(record(**long, **sampled(23, s))).recommended_request_mib
        for s in (400, 700)
    ]
    assert advised == [1000, 128]


def test_many_jobs_with_too_few_samples_are_not_cut_either():
    [kind] = groups.of([record(ImageSize_RAW=600 << 10, **sampled(23, 16))] * 50).groups
    assert (kind.recommended_request_mib, kind.recommended_retry_mib) == (640, [])


@pytest.mark.parametrize(("first_kib", "peak", "advice"), [(23552, 300, 384), (90_000, 23, 384)])
def test_a_log_shows_that_image_size_is_a_peak_by_its_once_being_the_resident_size(
    first_kib, peak, advice
):
    sizes = "\t23  -  MemoryUsage of job (MB)\n\t23552  -  ResidentSetSize of job (KB)\n...\n"
    log = (
        "001 (1.0.0) 2026-03-01 10:00:00 Job executing on host: <x>\n"
        "\tSlotName: slot1_1@n\n\tMemory = 1024\n...\n"
        f"006 (1.0.0) 2026-03-01 10:00:08 Image size of job updated: {first_kib}\n{sizes}"
        f"006 (1.0.0) 2026-03-01 10:00:49 Image size of job updated: 307200\n{sizes}"
        "005 (1.0.0) 2026-03-01 10:00:49 Job terminated.\n"
        "\t(1) Normal termination (return value 0)\n...\n"
    )
    eventlog.add([log], records := {}, pytest.fail)
    found = report.usage_of(records["1.0"])
    assert (found.peak_memory_mib, found.recommended_request_mib) == (peak, advice)


@pytest.mark.parametrize("slot_mib", [None, 128])
def test_an_image_size_that_goes_on_to_be_virtual_is_no_peak(slot_mib):
    events = [
        stories.execute(slot_mib),
        stories.measure(41068, 41068),
        stories.measure(41068, 1 << 30),
    ]
    assert stories.record(*events, stories.end(41, 100, 128)).peak_mib == 41
