"""Lending, in the real loop on a simulated node."""

import itertools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.lending_rules import LOAN, PLACE
from agent.queueing import Queued, QueueingNode, User
from agent.world import metrics
from condor_memwatch.agent.lending.forecast import WATCH_S, History, forecast_mib
from condor_memwatch.agent.lending.lender import Lender
from condor_memwatch.agent.shedding.shedder import Shedder

DAY_S = 86400


def series(*stages):
    """Each stage is its seconds, and the MiB that the job has reached by its end."""
    found, last_mib = [], 0
    for seconds, mib in stages:
        steps = seconds // 2
        found += [last_mib + (mib - last_mib) * (n + 1) / steps for n in range(steps)]
        last_mib = mib
    return found


def steady(mib=300, request_mib=1024, **more):
    return Queued(request_mib, series((2, mib), (2000, mib)), **more)


def grower(to_mib=950):
    return Queued(1024, series((2, 300), (300, 300), (20, to_mib), (100, to_mib)))


def node(queue, **options):
    return QueueingNode(8192, options.pop("cores", 24), queue, **options)


def borrowers(world):
    return sorted(job.key for job in world.turns[-1].sample.jobs if job.is_borrower)


@given(st.integers(1, 1 << 20), st.integers(0, DAY_S), st.integers(0, 1 << 20), st.floats(0, 1))
def test_a_forecast_is_the_request_at_first_and_then_covers_the_peak(request, seconds, peak, share):
    found = forecast_mib(request, seconds, peak, int(share * peak))
    assert min(peak, request) <= found <= request and (seconds >= WATCH_S or found == request)


def test_a_forecast_rises_at_once_and_stays_above_an_earlier_peak():
    history = History(0)
    for now_s in range(0, 600, 2):
        history.add(300, now_s)
    assert history.forecast_mib(4096) == 315
    history.add(2000, 600)
    assert history.forecast_mib(4096) == 2100 + 850
    for now_s in range(602, 3000, 2):
        history.add(100, now_s)
    assert history.forecast_mib(4096) == 2100


