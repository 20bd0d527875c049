"""`check`, on a live pool that is broken in each known way."""

from testbed.pool import WHOLE, wait_until

BREAKAGES = [
    ("SYSTEM_STARTD_ATTRS = Foo", 2, "SYSTEM_STARTD_ATTRS = $(SYSTEM_STARTD_ATTRS)"),
    ("STARTD_CRON_JOBLIST = OTHER", 2, "STARTD_CRON_JOBLIST is overwritten at"),
    ("MEMWATCH_RESERVE_MIB = lots", 1, "MEMWATCH_RESERVE_MIB = lots is not a number"),
    ("USE_PSS = true\nBASE_CGROUP = htcondor", 1, "USE_PSS does nothing"),
]


def expect(pool, status, message):
    def reported():
        done = pool.attempt("condor_memwatch check")
        print(done.stdout, done.stderr)
        return done.returncode == status and message.lower() in done.stdout.lower()

    wait_until(reported, timeout=40, interval=2)


def test_each_way_to_lose_the_gate_is_found(pool):
    pool.start(WHOLE)
    expect(pool, 0, "MEMWATCH OK: 7942 MiB available")
    assert ("known update fault" in pool.run("condor_memwatch check")) == pool.has_trait("NO_PUSH")
    for config, status, message in BREAKAGES:
        pool.reconfigure(config, name="zzz-late")
        expect(pool, status, message)
    if pool.release >= (25, 10, 1):
        pool.reconfigure("SLOT_REQUIREMENTS_CLAUSES = START WithinResourceLimits", name="zzz-late")
        expect(pool, 2, "SLOT_REQUIREMENTS_CLAUSES is overwritten at")
        wait_until(lambda: "SLOT_REQUIREMENTS_CLAUSES" in str(pool.live("MemwatchProblem")))
    pool.reconfigure("SLOT_TYPE_1_START = true", name="zzz-late")
    expect(pool, 0, "the gate is on")


def test_a_missing_broken_or_silent_hook_is_found(pool):
    pool.start(plugin=False, MEMWATCH_STALE_S=6)
    expect(pool, 2, "the plugin is not in HTCondor's config")
    pool.install()
    expect(pool, 1, "a reconfig is due")
    pool.run("condor_reconfig")
    expect(pool, 0, "the gate is on")
    assert pool.memwatch("check", "submitter")["status"] == "OK"
    pool.install("--publish-only")
    expect(pool, 1, "a reconfig is due")
    pool.install("--gate")
    pool.run("chmod 700 /opt/memwatch/lib")
    expect(pool, 2, "user condor cannot run the hook")
    pool.run(f"chmod 755 /opt/memwatch/lib; kill -STOP {pool.hook_pids()[0]}")
    expect(pool, 2, "the sample is stale")
    pool.run("condor_off -fast -daemon startd")
    expect(pool, 2, "start HTCondor")


def test_a_refused_push_is_reported_where_it_is_needed(pool):
    pool.install()  # and not by start(), which would wait for the very push that is refused
    pool.start(plugin=False, **{"STARTD.DENY_WRITE": "*"})
    if not pool.has_trait("NO_PUSH"):
        expect(pool, 0, "the gate is on")
        return
    expect(pool, 1, "set UPDATE_INTERVAL = 60")
    pool.reconfigure(UPDATE_INTERVAL=60)
    expect(pool, 0, "the gate is on")


def test_bindings_that_are_too_old_get_one_line(pool):
    pool.start().run("mkdir /tmp/old; touch /tmp/old/{htcondor2,classad2}.py")
    done = pool.attempt("PYTHONPATH=/tmp/old condor_memwatch check")
    assert (done.returncode, done.stdout.count("\n"), done.stderr) == (3, 1, "")
    assert "bindings from 23.7.2" in done.stdout
