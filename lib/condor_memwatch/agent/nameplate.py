"""Output: this startd's size, in the hook's process name, for other startds' hooks to read."""

from __future__ import annotations

import contextlib

from ..decide import gate
from ..decide.decision import Decision
from ..decide.tick import Feedback
from ..sense import peers
from ..sense.kernel import Kernel


class Nameplate:
    def __init__(self, kernel: Kernel) -> None:
        self._path = f"{kernel.root}/proc/self/comm"
        self._name = ""

    def __call__(self, decision: Decision) -> Feedback:
        layout, ram_mib = decision.tick.listing.layout, decision.tick.node.ram_mib
        if layout and ram_mib:
            overrun_mib = decision.census.overrun_mib if decision.census else 0
            name = peers.process_name(gate.claim_mib(ram_mib, layout.totals), overrun_mib)
            if name != self._name:
                with contextlib.suppress(OSError), open(self._path, "w", encoding="ascii") as file:
                    file.write(name)
                self._name = name
        return Feedback()
