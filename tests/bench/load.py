"""What the plugin costs a pool, beside a stock pool in the same run."""

import concurrent.futures
import contextlib
import re
import time

from testbed import roots
from testbed.pool import HOOK_PATTERN, Guest, Pool, wait_until

from . import cpu_s, row

# Bytes are counted on the collector's own port. The startd is left as it ships.
PLAIN = {"USE_SHARED_PORT": "false", "STARTD_ENVIRONMENT": "", "ENABLE_URL_TRANSFERS": "true"}
STARTD = "^condor_startd"


def _growth(counters, pools, seconds):
    """For each pool, how much each of `counters(pool)` grows over the next seconds."""
    before = [counters(pool) for pool in pools]
    time.sleep(seconds)
    return [
        [now - then for now, then in zip(counters(pool), earlier)]
        for pool, earlier in zip(pools, before)
    ]


def _job_counters(pool):
    startd_s, with_starters_s = (cpu_s(pool, STARTD, children) for children in (False, True))
    hook_s = cpu_s(pool, HOOK_PATTERN, children=False) if pool.hook_pids() else 0
    return len(pool.events(5)), startd_s, with_starters_s - startd_s, hook_s


def throughput():
    for version in roots.SUITES:
        for job in ("/bin/sleep 2", "/bin/true"):
            with Pool(version) as stock, Pool(version) as ours:
                pools = [stock.start(plugin=False, **PLAIN), ours.start(**PLAIN)]
                for pool in pools:
                    pool.submit(run=job, memory=128, count=5000)
                time.sleep(15)
                (stock_jobs, *stock_s), (our_jobs, *our_s) = _growth(_job_counters, pools, 90)
            costs = ", ".join(
                f"{name} {1000 * our / our_jobs:.1f} against {1000 * theirs / stock_jobs:.1f}"
                for name, our, theirs in zip(("startd", "starter", "hook"), our_s, stock_s)
            )
            result = (
                f"{our_jobs / stock_jobs:.1%} ({our_jobs} against {stock_jobs}); "
                f"ms of CPU for each: {costs}"
            )
            row(f"`{job[5:]}` jobs finished in 90 s, HTCondor {version}", result, "98%")


def _counters(pool):
    sockets = pool.run("ss -Htinp state established dport = :9618")
    sent = sum(map(int, re.findall(r'"condor_startd".*\n.*bytes_sent:(\d+)', sockets)))
    cycles = int(pool.run("grep -c 'Finished Negotiation' /var/log/condor/NegotiatorLog"))
    return sent, cpu_s(pool, "^condor_negotiator"), cycles, cpu_s(pool, STARTD)


def _bytes_and_jobs(pool):
    return _counters(pool)[0], len(pool.events(5))


def _loaded(pool, slots, plugin):
    """Static slots, the ledger's hardest case: four run jobs, and 20 kinds of job stay idle."""
    config = "use FEATURE : StaticSlots\nMAX_NEGOTIATOR_LOG = 0"
    pool.start(plugin=plugin, NUM_CPUS=slots, NEGOTIATOR_INTERVAL=10, config=config, **PLAIN)
    pool.submit(run="/share/hold mib=20 sleep=9999", memory=32, count=4)
    pool.submit("requirements = TARGET.Mips == -1 - $(Process)", memory=32, count=20)
    wait_until(lambda: pool.started() == 4)
    return pool


def collector():
    with concurrent.futures.ThreadPoolExecutor() as threads:  # they mostly wait
        list(threads.map(_collector, roots.SUITES))


def _collector(version):
    with contextlib.ExitStack() as stack:
        pools = {
            (slots, plugin): _loaded(stack.enter_context(Pool(version)), slots, plugin)
            for slots in (8, 64, 256)
            for plugin in (False, True)
        }
        time.sleep(160)  # until the jobs are no longer young
        spent = dict(zip(pools, _growth(_counters, pools.values(), 300)))  # one UPDATE_INTERVAL
    for slots in (8, 64, 256):
        (
            (stock_bytes, stock_s, stock_n, stock_startd_s),
            (our_bytes, our_s, our_n, our_startd_s),
        ) = (spent[slots, plugin] for plugin in (False, True))
        result = (
            f"bytes {our_bytes / stock_bytes:.2f}x ({our_bytes} against {stock_bytes}), "
            f"negotiator CPU {our_s / our_n / (stock_s / stock_n):.2f}x; "
            f"startd CPU {our_startd_s / 300:.2%} of a core, stock {stock_startd_s / 300:.2%}"
        )
        row(
            f"collector load at {slots} slots, HTCondor {version}",
            result,
            "1.25x the bytes, 1.2x the CPU",
        )


def brief():
    cases = [(v, slots) for v in (*roots.SUITES, *roots.long_term_series()) for slots in (8, 32)]
    with concurrent.futures.ThreadPoolExecutor(len(cases)) as threads:
        list(threads.map(lambda case: _brief(*case), cases))


