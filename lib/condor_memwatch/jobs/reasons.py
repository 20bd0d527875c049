"""What the reason of a hold, eviction or removal says, in HTCondor's words or in a site's."""

from __future__ import annotations

import functools
import math
import re
from typing import NamedTuple

# These are HTCondor's own sentences.
_NODE_RAN_OUT = re.compile(r"node is out of memory")
_KERNEL_KILLED = re.compile(r"(?:over|cgroup) memory limit\b(?: of | \()|an out-of-memory event")
_KERNELS_LIMIT = re.compile(r"(?i)memory limit of ([0-9]{1,9}) (?:megabytes|Mb)")
_KERNELS_USAGE = re.compile(r"(?i)usage: ([0-9]{1,9}) megabytes")
_EXPRESSION = re.compile(r"expression '(.*)")
_TESTS_FOR_WASTE = re.compile(r"(?:MemoryUsage|ResidentSetSize)[^&|>]*<|RequestMemory[^&|<]*>")
_BY_HAND = re.compile(r"\(by user |^via condor_|OtherJobRemoveRequirements")

# A host, a user or a file may be called memory01 or scratch, so names are no part of what is said.
_NAME = re.compile(
    r"""(?x) \bError\ from\ \S+ | \b(?:on|at|from)\ (?:host|node|machine)\ \S+ | \(by\ user\ .*
    | (?<!\S) (?:\S*@|/|\w+://) \S* | "[^"]*"
    | (?<![\w.-]) (?!MY\.|TARGET\.) [A-Za-z] [\w-]* (?:[0-9]|\.[A-Za-z]) (?:[\w.-]*\w)?"""
)
_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+")
_SENTENCE_END = re.compile(r"[.!;]\s")
_MEMORY = re.compile(r"(?<!gpu )(?<!gpus )\b(?:memory|mem|ram|rss|pss|oom|resident)\b")
_OTHER_RESOURCE = re.compile(
    r"\b(?:cpus?|cores?|threads|disk|scratch|space|gpus?|(?:run|wall)?time|wall(?:clock)?"
    r"|duration|hours?|hrs|days?|date|(?:re)?starts|run count|proxy)\b"
)
# A job that ran out of memory may exit or hang too, so these count only where memory is not named.
_OTHER_FATE = re.compile(
    r"\b(?:exit\w*|return (?:code|value)|stuck|hung|hang(?:s|ing)?|stall\w*|idle|progress)\b"
)
_TOO_MUCH_USED = re.compile(
    r"\b(?:exce(?:ed|ss)\w*|over(?:use|run)?|above|beyond|limit|out of|oom"
    r"|(?:more|higher|greater) (?:\w+ )?than|too (?:much|high|large))\b"
)
_TOO_MUCH_REQUESTED = re.compile(
    r"\b(?:wast\w+|unused|under ?u\w+|\w*efficien\w+|less than|too little|us\w+ (?:is )?too low"
    r"|low (?:memory )?u\w+|us(?:ed|es|ing) only|only us\w+"
    r"|over(?:request|estimat|provision)\w*|request\w* (?:memory )?(?:is |far |much )?"
    r"(?:too (?:much|high|large)|exceeds|more (?:memory )?than))\b"
)
_SIZE = re.compile(
    r"(?i)(?<![\w.,])([0-9][0-9,]{0,14}(?:\.[0-9]{1,9})?) ?([kmgt])(?:i?b|\w+bytes)\b"
)
_USED_BEFORE_SIZE = re.compile(r"(?i)\b(?:used|using|usage|took|peak)\b(?: of| was| is)?\W*[0-9]")
_REQUEST = re.compile(r"(?i)request|asked")
_UNITS_MIB = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024 * 1024}


