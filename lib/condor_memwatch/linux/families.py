"""Which processes belong to which starter's job. Each process is sorted once, when first seen."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from . import processes
from .kernel import Kernel, Reader
from .processes import Process

_MASTER = b"condor_master"
_STARTD = b"condor_startd"
_STARTER = b"condor_starter"
_CONTAINER_SHIMS = (b"containerd-shim", b"docker-containe", b"conmon")
# Besides the job, a starter runs forks of itself, and Docker's client.
_HELPERS = (_STARTER, b"docker")
_VM_MANAGER = b"condor_vm-gahp"
# In the middle of exec, a process has its new name, but no arguments or environment yet.
_LONGEST_EXEC_S = 5
# A slot's name must be able to stand in a ClassAd string, and in the table of jobs' usage.
SLOT_NAME = r'[^\0-\x20\x7f"\\@:]+'


class Family:
    """A starter, and the processes of its job."""

    def __init__(self, starter: Process, slot: str | None) -> None:
        self.starter = starter
        self.slot = slot
        self.members: dict[int, Process] = {}  # Each is as it was when first seen.
        self.mounts: bytes | None = None  # Its mount namespace, once that has been needed.
        self.in_container = False
        self.is_vm = False  # Then libvirt runs the job, where we cannot see it.

    @property
    def pids(self) -> set[int]:
        return set(self.members)

    @property
    def sessions(self) -> set[int]:
        return {process.session for process in self.members.values()} - {self.starter.session}

    @property
    def key(self) -> str:
        """The starter's pid and its start time, which no later job shares."""
        return f"{self.starter.pid}.{self.starter.started_ticks}"


