"""A job's ad, kept as the text that a history file has.

Of an ad's 150 attributes we read a few, nearly all plain values. So only a formula is handed to
the bindings, with the attributes that it refers to.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Callable, Set
from typing import Any

from .ads import FAILURES, Ad, classad2, expression, number, value

_WORDS = {"true": True, "false": False, "undefined": None}
_STRING = re.compile(r'"([^"]*(?:(?<=\\)"[^"]*)*)"')  # A quote within follows a backslash.
_REAL = re.compile(r"-?[0-9]{1,18}(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")
_SMALL_REAL = re.compile(r"[0-9]{1,15}\.[0-9]*")
_NAME = re.compile(r"[A-Za-z_]\w*")
_USUAL_MEMORY_USAGE = "((ResidentSetSize + 1023) / 1024)"


class JobAd:
    def __init__(self, texts: dict[str, Any]) -> None:
        self._texts = texts  # These are by lower-case name, in the old ClassAd syntax.
        self._text: Callable[[str], str | None] = texts.get

    @staticmethod
    def parse(text: str) -> JobAd:
        lines = map(str.partition, text.strip().split("\n"), itertools.repeat(" = "))
        return JobAd({name.lower(): found for name, _, found in lines})

    @staticmethod
    def of(ad: Ad) -> JobAd:
        return JobAd.parse(ad.printOld())

    @property
    def is_damaged(self) -> bool:
        """Whether it has a line that sets no attribute."""
        return "" in self._texts.values()

    @property
    def job(self) -> str:
        return f"{self.amount('ClusterId'):.0f}.{self.amount('ProcId'):.0f}"

    def __len__(self) -> int:
        return len(self._texts)

    def has_any(self, *names: str) -> bool:
        return not self._texts.keys().isdisjoint(map(str.lower, names))

    def apart_from(self, keys: Set[str]) -> frozenset[tuple[str, str]]:
        """Its content, less those of these lower-case names that no other attribute mentions."""
        others = " ".join(text for key, text in self._texts.items() if key not in keys).lower()
        left_out = {key for key in keys if key not in others}
        return frozenset(pair for pair in self._texts.items() if pair[0] not in left_out)

    def get(self, name: str) -> Any:
        """The attribute's value, or None if it is missing, undefined or an error."""
        text = self._text(name.lower())
        if text is None:
            return None
        if text.isdecimal() and len(text) < 20:
            return int(text)
        if text in _WORDS:
            return _WORDS[text]
        if string := _STRING.fullmatch(text):
            return string[1].replace('\\"', '"')
        if _REAL.fullmatch(text):
            return float(text)
        return self.evaluate(text)

    def number(self, name: str) -> float | None:
        """The attribute's value, if that is a number. No figure of a job's is below 0."""
        text = self._text(name.lower())
        if text is None:
            return None
        if text.isdecimal() and len(text) < 16:
            return int(text)
        found = float(text) if _SMALL_REAL.fullmatch(text) else number(self.get(name))
        return found if found is not None and found >= 0 else None

    def amount(self, name: str) -> float:
        """The same, for a count, a size or a time that is 0 until the ad has it."""
        found = self.number(name)
        return 0 if found is None else found

    def string(self, name: str) -> str:
        text = self._text(name.lower())
        if text is None:
            return ""
        if text.count('"') == 2 and text[0] == text[-1] == '"':
            return text[1:-1]
        found = self.get(name)
        return found if isinstance(found, str) else ""

    def is_formula(self, name: str) -> bool:
        return not _REAL.fullmatch((self._text(name.lower()) or "0").strip())

    def memory_usage_mib(self, exact_kib: float | None) -> float | None:
        """MemoryUsage as it would be, had the schedd not rounded ResidentSetSize up from this."""
        formula = self._text("memoryusage") or _USUAL_MEMORY_USAGE
        if formula == _USUAL_MEMORY_USAGE:
            return exact_kib and (exact_kib + 1023) // 1024
        if exact_kib and self.is_formula("MemoryUsage"):
            return number(self.evaluate(formula, ResidentSetSize=exact_kib))
        return self.number("MemoryUsage")

    def evaluate(self, formula: str, **overrides: float) -> Any:
        ad = self.as_classad(_NAME.findall(formula))
        ad.update(overrides)
        _insert(ad, "MemwatchResult", formula)
        return value(ad, "MemwatchResult")

    def as_classad(self, names: list[str]) -> Ad:
        """A ClassAd of these attributes, and of those that they refer to."""
        ad, seen = classad2.ClassAd(), set()
        while names:
            key = (name := names.pop()).lower()
            if key not in seen and (text := self._text(key)):
                seen.add(key)
                _insert(ad, name, text)
                if not _STRING.fullmatch(text):
                    names += _NAME.findall(text)
        return ad


class JsonAd(JobAd):
    """One object of `condor_history -json`."""

    def __init__(self, members: dict[str, Any]) -> None:
        super().__init__({name.lower(): member for name, member in members.items()})
        self._text = functools.partial(_member_as_text, self._texts)


def _member_as_text(members: dict[str, Any], key: str) -> str | None:
    return _as_text(members[key]) if key in members else None


def _as_text(member: Any) -> str:
    if isinstance(member, str):
        if member.startswith("/Expr(") and member.endswith(")/"):
            return member[6:-2]
        return '"' + member.replace('"', '\\"') + '"'
    if isinstance(member, list):
        return "{" + ", ".join(map(_as_text, member)) + "}"
    if isinstance(member, dict):
        return "[" + "; ".join(f"{name} = {_as_text(one)}" for name, one in member.items()) + "]"
    return "undefined" if member is None else json.dumps(member)


def _insert(ad: Ad, name: str, text: str) -> None:
    """The parser knows only the new syntax, in which a backslash is not plain text."""
    with contextlib.suppress(*FAILURES):
        ad[name] = expression(re.sub(r'\\(?!"(?!$))', r"\\\\", text))
