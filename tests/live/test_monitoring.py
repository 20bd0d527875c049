"""A live node, a real node_exporter, and a real Prometheus that scrapes it."""

import json
import re
import shlex
import shutil

from condor_memwatch import __version__
from testbed import roots
from testbed.pool import Pool, wait_until

TEXTFILE = "/var/lib/textfiles/memwatch.prom"
PROMETHEUS = """
global: {scrape_interval: 2s, evaluation_interval: 2s}
rule_files: [/share/monitoring/alerts.yml]
scrape_configs: [{job_name: node, static_configs: [{targets: ["127.0.0.1:9100"]}]}]
"""
NODE = "127.0.0.1:9100"
MIB = 1 << 20


def query(pool, text):
    """Each series, as its labels and its value."""
    done = pool.attempt(f"promtool query instant -o json http://127.0.0.1:9090 {shlex.quote(text)}")
    series = json.loads(done.stdout or "[]")
    return [(each["metric"], float(each["value"][1])) for each in series]


def panels(pool, dashboard, instance):
    """By title, and then by legend, as Grafana would fill in its variables."""
    found = {}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            text = target["expr"].replace("$instance", instance).replace("$__range", "1h")
            series = query(pool, text)
            assert series, text
            for labels, value in series:
                legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
                found.setdefault(panel["title"], {})[legend.format(**labels)] = value
    return found


def test_each_query_of_the_dashboard_and_the_alert_rules(opened):
    pool = opened(Pool("23"))
    shutil.copytree(roots.CHECKOUT / "monitoring", pool.share / "monitoring")
    pool.run("cd /share/monitoring && promtool check rules alerts.yml")
    pool.run("cd /share/monitoring && promtool test rules alerts_test.yml")
    pool.write("/tmp/prometheus.yml", PROMETHEUS)
    pool.run(
        "install -d -o condor /var/lib/textfiles; exec &>/tmp/monitoring.log; "
        f"setsid -f prometheus-node-exporter --web.listen-address={NODE} "
        "--collector.disable-defaults --collector.textfile "
        "--collector.textfile.directory=/var/lib/textfiles; "
        "setsid -f prometheus --config.file=/tmp/prometheus.yml "
        "--web.listen-address=127.0.0.1:9090 --storage.tsdb.path=/tmp/tsdb"
    )
    has_pressure = pool.attempt("cat /proc/pressure/memory").returncode == 0
    pool.start(flags="--shed", MEMWATCH_TEXTFILE=TEXTFILE)
    pool.submit(run="/share/hold mib=300 sleep=999")
    wait_until(lambda: [mib for _, mib in query(pool, "condor_memwatch_promised_bytes > 0")])
    wait_until(lambda: query(pool, f"condor_memwatch_jobs_bytes > {300 * MIB}"))
    pool.run(f"promtool check metrics <{TEXTFILE}")
    dashboard = json.loads((roots.CHECKOUT / "monitoring/dashboard.json").read_text())
    if not has_pressure:
        dashboard["panels"] = [p for p in dashboard["panels"] if p["title"] != "Pressure"]

    well = panels(pool, dashboard, ".*")
    assert {well[p["title"]][""] for p in dashboard["panels"] if p["type"] == "stat"} == {0}
    assert well["Nodes by mode"] == {"publish-only": 0, "gate": 0, "shed": 1, "lend": 0}
    assert well["Nodes by version"] == {__version__: 1}
    promises = {legend: size // MIB for legend, size in well["Promises"].items()}
    assert (promises["promised"], promises["headroom"]) == (1024, 8192 - 1024)
    assert 300 <= promises["held by jobs"] < 330

    pool.set_available(100)
    wait_until(lambda: query(pool, "condor_memwatch_shed_jobs_total == 1"))
    wait_until(lambda: query(pool, f"condor_memwatch_non_condor_bytes == {8092 * MIB}"))
    sick = panels(pool, dashboard, NODE)
    titles = ("Starved nodes", "Short nodes", "Incidents", "Jobs shed")
    assert [sick[title][""] for title in titles] == [1, 0, 1, 1]
    assert sick["Least available"] == {NODE: 100 / 8192}
    assert sick["Where the memory is"]["available"] == 100 * MIB

    metric = re.fullmatch(
        r"label_values\((\w+), instance\)", dashboard["templating"]["list"][1]["query"]
    )[1]
    assert [labels["instance"] for labels, _ in query(pool, metric)] == [NODE]
    assert [value for _, value in query(pool, "node_textfile_scrape_error")] == [0]
    wait_until(lambda: query(pool, 'ALERTS{alertname="CondorNodeStarved"}'))
    rules = (roots.CHECKOUT / "monitoring/alerts.yml").read_text()
    assert all(query(pool, name) for name in re.findall(r"condor_memwatch_\w+", rules))
