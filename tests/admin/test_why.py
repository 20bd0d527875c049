from unittest import mock

import classad2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condor_memwatch.admin import causes, nodes, waiting
from condor_memwatch.condor.ads import JobId, value
from condor_memwatch.condor.daemons import Daemons
from condor_memwatch.errors import MemwatchError

JOB = """[ClusterId = 1; ProcId = 0; JobStatus = 1; RequestMemory = 1000; RequestCpus = 1;
    Requirements = TARGET.Licensed && TARGET.Memory >= RequestMemory]"""
POLICY = """[Requirements = Start; Start = Allowed && MemwatchWithheld == 0; Cpus = 1;
    DetectedFreeMemory = 5000; MemorySampleTime = 1; MemoryStale = false]"""
SLOTS = st.fixed_dictionaries(
    {
        "State": st.sampled_from(["Claimed", "Claimed", "Unclaimed", "Owner", "Drained"]),
        "PartitionableSlot": st.booleans(),
        "Memory": st.sampled_from([2000, 500]),
        "Licensed": st.sampled_from([True, False]),
        "Allowed": st.sampled_from([True, False]),
        "MemwatchWithheld": st.sampled_from([0, 2000]),
    }
)


class OneNode(Daemons):
    """The live tests prove what a real collector makes of these constraints."""

    def __init__(self, slots, starved=False):
        super().__init__(20)
        self._slots, self._starved, self.sent = slots, starved, 0

    def queued(self, constraint, *_, **__):
        return [] if "LastRejMatch" in constraint else [classad2.ClassAd(JOB)]

    def accounts(self, *_):
        return []

    def schedd_setting(self, _):
        return ""

    def slots(self, constraint, _=()):
        ads = [classad2.ClassAd(POLICY) for _ in self._slots]
        for n, (ad, slot) in enumerate(zip(ads, self._slots), 1):
            ad.update(slot, Name=f"slot{n}@node", SlotID=n, MemoryStarved=self._starved)
        matching = [ad for ad in ads if classad2.ExprTree(constraint).eval(ad) is True]
        self.sent += len(matching)
        return matching


@settings(max_examples=400)
@pytest.mark.parametrize("most_named", [0, 1])
@given(st.lists(SLOTS, min_size=1, max_size=4), st.booleans())
@pytest.mark.slow
def test_skipping_taken_slots_changes_no_cause(most_named, slots, starved):
    collector = OneNode(slots, starved)
    every = collector.slots("true")
    matcher, node = causes.Matcher(classad2.ClassAd(JOB)), nodes.describe("node", every)
    expected = min(matcher.explain(slot, node).rank for slot in every)
    with mock.patch.object(nodes, "_MOST_NAMED", most_named):
        [found] = waiting.explain(collector, JobId(1, 0))[0].nodes
    assert (found.too_big, causes.ORDER.index(found.cause)) == expected


FREE = {
    "State": "Unclaimed",
    "PartitionableSlot": True,
    "Memory": 2000,
    "TotalSlotMemory": 2000,
    "Licensed": True,
    "Allowed": True,
    "MemwatchWithheld": 0,
}
ROUNDED = {"MODIFY_REQUEST_EXPR_REQUESTMEMORY": classad2.ExprTree("quantize(RequestMemory, {128})")}
SHUT_WHOLE = {"MemwatchWithheld": 2000, "PartitionableSlot": False}
SMALL = {"Memory": 500, "TotalSlotMemory": 500}


