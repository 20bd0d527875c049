"""`why` and `pool`, as an ordinary user runs them."""

import json
import shlex
import time

from condor_memwatch import __version__
from testbed import roots
from testbed.pool import IDLE, PYTHON, wait_until


def why(pool, job):
    return pool.memwatch(f"why {job}", "submitter")


def cause(pool, job):
    [node] = why(pool, job)["nodes"]
    return node["cause"]


def test_causes_on_a_node_that_is_short_of_memory(pool):
    pool.start(available=900, START="TARGET.Banned =!= true")
    answer = why(pool, pool.submit(memory=1500))
    assert [node["cause"] for node in answer["nodes"]] == ["real-memory"]
    assert "900 MiB available; 7292 MiB is held outside" in answer["nodes"][0]["detail"]
    for expected, *lines in (
        ("real-memory", "requirements = DetectedFreeMemory > 2000"),
        ("start-policy", "+Banned = true"),
        ("job-requirements", 'requirements = DetectedFreeMemory > 2000 && OpSys == "BeOS"'),
    ):
        cluster = pool.submit(*lines, memory=128)
        assert cause(pool, cluster) == expected
    assert why(pool, cluster)["nodes"][0]["detail"] == 'not true here: OpSys == "BeOS"'
    for line, expected in (
        ("request_memory = 9000", "slot-memory"),
        ("request_cpus = 9", "cpus"),
        ("requirements = DetectedFreeMemory > 99000000", "real-memory"),
    ):
        answer = why(pool, pool.submit(line))
        assert answer["nodes"][0]["cause"] == expected and "too big for any" in answer["summary"]
    assert why(pool, pool.submit("hold = true"))["status"] == "held"

    report = pool.memwatch("pool", "submitter")
    assert [(node["node"], node["status"]) for node in report["nodes"]] == [("node", "short")]
    assert report["cores_idle_for_memory"] == 8
    pool.set_available(100)
    wait_until(lambda: pool.memwatch("pool")["nodes"][0]["status"] == "starved")
    assert "less than the 256 MiB reserve" in why(pool, 1)["nodes"][0]["detail"]


def test_causes_on_a_healthy_node(pool):
    pool.start()
    running = pool.submit("request_cpus = 6", memory=7000)
    pool.wait_for_busy_slots(1)
    wait_until(lambda: pool.advertised("Cpus") == 2)
    assert why(pool, running)["status"] == "running"
    assert cause(pool, pool.submit(memory=2000)) == "slot-memory"
    assert cause(pool, pool.submit("request_cpus = 3", memory=128)) == "cpus"
    pool.stop_matching()
    assert cause(pool, pool.submit(memory=128)) == "fits"
    assert len(pool.memwatch("pool -constraint 'RemoteUser =!= undefined'")["nodes"]) == 1
    assert pool.memwatch("pool -pool 127.0.0.1 -constraint 'Cpus > 99'")["nodes"] == []
    assert why(pool, f"{running}.0 -pool 127.0.0.1 -name node")["status"] == "running"


def test_nodes_that_share_a_policy_each_get_their_own_cause(pool):
    pool.start().stop_matching()
    pool.submit("requirements = DetectedFreeMemory > 7875")
    pool.add_nodes([f"node{n}" for n in range(1, 30)])
    short = {"node10", "node20", "node25", "node26", "node27", "node28", "node29"}
    # With HTCondor's own bindings too.
    pool.run("mkdir /opt/alone && cp -r /opt/memwatch/lib/*/*/condor_memwatch /opt/alone")
    for command in ("condor_memwatch", "PYTHONPATH=/opt/alone python3 -m condor_memwatch"):
        found = json.loads(pool.run(f"{command} why 1 --json", "submitter"))["nodes"]
        assert [node["cause"] for node in found] == ["fits"] * 23 + ["real-memory"] * 7
        assert {node["node"] for node in found[23:]} == short
        gated = [node["node"] for node in found if "headroom" in node["detail"]]
        assert gated == ["node10", "node20"]


def start_with_a_small_slot_and_a_taken_one(pool):
    pool.start(
        SLOT_TYPE_1="cpus=1, memory=512",
        SLOT_TYPE_2="cpus=1, memory=4096",
        NUM_SLOTS_TYPE_1=1,
        NUM_SLOTS_TYPE_2=1,
        SLOT_TYPE_1_PARTITIONABLE=False,
        SLOT_TYPE_2_PARTITIONABLE=False,
    )
    cluster = pool.submit(memory=2000, count=2)
    wait_until(lambda: pool.slots("Activity") == [["Idle"], ["Busy"]])
    pool.stop_matching()
    return cluster


