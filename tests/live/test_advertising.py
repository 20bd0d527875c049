"""The admin's first day: install, look, change a setting, uninstall."""

import re
import time

from condor_memwatch import __version__
from testbed import roots
from testbed.pool import CONFIG_DIR, stays, wait_until

NEEDS_2000 = "requirements = DetectedFreeMemory > 2000"


def test_figures_are_advertised_and_follow_a_change(pool):
    pool.start(available=6000)
    assert pool.run("condor_status -af DetectedFreeMemory CacheAdjustedFreeMemory") == "6000 6000"
    assert pool.advertised("NonCondorMemory") == 2192
    assert pool.advertised("MemoryHeadroom") == 6000 - 256
    assert pool.advertised("MemwatchProblem") is None
    pool.set_available(1700)
    wait_until(lambda: pool.advertised("DetectedFreeMemory") == 1700, timeout=75)
    assert pool.advertised("CacheAdjustedFreeMemory") == 1700
    assert pool.run("ps -o user= -p " + ",".join(pool.hook_pids())) == "condor"
    assert "\nFirstUpdateMemwatch" not in pool.run("condor_status -long")
    assert pool.advertised("RealMemoryUsage is undefined") is True
    about_the_startd = """condor_status -any -long -constraint 'MyType == "StartD"'"""
    assert not re.search("\nMemorySampleTime =|SlotEval", pool.run(about_the_startd))
    assert pool.slots("MemwatchMode", "MemwatchVersion") == [["gate", __version__]]


def test_heartbeats_are_not_pushed(pool):
    pool.start(available=6000)
    time.sleep(8)
    pushed = pool.advertised("MemorySampleTime")
    wait_until(lambda: pool.live("MemorySampleTime") >= pushed + 25)
    assert pool.advertised("MemorySampleTime") == pushed
    assert pool.advertised("DetectedFreeMemory") == 6000


def test_a_job_waits_for_the_memory_that_it_requires(pool):
    pool.start(available=1700)
    pool.submit(NEEDS_2000, memory=128)
    pool.expect_starts(0)
    assert pool.matches() == 0
    pool.set_available(6000)
    pool.expect_starts(1, seconds=0)


def test_a_job_is_not_started_on_the_collectors_old_figure(pool):
    pool.start(available=2100)
    pool.set_available(1990)  # too small a change to push
    wait_until(lambda: pool.live("DetectedFreeMemory") == 1990)
    pool.submit(NEEDS_2000, memory=128)
    pool.expect_starts(0)
    assert pool.matches() <= 2


def test_a_starved_node_says_why_starts_nothing_and_recovers(pool):
    pool.start(available=6000)
    pool.run("""cp /bin/bash $'/tmp/a"b\\n\\\\\\e[2J'""")
    grow = "printf -v x %60000000s; touch /share/grown; sleep 999; :"
    pool.run(f"""setsid -f /tmp/a\\"b* -c '{grow}' &>/dev/null""")
    wait_until((pool.share / "grown").exists)
    pool.set_available(200)
    wait_until(lambda: pool.advertised("MemoryStarved"), timeout=20)
    reason = pool.advertised("MemoryStarvedReason")
    assert reason.startswith("200 MiB available, less than the 256 MiB reserve; 7992 MiB is held")
    assert reason.endswith("outside HTCondor (programs 7992 MiB)")
    shown = pool.run("condor_memwatch", "submitter")
    assert "not taking jobs: 200 MiB available" in shown and "\x1b" not in shown
    pool.submit(memory=1)
    pool.expect_starts(0)
    assert (pool.matches(), pool.advertised("State")) == (0, "Unclaimed")
    pool.set_available(7900)
    pool.expect_starts(1, seconds=0)
    assert pool.advertised("MemoryStarved") is False


def test_the_sites_start_is_kept_and_uninstall_gives_it_back(pool):
    site = 'TARGET.Wanted || TARGET.Owner == "nobody"'
    pool.start(START=site)
    pool.submit()
    wanted = pool.submit("+Wanted = true")
    pool.expect_starts(1)
    assert pool.events(1) == [f"{wanted}.0"]

    pool.run("condor_memwatch uninstall; rm -r /opt/memwatch; condor_reconfig")
    wait_until(lambda: not pool.hook_pids())
    wait_until(lambda: pool.live("unparse(START)") == site)
    assert pool.live("DetectedFreeMemory") is None
    pool.run("pkill -u submitter -f 'sleep 1000'")
    wait_until(lambda: pool.events(5) == [f"{wanted}.0"])


