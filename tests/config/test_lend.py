"""The rules of zz-memwatch.lend.conf, on the expanded config and the hook's ads."""

import classad2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import expanded
from agent import world
from agent.lending_rules import LOAN, PLACE, Books
from condor_memwatch.agent import ads
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.lending import terms
from condor_memwatch.agent.lending.terms import VALID_S, Terms
from condor_memwatch.agent.startd import Slot
from condor_memwatch.agent.verdict import Verdict
from config.gated import BUSY, HEALTHY, REUSED, STARVED, macros, starts
from config.lent import CORES, ON, RAM_MIB, for_negotiator, slot

STATIC = {"PartitionableSlot": False, "Memory": 1024, "TotalSlotMemory": 1024, "offer_mib": 24576}
CARVED = {"PartitionableSlot": False, "DynamicSlot": True, "Memory": 1024, "Name": "slot1@node"}
BORROWER = {**CARVED, "FirstUpdateMemwatchBorrows": True}
CONFIG = Config(macros(ON))
FIRST = world.slots(Slot("slot1", RAM_MIB))


def largest_request(ad, cpus=1, **job):
    """The startd and the negotiator must agree on it."""
    sizes = range(128, 12289, 128)
    found = [
        [mib for mib in sizes if starts(each, mib, RequestCpus=cpus, **job)]
        for each in (ad, for_negotiator(ad))
    ]
    assert found[0] == found[1]
    return max(found[0], default=0)


def policy(name, ad, site="", **job):
    text = macros(f"{ON}\n{site}")[name].replace("SlotEval(", "ifThenElse(false, ")
    return classad2.ExprTree(text).eval(ad, classad2.ClassAd(job))


@pytest.mark.parametrize("setting", ["", "false", "true\nMEMWATCH_PUBLISH_ONLY = true", "dry-run"])
def test_with_lending_off_the_file_changes_no_policy(setting):
    site = f"MEMWATCH_SHED = true\nMEMWATCH_LEND = {setting}"
    # Some macros hold the time at which they were expanded, so the clock is held still.
    late = "_MEMWATCH_NOW = 1700000000"
    whole = expanded.macros(site, late)
    without = expanded.macros(site, late, without=["*.lend.conf"])
    changed = {name for name in whole.keys() & without.keys() if whole[name] != without[name]}
    assert all("JobPid" in whole[name] for name in changed)
    assert bool(changed) == (setting == "dry-run")
    assert not [name for name in whole.keys() - without.keys() if "MEMWATCH" in name][1:]


def test_lending_can_push_one_slot_with_job_usage_off():
    config = Config(macros(f"{ON}\nMEMWATCH_JOB_USAGE = false"))
    assert '{"slot1"}' in ads.push_ad(config, ["slot1"])


