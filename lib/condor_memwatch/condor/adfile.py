"""The job ads in a history file, or in the output of `condor_history -long` or `-json`."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator

from ..errors import MemwatchError
from . import streams
from .jobad import JobAd, JsonAd

# A history file has a line of stars after each ad, and -long has an empty line.
_BOUNDARY = re.compile(r"\n(?=\n|\*\*\*)")
_BANNER = re.compile(r"\s*(?:(?:\*\*\*|-- ).*\s*)*")
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_NO_NUMBER = "skipped an ad that lacks ClusterId"
_DECODER = json.JSONDecoder(strict=False)


def ads(
    chunks: Iterable[str], warn: Callable[[str], None], containing: str = ""
) -> Iterator[JobAd]:
    """The ads in the text. Those that lack `containing` may be left out, unparsed."""
    chunks = iter(chunks)
    head = next(chunks, "")
    chunks = itertools.chain([head], chunks)
    if head.lstrip().startswith(("[", "{")):
        return _json_ads(chunks, warn)
    return _long_ads(chunks, warn, containing)


def _long_ads(
    chunks: Iterable[str], warn: Callable[[str], None], containing: str
) -> Iterator[JobAd]:
    for line, text, is_last in streams.split(chunks, _BOUNDARY, warn):
        if containing not in text:
            continue
        body = text[_BANNER.match(text).end() :]  # type: ignore[union-attr]
        if not body:
            continue
        ad = JobAd.parse(body)
        if is_last and text.startswith("***"):
            warn(f"line {line + 1}: skipped an ad that is cut short")
        elif ad.is_damaged:
            warn(f"line {line + (line > 1)}: skipped a damaged ad")
        elif ad.number("ClusterId") is None:
            warn(f"line {line + (line > 1)}: {_NO_NUMBER}")
        else:
            yield ad


def _json_ads(chunks: Iterable[str], warn: Callable[[str], None]) -> Iterator[JobAd]:
    """One object at a time, whether they are in a list or on a line each."""
    line, rest = 1, ""
    for chunk in chunks:
        rest, start = rest + chunk, 0
        while True:
            start = _BETWEEN_OBJECTS.match(rest, start).end()  # type: ignore[union-attr]
            try:
                found, end = _DECODER.raw_decode(rest, start)
            except (ValueError, RecursionError):
                break  # The next chunk may complete the object.
            if end - start > streams.LONGEST_RECORD:
                break
            ad = JsonAd(found if isinstance(found, dict) else {})
            if ad.number("ClusterId") is None:
                warn(_NO_NUMBER)
            else:
                yield ad
            start = end
        line, rest = line + rest.count("\n", 0, start), rest[start:]
        if len(rest) > streams.LONGEST_RECORD:
            too_long = streams.too_long(line)
            raise MemwatchError(f"{too_long}, or is damaged")
    if rest:
        raise MemwatchError(f"line {line}: the JSON is damaged or cut short")
