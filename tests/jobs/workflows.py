"""Makes up workflows, writes their logs and histories as HTCondor would, and knows the truth."""

import itertools
import math
import time
import uuid
from dataclasses import dataclass, field

from jobs import stories

STEPS = [
    "trim",
    "align",
    "count",
    "call",
    "plot",
    "fastqc",
    "fastqc_after_clipping",
    "bowtie2",
    "samtools_sort",
    "samtools_index",
    "bwa_mem",
    "markDuplicates",
    "bam2fq",
    "merge",
]
_SYLLABLES = ["ba", "ko", "ri", "mu", "sel", "tan", "vi", "zo", "pe", "lur"]
SAMPLES = {
    "numbers": lambda n, chance: str(n),
    "accessions": lambda n, chance: f"{chance.choice('SE')}RR{chance.randrange(10**6, 10**7)}",
    "numbered": lambda n, chance: f"sample{n}",
    "words": lambda n, chance: "".join(_SYLLABLES[int(digit)] for digit in f"{n:03}"),
    "wells": lambda n, chance: f"P{n // 96}-{'ABCDEFGH'[n % 8]}{n % 96 // 8 + 1:02}",
    "barcodes": lambda n, chance: "".join(chance.choices("ACGT", k=10)),
    "conditions": lambda n, chance: f"{('tumor', 'normal')[n % 2]}_{n // 2}",
    "uneven": lambda n, chance: ("ctrl_rep", "ko-", "wt_day_3_r")[n % 3] + str(n),
}


def _hash(chance, digits=32):
    return f"{chance.getrandbits(4 * digits):0{digits}x}"


# Each gives the attributes that name one job. An event log has only the node's name.
SCHEMES = {
    "step first": lambda step, sample, n, chance: {"DAGNodeName": f"{step}_{sample}"},
    "step last": lambda step, sample, n, chance: {"DAGNodeName": f"{sample}.{step}"},
    "splice": lambda step, sample, n, chance: {"DAGNodeName": f"rnaseq+{step}_{sample}"},
    "uuid": lambda step, sample, n, chance: {
        "DAGNodeName": f"{uuid.UUID(_hash(chance))}_{step}_{sample}_{n % 7}"
    },
    "pegasus": lambda step, sample, n, chance: {
        "DAGNodeName": f"{step}_ID{n:07}",
        "Cmd": f"/wf/00/{n // 256:02X}/{step}_ID{n:07}.sh",
    },
    "snakemake": lambda step, sample, n, chance: {
        "JobBatchName": f"{step}-{n}",
        "Cmd": "/usr/bin/python3",
        "Arguments": "-m snakemake",
    },
    "hashed nodes": lambda step, sample, n, chance: {
        "DAGNodeName": _hash(chance),
        "Cmd": f"/opt/bin/{step}",
    },
    "folder for each task": lambda step, sample, n, chance: {
        "Cmd": f"/work/{_hash(chance, 2)}/{_hash(chance, 30)}/{step}.run"
    },
    "folder for each sample": lambda step, sample, n, chance: {"Cmd": f"/data/{sample}/{step}.sh"},
    "hashes alone": lambda step, sample, n, chance: {
        "DAGNodeName": _hash(chance),
        "Cmd": f"/work/{_hash(chance)}/.command.run",
    },
}
NAMED_IN_LOGS = ["step first", "step last", "splice", "uuid", "pegasus", "hashes alone"]

KILL = (
    "Error from slot1_1@gpu-scratch: Job has gone over cgroup memory limit of {0} megabytes. "
    "Last measured usage: {0} megabytes.  Consider resubmitting with a higher request_memory."
)
OTHER_HOLDS = [
    (26, 102, "Excessive CPU usage"),
    (34, 0, "Error from slot1_1@memory01: Job has exceeded request_disk (1.00 GB)."),
    (1, 0, "via condor_hold (by user ann)"),
]
EVICTION = ()


@dataclass
class Run:
    request_mib: int
    seconds: int
    peak_kib: int
    stop: tuple = None  # This is a hold's codes and reason, or EVICTION. None is the job's exit.


@dataclass
class Job:
    cluster: int
    step: str
    names: dict
    nodes: int
    runs: list = field(default_factory=list)

    @property
    def peak_mib(self):
        return math.ceil(max(run.peak_kib for run in self.runs) / 1024)

    def gib_hours(self):
        """What it requested, left unused and lost."""
        found = [0, 0, 0]
        for run in self.runs:
            one_mib = run.seconds * self.nodes / 1024 / 3600
            found[0] += run.request_mib * one_mib
            found[1] += max(run.request_mib - self.peak_mib, 0) * one_mib
            found[2] += run.request_mib * one_mib if run.stop is not None else 0
        return found


