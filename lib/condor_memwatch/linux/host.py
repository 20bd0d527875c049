"""The whole host's memory, pressure and OOM kills.

psutil would give 0 for a missing field of /proc/meminfo, and raises on some real files.
"""

from __future__ import annotations

import glob
import re
from typing import NamedTuple

from .kernel import PAGE_KIB, Kernel, Reader, field

PRESSURE_PATH = "/proc/pressure/memory"
_MEMINFO_PATH = "/proc/meminfo"
_VMSTAT_PATH = "/proc/vmstat"
_PRESSURE = re.compile(rb"(?m)^(some|full) avg10=(100\.00|\d\d?\.\d+) ")
_RECLAIMS = re.compile(rb"\nallocstall\w* (\d{1,20})(?=\n)")


class Contents(NamedTuple):
    """The kinds of memory in use that have a figure of their own, the jobs' share included."""

    anon_kib: int | None = None
    shared_kib: int = 0  # Files in a tmpfs are shared memory too.
    huge_kib: int = 0  # Huge pages that are reserved, whether or not anything uses them.
    compressed_kib: int = 0  # Swap that is kept in RAM.


class Meminfo(NamedTuple):
    total_kib: int | None = None
    free_kib: int | None = None
    available_kib: int | None = None
    cache_adjusted_kib: int | None = None
    swap_free_kib: int | None = None
    huge_anon_kib: int | None = None
    reclaimable_slab_kib: int = 0
    fixed_kernel_kib: int = 0  # The slab that is not reclaimable, stacks and page tables.
    used_swap_kib: int = 0
    huge_page_kib: int = 0
    contents: Contents = Contents()


class Pressure(NamedTuple):
    some_percent: float | None = None
    full_percent: float | None = None


class KillCounts(NamedTuple):
    oom_kills: int | None = None
    # This counts the times that the node as a whole ran out of free pages, and had to reclaim
    # some. A job that meets its own limit adds nothing to it.
    reclaims: int | None = None


def read_meminfo(reader: Reader) -> Meminfo:
    text = reader.required(_MEMINFO_PATH)
    if text is None:
        return Meminfo()
    is_whole = text.endswith(b"\n")

    def get(name: bytes) -> int | None:
        nonlocal is_whole
        value = field(text, name)
        if value is None and b"\n" + name in text:
            is_whole = False
        return value

    total, free, swap_free = get(b"MemTotal:") or None, get(b"MemFree:"), get(b"SwapFree:")
    buffers, cached = get(b"Buffers:"), get(b"Cached:")
    shmem, slab = get(b"Shmem:"), get(b"SReclaimable:")
    available, huge_anon = get(b"MemAvailable:"), get(b"AnonHugePages:")
    if total is None or free is None or swap_free is None:
        is_whole = False
    elif swap_free > (get(b"SwapTotal:") or 0) and b"\nSwapTotal:" in text:
        swap_free = 0  # A container's runtime has subtracted its way below zero.

    cache_adjusted = None
    if not (free is None or buffers is None or cached is None or shmem is None or slab is None):
        cache_adjusted = max(free + buffers + cached + slab - shmem, 0)
    # A container's runtime can show the host's MemAvailable beside the container's MemTotal.
    if available is None or (total is not None and available > total):
        active, inactive = get(b"Active(file):"), get(b"Inactive(file):")
        if active is None and inactive is None:
            file_kib = max((buffers or 0) + (cached or 0) - (shmem or 0), 0)
        else:
            file_kib = (active or 0) + (inactive or 0)
        available = None
        if is_whole and free is not None:
            available = _estimate_available(reader.kernel, free, file_kib, slab or 0)
    if not is_whole:
        reader.note_garbled(_MEMINFO_PATH)

    def kib(*names: bytes) -> int:
        return sum(field(text, name) or 0 for name in names)

    used_swap_kib = 0 if swap_free is None else max(kib(b"SwapTotal:") - swap_free, 0)
    contents = Contents(
        anon_kib=field(text, b"AnonPages:"),
        shared_kib=shmem or 0,
        huge_kib=kib(b"Hugetlb:") or kib(b"HugePages_Total:") * kib(b"Hugepagesize:"),
        compressed_kib=kib(b"Zswap:") + _zram_kib(reader.kernel) if used_swap_kib else 0,
    )
    return Meminfo(
        total_kib=total,
        free_kib=free,
        available_kib=available,
        cache_adjusted_kib=cache_adjusted,
        swap_free_kib=swap_free,
        huge_anon_kib=huge_anon,
        reclaimable_slab_kib=slab or 0,
        fixed_kernel_kib=max(kib(b"Slab:", b"KernelStack:", b"PageTables:") - (slab or 0), 0),
        used_swap_kib=used_swap_kib,
        huge_page_kib=kib(b"Hugepagesize:"),
        contents=contents,
    )


def _zram_kib(kernel: Kernel) -> int:
    """The third figure of mm_stat is the RAM that a device takes, in bytes."""
    paths = glob.glob(f"{glob.escape(kernel.root)}/sys/block/zram*/mm_stat")
    rows = (kernel.read_or_empty(path.removeprefix(kernel.root)).split() for path in paths)
    return sum(int(row[2]) for row in rows if row[2:] and row[2].isdigit()) // 1024


def _estimate_available(kernel: Kernel, free_kib: int, file_kib: int, slab_kib: int) -> int:
    """Works out MemAvailable as Linux 3.14 did, which introduced it."""
    watermarks = re.findall(rb"\n\s+low +(\d+)\n", kernel.read_or_empty("/proc/zoneinfo"))
    low_kib = sum(map(int, watermarks)) * PAGE_KIB
    reclaimable = sum(kib - min(kib // 2, low_kib) for kib in (file_kib, slab_kib))
    return max(free_kib - low_kib + reclaimable, 0)


def read_pressure(reader: Reader, path: str = PRESSURE_PATH) -> Pressure:
    """A cgroup's memory.pressure has the same form as the host's file."""
    text = reader.optional(path)
    if text is None:
        return Pressure()
    found = {kind: float(percent) for kind, percent in _PRESSURE.findall(text)}
    if len(found) < 2:
        reader.note_garbled(path)
    return Pressure(found.get(b"some"), found.get(b"full"))


def read_kills(reader: Reader) -> KillCounts:
    text = reader.optional(_VMSTAT_PATH)
    if text is None:
        return KillCounts()
    oom_kills = field(text, b"oom_kill ")
    is_before_linux_4_13 = b"nr_free_pages " in text and b"oom_kill" not in text
    if oom_kills is None and not (is_before_linux_4_13 and text.endswith(b"\n")):
        reader.note_garbled(_VMSTAT_PATH)
    by_zone = _RECLAIMS.findall(text)
    return KillCounts(oom_kills, sum(map(int, by_zone)) if by_zone else None)
