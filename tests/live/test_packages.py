"""The .deb and the .rpm, on a node that has nothing else of ours, under running jobs."""

import re
import shlex
import shutil
from typing import NamedTuple

import pytest

from condor_memwatch import __version__
from condor_memwatch.admin import installation
from testbed import roots
from testbed.pool import CONFIG_DIR, wait_until

NAME = "condor-memwatch"
GATE = f"{CONFIG_DIR}/zz-memwatch.gate.conf"


class Manager(NamedTuple):
    install: str
    verify: str
    files: str
    remove: str


MANAGERS = {
    "deb": Manager("dpkg -i", f"dpkg --verify {NAME}", f"dpkg -L {NAME}", f"dpkg -r {NAME}"),
    "rpm": Manager("rpm -U", f"rpm -V {NAME}", f"rpm -ql {NAME}", f"rpm -e {NAME}"),
}
# The test root is Debian, so rpm knows nothing of what it has. This tells it.
PROVIDER = """Name: test-root
Version: 1
Release: 1
Summary: what the root has
License: none
BuildArch: noarch
Provides: /bin/sh, coreutils, findutils, grep, util-linux = 2.37, python3 = 3.9
Provides: condor = 23.0, python3-condor = 23.0, python3-psutil = 5.8, python3-rich = %{rich}
%description
%files
"""


def provide(pool, rich):
    pool.write("/tmp/root.spec", PROVIDER)
    pool.run(f"rpmbuild -bb -D 'rich {rich}' -D '_rpmdir /tmp' /tmp/root.spec")
    pool.run("rpm -U --force /tmp/noarch/test-root*.rpm")


def offer_next_release(pool):
    source = roots.copy_of_checkout(pool.share)
    module = source / "lib/condor_memwatch/__init__.py"
    module.write_text(module.read_text().replace(__version__, "99.0.0"))
    pool.offer_packages("next", source)
    shutil.rmtree(source)


def files(pool):
    found = pool.run("find /etc /usr /opt -name __pycache__ -prune -o ! -type d -print")
    return set(found.split("\n")) - {"/etc/condor/known_hosts"}  # HTCondor's tools make that.


def expect_fleet(pool, mode, version=__version__):
    def tallies():
        report = pool.memwatch("pool", "submitter")
        return report["modes"], report["versions"]

    wait_until(lambda: tallies() == ({mode: 1}, {version: 1}))
    assert pool.memwatch("check")["status"] == "OK"


@pytest.mark.parametrize("kind", MANAGERS)
def test_a_rollout_from_publish_only_to_removal_disturbs_no_job(pool, kind):
    manager = MANAGERS[kind]
    pool.offer_packages()
    offer_next_release(pool)
    pool.start(available=3700, plugin=False)
    job = {"run": "/share/hold mib=20 until=/share/go"}
    pool.submit(count=2, **job)
    pool.expect_starts(2, seconds=0)
    startd = pool.run("pgrep condor_startd")
    if kind == "rpm":
        provide(pool, rich=11)
        assert "python3-rich >= 12.3 is needed" in pool.attempt("rpm -U /share/new/*.rpm").stderr
        provide(pool, rich=12.3)
    before = files(pool)

    pool.run(f"{manager.install} /share/new/*.{kind}")
    owned = set(pool.run(manager.files).split("\n"))
    assert GATE in files(pool) - before <= owned
    if kind == "rpm":
        assert set(pool.run(f"find /usr/lib/{NAME}").split("\n")) <= owned
    assert "unchanged" in pool.run("condor_memwatch install")
    pool.run("condor_memwatch install --publish-only && condor_reconfig")
    expect_fleet(pool, "publish-only")
    assert pool.live("unparse(START)") is True
    assert pool.memwatch("pool")["cores_idle_for_memory"] == 0

    pool.run("condor_memwatch install --gate && condor_reconfig")
    expect_fleet(pool, "gate")
    pool.submit(count=6, **job)
    pool.expect_starts(3)
    pool.run("condor_memwatch install --shed --pss && condor_reconfig")
    expect_fleet(pool, "shed")
    assert pool.run(manager.verify) == ""
    pool.run(f"echo '# edited' >>{GATE}")
    assert pool.attempt(manager.verify).stdout.split()[1:] == [GATE]

    pool.run(f"echo 'MEMWATCH_RESERVE_MIB = 4%' >>{CONFIG_DIR}/{installation.SETTINGS}")
    pool.run(f"{manager.install} /share/next/*.{kind} && condor_reconfig")
    expect_fleet(pool, "shed", "99.0.0")
    assert GATE not in pool.attempt(manager.verify).stdout
    assert pool.run("condor_config_val MEMWATCH_PSS") == "true"
    assert 0 <= pool.live("MemoryHeadroom") - (3700 - 327 - 3072) < 100  # the jobs hold the rest
    pool.expect_starts(3, seconds=0)

    pool.run(f"{manager.remove} && condor_reconfig && test ! -e /usr/lib/{NAME}")
    [left] = files(pool) - before
    assert left.startswith(f"{CONFIG_DIR}/{installation.SETTINGS}")
    pool.expect_starts(8, seconds=0)
    (pool.share / "go").touch()
    wait_until(lambda: len(pool.events(5)) == 8)
    assert not pool.hook_pids() and pool.live("unparse(START)") is True
    assert pool.started() == 8 and not (pool.events(4) or pool.events(7) or pool.events(12))
    assert pool.run("pgrep condor_startd") == startd


