"""Dataclasses without a dict for each object, which a report on 100,000 jobs cannot afford."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar, cast

_Class = TypeVar("_Class", bound=type)


def slotted(plain: _Class) -> _Class:
    """What `dataclass(slots=True)` does from Python 3.10."""
    names = tuple(field.name for field in dataclasses.fields(cast(Any, plain)))
    left_out = (*names, "__dict__", "__weakref__")
    members = {name: member for name, member in vars(plain).items() if name not in left_out}
    return cast(_Class, type(plain.__name__, (), {**members, "__slots__": names}))
