"""Sorts names into the steps of a workflow, by the part of each that best explains the peaks.

`map_ash_3` has the parts `map`, `ash` and `3`. A step is a part that many names have, and whose
jobs have similar peaks. A sample is in few names, and its jobs differ as much as the steps do. So
each part gets a score, the best takes its names, and the rest are scored again.
"""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Iterable, Sequence
from typing import Union

from .sizing import FEWEST_JOBS

_TOKEN = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[^\W_]+")
_HASH = re.compile(r"(?=.*[0-9])[-0-9a-fA-F]{6,}")
_DIGITS = "0123456789"
_MOST_TOKENS = 32

# A part's score is the cube root of its jobs, over the variance of their peaks' logarithms. Each
# figure below is added to that variance. With the first, two steps behind a common prefix come
# apart if their peaks differ by 40%, and 24 chromosomes only if they spread over a factor of 10.
_WORD_DOUBT = 0.1
_NUMBER_DOUBT = 0.2  # What has digits is more often a sample than a step.
_TAKEN_DOUBT = 0.5  # So is a part that has names in another step.
_SECOND_PART_DOUBT = 1.0  # A second part divides a step only if the halves differ threefold.
_FEW_JOBS_VARIANCE = 0.5  # This is shared among the jobs, since a few may agree by chance.
_UNMEASURED_VARIANCE = 0.15
_LEADING_BONUS = 1.25  # Where nothing else decides, the step comes first.
_FAR = math.log(20)  # However rare, a part whose jobs are this far from the others is a step.
_SMALLEST_MIB = 32  # Differences below this are noise, and change no request.

# A part is a word, a word with any digits after it such as `chr#`, or a number with its place in
# the name. The empty part stands for no step.
_Part = Union[str, tuple[int, str]]
_NO_STEP = ""


class Name:
    """A name, and the peaks of the jobs that have it."""

    __slots__ = ("jobs", "logs", "measured", "parts", "squares", "text", "tokens", "words")

    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, _TOKEN.findall(text)[:_MOST_TOKENS]
        self.jobs = self.measured = 0
        self.logs = self.squares = 0.0
        self.words: list[str] = []  # These lack their trailing digits.
        self.parts: list[_Part] = []
        for place, token in enumerate(self.tokens):
            if token.isalpha():
                self.words.append(token)
                self.parts.append(token)
            elif token.isdecimal() and len(token) < 6:
                self.parts += [(place, token), (place - len(self.tokens), token)]
            elif not _HASH.fullmatch(token):
                stem = token.rstrip(_DIGITS)
                self.parts += [token] if stem == token else [token, f"{stem}#"]
                if len(stem) > 1:  # One letter before a number is a plate's row, or the like.
                    self.words.append(stem)

    def add(self, peak_mib: float | None) -> None:
        self.jobs += 1
        if peak_mib:
            logarithm = math.log(max(peak_mib, _SMALLEST_MIB))
            self.measured += 1
            self.logs += logarithm
            self.squares += logarithm * logarithm


def steps(names: Sequence[Name], is_one_step_likely: bool = False) -> list[list[Name]]:
    """`is_one_step_likely` is for names that something else has put together already."""
    if len(names) == 1:
        return [list(names)]
    found = []
    for step in _by_best_parts(names, 0, _having_no_step(names, is_one_step_likely)):
        means = [name.logs / name.measured for name in step if name.measured]
        is_wide = means and max(means) - min(means) > 1
        found += _by_best_parts(step, _SECOND_PART_DOUBT, step) if is_wide else [step]
    return found


def _having_no_step(names: Sequence[Name], is_one_step_likely: bool) -> list[Name]:
    """Names that share no word are one-off steps if they are few, and otherwise samples."""
    jobs: dict[str, int] = {}
    for name in names:
        # One name counts once, though its job was tried again, until it has many jobs.
        for word in set(name.words):
            jobs[word] = jobs.get(word, 0) + (2 if name.jobs >= FEWEST_JOBS else 1)
    alone = [name for name in names if all(jobs[word] == 1 for word in name.words)]
    one_off = [name for name in alone if name.words]
    if is_one_step_likely or len(one_off) >= FEWEST_JOBS:
        return alone
    return [name for name in alone if not name.words]


