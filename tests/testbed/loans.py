"""What the live tests of lending share."""

from .pool import HOOK_PATTERN, wait_until

LENDER = {"NUM_CPUS": 24, "flags": "--lend"}
# These jobs use little, so that many pools can run side by side.
SMALL = "/share/hold mib=20 until=/share/end.$(Cluster).$(Process)"
GO_ON = "/share/hold mib=20 sleep=999"
NEVER = "+MemwatchBorrow = false"
# A job with this takes no place, and so runs nowhere but as a borrower.
ONLY_BORROWS = "requirements = TARGET.MemwatchPlaceRoom < RequestMemory || TARGET.DynamicSlot"


def await_loan_room(pool, mib=1024):
    wait_until(lambda: (pool.advertised("MemwatchLoanRoom") or 0) >= mib, timeout=200, interval=2)


def borrowers(pool):
    """The jobs on borrowers' slots."""
    rows = pool.slots('strcat("job ", JobId)', "MemwatchIsBorrower && isString(JobId)", direct=True)
    return sorted(job.removeprefix("job ") for job, is_borrower in rows if is_borrower)


def carved_mib(pool):
    return sum(
        mib for mib, is_carved in pool.slots("Memory", "DynamicSlot", direct=True) if is_carved
    )


def lend_to(pool, count, *lines, run=GO_ON):
    """Fills 8 GiB with jobs of 1 GiB, and then has so many borrow. Returns the two clusters."""
    placed = pool.submit(NEVER, run=SMALL, count=8)
    wait_until(lambda: pool.started() == 8)
    lent = pool.submit(*lines, run=run, count=count)
    wait_until(lambda: pool.started() == 8 + count, timeout=250)
    return placed, lent


def kill_hook_for_good(pool):
    pool.run(f"chmod 0 $(condor_config_val MEMWATCH_HOOKS); pkill -KILL -f '{HOOK_PATTERN}'")
