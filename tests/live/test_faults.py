"""Rule 5: a dead hook never takes a healthy node out, and evicts no job."""

import time

import pytest

from agent.all_on import ALL_ON, FILES, NAMES, classes
from testbed.pool import CONFIG_DIR, Pool, stays, wait_until
from testbed.releases import SITE

# The startd shows the collector what silence has changed at its next update.
QUICK = {"MEMWATCH_STALE_S": 6, "MEMWATCH_HOLD_S": 30, "UPDATE_INTERVAL": 3}
NEEDS_2000 = "requirements = DetectedFreeMemory > 2000"


def test_a_killed_hook_is_back_within_20_s(pool):
    pool.start(available=3700)
    pool.submit(count=8)
    pool.expect_starts(3, seconds=0)
    pool.run(f"kill -9 {pool.hook_pids()[0]}")
    pool.set_available(3600)
    wait_until(lambda: pool.live("DetectedFreeMemory") == 3600, timeout=20)
    pool.expect_starts(3, seconds=5)
    assert not pool.events(4)


@pytest.mark.core
def test_a_stopped_hook_is_flagged_then_overruled_then_replaced(pool):
    pool.start(available=3700, **QUICK)
    pool.submit(count=5)
    pool.expect_starts(3, seconds=0)
    [stopped] = pool.hook_pids()
    pool.run(f"kill -STOP {stopped}")
    wait_until(lambda: pool.advertised("MemoryStale"), timeout=20)
    assert pool.advertised("DetectedFreeMemory") is None
    picky = pool.submit(NEEDS_2000, memory=128)
    pool.expect_starts(3, seconds=8)  # the last verdict holds
    pool.expect_starts(5, seconds=3)  # and then the gate opens
    assert f"{picky}.0" not in pool.events(1)

    pool.set_available(7900)
    wait_until(lambda: f"{picky}.0" in pool.events(1), timeout=120)
    assert stopped not in pool.hook_pids() and not pool.events(4)


def test_a_hook_that_cannot_start_does_not_spin_or_close_the_node(pool):
    pool.install()
    pool.write("/tmp/broken", "#!/bin/sh\necho >>/tmp/tries\nexit 1\n")
    pool.run("chmod 755 /tmp/broken")
    pool.configure(name="zzz-broken", MEMWATCH_PYTHON="/tmp/broken")
    began = time.monotonic()
    pool.start(plugin=False)
    pool.submit()
    pool.expect_starts(1, seconds=0)
    assert pool.advertised("DetectedFreeMemory") is None
    assert int(pool.run("wc -l </tmp/tries")) <= (time.monotonic() - began) / 5 + 2

    pool.run("ln -sf /usr/bin/python3 /tmp/broken")
    wait_until(lambda: pool.advertised("DetectedFreeMemory") == 7942, timeout=30)


def test_jobs_run_when_the_whole_installation_is_deleted(pool):
    pool.install("--pss")
    pool.run("rm -r /opt/memwatch")
    pool.start(plugin=False, MEMWATCH_STARTUP_WAIT_S=3)
    pool.submit(run="/bin/true")
    wait_until(lambda: pool.events(5))


def test_a_hook_without_the_gates_rules_says_so_and_closes_no_node(pool):
    pool.install()
    pool.run(f"rm {CONFIG_DIR}/zz-memwatch.recheck.conf")
    pool.start(plugin=False, MEMWATCH_STARTUP_WAIT_S=3)
    wait_until(lambda: "run condor_memwatch install" in str(pool.live("MemwatchProblem")))
    pool.submit()
    pool.expect_starts(1, seconds=0)
    assert pool.memwatch("check")["status"] == "CRITICAL"


def test_a_new_startd_waits_for_the_first_sample(pool):
    pool.install()
    pool.write(
        "/tmp/slow", '#!/bin/sh\nuntil [ -e /tmp/go ]; do sleep 1; done\nexec python3 "$@"\n'
    )
    pool.run("chmod 755 /tmp/slow")
    pool.configure(name="zzz-slow", MEMWATCH_PYTHON="/tmp/slow", MEMWATCH_STARTUP_WAIT_S=120)
    pool.start(available=3700, plugin=False)
    pool.submit(count=8)
    pool.expect_starts(0, seconds=8)
    pool.run("touch /tmp/go")
    pool.expect_starts(3)


