"""What the kernel's counters prove about an OOM kill: its cause, and the job that it struck.

/proc/vmstat counts every kill, whatever its cause. In cgroup v2, memory.events tells them apart:
`oom_kill` rises in the victim's cgroup, and `oom` only in a cgroup whose own limit was the cause.
Both rise in all the ancestors too, and stay there when the cgroup has gone. That is not so in v1,
or with the mount option memory_localevents, where each count is local.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from . import cgroup, host
from .cgroup import Cgroup, Identity, Mount
from .jobs import JobReading
from .kernel import Kernel, Reader, counter
from .node import NodeReading

# The counts that belong to one kill rise a moment apart. This long after a kill, all of them have.
_SETTLING_S = 5
_MOST_TRIES = 3


class Kills(NamedTuple):
    """The kills since the last reading, but for those that a cgroup's own limit caused."""

    of_shortage: int = 0
    unexplained: int = 0  # No cgroup tells what caused these.
    victims: Collection[str] = ()  # These are jobs' keys, as the next are.
    # These ended just then, and none at its own limit. Which of them were killed is not known.
    possible_victims: Collection[str] = ()

    def __bool__(self) -> bool:
        return bool(self.of_shortage or self.unexplained)


class _Counts(NamedTuple):
    kills: int = 0
    groups: int = 0  # The kills of a whole cgroup, which is how HTCondor has its jobs killed.
    limits_met: int = 0
    own_limit_met: int = 0
    children: Sequence[Identity] = ()


class _Census(NamedTuple):
    hosts_kills: int | None
    by_cgroup: dict[Identity, _Counts]  # A cgroup that has counted nothing is left out.

    def rise(self, earlier: _Census, where: Identity, count: str) -> int:
        now, then = (census.by_cgroup.get(where, _Counts()) for census in (self, earlier))
        return max(int(getattr(now, count) - getattr(then, count)), 0)

    def children(self, where: Identity) -> Sequence[Identity]:
        return self.by_cgroup.get(where, _Counts()).children

    def rise_beside_children(self, earlier: _Census, where: Identity, count: str) -> int:
        """What the cgroup has counted for itself, and for the children that have gone."""
        theirs = sum(self.rise(earlier, child, count) for child in self.children(where))
        return max(self.rise(earlier, where, count) - theirs, 0)


class _Watched(NamedTuple):
    jobs: dict[str, tuple[Cgroup, Identity]]
    siblings: dict[Identity, set[Identity]]  # All the children of each job's parent.


