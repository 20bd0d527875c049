"""What kind of memory is held outside HTCondor. The kinds add up to all of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..linux.processes import Outsider
from ..text import size
from .sample import Sample

PROGRAMS, TMPFS = "programs", "tmpfs"
# Each kind has its key in JSON, and its name for people.
KINDS = {
    PROGRAMS: "programs",
    TMPFS: "tmpfs and shared memory",
    "huge_pages": "reserved huge pages",
    "zram": "zram and zswap",
    "kernel": "the kernel",
}
# What a node under a limit has not used, and cannot have either.
BEYOND_LIMIT = "taken by the rest of the host"


def jobs_mib(sample: Sample) -> int | None:
    """What the jobs use. Without cgroups, shared pages can make that seem more than is in use."""
    memory, accounts = sample.node.memory, sample.accounts
    return min(accounts.jobs_mib, memory.used_mib) if memory and accounts else None


def by_kind(sample: Sample) -> dict[str, int]:
    """The MiB of each kind. It is empty if the jobs or the node cannot be measured."""
    memory, contents = sample.node.memory, sample.node.contents
    if not (memory and sample.accounts):
        return {}
    left_mib = max(memory.used_mib - sample.accounts.jobs_mib, 0)
    jobs_shared_mib = sum(job.shared_kib for job in sample.scan.jobs) // 1024
    programs_mib = left_mib
    if contents.anon_kib is not None:
        programs_mib = contents.anon_kib // 1024 - (sample.accounts.jobs_mib - jobs_shared_mib)
    # The surest figures come first. No file counts all that the kernel and its drivers hold, so
    # the kernel gets the rest.
    measured_mib = {
        "huge_pages": contents.huge_kib // 1024,
        "zram": contents.compressed_kib // 1024,
        TMPFS: contents.shared_kib // 1024 - jobs_shared_mib,
        PROGRAMS: programs_mib,
        "kernel": left_mib,
    }
    found = dict.fromkeys(KINDS, 0)
    for kind, mib in measured_mib.items():
        found[kind] = min(max(mib, 0), left_mib)
        left_mib -= found[kind]
    return found


def largest_first(mib_by_kind: Mapping[str, int]) -> list[tuple[str, int]]:
    """The name and size of each kind that holds anything."""
    rows = [(KINDS.get(kind, kind), mib) for kind, mib in mib_by_kind.items() if mib]
    return sorted(rows, key=lambda row: -row[1])


def worth_naming(outsiders: Iterable[Outsider], ram_mib: int | None) -> list[Outsider]:
    """HTCondor's own daemons are on every node, so one is news only with a twentieth of the RAM."""
    least_mib = (ram_mib or 0) / 20
    return [o for o in outsiders if not o.name.startswith("condor_") or o.memory_mib > least_mib]


def clause(sample: Sample) -> str:
    """Where the memory is, for a reason. The whole pool can read that, so it names no process."""
    rows, text = largest_first(by_kind(sample)), ""
    if rows:
        kinds = ", ".join(f"{name} {size(mib)}" for name, mib in rows)
        text = f"; {size(sum(mib for _, mib in rows))} is held outside HTCondor ({kinds})"
    if sample.node.used_swap_mib:
        text += f"; {size(sample.node.used_swap_mib)} is in swap"
    return text
