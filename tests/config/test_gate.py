"""The truth table of zz-memwatch.gate.conf, on the expanded config and the hook's ads."""

import itertools
import re
from pathlib import Path

import classad2
import pytest

import expanded
from condor_memwatch import attributes
from condor_memwatch.agent import ads
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.startd import Slot
from condor_memwatch.agent.verdict import Verdict
from config.gated import (
    BUSY,
    CLEANING,
    GRANTED,
    HEALTHY,
    PARTITIONABLE,
    REUSED,
    SHORT,
    STARVED,
    STATIC,
    advertised,
    macros,
    slot,
    starts,
)
from testbed import sites

WORKING_COPY = {"IsOwner": False}
PICKY = "TARGET.DetectedFreeMemory > 4000"
CLOSE = "MEMWATCH_CLOSE_ON_SILENCE = true"
UNCHECKED = "23.9.6"
WITHOUT_CLAUSES = "24.0.23"


def worklife(ad):
    return ad.eval("CLAIM_WORKLIFE")


def test_row_1_publish_only_leaves_the_policy_alone():
    site = "START = Mine\nMEMWATCH_PUBLISH_ONLY = true"
    for version in (None, WITHOUT_CLAUSES):
        ad = slot(STARVED, site, version=version, **WORKING_COPY)
        assert [str(ad.lookup(name)) for name in ("Start", "Requirements")] == ["Mine", "START"]
    assert starts(slot(STARVED, late="MEMWATCH_PUBLISH_ONLY = true"))


@pytest.mark.parametrize("version", [None, WITHOUT_CLAUSES])
@pytest.mark.parametrize("state", [BUSY, GRANTED, REUSED, {"State": "Preempting"}])
def test_start_is_the_sites_alone_on_a_slot_that_has_a_claim(version, state):
    ad = slot(STARVED, CLOSE, kind=STATIC, version=version, **state)
    assert starts(ad, requirements=PICKY, by="START")


def test_row_1_a_job_that_has_its_claim_is_not_refused():
    assert starts(slot(STARVED, kind=STATIC, **GRANTED), requirements=PICKY)
    assert not starts(slot(STARVED, kind=STATIC, **REUSED))
    assert not starts(slot(STARVED, kind=STATIC, **BUSY))


@pytest.mark.parametrize("version", [None, UNCHECKED])
@pytest.mark.parametrize("state", [GRANTED, REUSED])
def test_row_1_a_parallel_job_is_judged_only_as_it_asks_for_a_claim(version, state):
    claimed = slot(STARVED, version=version, kind=STATIC, **state)
    assert starts(claimed, requirements=PICKY, JobUniverse=11)
    assert not starts(slot(STARVED, version=version, kind=STATIC), JobUniverse=11)


@pytest.mark.parametrize("version", [None, WITHOUT_CLAUSES])
@pytest.mark.parametrize(
    "late", ["START = true", "STARTD_ATTRS = Mine", "use POLICY : Always_Run_Jobs"]
)
def test_the_gate_outlasts_a_later_file(version, late):
    ad = slot(SHORT, late=late, version=version, Memory=8192 - 3072)
    assert not starts(ad) and not starts(advertised(ad))
    assert starts(ad, mib=256) and starts(advertised(ad), mib=256)


@pytest.mark.parametrize("shut", ["false", "false && RunningCODJob"])
def test_a_slot_that_htcondor_has_shut_stays_shut(shut):
    config = macros("", "", (), WITHOUT_CLAUSES)
    ad = expanded.slot_ad(config)
    ad["Requirements"] = classad2.ExprTree(shut)
    constraints = re.findall(r"Constraint = (.*)\nRequirements", config["_MEMWATCH_GATE_ADS"])
    assert [classad2.ExprTree(text).eval(classad2.ClassAd(), ad) for text in constraints] == [
        False
    ] * 2


def test_start_stands_in_while_a_free_slots_requirements_lack_the_gate():
    ad = slot(STARVED, kind=STATIC, version=WITHOUT_CLAUSES)
    assert not starts(ad, by="START") and ad.eval("START") is True


