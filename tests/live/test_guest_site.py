"""The .deb with its default settings, on a node as sites run them."""

import shutil

import pytest

from testbed import roots
from testbed.pool import wait_until
from testbed.shortage import HOLD, await_jobs
from testbed.site_node import NEEDS_MICROMAMBA, WAYS, SiteNode, holding

pytestmark = NEEDS_MICROMAMBA
SERIES = [
    pytest.param("23", marks=pytest.mark.in_ci),
    *(series for series in roots.long_term_series() if series != "23.0"),
]


def installed(node):
    node.install_package()
    node.start_unit()
    wait_until(lambda: node.advertised("MemorySampleTime"), timeout=200, interval=3)
    return node


def report(node, cluster):
    [job] = node.memwatch(f"job {cluster}", "submitter")["jobs"]
    return job


def stopped(node):
    return {job for code in (4, 5, 7, 12) for job in node.events(code)}


def a_late_peak_is_right(node):
    cluster = node.submit(run=f"{HOLD} mib=20 sleep=30 mib=300 sleep=15", memory=1024)
    node.run(f"condor_wait /home/submitter/job.log {cluster}")
    wait_until(lambda: node.history("ExitCode", job=cluster), interval=3)
    job = report(node, cluster)
    print("LATE PEAK", {key: job[key] for key in job if key.endswith(("_mib", "_s"))})
    assert 300 <= job["peak_memory_mib"] <= 320 and job["recommended_request_mib"] in (384, 512)


def jobs_at_their_own_limit_are_not_cleared(node, ways):
    once = "periodic_hold = NumJobStarts > 0 && JobStatus == 1"
    clusters = [node.submit(*WAYS[way], once, run=holding(300), memory=128) for way in ways]
    wait_until(lambda: {f"{c}.0" for c in clusters} <= stopped(node), timeout=300, interval=3)
    troubles = [report(node, cluster)["memory_trouble"] for cluster in clusters]
    print("OWN LIMIT", troubles, node.queue("HoldReason"))
    assert set(troubles) <= {"over-request", "unclear"} and node.live("MemoryStarved") is False
    return clusters


def victims_are_cleared(node, ways, mib=250, prefix=""):
    """The kernel kills the jobs one at a time. Returns their clusters."""
    clusters = {node.submit(*WAYS[way], run=holding(mib), memory=384): way for way in ways}
    await_jobs(node, len(ways), mib)
    # An emulated guest can thrash for a quarter of an hour. This has its kernel kill sooner.
    node.run("cd /sys/kernel/mm/lru_gen; echo y >enabled; echo 3000 >min_ttl_ms")
    shutil.copy(roots.HERE / "grow-until-kill", node.share)
    signals = " ".join(f"/tmp/go{n}" for n in range(len(ways)))
    node.run(f"{prefix}setsid -f /share/grow-until-kill {signals} >/share/kills 2>&1")
    waiting = dict(clusters)
    for n in range(len(ways)):
        node.run(f"touch /tmp/go{n}")
        wait_until(lambda n=n: len((node.share / "kills").read_text().split()) > n, timeout=400)

        def newly_listed():
            lists = 'strcat(MemwatchVictims ?: "", MemwatchPossibleVictims ?: "")'
            listed = str(node.advertised(lists))
            return [cluster for cluster in waiting if f"#{cluster}.0#" in listed]

        def since_kill_s(n=n):
            killed_at = float((node.share / "kills").read_text().split()[n])
            return round(float(node.run("date +%s.%N")) - killed_at, 1)

        [cluster] = wait_until(newly_listed, timeout=120)
        listed_s = since_kill_s()
        wait_until(lambda cluster=cluster: f"{cluster}.0" in stopped(node), timeout=120)
        stopped_s, job = since_kill_s(), report(node, cluster)
        way = waiting.pop(cluster)
        print(
            f"CLEARED {way}: listed after {listed_s} s, and seen to be stopped after {stopped_s} s"
        )
        assert (job["memory_trouble"], job["recommended_request_mib"]) == ("node-short", 384)
    node.run("pkill -xf '.*python3 -IS /share/grow-until-kill.*'")
    print(node.run("condor_memwatch incidents"))
    return list(clusters)


