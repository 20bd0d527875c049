"""What `pool` and `why` say of lending, on ads that the real config and hook have made."""

from unittest import mock

import classad2
import pytest

from admin.slots import FIGURES, slot
from condor_memwatch.admin import waiting
from condor_memwatch.condor.ads import JobId
from config import lent

FULL = {**FIGURES, "Cpus": 16, "Memory": 0, "NumDynamicSlots": 8, "MemwatchJobsMemory": 2400}
LENDS = {"MemwatchMode": "lend", "MemwatchRam": 8192, "MemwatchShort": False}


@pytest.mark.parametrize(
    ("changes", "cores", "lendable_mib"),
    [
        ({}, 16, 5792),
        ({"MemwatchMode": "publish-only"}, 16, 5792),
        ({"Memory": 500}, 16, 5292),
        ({"DetectedFreeMemory": 3000}, 16, 3000),
        ({"MemwatchJobsMemory": 9000}, 16, 0),
        ({"MemwatchJobsMemory": "lots"}, 16, 0),
        ({"Cpus": 0}, 0, 0),
        ({"Memory": 1024}, 0, 0),
        ({"Memory": 3000, "NumDynamicSlots": 1}, 0, 0),
        ({"State": "Drained"}, 0, 0),
    ],
)
def test_what_could_be_lent_counts_only_where_cores_wait(show, changes, cores, lendable_mib):
    report = show([slot("a", FULL | changes), slot("b", FULL | changes)], "--json")
    assert (report["cores_behind_requests"], report["lendable_mib"]) == (
        2 * cores,
        2 * lendable_mib,
    )
    assert report["nodes"][0]["lendable_mib"] == lendable_mib


LENT = FULL | LENDS | {"MemoryHeadroom": 0, "MemwatchLent": 4096, "MemwatchBorrowers": 4}


def test_a_node_that_has_lent_is_not_short_unless_it_says_so(show):
    shown = show([slot("a", LENT, Memory=2048), slot("b", LENT, MemwatchShort=True)])
    assert "1 short, 1 ok" in shown and "Lent: 8192 MiB, to 8 jobs." in shown


@pytest.mark.parametrize("room_mib", [0, 700])
def test_a_lender_says_itself_what_it_could_still_lend(show, room_mib):
    rooms = {"MemwatchLoanRoom": room_mib, "MemwatchLoanCpus": 12, "MemwatchPlaceRoom": 0}
    report = show([slot("a", LENT | rooms, Memory=room_mib)], "--json")
    assert (report["cores_behind_requests"], report["lendable_mib"]) == (12, room_mib)


def explained(ad, **job):
    ad = lent.for_negotiator(ad)
    ad.update({**LENDS, "TotalSlotCpus": 24})
    job = classad2.ClassAd({"ClusterId": 1, "ProcId": 0, "JobStatus": 1, "RequestCpus": 1, **job})
    job["Requirements"] = classad2.ExprTree("TARGET.Memory >= RequestMemory")
    daemons = mock.Mock(**{"slots.return_value": [ad]})
    daemons.schedd_setting.return_value = ""
    daemons.if_quick.return_value = None
    daemons.queued.side_effect = lambda wanted, *_, **__: [] if "LastRej" in wanted else [job]
    return waiting.explain(daemons, JobId(1, 0))[0].nodes[0]


@pytest.mark.parametrize(
    ("credit", "job", "cause", "words"),
    [
        (5000, {}, "fits", ""),
        (5000, {"RequestMemory": 6000}, "loan", "can lend 4408 MiB now"),
        (0, {}, "loan", "can lend nothing"),
        (5000, {"MemwatchBorrow": False}, "loan", "MemwatchBorrow"),
        (5000, {"JobUniverse": 11}, "loan", "parallel"),
        (5000, {"NumJobStarts": 2}, "loan", "started 2 times"),
        (5000, {"NumJobStarts": "2"}, "loan", "started 2 times"),
        (5000, {"RequestGPUs": 1}, "loan", "MEMWATCH_MAY_BORROW"),
        (5000, {"RequestCpus": 16}, "loan", "could have 15 cores"),
        (5000, {"RequestMemory": 10240}, "slot-memory", "has 8192 MiB"),
    ],
)
def test_why_explains_a_wait_for_a_loan(credit, job, cause, words):
    found = explained(
        lent.slot(lent=(1024, 1), credit=credit + 1024), **{"RequestMemory": 1024, **job}
    )
    assert found.cause == cause and words in found.detail
    assert found.too_big == (cause == "slot-memory")
    assert ("lower" in found.next_step) == ("4408" in words or "cores" in words)