@pytest.mark.parametrize(("children", "expected"), [(["Claimed"], True), (["Preempting"], False)])
def test_row_1_a_partitionable_slot_that_has_just_killed_its_children(children, expected):
    late = "_MEMWATCH_CHILDREN = 1024"  # which takes a real SlotEval
    rollup = {"ChildName": ["slot1_1@node"], "ChildMemory": [1024], "ChildState": children}
    assert starts(slot(STARVED, late=late, **WORKING_COPY, **rollup)) is expected
    assert not starts(slot(STARVED, late=late, Memory=8192 - 1024, **WORKING_COPY, **rollup))


@pytest.mark.parametrize("verdict", [STARVED, None], ids=["starved", "hook-never-spoke"])
def test_a_claimed_partitionable_slot_says_no_in_its_ad_but_refuses_no_request(verdict):
    ad = slot(verdict, CLOSE, **GRANTED)
    assert not starts(advertised(ad))
    assert starts(ad)


def test_a_slot_carved_from_a_claimed_one_judges_only_its_first_job_as_that_starts():
    def carved(**state):
        late = "_MEMWATCH_PARENT_IS_CLAIMED = true"  # which takes a real SlotEval
        return slot(STARVED, late=late, age_s=60, kind=STATIC, DynamicSlot=True, **state)

    assert starts(carved(State="Owner"))
    assert not starts(carved(**GRANTED))
    assert starts(carved(**GRANTED, TotalTimeClaimedBusy=5))  # It has evicted another job.


def test_a_claim_that_was_granted_unchecked_is_judged_when_its_job_starts():
    ad = slot(STARVED, version=UNCHECKED, kind=STATIC, **GRANTED)
    assert not starts(ad)
    ad.update({"JobPreemptions": 1, "TotalTimeUnclaimedIdleTime": 5})
    assert not starts(ad)
    ad["TotalTimeUnclaimedIdleTime"] = 1
    assert starts(ad)


@pytest.mark.parametrize(("totals", "expected"), [([2048], True), ([4096], False)])
def test_with_unchecked_claims_a_parallel_job_gets_only_slots_that_fit_together(totals, expected):
    whole = slot(SHORT, version=UNCHECKED, kind=STATIC, FirstUpdateMemwatchUpTo=totals)
    ad = advertised(whole)
    ad["MemwatchTakesParallel"] = whole.eval("MemwatchTakesParallel")
    assert starts(ad, JobUniverse=11) is expected and starts(ad, JobUniverse=5)
    assert starts(slot(HEALTHY, version=UNCHECKED, kind=STATIC), JobUniverse=11)


def test_running_totals_put_the_partitionable_slots_first():
    slots = [Slot("a", 10), Slot("b", 500, is_partitionable=True), Slot("c", 20)]
    assert "{510,510,530}" in ads.promises_ads(Config(macros(version=UNCHECKED)), slots)


@pytest.mark.parametrize(
    ("verdict", "site", "expected"),
    [
        (HEALTHY, "", 1200),
        (SHORT, "CLAIM_WORKLIFE = 60 // or so", 60),
        (STARVED, "", 0),
        (Verdict(False, "", 2047), "", 0),
    ],
)
def test_a_claim_ends_with_its_job_only_if_the_next_would_be_refused(verdict, site, expected):
    for read in ({"site": site}, {"late": site}):
        assert worklife(slot(verdict, kind=STATIC, **read, **CLEANING, **WORKING_COPY)) == expected


@pytest.mark.parametrize("version", [None, WITHOUT_CLAUSES])
@pytest.mark.parametrize("state", [BUSY, CLEANING, REUSED])
@pytest.mark.parametrize("checkpoints", [None, "WantFTOnCheckpoint", "WantCheckpointSignal"])
@pytest.mark.parametrize("universe", [5, 11])
def test_a_claim_never_ends_under_a_job_that_goes_on(version, state, checkpoints, universe):
    job = {"JobUniverse": universe, **({checkpoints: True} if checkpoints else {})}
    ad = slot(STARVED, kind=STATIC, version=version, **job, **state, **WORKING_COPY)
    may_go_on = universe == 11 or (checkpoints and state == BUSY and version != WITHOUT_CLAUSES)
    assert worklife(ad) == (1200 if may_go_on else 0)