def brief_in_guests():
    """A guest has cgroup v2, so there ImageSize holds each job's peak."""
    for version in ("24.0", "25.0"):
        _brief(version, 8, lambda version: Guest(4096, version), MEMORY="")


def _brief(version, slots, node=Pool, **macros):
    """Jobs of about a minute, which take more memory half-way."""
    job = "/share/hold sleep=$RANDOM_INTEGER(25,35) mib=40 sleep=30"

    def load(pool, plugin):
        pool.start(plugin=plugin, NUM_CPUS=slots, **PLAIN, **macros)
        pool.submit(run=job, memory=128, count=10 * slots)

    with node(version) as stock, node(version) as ours:
        with concurrent.futures.ThreadPoolExecutor() as threads:  # A guest takes minutes to start.
            list(threads.map(load, (stock, ours), (False, True)))
        time.sleep(120)
        spent = _growth(_bytes_and_jobs, (stock, ours), 300)  # one UPDATE_INTERVAL
    stock_bytes, our_bytes = (sent / jobs for sent, jobs in spent)
    result = f"{our_bytes / stock_bytes:.2f}x ({our_bytes:.0f} against {stock_bytes:.0f} a job)"
    goal = "a push for each peak" if node is Pool else "1.5x"
    row(f"collector bytes, one-minute jobs on {slots} slots, HTCondor {version}", result, goal)


def lent():
    sizes = [(256, 1 << 20), (16, 8 << 10)]
    cases = zip(roots.SUITES, (sizes, sizes[::-1]))  # Two large pairs would not fit side by side.
    with concurrent.futures.ThreadPoolExecutor() as threads:
        list(threads.map(lambda case: [_lent(case[0], *size) for size in case[1]], cases))


def _lent(version, jobs, ram_mib):
    """The jobs request twice the RAM. The stock pool runs as many, by overcommit."""
    node = {"NUM_CPUS": jobs + 8, "NEGOTIATOR_INTERVAL": 10, **PLAIN}
    with Pool(version) as stock, Pool(version) as ours:
        for pool, memory_mib in ((stock, 2 * ram_mib), (ours, ram_mib)):
            node["MEMORY"] = memory_mib
            pool.set_available(ram_mib - 250, total=ram_mib)
            pool.start("MAX_NEGOTIATOR_LOG = 0", plugin=pool is ours, flags="--lend", **node)
            pool.submit(run="/bin/sleep 9999", memory=2 * ram_mib // jobs, count=jobs)
        wait_until(lambda: stock.started() == ours.started() == jobs, timeout=900, interval=5)
        time.sleep(160)  # until the jobs are no longer young
        spent = _growth(_counters, (stock, ours), 300)  # one UPDATE_INTERVAL
        borrowers = ours.live("MemwatchBorrowers")
    (stock_bytes, *_, stock_s), (our_bytes, *_, our_s) = spent
    result = (
        f"bytes {our_bytes / stock_bytes:.2f}x ({our_bytes} against {stock_bytes}); "
        f"startd CPU {our_s / 300:.2%} of a core, stock {stock_s / 300:.2%}"
    )
    row(f"{jobs} jobs, {borrowers} borrowers, HTCondor {version}", result, "1.25x the bytes")


def lent_brief():
    versions = [*roots.SUITES, *({"24.0"} & set(roots.long_term_series()))]
    cases = [(version, spread_s) for version in versions for spread_s in (0, 30)]
    with concurrent.futures.ThreadPoolExecutor(len(cases)) as threads:
        list(threads.map(lambda case: _lent_brief(*case), cases))


def _lent_brief(version, spread_s):
    """Each job is watched for half its time, and its end changes what can be lent."""
    job = f"/bin/sleep $RANDOM_INTEGER({60 - spread_s},{60 + spread_s})"
    as_shipped = {"NEGOTIATOR_INTERVAL": 60, "NEGOTIATOR_CYCLE_DELAY": 20, **PLAIN}
    with Pool(version) as stock, Pool(version) as ours:
        for pool in (stock, ours):
            node = {"NUM_CPUS": 24, **as_shipped}
            pool.start("MAX_NEGOTIATOR_LOG = 0", plugin=pool is ours, flags="--lend", **node)
            pool.submit(run=job, memory=1024, count=500)
        time.sleep(180)
        spent = _growth(_bytes_and_jobs, (stock, ours), 600)
    (stock_bytes, stock_jobs), (our_bytes, our_jobs) = spent
    result = (
        f"jobs {our_jobs / stock_jobs:.2f}x ({our_jobs} against {stock_jobs}); "
        f"bytes a job {our_bytes / our_jobs / (stock_bytes / stock_jobs):.2f}x"
    )
    name = f"jobs of {60 - spread_s} to {60 + spread_s} s, HTCondor {version}"
    row(name, result, "1x the jobs, 2x the bytes")