def test_a_job_that_grows_for_three_days_is_always_expected_to_go_on():
    history = History(0)
    for now_s in range(0, 3 * DAY_S, 20):
        history.add(now_s // 10, now_s)
        assert history.forecast_mib(1 << 20) >= 1.25 * now_s // 10 and len(history.marks) <= 12


def test_a_burst_gets_the_ram_and_more_jobs_follow_as_they_show_their_need():
    world = node(itertools.repeat(steady()))
    assert len(world.run(35).jobs) == 8 and not borrowers(world)
    assert len(world.run(165).jobs) >= 16 and len(borrowers(world)) == len(world.jobs) - 8
    assert not world.run(600).ends and not world.problems and world.verdict.state == "healthy"


def test_jobs_that_use_their_requests_leave_nothing_to_lend():
    world = node(itertools.repeat(steady(950))).run(600)
    assert len(world.jobs) == 8 and not world.ends


def test_only_borrowers_go_when_the_first_jobs_grow_and_every_job_finishes(tmp_path):
    queue = [grower()] * 8 + [Queued(1024, series((2, 300), (400, 300)))] * 10
    world = node(queue, textfile=tmp_path / "m.prom").run(300)
    assert metrics(tmp_path / "m.prom")["lent_bytes"] == 10 << 30
    world.run(1200)
    assert world.ended_by("shed") and not world.shed_with_a_place
    assert world.lowest_mib > 0 and len(world.finished) == 18
    assert metrics(tmp_path / "m.prom")["loans_taken_back_total"] == len(world.ends)
    assert world.printed_value("MemwatchVictims").count("loan ") == len(world.ends)

    entries = world.entries()
    assert {entry.culprit for entry in entries} == {None, "lending"}
    redone_core_s = sum(entry.redone_core_s for entry in entries)
    assert redone_core_s == pytest.approx(world.redone_core_s, rel=0.02)
    assert sum(entry.borrowed_core_s for entry in entries) >= 0.95 * redone_core_s


def test_a_borrower_far_over_its_request_goes_first_and_is_not_held():
    runaway = Queued(1024, series((2, 100), (100, 100), (60, 7000), (100, 7000)))
    world = node([steady()] * 8 + [runaway] + [steady()] * 2).run(240)
    [victim, *_] = world.entries("shed")[0].victims
    assert (victim.job, victim.is_at_fault, victim.was_borrower) == ("slot1_9", False, True)


def test_when_the_outside_grows_every_borrower_goes_before_any_other_job():
    world = node([steady(500)] * 8 + [steady(5)] * 2 + [steady(500)] * 2).run(200)
    assert len(borrowers(world)) == 4
    world.demand(lambda seconds: min(100 * seconds, 5000)).run(80)
    order = [int(name.rpartition("_")[2]) > 8 for name in world.ended_by("shed")]
    assert order[:4] == [True] * 4 and len(order) > 4 and not world.ended_by("killed")


def test_a_short_node_lends_only_what_it_really_has():
    world = node(itertools.repeat(steady())).take(4000)
    assert len(world.run(35).jobs) == 3
    world.run(600)
    assert len(world.jobs) == 9 and len(borrowers(world)) == 6 and not world.ends


def test_a_place_that_a_job_leaves_goes_to_a_new_job_and_a_borrower_stays_one():
    brief = Queued(1024, series((2, 300), (200, 300)))
    world = node([brief] + [steady()] * 9).run(300)
    world.users[0].waiting += [steady(may_borrow=False)] * 2
    assert len(world.run(60).jobs) == 10
    assert borrowers(world) == ["slot1_10", "slot1_9"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_beside_endless_borrowers_the_jobs_with_places_start_as_on_the_twin(seed):
    def jobs(chance, **more):
        while True:
            request_mib = chance.choice([512, 1024, 4096])
            usual_mib, last_mib = request_mib * 0.2, request_mib * chance.choice([0.2, 0.9])
            rest = chance.randrange(40, 400, 2), usual_mib
            mib = series((10, usual_mib), rest, (20, last_mib), (20, last_mib))
            phases = {name: chance.choice([0, 0, 20]) for name in ("fetches_s", "lingers_s")}
            yield Queued(request_mib, mib, chance.choice([1, 1, 8]), **phases, **more)

    ours, twin = (
        node(jobs(random.Random(seed), may_borrow=False), cores=32, cycle_s=60, **options)
        for options in ({}, {"has_hook": False, "lend": "false"})
    )
    ours.users.append(User(jobs(random.Random(-1)), only_borrows=True))
    ours.run(3600)
    assert [start for start in ours.starts if start[1] == PLACE] == [
        (pytest.approx(at_s, abs=0.01), *rest) for at_s, *rest in twin.run(3600).starts
    ]
    assert {kind for _, _, kind, _ in ours.losses} <= {LOAN}
    assert ours.work_core_s() > 1.2 * twin.work_core_s()


def test_the_youngest_borrowers_wait_while_a_job_with_a_place_needs_their_cores():
    brief = Queued(1024, series((2, 300), (200, 300)))
    world = node([brief] + [steady()] * 11, cores=12).run(220)
    world.users[0].waiting += [brief._replace(cpus=3, may_borrow=False), steady(9, 1100)]
    assert world.run(30).suspended == ["slot1_11", "slot1_12"]
    assert len(world.run(100).jobs) == 12
    assert not world.run(110).suspended
    assert not world.ends


@pytest.mark.parametrize("phase", ["fetches_s", "lingers_s"])
def test_no_job_is_shed_for_a_borrower_that_holds_nothing(phase):
    loading = Queued(1024, series((2, 20), (100, 20), (4, 950), (100, 950)))
    idle = Queued(1024, series((2, 20), (2, 20)), **{phase: 200})
    world = node([loading] * 8 + [idle] * 2).run(100)
    assert len(world.borrowers) == 2
    assert not world.run(40).ends


def test_a_borrower_that_holds_nothing_goes_before_any_other_job_does():
    world = node([steady(500)] * 8 + [steady(fetches_s=2000)]).run(100)
    world.demand(lambda seconds: min(100 * seconds, 4200)).run(80)
    assert [kind for _, _, kind, _ in world.losses][:2] == [LOAN, PLACE]
    assert world.victims() == world.ended_by("shed")


def test_a_new_hook_sheds_nothing_until_it_knows_the_borrowers():
    world = node([steady(800)] * 8 + [steady(100, 512)]).run(100)
    world.restart_hook(0).demand(lambda seconds: min(400 * seconds, 1300)).run(20)
    assert world.losses[0][2] == LOAN


def test_a_stream_of_new_jobs_keeps_no_lender_from_shedding():
    brief = (Queued(128, series((2, 20), (2 * (n % 3) + 2, 20))) for n in itertools.count())
    world = node(itertools.chain([steady(900)] * 6, brief), cores=22).run(60)
    world.demand(lambda seconds: min(100 * seconds, 3000)).run(60)
    assert world.ended_by("shed")
    assert not world.ended_by("killed")


@pytest.mark.parametrize(("rate_mib_s", "has_time"), [(4, True), (200, False)])
def test_a_job_gets_time_to_save_its_work_only_in_a_slow_fall(rate_mib_s, has_time):
    world = node([steady(700)] * 10).run(200)
    told = []
    world.hear = lambda ad, hear=world.hear: (told.append(ad), hear(ad))
    world.demand(lambda seconds: min(rate_mib_s * seconds, 950)).run(230)
    order = next(ad for ad in told if "- orders" in ad)
    assert ("HasTime = true" in order) == has_time


def test_a_borrower_whose_starter_lingers_is_shed_once_and_shields_the_others():
    world = node([steady(500)] * 8 + [steady(500, lingers_s=300)]).run(100)
    world.take(world.available_mib - 50).run(10).take(450).run(40)
    assert world.ended_by("shed") == world.victims() == ["slot1_9"]


@pytest.mark.parametrize("phase", ["fetches_s", "prepares_s"])
def test_a_job_counts_in_full_until_it_has_run_for_a_while(phase):
    world = node(itertools.repeat(steady(**{phase: 70})))
    assert len(world.run(10 + 70 + 15).jobs) == 8
    assert len(world.run(45).jobs) > 8


def test_jobs_of_a_minute_gain_too():
    minute = Queued(1024, series((2, 20), (60, 20)))
    ours, stock = (
        node(itertools.repeat(minute), cycle_s=60, **options).run(900)
        for options in ({}, {"has_hook": False, "lend": "false"})
    )
    assert len(ours.finished) > 1.2 * len(stock.finished)


def test_borrowers_that_use_up_the_reserve_keep_no_job_from_its_place():
    world = node([steady(500)] * 7 + [steady(1000, 2048)] * 2).run(200)
    world.take(world.available_mib - 200).run(5)
    assert len(world.borrowers) == 2
    assert not world.verdict.is_starved


@pytest.mark.parametrize("failing", [Lender, Shedder])
def test_the_lease_sends_the_borrowers_back_when_nothing_guards_them(monkeypatch, failing):
    world = node([steady()] * 10).run(100)
    monkeypatch.setattr(failing, "update", lambda *_: 1 / 0)
    assert not world.run(15, may_fail=True).ends
    assert world.run(25, may_fail=True).ended_by("recalled") == ["slot1_9", "slot1_10"]


def test_a_recall_ends_the_loans_at_once_and_for_good():
    world = node([steady()] * 10).run(100)
    world.hook.ends_loans = True
    assert len(world.run(7).ended_by("recalled")) == 2
    assert len(world.run(200).jobs) == 8


def test_the_borrowers_of_an_earlier_release_are_named_to_the_startd():
    world = node([steady()] * 8).run(100)
    path = world.folder / "memwatch/lending.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"unplaced": ["slot1_7"]}))
    assert '{"slot1_7"}' in world.restart_hook().run(5)._ads["borrows"]


@pytest.mark.parametrize(("used_mib", "cores"), [(300, 24), (600, 24), (300, 10), (950, 24)])
@pytest.mark.slow
def test_the_dry_run_lends_nothing_and_estimates_the_gain(used_mib, cores):
    queue = [steady(used_mib)] * 99
    dry = node(queue, cores=cores, lend="dry-run", shed="false").run(1800)
    assert len(dry.starts) == 8
    estimate_core_s = sum(entry.could_gain_core_s for entry in dry.run(200).entries())
    gain_core_s = node(queue, cores=cores).run(1800).work_core_s([LOAN])
    assert estimate_core_s == pytest.approx(gain_core_s, rel=0.25)


def test_the_dry_run_finds_no_gain_on_a_node_that_waits_for_jobs():
    world = node([steady()] * 4, lend="dry-run").run(200)
    assert not sum(entry.could_gain_core_s for entry in world.entries())


def test_a_job_keeps_its_place_when_the_node_turns_short():
    world = node([steady()] * 8).run(12).take(3000).run(60)
    assert world.verdict.state == "short" and not borrowers(world)


def test_a_new_hook_knows_the_borrowers_and_the_peaks_but_first_watches():
    spiky = Queued(1024, series((2, 900), (2, 100), (2000, 100)))
    world = node([spiky] + [steady()] * 9).run(200)
    lendable_mib = world.lendable_mib
    world.restart_hook().run(3)
    assert len(borrowers(world)) == 2 and world.run(20).lendable_mib == 0
    assert (
        world.run(20).lendable_mib == pytest.approx(lendable_mib, abs=20)
        and len(borrowers(world)) == 2
    )


@pytest.mark.parametrize("saved", ["[]", '{"histories": 3}', '{"histories": {"a": [1]}}'])
def test_a_damaged_file_costs_only_the_history(saved):
    world = node([steady()] * 10).run(100)
    path = world.folder / "memwatch/lending.json"
    heading = path.read_text().partition(', "histories"')[0]
    path.write_text(saved.replace("{", f"{heading}, ", 1))
    assert len(borrowers(world.restart_hook().run(60))) == 2 and not world.problems


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"shed": "false"}, "set MEMWATCH_SHED = true"),
        ({"shed": "dry-run"}, "set MEMWATCH_SHED = true"),
        ({"macros": {"STARTD.PREEMPT": "false"}}, "shedding cannot do its work"),
        ({"macros": {"SYSTEM_STARTD_JOB_ATTRS": "Mine"}}, "SYSTEM_STARTD_JOB_ATTRS"),
    ],
)
def test_a_node_that_cannot_lend_stays_at_its_ram_and_says_why(options, problem):
    world = node(itertools.repeat(steady()), overcommit=3, **options).run(200)
    assert len(world.jobs) == 8 and problem in "".join(world.problems)