def test_nor_where_the_slot_is_not_told_whether_its_job_checkpoints():
    late = "SYSTEM_STARTD_JOB_ATTRS = JobUniverse"
    assert worklife(slot(STARVED, late=late, kind=STATIC, **BUSY, **WORKING_COPY)) == 1200


@pytest.mark.parametrize(
    ("verdict", "idle_s", "has_run", "expected"),
    [
        (SHORT, 40, True, 0),
        (SHORT, 20, True, 1200),
        (SHORT, 40, False, 1200),
        (HEALTHY, 40, True, 1200),
    ],
)
def test_a_short_node_ends_a_claim_that_stays_idle(verdict, idle_s, has_run, expected):
    since = expanded.now() - idle_s
    state = {"EnteredCurrentState": since - has_run, "EnteredCurrentActivity": since}
    assert (
        worklife(slot(verdict, kind=STATIC, State="Claimed", **state, **WORKING_COPY)) == expected
    )


@pytest.mark.parametrize(("recovered_s_ago", "expected"), [(30, 0), (90, 0), (110, 1200)])
def test_so_does_a_node_that_has_been_short_during_that_claim(recovered_s_ago, expected):
    now = expanded.now()
    state = {"EnteredCurrentState": now - 100, "EnteredCurrentActivity": now - 40}
    state["FirstUpdateMemwatchRecovered"] = now - recovered_s_ago
    ad = slot(HEALTHY, kind=STATIC, State="Claimed", **state, **WORKING_COPY)
    assert worklife(ad) == expected


@pytest.mark.parametrize(
    ("wait", "uptime_s", "expected"),
    [
        ("", 10, False),
        ("", 25, True),
        ("120", 100, False),
        ("0", 0, True),
        ("2m", 10, False),
        ("2m", 25, True),
        ('"30"', 10, False),
        ('"30"', 25, True),
    ],
)
def test_row_2_a_new_startd_waits_for_the_hook(wait, uptime_s, expected):
    site = f"MEMWATCH_STARTUP_WAIT_S = {wait}"
    assert starts(slot(None, site, uptime_s=uptime_s)) is expected
    assert starts(slot(HEALTHY, site, uptime_s=uptime_s))


def test_it_waits_even_before_it_has_measured_its_own_age():
    for read_s_ago, expected in ((0, False), (60, True)):
        late = f"_MEMWATCH_NOW = {expanded.now() - read_s_ago}"
        assert starts(slot(None, late=late, MonitorSelfTime=-1, MonitorSelfAge=-1)) is expected


def test_row_3_silence_closes_the_gate_only_if_asked_to():
    assert starts(slot(HEALTHY, age_s=60)) and starts(slot(HEALTHY, CLOSE))
    assert not starts(slot(HEALTHY, CLOSE, age_s=60)) and not starts(slot(None, CLOSE))


@pytest.mark.parametrize(
    ("state", "requirements", "expected"),
    [
        ({}, PICKY, False),
        ({}, "TARGET.DetectedFreeMemory > 2000", True),
        ({}, f"{PICKY} || TARGET.Start", True),
        ({}, f"{PICKY} && TARGET.Start", False),
        ({}, f'{PICKY} && Name != "start"', False),
        ({}, f'{PICKY} && !regexp("\\\\b\\"; start", Name)', False),
        ({}, f"{PICKY} && MY.Start isnt 5 && Restart isnt 5", False),
        (REUSED, f'{PICKY} || Name == "start"', False),
        (REUSED, 'TARGET.DetectedFreeMemory > 2000 && Start && size("start") == 5', True),
        ({}, "TARGET.DetectedFreeMemory > 2000 && TARGET.OnlyInTheCollector", True),
        ({"DynamicSlot": True}, PICKY, True),
        ({"DynamicSlot": True, **REUSED}, PICKY, False),
        ({"DynamicSlot": True, **REUSED}, "TARGET.Cpus >= 4", True),
    ],
)
def test_row_4_a_jobs_requirements_are_checked_again(state, requirements, expected):
    assert starts(slot(HEALTHY, kind=STATIC, **state), requirements=requirements) is expected