@pytest.mark.parametrize("series", SERIES)
def test_a_stock_node(opened, series):
    node = opened(SiteNode(series))
    node.add_containers()
    node.start_unit()
    node.install_package()
    before = node.attempt("condor_memwatch check")
    assert before.returncode == 1 and "a reconfig is due" in before.stdout
    node.reconfigure_for_plugin()
    assert "MEMWATCH OK" in node.run("condor_memwatch check")

    a_late_peak_is_right(node)
    at_fault = jobs_at_their_own_limit_are_not_cleared(node, WAYS)
    victims = victims_are_cleared(node, WAYS)
    incident = node.memwatch("incidents node")["incidents"][-1]
    named = {*incident["victims"], *incident["possible_victims"]}
    assert named == {f"{cluster}.0" for cluster in victims}
    assert incident["culprit"] == "grow-until-kill"
    assert "grow-until" not in node.run("condor_status -any -long; cat /var/log/condor/StartLog")
    assert all(report(node, cluster)["memory_trouble"] != "node-short" for cluster in at_fault)


def test_cgroup_v1(opened):
    node = installed(opened(SiteNode(cgroup_v1=True)))
    jobs_at_their_own_limit_are_not_cleared(node, ["plain"])
    victims_are_cleared(node, ["plain"])

    base = "/sys/fs/cgroup/memory/htcondor"
    node.run(f"echo 600M >{base}/memory.limit_in_bytes; mkdir {base}/other")
    inside = f"echo $$ >{base}/other/cgroup.procs; "
    missing = "import os; [os.access(f'/etc/{n:0200}', 0) for n in range(600_000)]"
    node.run(f'{inside}python3 -c "{missing}"')
    assert int(node.run(f"cat {base}/memory.kmem.usage_in_bytes")) > 200 << 20
    ad = node.memwatch("ad")
    print("FULL OF DENTRIES", ad)
    assert 530 <= ad["DetectedFreeMemory"] <= 600
    wait_until(lambda: (node.live("DetectedFreeMemory") or 9999) <= 600)
    kills = node.live("MemoryOomKills")
    node.attempt(f"{inside}{HOLD} mib=700")
    node.run(f"rmdir {base}/other")
    wait_until(lambda: node.live("MemoryOomKills") == kills + 1)


def test_a_startd_that_is_bound_to_one_of_two_numa_nodes(opened):
    node = opened(SiteNode(ram_mib=3072, numa_nodes=2))
    node.extend_unit("condor.service", "[Service]\nNUMAPolicy=bind\nNUMAMask=1\n")
    installed(node)
    view = node.memwatch("", "submitter")
    assert 1400 <= view["total_mib"] <= 1536 and view["limited_by"].endswith("NUMA nodes 1")
    for numa_node, (least_mib, most_mib) in enumerate([(-100, 100), (500, 700)]):
        before_mib = node.memwatch("ad")["DetectedFreeMemory"]
        node.run(f"numactl --membind={numa_node} fallocate -l 600M /dev/shm/{numa_node}")
        assert least_mib <= before_mib - node.memwatch("ad")["DetectedFreeMemory"] <= most_mib
    assert 590 <= node.memwatch("")["outside_by_kind"]["tmpfs"] <= 620
    node.run("rm /dev/shm/[01]")
    victims_are_cleared(node, ["plain"], prefix="numactl --membind=1 ")


def test_swap_is_part_of_a_jobs_need_and_the_nodes_rows_add_up(opened):
    node = opened(SiteNode())
    node.add_zram()
    installed(node)
    release = "/home/submitter/release"
    cluster = node.submit(run=f"{HOLD} mib=600 until={release}", memory=256)
    wait_until(lambda: node.memwatch("")["jobs_swap_mib"] > 330, timeout=300, interval=3)
    node.run("echo 100 >/proc/sys/vm/nr_hugepages; fallocate -l 900M /dev/shm/data")
    print(node.run("condor_memwatch"))
    view = node.memwatch("")
    kinds = view["outside_by_kind"]
    assert sum(kinds.values()) + view["jobs_mib"] + view["available_mib"] == view["total_mib"]
    assert kinds["huge_pages"] == 200 and 850 <= kinds["tmpfs"] <= 920 and kinds["zram"] > 0
    assert kinds["programs"] < 150 and kinds["kernel"] < 300
    wait_until(lambda: node.memwatch("incidents")["incidents"][-1]["culprit"] == "tmpfs")
    node.run(f"touch {release}; condor_wait /home/submitter/job.log {cluster}")
    wait_until(lambda: node.history("ExitCode", job=cluster), interval=3)
    job = report(node, cluster)
    print("WITH SWAP", job["peak_memory_mib"], job["recommended_request_mib"])
    assert 570 <= job["peak_memory_mib"] <= 640 and job["recommended_request_mib"] == 768
