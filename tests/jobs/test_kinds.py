"""Which jobs are of one kind, and what the kind is called."""

import itertools
import random

import pytest

from condor_memwatch.errors import MemwatchError
from condor_memwatch.jobs import groups, kinds
from condor_memwatch.jobs.record import Names, Record
from jobs.stories import finished

TREES = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "yew"]
WELLS = [f"{row}{column:02}" for row in "ABCDEFGH" for column in range(1, 13)]


def jobs(form, peak_mib, *parts, called="node", spread=0.03, request_mib=65536):
    """A job for each way to fill in the name."""
    chance = random.Random(form)
    return [
        finished(
            request_mib,
            peak_mib and round(peak_mib * chance.lognormvariate(0, spread)),
            60,
            **{called: form.format(*some)},
        )
        for some in itertools.product(*parts)
    ]


def sized(form, samples, *parts):
    """Each sample has its own size, within a factor of three."""
    chance = random.Random(form)
    return [
        job
        for sample in samples
        for job in jobs(form, 1000 * 3 ** chance.random(), [sample], *parts)
    ]


def found(records, by="auto"):
    return {group.name: group.jobs for group in groups.of(records, kinds.GroupBy.parse(by)).groups}


def batch(name, peak_mib, count):
    return jobs(name, peak_mib, called="batch") * count


def program(path, peak_mib, *parts):
    return jobs(path, peak_mib, *parts, called="executable")


N = range(20)
UUIDS = [f"{n:08x}-e89b-12d3-a456-426614174000" for n in range(0xA000_0001, 0xA000_0015)]
WORKFLOWS = {
    "one step": (jobs("split_{}", 900, N), {"split": 20}),
    "a joined number": (jobs("node{}", 900, N), {"node": 20}),
    "a number that is part of the name": (jobs("bowtie2_{}", 900, N), {"bowtie2": 20}),
    "a single node": (jobs("1267647_DS", 900), {"DS": 1}),
    "numbers alone": (jobs("{}", 900, N), {"unnamed jobs": 20}),
    "samples alone": (jobs("{}", 900, TREES), {"unnamed jobs": 11}),
    "wells alone": (jobs("{}_{}", 900, WELLS, "12"), {"unnamed jobs": 192}),
    "a few one-off steps": (jobs("{}", 900, ["a", "merge"]), {"a": 1, "merge": 1}),
    "joined numbers": (jobs("{}{}", 900, ["map", "sum"], N), {"map": 20, "sum": 20}),
    "steps with equal peaks": (jobs("{}_{}", 900, ["map", "sum"], TREES), {"map": 11, "sum": 11}),
    "steps with no peaks": (jobs("{}_{}", None, TREES, ["map", "sum"]), {"map": 11, "sum": 11}),
    "more steps than samples": (
        [job for n, tree in enumerate(TREES) for job in jobs(tree + "_{}", 50 << n, ["pat", "mo"])],
        dict.fromkeys(TREES, 2),
    ),
    "numbered steps": (
        jobs("step1_{}", 900, TREES) + jobs("step2_{}", 2000, TREES),
        {"step1": 11, "step2": 11},
    ),
    "steps that are numbers": (
        jobs("stage_1_{}", 900, N) + jobs("stage_2_{}", 4000, N),
        {"stage_1": 20, "stage_2": 20},
    ),
    "steps that are letters": (jobs("B{}", 900, N) + jobs("C{}", 9000, N), {"B": 20, "C": 20}),
    "a step that has not run": (
        jobs("qc+raw_{}", 900, N) + jobs("qc+cut_{}", None, N),
        {"qc+raw": 20, "qc+cut": 20},
    ),
    "one step between others": (
        jobs("wf_split", 90) + jobs("wf_fit_{}", 900, N) + jobs("wf_merge", 30_000),
        {"wf_split": 1, "wf_fit": 20, "wf_merge": 1},
    ),
    "a rare giant": (
        jobs("wf_{}_{}", 300, ["a", "b", "c"], range(999)) + jobs("wf_big_{}", 40_000, range(3)),
        {"wf": 2997, "wf_big": 3},
    ),
    "an outlier": (jobs("map_{}", 900, TREES) + jobs("map_giant", 20_000), {"map": 12}),
    "paired reads": (sized("map_{}_R{}", WELLS, "12"), {"map": 192}),
    "samples in chunks": (sized("call_{}_{}", TREES, N), {"call": 220}),
    "chromosomes": (sized("call_chr{}_{}", range(1, 23), WELLS), {"call_chr": 2112}),
    "two parts that both matter": (
        jobs("sort_bam_{}", 9000, N)
        + jobs("sort_vcf_{}", 900, N)
        + jobs("index_bam_{}", 500, N)
        + jobs("index_vcf_{}", 50, N),
        {"sort_bam": 20, "sort_vcf": 20, "index_bam": 20, "index_vcf": 20},
    ),
    "hashes with two requests": (
        jobs("{}", 300, UUIDS[:9], request_mib=512) + jobs("{}", 9000, UUIDS[9:]),
        {"unnamed jobs, by request 512 MB": 9, "unnamed jobs, by request 65536 MB": 11},
    ),
    "one word and two requests": (
        jobs("job_{}", 300, UUIDS[:9], request_mib=512) + jobs("job_{}", 9000, UUIDS[9:]),
        {"job, by request 512 MB": 9, "job, by request 65536 MB": 11},
    ),
    "many one-off programs": (
        program("/bin/{}{}", 90, "abcd", TREES) + program("/bin/{}{}", 3000, "efgh", TREES),
        {letter + tree: 1 for letter in "abcdefgh" for tree in TREES},
    ),
    "batches that are alike": (
        batch("sim_old", 900, 10) + batch("sim_new", 900, 10),
        {"sim_old": 10, "sim_new": 10},
    ),
    "a batch for each night": (
        batch("night-1", 900, 10) + batch("night-2", 900, 10),
        {"night": 20},
    ),
    "a batch for each sample": (jobs("map-{}", 900, TREES, called="batch") * 10, {"map": 110}),
    "programs that are alike": (
        program("/bin/{}.sh", 900, ["plot", "find"]) * 2,
        {"plot.sh": 2, "find.sh": 2},
    ),
    "scripts of one stem": (program("/a/go.{}", 900, ["sh", "py"]) * 2, {"go.sh": 2, "go.py": 2}),
    "programs of one name": (
        program("/a/run_{}/go.sh", 900, N) + program("/b/go.sh", 9000) * 5,
        {"/a/run/go.sh": 20, "/b/go.sh": 5},
    ),
    "any alphabet": (jobs("{}_{}", 900, ["größe", "对齐"], N), {"größe": 20, "对齐": 20}),
}


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_workflows(workflow):
    records, expected = WORKFLOWS[workflow]
    assert found(records) == expected
    assert sorted(found(records[::-1]).values()) == sorted(expected.values())


