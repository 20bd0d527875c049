"""Ends this node's loans, which must come before its startd loses the means to."""

from __future__ import annotations

import contextlib
import time

import psutil

from ..agent.config import Config
from ..agent.errands import in_thread
from ..agent.main import END_LOANS
from ..agent.sensors import watched_startd_file
from ..agent.startd import Slots, Startd
from ..errors import MemwatchError
from .local import TOOLS

# Even without a hook, the lease ends the loans. The startd and the jobs then need a moment.
_BEYOND_LEASE_S = 30


def end_loans(config: Config) -> int:
    """Stops lending until the next reconfig, and waits for the borrowers that must go.

    Returns how many did. Those stay that the node has room for with their whole requests.
    """
    startd = Startd(TOOLS, config, in_thread)
    try:
        before = startd.list_slots(())
    except MemwatchError:  # A startd that does not run has no borrowers.
        return 0
    if any(slot.has_borrowing_rule for slot in before.partitionable):  # Only a lender has that.
        _tell_hook(config)
    if not before.borrowers:
        return 0
    ram_mib, slots = _ram_mib(config, before), before
    deadline_s = time.monotonic() + config.settings()[0].stale_s + _BEYOND_LEASE_S
    while _is_overdrawn(slots, ram_mib):
        if time.monotonic() > deadline_s:
            names = ", ".join(slot.name for slot in slots.borrowers)
            raise MemwatchError(f"borrowers still run on {names}; end them with condor_vacate")
        time.sleep(1)
        slots = startd.list_slots(())
    return max(len(before.borrowers) - len(slots.borrowers), 0)


def _tell_hook(config: Config) -> None:
    startd_pid = watched_startd_file(config.state_folder).load().get("startd_pid")
    if not isinstance(startd_pid, int):
        return
    try:
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(startd_pid).children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    if child.name() == "memwatch":
                        child.send_signal(END_LOANS)
    except psutil.AccessDenied:
        raise MemwatchError("only root or the hook's own user can end the loans") from None


def _ram_mib(config: Config, slots: Slots) -> int:
    told = TOOLS.run("condor_status", "-direct", config.startd_address(), "-af", "MemwatchRam")
    return next((int(word) for word in told.split() if word.isdecimal()), slots.offer.total_mib)


def _is_overdrawn(slots: Slots, ram_mib: int) -> bool:
    """Whether the lease would end some loan, by rule 5 of zz-memwatch.lend.conf."""
    for parent in slots.partitionable:
        carved = slots.carved_from(parent)
        share_mib = parent.memory_mib * ram_mib // slots.offer.total_mib
        lacks_memory = sum(slot.memory_mib for slot in carved) > share_mib
        lacks_cores = sum(slot.cpus for slot in carved) > parent.cpus
        if (lacks_memory or lacks_cores) and any(slot.is_borrower for slot in carved):
            return True
    return False
