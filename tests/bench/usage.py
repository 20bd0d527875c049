"""PSS beside HSF's prmon."""

import json
import shutil
import sys
import time

from testbed import roots
from testbed.pool import HOOK_PATTERN, Pool, wait_until

from . import cpu_s, row

HELPER = "[h]ooks/memwatch_pss"


def pss():
    prefix = roots.CACHE / "prmon"
    if not (prefix / "bin/prmon").exists():
        if not shutil.which("micromamba"):
            sys.exit("prmon comes from conda-forge; put micromamba on PATH.")
        roots.quietly("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "prmon")
    with Pool("25") as pool:
        shutil.copytree(prefix, pool.share / "prmon", symlinks=True)
        pool.start(flags="--pss")
        phases = "mib=230 sleep=10 mib=200 sleep=10 " * 20
        pool.submit(run=f"/share/hold mib=200 fork=3 {phases}")
        wait_until(lambda: pool.attempt("pgrep -cx hold").stdout == "4\n")
        pool.run(
            "cd /tmp; setsid -f /share/prmon/bin/prmon --interval 2 --pid $(pgrep -ox hold) "
            "--disable netmon --disable iomon --disable nvidiamon &>/dev/null"
        )
        time.sleep(10)
        watched = (HELPER, HOOK_PATTERN, "^/share/prmon")
        before = [cpu_s(pool, pattern) for pattern in watched]
        time.sleep(90)
        helper, hook, prmon = (cpu_s(pool, p) - then for p, then in zip(watched, before))
        theirs = json.loads(pool.run("cat /tmp/prmon.json_snapshot"))["Max"]["pss"] / 1024
        [ours] = pool.slots("PssUsage", direct=True)[-1]
        row(
            "peak PSS against prmon's",
            f"{ours / theirs - 1:+.2%} ({ours} and {theirs:.1f} MiB)",
            "2%",
        )
        result = f"helper {helper / prmon:.2f}x; with the whole hook {(helper + hook) / prmon:.2f}x"
        row("CPU against prmon's, both every 2 s", result, "under 1x")

        pool.run("condor_rm -all", "submitter")
        churn = "mib=2001 sleep=1 mib=2000 sleep=1 " * 200
        pool.submit(run=f"/share/hold mib=2000 fork=7 {churn}", memory=2048)
        wait_until(lambda: pool.attempt("pgrep -cx hold").stdout == "8\n")
        time.sleep(30)  # until its savings are spent
        before = cpu_s(pool, HELPER)
        time.sleep(180)
        share = (cpu_s(pool, HELPER) - before) / 180
        row("the PSS helper, with 16 GiB mapped", f"{share:.2%} of a core", "1%")
