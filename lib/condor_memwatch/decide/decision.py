"""One step of the loop: what a tick means, and whom to tell."""

from __future__ import annotations

from typing import NamedTuple

from ..sense.jobs import JobReading
from ..sense.kernel import broken
from ..settings import Settings
from ..text import size
from . import blame, cadence, census, chronicle, gate, roster, schedule, shedding
from .census import Census
from .entry import Entry, Story
from .state import State
from .tick import Listing, Tick

_LONGEST_EXIT_S = 3
_HIDDEN_JOB = "the ledger is off: a job is hidden, by hidepid or in a virtual machine"


class Decision(NamedTuple):
    tick: Tick
    census: Census | None
    verdict: gate.Verdict
    problems: tuple[str, ...]
    print_now: bool = False  # for the startd
    push_now: bool = False  # on to the collector
    spare_mib: int | None = None  # what is available for jobs now, as the slots count memory
    jobs: tuple[JobReading, ...] = ()  # as of the last scan
    orders: tuple[shedding.Order, ...] = ()  # the jobs that the startd should end
    entries: tuple[Entry, ...] = ()  # for the journal
    story: Story = Story()

    @property
    def headroom_mib(self) -> int | None:
        """As far as the hook knows. The startd's own count is never behind, as this can be."""
        listing = self.tick.listing
        limit_mib = listing.layout and gate.limit_mib(self.verdict, listing.layout.totals.total_mib)
        if limit_mib is None:
            return None
        return max(limit_mib - (self.promised_mib or 0), 0)

    @property
    def promised_mib(self) -> int | None:
        """Likewise. It lacks the jobs that the startd has not listed for us yet."""
        listing = self.tick.listing
        return sum(listing.requests_mib(self.jobs).values()) if listing.layout else None

    @property
    def complaints(self) -> list[str]:
        """The problems, and also the optional files that this kernel lacks."""
        absences = (fault.message for fault in self.tick.node.faults if fault.is_absence)
        return [*self.problems, *absences]


def decide(state: State, tick: Tick, settings: Settings) -> tuple[State, Decision]:
    before, state = state, _remember(state, tick, settings)
    layout = tick.listing.layout
    totals = layout.totals if layout else None
    state = state._replace(
        gate=gate.step(state.gate, tick.node, state.census, totals, settings, tick.now_s)
    )
    verdict, problems = _with_culprit(state.gate.verdict, state), _problems(state, tick)
    decision = Decision(
        tick, state.census, verdict, problems,
        spare_mib=_spare_mib(tick, settings), jobs=state.jobs or (),
    )  # fmt: skip
    # Without the slots, a short node looks healthy. A new hook that said so would open the gate
    # that the last hook left shut. It has nothing to say yet, unless the node is starved.
    is_new = state.told.printed is None and not tick.listing.failure
    if is_new and not verdict.starved and schedule.lacks_listing(state, settings):
        return state, decision

    state, decision = _shed_and_record(before, state, decision, settings)
    verdict = decision.verdict
    slots_compete = verdict.usable_mib is not None and layout and len(layout.fixed_slots) > 1
    news = cadence.News(
        verdict.starved,
        tick.node.available_mib,
        verdict.usable_mib,
        "; ".join(problems),
        state.job_keys if slots_compete else frozenset(),
        any(feedback.wants_push for feedback in tick.feedback),
        decision.story.cleared,
    )
    # To resend every slot's ad keeps a startd busy for longer than an order can wait.
    may_push = not state.shedding.needs_startd
    action = cadence.decide(
        state.told, news, tick.now_s, tick.wall_time, settings.silence_s, may_push
    )
    decision = decision._replace(print_now=action.print_now, push_now=action.push_now)
    return state._replace(told=action.told), decision


