"""Changes to a slot's ad, made to see what else would do, and undone for the next job."""

from __future__ import annotations

from collections.abc import Mapping

from ..condor.ads import Ad


class Trial:
    def __init__(self, slot: Ad) -> None:
        self.slot = slot
        self._before: dict[str, object] = {}

    def change(self, figures: Mapping[str, object]) -> None:
        for name, figure in figures.items():
            if name.lower() not in self._before:
                self._before[name.lower()] = self.slot.lookup(name) if name in self.slot else None
            self.slot[name] = figure

    def undo(self) -> None:
        for name, before in self._before.items():
            if before is None:
                del self.slot[name]
            else:
                self.slot[name] = before
