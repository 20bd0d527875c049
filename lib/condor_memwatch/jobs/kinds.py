"""What kind of job each is. Jobs of one kind share a submit file, and so a request."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import MemwatchError
from . import names
from .names import Name
from .record import Record
from .runs import FAILED

_KEYWORDS = ("auto", "node", "batch", "executable", "cluster")
_ATTRIBUTE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INTERPRETER = re.compile(r"(?:ba|z|t?c)?sh|python[0-9.]*|perl|Rscript|julia|java|env")
_EXTENSION = re.compile(r"\.[A-Za-z]{1,6}$")
_LOG_SUFFIX = re.compile(r"(?i)\.log$")


class GroupBy(NamedTuple):
    """What `--by` asks for."""

    name: str = "auto"
    attribute: str = ""
    pattern: re.Pattern[str] | None = None

    @staticmethod
    def parse(text: str) -> GroupBy:
        if text in _KEYWORDS:
            return GroupBy(text)
        if _ATTRIBUTE.fullmatch(text):
            return GroupBy(text, attribute=text)
        try:
            return GroupBy(text, pattern=re.compile(text))
        except (re.error, OverflowError, RecursionError) as error:
            raise MemwatchError(
                f"jobs are grouped by {', '.join(_KEYWORDS)}, an attribute or a regular "
                f"expression, and {text} is none of those: {error}"
            ) from None

    def kind_of(self, record: Record) -> str:
        """The kind that it dictates, if it does."""
        node, batch, executable, arguments, log, chosen, _, log_folder = record.names
        if self.pattern:
            command, path = f"{executable} {arguments}".strip(), os.path.join(log_folder, log)
            for text in filter(None, (node, batch, command, log, path)):
                if match := self.pattern.search(text):
                    return "_".join(filter(None, match.groups())) or match[0]
        if self.name == "cluster":
            return _cluster(record)
        return batch if self.name == "batch" else chosen

    def check_use(self, was_used: bool) -> None:
        """Refuses a name that matched no job, which would silently give the default report."""
        if self.attribute and not was_used:
            raise MemwatchError(
                f"no job has the attribute {self.name}, and an event log has none; jobs are "
                f"grouped by {', '.join(_KEYWORDS)}, an attribute, or a pattern such as '^[a-z]+'"
            )
        if self.pattern and not was_used:
            raise MemwatchError(f"{self.name} matches no job's node, batch, command or log")


AUTO = GroupBy()


class KindTraits(NamedTuple):
    """All that tells one job's kind."""

    dictated: str
    name: str  # This is its node's, its batch's or its log's.
    is_batch: bool
    program: str
    folder: str  # This is its program's, or else its log's.
    cluster: str
    request_mib: float
    was_raised: bool  # Its first request was smaller, and is not on record.
    peak_mib: float | None


def traits_of(record: Record, group_by: GroupBy) -> KindTraits:
    node, batch, executable, arguments, log = record.names[:5]
    folder, _, program = executable.rpartition("/")
    if _INTERPRETER.fullmatch(program):
        words = (word.strip("'") for word in arguments.split() if not word.startswith("-"))
        program = f"{program} {next(words, '').rpartition('/')[2]}".strip()
    name = "" if program and group_by.name == "executable" else node or batch
    if not (name or program):
        name = "standard input" if log == "-" else log
    first_mib = record.runs[0].request_mib if record.runs else None
    return KindTraits(
        dictated=group_by.kind_of(record),
        name=name,
        is_batch=name == batch,
        program=program,
        folder=folder if program else record.names.log_folder,
        cluster=_cluster(record),
        request_mib=first_mib or record.request_memory_mib or 0,
        was_raised=not first_mib and len(record.runs) > 1 and record.runs[0].ran_out,
        # A job that failed may have done so before it had grown.
        peak_mib=None if record.last_run.ending == FAILED else record.highest_mib or None,
    )


def _cluster(record: Record) -> str:
    return f"cluster {record.job.partition('.')[0]}"


def forget_logs_of_single_jobs(records: Sequence[Record]) -> None:
    """A cluster whose logs have several names has a log for each input. Those name no kind."""
    clusters: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        clusters.setdefault((_cluster(record), record.schedd), []).append(record)
    for jobs in clusters.values():
        logs = {record.names.log for record in jobs}
        is_one_submit = len(logs) > 1 and len({record.job for record in jobs}) == len(jobs)
        if is_one_submit and not names.label([Name(_bare(log)) for log in logs]):
            for record in jobs:
                record.names = record.names._replace(log="")