def test_a_taken_static_slot_counts_where_the_first_would_never_do(pool):
    cluster = start_with_a_small_slot_and_a_taken_one(pool)
    [node] = why(pool, cluster)["nodes"]
    assert (node["cause"], node["too_big"]) == ("cpus", False)
    assert [node["status"] for node in pool.memwatch("pool")["nodes"]] == ["ok"]


def test_names_and_constraints_reach_the_collector_as_they_are(pool):
    cluster = start_with_a_small_slot_and_a_taken_one(pool)
    names = ["größe", 'a" || true || "', "b\\", 'c\\"', "d\\t", "pilot@e", "node7"]
    pool.add_nodes(names)
    found = {node["node"]: node["cause"] for node in why(pool, cluster)["nodes"]}
    assert found == dict.fromkeys(["node", *names], "cpus")
    for constraint, name in (
        (r'regexp("@node\d$", Name)', "node7"),
        ('Name == "slot2@größe"', "größe"),
        ('SlotID == 1 &&\n regexp("pilot", Name)', "pilot@e"),
    ):
        option = f"-constraint {shlex.quote(constraint)}"
        assert pool.run(f"condor_status {option} -af Name").endswith(name)
        assert [node["node"] for node in pool.memwatch(f"pool {option}")["nodes"]] == [name]
    assert "knows no schedd" in pool.attempt("condor_memwatch why 1 -name 'x\\'").stderr


def test_owner_state_and_draining(pool):
    pool.start("use POLICY : Desktop\nStartIdleTime = 2000000000")
    wait_until(lambda: pool.advertised("State") == "Owner")
    assert cause(pool, pool.submit()) == "owner"
    pool.run("condor_drain slot1@node")
    wait_until(lambda: pool.advertised("State") == "Drained")
    assert cause(pool, 1) == "draining"


def test_a_stale_node_and_one_without_the_plugin(pool):
    pool.start(MEMWATCH_STALE_S=6, UPDATE_INTERVAL=3)
    pool.run(f"kill -STOP {pool.hook_pids()[0]}")
    wait_until(lambda: pool.memwatch("pool")["nodes"][0]["status"] == "stale")
    assert cause(pool, pool.submit("requirements = DetectedFreeMemory > 2000")) == "stale"
    pool.run("condor_memwatch uninstall; condor_reconfig")
    wait_until(lambda: pool.memwatch("pool")["nodes"][0]["status"] == "no-plugin")
    assert "the node has no plugin" in why(pool, 1)["nodes"][0]["detail"]


def test_cache_is_not_blamed(pool):
    pool.set_available(7250, total=7500, cached=3072)
    pool.start(MEMORY=7500, RESERVED_MEMORY=2000)
    pool.submit(memory=1500, count=4)
    pool.expect_starts(3, seconds=5)
    pool.wait_for_busy_slots(3)
    wait_until(lambda: pool.advertised("Cpus") == 5)
    shown = pool.run("condor_memwatch why 1", "submitter")
    assert "Page cache is not the cause" in shown and "slot-memory: 1 node" in shown


def test_failures_are_one_line_and_in_time(pool):
    def fails_with(arguments, message):
        began = time.monotonic()
        done = pool.attempt(f"condor_memwatch {arguments} --timeout 5", "submitter")
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
        assert message in done.stderr and time.monotonic() - began < 30

    pool.start()
    for command in ("why", "job"):
        fails_with(f"{command} 77.0", "job 77.0 is in neither the queue nor the history")
        fails_with(f"""{command} 1.0 -name 'x" || true || "'""", "knows no schedd")
    fails_with("pool -constraint 'Memory >'", "not a ClassAd expression")
    fails_with("pool -pool 127.0.0.1:1", "cannot ask the collector")
    pool.run("pkill -STOP -x condor_schedd; pkill -STOP condor_collecto")
    fails_with("job 1.0", "the schedd gave no answer in 5 s")
    fails_with("why 1.0", "the schedd gave no answer in 5 s")
    fails_with("pool", "gave no answer in 5 s")
    pool.run("pkill -CONT condor_")


