"""`job` on large event logs, and `waste` on large history files."""

import gzip
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jobs import logs as made_up
from testbed.pool import PYTHON, Pool, wait_until

from . import row

STEPS = ["trim", "bwa_mem", "samtools_sort", "count"]
BARE_LOOP = "import sys, htcondor2\nfor event in htcondor2.JobEventLog(sys.argv[1]).events(0): pass"
# A fresh shell, so that the peak is the command's own and not inherited from us.
MEASURE = (
    "import os, resource, sys, time; began = time.monotonic(); "
    "assert os.system(sys.argv[1] + ' >/dev/null') == 0; "
    "print(time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


def best_of(turns, run, *commands):
    """Each command's shortest time in seconds and its peak in MiB, taken in turns."""
    taken = [
        [tuple(map(float, run(command).split())) for command in commands] for _ in range(turns)
    ]
    return [min(column) for column in zip(*taken)]


def a_kind_each(events):
    """A schedd's own log names no kinds, so each cluster is one. Here each has a single job."""
    header = "008 (-01.-01.-01) 03/01 10:00:00 Global JobLog:\n...\n" * (events[0][1] == 0)
    return header + made_up.classic([(proc, 0, *rest) for _, proc, *rest in events], date="03/01")


def dag_of_samples(events):
    """Each job is a node of one of four steps, with a barcode in its name."""
    number = events[0][1]
    barcode = "".join(random.Random(number // 4).choices("ACGT", k=12))
    node = f"    DAG Node: {barcode}_L00{number % 3}_{STEPS[number % 4]}\n"
    text = made_up.classic([(proc, 0, *rest) for _, proc, *rest in events])
    return text.replace("\n", f"\n{node}", 1)


def logs():
    def run(command):
        environment = {**os.environ, "CONDOR_CONFIG": "ONLY_ENV"}
        return subprocess.check_output([sys.executable, "-c", MEASURE, command], env=environment)

    for jobs, updates, write in (
        (10_000, 2, made_up.classic),
        (10_000, 50, made_up.classic),
        (100_000, 2, made_up.classic),
        (10_000, 2, made_up.as_json),
        (10_000, 2, made_up.as_xml),
        (10_000, 2, a_kind_each),
        (100_000, 2, dag_of_samples),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "job.log"
            with open(path, "w") as log:
                for proc in range(jobs):
                    peaks = range(50 + proc % 500, 50 + proc % 500 + updates)
                    log.write(write(made_up.story(proc=proc, peaks=peaks)))
            ours = f"{sys.executable} -m condor_memwatch job {path}"
            (bare_s, _), (text_s, _), (json_s, peak_mib) = best_of(
                3,
                run,
                shlex.join([sys.executable, "-c", BARE_LOOP, str(path)]),
                ours,
                f"{ours} --json",
            )
            row(
                f"{jobs:,} jobs, {path.stat().st_size >> 20} MiB, {write.__name__}",
                f"{text_s / bare_s:.2f}x, with --json {json_s / bare_s:.2f}x "
                f"(bare {bare_s:.1f} s), {peak_mib:.0f} MiB",
                "2x",
            )


def waste():
    """The ads are copies of a real job's, with other owners, names and figures."""
    with Pool("25") as pool:
        pool.start(STARTER_UPDATE_INTERVAL=2)
        pool.submit("batch_name = x", run="/share/hold mib=50 sleep=12")
        wait_until(lambda: pool.history("ClusterId"))
        real = pool.run("cat $(condor_config_val HISTORY)") + "\n"
        pool.run("condor_off -master")
        time.sleep(5)

        def run(command):
            return pool.run(shlex.join([PYTHON, "-c", MEASURE, command]))

        with open(pool.share / "history", "w") as history:
            history.writelines(copies(real, 100_000))
        size_mib = (pool.share / "history").stat().st_size >> 20
        theirs = "condor_history -file /share/history"
        (table_s, _), (bare_s, _), (ours_s, peak_mib) = best_of(
            3,
            run,
            theirs,
            f"{theirs} -af Owner RequestMemory MemoryUsage RemoteWallClockTime",
            "condor_memwatch waste /share/history",
        )
        result = (
            f"{ours_s / table_s:.2f}x (condor_history {table_s:.1f} s), "
            f"{ours_s / bare_s:.2f}x of it with -af, {peak_mib:.0f} MiB"
        )
        row(f"waste on 100,000 ads, {size_mib} MiB", result, "2x")
        [(job_s, job_mib)] = best_of(1, run, "condor_memwatch job /share/history --json")
        row("job --json on them", f"{job_s / table_s:.2f}x, {job_mib:.0f} MiB", "2x, 200 MiB")
        with gzip.open(pool.share / "more.gz", "wt", compresslevel=1) as history:
            history.writelines(copies(real, 1_000_000))
        [(_, million_mib)] = best_of(1, run, "condor_memwatch waste /share/more.gz")
        row("its memory on a million", f"{million_mib:.0f} MiB", "150 MiB")


def copies(real, count):
    """One owner has half, in a DAG of barcodes. Each of 49 others has 10 batches."""
    real = 'DAGNodeName = ""\n' + real
    names = "DAGNodeName|ClusterId|Owner|JobBatchName|RequestMemory|MemoryProvisioned"
    names += "|ResidentSetSize_RAW|RealMemoryUsage"
    template = real.replace("{", "{{").replace("}", "}}")
    template = re.sub(rf"(?m)^({names}) = .*", r"\1 = {\1}", template)
    chance = random.Random(1)
    for cluster in range(count):
        kind = chance.randrange(10)
        mib = round(200 * (kind + 1) * chance.lognormvariate(0, 0.3))
        owner = 0 if cluster % 2 else chance.randrange(1, 50)
        node = "" if owner else f"{''.join(chance.choices('ACGT', k=12))}_{STEPS[kind % 4]}"
        yield template.format(
            ClusterId=cluster,
            Owner=f'"user{owner}"',
            JobBatchName=f'"kind{kind}"',
            DAGNodeName=f'"{node}"',
            RequestMemory=8192,
            MemoryProvisioned=8192,
            ResidentSetSize_RAW=1024 * mib,
            RealMemoryUsage=mib,
        )
