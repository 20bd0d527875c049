"""Shedding: what it saves beside earlyoom and the kernel alone, how fast, and at what cost."""

import concurrent.futures
import datetime
import re
import statistics
import subprocess
import time

from testbed import roots
from testbed.pool import HOOK_PATTERN, Guest, Pool, wait_until
from testbed.shortage import AS_SHIPPED, owner_takes_memory

from . import cpu_s, row

RATES = {
    **{f"{rate} MiB/s": f"rate={rate} mib=1100" for rate in (25, 50, 100)},
    "flat out": "mib=1100",
    "flat out, in huge pages": "huge=1100",
}


def rates():
    with concurrent.futures.ThreadPoolExecutor(2) as threads:  # a core for each guest
        list(threads.map(_at_rate, RATES))


def _at_rate(rate):
    with Guest() as guest:
        fetch = "apt-get -qq download earlyoom && dpkg-deb -x earlyoom_*.deb earlyoom"
        subprocess.run(fetch, shell=True, cwd=guest.share, check=True, capture_output=True)
        guest.start(plugin=False, **AS_SHIPPED)
        _race(guest, "the kernel alone", rate)

        guest.run("cp /share/earlyoom/usr/bin/earlyoom /tmp; setsid -f /tmp/earlyoom &>/dev/null")
        _race(guest, "earlyoom", rate)
        guest.run("kill $(pgrep -x earlyoom)")

        guest.install()
        guest.reconfigure(MEMWATCH_SHED="true")
        wait_until(lambda: guest.live("MemoryHeadroom"), interval=3)
        _race(guest, "shedding", rate)


def _race(guest, contender, rate):
    outcome = owner_takes_memory(guest, RATES[rate])
    owner = "killed" if outcome.owner_s is None else f"{outcome.owner_s:.1f} s"
    result = (
        f"{outcome.kills} kills, {4 - outcome.finished} jobs lost, {outcome.restarts} rerun, "
        f"{_cut_short_s(guest, outcome.cluster):.0f} s of work to redo; the owner took {owner}"
    )
    row(f"{rate}, {contender}", result, "no job lost where earlyoom prevents a kill")
    guest.attempt("condor_rm -all", "submitter")


def _cut_short_s(guest, cluster):
    """How long the runs had lasted that did not end well."""
    pattern = rf"(?m)^(\d+) \(0*{cluster}\.(\d+)\.0+\) (\S+ \S+).*\n(.*)"
    began, total_s = {}, 0
    for code, job, stamp, detail in re.findall(pattern, guest.run("cat /home/submitter/job.log")):
        at = datetime.datetime.fromisoformat(stamp).timestamp()
        if code == "001":
            began[job] = at
        elif code in ("004", "005", "007", "012") and job in began:
            total_s += (at - began.pop(job)) * ("return value 0" not in detail)
    return total_s


def orders():
    for version in roots.SUITES:
        with Pool(version) as pool:
            pool.start(
                MEMWATCH_SHED="true",
                MEMWATCH_OOM_HOLD_S=0,
                MEMWATCH_REOPEN_S=0,
                MEMWATCH_DEBUG="true",
            )
            pool.submit(run="/share/hold mib=200 sleep=999", memory=256)
            delays = [_order_to_death_s(pool) for _ in range(10)]
        result = f"median {statistics.median(delays):.2f} s, worst of 10 {max(delays):.2f} s"
        row(f"from the decision to the job's death, HTCondor {version}", result, "1 s")


def _order_to_death_s(pool):
    pool.set_available(7942)
    pid = wait_until(lambda: pool.attempt("pgrep -x hold").stdout.strip(), timeout=200)
    pool.set_available(100)
    died_at = float(pool.run(f"while [ -e /proc/{pid} ]; do sleep 0.01; done; date +%s.%N"))
    stamp = pool.run("grep ' ordered: ' /var/log/condor/MemwatchLog | tail -1 | cut -d' ' -f1,2")
    return died_at - float(pool.run(f"date -d '{stamp}' +%s.%N"))


def watch():
    """Two healthy nodes side by side, each with eight jobs and the real meminfo."""
    for version in roots.SUITES:
        with Pool(version) as off, Pool(version) as on:
            for pool, setting in ((off, "false"), (on, "true")):
                pool.run("umount /proc/meminfo")
                pool.start(  # each is outside use to the other, and that must not make it short
                    MEMORY="",
                    STARTD_ENVIRONMENT="",
                    MEMWATCH_ALLOWANCE_MIB=4096,
                    MEMWATCH_SHED=setting,
                )
                pool.submit(run="/share/hold mib=20 sleep=999", memory=128, count=8)
            time.sleep(45)
            watched = [(p, name) for name in (HOOK_PATTERN, "^condor_startd") for p in (on, off)]
            before = [cpu_s(*each) for each in watched]
            time.sleep(120)
            shares = [(cpu_s(*each) - then) / 120 for each, then in zip(watched, before)]
            lines = on.run("wc -l </var/log/condor/MemwatchJournal")
        result = "hook {:.3%} against {:.3%}, startd {:.3%} against {:.3%}".format(*shares)
        measure = f"CPU with shedding on and off, HTCondor {version}"
        row(measure, f"{result}; {lines} lines in the journal", "the same")
