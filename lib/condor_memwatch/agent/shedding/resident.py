"""Keeps the hook, and the code that ends a job, in RAM on a node that thrashes."""

from __future__ import annotations

import ctypes
import mmap
import os
import re
import resource
import sys

from ..errands import Chore
from ..tools import Tools
from ..turn import NO_WISHES, Wishes

NEEDED_MIB = 256  # The limit counts address space, of which a thread reserves 8 MiB.
_MCL_CURRENT, _MCL_ONFAULT = (0x2000, 0x8000) if os.uname().machine.startswith("ppc") else (1, 4)

_mappings: list[mmap.mmap] = []  # The files' pages stay for every process while these are kept.


def locking(programs: list[str]) -> Wishes:
    """The chore of locking them, if the limit allows it. That is the unit's LimitMEMLOCK."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if limit != resource.RLIM_INFINITY and limit < NEEDED_MIB << 20:
        return NO_WISHES
    return Wishes(
        chores=(Chore("lock shedding's code in RAM", "mlockall", lambda: lock(programs)),)
    )


def lock(programs: list[str]) -> None:
    listing = Tools().run("ldd", *programs)
    paths = {*programs, sys.executable, *re.findall(r"(?m)^\t.*?(/.*) \(0x", listing)}
    mappings = []
    for path in set(map(os.path.realpath, paths)):
        with open(path, "rb") as file:
            mappings.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mlockall(_MCL_CURRENT | _MCL_ONFAULT):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    for mapping in mappings:
        mapping[:: mmap.PAGESIZE]  # A page is locked once it has been read.
    _mappings[:] = mappings