def test_one_knob_makes_silence_close_the_gate(pool):
    pool.start(**QUICK, MEMWATCH_CLOSE_ON_SILENCE="true")
    [stopped] = pool.hook_pids()
    pool.run(f"kill -STOP {stopped}")
    wait_until(lambda: pool.advertised("MemoryStale"), timeout=20)
    pool.submit()
    pool.expect_starts(0)
    assert pool.memwatch("why 1.0")["nodes"][0]["cause"] == "stale"
    pool.run(f"kill -CONT {stopped}")
    pool.expect_starts(1, seconds=0)


def test_garbage_holds_the_verdict_then_opens_then_heals(pool):
    pool.start(available=3700, **QUICK)
    pool.submit(count=5)
    pool.expect_starts(3, seconds=0)
    pool.set_meminfo("MemTotal: lots\nMemAvail\0\0")
    wait_until(lambda: pool.advertised("DetectedFreeMemory") is None, timeout=20)
    assert pool.advertised("MemwatchProblem") == "/proc/meminfo: cut short or garbled"
    assert pool.advertised("MemoryOomKills") is not None
    pool.expect_starts(3, seconds=8)
    pool.expect_starts(5, seconds=0)
    pool.set_available(100)
    wait_until(lambda: pool.advertised("MemoryStarved"), timeout=20)
    assert pool.advertised("MemwatchProblem") is None and not pool.events(4)


def test_the_gate_holds_through_a_reconfig_and_a_restart(pool):
    pool.start(available=3700)
    pool.submit(count=8)
    pool.expect_starts(3, seconds=0)
    pool.run("condor_reconfig")
    pool.expect_starts(3, seconds=15)
    assert not pool.events(4)
    pool.run("condor_restart -fast -daemon startd")
    pool.expect_starts(6)
    wait_until(lambda: len(pool.hook_pids()) == 1)


def test_a_stuck_condor_status_delays_no_verdict(pool):
    pool.run("cp /usr/bin/condor_status /usr/local/bin")  # for the test's own use
    pool.start(available=3700)
    pool.write("/usr/bin/condor_status", "#!/bin/sh\nexec sleep 777\n")
    pool.submit(run="/share/hold mib=50 sleep=999")  # the hook will ask for its request
    stuck = wait_until(lambda: pool.attempt("pgrep -fx 'sleep 777'").stdout, interval=0.2)
    pool.set_available(100)
    wait_until(lambda: pool.live("MemoryStarved"), interval=0.2)
    assert pool.attempt("pgrep -fx 'sleep 777'").stdout == stuck
    wait_until(lambda: "condor_status gave no answer" in str(pool.live("MemwatchProblem")))


def test_hidden_processes_turn_the_ledger_off(pool):
    pool.run("mount -o remount,hidepid=2 /proc")
    pool.start(available=3700)
    assert "hidepid" in pool.advertised("MemwatchProblem")
    pool.submit(count=8)
    pool.expect_starts(8, seconds=0)
    stays(lambda: pool.advertised("NonCondorMemory") is None, seconds=0)


def test_a_slow_node_gets_its_report_from_the_first_hook(pool):
    """Each of HTCondor's tools takes the hook 30 s, as on a node that thrashes."""
    pool.install()
    for tool in ("condor_config_val", "condor_status"):
        pool.write(f"/tmp/{tool}", f'#!/bin/sh\nsleep 30; exec /usr/bin/{tool} "$@"\n')
    pool.run("chmod 755 /tmp/condor_*; ln -s /usr/bin/condor_update_machine_ad /tmp")
    pool.run(f"sed -i \"s,'.(BIN)',/tmp,\" {CONFIG_DIR}/zz-memwatch.conf")
    pool.start(available=3700, plugin=False)
    hook = wait_until(pool.hook_pids)
    assert wait_until(lambda: pool.live("MemoryHeadroom"), timeout=150) == 3444
    assert pool.hook_pids() == hook and pool.run(f"ps -o comm= -p {hook[0]}") == "memwatch"


