"""What the hook costs a node, and how fast it acts."""

import contextlib
import os
import random
import shlex
import statistics
import tempfile
import time

import psutil

from agent.on_tree import hook_on
from condor_memwatch.agent.errands import in_thread
from condor_memwatch.linux.kernel import Kernel
from testbed import roots
from testbed.pool import HOOK_PATTERN, Pool, wait_until

from . import cpu_s, row


def _time_closing(pool, measure, before_mib, after_mib, total=8192, times=30):
    def is_open():
        ask = """-constraint 'SlotType == "Partitionable"' -af MemoryHeadroom"""
        return pool.run(f"condor_status -direct {shlex.quote(address)} {ask}") != "0"

    address, delays = pool.run("head -1 $(condor_config_val STARTD_ADDRESS_FILE)"), []
    for _ in range(times):
        pool.set_available(before_mib, total=total)
        wait_until(is_open, interval=0.1)
        time.sleep(1 + random.random())
        began = time.monotonic()
        pool.set_available(after_mib, total=total)
        wait_until(lambda: not is_open(), interval=0)
        delays.append(time.monotonic() - began)
    result = f"median {statistics.median(delays):.2f} s, worst of {times} {max(delays):.2f} s"
    row(measure, result, "1 s")


def reaction():
    with Pool("25") as pool:
        _time_closing(pool.start(MEMWATCH_REOPEN_S=0), "from shortage to a closed gate", 7942, 100)


def crowded():
    """The node is short and not starved, so the verdict rests on what its jobs hold."""
    with Pool("25") as pool:
        pool.start_crowd(MEMWATCH_REOPEN_S=0)
        _time_closing(pool, "the same, among 4,000 processes", 30_000, 1200, total=65536, times=6)


def _watch(pool, measure, goal, seconds):
    before = cpu_s(pool, HOOK_PATTERN)
    time.sleep(seconds)
    share = (cpu_s(pool, HOOK_PATTERN) - before) / seconds
    resident_mib = int(pool.run(f"ps -o rss= -p {pool.hook_pids()[0]}")) / 1024
    row(measure, f"{share:.3%} of a core, {resident_mib:.1f} MiB resident", goal)


def _with_real_meminfo(pool, **macros):
    pool.run("umount /proc/meminfo")
    return pool.start(MEMORY="", STARTD_ENVIRONMENT="", NEGOTIATOR_INTERVAL=60, **macros)


def idle():
    for version in roots.SUITES:
        with Pool(version) as pool:
            _with_real_meminfo(pool)
            time.sleep(5)
            _watch(pool, f"the hook on an idle node, HTCondor {version}", "0.1%", 90)


def busy():
    with Pool("25") as pool:
        _with_real_meminfo(pool, NUM_CPUS=256, MODIFY_REQUEST_EXPR_REQUESTMEMORY="RequestMemory")
        pool.write("/share/six", "#!/bin/sh\nfor n in 1 2 3 4 5; do sleep 9999 & done; wait\n")
        pool.run("chmod 755 /share/six")
        pool.submit(run="/share/six", memory=32, count=256)
        wait_until(lambda: pool.started() == 256, timeout=400, interval=5)
        time.sleep(30)
        processes = pool.run("ps -e --no-headers | wc -l")
        assert int(processes) >= 2000
        _watch(pool, f"the hook with 256 jobs among {processes} processes", "0.5%", 180)
        assert pool.slots("RealMemoryUsage", direct=True).count([None]) == 1


def leak():
    resident = []
    with (
        tempfile.TemporaryDirectory() as folder,
        open(os.devnull, "w") as sink,
        contextlib.redirect_stdout(sink),
    ):
        hook, clock = hook_on(Kernel(), folder, startd_pid=os.getppid(), spawn=in_thread)
        for turn in range(200_000):
            clock.now_s = turn * 0.8
            hook.step()
            if turn in (9_999, 199_999):
                resident.append(psutil.Process().memory_info().rss)
    result = f"{(resident[1] - resident[0]) / 1024:+.0f} KiB"
    row("growth from the 10,000th sample to the 200,000th", result, "flat")
