"""Sorts names into the steps of a workflow, by the part of each that best explains the peaks.

`map_ash_3` has the parts `map`, `ash` and `3`. A step is a part that many names have, and whose
jobs have similar peaks. A sample is in few names, and its jobs differ as much as the steps do. So
each part gets a score, the best takes its names, and the rest are scored again.
"""

from __future__ import annotations

import heapq
import itertools
import math
import operator
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Union

from .sizing import FEWEST_JOBS

_TOKEN = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[^\W_]+")
_HASH = re.compile(r"(?=.*[0-9])[-0-9a-fA-F]{6,}")
_DIGITS = "0123456789"
_MOST_TOKENS = 100

# A part's score is the cube root of its jobs, over the variance of their peaks' logarithms. Each
# figure below is added to that variance. With the first, two steps behind a common prefix come
# apart if their peaks differ by 40%, and 24 chromosomes only if they spread over a factor of 10.
_WORD_DOUBT = 0.1
_NUMBER_DOUBT = 0.2  # What has digits is more often a sample than a step.
_TAKEN_DOUBT = 0.5  # So is a part that has names in another step.
_SECOND_PART_DOUBT = 1.0  # A second part divides a step only if the halves differ threefold.
_FEW_JOBS_VARIANCE = 0.5  # This is shared among the jobs, since a few may agree by chance.
_UNMEASURED_VARIANCE = 0.15  # This is for each job with no peak, which may be of another step.

_ONE_STEP_VARIANCE = 0.5  # Such peaks are mostly within a factor of two of their middle.
_MANY_STEPS_VARIANCE = 1.3  # Two halves that differ tenfold have this.
_ALIKE = math.log(1.25)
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


class _Spread(NamedTuple):
    """The sums over some names. The mean and the variance are those of the peaks' logarithms."""

    jobs: int
    measured: int
    logs: float
    squares: float

    @staticmethod
    def of(names: Iterable[Name]) -> _Spread:
        jobs = measured = 0
        logs = squares = 0.0
        for name in names:
            jobs += name.jobs
            measured += name.measured
            logs += name.logs
            squares += name.squares
        return _Spread(jobs, measured, logs, squares)

    def without(self, some: _Spread) -> _Spread:
        return _Spread._make(map(operator.sub, self, some))

    @property
    def mean(self) -> float:
        return self.logs / self.measured if self.measured else 0

    @property
    def variance(self) -> float:
        unmeasured = _UNMEASURED_VARIANCE * (self.jobs - self.measured)
        return (self.squares - self.logs * self.mean + unmeasured) / self.jobs

    def is_far_from(self, whole: _Spread) -> bool:
        """An outlier or two are for a retry to deal with."""
        is_tight = self.measured >= 3 and self.variance < _ONE_STEP_VARIANCE
        return is_tight and abs(self.mean - whole.mean) > _FAR

    def is_typical_of(self, wider: _Spread) -> bool:
        """Some of a step's jobs may score better than all of them, just by having no outlier."""
        others = wider.without(self)
        if not (self.measured and others.measured) or wider.variance > _ONE_STEP_VARIANCE:
            return False
        chance = self.variance / self.measured + others.variance / others.measured
        return abs(self.mean - others.mean) < _ALIKE + 2 * math.sqrt(max(chance, 0))


def steps(names: Sequence[Name], is_one_step_likely: bool = False) -> list[list[Name]]:
    """`is_one_step_likely` is for names that something else has put together already."""
    if len(names) == 1:
        return [list(names)]
    found = []
    for step in _Contest(names, _having_no_step(names, is_one_step_likely), 0).winners():
        means = [name.logs / name.measured for name in step if name.measured]
        is_wide = means and max(means) - min(means) > 1
        found += _Contest(step, step, _SECOND_PART_DOUBT).winners() if is_wide else [step]
    if is_one_step_likely:
        return found
    return [part for step in found for part in _by_much_used_names(step)]


