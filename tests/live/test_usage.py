"""What jobs really used, in condor_q, condor_history and `condor_memwatch job`."""

import json
import time

import pytest

from testbed.pool import Pool, stays, wait_until

# The schedd hears of a running job's usage, HTCondor's own too, only every 15 minutes by default.
CHATTY = {"STARTER_UPDATE_INTERVAL": 3, "SHADOW_QUEUE_UPDATE_INTERVAL": 3}
NESTED_SCRATCH = (25, 4)  # on by default from here
FIGURES = ("RealMemoryUsage", "RealMemoryAverageUsage", "RealCpusAverageUsage", "PssUsage")


@pytest.mark.parametrize("config", ["", "use FEATURE : StaticSlots"], ids=["dynamic", "static"])
def test_two_jobs_in_one_slot_each_get_their_own_figures(pool, config):
    pool.start(config, flags="--pss", NUM_CPUS=1, **CHATTY)
    pool.submit(run="/share/hold mib=100 sleep=15 mib=300 fork=1 sleep=15 until=/share/1")
    pool.submit(run="/share/hold mib=40 spin=3 sleep=15 until=/share/2")
    for cluster, peak in ((1, 300), (2, 40)):

        def in_condor_q(cluster=cluster, peak=peak):
            [[seen]] = pool.queue("RealMemoryUsage", job=cluster)
            assert seen is None or seen < peak + 20
            return seen and seen >= peak

        wait_until(in_condor_q)
        (pool.share / str(cluster)).touch()
    wait_until(lambda: len(pool.history("ClusterId")) == 2)
    [second, first] = pool.history(*FIGURES, "LastRemoteHost")
    assert first[4] == second[4]
    assert 300 <= first[0] <= 320 and 170 <= first[1] <= 250 and first[2] < 0.1
    assert 300 <= first[3] <= 320
    assert 40 <= second[0] <= 50 and 35 <= second[1] <= 50 and 40 <= second[3] <= 52
    [report] = pool.memwatch("job 2", "submitter")["jobs"]
    # The average ends with the last sample, which can be seconds before the job ends.
    assert report["covered_s"] >= report["run_s"] / 2
    assert report["average_cpu_cores"] == pytest.approx(3 / report["covered_s"], rel=0.3)

    cluster = pool.memwatch("job 1 2.0", "submitter")
    assert cluster["summary"]["wasted_mib"] == 2048 - first[0] - second[0]


def short_job(pool):
    pool.submit(run="/share/hold sleep=20 mib=200 fork=3 sleep=20")
    wait_until(lambda: pool.history("ClusterId"))
    return pool.memwatch("job 1.0", "submitter")["jobs"][0]


@pytest.mark.core
def test_a_short_job_is_covered_to_its_end_at_default_intervals(pool):
    job = short_job(pool.start(flags="--pss"))
    assert 200 <= job["peak_memory_mib"] <= 220 and 80 <= job["average_memory_mib"] <= 125
    assert 200 <= job["peak_pss_mib"] <= 220 and job["covered_s"] >= job["run_s"] - 8
    assert "request_memory = " in pool.run("condor_memwatch job 1.0", "submitter")


@pytest.mark.core
def test_without_privilege_the_peak_is_right_and_there_is_no_pss(pool):
    job = short_job(pool.start())
    assert job["peak_pss_mib"] is None and "install --pss" in job["pss_note"]
    assert "memwatch_pss" not in pool.run("ps -eo args")
    assert 200 <= job["peak_memory_mib"] <= 900 and job["recommended_request_mib"] >= 256
    assert 200 <= pool.history("RealMemoryUsage")[0][0] <= 220
    if pool.release >= NESTED_SCRATCH:
        assert job["covered_s"] >= job["run_s"] - 6 and 80 <= job["average_memory_mib"] <= 125


@pytest.mark.core
def test_only_a_jobs_own_slot_is_pushed_where_htcondor_can(pool):
    if not pool.has_trait("PUSHES_ONE_SLOT"):
        pytest.skip("this version can push only all slots")
    pool.start("use FEATURE : StaticSlots", STARTER_NESTED_SCRATCH="false", NUM_CPUS=2)
    run = "/share/hold mib=20 sleep=10 mib=100 until=/share/grow mib=200 sleep=999"
    pool.submit("requirements = SlotID == 1", run=run)
    wait_until(lambda: (pool.advertised("RealMemoryUsage") or 0) >= 100)
    [_, idle_slots_update] = pool.slots("UpdateSequenceNumber")
    (pool.share / "grow").touch()
    wait_until(lambda: pool.advertised("RealMemoryUsage") >= 200)
    assert pool.slots("UpdateSequenceNumber")[1] == idle_slots_update