def test_the_commands_work_on_htcondors_own_bindings(pool):
    pool.offer_packages()
    pool.run("dpkg -i /share/new/*.deb")
    pool.start(available=3700, plugin=False, FLOCK_TO="127.0.0.1:1")
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 3444)
    pool.submit(run="/share/hold mib=20 sleep=999", count=8)
    pool.expect_starts(3)
    assert pool.memwatch("why 1", "submitter")["nodes"][0]["cause"] == "real-memory"
    assert pool.memwatch("pool")["nodes"][0]["status"] == "short"
    assert "slot1_3  Claimed/Busy" in re.sub("  +", "  ", pool.run("condor_memwatch pool node"))
    assert "request_memory = 1024" in pool.run("condor_memwatch job 1.0", "submitter")
    for question in ("job 1 -name node", "job --owner submitter --since 1h -name node"):
        found = pool.memwatch(question)
        assert (len(found["jobs"]), found["warnings"]) == (8, [])
    assert pool.memwatch("waste -global")["summary"]["jobs"] == 3
    assert len(pool.memwatch("job job.log", "submitter")["jobs"]) == 8
    assert "taking jobs: room for" in pool.run("condor_memwatch")
    assert "may flock" in pool.memwatch(f"why {pool.submit(memory=9000)}", "submitter")["summary"]
    for failing in ("pool -constraint '>'", "pool -pool 127.0.0.1:1", "pool nosuch", "why 9"):
        assert pool.attempt(f"condor_memwatch {failing}").stderr.count("\n") == 1
    pool.reconfigure(START="false")
    wait_until(lambda: "own START is false" in pool.run("condor_memwatch"))


# Types a line into an interactive shell, presses Tab, and then runs the line after an `echo`.
TYPIST = """
import os, pty, select, sys
shell, setup, typed = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    os.execvpe(shell.split()[0], shell.split(), {**os.environ, "TERM": "xterm"})
os.write(terminal, f"{setup}; touch /tmp/ready\\n".encode())
for awaited, keys in (("/tmp/ready", f"{typed}\\t\\1echo \\5 >/tmp/out; mv /tmp/out /tmp/line\\n"), ("/tmp/line", "")):
    while not os.path.exists(awaited):
        if select.select([terminal], [], [], 0.1)[0]:
            os.read(terminal, 4096)
    os.write(terminal, keys.encode())
"""  # noqa: E501
SHELLS = {
    "bash --norc": ". /usr/share/bash-completion/bash_completion",
    "zsh -f": "bindkey -e; autoload compinit; compinit -u",
}


@pytest.mark.parametrize("kind", MANAGERS)
def test_the_manual_page_and_completion(pool, kind):
    pool.offer_packages()
    provide(pool, rich=12.3)
    pool.run(f"{MANAGERS[kind].install} /share/new/*.{kind}; touch /tmp/one.log")
    page = pool.attempt("MANWIDTH=120 man --warnings condor_memwatch")
    assert (page.returncode, page.stderr) == (0, "")
    assert "condor_memwatch install --publish-only" in page.stdout and "--follow" in page.stdout
    if kind == "rpm":  # Debian's zsh does not look where EL's does
        pool.run("ln -s /usr/share/zsh/site-functions/_condor* /usr/share/zsh/vendor-completions")
    pool.write("/tmp/typist.py", TYPIST)
    pool.run("mkdir -p /dev/pts; mount -t devpts -o newinstance devpts /dev/pts")
    for shell, setup in SHELLS.items():
        for typed, rest in (
            ("inc", "idents"),
            ("install --pub", "lish-only"),
            ("job /tmp/on", "e.log"),
        ):
            words = shlex.join([shell, setup, f"condor_memwatch {typed}"])
            pool.run(f"rm -f /tmp/ready /tmp/line; timeout 100 python3 /tmp/typist.py {words}")
            assert pool.run("cat /tmp/line") == f"condor_memwatch {typed}{rest}"
