"""`why` for many jobs, and the negotiator's limits. Live tests prove the daemons' side."""

import classad2
import pytest

from admin.slots import FIGURES, slot
from condor_memwatch.admin import waiting
from condor_memwatch.condor.ads import JobId
from condor_memwatch.condor.daemons import Daemons

NEVER = "will never start"


def job(name, memory=1024, requirements="true", **more):
    cluster, proc = map(int, name.split("."))
    wants = f"TARGET.Memory >= RequestMemory && TARGET.Cpus >= RequestCpus && {requirements}"
    ad = classad2.ClassAd(f"[Requirements = {wants}]")
    ad.update(ClusterId=cluster, ProcId=proc, RequestMemory=memory, RequestCpus=1)
    ad.update({"JobStatus": 1, "Owner": "ann", "User": "ann@x", "EnteredCurrentStatus": 50, **more})
    return ad


def dag(name, **more):
    return job(name, JobStatus=2, JobUniverse=7, Cmd="/usr/bin/condor_dagman", **more)


class Pool(Daemons):
    """It has one node, half of whose Memory is taken."""

    is_local = has_collector = False

    def __init__(self, jobs, accounts=(), start="true"):
        super().__init__(20)
        self._jobs, self._accounts, self._start = jobs, accounts, start

    def queued(self, constraint, projection=(), limit=-1):
        found = [ad for ad in self._jobs if classad2.ExprTree(constraint).eval(ad) is True]
        return [self._sent(ad, projection) for ad in (found[:limit] if limit > 0 else found)]

    def _sent(self, ad, projection):
        """A schedd sends what was asked for, and what that refers to."""
        names = {name.lower() for name in projection or ad if name in ad}
        if "requirements" in names:
            names |= {name.lower() for name in ad.internalRefs(ad.lookup("Requirements"))}
        return classad2.ClassAd({name: ad.lookup(name) for name in ad if name.lower() in names})

    def slots(self, constraint, _=()):
        ad = slot("node", FIGURES, start=self._start, SlotID=1, Memory=4096)
        return [ad] if classad2.ExprTree(constraint).eval(ad) is True else []

    def accounts(self, *_):
        return [classad2.ClassAd(account) for account in self._accounts]

    def schedd_setting(self, _):
        return ""


def causes(groups):
    return [(group.cause, group.jobs) for group in groups]


def test_jobs_that_never_start_come_first_then_the_held_and_then_the_most():
    jobs = [job("1.0"), *(job(f"2.{n}", 5000 + n) for n in (0, 2, 10)), job("3.0", 9000)]
    jobs += [job("4.0", JobStatus=5), job("5.0", JobStatus=2), job("6.0", Owner="bo", User="bo@x")]
    assert causes(waiting.of_owner(Pool(jobs), "ann")) == [
        ("slot-memory", ["3.0"]),
        ("held", ["4.0"]),
        ("slot-memory", ["2.0", "2.2", "2.10"]),
        ("fits", ["1.0"]),
    ]


@pytest.mark.parametrize(
    ("start", "requirements", "cause"),
    [
        ("TARGET.Project == 1", "true", "start-policy"),
        ("TARGET.ProcId == 1", "true", "start-policy"),
        ("true", "MY.Project == 1", "job-requirements"),
        ("true", "MY.ProcId == 1", "job-requirements"),
    ],
)
def test_jobs_that_a_node_tells_apart_are_not_taken_for_alike(start, requirements, cause):
    jobs = [job(f"1.{n}", requirements=requirements, Project=n) for n in range(3)]
    found = dict(causes(waiting.of_owner(Pool(jobs, start=start), "ann")))
    assert found == {"fits": ["1.1"], cause: ["1.0", "1.2"]}


def test_one_jobs_trial_leaves_the_slot_as_it_was_for_the_next():
    jobs = [job("1.0", 5000), job("2.0", 9000), job("3.0", 5001), job("4.0")]
    together = {j: g.cause for g in waiting.of_owner(Pool(jobs), "ann") for j in g.jobs}
    alone = {j: waiting.explain(Pool(jobs), JobId.require(j))[0].nodes[0].cause for j in together}
    assert together == alone


def test_past_the_limit_of_shapes_jobs_are_counted_and_not_guessed_at(monkeypatch):
    monkeypatch.setattr(waiting, "MOST_SHAPES", 2)
    jobs = [job(f"1.{n}", 100 + n % 3) for n in range(6)]
    assert causes(waiting.of_owner(Pool(jobs), "ann")) == [
        ("fits", ["1.0", "1.1", "1.3", "1.4"]),
        ("not-examined", ["1.2", "1.5"]),
    ]


