import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import classad2
import pytest

import condor_memwatch
from agent import world
from condor_memwatch.admin import this_node
from condor_memwatch.agent.sensors import watched_startd_file
from testbed.pool import meminfo
from testbed.roots import CHECKOUT

HOSTS = sorted((Path(__file__).parent.parent / "cases/hosts").iterdir())


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)
def test_the_ad_of_each_sample_host(memwatch, host):
    printed = memwatch("ad", "--root", host).stdout
    ad = classad2.parseOne(printed)
    assert len(ad) == printed.count("\n")
    for name, expected in json.loads((host / "expected.json").read_text()).items():
        found = ad.eval(name)
        if expected is None or isinstance(expected, bool):
            assert found is (classad2.Value.Undefined if expected is None else expected)
        else:
            least, most = expected if isinstance(expected, list) else (expected - 1, expected + 1)
            assert least <= found <= most


def test_a_missing_file_is_undefined_and_reported_once(memwatch, tree):
    (tree.path / "proc/meminfo").unlink()
    tree.write("proc/vmstat", "oom_kill 4\n")
    done = memwatch("ad", "--root", tree.path)
    assert "DetectedFreeMemory = undefined\n" in done.stdout and "MemoryOomKills = 4" in done.stdout
    assert (done.returncode, done.stderr.count("/proc/meminfo")) == (0, 1)
    assert "unknown" in memwatch("--root", tree.path).stdout
    assert "no such folder" in memwatch("ad", "--root", tree.path / "x").stderr


def test_the_node_report(memwatch, tree):
    tree.write("proc/meminfo", meminfo(100))
    tree.starter(20)
    tree.process(21, "job", 20, mib=1000)
    tree.process(30, '[b]"\n\x1b[2J', 1, mib=7000)
    report = json.loads(memwatch("--json", "--root", tree.path).stdout)
    assert (report["jobs_mib"], report["outside_mib"], report["taking_jobs"]) == (1000, 7092, False)
    assert [user["pid"] for user in report["largest"]] == [30]
    shown = memwatch("--root", tree.path, PYTHONIOENCODING="ascii").stdout
    assert "not taking jobs: 100 MiB available" in shown and '[b]"??[2J (pid 30' in shown
    assert "-----" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("callers", "startds", "ram_mib"), [("/", "/small", 2000), ("/small", "/", 8192)]
)
def test_the_limit_that_counts_is_the_startds_and_not_the_callers(
    memwatch, tree, callers, startds, ram_mib
):
    tree.mount_cgroups(callers)
    tree.cgroup("/small", max=2000, current=100)
    tree.process(10, "condor_startd", 1, cgroup=f"0::{startds}")
    tree.process(11, "condor_startd", 10, cgroup=f"0::{startds}")  # It has just forked.
    node, ad = condor_memwatch.read_node(tree.path), memwatch("ad", "--root", tree.path)
    why = "the limit of cgroup /small" if ram_mib == 2000 else None
    assert (node.total_mib, node.limited_by) == (ram_mib, why)
    assert f"DetectedFreeMemory = {node.available_mib}\n" in ad.stdout
    for shown in (ad.stderr, memwatch("--root", tree.path).stdout):
        assert ("by the limit of cgroup /small" in shown) is bool(why)


@pytest.mark.parametrize(
    ("callers", "startds", "ram_mib"), [("0-1", "1", 2000), ("1", "0-1", 8192)]
)
def test_so_is_the_numa_binding(tree, callers, startds, ram_mib):
    tree.numa_nodes(2)
    tree.process(10, "condor_startd", 1)
    for pid, allowed in (("self", callers), (10, startds)):
        tree.write(f"proc/{pid}/status", f"Name:\tx\nMems_allowed_list:\t{allowed}\n")
    node = condor_memwatch.read_node(tree.path)
    why = "the startd's binding to NUMA nodes 1" if ram_mib == 2000 else None
    assert (node.total_mib, node.limited_by) == (ram_mib, why)


def test_the_hooks_note_picks_one_of_several_startds_and_gives_its_hidden_binding(tree, tmp_path):
    tree.numa_nodes(2)
    for pid in (10, 50):
        tree.process(pid, "condor_startd", 1)
    watched_startd_file(f"{tmp_path}/memwatch").saving({"startd_pid": 50, "numa_nodes": [1]}).work()
    sensors = this_node.sensors_like_the_hooks(tree.kernel, world.config(tmp_path))
    assert (sensors.startd_pid, sensors.node.read().ram_mib) == (50, 2000)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured):
    ours, theirs = pty.openpty()
    environment = {"PYTHONPATH": str(CHECKOUT / "lib"), "NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run(
        [sys.executable, "-m", "condor_memwatch"], stdout=theirs, env=environment, check=True
    )
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


def test_the_rows_add_up_and_a_tmpfs_has_its_own(memwatch, tree):
    sizes = {"Shmem": 900, "AnonPages": 500, "Hugetlb": 2048, "SwapTotal": 1024, "SwapFree": 624}
    lines = "".join(f"{name}: {mib << 10} kB\n" for name, mib in sizes.items())
    tree.write("proc/meminfo", meminfo(4000) + lines)
    tree.write("sys/block/zram0/mm_stat", f"{400 << 20} {90 << 20} {100 << 20} 0 0 0 0\n")
    tree.mount_cgroups("/daemons")
    tree.starter(20)
    tree.process(21, "job", 20, cgroup="0::/slot1_1@node")
    tree.cgroup(
        "/slot1_1@node", {"anon": 200, "shmem": 56, "swapcached": 4}, **{"swap.current": 350}
    )
    view = json.loads(memwatch("--json", "--root", tree.path).stdout)
    kinds = {"programs": 300, "tmpfs": 844, "huge_pages": 2048, "zram": 100, "kernel": 644}
    assert (view["jobs_mib"], view["outside_by_kind"]) == (256, kinds)
    assert view["outside_mib"] == sum(kinds.values()) == 8192 - 4000 - 256
    shown = memwatch("--root", tree.path).stdout
    assert "tmpfs and shared memory" in shown and "400 MiB, of which jobs have 346 MiB" in shown