def test_the_example_in_the_api_manual(pool):
    pool.start(available=3700)
    pool.submit(run="/share/hold mib=30 sleep=999", count=4)
    wait_until(lambda: pool.slots("RealMemoryUsage >= 30", direct=True).count([True]) == 3)
    pool.wait_for_busy_slots(3)
    wait_until(lambda: pool.advertised("Cpus") == 5)
    page = (roots.CHECKOUT / "docs/api.md").read_text()
    pool.write("/tmp/example.py", page.split("```python\n")[1].split("```")[0])
    lines = pool.run(f"{PYTHON} /tmp/example.py", "submitter").split("\n")
    [waiting] = pool.jobs(IDLE)
    assert lines[:3] == ["3700 True", "node short", f"{waiting} real-memory"]
    peaks = dict(line.split() for line in lines[3:])
    assert list(peaks) == ["1.0", "1.1", "1.2", "1.3"]
    assert peaks.pop(waiting) == "None"
    assert all(30 <= int(peak) < 40 for peak in peaks.values())

    pool.run("pkill -STOP -x condor_schedd")
    lines = pool.run(f"{PYTHON} /tmp/example.py", "submitter").split("\n")
    assert "the schedd gave no answer in 10 s" in lines[-1]
    pool.run("pkill -CONT -x condor_schedd")


def test_only_what_the_gate_withholds_is_called_idle_for_memory(pool):
    def idle():
        report = pool.memwatch("pool", "submitter")
        return report["cores_idle_for_memory"], report["gpus_idle_for_memory"]

    def headline():
        return pool.run("condor_memwatch", "submitter").split("\n")[0]

    site = "MACHINE_RESOURCE_GPUs = 2\nIsOpen = true\nSTARTD_ATTRS = $(STARTD_ATTRS) IsOpen"
    pool.start(site, available=100, START="IsOpen && TARGET.Wanted is true", UPDATE_INTERVAL=3)
    cluster = pool.submit("+Wanted = true")
    assert idle() == (8, 2) and "not taking jobs: 100 MiB available" in headline()
    assert "less" not in why(pool, cluster)["nodes"][0]["next_step"]
    pool.stop_matching()
    pool.set_available(300)
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 44)
    assert "not taking jobs: no job fits in the 44 MiB" in headline()
    assert "less" not in why(pool, cluster)["nodes"][0]["next_step"]
    pool.set_available(900)
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 644)
    assert "  taking jobs: room for 644 MiB" in headline()
    assert "ask for less" in why(pool, cluster)["nodes"][0]["next_step"]

    pool.reconfigure(IsOpen="false")
    wait_until(lambda: idle() == (0, 0))
    assert "not taking jobs: the site's own START is false" in headline()
    assert "START is false" in pool.run("condor_memwatch pool node", "submitter")
    pool.reconfigure(MEMWATCH_PUBLISH_ONLY="true")
    wait_until(lambda: pool.advertised("MemwatchMode") == "publish-only")
    assert idle() == (0, 0) and pool.memwatch("pool")["statuses"] == {"short": 1}
    pool.configure("START = true", name="zzz-late")
    pool.reconfigure(MEMWATCH_PUBLISH_ONLY="false")
    wait_until(lambda: idle() != (0, 0))
    pool.reconfigure("SYSTEM_STARTD_ATTRS = MemoryHeadroom", name="zzz-late")
    wait_until(lambda: pool.advertised("MemwatchProblem"))
    wait_until(lambda: idle() == (0, 0))
    assert pool.memwatch("pool")["statuses"] == {"short": 1}


def test_never_is_not_said_of_a_job_that_may_flock(pool):
    pool.start()
    cluster = pool.submit(memory=9000)
    assert "never" in why(pool, cluster)["summary"]
    flocking = pool.submit('+FlockTo = "127.0.0.1:1"', memory=9000)
    assert "never" not in pool.run(f"condor_memwatch why {flocking}", "submitter")
    pool.reconfigure(**{"SCHEDD.FLOCK_TO": "127.0.0.1:1"})
    wait_until(lambda: "may flock" in why(pool, f"{cluster} -name node")["summary"])
    assert "never" not in pool.run(f"condor_memwatch why {cluster}", "submitter")


def test_a_large_pool_and_one_of_its_nodes(pool):
    pool.start(MEMWATCH_SHED="true").submit(run="/share/hold mib=20 sleep=999")
    pool.wait_for_busy_slots(1)
    pool.stop_matching()
    pool.add_nodes([f"node{n}" for n in range(1, 100)])
    shown = pool.run("condor_memwatch pool", "submitter")
    assert shown.count(" short ") == 9 and " ok " not in shown and "Not listed: 91 nodes" in shown
    assert "Modes: shed on 100." in shown and f"Versions: {__version__} on 100." in shown
    assert pool.run("condor_memwatch pool -all", "submitter").count(" ok ") == 91
    [node] = pool.memwatch("pool node10", "submitter")["nodes"]
    assert (node["node"], node["status"]) == ("node10", "short")
    assert [(s["name"], s["job"]) for s in node["slots"]] == [("slot1", None), ("slot1_1", "1.0")]
