"""The policy that carries out an order, evaluated without a pool."""

import classad2
import pytest

import expanded
from condor_memwatch import attributes
from condor_memwatch.agent.accounting import Job
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.shedding.courier import MOST_ORDERS, ORDER_S, SAVING_S, orders_ad
from condor_memwatch.agent.startd import JobName

SITE = {
    "PREEMPT": "mine",
    "WANT_SUSPEND": "my suspension",
    "MAXJOBRETIREMENTTIME": 3600,
    "WANT_VACATE": "my vacation",
    "KILL": "my kill",
    "WANT_HOLD": "my hold",
    "WANT_HOLD_REASON": "my reason",
    "WANT_HOLD_SUBCODE": 7,
    "PREEMPT_VANILLA": "vanilla",
}
SITE_TEXT = "".join(f"{name} = {attributes.literal(v)} // why\n" for name, v in SITE.items())
ON = expanded.macros(SITE_TEXT + "MEMWATCH_SHED = true")
SHED = dict(zip(SITE, [True, False, -1, False, True, False, "", 102, True]))
JOB = Job("key", "slot1_1", 200, 256, name=JobName("7.0", "ann", "ap#7.0#1"))


def policy(*jobs, age_s=0, started_s=-5, universe=5, has_time=False, saves=False, **changes):
    given_at = expanded.now() - age_s
    slot = {"Name": "slot1_1@node", "JobId": "7.0", "GlobalJobId": "ap#7.0#1", **changes}
    printed = orders_ad(Config(ON), jobs, given_at, given_at + ORDER_S, has_time)
    ad = expanded.slot_ad(ON, printed, JobStart=given_at + started_s, **slot)
    job = classad2.ClassAd({"GlobalJobId": "ap#7.0#1", "JobUniverse": universe})
    job["WhenToTransferOutput"] = "ON_EXIT_OR_EVICT" if saves else "ON_EXIT"
    return {name: classad2.ExprTree(ON[name]).eval(ad, job) for name in SITE}


@pytest.mark.parametrize(
    "jobs", [[JOB], [JOB._replace(name=None)], [JOB, JOB._replace(slot="slot2", used_mib=999)]]
)
def test_the_named_job_goes_at_once_and_is_not_held(jobs):
    assert policy(*jobs) == policy(*reversed(jobs)) == SHED


@pytest.mark.parametrize(("used_mib", "is_held"), [(383, False), (384, True)])
def test_only_a_job_far_over_its_request_is_held(used_mib, is_held):
    found = policy(JOB._replace(used_mib=used_mib))
    assert found["WANT_HOLD"] is is_held
    assert ("Request: 256 megabytes. Memory usage: 384" in found["WANT_HOLD_REASON"]) is is_held


@pytest.mark.parametrize(
    "changes",
    [
        {"Name": "slot1_11@node"},
        {"JobId": "7.1"},
        {"started_s": 0},
        {"GlobalJobId": "the last"},
        {"age_s": ORDER_S + 1},
        {"age_s": -900},
        {"universe": 11},
    ],
)
def test_any_other_job_meets_the_sites_own_policy(changes):
    assert policy(JOB, **changes) == policy() == SITE


@pytest.mark.parametrize(("has_time", "saves"), [(True, False), (False, True)])
def test_a_job_gets_no_time_that_it_cannot_use_or_the_node_lacks(has_time, saves):
    assert policy(JOB, has_time=has_time, saves=saves) == SHED


@pytest.mark.parametrize(("vacating_s", "is_killed"), [(SAVING_S - 2, False), (SAVING_S, True)])
def test_a_job_that_saves_its_work_gets_a_few_seconds(vacating_s, is_killed):
    since = expanded.now() - vacating_s
    found = policy(JOB, has_time=True, saves=True, EnteredCurrentActivity=since)
    assert found == SHED | {"WANT_VACATE": SITE["WANT_VACATE"], "KILL": is_killed or SITE["KILL"]}


def test_a_job_that_started_before_the_clock_was_set_back_goes_too():
    found = policy(JOB, started_s=75)
    assert found["MAXJOBRETIREMENTTIME"] <= -75  # The job's age is taken off it.
    assert found | {"MAXJOBRETIREMENTTIME": -1} == SHED


def test_a_parallel_job_is_left_alone_even_far_over_its_request():
    assert policy(JOB._replace(used_mib=999), universe=11) == SITE


def test_the_most_orders_fit_in_the_startds_line_and_each_is_heard():
    huge = JOB._replace(used_mib=9_999_999, request_mib=1_000_000)
    others = [huge._replace(slot=f"{'long' * 10}slot1_{n}") for n in range(MOST_ORDERS - 1)]
    assert len(orders_ad(Config(ON), [JOB, *others], 2e9, 2e9)) < 64 << 10
    assert policy(JOB, *others) == SHED


@pytest.mark.parametrize("setting", ["", "false", "dry-run", "true\nMEMWATCH_PUBLISH_ONLY = true"])
def test_without_shedding_the_policy_is_not_touched(setting):
    config = expanded.macros(f"{SITE_TEXT}MEMWATCH_SHED = {setting}")
    assert "".join(f"{name} = {config[name]}\n" for name in SITE) == SITE_TEXT


def test_no_vanilla_policy_is_added_that_the_site_lacks():
    assert "KILL_VANILLA" not in ON
