"""`incidents NODE` and `incidents -global`."""

import json
import re

import pytest

from testbed.pool import wait_until
from testbed.roots import CHECKOUT

JOURNAL = "/var/log/condor/MemwatchJournal"


def nodes(report):
    return [incident["node"] for incident in report["incidents"]]


@pytest.mark.core
def test_a_nodes_journal_comes_whole_but_only_to_an_administrator(pool):
    pool.start(available=100)
    wait_until(lambda: pool.attempt(f"mv {JOURNAL} {JOURNAL}.old").returncode == 0)
    pool.set_available(7942)
    wait_until(lambda: pool.memwatch("incidents")["incidents"][-1]["has_ended"])
    assert pool.memwatch("incidents node") == pool.memwatch("incidents")
    assert nodes(pool.memwatch("incidents slot1@node node -pool 127.0.0.1")) == ["node"]

    for arguments, cause in (("node", "takes ADMINISTRATOR"), ("nowhere", "no such node")):
        refused = pool.attempt(f"condor_memwatch incidents {arguments}", "submitter")
        assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
        assert cause in refused.stderr


def test_a_node_that_is_down_or_refuses_is_named_and_the_rest_count(pool):
    pool.start(available=3700)
    for name, macros in (("starved", {}), ("stuck", {}), ("shut", {"DENY_ADMINISTRATOR": "*"})):
        pool.add_startd(name, available=100, SEC_ENABLE_REMOTE_ADMINISTRATION="false", **macros)
    wait_until(lambda: len(pool.memwatch("incidents -global")["nodes"]) == 3)
    pool.signal_added("stuck", "startd", "STOP")

    done = pool.attempt("condor_memwatch incidents -global --timeout 10 --json")
    report = json.loads(done.stdout)
    assert done.returncode == 0 and sorted(nodes(report)) == ["node", "starved@node"]
    assert report["unreached"] == ["shut@node", "stuck@node"]
    assert "stuck@node: it gave no answer in 10 s" in done.stderr and "shut@node" in done.stderr
    shown = pool.run("condor_memwatch incidents -global --timeout 10")
    assert "starved@node" in shown and "This lacks 2 nodes" in shown


def test_a_kept_journal_outlives_its_node(pool):
    pool.start(available=3700)
    pool.add_startd("desk", available=100)
    page = (CHECKOUT / "docs/incidents.md").read_text()
    [job] = re.findall(r"(?m)^\*/[0-9]+ \* \* \* \* root (condor_memwatch .*)", page)
    folder = re.search(r"--keep (\S+)", job)[1]
    wait_until(lambda: len(pool.memwatch("incidents -global")["nodes"]) == 2)
    done = pool.attempt(f"umask 0; {job}")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert pool.run(f"stat -c %a {folder} {folder}/*").split() == ["700", "600", "600"]

    pool.signal_added("desk", "master", "TERM")
    wait_until(lambda: pool.slots("SlotID") == [[1]])
    assert nodes(pool.memwatch("incidents -global")) == ["node"]
    pool.run(f"touch -d '-9 hours' {folder}/desk*")
    done = pool.attempt(job)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    report = pool.memwatch(f"incidents -global --keep {folder}")
    assert sorted(nodes(report)) == ["desk@node", "node"]
    assert [copy["node"] for copy in report["kept"]] == ["desk@node"]
    shown = pool.run(f"condor_memwatch incidents desk@node --keep {folder}")
    assert "its copy is 9 h old" in shown and "starved" in shown
