"""A model of zz-memwatch.lend.conf, on one partitionable slot.

tests/config/test_lend.py holds it to the config's own verdicts.
"""

from typing import NamedTuple

PLACE, LOAN = "place", "loan"
MOST_STARTS_TO_BORROW = 2


class Books(NamedTuple):
    ram_mib: int
    cores: int
    limit_mib: float  # What the jobs with places may request together.
    placed_mib: int = 0
    placed_cores: int = 0
    lent_mib: int = 0
    lent_cores: int = 0
    lendable_mib: int = 0  # What all requests may add up to, by the hook's terms. 0 without any.

    @property
    def free_cores(self):
        return self.cores - self.placed_cores - self.lent_cores

    @property
    def left_mib(self):
        return self.lendable_mib - self.placed_mib - self.lent_mib

    @property
    def loan_room_mib(self):
        return max(min(self.left_mib, 2 * self.ram_mib - self.lent_mib, self.ram_mib), 0)

    @property
    def is_overdrawn(self):
        return self.placed_mib + self.lent_mib > self.ram_mib or self.free_cores < 0

    def offer(self, request_mib, cpus, may_borrow):
        """What a new job gets, if anything."""
        has_cores = self.placed_cores + cpus <= self.cores
        if has_cores and self.placed_mib + request_mib <= self.limit_mib:
            return PLACE
        if may_borrow and cpus <= self.free_cores and request_mib <= self.loan_room_mib:
            return LOAN
        return None

    def claim_goes_on(self, is_borrower, credit_mib):
        """Whether a claim outlasts its job, whose request is `credit_mib` above its forecast."""
        if self.placed_mib > self.limit_mib:
            return False
        fits = self.lendable_mib > 0 and self.left_mib >= credit_mib and self.free_cores >= 0
        return fits or not is_borrower
