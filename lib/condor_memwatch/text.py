"""Sizes and outside text, as people read them."""

from __future__ import annotations


def size(mib: float | None) -> str:
    if mib is None:
        return "unknown"
    return f"{mib / 1024:.1f} GiB" if abs(mib) >= 10240 else f"{mib:.0f} MiB"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """One line that cannot steer a terminal or end a ClassAd."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