@settings(max_examples=150)
@given(
    placed=st.tuples(st.integers(0, 8).map(lambda n: n << 10), st.integers(0, CORES)),
    lent=st.just((0, 0)) | st.tuples(st.integers(1, 16).map(lambda n: n << 10), st.integers(1, 16)),
    credit_share=st.floats(0, 1),
    usable_mib=st.sampled_from([None, None, 4096]),
    job=st.tuples(st.integers(1, 9).map(lambda n: n << 10), st.sampled_from([1, 8]), st.booleans()),
)
def test_the_simulated_node_has_the_configs_rules(placed, lent, credit_share, usable_mib, job):
    credit_mib = int(credit_share * (placed[0] + lent[0]))
    lendable_mib = (usable_mib or 7600) + credit_mib
    books = Books(RAM_MIB, CORES, usable_mib or RAM_MIB, *placed, *lent, lendable_mib)
    state = {"credit": credit_mib, "verdict": Verdict(False, "", usable_mib)}
    ad, (mib, cpus, may_borrow) = slot(placed, lent, **state), job
    expected = books.offer(*job)
    for copy in (ad, for_negotiator(ad)):
        assert starts(copy, mib, RequestCpus=cpus, MemwatchBorrow=may_borrow) == bool(expected)
    if expected:
        carved = slot((placed[0] + mib, placed[1] + cpus), lent, **state)
        assert carved.eval("FirstUpdateMemwatchIsBeyondPlaces") == (expected == LOAN)

    # With one ad, the slot of a claim is its own parent, and has the node's sums.
    sums = {"FirstUpdateMemwatchPromised": placed[0], "FirstUpdateMemwatchAllLent": lent[0]}
    sums |= {"FirstUpdateMemwatchCredits": f" slot1:{mib // 2}", "ChildCpus": [placed[1], lent[1]]}
    for kind, marks in ((PLACE, CARVED), (LOAN, BORROWER)):
        claim = slot(placed, (0, 0), **state, **sums, **marks, **BUSY)
        ends = policy("_MEMWATCH_ENDS_CLAIM", claim) is True
        assert ends != books.claim_goes_on(kind == LOAN, mib // 2)
    lease = terms.lease_ad(CONFIG, 0, 0)
    recalled = slot(placed, lent, printed=lease, FirstUpdateMemwatchBorrows=True)
    assert ("FirstUpdateMemwatchIsRecalled" in recalled) == books.is_overdrawn


@pytest.mark.parametrize("offer_mib", [RAM_MIB, 3 * RAM_MIB])
@pytest.mark.parametrize("verdict", [HEALTHY, None], ids=["healthy", "no hook"])
@pytest.mark.parametrize(("placed_mib", "largest"), [(0, 8192), (7168, 1024), (8192, 0)])
def test_places_end_at_the_ram(offer_mib, verdict, placed_mib, largest):
    ad = slot((placed_mib, 1), credit=0, verdict=verdict, offer_mib=offer_mib)
    assert largest_request(ad) == largest


def test_a_short_node_keeps_no_ratio():
    short = Verdict(False, "", 3072)
    assert largest_request(slot((1024, 1), credit=0, verdict=short, offer_mib=24576)) == 2048


def test_borrowers_take_nothing_from_a_place():
    ad = slot((4096, 4), lent=(12288, 20), credit=0)
    assert largest_request(ad, cpus=20, MemwatchBorrow=False) == 4096
    assert [for_negotiator(ad)[name] for name in ("Memory", "Cpus")] == [4096, 20]
    assert ad.eval("MemoryHeadroom") == 4096


def test_a_loan_is_what_the_forecasts_leave():
    assert for_negotiator(slot())["MemwatchLoanRoom"] == 7600 - (8192 - 5000)
    assert largest_request(slot()) == 4352


def test_at_most_twice_the_ram_is_lent():
    assert largest_request(slot(lent=(15872, 1), credit=23000)) == 512


def test_a_loan_needs_free_cores():
    assert largest_request(slot(lent=(1024, 14), credit=6024), cpus=2) == 4352
    assert largest_request(slot(lent=(1024, 14), credit=6024), cpus=3) == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"age_s": VALID_S + 1},
        {"age_s": -5},
        {"verdict": STARVED},
        {"MemoryStale": True},
        {"Draining": True},
    ],
    ids=["an old word", "the clock was set back", "starved", "stale", "draining"],
)
def test_nothing_is_lent_without_a_fresh_word(changes):
    assert largest_request(slot(**changes)) == 0


@pytest.mark.parametrize(
    "job",
    [
        {"MemwatchBorrow": False},
        {"MemwatchBorrow": "false"},
        {"MemwatchBorrow": 0},
        {"MemwatchBorrow": classad2.ExprTree("RequestMemory < 100")},
        {"JobUniverse": 11},
        {"NumJobStarts": 2},
        {"NumJobStarts": "2"},
        {"RequestGPUs": 1},
        {"PeriodicHold": classad2.ExprTree("numjobstarts > 3")},
        {"PeriodicRemove": classad2.ExprTree("JobStatus == 1 && JobRunCount > 0")},
    ],
)
def test_a_job_that_never_borrows_waits_for_a_place(job):
    assert largest_request(slot(), **job) == 0
    assert largest_request(slot((6144, 6)), **job) == 2048


@pytest.mark.parametrize(
    "job",
    [
        {"MemwatchBorrow": classad2.ExprTree("RequestMemory > 100")},
        {"NumJobStarts": 1},
        {"NumJobStarts": "0"},
        {"NumJobStarts": "never"},
        {"RequestGPUs": 0},
        {"PeriodicHold": classad2.ExprTree("RemoteWallClockTime > 3")},
    ],
)
def test_any_other_job_borrows(job):
    assert largest_request(slot(), **job) == 4352


@pytest.mark.parametrize(
    ("job", "largest"),
    [({"Team": "a", "RequestGPUs": 1}, 4352), ({"Team": "b"}, 0), ({}, 0), ({"Team": 3}, 0)],
)
def test_the_admins_rule_replaces_the_default(job, largest):
    assert largest_request(slot(site='MEMWATCH_MAY_BORROW = Team == "a"'), **job) == largest