@pytest.mark.parametrize("version", [None, WITHOUT_CLAUSES])
@pytest.mark.parametrize(
    ("named", "is_checked"), [("Start", True), ("Requirements", False), ("MemwatchGate", False)]
)
def test_row_4_only_requirements_that_reach_the_gate_are_left_alone(version, named, is_checked):
    ad, welcome = slot(HEALTHY, kind=STATIC, version=version), classad2.ExprTree(f"TARGET.{named}")
    assert starts(ad, requirements=f"Welcome && {PICKY}", Welcome=welcome) is not is_checked


@pytest.mark.parametrize(("age_s", "stale"), [(0, False), (25, False), (40, True), (-3600, True)])
@pytest.mark.parametrize("copy", [{}, WORKING_COPY])
def test_figures_are_literals_that_expire_with_the_samples_age(age_s, stale, copy):
    ad = slot(SHORT, age_s=age_s, **copy)
    figure = classad2.Value.Undefined if stale else 3700
    assert (ad["MemoryStale"], ad["DetectedFreeMemory"]) == (stale, figure)
    assert ad.eval("MemoryHeadroom") == (figure if stale else 3444)
    assert isinstance(ad["MemwatchWithheld"], int) == bool(copy)


@pytest.mark.parametrize("verdict", [SHORT, STARVED])
def test_row_5_the_last_verdict_holds_for_ten_minutes(verdict):
    assert not starts(slot(verdict, age_s=590), mib=4096)
    assert starts(slot(verdict, age_s=610), mib=4096) and starts(slot(None), mib=4096)
    assert slot(HEALTHY, age_s=610)["MemoryStarved"] is False


@pytest.mark.parametrize("kind", [PARTITIONABLE, STATIC])
def test_row_6_a_starved_node_takes_nothing_and_keeps_out_of_owner_state(kind):
    ad = slot(STARVED, kind=kind)
    assert not starts(advertised(ad), mib=0) and not starts(slot(STARVED, **WORKING_COPY), mib=0)
    assert not starts(ad, mib=1) and ad.eval("START") is True
    assert ad.eval("MemoryHeadroom") == 0


@pytest.mark.parametrize(
    ("spare", "held", "mib", "expected"),
    [(7000, 0, 2048, True), (500, 0, 500, True), (500, 0, 512, False), (500, 1000, 1500, True)],
)
def test_row_7_a_job_may_replace_another_if_it_fits_in_what_is_free(spare, held, mib, expected):
    ad = slot(Verdict(False, "", 1), kind=STATIC, spare=spare, RecentRealMemoryUsage=held, **BUSY)
    assert starts(advertised(ad), mib) is starts(ad, mib) is expected


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("RequestMemory + 3000 // a", False),
        ("max({RequestMemory, TARGET.TotalSlotMemory})", False),
        ("MY.Unset", True),
        ("RequestMemory * 9.5", True),
        ("", True),
    ],
)
def test_row_8_the_negotiator_rounds_as_the_startd_will(rounding, expected):
    site = f"{expanded.ROUNDING} = {rounding}"
    assert starts(advertised(slot(SHORT, site))) is expected
    assert starts(slot(SHORT, site, **WORKING_COPY))  # which asks with the rounded request


@pytest.mark.parametrize(
    ("promised", "mib", "expected"),
    [(0, 3328, True), (0, 3400, False), (2048, 1024, True), (3072, 1024, False), (3072, 256, True)],
)
def test_row_8_a_short_node_takes_a_rounded_request_that_fits(promised, mib, expected):
    ad = slot(SHORT, Memory=8192 - promised)
    assert starts(advertised(ad), mib) is expected
    assert ad.eval("MemoryHeadroom") == 3444 - promised


@pytest.mark.parametrize("mib", ["undefined", "error", '"much"', "-1"])
def test_a_request_that_is_no_size_passes_only_where_the_whole_slot_fits(mib):
    for verdict, expected in ((STARVED, False), (Verdict(False, "", 2047), False), (SHORT, True)):
        ad = slot(verdict, kind=STATIC)
        assert starts(ad, mib) is starts(advertised(ad), mib) is expected


