"""`check`, on the expanded config. live/test_check.py proves that these do break a real startd."""

import errno
import functools
import json
import os
import sys
import time

import pytest

import expanded
from condor_memwatch.admin import local
from condor_memwatch.admin.check import findings
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.tools import Tools
from condor_memwatch.cli import main
from condor_memwatch.condor.daemons import Daemons
from condor_memwatch.errors import MemwatchError
from condor_memwatch.linux import host
from condor_memwatch.linux.kernel import Kernel

macros = functools.cache(expanded.macros)


@pytest.fixture
def check(monkeypatch, capsys):
    """Returns the exit status, and the worst finding's message."""

    def run(
        site="",
        late="",
        without=(),
        running=None,
        obstacle=None,
        more=(),
        age_s=0,
        read=None,
        version=None,
        **figures,
    ):
        config = {
            **macros(site, late, without, version),
            **dict(more),
            "MEMWATCH_PYTHON": sys.executable,
        }
        sample = {"MemorySampleTime": int(time.time()) - age_s, "DetectedFreeMemory": 7000}
        sample |= {"Name": "slot1@node", "TotalSlotMemory": 8192}
        sample |= {"State": "Unclaimed"}
        slot = expanded.slot_ad(running or config, **{**sample, **figures})
        monkeypatch.setattr(Tools, "macros", lambda *_: config)
        monkeypatch.setattr(Tools, "config_val", lambda *_: " # at: zzz-late, line 1\n")
        monkeypatch.setattr(Config, "startd_address", lambda _: "<127.0.0.1:9>")
        last_read = config if read is None else macros(*read)

        def ask_startd(_tools, _tool, _flag, _address, *names):
            return "".join(f"{last_read.get(name, 'Not defined')}\n" for name in names)

        monkeypatch.setattr(Tools, "run", ask_startd)
        monkeypatch.setattr(local, "hook_obstacle", lambda *_: obstacle)
        monkeypatch.setattr(Daemons, "startd_slots", lambda *_: [slot])
        status = main.main(["check", "--json"])
        return status, json.loads(capsys.readouterr().out)["findings"][0]["message"]

    return run


@pytest.mark.parametrize(
    ("case", "status", "message"),
    [
        ({}, 0, "7000 MiB available"),
        ({}, 0, "the gate is on"),
        ({"site": "MEMWATCH_PUBLISH_ONLY = true"}, 0, "publish-only"),
        ({"MemoryStarved": True, "MemoryStarvedReason": "why"}, 0, "the node is starved: why"),
        ({"late": "START = true\nSTARTD_ATTRS = Mine"}, 0, "the gate is on"),
        ({"Requirements": False, "Draining": True}, 0, "the gate is on"),
        ({"Requirements": False, "age_s": 100}, 0, "the node is shutting down"),
        ({"Requirements": False, "site": "MEMWATCH_SHED = true"}, 1, "nothing is shed until"),
        ({"Requirements": False, "Draining": True, "age_s": 100}, 1, "the node is draining"),
        ({"more": {"MEMWATCH_RESERVE_MIB": "lots"}}, 1, "MEMWATCH_RESERVE_MIB = lots is not"),
        ({"site": "MEMWATCH_STARTUP_WAIT_S = 2m"}, 1, "MEMWATCH_STARTUP_WAIT_S = 2m is not"),
        ({"MemwatchProblem": "no meminfo"}, 1, "the hook reports: no meminfo"),
        (
            {"read": ("", "", ("zz-*",)), "running": {"START": "true"}, "MemorySampleTime": None},
            1,
            "a reconfig is due",
        ),
        (
            {"read": ("MEMWATCH_PUBLISH_ONLY = true",), "running": {"START": "true"}},
            1,
            "a reconfig is due",
        ),
        ({"MemwatchVersion": "1.2.0"}, 1, "a reconfig is due"),
        ({"MemorySampleTime": None, "DaemonLastReconfigTime": 2**40}, 1, "only just starting"),
        ({"version": "25.0.9"}, 1, "the gate can lag"),
        (
            {"site": "USE_PSS = true", "more": {"BASE_CGROUP": "htcondor"}},
            1,
            "USE_PSS does nothing",
        ),
        ({"late": "STARTD_CRON_JOBLIST = OTHER"}, 2, "at zzz-late, line 1, which drops the hook"),
        ({"late": "SYSTEM_STARTD_ATTRS = Mine"}, 2, "SYSTEM_STARTD_ATTRS is overwritten at"),
        ({"MemwatchWithheld": None}, 2, "the Requirements of slot1@node lack the gate"),
        ({"running": {"START": "true"}}, 2, "the Requirements of slot1@node lack the gate"),
        ({"without": ("zz-*",)}, 2, "the plugin is not in HTCondor's config"),
        ({"without": ("*.gate.conf",)}, 2, "lacks zz-memwatch.gate.conf"),
        ({"obstacle": "user condor cannot run the hook"}, 2, "cannot run the hook"),
        ({"age_s": 100}, 2, "the sample is stale"),
        ({"MemorySampleTime": None}, 2, "never heard from the hook"),
        ({"DetectedFreeMemory": None}, 2, "cannot measure"),
    ],
)
def test_each_finding(check, case, status, message):
    found = check(**case)
    assert found[0] == status and message in found[1]


@pytest.mark.parametrize("code", [errno.ENOENT, errno.EOPNOTSUPP])
def test_a_kernel_without_pressure_figures_is_noted_but_is_no_warning(check, monkeypatch, code):
    def read(kernel, path, real=Kernel.read):
        if path == host.PRESSURE_PATH:
            raise OSError(code, os.strerror(code))
        return real(kernel, path)

    monkeypatch.setattr(Kernel, "read", read)
    assert check()[0] == 0
    assert "psi=1" in findings(1)[-1].fix
    check(MemoryPressureFull=0.0)
    assert "psi=1" not in str(findings(1))


def test_without_htcondor_the_answer_is_unknown(monkeypatch, capsys):
    def fail(*_):
        raise MemwatchError("cannot run condor_config_val")

    monkeypatch.setattr(Tools, "macros", fail)
    assert main.main(["check"]) == 3
    assert capsys.readouterr().out == "MEMWATCH UNKNOWN: cannot run condor_config_val\n"
