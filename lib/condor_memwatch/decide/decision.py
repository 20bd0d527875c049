"""One step of the loop: what a tick means, and whom to tell."""

from __future__ import annotations

from typing import NamedTuple

from ..sense.kernel import broken
from ..settings import Settings
from ..text import size
from . import cadence, census, gate, schedule
from .census import Census
from .state import State
from .tick import Listing, Tick

_HIDDEN_JOB = "the ledger is off: a job is hidden, by hidepid or in a virtual machine"


class Decision(NamedTuple):
    tick: Tick
    census: Census | None
    verdict: gate.Verdict
    problems: tuple[str, ...]
    print_now: bool = False  # for the startd
    push_now: bool = False  # on to the collector

    @property
    def complaints(self) -> list[str]:
        """The problems, and also the optional files that this kernel lacks."""
        absences = (fault.message for fault in self.tick.node.faults if fault.is_absence)
        return [*self.problems, *absences]


def decide(state: State, tick: Tick, settings: Settings) -> tuple[State, Decision]:
    state = _remember(state, tick, settings)
    layout = tick.listing.layout
    totals = layout.totals if layout else None
    state = state._replace(
        gate=gate.step(state.gate, tick.node, state.census, totals, settings, tick.now_s)
    )
    verdict, problems = _with_largest_outsider(state), _problems(state, tick)
    decision = Decision(tick, state.census, verdict, problems)
    # Without the slots, a short node looks healthy. A new hook that said so would open the gate
    # that the last hook left shut. It has nothing to say yet, unless the node is starved.
    is_new = state.told.printed is None and not tick.listing.failure
    if is_new and not verdict.starved and schedule.lacks_listing(state, settings):
        return state, decision

    slots_compete = verdict.usable_mib is not None and layout and len(layout.fixed_slots) > 1
    news = cadence.News(
        verdict.starved,
        tick.node.available_mib,
        verdict.usable_mib,
        "; ".join(problems),
        state.job_keys if slots_compete else frozenset(),
        any(feedback.wants_push for feedback in tick.feedback),
    )
    action = cadence.decide(state.told, news, tick.now_s, tick.wall_time, settings.stale_s)
    decision = decision._replace(print_now=action.print_now, push_now=action.push_now)
    return state._replace(told=action.told), decision


def _remember(state: State, tick: Tick, settings: Settings) -> State:
    budget = state.budget
    if tick.scan:
        processes = sum(len(job.pids) + 1 for job in tick.scan.jobs or ())
        budget = budget.after(tick.scan.cpu_s, tick.now_s, settings.job_interval_s, processes)
    return state._replace(
        last=tick,
        thorough=tick if tick.is_thorough else state.thorough,
        scanned=tick if tick.scan else state.scanned,
        named=state.named if tick.outsiders is None else tick,
        census=_census(state, tick, settings),
        budget=budget,
    )


def _census(state: State, tick: Tick, settings: Settings) -> Census | None:
    """A census needs the node and its jobs as they were at one moment."""

    def take(scanned: Tick, last: Census | None) -> Census | None:
        jobs, listing = scanned.scan.jobs if scanned.scan else state.jobs, tick.listing
        sizes = {s.name: s.memory_mib for s in listing.layout.slots} if listing.layout else {}
        requests_mib = {
            job.key: sizes[job.slot]
            for job in jobs or ()
            if job.key in listing.job_keys and job.slot in sizes
        }
        return census.take(scanned.node, jobs, requests_mib, last)

    if tick.scan:
        return take(tick, state.census)
    if tick.node.available_mib is None:
        return None
    if not state.jobs:
        # No scan is needed, unless so much has gone that a first job may have taken it.
        is_doubtful = tick.node.available_mib < schedule.doubtful_below_mib(state, settings)
        return state.census if is_doubtful else take(tick, None)
    has_new_requests = tick.listing.job_keys != state.listing.job_keys
    if has_new_requests and state.scanned and state.census and not state.census.provisional:
        return take(state.scanned, None)
    return state.census


def _with_largest_outsider(state: State) -> gate.Verdict:
    verdict = state.gate.verdict
    if not (verdict.starved and state.named and state.named.outsiders):
        return verdict
    name, pid, mib = state.named.outsiders[0]
    return verdict._replace(reason=f"{verdict.reason}; largest: {name} (pid {pid}), {size(mib)}")


def _problems(state: State, tick: Tick) -> tuple[str, ...]:
    problems = [feedback.problem for feedback in tick.feedback if feedback.problem]
    problems += [fault.message for fault in broken(tick.node.faults)]
    if tick.listing.failure:
        problems.append(listing_problem(tick.listing))
    if state.jobs is None:
        problems.append(_HIDDEN_JOB)
    return tuple(problems)


def listing_problem(listing: Listing) -> str:
    failure = listing.failure
    return failure and f"cannot list the startd's slots, which the ledger needs: {failure}"
