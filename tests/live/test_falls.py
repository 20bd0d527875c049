"""Real processes take real pages at real rates, on a node whose made-up meminfo follows them."""

import time

import pytest

from testbed.pool import wait_until
from testbed.shedding import journal, running

pytestmark = pytest.mark.roomy
GIB, OUTSIDE_MIB = 1024, 250


def start(pool, ram_mib):
    pool.follow_processes(ram_mib, OUTSIDE_MIB)
    pool.start(
        MEMORY=ram_mib,
        NUM_CPUS=128,
        MEMWATCH_SHED="true",
        STARTD_ENVIRONMENT="",
        MODIFY_REQUEST_EXPR_REQUESTMEMORY="RequestMemory",
    )


def fill(pool, count, mib, request_mib):
    before = running(pool)
    cluster = pool.submit(run=f"/share/hold mib={mib} sleep=999", memory=request_mib, count=count)
    wait_until(lambda: sum(held >= mib for held in pool.held_mib()[before:]) == count, timeout=200)
    time.sleep(2)
    return cluster


def leave(pool, available_mib):
    """The rest goes to the outside, in one step and without real pages."""
    now_mib = int(pool.run("awk '/MemAvailable/ {print $2}' /proc/meminfo")) // 1024
    pool.set_outside(OUTSIDE_MIB + now_mib - available_mib)
    time.sleep(4)


def outsider_takes(pool, steps):
    """Returns how long that took."""
    began_s, ended_s = map(float, pool.run(f"/share/hold clock=1 {steps} clock=1 sleep=3").split())
    return ended_s - began_s


def test_a_reconfig_just_after_a_shed_brings_no_pause(pool):
    start(pool, 8 * GIB)
    fill(pool, 6, 150, 256)
    leave(pool, 600)
    hook = pool.hook_pids()
    pool.run("setsid -f /share/hold rate=60 mib=1000 sleep=999 >/dev/null 2>&1")
    wait_until(lambda: pool.events(4), interval=0.1)
    pool.run("sleep 1; condor_reconfig")
    wait_until(lambda: max(pool.held_mib()) >= 1000)
    wait_until(lambda: pool.hook_pids() not in ([], hook))
    assert pool.lowest_mib > 0
    wait_until(lambda: sorted(journal(pool, "shed")) == sorted(pool.events(4)))


def test_a_reconfig_in_a_fall_of_200_mib_a_second(version, roomy_pool):
    start(pool := roomy_pool, 32 * GIB)
    fill(pool, 10, 500, 768)
    leave(pool, 1500)
    pool.run("setsid -f /share/hold rate=200 mib=4000 sleep=999 >/dev/null 2>&1")
    wait_until(lambda: pool.events(4), interval=0.1)
    pool.run("sleep 1; condor_reconfig")
    wait_until(lambda: max(pool.held_mib()) >= 4000)
    print("LOWEST", pool.lowest_mib, "SHED", pool.events(4))
    assert pool.lowest_mib > 0 and len(pool.events(4)) <= 8


def test_jobs_that_load_all_at_once_on_a_healthy_node_stay(version, roomy_pool):
    start(pool := roomy_pool, 10 * GIB)
    pool.submit(run="/share/hold until=/share/go rate=100 mib=580 sleep=999", memory=640, count=16)
    wait_until(lambda: running(pool) == 16)
    (pool.share / "go").touch()
    began_s = time.monotonic()
    wait_until(lambda: sum(pool.held_mib()) >= 16 * 580 or pool.events(4), interval=0.2)
    print(f"LOADED in {time.monotonic() - began_s:.1f} s, to {pool.lowest_mib} MiB")
    time.sleep(5)
    assert running(pool) == 16 and not pool.events(4)


@pytest.mark.parametrize("ram_gib", [16, 64])
def test_an_outside_that_takes_512_mib_every_5_s(version, roomy_pool, ram_gib):
    start(pool := roomy_pool, ram_gib * GIB)
    fill(pool, 6, 800, 1024)
    leave(pool, 2300)
    outsider_takes(pool, " ".join(f"mib={512 * n} sleep=5" for n in range(1, 10)))
    print("LOWEST", pool.lowest_mib, "SHED", pool.events(4))
    assert pool.lowest_mib > 0 and len(pool.events(4)) <= 5


def test_a_fast_fall_takes_large_jobs_and_leaves_the_small(version, roomy_pool):
    start(pool := roomy_pool, 64 * GIB)
    large = fill(pool, 2, 2000, 2048)
    fill(pool, 80, 18, 16)
    leave(pool, 4400)
    took_s = outsider_takes(pool, "rate=2048 huge=4500")
    print(f"FELL at {4500 / took_s:.0f} MiB/s, to {pool.lowest_mib} MiB; SHED", pool.events(4))
    assert pool.lowest_mib > 0 and {job.split(".")[0] for job in pool.events(4)} == {str(large)}


def test_many_small_jobs_go_at_once(version, roomy_pool):
    start(pool := roomy_pool, 256 * GIB)
    fill(pool, 100, 50, 128)
    leave(pool, int(0.02 * 256 * GIB) - 3000)
    wait_until(lambda: len(journal(pool, "shed")) >= 50)
    time.sleep(5)
    times = pool.run("grep '\"shed\"' /var/log/condor/MemwatchJournal | grep -o '\"time\":[0-9.]*'")
    times_s = [float(line.split(":")[1]) for line in times.split()]
    print(f"ENDED {len(times_s)} jobs within {max(times_s) - min(times_s):.1f} s")
    assert len(pool.events(4)) == len(times_s) <= 60