class Families:
    def __init__(self, kernel: Kernel, startd_pids: Collection[int]) -> None:
        """With no startd, every starter on the host counts."""
        self._kernel, self._startds = kernel, startd_pids
        self._ancestors_by_startd: dict[int, frozenset[int]] = {}
        # These startds are neither ours, nor in our jobs, nor above us. Each has its children.
        self.other_startds: dict[int, set[int]] = {}
        self._inodes: dict[int, int] = {}
        self._family_of: dict[int, Family] = {}
        self._by_starter: dict[int, Family] = {}

    def outsiders(self) -> list[int]:
        return [pid for pid in self._inodes if pid not in self._family_of]

    def may_have_new_child(self) -> bool:
        """Whether a startd has a child that no refresh has sorted, or shows no children at all."""
        paths = (f"/proc/{pid}/task/{pid}/children" for pid in self._startds)
        children = b" ".join(map(self._kernel.read_or_empty, paths)).split()
        return not children or any(int(pid) not in self._inodes for pid in children)

    def refresh(self) -> list[Family] | None:
        """The families as they are now. None when other users' processes are hidden from us."""
        try:
            inodes = processes.inodes_by_pid(self._kernel)
        except OSError:
            return None
        if self._startds and not (1 in inodes and processes.read(self._kernel, 1)):
            return None
        changed = inodes.items() - self._inodes.items()
        # A process whose parent has exited can still be found by its session, so the sessions are
        # noted before the exits. Once the starter has gone too, the process is no job's.
        sessions = {s: f for f in self._by_starter.values() for s in f.sessions} if changed else {}
        for pid, _ in self._inodes.items() - inodes.items():
            self._forget(pid, reused=pid in inodes)
        sessions = {s: f for s, f in sessions.items() if f.starter.pid in self._by_starter}
        fresh = [processes.read(self._kernel, pid) for pid, _ in changed]
        self._inodes = inodes
        # A parent must be sorted before its children. Of two that started in the same clock tick,
        # the child has the higher pid.
        for process in sorted(filter(None, fresh), key=lambda p: (p.started_ticks, p.pid)):
            self._sort(process, sessions)
        return list(self._by_starter.values())

    def _forget(self, pid: int, reused: bool) -> None:
        family = self._by_starter.get(pid) or self._family_of.get(pid)
        if family is None:
            if not reused:
                self.other_startds.pop(pid, None)
                for children in self.other_startds.values():
                    children.discard(pid)
            return
        # A new inode does not prove a new process: a kernel that is short of memory drops its
        # cached /proc entries, and numbers them afresh.
        now = processes.read(self._kernel, pid) if reused else None
        if pid in self._by_starter:
            if now is None or now.started_ticks != family.starter.started_ticks:
                del self._by_starter[pid]
                for member in family.members:
                    del self._family_of[member]
        elif now is None or now.started_ticks != family.members[pid].started_ticks:
            del self._family_of[pid], family.members[pid]

    def _sort(self, process: Process, sessions: dict[int, Family]) -> None:
        pid = process.pid
        if pid in self._by_starter or pid in self._family_of:
            return
        sessions.pop(pid, None)  # A number is given out again only once its session has ended.
        family = self._family_of.get(process.parent) or sessions.get(process.session)
        if family := family or self._sort_stranger(process):
            family.members[pid] = process
            self._family_of[pid] = family
            if process.session != family.starter.session:
                sessions[process.session] = family

    def _sort_stranger(self, process: Process) -> Family | None:
        """Sorts a process that descends from no job's. Returns its job's family, if it has one."""
        pid = process.pid
        if family := self._by_starter.get(process.parent):
            family.is_vm |= process.name == _VM_MANAGER
            if process.name not in _HELPERS:
                return family
            self._look_again(pid)  # A fork of the starter may yet become the job.
        elif process.name == _STARTER:
            if not self._startds or process.parent in self._startds:
                self._add_starter(process)
        elif process.name in (_MASTER, _STARTD) and self._is_fork(process):
            self._look_again(pid)  # A fork of a daemon may yet become a startd or a starter.
        elif process.name == _STARTD:
            if self._startds and not self._is_ours_or_above(pid):
                self.other_startds.setdefault(pid, set())
        elif process.parent in self.other_startds:
            self.other_startds[process.parent].add(pid)
        elif process.name.startswith(b"runc"):
            self._look_again(pid)  # runc becomes a container, once it has made the mounts.
        elif self._by_starter:
            return self._container_owner(process) or self._orphan_owner(process)
        return None

    def _is_fork(self, process: Process) -> bool:
        parent = processes.read(self._kernel, process.parent)
        return parent is not None and parent.name == process.name

    def _above(self, startd_pid: int) -> frozenset[int]:
        if startd_pid not in self._ancestors_by_startd:
            self._ancestors_by_startd[startd_pid] = processes.ancestors(self._kernel, startd_pid)
        return self._ancestors_by_startd[startd_pid]

    def _is_ours_or_above(self, pid: int) -> bool:
        return any(pid == startd or pid in self._above(startd) for startd in self._startds)

    def _look_again(self, pid: int) -> None:
        """Makes the next refresh take this process for a new one."""
        del self._inodes[pid]

    def _add_starter(self, starter: Process) -> None:
        command = os.fsdecode(self._kernel.read_or_empty(f"/proc/{starter.pid}/cmdline"))
        if not command:  # The starter is in the middle of exec, or has just exited.
            self._look_again(starter.pid)
            return
        flags = ("-slot-name", "-a")
        matches = (re.search(rf"\0{flag}\0({SLOT_NAME})\0", command) for flag in flags)
        self._by_starter[starter.pid] = Family(starter, next((m[1] for m in matches if m), None))

    def _container_owner(self, process: Process) -> Family | None:
        """The job of a container. That descends from Docker, but mounts its sandbox, dir_<pid>."""
        parent = processes.read(self._kernel, process.parent)
        if parent is None or parent.name not in _CONTAINER_SHIMS:
            return None
        mounts = self._kernel.read_or_empty(f"/proc/{process.pid}/mountinfo")
        for starter_pid in re.findall(rb"/dir_(\d+)[/ ]", mounts):
            if family := self._by_starter.get(int(starter_pid)):
                family.in_container = True
                return family
        return None

    def _orphan_owner(self, process: Process) -> Family | None:
        """The job of a worker that detached itself, and was adopted by init, before we saw it.

        It still has its job's environment, which only its own user can read. Where HTCondor runs as
        root, it has its job's private mounts instead.
        """
        kernel, pid = self._kernel, process.pid
        older = [
            family
            for family in self._by_starter.values()
            if family.members
            and family.starter.started_ticks <= process.started_ticks
            and process.parent in self._above(family.starter.parent)
        ]
        if not older:
            return None
        environment = Reader(kernel).required(f"/proc/{pid}/environ")
        sandbox = re.search(rb"_CONDOR_SCRATCH_DIR=([^\0]*)", environment or b"")
        starters = {int(n) for n in re.findall(rb"/dir_(\d+)", sandbox[1] if sandbox else b"")}
        mounts = processes.mount_namespace(kernel, pid)
        if mounts == processes.mount_namespace(kernel, older[0].starter.parent):
            mounts = None  # These are the startd's own mounts, which point to no job.
        for family in older:
            member = next(iter(family.members))
            family.mounts = family.mounts or processes.mount_namespace(kernel, member)
            if mounts and mounts == family.mounts:
                return family
            if family.starter.pid in starters and (
                processes.real_uid(kernel, pid) == processes.real_uid(kernel, member)
            ):
                return family
        if environment == b"":
            started_s = process.started_ticks / processes.TICKS_PER_S
            if kernel.uptime_s() - started_s < _LONGEST_EXEC_S:
                self._look_again(pid)
        return None
