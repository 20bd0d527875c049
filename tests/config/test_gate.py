"""The truth table of zz-memwatch.gate.conf, on the expanded config and the hook's ads."""

import functools
import re
import time

import classad2
import pytest

import expanded
from condor_memwatch import attributes
from condor_memwatch.decide.gate import Verdict
from condor_memwatch.decide.tick import Slot
from condor_memwatch.publish import classad
from condor_memwatch.sense.node import NodeReading
from condor_memwatch.settings import Settings

HEALTHY, SHORT, STARVED = Verdict(False), Verdict(False, "", 3444), Verdict(True, "why", 0)
PARTITIONABLE = {"PartitionableSlot": True, "Memory": 8192, "TotalSlotMemory": 8192}
STATIC = {"Memory": 2048, "TotalSlotMemory": 2048}
BUSY = {"State": "Claimed", "Activity": "Busy", "GlobalJobId": "running"}
GRANTED = {"State": "Claimed", "EnteredCurrentState": 5, "EnteredCurrentActivity": 5}
REUSED = {**GRANTED, "EnteredCurrentActivity": 9}
PICKY = "TARGET.DetectedFreeMemory > 4000"
CLOSE = "MEMWATCH_CLOSE_ON_SILENCE = true"

macros = functools.cache(expanded.macros)


def slot(verdict, site="", late="", age_s=0, uptime_s=999, kind=PARTITIONABLE, **more):
    config, now, printed = macros(site, late), int(time.time()), ""
    if verdict:
        templates = classad.templates_in(config)
        values = classad.measured(NodeReading(8192, 3700, 4492), None, verdict, now - age_s)
        printed = classad.promises_ads([Slot("slot1", 8192)], templates)
        printed += classad.node_ad(values, verdict, "slot1", 8192, Settings(), False, templates)
    state = {"Name": "slot1@node", "State": "Unclaimed", "Activity": "Idle", "MyCurrentTime": now}
    state |= {"MonitorSelfTime": now, "MonitorSelfAge": uptime_s}
    return expanded.slot_ad(config, printed, **{**state, **kind, **more})


def starts(ad, mib=1024, requirements="true", **more):
    job = classad2.ClassAd(f"[RequestMemory = {mib}; Requirements = {requirements}]")
    job.update({"GlobalJobId": "new", **more})
    verdict = classad2.ExprTree("MY.START").eval(ad, job)
    assert isinstance(verdict, bool)
    return verdict


def test_row_1_publish_only_leaves_start_alone():
    assert macros("START = Mine\nMEMWATCH_PUBLISH_ONLY = true")["START"] == "Mine"
    assert starts(slot(STARVED, late="MEMWATCH_PUBLISH_ONLY = true"))


def test_row_1_only_the_slots_own_job_is_exempt():
    ad = slot(STARVED, kind=STATIC, **BUSY)
    ad["MemwatchWithheld"] = 2048  # SlotEval sees no job, unlike its stand-in
    assert not starts(ad)
    assert starts(slot(STARVED, kind=STATIC, **BUSY), GlobalJobId="running")


def test_a_claim_that_was_just_granted_is_judged_when_its_job_starts():
    ad = slot(STARVED, kind=STATIC, **GRANTED)
    assert starts(ad, _condor_SEND_LEFTOVERS=True) and not starts(ad)


@pytest.mark.parametrize(
    ("wait", "uptime_s", "expected"),
    [("", 10, False), ("", 25, True), ("120", 100, False), ("0", 0, True),
     ("2m", 10, False), ("2m", 25, True), ('"30"', 10, False), ('"30"', 25, True)],
)  # fmt: skip
def test_row_2_a_new_startd_waits_for_the_hook(wait, uptime_s, expected):
    site = f"MEMWATCH_STARTUP_WAIT_S = {wait}"
    assert starts(slot(None, site, uptime_s=uptime_s)) is expected
    assert starts(slot(HEALTHY, site, uptime_s=uptime_s))


def test_row_3_silence_closes_the_gate_only_if_asked_to():
    assert starts(slot(HEALTHY, age_s=60)) and starts(slot(HEALTHY, CLOSE))
    assert not starts(slot(HEALTHY, CLOSE, age_s=60)) and not starts(slot(None, CLOSE))


