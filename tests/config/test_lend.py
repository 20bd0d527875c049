"""The rules of zz-memwatch.lend.conf, on the expanded config and the hook's ads."""

import classad2
import pytest

import expanded
from condor_memwatch.agent import ads
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.lending.terms import VALID_S, Terms, terms_ad
from condor_memwatch.agent.verdict import Verdict
from config.gated import BUSY, HEALTHY, REUSED, STARVED, macros, starts
from config.lent import ON, for_negotiator, slot

STATIC = {"PartitionableSlot": False, "Memory": 1024, "TotalSlotMemory": 1024}


def largest_request(ad, **job):
    """The startd and the negotiator must agree on it."""
    sizes = range(0, ad["Memory"] + 1, 128)
    found = [
        [mib for mib in sizes if starts(each, mib, **job)] for each in (ad, for_negotiator(ad))
    ]
    assert found[0] == found[1]
    return max(found[0], default=0)


@pytest.mark.parametrize("setting", ["", "false", "true\nMEMWATCH_PUBLISH_ONLY = true"])
def test_with_lending_off_the_file_changes_nothing(setting):
    site = f"MEMWATCH_SHED = true\nMEMWATCH_LEND = {setting}"
    # Some macros hold the time at which they were expanded, so the clock is held still.
    late = "_MEMWATCH_NOW = 1700000000"
    whole = expanded.macros(site, late)
    without = expanded.macros(site, late, without=["*.lend.conf"])
    changed = {name for name, text in whole.items() if text != without.get(name)}
    assert changed == {"_MEMWATCH_HAS_LEND_FILE"}


def test_lending_can_push_one_slot_with_job_usage_off():
    config = Config(macros(f"{ON}\nMEMWATCH_JOB_USAGE = false"))
    assert '{"slot1"}' in ads.push_ad(config, ["slot1"])


@pytest.mark.parametrize("verdict", [HEALTHY, None], ids=["healthy", "no hook"])
@pytest.mark.parametrize(("promised", "largest"), [(0, 8192), (7168, 1024), (8192, 0), (9000, 0)])
def test_without_credit_the_node_takes_what_its_ram_holds(verdict, promised, largest):
    assert largest_request(slot(promised, credit=0, verdict=verdict)) == largest


def test_a_short_node_keeps_no_ratio():
    assert largest_request(slot(1024, credit=0, verdict=Verdict(False, "", 3072))) == 2048


def test_a_loan_is_what_the_forecasts_leave():
    assert slot().eval("MemwatchLoanRoom") == 7600 - (8192 - 5000)
    assert largest_request(slot()) == 4352
    assert largest_request(slot(promised=24064, credit=23000)) == 512


@pytest.mark.parametrize(
    "changes",
    [{"age_s": VALID_S + 1}, {"age_s": -5}, {"verdict": STARVED}, {"MemoryStale": True}],
    ids=["an old word", "the clock was set back", "starved", "stale"],
)
def test_nothing_is_lent_without_a_fresh_word(changes):
    assert largest_request(slot(**changes)) == 0


@pytest.mark.parametrize(
    "job",
    [
        {"MemwatchBorrow": False},
        {"MemwatchBorrow": "false"},
        {"MemwatchBorrow": 0},
        {"JobUniverse": 11},
        {"NumJobStarts": 2},
    ],
)
def test_a_job_that_never_borrows_waits_for_a_place_of_its_own(job):
    assert largest_request(slot(), **job) == 0
    assert largest_request(slot(promised=6144), **job) == 2048
    assert largest_request(slot(10240, credit=7000, unplaced=3072), **job) == 1024
    assert largest_request(slot(10240, credit=3000, unplaced=3072), **job) == 256


@pytest.mark.parametrize("job", [{"MemwatchBorrow": True}, {"NumJobStarts": 1}])
def test_any_other_job_borrows(job):
    assert largest_request(slot(), **job) == 4352


@pytest.mark.parametrize(
    ("state", "counts"),
    [
        ({"Activity": "Busy", "EnteredCurrentActivity": 99}, True),
        ({"Activity": "Idle", "EnteredCurrentActivity": 99}, False),
        ({"Activity": "Busy", "EnteredCurrentActivity": 100}, False),
        ({}, False),
    ],
    ids=["the same job", "it has ended", "the next job", "the slot has gone"],
)
def test_a_credit_ends_with_its_job(state, counts):
    printed = terms_ad(Config(macros(ON)), "slot1", Terms(7600, {"slot1_1": 700}, {}, 100.9), 101)
    ad = expanded.slot_ad(macros(ON), printed, **state)
    assert ad.eval("FirstUpdateMemwatchCredit") == (700 if counts else 0)


def test_the_largest_credits_of_any_number_of_jobs_fit_in_the_startds_line():
    credits_mib = {f"{'long' * 10}slot1_{n}": n for n in range(5000)}
    printed = terms_ad(Config(macros(ON)), "slot1", Terms(1, credits_mib, {}, 2e9), 2e9)
    assert len(printed) < 64 << 10 and "slot1_4999" in printed


@pytest.mark.parametrize(
    ("others", "credit", "largest"), [(7168, 0, 1024), (8192, 0, 0), (8192, 5000, 1024)]
)
def test_a_static_slot_goes_by_the_ledger(others, credit, largest):
    ad = slot(credit=credit, FirstUpdateMemwatchPromised=others, **STATIC)
    assert largest_request(ad) == largest


def test_without_a_hook_the_first_static_slots_stand_for_the_ram():
    found = [largest_request(slot(verdict=None, SlotID=n, **STATIC)) for n in (1, 8, 9)]
    assert found == [1024, 1024, 0]


def test_a_static_slot_that_is_larger_than_the_ram_still_takes_what_fits():
    assert largest_request(slot(0, credit=0, PartitionableSlot=False)) == 8192


@pytest.mark.parametrize(
    ("promised", "idle_s", "ends"), [(8192, 0, False), (9216, 0, True), (8192, 40, True)]
)
def test_a_claim_ends_while_anything_is_lent_or_if_it_stays_idle(promised, idle_s, ends):
    idle = {**REUSED, "EnteredCurrentActivity": expanded.now() - idle_s}
    ad = slot(FirstUpdateMemwatchPromised=promised, **STATIC, **idle)
    assert classad2.ExprTree(macros(ON)["_MEMWATCH_ENDS_CLAIM"]).eval(ad) is ends


def test_a_running_job_is_never_turned_against_and_can_be_replaced():
    ad = slot(FirstUpdateMemwatchPromised=20480, **STATIC, **BUSY)
    assert starts(ad, GlobalJobId="running") and starts(ad)