class Reason(NamedTuple):
    is_by_hand: bool = False  # A person or DAGMan gave the order, and no policy.
    node_ran_out: bool = False
    kernel_killed: bool = False
    names_memory: bool = False
    names_other_cause: bool = False
    says_overuse: bool = False
    says_waste: bool = False
    request_mib: float | None = None
    limit_mib: float | None = None
    usage_mib: float | None = None

    @property
    def is_of_memory_alone(self) -> bool:
        return self.names_memory and not self.names_other_cause

    @property
    def blames_use(self) -> bool:
        """Whether it is about the memory that the job used, and not about what it left unused."""
        return self.is_of_memory_alone and not self.says_waste


@functools.lru_cache(maxsize=64)  # Many jobs are held for one reason.
def read(text: str) -> Reason:
    text = text[:2000]
    if _NODE_RAN_OUT.search(text):
        return Reason(node_ran_out=True, names_memory=True)
    if _KERNEL_KILLED.search(text):
        return _of_kernel(text)
    if expression := _EXPRESSION.search(text):
        # This quotes a whole policy, and does not say which of its clauses was true.
        named = _resources_in(_NAME.sub(" ", expression[1]))
        said = named._replace(says_waste=bool(_TESTS_FOR_WASTE.search(expression[1])))
    else:
        said = _of_prose(_NAME.sub(" ", text))._replace(is_by_hand=bool(_BY_HAND.search(text)))
    if not said.names_memory and _OTHER_FATE.search(_words(_NAME.sub(" ", text))):
        return said._replace(names_other_cause=True)
    return said


def _of_kernel(text: str) -> Reason:
    limit, usage = _KERNELS_LIMIT.search(text), _KERNELS_USAGE.search(text)
    # The "last measured usage" is the limit again if there was none, and from 25.7.2 always.
    is_echo = limit and f"measured usage: {limit[1]} " in text
    return Reason(
        kernel_killed=True,
        names_memory=True,
        limit_mib=int(limit[1]) if limit else None,
        usage_mib=int(usage[1]) if usage and not is_echo else None,
    )


def _words(text: str) -> str:
    """`RequestMemory` and `request_memory` both become "request memory". "Over-use" is one word."""
    return " ".join(_WORD.findall(text.replace("ver-", "ver"))).lower()


def _resources_in(text: str) -> Reason:
    words = _words(text)
    return Reason(
        names_memory=bool(_MEMORY.search(words)),
        names_other_cause=bool(_OTHER_RESOURCE.search(words)),
    )


def _of_prose(text: str) -> Reason:
    """The first sentence that names a resource gives the subject. Later ones are often advice."""
    sentences = {sentence: _resources_in(sentence) for sentence in _SENTENCE_END.split(text)}
    subject = next((found for found in sentences.values() if any(found)), Reason())
    if not subject.names_memory:
        return subject
    if _TOO_MUCH_REQUESTED.search(_words(text)):
        return subject._replace(says_waste=True)
    subject = subject._replace(says_overuse=bool(_TOO_MUCH_USED.search(_words(text))))
    of_memory = [sentence for sentence, found in sentences.items() if not found.names_other_cause]
    return subject if subject.names_other_cause else _with_sizes(subject, ". ".join(of_memory))


def _with_sizes(reason: Reason, text: str) -> Reason:
    """However a site words it, the smaller of two sizes was allowed and the larger was used."""
    sizes_mib = [
        math.ceil(float(figure.replace(",", "")) * _UNITS_MIB[unit.lower()])
        for figure, unit in _SIZE.findall(text)[:2]
    ]
    if not sizes_mib:
        return reason
    if len(sizes_mib) == 2:
        request_mib = min(sizes_mib) if _REQUEST.search(text) else None
        return reason._replace(
            request_mib=request_mib, limit_mib=min(sizes_mib), usage_mib=max(sizes_mib)
        )
    if _USED_BEFORE_SIZE.search(text):
        return reason._replace(usage_mib=sizes_mib[0])
    return reason._replace(limit_mib=sizes_mib[0])
