"""Queries to the collector, the schedd and the startd. Each failure is one clear line."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ..errors import MemwatchError
from . import naming
from .ads import FAILURES, Ad, expression, htcondor2, quoted, value
from .deadline import deadline, in_child_process, side_by_side
from .naming import OWN_SCHEDD, ScheddName

HISTORY_LIMIT = "HISTORY_HELPER_MAX_HISTORY"
_HISTORY_DISORDER_S = 3600
_QUICK_S = 3

_Result = TypeVar("_Result")


class Daemons:
    def __init__(
        self, timeout_s: float, pool: str | None = None, schedd: str | None = None
    ) -> None:
        self._timeout_s, self._pool, self._schedd_name = timeout_s, pool, schedd

    def _ask(self, daemon: str, query: Callable[[], Iterable[Ad]]) -> list[Ad]:
        def ask() -> list[Ad]:
            try:
                with deadline(daemon, self._timeout_s):
                    return list(query())
            except FAILURES as error:
                cause = " ".join(str(error).split())
                raise MemwatchError(f"cannot ask {daemon}: {cause}") from None

        return in_child_process(ask)

    def if_quick(self, ask: Callable[[Daemons], _Result]) -> _Result | None:
        """The answer to a question that a report can do without, if it comes at once."""
        hurried = copy.copy(self)
        hurried._timeout_s = min(self._timeout_s, _QUICK_S)
        return side_by_side([lambda: ask(hurried)])[0]

    @property
    def has_collector(self) -> bool:
        return bool(self._pool or htcondor2.param.get("COLLECTOR_HOST"))

    @property
    def _collector_name(self) -> str:
        host = self._pool or htcondor2.param.get("COLLECTOR_HOST")
        if not host:
            raise MemwatchError("no collector is configured here; give -pool")
        return f"the collector at {host}"

    def _ask_collector(self, kind: Any, constraint: str, names: Sequence[str] = ()) -> list[Ad]:
        return self._ask(
            self._collector_name,
            lambda: htcondor2.Collector(self._pool).query(kind, constraint, list(names)),
        )

    def slots(self, constraint: str, projection: Sequence[str]) -> list[Ad]:
        return self._ask_collector(htcondor2.AdType.Startd, constraint, projection)

    def accounts(self, constraint: str, projection: Sequence[str]) -> list[Ad]:
        """The negotiator's figures for groups and submitters, as of its last cycle."""
        of_accounts = f'MyType == "Accounting" && ({constraint})'
        return self._ask_collector(htcondor2.AdType.Any, of_accounts, projection)

    def startd_slots(self, address: str, constraint: str = "true") -> list[Ad]:
        """The slots as the startd itself shows them, whose figures do not lag."""
        return self._ask(
            "the startd",
            lambda: htcondor2.Collector(address).query(htcondor2.AdType.Startd, constraint),
        )

    def slot_now(self, name: str) -> Ad | None:
        """A new slot takes a while to be advertised, so its node's first one will do too."""
        constraint, node = f"Name == {quoted(name)}", quoted(name.partition("@")[2])
        of_node = f"{constraint} || SlotID == 1 && splitSlotName(Name)[1] == {node}"
        for ad in self.slots(of_node, ["MyAddress"]):
            return next(iter(self.startd_slots(str(value(ad, "MyAddress")), constraint)), None)
        return None

    @functools.cached_property
    def _schedd_ad(self) -> Ad | None:
        """The ad of the schedd to ask, or None for the local one."""
        if not (self._schedd_name or self._pool):
            return None
        name = self._schedd_name or htcondor2.param.get("FULL_HOSTNAME")
        text = quoted(name)
        found = self._ask_collector(
            htcondor2.AdType.Schedd,
            f'Name == {text} || Machine == {text} || split(Name, ".")[0] == {text}',
        )
        if not found:
            raise MemwatchError(f"{self._collector_name} knows no schedd {name}; see -name")
        return min(found, key=lambda ad: value(ad, "Name") != name)

    @property
    def asked_schedd(self) -> ScheddName:
        if self._schedd_ad is None:
            return OWN_SCHEDD
        return ScheddName(str(value(self._schedd_ad, "Name")), self._pool or "")

    def schedd_in_file(self, name_or_address: str) -> ScheddName:
        """The schedd of a job in a file: the one that the user names, or else the file."""
        name = self._schedd_name or naming.name_in(name_or_address)
        if self.is_local and name == htcondor2.param.get("FULL_HOSTNAME"):
            return OWN_SCHEDD
        return ScheddName(name, self._pool or "")

    def schedd_version(self) -> str:
        schedd = self._schedd_ad
        [located] = self._ask("the schedd", lambda: [schedd or _own_schedd_ad()])
        return str(value(located, "CondorVersion"))

    def queued(self, constraint: str, projection: Sequence[str] = (), limit: int = -1) -> list[Ad]:
        schedd = self._schedd_ad
        return self._ask(
            "the schedd",
            lambda: htcondor2.Schedd(schedd).query(constraint, list(projection), limit=limit),
        )

    def ended(
        self, constraint: str, projection: Sequence[str], most: int, since: float | None = None
    ) -> list[Ad]:
        """The jobs in the history, from new to old, up to one that ended well before `since`."""
        schedd, stop = self._schedd_ad, None
        if since:
            # A job that was left in the queue enters the history long after its end.
            stop = expression(
                f"EnteredCurrentStatus < {int(since) - _HISTORY_DISORDER_S} && "
                'member(unparse(LeaveJobInQueue), {"", "false"})'
            )
        return self._ask(
            "the schedd's history",
            lambda: htcondor2.Schedd(schedd).history(
                constraint, list(projection), match=most, since=stop
            ),
        )

    def history_limit(self) -> int:
        """How many records the schedd searches for one query."""
        return int(self.schedd_setting(HISTORY_LIMIT) or 0)

    def schedd_setting(self, name: str) -> str:
        schedd = self._schedd_ad

        def ask() -> list[str]:
            return [str(htcondor2.RemoteParam(schedd or _own_schedd_ad()).get(name) or "")]

        text = str(self._ask("the schedd", ask)[0]).strip()
        return "" if text == "Not defined" else text  # The daemon says that of an empty value.

    @property
    def is_local(self) -> bool:
        """The schedd to ask is this host's own."""
        return not (self._schedd_name or self._pool or htcondor2.param.get("SCHEDD_HOST"))

    def each_schedd(self) -> dict[str, Daemons]:
        ads = self._ask_collector(htcondor2.AdType.Schedd, "true", ["Name"])
        names = sorted(str(value(ad, "Name")) for ad in ads)
        return {name: Daemons(self._timeout_s, self._pool, name) for name in names}


def _own_schedd_ad() -> Ad:
    return htcondor2.Collector().locate(htcondor2.DaemonType.Schedd)