@pytest.mark.parametrize(("mib", "rank"), [(2048, 7), (2176, -1000000), (9000, 7)])
def test_only_a_loan_ranks_below_the_sites_own_rank(mib, rank):
    ad = for_negotiator(slot((6144, 6), site="RANK = 7"))
    assert ad.lookup("Rank").eval(ad, classad2.ClassAd({"RequestMemory": mib})) == rank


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
    printed = terms.terms_ad(CONFIG, FIRST, Terms(7600, {"slot1_1": 700}, 100.9), 101)
    ad = expanded.slot_ad(macros(ON), printed, Name="slot1@node", IsOwner=False, **state)
    assert ad.eval("FirstUpdateMemwatchCredit") == (700 if counts else 0)


def test_the_largest_credits_of_any_number_of_jobs_fit_in_the_startds_line():
    credits_mib = {f"{'long' * 10}slot1_{n}": n for n in range(5000)}
    printed = terms.terms_ad(CONFIG, FIRST, Terms(1, credits_mib, 2e9), 2e9)
    assert len(printed) < 64 << 10
    assert "slot1_4999" in printed


@pytest.mark.parametrize(("others", "largest"), [(7168, 1024), (8192, 0)])
def test_a_static_slot_keeps_to_the_ram_and_lends_nothing(others, largest):
    assert largest_request(slot(FirstUpdateMemwatchPromised=others, **STATIC)) == largest


def test_without_a_hook_the_first_static_slots_stand_for_the_ram():
    found = [largest_request(slot(verdict=None, SlotID=n, **STATIC)) for n in (1, 8, 9)]
    assert found == [1024, 1024, 0]


@pytest.mark.parametrize(("marks", "ends"), [(CARVED, False), (BORROWER, True)])
def test_only_a_borrowers_claim_ends_for_staying_idle(marks, ends):
    idle = {**REUSED, "EnteredCurrentActivity": expanded.now() - 40}
    assert (policy("_MEMWATCH_ENDS_CLAIM", slot(**marks, **idle)) is True) == ends


@pytest.mark.parametrize(("marks", "can_be_preempted"), [(CARVED, True), (BORROWER, False)])
def test_a_borrowers_slot_is_no_place_to_preempt(marks, can_be_preempted):
    ad = slot(**marks, **BUSY)
    assert starts(ad, RequestCpus=1) == can_be_preempted
    assert starts(for_negotiator(ad), RequestCpus=1) == can_be_preempted


@pytest.mark.parametrize("may_borrow", [True, False])
def test_a_borrowers_claim_takes_only_a_job_that_may_borrow(may_borrow):
    ad = slot(**BORROWER, **REUSED)
    assert starts(ad, RequestCpus=1, MemwatchBorrow=may_borrow) == may_borrow


@pytest.mark.parametrize(
    ("named", "free_cores", "gives_way"),
    [(["slot1"], -1, True), (["slot1"], 0, False), (["slot1_1"], -1, False)],
)
def test_a_borrower_is_suspended_only_while_cores_are_owed(named, free_cores, gives_way):
    ad = slot(
        printed=terms.waiting_ad(CONFIG, named), ChildCpus=[CORES - free_cores], **BORROWER, **BUSY
    )
    site = 'WANT_SUSPEND = "mine"\nSUSPEND = "mine" // why\nCONTINUE = "mine"'
    found = [policy(name, ad, site) for name in ("WANT_SUSPEND", "SUSPEND", "CONTINUE")]
    assert found == ([True, True, False] if gives_way else ["mine"] * 3)


@pytest.mark.parametrize(("age_s", "is_recalled"), [(0, False), (40, True), (-40, True)])
@pytest.mark.parametrize("is_borrower", [True, False])
def test_the_lease_runs_out_for_borrowers_alone(age_s, is_recalled, is_borrower):
    then = expanded.now() - age_s
    lease = terms.lease_ad(CONFIG, then - 30, then + 30)
    ad = slot(lent=(1024, 1), printed=lease, FirstUpdateMemwatchBorrows=is_borrower)
    assert ad.get("PREEMPT", False) == (is_recalled and is_borrower)
    retires_s = policy("MAXJOBRETIREMENTTIME", ad, "MAXJOBRETIREMENTTIME = 99")
    assert retires_s == (-1 if is_recalled and is_borrower else 99)