def test_lending_stops_at_once_when_shedding_fails(monkeypatch):
    world = node([steady()] * 8).run(100)
    assert world.lendable_mib
    monkeypatch.setattr(Shedder, "update", lambda *_: 1 / 0)
    assert world.run(0.1, may_fail=True).lendable_mib == 0


def test_a_refused_push_makes_shedding_too_slow_to_lend_on():
    world = node(itertools.repeat(steady()))
    world.refuses_push = True
    assert len(world.run(200).jobs) == 8


@pytest.mark.parametrize("starved_s", [3, 4, 5, 6])
def test_the_collector_hears_of_the_room_that_a_recovery_brings(starved_s):
    world = node([steady(20, 4096)], reopen_s=2).run(100)
    pushed_mib = []

    def hear(ad, hear=world.hear):
        hear(ad)
        if "update:true" in ad:
            pushed_mib.append(world.lendable_mib)

    world.hear = hear
    world.take(7750).run(starved_s).take(-150).run(3).take(-7600).run(40)
    assert pushed_mib[-1] == pytest.approx(world.lendable_mib, abs=128)


def test_a_push_that_fails_once_is_tried_again_and_blames_no_setting():
    world = node(itertools.repeat(steady()))
    world.push_errors = ["Failed to connect to startd"]
    assert "Failed to connect" in world.run(1.5).problems[0]
    assert "DENY_WRITE" not in "".join(world.problems)
    assert len(world.run(200).jobs) >= 16
    assert world.problems == []