EVERY_FEATURE = {f"MEMWATCH_{name.upper()}": value for name, value in ALL_ON.items()}
EVERY_FEATURE["MEMWATCH_TEXTFILE"] = "/var/log/condor/x.prom"


def break_feature(pool, name, failure):
    kind = classes()[name]
    bug = "1 / 0" if failure == "at import" else f"{kind.__name__}.update = lambda *_: 1 / 0"
    pool.run(f"echo '{bug}' >>$(echo {SITE}/{kind.__module__.replace('.', '/')}.py)")


@pytest.mark.parametrize("failure", ["at import", "at each turn"])
def test_the_burst_starts_three_of_eight_though_every_feature_fails(pool, failure):
    for name in NAMES:
        break_feature(pool, name, failure)
    pool.start(available=3700, **EVERY_FEATURE)
    hook = pool.hook_pids()
    pool.submit(count=8)
    pool.expect_starts(3)
    problem = pool.live("MemwatchProblem")
    assert [name for name in NAMES if name not in problem] == [] and pool.hook_pids() == hook
    assert pool.attempt("condor_memwatch check").returncode == 1


def hang_feature(pool, name):
    """To open a pipe that has no writer blocks, as a dead file server does."""
    file = FILES[name].format(startd_pid=pool.run("pgrep -ox condor_startd"))
    folder = pool.run(f"condor_config_val {'LOCK' if '/' in file else 'LOG'}")
    # The hook is stopped first, since it would otherwise put a file in the pipe's place.
    [hook] = pool.hook_pids()
    pool.run(f"kill -STOP {hook}; cd {folder}; rm -f {file}; mkfifo -m 666 {file}")


@pytest.mark.parametrize("failure", ["raises", "hangs"])
@pytest.mark.parametrize("name", NAMES)
def test_the_burst_starts_three_of_eight_whichever_feature_fails(opened, name, failure):
    pool = opened(Pool("25")).start(**EVERY_FEATURE)
    [old_hook] = pool.hook_pids()
    if failure == "hangs":
        hang_feature(pool, name)
    else:
        break_feature(pool, name, "at each turn")
    pool.run(f"kill -KILL {old_hook}")
    pool.set_available(3700)
    wait_until(lambda: pool.live("MemoryHeadroom") == 3444)
    hook = pool.hook_pids()
    pool.submit(count=8)
    pool.expect_starts(3, seconds=6)
    said = f"cannot start {name}: " if failure == "hangs" else f"{name} failed: "
    wait_until(lambda: said in str(pool.live("MemwatchProblem")))
    assert pool.hook_pids() == hook


def test_a_textfile_that_begins_to_hang_stops_neither_shedding_nor_a_reconfig(opened):
    pool = opened(Pool("25")).start(
        MEMWATCH_SHED="true", MEMWATCH_TEXTFILE="/var/log/condor/x.prom"
    )
    [hook] = pool.hook_pids()
    pool.run(f"mkfifo -m 666 /var/log/condor/.x.prom.{hook}~")  # This is where it writes first.
    pool.submit(run="/share/hold mib=200 sleep=999", memory=256)
    wait_until(lambda: "cannot write MEMWATCH_TEXTFILE" in str(pool.live("MemwatchProblem")))
    pool.set_available(100)
    wait_until(lambda: pool.events(4), timeout=30)
    assert pool.hook_pids() == [hook]
    pool.run("condor_reconfig")
    wait_until(lambda: pool.hook_pids() not in ([], [hook]), timeout=40)


def test_a_reconfig_does_not_cut_a_slow_reopening_short(pool):
    pool.start(available=100, MEMWATCH_REOPEN_S=40, MEMWATCH_DEBUG="true")
    pool.set_available(7942)
    wait_until(lambda: pool.live("DetectedFreeMemory") == 7942)
    hook = pool.hook_pids()
    pool.run("sleep 3; condor_reconfig")
    wait_until(lambda: pool.hook_pids() not in ([], hook))
    stays(lambda: pool.live("MemoryStarved"), seconds=10)
    wait_until(lambda: pool.live("MemoryStarved") is False)
    log = pool.run("cat /var/log/condor/MemwatchLog")
    assert "still recovering from 100 MiB" in log.rpartition("started version")[2]
