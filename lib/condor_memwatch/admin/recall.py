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
_ANSWER_S = 20


def end_loans(config: Config) -> int:
    """Stops lending until the next reconfig, and waits for the borrowers that must go.

    Returns how many did. Those stay that the node has room for with their whole requests.
    """
    # This comes first, since some versions of rpm give a package's scripts no network.
    is_told = config.can_lend and _tell_hook(config)
    startd = Startd(TOOLS._replace(timeout_s=_ANSWER_S), config, in_thread)
    try:
        before = startd.list_slots(())
    except MemwatchError as error:
        if is_told:
            raise MemwatchError(
                f"the loans are ending, but that cannot be checked: {error}"
            ) from None
        return 0  # A startd that does not run has no borrowers.
    # The startd may lend by a config that has changed since. Only a lender has this rule.
    if not is_told and any(slot.has_borrowing_rule for slot in before.partitionable):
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


def _tell_hook(config: Config) -> bool:
    """Signals the hook. Returns whether there was one."""
    startd_pid = watched_startd_file(config.state_folder).load().get("startd_pid")
    for process in psutil.process_iter(["ppid", "name"]):
        if process.info == {"ppid": startd_pid, "name": "memwatch"}:
            try:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(END_LOANS)
                    return True
            except psutil.AccessDenied:
                raise MemwatchError("only root or the hook's own user can end the loans") from None
    return False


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