def of(jobs: Sequence[KindTraits]) -> list[str]:
    """The name of each job's kind. The jobs are one owner's."""
    kinds = [job.dictated or job.cluster for job in jobs]
    sorted_by: dict[tuple[bool, bool], list[int]] = {}
    for number, job in enumerate(jobs):
        if not job.dictated and (job.name or job.program):
            sorted_by.setdefault((bool(job.name), job.is_batch), []).append(number)
    sorter = _Sorter(jobs)
    found = [kind for numbers in sorted_by.values() for kind in sorter.kinds(numbers)]
    # Kinds with one label are numbered by their size, so that another sample would agree.
    found.sort(key=lambda kind: -max(jobs[number].peak_mib or 0 for number in kind[1]))
    seen: Counter[str] = Counter()
    for label, numbers in found:
        seen[label] += 1
        for number in numbers:
            kinds[number] = label if seen[label] == 1 else f"{label} ({seen[label]})"
    return kinds


def _bare(name: str) -> str:
    """Unrelated programs share an interpreter and an extension."""
    return _EXTENSION.sub("", name)


_Kind = tuple[str, list[int]]  # This is a label, and the jobs' places in the list.


class _Sorter:
    """Divides jobs by their names, then by their programs, and then by the programs' folders."""

    def __init__(self, jobs: Sequence[KindTraits]) -> None:
        self._jobs = jobs

    def kinds(self, numbers: list[int]) -> list[_Kind]:
        found = []
        for name, named in self._divide(numbers, _name, is_named=False):
            programs = self._programs(named, is_named=bool(name))
            for program, some in programs:
                both = f"{name} ({program})" if len(programs) > 1 else name
                label = both if name else program or "unnamed jobs"
                is_vague = not name or self._are_unlike(some)
                found += self._by_request(label, some) if is_vague else [(label, some)]
        return found

    def _are_unlike(self, numbers: list[int]) -> bool:
        together = Name("")
        for number in numbers:
            together.add(self._jobs[number].peak_mib)
        return names.are_unlike([together])

    def _programs(self, numbers: list[int], is_named: bool) -> list[_Kind]:
        found = []
        by_extension: dict[str, list[int]] = {}
        for number in numbers:
            program = self._jobs[number].program
            by_extension.setdefault(program[len(_bare(program)) :], []).append(number)
        programs = (self._divide(some, _program, is_named) for some in by_extension.values())
        for program, some in itertools.chain.from_iterable(programs):
            folders = self._divide(some, _path, is_named=True)
            for path, in_folder in folders:
                folder = path.rpartition("/")[0]
                label = os.path.join(folder, program) if len(folders) > 1 else program
                found.append((label, in_folder))
        return found

    def _by_request(self, label: str, numbers: list[int]) -> list[_Kind]:
        """Where each task has a made-up name or folder, only its request may tell its step."""
        jobs = [self._jobs[number] for number in numbers]
        if len({(job.name, job.folder, job.program) for job in jobs}) <= len(jobs) / 2:
            return [(label, numbers)]
        first_requests = {job.request_mib for job in jobs if not job.was_raised}

        def request(job: KindTraits) -> tuple[str, str]:
            smaller = (mib for mib in first_requests if mib < job.request_mib)
            mib = max(smaller, default=job.request_mib) if job.was_raised else job.request_mib
            return f"request m{mib:.0f}", f"request {mib:.0f} MB"

        found = self._divide(numbers, request, is_named=True)
        if len(found) == 1:
            return [(label, numbers)]
        return [(f"{label}, by {request}", some) for request, some in found]

    def _divide(
        self, numbers: list[int], text_of: Callable[[KindTraits], tuple[str, str]], is_named: bool
    ) -> list[_Kind]:
        """`text_of` gives the text to sort a job by, and its label if all in its step share it."""
        by_text: dict[str, Name] = {}
        having: dict[str, list[int]] = {}
        whole_labels: dict[str, str] = {}
        for number in numbers:
            job = self._jobs[number]
            text, whole_label = text_of(job)
            if text not in by_text:
                by_text[text], having[text], whole_labels[text] = Name(text), [], whole_label
            by_text[text].add(job.peak_mib)
            having[text].append(number)
        steps = names.steps(list(by_text.values()), is_named)
        labels = [whole_labels[step[0].text] if len(step) == 1 else "" for step in steps]
        labels = [label or names.label(step) for label, step in zip(labels, steps)]
        counts = Counter(labels)
        return [
            (
                names.label(step, with_numbers=True) if counts[label] > 1 else label,
                [number for name in step for number in having[name.text]],
            )
            for label, step in zip(labels, steps)
        ]


def _name(job: KindTraits) -> tuple[str, str]:
    return (job.name, job.name) if job.is_batch else (_LOG_SUFFIX.sub("", job.name), "")


def _program(job: KindTraits) -> tuple[str, str]:
    return _bare(job.program.rpartition(" ")[2]), job.program


def _path(job: KindTraits) -> tuple[str, str]:
    """The folders have one word in common, so only the peaks can tell them apart."""
    path = f"{job.folder}/program"
    return path, path