@pytest.mark.parametrize(
    ("slots", "starved", "cause", "advises_less"),
    [
        ([{"MemwatchWithheld": 1500}], False, "real-memory", True),
        ([{"MemwatchWithheld": 2000}], False, "real-memory", False),
        ([{"MemwatchWithheld": 2000}], True, "real-memory", False),
        ([{"MemwatchWithheld": 1900, **ROUNDED}], False, "real-memory", False),
        ([{"MemwatchWithheld": 1872, **ROUNDED}], False, "real-memory", True),
        ([SHUT_WHOLE], False, "real-memory", False),
        ([SHUT_WHOLE, SMALL], False, "real-memory", True),
        ([{"Memory": 500}], False, "slot-memory", True),
        ([{"Memory": 0}], False, "slot-memory", False),
        ([{"State": "Claimed", "PartitionableSlot": False}], False, "cpus", False),
        ([SMALL], False, "slot-memory", True),
        ([{**SMALL, "Memory": 0}], False, "slot-memory", True),
        ([{**SMALL, "MemwatchWithheld": 500}], True, "slot-memory", False),
        ([{**SMALL, "MemwatchWithheld": 500}], False, "slot-memory", False),
        ([SHUT_WHOLE, {**SMALL, "MemwatchWithheld": 500}], False, "real-memory", False),
        ([SHUT_WHOLE, {**SMALL, "Memory": 0}], False, "real-memory", False),
        ([{**SMALL, "Allowed": False}], False, "slot-memory", False),
    ],
)
def test_asking_for_less_is_advised_only_where_it_would_help(slots, starved, cause, advises_less):
    [found] = waiting.explain(OneNode([FREE | slot for slot in slots], starved), JobId(1, 0))[
        0
    ].nodes
    assert found.cause == cause
    assert ("less" in found.next_step or "lower" in found.next_step) == advises_less


@pytest.mark.parametrize(
    ("setting", "ending"),
    [
        (mock.Mock(return_value=""), "will never start as it is."),
        (mock.Mock(return_value="cm.example.org"), "may flock to another pool."),
        (mock.Mock(side_effect=MemwatchError("refused")), "in this pool."),
    ],
    ids=["alone", "flocks", "unknown"],
)
def test_never_is_said_only_of_a_job_that_cannot_flock(setting, ending):
    with mock.patch.object(OneNode, "schedd_setting", setting):
        answer = waiting.explain(OneNode([FREE | SMALL]), JobId(1, 0))[0]
    assert answer.summary.endswith(ending) and "never" not in answer.nodes[0].next_step


def test_a_full_node_of_static_slots_costs_one_ad():
    taken = {"State": "Claimed", "Memory": 2000, "Licensed": True, "Allowed": True}
    collector = OneNode([{**taken, "MemwatchWithheld": 0}] * 64)
    assert waiting.explain(collector, JobId(1, 0))[0].nodes[0].cause == "cpus"
    assert collector.sent == 1


@pytest.mark.parametrize(("request_memory", "asked"), [("300", 300), ("TARGET.Memory * 3", 600)])
def test_a_request_may_depend_on_the_slot(request_memory, asked):
    job = classad2.ClassAd(f"[RequestMemory = {request_memory}; Requirements = false]")
    slot = classad2.ClassAd({"Memory": 200})
    found = causes.Matcher(job).explain(slot, nodes.describe("node", [slot]))
    assert found.detail == f"the whole slot has 200 MiB; the job asks {asked} MiB"


@pytest.mark.parametrize(
    ("wanted", "ram", "too_big"),
    [(4096, 4096, False), (4097, 4096, True), (4097, None, False), (1000, 512, False)],
)
def test_wanting_more_free_memory_than_the_node_has_ram_is_too_big(wanted, ram, too_big):
    job = classad2.ClassAd(f"[Requirements = TARGET.DetectedFreeMemory >= {wanted}]")
    slot = classad2.ClassAd(POLICY)
    slot.update(State="Unclaimed", Allowed=True, MemwatchWithheld=0, DetectedMemory=ram)
    slot.update(DetectedFreeMemory=900, NonCondorMemory=100)
    found = causes.Matcher(job).explain(slot, nodes.describe("node", [slot]))
    assert (found.cause, found.too_big) == ("real-memory", too_big)


def test_a_clause_that_is_undefined_or_an_error_is_unmet():
    job = classad2.ClassAd('[Requirements = Cpus && Nothing && Cpus > "x" && Name && Cpus == 1]')
    slot = classad2.ClassAd({"Cpus": 1, "Name": "node", "Start": True})
    found = causes.Matcher(job).explain(slot, nodes.describe("node", [slot]))
    assert found.detail == 'not true here: Nothing and Cpus > "x" and Name'


@pytest.mark.parametrize("name", ["Memory", "it's", "a\\", "a' + 'b", "true", "größe"])
def test_an_attributes_name_stays_a_name(name):
    assert value(classad2.ClassAd({name: 7, "a": 1, "b": 1}), name) == 7
    assert value(classad2.ClassAd({"a": 1, "b": 1}), name) is None


def test_an_attribute_that_refers_to_itself_has_no_value():
    assert value(classad2.ClassAd("[a = b; b = a + 1]"), "a") is None
