"""Rule 7: a job that died of its node is never told that it asked for too little."""

import time

import classad2
import pytest

from condor_memwatch.condor.ads import JobId
from condor_memwatch.condor.streams import Listener
from condor_memwatch.errors import MemwatchError
from condor_memwatch.jobs import clearing, eventlog, report, sources, waste
from condor_memwatch.jobs.kinds import AUTO
from condor_memwatch.jobs.selection import Selection
from jobs import logs
from jobs.schedd import Schedd

END = int(time.time()) - 1000
OVER_LIMIT = (
    "Error from slot1@node: Job has gone over cgroup memory limit of 256 megabytes. "
    "Last measured usage: {} megabytes."
)
HELD = {"JobStatus": 5, "HoldReason": OVER_LIMIT.format(240)}
KILLED = {"JobStatus": 4, "ExitSignal": 9}
RERUN = {"JobStatus": 4, "JobRunCount": 2, "LastHoldReason": OVER_LIMIT.format(240)}
LATER = {"JobCurrentStartDate": END + 500, "EnteredCurrentStatus": END + 600}
OURS = f"shed 5 ap#8.0#1; kill {END} ap#7.0#1"


class Pool(Schedd):
    has_collector = True

    def __init__(self, victims, **job):
        ad = classad2.ClassAd(
            {
                "ClusterId": 7,
                "ProcId": 0,
                "GlobalJobId": "ap#7.0#1",
                "RequestMemory": 256,
                "MemoryUsage": 240,
                "JobCurrentStartDate": END - 100,
                "EnteredCurrentStatus": END + 2,
            }
        )
        ad.update(job)
        super().__init__(queued=[ad])
        self._victims = victims

    def slots(self, *_):
        if self._victims is None:
            raise MemwatchError("the collector is down")
        return [classad2.ClassAd({"Name": "slot1@node", "MemwatchVictims": self._victims})]


def verdict(victims, **job):
    [record], warnings = sources.gather(Pool(victims, **job), [JobId(7, 0)], [])
    assert bool(warnings) == (victims is None)
    found = report.usage_of(record)
    return found.memory_trouble, found.recommended_request_mib, found.release_command


@pytest.mark.parametrize(
    ("job", "release"),
    [
        (HELD, "condor_release 7.0"),
        ({**HELD, "HoldReason": OVER_LIMIT.format(256)}, "condor_release 7.0"),
        ({**HELD, "HoldReason": "via condor_hold"}, None),
        (KILLED, None),
        ({"JobStatus": 4, "ExitCode": 137}, None),
        ({**KILLED, **LATER, "ExitBySignal": False, "JobRunCount": 2}, None),
        ({**KILLED, **LATER, "JobStatus": 2, "JobRunCount": 2}, None),
        ({**RERUN, **LATER}, None),
    ],
)
def test_the_nodes_victim_keeps_its_request(job, release):
    assert verdict(OURS, **job) == ("node-short", 256, release)


@pytest.mark.parametrize("victims", ["", "kill {} other#7.0#1", "kill {} ap#7.01#1", None])
@pytest.mark.parametrize("job", [HELD, KILLED])
def test_any_other_job_at_its_limit_is_told_to_ask_for_more(victims, job):
    assert verdict(victims and victims.format(END), **job) == ("over-request", 512, None)


def test_a_victim_that_then_reaches_its_own_limit_is_not_cleared_again():
    later = {"JobCurrentStartDate": END + 60, "EnteredCurrentStatus": END + 120}
    assert verdict(OURS, **HELD, **later) == ("over-request", 512, None)


@pytest.mark.parametrize(
    ("reason", "trouble"),
    [
        ("Error from slot1@node: Worker node is out of memory", "unclear"),
        ("Error from slot1@bigmemory: output file is missing", None),
        (OVER_LIMIT.format(20), "unclear"),
    ],
)
def test_what_htcondors_own_words_say(reason, trouble):
    assert verdict("", JobStatus=5, HoldReason=reason, MemoryUsage=20)[0] == trouble


@pytest.mark.parametrize(("off_s", "trouble"), [(-3, "node-short"), (3600, "over-request")])
def test_a_log_is_matched_by_the_time_of_the_hold(off_s, trouble):
    events = [*logs.story()[:4], (7, 0, 12, 50, "", {"HoldReason": OVER_LIMIT.format(250)})]
    records = {}
    eventlog.add([logs.classic(events, time.strftime("%F"))], records, pytest.fail)
    [record] = records.values()
    pool = Pool(f"kill {record.runs[-1].ended_at + off_s} ap#7.0#1")
    clearing.clear(pool, [record], pytest.fail)
    assert (record.memory_trouble, record.is_wrongly_held) == (trouble, trouble == "node-short")


def test_only_the_run_that_the_node_ended_is_cleared():
    def run(start):
        hold = {"HoldReason": OVER_LIMIT.format(250)}
        return [(7, 0, 1, start, "", {}), (7, 0, 12, start + 30, "", hold)]

    records = {}
    log = logs.classic(run(10) + run(42) + run(80), time.strftime("%F"))
    eventlog.add([log], records, pytest.fail)
    [record] = records.values()
    clearing.clear(Pool(f"kill {record.runs[1].ended_at - 1} ap#7.0#1"), [record], pytest.fail)
    assert [run.trouble for run in record.runs] == ["over-request", "node-short", "over-request"]


@pytest.mark.parametrize(("victims", "advised"), [(OURS, 256), ("", 512)], ids=["victim", "other"])
def test_waste_does_not_raise_a_victims_request(victims, advised):
    counter = waste.WasteCounter(Pool(victims, **HELD), Selection(), AUTO, Listener())
    counter.ask_schedd()
    assert counter.result().owners[0].groups[0].recommended_request_mib == advised


NODE_RAN_OUT = {"JobStatus": 1, "VacateReason": "Worker node is out of memory"}


@pytest.mark.parametrize(
    ("job", "cleared_if"),
    [
        (HELD, ["if-oom"]),
        (NODE_RAN_OUT, ["if-oom"]),
        (KILLED, ["if-oom", "if-sigkill"]),
        ({"JobStatus": 4, "ExitCode": 137}, ["if-oom", "if-sigkill"]),
        ({"JobStatus": 4, "ExitCode": 0}, []),
        ({"JobStatus": 4, "ExitCode": 1}, []),
        ({**HELD, "HoldReason": "via condor_hold"}, []),
    ],
)
def test_a_possible_victim_is_cleared_only_if_htcondor_saw_it_killed(job, cleared_if):
    for condition in ("if-oom", "if-sigkill"):
        trouble = verdict(f"{condition} {END} ap#7.0#1", **job)[0]
        assert (trouble == "node-short") == (condition in cleared_if)