def test_publish_only_adds_only_its_cron_job_and_its_attributes(pool):
    dump = "condor_config_val -dump | sed '/^_MEMWATCH.* @=/,/^@/d' "
    dump += "| grep -v -i -e ^# -e '^[^=]*memwatch' -e '^P*PID '"
    pool.configure(MEMWATCH_PUBLISH_ONLY="true", name="40-first")
    before = set(pool.run(dump).split("\n"))
    pool.install()
    added = set(pool.run(dump).split("\n")) - before
    names = sorted(line.split()[0] for line in added)
    granted = ["ALLOW_WRITE_STARTD"] if pool.has_trait("NO_PUSH") else []
    assert names == [*granted, "MemoryHeadroom", "STARTD_CRON_JOBLIST", "SYSTEM_STARTD_ATTRS"]
    assert pool.run("condor_config_val SYSTEM_STARTD_ATTRS").split()[-2] == "MemoryHeadroom"
    pool.start(available=100)
    assert (pool.advertised("MemoryStarved"), pool.advertised("unparse(START)")) == (True, True)
    pool.submit()
    pool.expect_starts(1, seconds=0)


def test_settings_apply_on_reconfig(pool):
    pool.start(available=3700)
    pool.reconfigure(MEMWATCH_RESERVE_MIB="1 GB")
    wait_until(lambda: pool.live("MemoryHeadroom") == 3700 - 1024, timeout=30)
    pool.reconfigure(MEMWATCH_ALLOWANCE_MIB=5000)
    wait_until(lambda: pool.live("MemoryHeadroom") == 8192, timeout=30)
    pool.set_available(100)
    wait_until(lambda: pool.live("MemwatchWithheld") == 8192)
    # Even when it is read after our own file.
    pool.reconfigure(name="zzz-late", MEMWATCH_PUBLISH_ONLY="Yes")
    wait_until(lambda: pool.live("MemwatchWithheld") == 0)


def test_bad_settings_are_named_and_cost_no_job(pool):
    switches = ("PUBLISH_ONLY", "CLOSE_ON_SILENCE", "PSS", "JOB_USAGE")
    garbage = {f"MEMWATCH_{name}": 'tr"ue (x' for name in (*switches, "STARTUP_WAIT_S", "HOLD_S")}
    pool.start(**garbage, MEMWATCH_RESERVE_MIB=268435456, MEMWATCH_RESRVE=1)
    assert "MEMWATCH_CLOSE_ON_SILENCE = tr'ue (x is not" in pool.advertised("MemwatchProblem")
    report = pool.attempt("condor_memwatch check")
    assert report.returncode == 1
    for name in (*garbage, "MEMWATCH_RESERVE_MIB", "MEMWATCH_RESRVE"):
        assert name in report.stdout
    pool.submit(memory=8192)
    pool.expect_starts(1, seconds=0)


def test_files_copied_by_hand_work(pool):
    roots.copy_of_checkout(pool.share)
    manual = (roots.CHECKOUT / "docs/install.md").read_text()
    commands = manual.split("by hand")[1].split("```sh\n")[1].split("```")[0]
    pool.start(available=3700, plugin=False)
    pool.run("rm -r /opt/memwatch; set -e; cd /share/source\n" + commands.replace("sudo ", ""))
    wait_until(lambda: pool.advertised("MemoryHeadroom") == 3444)
    pool.submit(count=8)
    pool.expect_starts(3)


def test_install_warns_when_condor_cannot_run_the_hook(pool):
    install = f"condor_memwatch install --config-dir {CONFIG_DIR}"
    assert pool.attempt(install).stderr == ""
    pool.run("chmod 700 /opt/memwatch")
    assert "user condor cannot run the hook" in pool.attempt(install).stderr
    pool.run(f"mount --bind -o ro {CONFIG_DIR} {CONFIG_DIR}")
    refused = pool.attempt(install)
    assert refused.returncode == 1 and "read-only" in refused.stderr


def test_pushes_work_under_debians_own_security_settings(pool):
    roles = "s/^use role.*/DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD/"
    pool.run(f"sed -i '{roles}; /ALLOW_/d' {CONFIG_DIR}/10-pool; rm /etc/condor/tokens.d/*")
    [shipped] = (roots.root(pool.version) / CONFIG_DIR[1:]).glob("00*")
    pool.configure(shipped.read_text(), name=shipped.name)
    pool.start(available=6000)
    pool.set_available(100)
    wait_until(lambda: pool.advertised("MemoryStarved"), timeout=20)
    stays(lambda: pool.live("MemwatchProblem") is None, seconds=3)
