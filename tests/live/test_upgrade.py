"""From each release to today's code and back, by each route, under running jobs."""

import itertools

import pytest

from condor_memwatch import __version__
from testbed import roots
from testbed.pool import CONFIG_DIR, wait_until
from testbed.releases import PIP_NEW, PIP_OLD, unpack_release

INSTALL = f"condor_memwatch install --config-dir {CONFIG_DIR}"
HOME = "/usr/lib/condor-memwatch"
COPY = f"mkdir -p {HOME}; cp -r hooks lib {HOME}; cp condor_config.d/zz-*.conf {CONFIG_DIR}"
# How the release was installed, and how it is upgraded.
ROUTES = {
    "pip": (f"{PIP_OLD}; {INSTALL}", f"{PIP_NEW}; {INSTALL}"),
    "by-hand": (f"cd /share/old; {COPY}", f"cd /share/source; {COPY}"),
    "deb": ("dpkg --force-confold -i /share/old/*.deb", "dpkg -i /share/new/*.deb"),
    "rpm": ("rpm -i --nodeps /share/old/*.rpm", "rpm -U --nodeps /share/new/*.rpm"),
}
# These are the steps of docs/install.md.
GOING_BACK = {
    "pip": ROUTES["pip"][0],
    "by-hand": f"rm -r {HOME}; {ROUTES['by-hand'][0]}",
    "deb": "dpkg --force-confold -i /share/old/*.deb",
    "rpm": "rpm -U --oldpackage --nodeps /share/old/*.rpm",
}
JOURNAL = "/var/log/condor/MemwatchJournal"
HAS_INSTALL = ("pip", "deb", "rpm")
VERIFY = {"deb": "dpkg --verify condor-memwatch", "rpm": "rpm -V --nodeps condor-memwatch"}


# The packages of later releases are upgraded as those of 1.1 are.
@pytest.mark.parametrize(
    ("release", "route"),
    [*itertools.product(("1.0", "1.1"), ROUTES), ("1.6", "pip"), ("1.7", "pip"), ("1.8", "pip")],
)
def test_an_upgrade_keeps_the_gate_the_jobs_their_usage_and_the_settings(pool, release, route):
    old = pool.share / "old"
    unpack_release(release, old)
    roots.copy_of_checkout(pool.share)
    if route in VERIFY:
        pool.offer_packages("old", old)
        pool.offer_packages()
    settings = (old / "condor_config.d/99-memwatch.conf").read_text()
    settings += "MEMWATCH_RESERVE_MIB = 300" + "\nMEMWATCH_PSS = true" * (route not in HAS_INSTALL)
    install, upgrade = ROUTES[route]
    pool.run(f"set -e; {install}")
    pool.configure(settings, name="99-memwatch.conf")
    if route in HAS_INSTALL:  # An upgrade replaces this file, where release 1.0 also kept --pss.
        pool.install("--pss")
        pool.run(f"echo 'MEMWATCH_HOLD_S = 599' >>{CONFIG_DIR}/zz-memwatch.conf")
    pool.start(available=3700, plugin=False)
    pool.submit(run="/share/hold mib=60 until=/share/shrink mib=20 until=/share/end", count=8)

    def figures():
        return pool.slots("RecentRealMemoryUsage", "RealMemoryUsage", "PssUsage", direct=True)[1:]

    wait_until(lambda: [(pss or 0) >= 60 for *_, pss in figures()] == [True] * 3)
    (pool.share / "shrink").touch()
    wait_until(lambda: all(now < 40 for now, *_ in figures()))
    # The made-up meminfo never shows the freed pages, and the hook waits a moment for them.
    headroom = 3700 + sum(now for now, *_ in figures()) - 300 - 3 * 1024
    wait_until(lambda: abs(pool.live("MemoryHeadroom") - headroom) < 24)
    old_hook = pool.hook_pids()
    journal = pool.attempt(f"cat {JOURNAL}").stdout
    assert bool(journal) == (release != "1.0")

    pool.run(f"set -e; {upgrade}; condor_reconfig")
    wait_until(lambda: pool.hook_pids() not in ([], old_hook))
    pool.expect_starts(3, seconds=15)
    wait_until(lambda: pool.memwatch("check")["status"] == "OK")
    assert abs(pool.live("MemoryHeadroom") - headroom) < 24
    assert pool.run(f"cat {CONFIG_DIR}/99-memwatch.conf").startswith(settings)
    assert pool.live("MemwatchVersion") == __version__
    if route in HAS_INSTALL:
        assert pool.run("condor_config_val MEMWATCH_PSS MEMWATCH_HOLD_S") == "true\n599"
        assert "unchanged" in pool.install()
    if route in VERIFY:
        assert pool.attempt(VERIFY[route]).stdout.split()[2:] == [f"{CONFIG_DIR}/99-memwatch.conf"]
    assert pool.run(f"cat {JOURNAL}").startswith(journal)
    report = pool.memwatch("incidents")
    assert (len(report["incidents"]), report["warnings"]) == (1, [])
    assert not pool.attempt(f"ls {CONFIG_DIR}/*upgrading {CONFIG_DIR}/*.dpkg-*").stdout

    if release == "1.1":
        pool.run(f"set -e; {GOING_BACK[route]}; condor_reconfig")
        wait_until(lambda: pool.live("MemwatchVersion") == "1.1.0")
        pool.expect_starts(3, seconds=6)
        assert pool.run(f"cat {CONFIG_DIR}/99-memwatch.conf").startswith(settings)

    (pool.share / "end").touch()
    wait_until(lambda: len(pool.history("ProcId")) == 8)
    first = [row[1:] for row in pool.history("ProcId", "RealMemoryUsage", "PssUsage") if row[0] < 3]
    assert all(peak >= 60 and pss >= 60 for peak, pss in first) and len(first) == 3
    assert not pool.events(4) and not pool.events(12)
