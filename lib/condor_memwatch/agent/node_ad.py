"""Output: the node's figures and the verdict, for the startd and the collector."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from ..condor import versions
from ..condor.tools import Startd, updates_often
from ..decide.decision import Decision
from ..decide.entry import Story
from ..decide.tick import Feedback
from ..publish import classad
from ..settings import Settings

_PUSH_REFUSED = (
    "this HTCondor version ignores a cron job's push, and condor_update_machine_ad failed: "
    "give user condor WRITE access to its own startd, or set UPDATE_INTERVAL = 60"
)


class NodeAd:
    def __init__(self, startd: Startd, macros: Mapping[str, str], settings: Settings) -> None:
        self._startd, self._macros, self._settings = startd, macros, settings
        self._templates = classad.templates_in(macros)
        version = versions.parse_version(macros.get("CONDOR_VERSION", ""))
        self._pushes_by_tool = versions.has_fault(version, versions.NO_PUSH)
        self._has_printed_promises = False
        self._overlays: list[str] = []
        self._story = Story()

    def __call__(self, decision: Decision) -> Feedback:
        layout = decision.tick.listing.layout
        if layout and not self._has_printed_promises:
            tell_startd(classad.promises_ads(layout.fixed_slots, self._templates))
            tell_startd(classad.daemon_ad(self._macros.get("STARTD_ATTRS", ""), self._templates))
            self._has_printed_promises = True
        if layout and decision.story != self._story:
            tell_startd(classad.story_ad(layout.fixed_slots[0].name, decision.story))
            self._story = decision.story
        if decision.print_now:
            tell_startd(classad.decision_ad(decision, self._settings, self._templates))
        if decision.print_now or (self._overlays and decision.tick.scan):
            overlays = classad.overlay_ads(decision, self._settings, self._templates)
            tell_startd("".join(ad for ad in overlays if ad not in self._overlays))
            self._overlays = overlays
        self._startd.reap()
        if decision.push_now and self._pushes_by_tool:
            self._startd.push(self._macros)
        has_failed = self._pushes_by_tool and self._startd.push_failed
        is_lagging = has_failed and not updates_often(self._macros)
        return Feedback(_PUSH_REFUSED if is_lagging else "")


def tell_startd(ads: str) -> None:
    sys.stdout.buffer.write(ads.encode())
    sys.stdout.buffer.flush()