def _by_much_used_names(step: list[Name]) -> list[list[Name]]:
    """A few batches or programs that each have many jobs are kept apart, however alike they are."""
    by_words: dict[tuple[str, ...], list[Name]] = {}
    for name in step:
        by_words.setdefault(tuple(name.words), []).append(name)
    are_much_used = (any(name.jobs >= FEWEST_JOBS for name in same) for same in by_words.values())
    return list(by_words.values()) if len(by_words) < FEWEST_JOBS and all(are_much_used) else [step]


def _having_no_step(names: Sequence[Name], is_one_step_likely: bool) -> list[Name]:
    """Names that share no word are one-off steps if they are few or unlike, else samples."""
    jobs: dict[str, int] = {}
    for name in names:
        # One name counts once, though its job was tried again, until it has many jobs.
        for word in set(name.words):
            jobs[word] = jobs.get(word, 0) + (2 if name.jobs >= FEWEST_JOBS else 1)
    alone = [name for name in names if all(jobs[word] == 1 for word in name.words)]
    one_off = [name for name in alone if name.words]
    if is_one_step_likely or (len(one_off) >= FEWEST_JOBS and not are_unlike(one_off)):
        return alone
    return [name for name in alone if not name.words]


def are_unlike(names: Sequence[Name]) -> bool:
    """Their peaks differ more than one step's samples would."""
    return _Spread.of(names).variance > _MANY_STEPS_VARIANCE


class _Contest:
    """The best part takes its names, then the best of what is left, and so on."""

    def __init__(self, names: Sequence[Name], stepless: Iterable[Name], doubt: float) -> None:
        self._names, self._left, self._doubt = names, set(names), doubt
        self._having: dict[_Part, list[Name]] = {_NO_STEP: list(stepless)}
        for name in names:
            for part in dict.fromkeys(name.parts):
                self._having.setdefault(part, []).append(name)
        self._spreads: dict[_Part, _Spread] = {}
        self._heap: list[tuple[float, int, _Part, _Spread]] = []
        self._entries = itertools.count()  # Of two equal scores, the earlier part wins.
        self._whole = _Spread.of(names)
        for part, some in self._having.items():
            self._enter(part, _Spread.of(some))

    def winners(self) -> list[list[Name]]:
        found = []
        while self._heap and self._left:
            _, _, part, scored = heapq.heappop(self._heap)
            if scored is not self._spreads[part]:
                continue  # It has been entered again since.
            some = [name for name in self._having[part] if name in self._left]
            spread = _Spread.of(some)
            if spread.jobs < scored.jobs:
                self._enter(part, spread)
                continue
            shared = _tokens_in_all(some)
            if not any(spread.is_typical_of(self._spreads[token]) for token in shared):
                found.append(some)
                self._left.difference_update(some)
                # `fastqc` may score better once `fastqc_trimmed` has gone.
                for token in shared:
                    self._enter(token, self._spreads[token].without(spread))
        return found + [[name] for name in self._names if name in self._left]

    def _enter(self, part: _Part, spread: _Spread) -> None:
        is_taken_from = part in self._spreads and part != _NO_STEP
        self._spreads[part] = spread
        if not spread.jobs:
            return
        variance = spread.variance
        # A number is a step only if it repeats, and must not join jobs that differ.
        if isinstance(part, tuple) and (spread.jobs < 2 or variance > _NUMBER_DOUBT):
            return
        variance += self._doubt + _FEW_JOBS_VARIANCE / spread.jobs
        variance += _WORD_DOUBT if isinstance(part, str) and part.isalpha() else _NUMBER_DOUBT
        variance += _TAKEN_DOUBT if is_taken_from else 0
        score = spread.jobs ** (1 / 3) / variance
        if self._doubt and spread.is_far_from(self._whole):
            score = math.inf
        heapq.heappush(self._heap, (-score, next(self._entries), part, spread))


def _tokens_in_all(names: list[Name]) -> list[str]:
    tokens = dict.fromkeys(token for token in names[0].tokens if token in names[0].parts)
    return [token for token in tokens if all(token in name.tokens for name in names)]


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