def _by_best_parts(
    names: Sequence[Name], doubt: float, stepless: Iterable[Name]
) -> list[list[Name]]:
    having: dict[_Part, list[Name]] = {_NO_STEP: list(stepless)}
    for name in names:
        for part in dict.fromkeys(name.parts):
            having.setdefault(part, []).append(name)
    mean, _ = _spread(names)
    heap = []
    for order, (part, some) in enumerate(having.items()):
        if some and _may_be_step(part, some):
            score = _score(part, some, doubt)
            if doubt and _is_far(some, mean):
                score = math.inf
            heap.append((-score, order, part, len(some)))
    heapq.heapify(heap)
    found, left = [], set(names)
    while heap and left:
        _, order, part, count = heapq.heappop(heap)
        some = [name for name in having[part] if name in left]
        if len(some) == count:
            found.append(some)
            left.difference_update(some)
        elif some and _may_be_step(part, some):
            score = _score(part, some, doubt + (0 if part == _NO_STEP else _TAKEN_DOUBT))
            heapq.heappush(heap, (-score, order, part, len(some)))
    return found + [[name] for name in names if name in left]


def _may_be_step(part: _Part, names: list[Name]) -> bool:
    """A number must repeat, and must not join jobs that differ."""
    return isinstance(part, str) or (
        len(names) + names[0].jobs > 2 and _spread(names)[1] < _NUMBER_DOUBT
    )


def _spread(names: Iterable[Name]) -> tuple[float, float]:
    """The mean and the variance of the peaks' logarithms."""
    jobs = measured = 0
    logs = squares = 0.0
    for name in names:
        jobs += name.jobs
        measured += name.measured
        logs += name.logs
        squares += name.squares
    mean = logs / measured if measured else 0
    return mean, (squares - logs * mean + _UNMEASURED_VARIANCE * (jobs - measured)) / jobs


def _score(part: _Part, names: list[Name], doubt: float) -> float:
    jobs = sum([name.jobs for name in names])
    is_word = isinstance(part, str) and part.isalpha()
    doubt += _WORD_DOUBT if is_word else _NUMBER_DOUBT
    score = float(jobs ** (1 / 3) / (_spread(names)[1] + _FEW_JOBS_VARIANCE / jobs + doubt))
    return score * _LEADING_BONUS if is_word and names[0].tokens[0] == part else score


def _is_far(names: list[Name], others_mean: float) -> bool:
    if sum([name.measured for name in names]) < 3:  # One outlier is for a retry to deal with.
        return False
    mean, variance = _spread(names)
    return abs(mean - others_mean) > _FAR and variance < _TAKEN_DOUBT


def label(names: Sequence[Name], with_numbers: bool = False) -> str:
    """What all these names have in common, as the first one spells it."""
    first = names[0]
    words = set(first.words).intersection(*(name.words for name in names))
    kept = ""
    end = 0
    for place, match in zip(range(_MOST_TOKENS), _TOKEN.finditer(first.text)):
        token, separator, end = match[0], first.text[end : match.start()], match.end()
        stem = token.rstrip(_DIGITS)
        if stem in words and not _HASH.fullmatch(token):
            is_whole = all(token in name.tokens for name in names)
            kept += separator + (token if is_whole else stem)
        elif with_numbers and (part := _constant(names, place)):
            kept += separator + part
    return kept if first.text.startswith("/") else kept.lstrip("-_.:+ (")


def _constant(names: Sequence[Name], place: int) -> str:
    """The first name's token, or its letters, if all have that there, counted from either end."""
    token = names[0].tokens[place]
    for index in (place, place - len(names[0].tokens)):
        tokens = {(name.tokens[index:] or [""])[0] for name in names}
        if tokens == {token}:
            return str(token)
        if {one.rstrip(_DIGITS) for one in tokens} == {token.rstrip(_DIGITS)}:
            return str(token.rstrip(_DIGITS))
    return ""
