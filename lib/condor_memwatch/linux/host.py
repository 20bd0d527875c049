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
_ALWAYS_THERE = {b"MemTotal", b"MemFree", b"SwapFree"}
_OF_CACHE_ADJUSTED = {b"MemFree", b"Buffers", b"Cached", b"Shmem", b"SReclaimable"}
_ON_FILE_LISTS = {b"Active(file)", b"Inactive(file)"}
# A line with one of these names must be whole, since its figure counts in what is available.
_NEEDED = {*_OF_CACHE_ADJUSTED, *_ON_FILE_LISTS, b"MemAvailable", b"SwapTotal", b"AnonHugePages"}
_OF_THE_KERNEL = {b"Slab", b"KernelStack", b"PageTables"}
_OF_CONTENTS = {b"AnonPages", b"Hugetlb", b"HugePages_Total", b"Hugepagesize", b"Zswap"}
_ZEROS = dict.fromkeys(sorted(_ALWAYS_THERE | _NEEDED | _OF_THE_KERNEL | _OF_CONTENTS), 0)
_SIZE = re.compile(rb"\n(%b):[ \t]*(\d{1,20})(?: kB)?(?=\n)" % b"|".join(map(re.escape, _ZEROS)))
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

    @property
    def kept_cache_kib(self) -> int:
        """The cache that the kernel does not count as available."""
        if self.cache_adjusted_kib is None or self.available_kib is None:
            return 0
        return max(self.cache_adjusted_kib - self.available_kib, 0)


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
    found = {name: int(size) for name, size in _SIZE.findall(b"\n" + text)}
    kib = _ZEROS | found  # This is for the sizes that count as 0 where the kernel lacks them.
    total = found.get(b"MemTotal") or None
    is_whole = text.endswith(b"\n") and total is not None and found.keys() >= _ALWAYS_THERE
    if not is_whole or any(b"\n%b:" % name in text for name in _NEEDED - found.keys()):
        is_whole = False
        reader.note_garbled(_MEMINFO_PATH)

    swap_free = found.get(b"SwapFree")
    if kib[b"SwapFree"] > found.get(b"SwapTotal", kib[b"SwapFree"]):
        swap_free = 0  # A container's runtime has subtracted its way below zero.
    used_swap_kib = 0 if swap_free is None else max(kib[b"SwapTotal"] - swap_free, 0)

    cache_kib, slab_kib = kib[b"Buffers"] + kib[b"Cached"] - kib[b"Shmem"], kib[b"SReclaimable"]
    cache_adjusted = None
    if found.keys() >= _OF_CACHE_ADJUSTED:
        cache_adjusted = max(kib[b"MemFree"] + cache_kib + slab_kib, 0)
    available = found.get(b"MemAvailable")
    # A container's runtime can show the host's MemAvailable beside the container's MemTotal.
    if available is None or (total is not None and available > total):
        available, file_kib = None, max(cache_kib, 0)
        if found.keys() & _ON_FILE_LISTS:
            file_kib = sum(kib[name] for name in _ON_FILE_LISTS)
        if is_whole:
            available = _estimate_available(reader.kernel, kib[b"MemFree"], file_kib, slab_kib)

    kernel_kib = sum(kib[name] for name in _OF_THE_KERNEL)
    contents = Contents(
        anon_kib=found.get(b"AnonPages"),
        shared_kib=kib[b"Shmem"],
        huge_kib=kib[b"Hugetlb"] or kib[b"HugePages_Total"] * kib[b"Hugepagesize"],
        compressed_kib=kib[b"Zswap"] + _zram_kib(reader.kernel) if used_swap_kib else 0,
    )
    return Meminfo(
        total_kib=total,
        free_kib=found.get(b"MemFree"),
        available_kib=available,
        cache_adjusted_kib=cache_adjusted,
        swap_free_kib=swap_free,
        huge_anon_kib=found.get(b"AnonHugePages"),
        reclaimable_slab_kib=slab_kib,
        fixed_kernel_kib=max(kernel_kib - slab_kib, 0),
        used_swap_kib=used_swap_kib,
        huge_page_kib=kib[b"Hugepagesize"],
        contents=contents,
    )


def _zram_kib(kernel: Kernel) -> int:
    """The RAM that zram takes. For each device, that is the third figure of mm_stat."""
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
    """The host's pressure, or a cgroup's, whose memory.pressure has the same form."""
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
