"""The README's install and the .deb on real daemons, a real node_exporter, and the demo."""

import re
import shutil
import sys

import demo
from testbed import roots
from testbed.pool import CONFIG_DIR, Pool, wait_until


def test_the_readmes_install_under_a_running_pool(pool):
    readme = (roots.CHECKOUT / "README.md").read_text()
    commands = re.search(r"## Install on a node\s+```sh\n(.*?)```", readme, re.DOTALL)[1]
    roots.copy_of_checkout(pool.share)
    # The pool has no network, so pip gets its wheels from folders.
    roots.pip("download", "-d", pool.share / "wheels", "setuptools")
    offline = "export PIP_NO_INDEX=1 PIP_FIND_LINKS='/wheels /share/wheels'"
    pool.run("rm -r /opt/memwatch /usr/local/bin/condor_memwatch")
    pool.start(available=3700, plugin=False)
    pool.run(f'set -e; {offline}; sudo() {{ "$@"; }}; cd /share/source\n{commands}')
    pool.submit(count=8)
    pool.expect_starts(3)


def test_the_deb_installs_upgrades_and_leaves_a_working_node(pool):
    roots.quietly("env", f"PYTHON={sys.executable}", roots.CHECKOUT / "packaging/build", pool.share)
    pool.run("rm -r /opt/memwatch /usr/local/bin/condor_memwatch")
    pool.start(available=3700, plugin=False)
    pool.run("dpkg -i /share/*.deb && condor_reconfig")
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 3444)
    pool.submit(run="/share/hold mib=20 until=/share/go", count=8)
    pool.expect_starts(3)
    # These run on HTCondor's own bindings, not on the wheel's.
    assert pool.memwatch("check")["status"] == "OK"
    assert pool.memwatch("why 1", "submitter")["nodes"][0]["cause"] == "real-memory"
    assert pool.memwatch("pool")["nodes"][0]["status"] == "short"
    assert "request_memory = 1024" in pool.run("condor_memwatch job 1.0", "submitter")
    for question in ("job 1 -name node", "job --owner submitter --since 1h -name node"):
        found = pool.memwatch(question)
        assert (len(found["jobs"]), found["warnings"]) == (8, [])
    assert pool.memwatch("waste -global")["summary"]["jobs"] == 3
    assert len(pool.memwatch("job job.log", "submitter")["jobs"]) == 8
    assert "MemwatchWithheld" in pool.run("condor_memwatch")
    for failing in ("pool -constraint '>'", "pool -pool 127.0.0.1:1", "why 9"):
        assert pool.attempt(f"condor_memwatch {failing}").stderr.count("\n") == 1

    pool.run(f"echo 'MEMWATCH_RESERVE_MIB = 300' >>{CONFIG_DIR}/99-memwatch.conf")
    pool.run(
        "condor_memwatch install --pss && cd /tmp && dpkg-deb -R /share/*.deb next && "
        "sed -i 's/^Version: .*/Version: 99/' next/DEBIAN/control && dpkg-deb -b next && "
        "dpkg -i next.deb && condor_reconfig"
    )
    assert pool.run("condor_config_val MEMWATCH_RESERVE_MIB MEMWATCH_PSS") == "300\ntrue"

    pool.run("dpkg -r condor-memwatch && condor_reconfig && test ! -e /usr/lib/condor-memwatch")
    pool.expect_starts(8, seconds=0)
    (pool.share / "go").touch()
    wait_until(lambda: len(pool.events(5)) == 8)
    assert not pool.hook_pids() and pool.live("unparse(START)") is True


def test_the_textfile_and_the_alert_rules(opened):
    pool = opened(Pool("23"))
    pool.run("install -d -o condor /var/lib/textfiles")
    pool.start(available=100, MEMWATCH_TEXTFILE="/var/lib/textfiles/memwatch.prom")
    pool.run("promtool check metrics </var/lib/textfiles/memwatch.prom")
    shutil.copytree(roots.CHECKOUT / "monitoring", pool.share / "monitoring")
    pool.run("cd /share/monitoring && promtool check rules alerts.yml")
    pool.run("cd /share/monitoring && promtool test rules alerts_test.yml")

    pool.run(
        "setsid -f prometheus-node-exporter --web.listen-address=127.0.0.1:9100 "
        "--collector.disable-defaults --collector.textfile "
        "--collector.textfile.directory=/var/lib/textfiles &>/dev/null"
    )
    fetch = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9100/metrics').read().decode())"
    page = wait_until(lambda: pool.attempt(f'python3 -c "{fetch}"').stdout)
    metrics = dict(line.rsplit(" ", 1) for line in page.strip().split("\n") if line[0] != "#")
    assert float(metrics["condor_memwatch_available_bytes"]) == 100 << 20
    assert (metrics["condor_memwatch_starved"], metrics["node_textfile_scrape_error"]) == ("1", "0")
    rules = (roots.CHECKOUT / "monitoring/alerts.yml").read_text()
    assert set(re.findall(r"condor_memwatch_\w+", rules)) <= set(metrics)


def test_the_demo(capsys):
    demo.main()
    shown = capsys.readouterr().out
    assert "8 of 8 jobs started" in shown and "3 of 8 jobs started" in shown