@pytest.mark.core
@pytest.mark.takes_minutes
def test_half_of_a_run_of_over_5_minutes_is_covered_without_any_routine_update(pool):
    if pool.release >= NESTED_SCRATCH or not pool.has_trait("PUSHES_ONE_SLOT"):
        pytest.skip("this version's figures do not come by pushes of one slot")
    pool.start(UPDATE_INTERVAL=3000)
    pool.submit(run="/share/hold mib=20 sleep=305")
    wait_until(lambda: pool.history("ClusterId"), timeout=400, interval=5)
    [job] = pool.memwatch("job 1.0", "submitter")["jobs"]
    assert job["covered_s"] >= job["run_s"] / 2
    assert 20 <= job["average_memory_mib"] <= 35


def test_a_restart_of_the_hook_keeps_peak_and_average(pool):
    pool.start(flags="--pss")
    pool.submit(run="/share/hold mib=300 sleep=12 mib=20 until=/share/go sleep=6")

    def figures():
        return pool.slots("RecentRealMemoryUsage", *FIGURES[:2], direct=True)[-1]

    wait_until(lambda: (figures()[1] or 0) >= 300 and figures()[0] < 40)
    pool.run(f"kill -9 {pool.hook_pids()[0]}")
    wait_until(pool.hook_pids)
    (pool.share / "go").touch()
    wait_until(lambda: pool.history("ClusterId"))
    [job] = pool.memwatch("job 1.0")["jobs"]
    assert job["peak_memory_mib"] >= 300 and job["average_memory_mib"] > 90
    assert job["covered_s"] <= job["run_s"] - 4  # the gap is not claimed


def test_a_job_cannot_steer_the_helper_to_another_file(pool):
    pool.start(flags="--pss")
    pool.run("touch /var/lib/condor/precious")
    pool.submit()
    sandbox = wait_until(lambda: pool.attempt("ls -d /var/lib/condor/execute/dir_*").stdout.strip())
    time.sleep(5)
    for trap in ("ln -s /var/lib/condor/precious", "ln /var/lib/condor/precious", "mkfifo"):
        pool.run(f"cd {sandbox}; {trap} trap && mv trap .update.ad")
        time.sleep(5)
    assert pool.run("cat /var/lib/condor/precious") == ""
    assert pool.slots("PssUsage", direct=True)[-1] != [None]


def test_user_condor_cannot_steer_the_helper(pool):
    pool.start(flags="--pss")
    pool.run("mkdir /etc/precious; echo as it was >/etc/precious/file")
    pool.run("setsid -f /share/hold mib=90 sleep=999 &>/dev/null")
    pool.submit(run="/share/hold mib=20 sleep=999")
    wait_until(lambda: pool.slots("PssUsage", direct=True)[-1] != [None])
    folder = pool.run("condor_config_val LOCK") + "/memwatch"
    sandbox = pool.run("ls -d /var/lib/condor/execute/dir_*")
    key = pool.run(f"kill -STOP {pool.hook_pids()[0]}; cut -d' ' -f1 {folder}/pss")
    request = f"{key} {pool.run('pgrep -u root -x hold')} EvilUsage=1 PssUsage=1"

    def as_condor(trap):
        pool.run(
            f"setpriv --reuid condor sh -ec 'cd {folder}; {trap}; echo {request} >pss.request'"
        )
        time.sleep(5)

    as_condor("ln -sf /etc/precious/file pss~")
    assert 20 <= int(pool.run(f"cat {folder}/pss").split()[1]) / 1024 < 40
    assert "Evil" not in pool.run(f"find {sandbox} -name .update.ad -exec cat {{}} +")
    as_condor(f"mv {sandbox} {sandbox}.old; ln -s /etc/precious {sandbox}")
    pool.run(f"echo {request} >/etc/precious/pss.request")
    as_condor(f"mv {folder} {folder}.old; ln -s /etc/precious {folder}")
    assert pool.run("cd /etc/precious; ls -A; cat file") == "file\npss.request\nas it was"


def test_the_helper_outlives_a_reconfig_and_leaves_no_code_that_condor_owns(pool):
    pool.start(flags="--pss")
    find = "pgrep -u condor -f '[h]ooks/memwatch_pss'"
    pid = wait_until(lambda: pool.attempt(find).stdout.strip())
    capabilities = pool.run(f"grep ^Cap /proc/{pid}/status")
    pool.run("find /opt/memwatch -path '*condor_memwatch*' -name '*.pyc' -delete")
    for _ in range(3):
        pool.run("condor_reconfig; sleep 1")
    pool.submit(run="/share/hold mib=20 sleep=999")
    wait_until(lambda: pool.slots("PssUsage", direct=True)[-1] != [None])
    assert (pool.run(find), pool.run(f"grep ^Cap /proc/{pid}/status")) == (pid, capabilities)
    assert "died" not in pool.run("cat /var/log/condor/MasterLog")
    assert pool.run("find /opt/memwatch /usr/lib/python3* -user condor") == ""


