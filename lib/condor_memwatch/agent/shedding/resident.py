"""Keeps the hook, and the code that ends a job, in RAM on a node that thrashes."""

from __future__ import annotations

import ctypes
import mmap
import os
import re
import resource
import sys

from ..tools import Tools

NEEDED_MIB = 256  # The limit counts address space, of which a thread reserves 72 MiB.
_MCL_CURRENT, _MCL_ONFAULT = (0x2000, 0x8000) if os.uname().machine.startswith("ppc") else (1, 4)


def may_lock() -> bool:
    """The hook inherits this limit from the unit's LimitMEMLOCK."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    return limit == resource.RLIM_INFINITY or limit >= NEEDED_MIB << 20


def lock(programs: list[str]) -> list[mmap.mmap]:
    """The files' pages stay for every process, for as long as the caller keeps the result."""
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
    return mappings