@pytest.mark.parametrize(
    ("state", "requirements", "expected"),
    [
        ({}, PICKY, False),
        ({}, "TARGET.DetectedFreeMemory > 2000", True),
        ({}, f"{PICKY} || TARGET.Start", True),
        ({}, "TARGET.DetectedFreeMemory > 2000 && TARGET.OnlyInTheCollector", True),
        ({"DynamicSlot": True}, PICKY, True),
        ({"DynamicSlot": True, **REUSED}, PICKY, False),
        ({"DynamicSlot": True, **REUSED}, "TARGET.Cpus >= 4", True),
    ],
)
def test_row_4_a_jobs_requirements_are_checked_again(state, requirements, expected):
    assert starts(slot(HEALTHY, kind=STATIC, **state), requirements=requirements) is expected


@pytest.mark.parametrize("verdict", [SHORT, STARVED])
def test_row_5_the_last_verdict_holds_for_ten_minutes(verdict):
    assert not starts(slot(verdict, age_s=590), mib=4096)
    assert starts(slot(verdict, age_s=610), mib=4096) and starts(slot(None), mib=4096)


@pytest.mark.parametrize("kind", [PARTITIONABLE, STATIC])
def test_row_6_a_starved_node_takes_nothing_and_keeps_out_of_owner_state(kind):
    ad = slot(STARVED, kind=kind)
    assert not starts(ad, mib=1) and ad.eval("START") is True
    assert ad.eval("MemoryHeadroom") == 0


@pytest.mark.parametrize(
    ("promised", "mib", "expected"),
    [(0, 3328, True), (0, 3400, False), (2048, 1024, True), (3072, 1024, False), (3072, 256, True)],
)
def test_row_7_a_short_node_takes_a_rounded_request_that_fits(promised, mib, expected):
    ad = slot(SHORT, Memory=8192 - promised)
    assert starts(ad, mib) is expected and ad.eval("MemoryHeadroom") == 3444 - promised


@pytest.mark.parametrize("state", [{}, BUSY], ids=["idle", "preempting"])
@pytest.mark.parametrize(("usable", "expected"), [(2048, True), (2047, False)])
def test_row_7_a_static_slot_counts_whole_and_once(state, usable, expected):
    assert starts(slot(Verdict(False, "", usable), kind=STATIC, **state), mib=1) is expected


def test_row_7_a_backfill_slot_promises_only_what_its_children_have():
    ad = slot(SHORT, BackfillSlot=True, Memory=8192 - 3072, ChildMemory=[1024])
    assert ad.eval("MemoryHeadroom") == 3444 - 1024


@pytest.mark.parametrize("verdict", [HEALTHY, SHORT])
def test_row_8_the_sites_start_decides(verdict):
    ad = slot(verdict, "START = TARGET.Wanted || TARGET.Known")
    assert starts(ad, Wanted=True) and not starts(ad, Wanted=False, Known=False)


def test_a_healthy_node_can_be_filled():
    assert starts(slot(HEALTHY), mib=8192) and slot(HEALTHY).eval("MemoryHeadroom") == 8192


def test_the_gate_defines_every_hidden_name_that_it_uses():
    text = (expanded.CONFIG / "zz-memwatch.gate.conf").read_text()
    defined = re.findall(r"(?m)^(?:_MEMWATCH_TEMPLATE_)?(\w+) =", text)
    assert set(re.findall(r"FirstUpdateMemwatch\w+", text)) <= set(defined)


def test_the_hook_prints_the_templates_that_the_admin_reads():
    site = "_MEMWATCH_TEMPLATE_MemoryStale = <stale_s> == 30"
    assert not starts(slot(HEALTHY, CLOSE, late=site))
    in_config = {name for name in macros() if name.startswith("_MEMWATCH_TEMPLATE_")}
    assert len(in_config) == len(classad.templates_in({}))


def test_the_recheck_knows_every_figure_that_can_change_under_a_job():
    pattern = re.search(r'"(.*?)"', macros()["_MEMWATCH_NAMES_A_FIGURE"])[1]
    known = [a.name for a in attributes.MACHINE if re.search(pattern, a.name)]
    assert known == [a.name for a in attributes.MACHINE if a.expires or a.name == "MemoryHeadroom"]
