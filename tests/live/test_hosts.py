"""Who else is on the host, or in the pool: greedy jobs, crowds, other startds and other nodes."""

import time

import pytest

from testbed.pool import stays, wait_until


def test_memory_beyond_a_request_is_gone_on_a_healthy_node_too(pool):
    pool.start()
    pool.submit(run="/share/hold mib=2500 sleep=999", memory=128)
    wait_until(lambda: (pool.slots("RecentRealMemoryUsage", direct=True)[-1][0] or 0) >= 2500)
    pool.set_available(5440)
    wait_until(lambda: pool.live("MemoryHeadroom") == 5440 - 256)
    pool.submit(count=8)
    pool.expect_starts(1 + 5)


def test_a_crowded_node_closes_on_a_fall_that_it_has_had_no_time_to_explain(pool):
    pool.start_crowd()
    for second in range(100):
        pool.set_available(30_000 - 50 * (second % 11), total=65536)
        time.sleep(1)
    pool.set_available(1200, total=65536)
    time.sleep(2)
    pool.submit(count=12)
    pool.expect_starts(50, seconds=30)


@pytest.mark.parametrize(("available", "admitted"), [(3700, 2), (7942, 8)])
def test_two_startds_share_their_host(pool, available, admitted):
    pool.start(available=available, MEMORY=4096)
    pool.add_startd("pilot")
    share = min((available - 256) // 2, 4096) if admitted < 8 else 4096
    wait_until(lambda: pool.slots("MemoryHeadroom") == [[share]] * 2)
    pool.submit(count=8)
    pool.expect_starts(admitted)


def test_processes_that_are_only_named_like_startds_and_hooks_take_no_share(pool):
    pool.start(available=6000)
    pool.run("cp /bin/bash /tmp/condor_startd; cp /bin/sleep /tmp/memwatch")
    fake = "setsid -f /tmp/condor_startd -c '/tmp/memwatch 999; :' &>/dev/null"
    pool.run(f"for n in $(seq 9); do {fake}; done")
    stays(lambda: pool.live("MemoryHeadroom") == 5744)


def test_a_pilot_of_another_user_shares_the_host(pool):
    pool.start(available=3700, MEMORY=4096)
    pool.add_startd("pilot", user="submitter")
    wait_until(lambda: pool.slots("MemoryHeadroom") == [[(3700 - 256) // 2]] * 2)


def test_another_startds_jobs_do_not_make_a_healthy_host_short(pool):
    pool.start(MEMORY=4096, MEMWATCH_ALLOWANCE_MIB=300)
    pool.add_startd("pilot")
    on_pilot = 'requirements = splitSlotName(TARGET.Name)[1] == "pilot@node"'
    pool.submit(on_pilot, run="/share/hold mib=400 sleep=999")
    wait_until(lambda: sum(pool.held_mib()) >= 400)
    pool.set_available(7942 - 400)
    pool.submit(count=8)
    pool.expect_starts(8)


@pytest.mark.core
def test_jobs_that_prefer_a_starved_node_all_run_on_the_other(pool):
    pool.start(available=100, NEGOTIATOR_PRE_JOB_RANK=0)
    pool.add_startd("roomy", available=7942)
    pool.submit('rank = splitSlotName(TARGET.Name)[1] == "node"', run="/bin/sleep 2", count=12)
    wait_until(lambda: len(pool.history("ProcId")) == 12)
    ran = pool.history("splitSlotName(LastRemoteHost)[1]", "JobRunCount")
    assert ran == [["roomy@node", 1]] * 12
    assert [node["status"] for node in pool.memwatch("pool")["nodes"]] == ["starved", "ok"]