def test_nodes_of_one_name_that_run_two_programs_are_two_kinds():
    records = [
        finished(2048, 900, 60, node=f"job{n}", executable=("/bin/plot", "/bin/find")[n % 2])
        for n in range(20)
    ]
    assert found(records) == {"job (plot)": 10, "job (find)": 10}


@pytest.mark.parametrize(
    ("by", "kind"),
    [
        ("auto", "a"),
        ("node", "a"),
        ("batch", "b+5"),
        ("executable", "python3 c.py"),
        ("cluster", "cluster 5"),
        (r"_\d", "_1"),
        (r"(\w)\+(\d)", "b_5"),
        (r"--size (\d+)", "9"),
    ],
)
def test_the_way_to_group_can_be_chosen(by, kind):
    command = {"executable": "/bin/python3", "arguments": "-u /x/c.py --size 9"}
    assert found([Record("5.1", names=Names("a_1", "b+5", **command))], by) == {kind: 1}


def test_a_job_that_a_pattern_misses_goes_by_the_default():
    records = jobs("{}_{}", 900, ["map", "sum"], TREES)
    assert found(records, "^sum_[a-c]") == {"map": 11, "sum": 8, "sum_a": 1, "sum_b": 1, "sum_c": 1}


@pytest.mark.parametrize(
    ("by", "message"),
    [("nodes", "no job has the attribute"), ("^x", "matches no job"), ("a(", "is none of those")],
)
def test_a_way_that_says_nothing_is_refused(by, message):
    with pytest.raises(MemwatchError, match=message):
        found(jobs("a_{}", 900, N), by)
