"""Which processes belong to which starter's job. Each process is sorted once, when first seen."""

from __future__ import annotations

import os
import re

from . import processes
from .kernel import Kernel
from .processes import Process

_STARTD = b"condor_startd"
_STARTER = b"condor_starter"
_CONTAINER_SHIMS = (b"containerd-shim", b"docker-containe", b"conmon")
# What a starter runs besides the job: forks of itself, and Docker's client.
_HELPERS = (_STARTER, b"docker")
_VM_MANAGER = b"condor_vm-gahp"


class Family:
    def __init__(self, starter: Process, slot: str | None) -> None:
        self.starter = starter
        self.slot = slot
        self.pids: set[int] = set()
        self.sessions: set[int] = set()
        self.in_container = False
        self.is_vm = False  # libvirt runs it, where we cannot see it

    @property
    def key(self) -> str:
        """The starter's pid and its start time, which no later job shares."""
        return f"{self.starter.pid}.{self.starter.started_ticks}"


class Families:
    def __init__(self, kernel: Kernel, startd_pid: int | None) -> None:
        """With no `startd_pid`, every starter on the host counts."""
        self._kernel = kernel
        self._startd_pid = startd_pid
        self._inodes: dict[int, int] = {}
        self._family_of: dict[int, Family] = {}
        self._by_starter: dict[int, Family] = {}

    def outsiders(self) -> list[int]:
        return [pid for pid in self._inodes if pid not in self._family_of]

    def refresh(self) -> list[Family] | None:
        """None when other users' processes are hidden from us."""
        try:
            inodes = processes.listing(self._kernel)
        except OSError:
            return None
        if self._startd_pid and not (1 in inodes and processes.read(self._kernel, 1)):
            return None
        for pid, _ in self._inodes.items() - inodes.items():
            self._forget(pid, reused=pid in inodes)
        fresh = [
            processes.read(self._kernel, pid) for pid, _ in inodes.items() - self._inodes.items()
        ]
        self._inodes = inodes
        sessions = {s: family for family in self._by_starter.values() for s in family.sessions}
        # A parent must be sorted before its children. Of two that started in the same clock tick,
        # the child has the higher pid.
        for process in sorted(filter(None, fresh), key=lambda p: (p.started_ticks, p.pid)):
            self._sort(process, sessions)
        return list(self._by_starter.values())

    def _forget(self, pid: int, reused: bool) -> None:
        family = self._by_starter.get(pid) or self._family_of.get(pid)
        if family is None:
            return
        # A new inode does not prove a new process: a kernel that is short of memory drops its
        # cached /proc entries, and numbers them afresh.
        now = processes.read(self._kernel, pid) if reused else None
        if pid in self._by_starter:
            if now is None or now.started_ticks != family.starter.started_ticks:
                del self._by_starter[pid]
                for member in family.pids:
                    del self._family_of[member]
        elif now is None or now.session not in family.sessions:
            del self._family_of[pid]
            family.pids.remove(pid)

    def _sort(self, process: Process, sessions: dict[int, Family]) -> None:
        pid = process.pid
        if pid in self._by_starter or pid in self._family_of:
            return
        family = self._family_of.get(process.parent) or sessions.get(process.session)
        if family is None and process.parent in self._by_starter:
            family = self._by_starter[process.parent]
            family.is_vm |= process.name == _VM_MANAGER
            if process.name in _HELPERS:
                self._look_again(pid)  # a fork of the starter may yet become the job
                return
        elif family is None and process.name == _STARTER:
            if self._startd_pid in (None, process.parent):
                self._by_starter[pid] = Family(process, self._slot_name(pid))
        elif family is None and process.name == _STARTD:
            parent = processes.read(self._kernel, process.parent)
            if parent and parent.name == _STARTD:
                self._look_again(pid)  # a fork of the startd may yet become a starter
        elif family is None and process.name.startswith(b"runc"):
            self._look_again(pid)  # it becomes a container, once its mounts are made
        elif family is None and self._by_starter:
            family = self._container_owner(process)
        if family is not None:
            family.pids.add(pid)
            self._family_of[pid] = family
            # A process whose parent has exited can still be found by its session.
            if process.session != family.starter.session:
                family.sessions.add(process.session)
                sessions[process.session] = family

    def _look_again(self, pid: int) -> None:
        """Makes the next refresh take this process for a new one."""
        del self._inodes[pid]

    def _slot_name(self, starter_pid: int) -> str | None:
        try:
            command = os.fsdecode(self._kernel.read(f"/proc/{starter_pid}/cmdline"))
        except OSError:
            return None
        for flag in ("-slot-name", "-a"):
            if match := re.search(rf"\0{flag}\0([\w.-]+)\0", command, re.ASCII):
                return match[1]
        return None

    def _container_owner(self, process: Process) -> Family | None:
        """A container descends from Docker, but it mounts its starter's sandbox, dir_<pid>."""
        parent = processes.read(self._kernel, process.parent)
        if parent is None or parent.name not in _CONTAINER_SHIMS:
            return None
        try:
            mounts = self._kernel.read(f"/proc/{process.pid}/mountinfo")
        except OSError:
            return None
        for starter_pid in re.findall(rb"/dir_(\d+)[/ ]", mounts):
            if family := self._by_starter.get(int(starter_pid)):
                family.in_container = True
                return family
        return None
