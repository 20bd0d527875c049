"""From release 1.0 to today's code, by each route, under running jobs."""

import subprocess
import sys

import pytest

from testbed import roots
from testbed.pool import CONFIG_DIR, wait_until

RELEASE = "fdff016"
SITE = "/opt/memwatch/lib/python3*/site-packages"
PIP_OLD = f"cd {SITE}; rm -r condor_memwatch; cp -rL /share/old/lib/condor_memwatch ."
PIP_NEW = f"rm -r {SITE}/condor_memwatch; tar -xf /share/package.tar -C /opt/memwatch"
INSTALL = f"condor_memwatch install --config-dir {CONFIG_DIR}"
HOME = "/usr/lib/condor-memwatch"
COPY = f"mkdir -p {HOME}; cp -r hooks lib {HOME}; cp condor_config.d/zz-*.conf {CONFIG_DIR}"
COPY_HOOKS = (
    f"mkdir {HOME}; cp -r hooks {HOME}; cp condor_config.d/zz-*.conf {CONFIG_DIR}; sed -i "
    f"'s,^MEMWATCH_PYTHON.*,MEMWATCH_PYTHON = /opt/memwatch/bin/python,' {CONFIG_DIR}/zz-*"
)
# How the release was installed, and how it is upgraded.
ROUTES = {
    "pip": (f"{PIP_OLD}; {INSTALL}", f"{PIP_NEW}; {INSTALL}"),
    "by-hand": (f"cd /share/old; {COPY}", f"cd /share/source; {COPY}"),
    "old-hooks-and-config": (f"{PIP_OLD}; cd /share/old; {COPY_HOOKS}", PIP_NEW),
    "deb": ("dpkg --force-confold -i /share/old/*.deb", "dpkg -i /share/source/*.deb"),
}


def unpack_release(folder):
    archive = subprocess.run(["git", "-C", roots.CHECKOUT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks commit {RELEASE}")
    folder.mkdir()
    subprocess.run(
        ["tar", "-x", "--no-same-permissions"], input=archive.stdout, cwd=folder, check=True
    )


@pytest.mark.parametrize("route", ROUTES)
def test_an_upgrade_keeps_the_gate_the_jobs_their_usage_and_the_settings(pool, route):
    old, new = pool.share / "old", roots.copy_of_checkout(pool.share)
    unpack_release(old)
    if route == "deb":
        pool.run("rm -r /opt/memwatch /usr/local/bin/condor_memwatch")
        for tree, out in ((old, old), (roots.CHECKOUT, new)):
            roots.quietly("env", f"PYTHON={sys.executable}", tree / "packaging/build", out)
    settings = (old / "condor_config.d/99-memwatch.conf").read_text()
    settings += "MEMWATCH_RESERVE_MIB = 300\nMEMWATCH_PSS = true"
    pool.configure(settings, name="99-memwatch.conf")
    install, upgrade = ROUTES[route]
    pool.run(f"set -e; {install}")
    pool.start(available=3700, plugin=False)
    pool.submit(run="/share/hold mib=60 until=/share/shrink mib=20 until=/share/end", count=8)

    def figures():
        return pool.slots("RecentRealMemoryUsage", "RealMemoryUsage", "PssUsage", direct=True)[1:]

    wait_until(lambda: [(pss or 0) >= 60 for *_, pss in figures()] == [True] * 3)
    (pool.share / "shrink").touch()
    wait_until(lambda: all(now < 40 for now, *_ in figures()))
    old_hook, headroom = pool.hook_pids(), pool.live("MemoryHeadroom")

    pool.run(f"set -e; {upgrade}; condor_reconfig")
    wait_until(lambda: pool.hook_pids() not in ([], old_hook))
    pool.expect_starts(3, seconds=15)
    wait_until(lambda: pool.memwatch("check")["status"] == "OK")
    assert abs(pool.live("MemoryHeadroom") - headroom) < 24 and headroom < 3700 + 180 - 300 - 3000
    assert pool.run(f"cat {CONFIG_DIR}/99-memwatch.conf") == settings
    has_new_config = pool.attempt("condor_config_val _MEMWATCH_FILES").returncode == 0
    assert has_new_config == (route != "old-hooks-and-config")

    (pool.share / "end").touch()
    wait_until(lambda: len(pool.history("ProcId")) == 8)
    first = [row[1:] for row in pool.history("ProcId", "RealMemoryUsage", "PssUsage") if row[0] < 3]
    assert all(peak >= 60 and pss >= 60 for peak, pss in first) and len(first) == 3
    assert not pool.events(4) and not pool.events(12)
