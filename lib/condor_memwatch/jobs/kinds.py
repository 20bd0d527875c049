"""What kind of job a record is of. Jobs of one kind share a submit file, and so a request."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from .record import Record

WAYS = ("auto", "node", "batch", "executable", "cluster")

_SEPARATOR = r"[-_.:+/ ]"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_HASH = r"(?=[a-f]{0,63}[0-9])[0-9a-f]{8,64}"
# A number or a hash that stands alone, or a long number. The 2 in bowtie2_17 is part of the name.
_VARYING = re.compile(
    rf"(?:^|{_SEPARATOR})(?:{_UUID}|{_HASH}|[0-9]+)(?={_SEPARATOR}|$)|[0-9]{{3,}}", re.IGNORECASE
)
_INTERPRETER = re.compile(r"(?:ba|z|t?c)?sh|python[0-9.]*|perl|Rscript|julia|java|env")


class Kind(NamedTuple):
    name: str
    folder: str = ""  # This tells two executables of one name apart.


def kind_of(record: Record, by: str = "auto") -> Kind:
    """A job that has no name of the chosen sort goes by the next best."""
    if by == "cluster":
        return _by_cluster(record)
    if record.batch and by == "batch":
        return Kind(record.batch)
    if record.executable and by == "executable":
        return _by_executable(record.executable, record.arguments)
    if record.node:
        return Kind(constant_part(record.node) or "numbered nodes")
    if record.batch:
        return Kind(record.batch)
    if record.executable:
        return _by_executable(record.executable, record.arguments)
    if record.log:
        return Kind("standard input" if record.log == "-" else constant_part(record.log) or "logs")
    return _by_cluster(record)


def forget_logs_of_single_jobs(records: Sequence[Record]) -> None:
    """A cluster whose logs have several names has a log for each input. Those name no kind."""
    clusters: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        clusters.setdefault((record.job.partition(".")[0], record.submit_host), []).append(record)
    for jobs in clusters.values():
        is_one_submit = len({record.job for record in jobs}) == len(jobs)
        if is_one_submit and len({constant_part(record.log) for record in jobs}) > 1:
            for record in jobs:
                record.log = ""


@functools.lru_cache(maxsize=256)
def constant_part(name: str) -> str:
    kept = _VARYING.sub("", name)
    if kept == name:  # The number may be joined to the name, as in node7.
        kept = re.sub(r"[0-9]+", "", name)
    return kept.strip("-_.:+ ")


def _by_cluster(record: Record) -> Kind:
    return Kind(f"cluster {record.job.partition('.')[0]}")


def _by_executable(path: str, arguments: str) -> Kind:
    folder, _, name = path.rpartition("/")
    if _INTERPRETER.fullmatch(name):
        scripts = (word.strip("'") for word in arguments.split() if not word.startswith("-"))
        name = f"{name} {next(scripts, '').rpartition('/')[2]}".strip()
    return Kind(_VARYING.sub("", name) or name, constant_part(folder))
