"""The commands that run jobs again which are held for memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from ..condor.ads import JobId
from ..condor.naming import ScheddName
from . import advice
from .record import Record

_MOST_LISTED = 10


def commands(records: Iterable[Record]) -> list[str]:
    by_schedd: dict[ScheddName, list[Record]] = {}
    for record in records:
        if record.is_held_for_memory:
            by_schedd.setdefault(record.in_commands, []).append(record)
    return [line for schedd, held in by_schedd.items() for line in _on_one_schedd(schedd, held)]


def _on_one_schedd(schedd: ScheddName, records: Iterable[Record]) -> list[str]:
    """One edit and one release serve them all, unless some need over twice what others do."""
    released: list[str] = []
    raised: list[tuple[int, str]] = []
    for record in records:
        if record.is_wrongly_held:
            released.append(record.job)
        elif advised_mib := advice.for_job(record).request_mib:
            released.append(record.job)
            if advised_mib > (record.request_memory_mib or 0):  # Its owner may have raised it.
                raised.append((advised_mib, record.job))
    sizes: list[list[tuple[int, str]]] = []
    for job in sorted(raised):
        if not sizes or job[0] > 2 * sizes[-1][0][0]:
            sizes.append([])
        sizes[-1].append(job)
    edits = [
        schedd.command(
            "condor_qedit", f"{_naming([job for _, job in alike])} RequestMemory {alike[-1][0]}"
        )
        for alike in sizes
    ]
    return [*edits, schedd.command("condor_release", _naming(released))] if released else []


def _naming(jobs: Sequence[str]) -> str:
    """The arguments that mean exactly these jobs."""
    job_ids = sorted(set(map(JobId.require, jobs)))
    if len(job_ids) <= _MOST_LISTED:
        return " ".join(f"{cluster}.{proc}" for cluster, proc in job_ids)
    return f"-constraint '{constraint(jobs)}'"


def constraint(jobs: Sequence[str]) -> str:
    """A constraint for exactly these jobs, which is short if they are in a row."""
    job_ids = sorted(set(map(JobId.require, jobs)))
    clusters_with: dict[tuple[int, ...], list[int]] = {}
    for cluster, its_jobs in itertools.groupby(job_ids, lambda job_id: job_id.cluster):
        clusters_with.setdefault(tuple(job.proc or 0 for job in its_jobs), []).append(cluster)
    clauses = (
        f"{_is_among('ClusterId', clusters)} && {_is_among('ProcId', procs)}"
        for procs, clusters in clusters_with.items()
    )
    return " || ".join(clauses)


def _is_among(attribute: str, numbers: Sequence[int]) -> str:
    """A constraint for exactly these numbers, which must be in order."""
    tests, scattered = [], []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        row = [number for _, number in pairs]
        if len(row) > _MOST_LISTED:
            tests.append(f"{attribute} >= {row[0]} && {attribute} <= {row[-1]}")
        else:
            scattered += row
    if len(scattered) == 1:
        tests.append(f"{attribute} == {scattered[0]}")
    elif scattered:
        tests.append(f"member({attribute}, {{{','.join(map(str, scattered))}}})")
    return tests[0] if len(tests) == 1 else f"({' || '.join(tests)})"