def test_a_dag_is_answered_by_the_node_that_matters_most():
    jobs = [dag("1.0"), job("2.0", DAGManJobId=1), dag("3.0", DAGManJobId=1), job("5.0", 9000)]
    jobs.append(job("4.0", 9000, DAGManJobId=3, DAGNodeName="wide"))
    answer, groups = waiting.explain(Pool(jobs), JobId(1, None))
    assert (answer.job, answer.dag_node) == ("4.0", "wide")
    assert NEVER in answer.summary
    assert causes(groups) == [("slot-memory", ["4.0"]), ("fits", ["2.0"])]


def test_a_dag_with_no_waiting_node_says_so():
    jobs = [dag("1.0"), job("2.0", DAGManJobId=1, JobStatus=2)]
    answer, groups = waiting.explain(Pool(jobs), JobId(1, 0))
    assert (answer.summary, groups) == (
        "It is a running DAG, and none of its nodes is idle or held.",
        [],
    )


def test_jobs_that_are_held_for_memory_share_their_commands():
    held = {"JobStatus": 5, "HoldReasonCode": 26, "HoldReason": "It used too much memory"}
    jobs = [job(f"1.{n}", JobCurrentStartDate=10, **held) for n in range(2)]
    jobs.append(job("2.0", JobStatus=5, HoldReasonCode=1, HoldReason="by hand"))
    assert [group.held_commands for group in waiting.of_owner(Pool(jobs), "ann")] == [
        ["condor_qedit 1.0 1.1 RequestMemory 2048", "condor_release 1.0 1.1"],
        [],
    ]


def group(name, quota, used, policy="no"):
    figures = {"SubtreeQuota": quota, "WeightedResourcesUsed": used, "SurplusPolicy": policy}
    return {"Name": name, "IsAccountingGroup": True, **figures}


@pytest.mark.parametrize(
    ("accounts", "limit"),
    [
        ([group("cms", 4, 4)], "group cms uses 4 of its quota of 4"),
        ([group("CMS", 4, 1), group("cms.mc", 9, 3, "byquota")], "group CMS uses 4 of its"),
        ([group("cms", 4, 3)], None),
        ([group("cms", 4, 4, "byquota")], None),
        ([group("cms", 4, 4), group("cms.mc", 1, 1, "regroup")], None),
        ([group("cm", 4, 4)], None),
        ([{"Name": "cms.mc.ann@x", "Ceiling": 2, "WeightedResourcesUsed": 2}], "ceiling of 2"),
        ([{"Name": "cms.mc.ann@x", "Ceiling": 3, "WeightedResourcesUsed": 2}], None),
        ([{"Name": "bo@x", "Ceiling": 2, "WeightedResourcesUsed": 2}], None),
    ],
)
def test_a_quota_or_a_ceiling(accounts, limit):
    pool = Pool([job("1.0", AccountingGroup="cms.mc.ann")], accounts)
    answer, _ = waiting.explain(pool, JobId(1, 0))
    assert answer.nodes[0].cause == ("negotiator" if limit else "fits")
    assert (limit or "It fits") in answer.summary


@pytest.mark.parametrize(
    ("refused", "cause"),
    [
        ({}, "negotiator"),
        ({"LastRejMatchReason": "no match found "}, "fits"),
        ({"LastRejMatchTime": 40}, "fits"),  # That was before it last became idle.
        ({"AutoClusterId": 2}, "fits"),
    ],
)
def test_a_refusal_counts_for_the_jobs_that_are_like_the_refused_one(refused, cause):
    said = {"LastRejMatchReason": "concurrency limit a reached", "LastRejMatchTime": 60}
    jobs = [job("1.0", **{"AutoClusterId": 1, **said, **refused}), job("1.1", AutoClusterId=1)]
    assert waiting.explain(Pool(jobs), JobId(1, 1))[0].nodes[0].cause == cause


@pytest.mark.parametrize(
    ("more", "has_note"), [({"memory": 5000}, True), ({}, False), ({"RequestCpus": 9}, False)]
)
def test_page_cache_is_spoken_of_only_where_memory_is_at_issue(more, has_note):
    answer, _ = waiting.explain(Pool([job("1.0", **more)]), JobId(1, 0))
    assert bool(answer.note) == has_note