@pytest.mark.parametrize(
    ("request_mib", "carved_mib", "expected"), [(2048, 4096, False), (4096, 2048, True)]
)
def test_row_8_a_job_is_judged_at_the_size_that_is_carved(request_mib, carved_mib, expected):
    ad = slot(SHORT)
    for copy in (ad, advertised(ad)):
        assert starts(copy, request_mib, _condor_RequestMemory=carved_mib) is expected


@pytest.mark.parametrize(("carved_mib", "expected"), [(2048, True), (2049, False)])
def test_row_8_a_consumption_policy_applies_to_that_size(carved_mib, expected):
    ad = slot(SHORT, ConsumptionMemory=classad2.ExprTree("quantize(target.RequestMemory, {2048})"))
    assert starts(ad, 1, _condor_RequestMemory=carved_mib) is expected


def test_a_dynamic_slot_knows_its_parent_whatever_its_own_name():
    slots = [Slot(f"big{n}", 10, is_partitionable=True, number=n) for n in (1, 2)]
    printed = ads.promises_ads(Config(macros()), slots)
    ad = expanded.slot_ad(macros(), printed, Name="data2_1@node", SlotID=2)
    assert ad["FirstUpdateMemwatchParent"] == "big2"


@pytest.mark.parametrize("state", [{}, BUSY], ids=["idle", "preempting"])
@pytest.mark.parametrize(("usable", "expected"), [(2048, True), (2047, False)])
def test_row_8_a_static_slot_counts_whole_and_once(state, usable, expected):
    ad = slot(Verdict(False, "", usable), kind=STATIC, spare=0, **state)
    assert starts(ad, mib=2048 if state else 1) is expected


def test_row_8_a_backfill_slot_promises_only_what_its_children_have():
    ad = slot(SHORT, BackfillSlot=True, Memory=8192 - 3072, ChildMemory=[1024])
    assert ad.eval("MemoryHeadroom") == 3444 - 1024


@pytest.mark.parametrize("verdict", [HEALTHY, SHORT])
def test_row_9_the_sites_start_decides(verdict):
    ad = slot(verdict, "START = TARGET.Wanted || TARGET.Known")
    assert starts(ad, Wanted=True) and not starts(ad, Wanted=False, Known=False)


@pytest.mark.parametrize("site", sites.STARTS[:-1])
def test_row_9_however_the_site_wrote_it(site):
    for version, verdict in itertools.product((None, WITHOUT_CLAUSES), (HEALTHY, STARVED)):
        ad = slot(verdict, site, SlotID=1, version=version)
        assert starts(ad, Wanted=True, Banned=False, Cmd="x") is (verdict is HEALTHY)


def test_a_healthy_node_can_be_filled():
    assert starts(slot(HEALTHY), mib=8192) and slot(HEALTHY).eval("MemoryHeadroom") == 8192


def test_the_gate_defines_every_hidden_name_that_it_uses():
    files = (expanded.CONFIG / f"zz-memwatch.{part}.conf" for part in ("gate", "recheck"))
    text = "".join(path.read_text() for path in files)
    defined = re.findall(r"(?m)^ *(?:_MEMWATCH_TEMPLATE_)?(\w+) =", text)
    defined += re.findall(r"(?m)^#   (FirstUpdate\w+)", text)  # The hook prints these as values.
    defined += re.findall(r"(?m)^#   [a-z ]{11}(FirstUpdate\w+)", text)  # Other files add these.
    assert set(re.findall(r"FirstUpdateMemwatch\w+", text)) <= set(defined)


def test_the_hook_prints_the_templates_that_the_admin_reads():
    site = "_MEMWATCH_TEMPLATE_WhenStale = <stale_s> == 30"
    assert not starts(slot(HEALTHY, CLOSE, late=site))
    source = Path(ads.__file__).read_text().upper()
    assert all(f'"{name}"' in source for name in Config(macros("", "", (), "23.9.6")).templates)


def test_the_recheck_knows_every_figure_that_can_change_under_a_job():
    pattern = re.search(r'"(.*?)"', macros()["_MEMWATCH_NAMES_A_FIGURE"])[1]
    known = [a.name for a in attributes.MACHINE if re.search(pattern, a.name)]
    assert known == [a.name for a in attributes.MACHINE if a.expires or a.name == "MemoryHeadroom"]
