"""Decides what the startd may lend, how long its loans hold, and which borrowers must wait."""

from __future__ import annotations

from collections.abc import Iterator

from ..config import Config
from ..sample import Sample
from ..settings import Settings
from ..startd import Slots
from ..turn import Feature, Turn, Wishes
from .announcing import Announcements
from .forecast import WATCH_S
from .outlook import Outlook
from .terms import Terms

_NO_SHEDDING = "nothing is lent, since shedding is off: set MEMWATCH_SHED = true"
_POOR_SHEDDING = "nothing is lent while shedding cannot do its work"
_ENDED = "nothing is lent until the next reconfig, since the loans were ended"
_ONLY_STATIC = "nothing is lent, since only a partitionable slot can lend"
_BACKFILL = "nothing is lent, since borrowers would evict the jobs of backfill slots"
_NO_LIST = (
    "nothing is lent, since STARTD_PARTITIONABLE_SLOT_ATTRS is overwritten, "
    "or ADVERTISE_PSLOT_ROLLUP_INFORMATION is false"
)
_BAD_RULE = "nothing is lent, since MEMWATCH_MAY_BORROW is no ClassAd expression"


class Lender(Feature):
    def __init__(self, config: Config, settings: Settings, now_s: float) -> None:
        self._settings = settings
        self._outlook = Outlook(config, settings)
        self._announcements = Announcements(config, settings)
        # A new hook has missed some of what the jobs did, so it watches them all anew.
        self._resumes_s = now_s + WATCH_S

    def update(self, turn: Turn) -> Wishes:
        sample, slots, announce = turn.sample, turn.sample.slots, self._announcements
        if any(event.kind == "shed" for event in turn.wishes.events):
            self._resumes_s = max(self._resumes_s, sample.now_s + self._settings.oom_hold_s)
        wishes = announce.ram(sample)
        if slots is None:
            return wishes
        wishes |= self._outlook.follow(sample, slots)
        obstacles = tuple(self._obstacles(turn, slots))
        # Without the startd's list, a new borrower could not be told from the other jobs.
        is_guarding = turn.wishes.can_shed and not (sample.slots_problem or turn.ends_loans)
        terms = None
        if is_guarding and not obstacles and sample.now_s >= self._resumes_s:
            terms = self._terms(turn)

        wishes |= announce.borrowers(sample, slots, self._outlook.inherited_borrower_keys)
        if turn.ends_loans:
            wishes |= announce.end_of_lease()
        elif is_guarding:
            wishes |= announce.lease(sample, is_needed=bool(terms or slots.borrowers))
        wishes |= announce.waiting(waiting_for_cores(sample, slots))
        return wishes | announce.terms(turn, slots, terms) | Wishes(problems=obstacles)

    def _obstacles(self, turn: Turn, slots: Slots) -> Iterator[str]:
        """What keeps the node from lending until the admin acts."""
        if not turn.wishes.can_shed:
            yield _POOR_SHEDDING if self._settings.sheds else _NO_SHEDDING
        if turn.ends_loans:
            yield _ENDED
        lenders = slots.partitionable
        if not lenders:
            yield _ONLY_STATIC
        if any(slot.is_backfill for slot in slots.fixed):
            yield _BACKFILL
        if not all(slot.lists_loans for slot in lenders):
            yield _NO_LIST
        if not all(slot.has_borrowing_rule for slot in lenders):
            yield _BAD_RULE

    def _terms(self, turn: Turn) -> Terms | None:
        if (capacity_mib := self._outlook.capacity_mib(turn)) is None:
            return None
        return Terms(capacity_mib, self._outlook.credits_mib, turn.sample.scan.began_at)


def waiting_for_cores(sample: Sample, slots: Slots) -> list[str]:
    """The borrowers' slots for which the other jobs leave no cores. The oldest jobs run first."""
    waiting = []
    for parent in slots.partitionable:
        carved = slots.carved_from(parent)
        if sum(slot.cpus for slot in carved) <= parent.cpus:
            continue
        ages_s = {job.slot: job.age_s for job in sample.jobs}
        left = parent.cpus - sum(slot.cpus for slot in carved if not slot.is_borrower)
        borrowers = (slot for slot in carved if slot.is_borrower)
        for slot in sorted(borrowers, key=lambda slot: -ages_s.get(slot.name, 0)):
            if slot.cpus <= left:
                left -= slot.cpus
            else:
                waiting.append(slot.name)
    return sorted(waiting)