def _shed_and_record(
    before: State, state: State, decision: Decision, settings: Settings
) -> tuple[State, Decision]:
    tick, verdict, scene = decision.tick, decision.verdict, state.scene
    assert scene
    shed = shedding.step(state.shedding, tick, state.roster, state.gate.stalled_s, settings)
    if shed.state.pause and verdict.starved is False:
        reason = f"{size(tick.node.available_mib)} available, just after a job was shed"
        verdict = _with_culprit(verdict._replace(starved=True, reason=reason), state)
    oom_kills = 0
    if state.gate.killed_s > before.gate.killed_s:
        oom_kills = (state.gate.oom_kills or 0) - (before.gate.oom_kills or 0)
    written, entries = chronicle.step(
        state.chronicle, before.scene, scene, verdict, oom_kills, shed, settings
    )
    return state._replace(shedding=shed.state, chronicle=written), decision._replace(
        verdict=verdict,
        orders=shed.state.orders if settings.sheds else (),
        entries=tuple(entries),
        story=written.story,
    )


def _remember(state: State, tick: Tick, settings: Settings) -> State:
    budget = state.budget
    if tick.scan:
        processes = sum(len(job.pids) + 1 for job in tick.scan.seen or ())
        processes += tick.scan.peers.processes if tick.scan.peers else 0
        budget = budget.after(tick.scan.cpu_s, tick.now_s, settings.job_interval_s, processes)
    scanned = tick if tick.scan else state.scanned
    is_news = tick.scan or tick.listing.layout is not state.listing.layout
    return state._replace(
        last=tick,
        thorough=tick if tick.is_thorough else state.thorough,
        scanned=scanned,
        named=state.named if tick.outsiders is None else tick,
        census=_census(state, tick, settings),
        budget=budget,
        roster=roster.take(scanned, tick.listing) if scanned and is_news else state.roster,
    )


def _census(state: State, tick: Tick, settings: Settings) -> Census | None:
    """A census needs the node and its jobs as they were at one moment."""

    def take(scanned: Tick, last: Census | None) -> Census | None:
        scan = scanned.scan
        jobs, peers = (scan.jobs, scan.peers) if scan else (state.jobs, None)
        return census.take(scanned.node, jobs, tick.listing.requests_mib(jobs or ()), last, peers)

    if tick.scan:
        return take(tick, state.census)
    available_mib, counted = tick.node.available_mib, state.census
    if available_mib is None:
        return None
    # With no job, no scan is needed, unless so much has gone that a first job may have taken it.
    is_idle = not (state.jobs or state.peers)
    if is_idle and available_mib >= schedule.doubtful_below_mib(state, settings):
        return take(tick, None)
    now, before = tick.listing, state.listing
    has_new_requests = (now.job_keys, now.layout) != (before.job_keys, before.layout)
    if has_new_requests and state.jobs and state.scanned and counted and not counted.provisional:
        counted = take(state.scanned, None)
    if counted and state.scanned and tick.now_s - state.scanned.now_s > _LONGEST_EXIT_S:
        available_mib -= counted.awaited_mib  # by now they should be part of what is available
    requests_mib = tick.listing.requests_mib(state.jobs or ()) if tick.ended else {}
    return counted and census.doubt(counted, available_mib, tick.ended, requests_mib)


def _spare_mib(tick: Tick, settings: Settings) -> int | None:
    node, layout = tick.node, tick.listing.layout
    if not (layout and node.ram_mib and node.available_mib is not None):
        return None
    spare_mib = gate.spare_mib(node.available_mib, node.ram_mib, settings)
    return int(spare_mib * gate.overcommit(node.ram_mib, layout.totals))


def _with_culprit(verdict: gate.Verdict, state: State) -> gate.Verdict:
    if not (verdict.starved and (scene := state.scene)):
        return verdict
    outsiders, baseline = scene.outsiders, state.chronicle.baseline
    found = blame.culprit(scene.jobs, outsiders, scene.outside_mib or 0, baseline)
    return verdict._replace(reason=verdict.reason + blame.clause(found, outsiders))


def _problems(state: State, tick: Tick) -> tuple[str, ...]:
    problems = [feedback.problem for feedback in tick.feedback if feedback.problem]
    problems += [fault.message for fault in broken(tick.node.faults)]
    if tick.listing.failure:
        problems.append(listing_problem(tick.listing))
    if state.jobs is None:
        problems.append(_HIDDEN_JOB)
    if state.shedding.deaf_keys:
        problems.append("the startd ignored an order to shed a job")
    return tuple(problems)


def listing_problem(listing: Listing) -> str:
    failure = listing.failure
    return failure and f"cannot list the startd's slots, which the ledger needs: {failure}"