def test_follow_streams_a_running_job_to_its_end(pool):
    pool.start()
    pool.submit(run="/share/hold mib=50 sleep=20 mib=150 sleep=20")
    lines = pool.run("condor_memwatch job 1.0 --follow --json", "submitter").split("\n")
    jobs = [json.loads(line)["jobs"][0] for line in lines]
    seen = {job["current_memory_mib"] // 50 for job in jobs if job["current_memory_mib"]}
    assert {1, 3} <= seen and jobs[-1]["status"] == "finished"


def test_the_pss_helper_is_not_root_and_keeps_only_what_it_needs(pool):
    pool.start(plugin=False)
    pool.install("--pss")
    pool.run("condor_reconfig")
    find = "pgrep -u condor -f '[h]ooks/memwatch_pss'"
    pid = wait_until(lambda: pool.attempt(find).stdout.strip())
    status = dict(line.split(":\t") for line in pool.run(f"cat /proc/{pid}/status").split("\n"))
    assert "0" not in status["Uid"].split() and status["NoNewPrivs"] == "1"
    sys_ptrace, dac_override = 1 << 19, 1 << 1
    needed = sys_ptrace | dac_override * (pool.release < NESTED_SCRATCH)
    assert int(status["CapEff"], 16) == int(status["CapBnd"], 16) == needed
    pool.run("condor_memwatch uninstall; condor_reconfig")
    wait_until(lambda: not pool.attempt(find).stdout)


@pytest.mark.parametrize("shared", ["agent/usage/pss_helper.py", "hooks/memwatch_pss"])
def test_the_helper_gets_no_privilege_while_others_can_change_its_code(pool, shared):
    pool.install()
    path = pool.run(f"echo /opt/memwatch/lib/*/*/condor_memwatch/{shared}")
    # A line that someone has slipped in would leave this mark.
    mark = "import os; os.geteuid() or open('/tmp/ran-as-root', 'w')"
    pool.run(f'chmod o+w {path}; sed -i "/^from __future__/a {mark}" {path}')
    pool.start(plugin=False, MEMWATCH_PSS="true")
    wait_until(lambda: pool.live("MemorySampleTime"))
    stays(lambda: pool.attempt("pgrep -u condor -f '[m]emwatch_pss /'").returncode, seconds=5)
    assert pool.attempt("test -e /tmp/ran-as-root").returncode
    worst = pool.memwatch("check")["findings"][0]
    assert worst["level"] == "WARNING" and worst["message"].endswith(f"others can change {path}")
    assert "others can change" in pool.attempt("condor_memwatch install").stderr
    pool.run(f"chmod o-w {path}")
    wait_until(lambda: pool.memwatch("check")["status"] == "OK")


@pytest.mark.parametrize("setting", ["STARTER_NESTED_SCRATCH", "STARTER.STARTER_NESTED_SCRATCH"])
def test_nested_sandboxes_are_used_however_they_are_turned_on(opened, setting):
    pool = opened(Pool("25"))
    job = short_job(pool.start(f"STARTER_NESTED_SCRATCH = false\n{setting} = 1"))
    assert job["covered_s"] >= job["run_s"] - 6


def test_every_form_of_log_that_htcondor_writes(pool):
    pool.start(plugin=False, STARTER_UPDATE_INTERVAL=2, PID_SNAPSHOT_INTERVAL=1)
    forms = (("ISO_DATE", 0), ("LEGACY", 0), ("ISO_DATE", 1), ("UTC", 2), ("UTC SUB_SECOND", 0))
    for cluster, (dates, form) in enumerate(forms, start=1):
        pool.reconfigure(DEFAULT_USERLOG_FORMAT_OPTIONS=dates)
        lines = (f"log = {cluster}.log", f"+UserLogUseXML = {form}")
        pool.submit(*lines, run="/share/hold mib=60 sleep=5", count=2)
        wait_until(lambda cluster=cluster: len(pool.history("ProcId", job=cluster)) == 2)
        report = pool.memwatch(f"job {cluster}.log", "submitter")
        peaks = {job["job"]: job["peak_memory_mib"] for job in report["jobs"]}
        in_history = pool.history("ProcId", "(ResidentSetSize_RAW + 1023) / 1024", job=cluster)
        assert peaks == {f"{cluster}.{proc}": mib for proc, mib in in_history}, form
        assert report["warnings"] == []
        assert {job["request_memory_mib"] for job in report["jobs"]} == {1024}
    heads = pool.run("for n in 3 4; do head -c 1 $n.log; done", "submitter")
    assert heads == "<{"


def test_a_hold_for_memory_is_shown(pool):
    pool.start("use POLICY : Hold_If_Memory_Exceeded", POLLING_INTERVAL=1, **CHATTY)
    # HTCondor may stop it while it still grows, so the request is close to its full size.
    pool.submit(run="/share/hold mib=300 sleep=999", memory=256)
    wait_until(lambda: pool.events(12))
    for source in ("1.0", "job.log"):
        [job] = wait_until(
            lambda source=source: [
                job
                for job in pool.memwatch(f"job {source}", "submitter")["jobs"]
                if job["status"] == "held"
            ]
        )
        assert "hold" in [incident["kind"] for incident in job["incidents"]]
        assert job["recommended_request_mib"] >= 600
