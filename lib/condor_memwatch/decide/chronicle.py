"""Turns what the loop has seen into entries for the journal."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..sense.consumers import Holder
from ..settings import Settings
from . import blame, gate, shedding, tally
from .entry import Entry, JobNote, Sample, Story, Victim
from .roster import Job
from .tick import Tick

OUTSIDERS_NAMED = 5
_TRAIL_S = 60
_SETTLING_S = 3  # by then, a job that the kernel killed has let go of its memory
_NEXT_VICTIM_S = 0.5  # one job may account for several kills, so the wait for a second is short
_MOST_JOBS = 1000


class Scene(NamedTuple):
    """The node as the loop knew it after one tick."""

    tick: Tick
    jobs: tuple[Job, ...]
    scanned_s: float
    outsiders: tuple[Holder, ...]
    named_s: float
    outside_mib: int | None
    refused_keys: frozenset[str]  # jobs that the gate would have kept out


class Draft(NamedTuple):
    """An entry that waits for a fresh look at the jobs and the outsiders."""

    entry: Entry
    since_s: float
    before: Scene | None = None  # for a kill
    struck: Sequence[Job] = ()  # its victims so far


class State(NamedTuple):
    kind: str = ""  # of the last verdict
    trail: tuple[Sample, ...] = ()
    drafts: tuple[Draft, ...] = ()
    baseline: blame.Baseline = blame.Baseline()
    baseline_s: float = -math.inf
    tally: tally.State = tally.State()
    shed_keys: frozenset[str] = frozenset()  # ordered jobs that a kill could be mistaken for
    saw_kill_keys: frozenset[str] = frozenset()  # refused jobs that have been counted at a kill
    story: Story = Story()


def step(
    state: State,
    before: Scene | None,
    now: Scene,
    verdict: gate.Verdict,
    oom_kills: int,
    shed: shedding.Outcome,
    settings: Settings,
) -> tuple[State, list[Entry]]:
    """`oom_kills` counts the node-wide kills since the tick before."""
    tick = now.tick
    if verdict.starved is None or tick.node.available_mib is None:
        return state, []
    last_sample = state.trail[-1:]
    state = _observe(state, before, now, verdict, settings)
    is_change = verdict.kind != state.kind
    is_tally_due = verdict.kind != "healthy" and state.tally.is_due(tick.now_s)
    if not (is_change or is_tally_due or oom_kills or state.drafts or shed.given or shed.ignored):
        return state, []

    layout = tick.listing.layout
    bare = Entry(tick.wall_time, "", verdict.kind, layout.node if layout else "")
    full = bare._replace(reason=verdict.reason, ram_mib=tick.node.ram_mib, samples=state.trail)
    entries = []
    if is_change or is_tally_due:
        entry = (full if is_change else bare)._replace(
            would_have_refused=state.tally.refusals, idle_core_s=round(state.tally.idle_core_s, 1)
        )
        if is_change:
            entry = entry._replace(event="state" if state.kind else "start")
            drafts = (*state.drafts, Draft(entry, tick.now_s))
            state = state._replace(kind=verdict.kind, drafts=drafts, story=state.story.after(entry))
        else:
            entries.append(entry._replace(event="tally", samples=state.trail[-1:]))
        state = state._replace(tally=state.tally.written(tick.now_s, is_change))
    if oom_kills:
        # A kill frees memory, so the sample before it is the one that tells most.
        samples = tuple(dict.fromkeys((*state.trail[:-1], *last_sample, state.trail[-1])))
        entry = full._replace(event="kill", oom_kills=oom_kills, samples=samples)
        kill = Draft(entry, tick.now_s, before or now)
        state = state._replace(drafts=_with_kill(state.drafts, kill))
    if order := shed.given:
        entry = full._replace(
            event="shed" if settings.sheds else "would-shed",
            reason=order.cause,
            victims=_victims([order.job]),
        )
        entries.append(_with_cast(entry, now, state.baseline))
    for order in shed.ignored:
        entries.append(bare._replace(event="not-shed", victims=_victims([order.job])))
    ordered = {order.job.key for order in shed.state.orders if settings.sheds}
    watched = {job.key for draft in state.drafts if draft.before for job in draft.before.jobs}
    watched |= {job.key for job in (*now.jobs, *(before.jobs if before else ()))}
    state = state._replace(shed_keys=frozenset((state.shed_keys | ordered) & watched))

    state, finished = _finish(state, now, settings)
    entries = sorted(finished + entries, key=lambda entry: entry.time)
    story = state.story
    for entry in entries:
        story = story.after(entry)
    return state._replace(story=story), entries


def _observe(
    state: State, before: Scene | None, now: Scene, verdict: gate.Verdict, settings: Settings
) -> State:
    """What must be kept up on every tick, in case an entry is needed."""
    tick, trail = now.tick, state.trail
    sample = Sample(round(tick.wall_time, 1), tick.node.available_mib or 0, now.outside_mib)
    if len(trail) > 1 and 0 <= trail[-1].time - trail[-2].time < 1:
        trail = trail[:-1]  # one sample a second is kept, and the latest
    while len(trail) > 1 and abs(sample.time - trail[1].time) >= _TRAIL_S:
        trail = trail[1:]
    if not settings.publish_only:
        layout = tick.listing.layout
        counted = tally.count_idle_cores(state.tally, now.jobs, layout, verdict, tick.now_s)
    elif before and state.kind and now.jobs is not before.jobs:
        new_keys = {job.key for job in now.jobs} - {job.key for job in before.jobs}
        counted = tally.count_refusals(state.tally, now.jobs, new_keys, verdict, tick.now_s)
    else:
        counted = state.tally
    state = state._replace(
        trail=(*trail, sample), tally=counted, story=state.story.at(tick.wall_time)
    )
    if verdict.kind == "healthy" and now.named_s > state.baseline_s:
        baseline = blame.Baseline(now.outside_mib or 0, now.outsiders)
        state = state._replace(baseline=baseline, baseline_s=now.named_s)
    return state


def _with_kill(drafts: Sequence[Draft], kill: Draft) -> tuple[Draft, ...]:
    """Kills that follow each other within moments make one entry."""
    for earlier in drafts:
        if earlier.before:
            entry = earlier.entry._replace(oom_kills=earlier.entry.oom_kills + kill.entry.oom_kills)
            kill = Draft(entry, kill.since_s, earlier.before)
    return (*(draft for draft in drafts if not draft.before), kill)


def _finish(state: State, now: Scene, settings: Settings) -> tuple[State, list[Entry]]:
    waiting, entries = [], []
    for draft in state.drafts:
        entry, since_s, before, struck = draft
        if min(now.scanned_s, now.named_s) < since_s:
            waiting.append(draft)
            continue
        if before is None:
            entries.append(_with_cast(entry, now, state.baseline))
            continue
        # The later the scan, the more jobs have ended by themselves.
        waited_s = now.scanned_s - since_s
        if not struck or waited_s <= _SETTLING_S:
            struck = blame.killed(before.jobs, now.jobs, state.shed_keys, entry.oom_kills)
        if len(struck) < entry.oom_kills and waited_s < (_NEXT_VICTIM_S if struck else _SETTLING_S):
            waiting.append(draft._replace(struck=struck))
            continue
        entry = entry._replace(
            victims=_victims(struck if _had_run_out(entry, settings) else (), before.refused_keys),
            refused_at_kill=len(before.refused_keys - state.saw_kill_keys),
        )
        # The outsider that took the memory may have gone by now, or may only now be known.
        known = before.outsiders if since_s - before.named_s <= _TRAIL_S else ()
        scene = before._replace(outsiders=_largest([*known, *now.outsiders]))
        entries.append(_with_cast(entry, scene, state.baseline))
        state = state._replace(saw_kill_keys=before.refused_keys)
    return state._replace(drafts=tuple(waiting)), entries


def _had_run_out(kill: Entry, settings: Settings) -> bool:
    """On a node that is merely tight, a job may as well have died at its own limit."""
    ram_mib = kill.ram_mib or 0
    nearly_none_mib = max(2 * gate.reserve_mib(ram_mib, settings), 0.03 * ram_mib, 512)
    return any(sample.available_mib < nearly_none_mib for sample in kill.samples[-2:])


def _largest(holders: Iterable[Holder]) -> tuple[Holder, ...]:
    by_pid = {holder.pid: holder for holder in sorted(holders, key=lambda h: h.memory_mib)}
    return tuple(sorted(by_pid.values(), key=lambda h: -h.memory_mib)[:OUTSIDERS_NAMED])


def _with_cast(entry: Entry, scene: Scene, baseline: blame.Baseline) -> Entry:
    if (entry.event, entry.state) == ("start", "healthy"):
        return entry._replace(samples=())
    found = blame.culprit(scene.jobs, scene.outsiders, scene.outside_mib or 0, baseline)
    is_recovery = (entry.event, entry.state) == ("state", "healthy")
    largest = sorted(scene.jobs, key=lambda job: -job.held_mib)[:_MOST_JOBS]
    return entry._replace(
        culprit=found.name if found and not is_recovery else None,
        outsiders=scene.outsiders,
        jobs=tuple(map(_note, largest)),
    )


def _note(job: Job) -> JobNote:
    name, owner = job.tenant[:2] if job.tenant else (None, None)
    return JobNote(name, job.slot, owner, job.request_mib, job.held_mib)


def _victims(jobs: Iterable[Job], refused_keys: Collection[str] = ()) -> tuple[Victim, ...]:
    return tuple(
        Victim(
            *_note(job),
            job.tenant.global_id if job.tenant else None,
            job.is_far_over,
            job.key in refused_keys,
        )
        for job in jobs
    )
