"""Each block of docs/recipes.md, and beside it what HTCondor does without."""

import re

from testbed import roots
from testbed.pool import IDLE, RUNNING, stays, wait_until


def recipe(heading):
    page = (roots.CHECKOUT / "docs/recipes.md").read_text()
    return page.split(f"\n## {heading}\n")[1].split("```\n")[1]


def test_the_negotiator_prefers_roomy_nodes(pool):
    def node_of_next_job():
        cluster = pool.submit(memory=128)
        return wait_until(lambda: pool.queue("RemoteHost", job=cluster)[0][0]).split("@", 1)[1]

    pool.start(available=3000, NUM_CPUS=7)
    pool.add_startd("roomy", available=7900, NUM_CPUS=8)
    assert node_of_next_job() == "node"
    pool.reconfigure(recipe("Prefer roomy nodes"))
    cycles = pool.cycles()
    wait_until(lambda: pool.cycles() > cycles + 1)
    assert [node_of_next_job(), node_of_next_job()] == ["roomy@node"] * 2


def test_defrag_does_not_count_a_starved_node_as_whole(pool):
    def log():
        return pool.attempt("cat /var/log/condor/DefragLog").stdout

    def whole():
        return [int(number) for number in re.findall(r"and (\d+) whole machines", log())]

    def drained():
        return set(re.findall(r"Initiating graceful draining of (\S+?)\.?\n", log()))

    pool.start(available=100, MAXJOBRETIREMENTTIME=999)
    pool.add_startd("busy", available=7900)
    pool.submit()
    wait_until(lambda: [7] in pool.slots("Cpus"))
    defrag = "DAEMON_LIST = $(DAEMON_LIST) DEFRAG\nDEFRAG_INTERVAL = 3\n"
    defrag += "DEFRAG_MAX_WHOLE_MACHINES = 1\nDEFRAG_DRAINING_MACHINES_PER_HOUR = 3600\n"
    pool.reconfigure(defrag)
    wait_until(lambda: len(whole()) >= 3)
    assert (whole()[-1], drained()) == (1, set())

    pool.reconfigure(defrag + recipe("Do not count a starved node as whole"))
    pool.run("pkill -HUP condor_defrag")
    wait_until(drained)
    stays(lambda: (whole()[-1], drained()) == (0, {"slot1@busy@node"}))
    pool.set_available(7900)
    wait_until(lambda: whole()[-1] == 1)


def test_a_desktop_sheds_a_suspended_job_for_its_owner(pool):
    # The test says when the owner is there, in place of the keyboard and the load.
    owner = "StartIdleTime = -2\nCPUIdle = true\nSUSPEND = false\nWANT_SUSPEND = true\n"
    config = recipe("A desktop pool, with shedding") + owner
    pool.start(config, available=6000, POLLING_INTERVAL=2)
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 6000 - 819)
    pool.submit(run="/share/hold mib=500 sleep=999")
    wait_until(lambda: [True] in pool.slots("RecentRealMemoryUsage >= 500", direct=True))
    pool.reconfigure("StartIdleTime = 2000000000\nSUSPEND = true\nCONTINUE = false")
    wait_until(lambda: ["Suspended"] in pool.slots("Activity", direct=True))
    wait_until(lambda: "owner is using it" in pool.run("condor_memwatch"))

    pool.set_available(400)
    wait_until(lambda: pool.queue("JobStatus") == [[IDLE]])
    wait_until(lambda: pool.memwatch("pool")["nodes"][0]["status"] == "starved")
    assert pool.memwatch("pool")["cores_idle_for_memory"] == 0 and not pool.events(12)
    assert pool.memwatch("incidents")["incidents"][-1]["shed"] == ["1.0"]


def test_a_site_that_overcommits(pool):
    ram = int(pool.run("condor_config_val DETECTED_MEMORY"))
    pool.set_available(ram - 250, total=ram)
    pool.start(recipe("A site that overcommits"), NUM_CPUS=16, MEMORY=ram)
    pool.submit(memory=ram // 8 - 128, count=12)
    pool.expect_starts(8)
    wait_until(lambda: pool.started() == 12, timeout=200)
    assert pool.memwatch("check")["status"] == "OK"


def test_without_lending_the_sites_ratio_is_kept(pool):
    ram = int(pool.run("condor_config_val DETECTED_MEMORY"))
    pool.set_available(ram - 250, total=ram)
    ratio = {"MEMORY": "$(DETECTED_MEMORY) * 3 / 2", "MEMWATCH_RESERVE_MIB": "2%"}
    pool.start(NUM_CPUS=16, MEMWATCH_SHED="true", **ratio)
    request = ram // 8 - 128
    pool.submit(memory=request, count=16)
    pool.expect_starts(12)

    pool.run("condor_rm -all", "submitter")
    pool.set_available(ram // 2, total=ram)
    usable = (ram // 2 - ram // 50) * 3 // 2
    wait_until(lambda: abs(pool.advertised("MemoryHeadroom") - usable) <= 2)
    pool.submit(memory=usable * 2 // 9, count=16)
    pool.expect_starts(12 + 4)

    pool.run("condor_rm -all", "submitter")
    wait_until(lambda: not pool.queue("ProcId"))
    held_mib = ram // 100 + 128
    cluster = pool.submit(run=f"/share/hold mib={held_mib} sleep=999", memory=request)
    wait_until(lambda: [True] in pool.slots(f"RecentRealMemoryUsage >= {held_mib}", direct=True))
    assert pool.queue("JobStatus") == [[RUNNING]]
    pool.set_available(ram // 100 - 8, total=ram)
    wait_until(lambda: pool.queue("JobStatus") == [[IDLE]])
    assert pool.memwatch("incidents")["incidents"][-1]["shed"] == [f"{cluster}.0"]