def make(chance, scheme, naming, first_cluster=1, steps=None, samples=None):
    """Steps differ threefold or more. A sample's size moves its peaks in every step."""
    steps = steps or chance.sample(STEPS, chance.randint(1, 6))
    sizes_mib = chance.sample([100 * 3**n for n in range(7)], len(steps))
    clusters, jobs = itertools.count(first_cluster), []
    chunks = chance.choice([1, 1, 3])
    for number in range(samples or chance.choice([12, 30, 100])):
        sample, scale = SAMPLES[naming](number, chance), chance.lognormvariate(0, 0.15)
        for (step, mib), chunk in itertools.product(zip(steps, sizes_mib), range(chunks)):
            cluster = next(clusters)
            part = f"{sample}_{chunk}" if chunks > 1 else sample
            names = SCHEMES[scheme](step, part, cluster, chance)
            job = Job(cluster, step, names, nodes=4 if step == "call" else 1)
            peak_kib = int(1024 * mib * scale * chance.lognormvariate(0, 0.05)) | 1
            job.runs = _runs(chance, 128 * math.ceil(2.5 * mib / 128), peak_kib)
            jobs.append(job)
    return jobs


def _runs(chance, request_mib, peak_kib):
    def seconds():
        return chance.randrange(600, 20_000)

    if chance.random() < 0.03:  # This outlier is killed, and then succeeds with twice the request.
        killed = Run(request_mib, seconds(), 1024 * request_mib - 1, (34, 102, KILL))
        return [killed, Run(2 * request_mib, seconds(), 1800 * request_mib + 1)]
    runs = []
    while chance.random() < 0.25:
        stop = chance.choice([EVICTION, EVICTION, *OTHER_HOLDS])
        runs.append(Run(request_mib, seconds(), peak_kib, stop))
    # A job may be held at the end, for a week, and then removed.
    stop = OTHER_HOLDS[0] if chance.random() < 0.03 else None
    return [*runs, Run(request_mib, seconds(), peak_kib, stop)]


def rounded_kib(kib):
    """As the schedd rounds: up to a quarter of the nearest power of ten."""
    step = next(10**n // 4 for n in itertools.count(2) if kib < 5 * 10**n)
    return -(-kib // step) * step


START, WAIT_S, HOLD_S = 1_772_445_600, 300, 7 * 86400


def _timed(job):
    """Each run, with its start, its end and when the job next changes."""
    at = START + job.cluster + WAIT_S
    for run in job.runs:
        after = at + run.seconds + (HOLD_S if run.stop else 0)
        yield run, at, at + run.seconds, after
        at = after + WAIT_S


def _events(job):
    node = job.names.get("DAGNodeName")
    yield START + job.cluster, stories.submit(node and f"DAG Node: {node}")
    highest_kib = 0
    for run, start, end, after in _timed(job):
        for number in range(job.nodes if job.nodes > 1 else 0):
            yield start, (14, f"Node {number} executing on host: <127.0.0.1:1>\n")
        yield start, stories.execute(run.request_mib if job.nodes == 1 else None)
        # A new shadow starts from the schedd's figure, and reports only what is above that.
        kib = max(run.peak_kib, highest_kib and rounded_kib(highest_kib))
        highest_kib = max(highest_kib, run.peak_kib)
        mib = math.ceil(kib / 1024)
        if job.nodes == 1:
            yield start + 8, stories.measure(kib, kib)
        figures = mib, run.request_mib, run.request_mib
        yield end, stories.end(*figures) if run.stop is None else stories.evict(*figures)
        if run.stop:
            code, subcode, reason = run.stop
            yield end, stories.hold(code, subcode, reason.format(run.request_mib))
            yield after, stories.remove() if run is job.runs[-1] else stories.release()


def as_log(jobs):
    events = [(at, job.cluster, event) for job in jobs for at, event in _events(job)]
    return "".join(
        f"{kind:03} ({cluster:03}.000.000) "
        f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(at))} {text}...\n"
        for at, cluster, (kind, text) in sorted(events, key=lambda event: event[0])
    )


def ad_of(job):
    *_, (last, start, end, after) = _timed(job)
    kib = max(run.peak_kib for run in job.runs)
    ad = {
        "ClusterId": job.cluster,
        "ProcId": 0,
        "Owner": "ann",
        "QDate": START + job.cluster,
        "Cmd": "/wf/run.sh",
        "JobUniverse": 11 if job.nodes > 1 else 5,
        "MaxHosts": job.nodes,
        "JobStatus": 3 if last.stop else 4,
        "LastJobStatus": 5 if last.stop else 2,
        "RequestMemory": last.request_mib,
        "MemoryProvisioned": last.request_mib,
        "ResidentSetSize_RAW": kib,
        "ResidentSetSize": rounded_kib(kib),
        "JobCurrentStartDate": start,
        "EnteredCurrentStatus": after,
        "CompletionDate": 0 if last.stop else end,
        "NumJobStarts": len(job.runs),
        "RemoteWallClockTime": sum(run.seconds for run in job.runs),
        "LastRemoteWallClockTime": last.seconds,
        **job.names,
    }
    for run in [run for run in job.runs if run.stop][-1:]:
        code, subcode, reason = run.stop
        ad["LastHoldReason"] = reason.format(run.request_mib)
        ad |= {"LastHoldReasonCode": code, "LastHoldReasonSubCode": subcode}
    return ad | ({"RemoveReason": "via condor_rm (by user ann)"} if last.stop else {"ExitCode": 0})


def as_history(jobs):
    return stories.as_history(map(ad_of, jobs))
