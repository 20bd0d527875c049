"""Whatever the caller's account, streams and times are, there is an answer or one line."""

import os
import pwd
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condor_memwatch.cli import main, times
from condor_memwatch.errors import MemwatchError
from jobs import logs
from testbed import roots
from testbed.roots import CHECKOUT


def in_shell(tmp_path, arguments):
    (tmp_path / "job.log").write_text(logs.classic(logs.story()))
    return subprocess.run(
        ["sh", "-c", f"exec {sys.executable} {arguments}"],
        cwd=tmp_path,
        timeout=120,
        env={**os.environ, "PYTHONPATH": str(CHECKOUT / "lib"), "CONDOR_CONFIG": "ONLY_ENV"},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("command", ["job job.log", "job job.log --json", "", "--version"])
def test_a_closed_stream_that_is_not_needed_costs_nothing(tmp_path, command, closed):
    done = in_shell(tmp_path, f"-m condor_memwatch {command} {closed}")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("command", ["job -", "waste -", "job - >&-"])
def test_a_closed_standard_input_is_named(tmp_path, command):
    done = in_shell(tmp_path, f"-m condor_memwatch {command} <&-")
    assert (done.returncode, done.stderr) == (1, "condor_memwatch: -: standard input is closed\n")


def test_the_api_names_it_too(tmp_path):
    done = in_shell(tmp_path, """-c 'import condor_memwatch as m; m.read_usage("-")' <&-""")
    assert done.stderr.endswith("MemwatchError: -: standard input is closed\n")


def test_a_uid_without_a_name_is_told_what_to_do(monkeypatch, capsys):
    nameless = max(user.pw_uid for user in pwd.getpwall()) + 1
    monkeypatch.setattr(os, "getuid", lambda: nameless)
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)
    assert main.main(["job"]) == 1
    assert capsys.readouterr().err.endswith(
        f"uid {nameless} has no user name; say which jobs you mean\n"
    )


TIMES = st.sampled_from(
    [
        "999999999w",
        "999999999.9d",
        "0001-01-01",
        "0001-01-01T00:00+14:00",
        "9999-12-31 23:59:59",
        "9999-12-31T23:59-12:00",
        "0",
        "9999999999",
        "03:00",
        "99:99",
        "yesterday",
        "now",
        "2h",
    ]
)


@given(TIMES, TIMES)
def test_any_two_times_give_a_period_that_can_be_shown_or_one_line(since, until):
    try:
        start, end = times.period(since, until, 1_800_000_000)
    except MemwatchError as error:
        assert since in str(error) or until in str(error)
    else:
        assert times.shown(start) <= times.shown(end)


@pytest.mark.parametrize("bindings", ["", "raise ImportError('no htcondor2')"], ids=["old", "none"])
@pytest.mark.parametrize("command", ["job 1", "pool", "why 1", "waste", "incidents -global"])
def test_bindings_that_are_too_old_get_one_line(memwatch, tmp_path, command, bindings):
    for name in ("htcondor2", "classad2"):
        (tmp_path / f"{name}.py").write_text(bindings)
    path = f"{tmp_path}:{roots.CHECKOUT}/lib"
    done = memwatch(*command.split(), PYTHONPATH=path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "bindings from 23.7.2" in done.stderr
    assert "RAM:" in memwatch(PYTHONPATH=path).stdout
