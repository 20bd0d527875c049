import resource
import shutil
import subprocess
import sys

import pytest

from agent.world import World
from condor_memwatch.agent.shedding import resident

# In place of the lock, which needs a limit that only root can raise, this shows what it would hold.
SHOW_MAPPED = """
import ctypes, sys, types
from condor_memwatch.agent.shedding import resident
ctypes.CDLL = lambda *_, **__: types.SimpleNamespace(mlockall=lambda flags: 0)
resident.lock(sys.argv[1:])
print(*(line.split()[-1] for line in open("/proc/self/maps") if " r--s " in line))
"""


def allow(monkeypatch, limit):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))


@pytest.mark.parametrize(
    ("limit", "shed", "locks"),
    [(8 << 20, "true", 0), (256 << 20, "true", 1), (-1, "true", 1), (-1, "dry-run", 0)],
)
def test_only_shedding_locks_and_only_where_the_unit_allows_it(monkeypatch, limit, shed, locks):
    allow(monkeypatch, limit)
    calls = []
    monkeypatch.setattr(resident, "lock", calls.append)
    assert not World(shed=shed).run(5).problems and len(calls) == locks


def test_a_program_is_held_with_its_libraries():
    command = [sys.executable, "-c", SHOW_MAPPED, shutil.which("env")]
    names = [path.split("/")[-1] for path in subprocess.check_output(command, text=True).split()]
    assert "env" in names and any(name.startswith("libc") for name in names)


def test_a_lock_that_fails_is_reported_and_shedding_goes_on(monkeypatch):
    allow(monkeypatch, -1)
    world = World(shed="true", macros={"STARTD": "/nonexistent"})
    assert world.run(5, may_fail=True).leave(50).run(9, may_fail=True).victims() == ["1.3"]
    assert world.problems[0].startswith("cannot lock shedding's code in RAM: ")