@pytest.mark.slow
def test_a_steady_node_sends_the_collector_nothing_more():
    world = node(itertools.repeat(steady())).run(900)
    world.hear = lambda ad, hear=world.hear: (world.printed.append((0, ad)), hear(ad))
    assert world.run(900).printed and not world.times_s("update:true")


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"lists_loans": False}, "STARTD_PARTITIONABLE_SLOT_ATTRS"),
        ({"has_borrowing_rule": False}, "MEMWATCH_MAY_BORROW"),
        ({"is_backfill": True}, "backfill"),
        ({"is_partitionable": False}, "only a partitionable slot"),
    ],
)
def test_slots_that_cannot_lend_are_named(change, problem):
    world = node(itertools.repeat(steady()))
    world.slot_changes |= change
    assert len(world.run(100).jobs) == 8
    assert problem in "".join(world.problems)


@pytest.mark.parametrize(("ram_gib", "cores"), [(16, 32), (1024, 256)])
@pytest.mark.slow
def test_mixed_jobs_do_more_work_and_lose_no_job_that_has_a_place(ram_gib, cores):
    def jobs():
        chance = random.Random(1)
        while True:
            request_mib = chance.choice([1, 2, 4]) * ram_gib * 128 // (cores // 32 + 1)
            usual_mib = request_mib * chance.uniform(0.1, 0.4)
            last_mib = chance.choice([usual_mib, 0.95 * request_mib])
            rest = chance.randrange(60, 400, 2), usual_mib
            yield Queued(request_mib, series((10, usual_mib), rest, (30, last_mib), (40, last_mib)))

    ram_mib = ram_gib << 10
    stock = QueueingNode(ram_mib, cores, jobs(), has_hook=False, lend="false").run(1200)
    ours = QueueingNode(ram_mib, cores, jobs()).run(1200)
    assert ours.work_core_s() > 1.3 * stock.work_core_s()
    assert not (ours.ended_by("killed") or ours.shed_with_a_place)
