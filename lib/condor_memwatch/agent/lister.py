"""Asks the startd for its slots in a thread, since condor_status can take seconds to answer."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping

from ..condor.tools import Startd
from ..decide.tick import Listing


class Lister:
    def __init__(self, startd: Startd, macros: Mapping[str, str]) -> None:
        self._startd, self._macros = startd, macros
        # This is only ever replaced whole, and by one thread at a time, so it needs no lock.
        self.listing = Listing()

    def ask(self, job_keys: frozenset[str], now_s: float, wait: bool = False) -> None:
        """Must not be called while a query is pending."""
        self.listing = self.listing._replace(is_pending=True, asked_s=now_s)
        query = threading.Thread(None, self._query, "slot listing", (job_keys,), daemon=True)
        try:
            query.start()
            if wait:
                query.join()
        except RuntimeError as error:  # there is no memory for a thread
            self._fail(error)

    def _query(self, job_keys: frozenset[str]) -> None:
        began_s = time.monotonic()
        try:
            layout = self._startd.layout(self._macros)
        except Exception as error:  # whatever it is, the query must not stay pending
            self._fail(error)
        else:
            took_s = time.monotonic() - began_s
            self.listing = Listing(layout, job_keys, asked_s=self.listing.asked_s, took_s=took_s)

    def _fail(self, error: Exception) -> None:
        self.listing = self.listing._replace(
            is_pending=False, failure=str(error) or repr(error), failures=self.listing.failures + 1
        )
