import json
import multiprocessing
import socket

import pytest

import condor_memwatch
from condor_memwatch import MemwatchError, MemwatchTimeout
from condor_memwatch.admin import nodes
from condor_memwatch.condor.daemons import Daemons
from jobs import logs
from testbed.pool import meminfo
from testbed.roots import CHECKOUT


@pytest.fixture
def mute_collector():
    """It accepts a connection, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_a_node_reads_as_the_command_shows_it(tree, memwatch):
    tree.write("proc/meminfo", meminfo(100))
    tree.process(30, "a-very-long-nam", 1, mib=7000)
    tree.write("proc/30/cmdline", "/opt/a-very-long-name\0")
    node = condor_memwatch.read_node(tree.path)
    assert (node.available_mib, node.taking_jobs, node.problems) == (100, False, [])
    assert node.largest == [("a-very-long-name", 30, "root", 7000)]
    assert node.reason.endswith("8092 MiB is held outside HTCondor (programs 8092 MiB)")
    assert json.loads(memwatch("--json", "--root", tree.path).stdout)["reason"] == node.reason


def test_usage_from_a_log_whose_path_looks_like_a_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "12.0").write_text(logs.classic(logs.story()) + "a note\n")
    found = condor_memwatch.read_usage(type(tmp_path)("12.0"))
    assert [(job.job, job.peak_memory_mib) for job in found.jobs] == [("7.0", 250)]
    assert found.recommended_request_mib == 384 and "12.0: line" in found.warnings[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda pool: condor_memwatch.list_pool(pool=pool, timeout_s=0.3),
        lambda pool: condor_memwatch.explain_job(1, pool=pool, schedd="ap", timeout_s=0.3),
        lambda pool: condor_memwatch.read_usage("1.0", pool=pool, schedd="ap", timeout_s=0.3),
        lambda pool: nodes.worst_first(Daemons(0.3, pool), []),
    ],
)
def test_a_timeout_raises(mute_collector, call):
    with pytest.raises(MemwatchTimeout, match=f"{mute_collector} gave no answer in 0.3 s"):
        call(mute_collector)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: condor_memwatch.read_node("/nonexistent"), "no such folder"),
        (lambda: condor_memwatch.list_pool("Memory >"), "not a ClassAd expression"),
        (lambda: condor_memwatch.list_pool(pool="127.0.0.1:1", timeout_s=0), "must be above 0"),
        (lambda: condor_memwatch.explain_job("1 || true"), "not a job number"),
        (lambda: condor_memwatch.read_usage(), "at least one"),
        (lambda: condor_memwatch.read_usage("/nonexistent"), "No such file"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(MemwatchError, match=message):
        call()


def test_every_public_name_exists_and_is_documented():
    page = "".join((CHECKOUT / f"docs/{name}.md").read_text() for name in ("api", "reference"))
    for name in condor_memwatch.__all__:
        fields = getattr(getattr(condor_memwatch, name), "_fields", ())
        assert [word for word in (name, *fields) if f"`{word}" not in page] == []
    assert not hasattr(condor_memwatch, "no_such_name")


def nodes_of(pool):
    return condor_memwatch.list_pool(pool=pool, timeout_s=0.3)


def test_it_works_in_a_worker_of_a_multiprocessing_pool(mute_collector):
    with multiprocessing.get_context("fork").Pool(1) as workers, pytest.raises(MemwatchTimeout):
        workers.apply(nodes_of, [mute_collector])