class KillSensor:
    def __init__(self, kernel: Kernel, mounts: Sequence[Mount]) -> None:
        self._kernel = kernel
        self._top = self._identify(mounts[0].point) if cgroup.pass_counts_up(mounts) else None
        self._last = self._quiet = self._census()  # The second is from before the latest kills.
        self._killed_s: float | None = None
        self._nodes_kills: int | None = None
        self._watched = self._watched_before = _Watched({}, {})
        self._local_kills_by_job: dict[str, int] = {}

    def watch(self, jobs: Sequence[JobReading]) -> None:
        """Notes which cgroups exist. Call this before each reading of the node.

        HTCondor removes a victim's cgroup at once. The victim is then among those that were here
        before the last reading that showed no kill, and have gone since.
        """
        before, watched = self._watched, _Watched({}, {})
        for job in jobs:
            if job.key in before.jobs:
                watched.jobs[job.key] = before.jobs[job.key]
            elif job.cgroup and (identity := self._identify(job.cgroup.folder)):
                watched.jobs[job.key] = job.cgroup, identity
        if self._top:
            folders = {os.path.dirname(own.folder) for own, _ in watched.jobs.values()}
            for parent in filter(None, map(self._identify, folders)):
                watched.siblings[parent] = set(cgroup.children(self._kernel, parent.folder))
        self._watched_before, self._watched = before, watched

    def read(self, node: NodeReading, now_s: float) -> Kills:
        has_settled = self._killed_s is not None and now_s - self._killed_s > _SETTLING_S
        nodes_kills, self._nodes_kills = self._nodes_kills, node.oom_kills
        if node.hosts_oom_kills == self._last.hosts_kills and not has_settled:
            return Kills()
        last, self._last = self._last, self._census()
        hosts_kills = rise(last.hosts_kills, self._last.hosts_kills)
        if not hosts_kills:
            self._quiet, self._killed_s = self._last, None
            return Kills()
        self._killed_s = now_s
        if self._top:
            return self._judge_by_tree(node, self._top, last, hosts_kills)
        kills = rise(nodes_kills, node.oom_kills) if node.cgroup else hosts_kills
        return self._judge_by_local_counts(kills)

    def _identify(self, folder: str) -> Identity | None:
        return cgroup.identify(self._kernel, folder)

    def _census(self) -> _Census:
        """Every cgroup's counts. They are read again if a kill came, so that all agree."""
        hosts_kills = host.read_kills(Reader(self._kernel)).oom_kills
        for _ in range(_MOST_TRIES):
            by_cgroup, before = self._read_cgroups(), hosts_kills
            hosts_kills = host.read_kills(Reader(self._kernel)).oom_kills
            if hosts_kills == before:
                break
        return _Census(hosts_kills, by_cgroup)

    def _read_cgroups(self) -> dict[Identity, _Counts]:
        if self._top is None:
            return {}
        found, unread = {}, [self._top]
        while unread:
            where = unread.pop()
            events = self._kernel.read_or_empty(f"{where.folder}/memory.events")
            kills, limits_met = counter(events, b"oom_kill "), counter(events, b"oom ")
            if kills or limits_met or where == self._top:  # The host's own top has no such file.
                local = self._kernel.read_or_empty(f"{where.folder}/memory.events.local")
                found[where] = _Counts(
                    kills=kills,
                    groups=counter(events, b"oom_group_kill "),
                    limits_met=limits_met,
                    own_limit_met=counter(local, b"oom "),
                    children=cgroup.children(self._kernel, where.folder),
                )
                unread += found[where].children
        return found

    def _judge_by_tree(
        self, node: NodeReading, top: Identity, last: _Census, hosts_kills: int
    ) -> Kills:
        now, jobs = self._last, self._watched_before.jobs
        kills_in = self._kills_of_shortage(node, top, last)
        victims = {key for key, (_, where) in jobs.items() if kills_in.get(where)}
        possible_victims: set[str] = set()
        for parent, siblings in self._watched_before.siblings.items():
            if kills_in.get(parent):
                # The census may have listed a cgroup that had gone by the time it was read.
                gone = siblings - set(cgroup.children(self._kernel, parent.folder))
                ended = {key for key, (_, where) in jobs.items() if where in gone}
                killed = max(now.rise_beside_children(last, parent, "groups"), 1)
                (victims if len(gone) <= killed else possible_victims).update(ended)
        if node.cgroup:
            inside = f"{node.cgroup.folder}/"
            kills = sum(n for where, n in kills_in.items() if f"{where.folder}/".startswith(inside))
            return Kills(max(kills, len(victims)), 0, victims, possible_victims)
        in_sight = sum(now.rise(last, child, "kills") for child in now.children(top))
        in_sight += now.rise_beside_children(last, top, "kills")
        unexplained = max(hosts_kills - in_sight, 0)
        return Kills(sum(kills_in.values()), unexplained, victims, possible_victims)

    def _kills_of_shortage(
        self, node: NodeReading, top: Identity, last: _Census
    ) -> dict[Identity, int]:
        """The new ones, by cgroup. One above the jobs gets those that no present child has."""
        now, quiet = self._last, self._quiet
        # A limit that makes the node smaller than its host is the node's, and nobody's own.
        nodes = {each.folder for each in node.cgroup.lineage()} if node.cgroup else set()
        jobs = self._watched_before.jobs.values()
        above_jobs = {each.folder for own, _ in jobs for each in own.lineage()[:-1]}
        above_jobs |= {top.folder, *nodes}
        found, unread = {}, [top]
        while unread:
            where = unread.pop()
            own_limit_met = now.rise(quiet, where, "own_limit_met")
            if where.folder not in above_jobs:
                if not now.rise(quiet, where, "limits_met"):
                    found[where] = now.rise(last, where, "kills")
            elif where.folder in nodes or not own_limit_met:
                unread += now.children(where)
                # Otherwise, a child that has gone had met its own limit.
                if now.rise_beside_children(quiet, where, "limits_met") <= own_limit_met:
                    found[where] = now.rise_beside_children(last, where, "kills")
        return found

    def _judge_by_local_counts(self, kills: int) -> Kills:
        """The kills where only the victim's own cgroup counts one, and so must still be there."""
        last, self._local_kills_by_job = self._local_kills_by_job, {}
        by_victim = {}
        for key, (own, identity) in self._watched_before.jobs.items():
            if self._identify(own.folder) == identity:
                self._local_kills_by_job[key] = sum(cgroup.local_kills(self._kernel, own).values())
                new_kills = self._local_kills_by_job[key] - last.get(key, 0)
                if new_kills > 0 and not cgroup.may_have_met_limit(self._kernel, own):
                    by_victim[key] = new_kills
        of_shortage = sum(by_victim.values())
        return Kills(of_shortage, max(kills - of_shortage, 0), set(by_victim))


def rise(before: int | None, now: int | None) -> int:
    return 0 if before is None or now is None else max(now - before, 0)
