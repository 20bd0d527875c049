import classad2
import pytest

from condor_memwatch.cli import main, pool
from condor_memwatch.condor.ads import JobId, checked_constraint
from condor_memwatch.condor.daemons import Daemons
from condor_memwatch.errors import MemwatchError
from condor_memwatch.pool import causes, nodes

SLOT = {
    "State": "Unclaimed", "Cpus": 8, "Memory": 8192, "TotalMemory": 8192, "MyCurrentTime": 100,
    "PartitionableSlot": True, "TotalSlotMemory": 8192, "TotalSlotCpus": 8,
}  # fmt: skip
FIGURES = {"DetectedFreeMemory": 7900, "MemoryHeadroom": 8192, "MemorySampleTime": 95}


def slot(name, *figures, **more):
    return classad2.ClassAd({**SLOT, "Name": f"slot1@{name}", **dict(*figures), **more})


@pytest.fixture
def mixed_pool(monkeypatch):
    ads = [
        slot("ok", FIGURES),
        slot("bare"),
        slot("short", FIGURES, MemoryHeadroom=2048, DetectedFreeMemory=2304),
        slot("typed", FIGURES, DetectedFreeMemory="lots", MemoryStarved=3, Cpus="x"),
        slot("silent", FIGURES, MemorySampleTime=1),
        slot("mute", MemwatchWithheld=0),
        *[slot("sick\x1b[2J", FIGURES, MemoryStarved=True, MemoryStarvedReason="a\nb")] * 2,
    ]
    monkeypatch.setattr(Daemons, "slots", lambda *_: ads)


def test_each_node_once_and_worst_first(mixed_pool):
    found = nodes.worst_first(Daemons(1), [])
    assert [(node.node[:4], node.status, node.cores_idle_for_memory) for node in found] == [
        ("sick", "starved", 16), ("mute", "stale", 0), ("sile", "stale", 0),
        ("type", "bad-attributes", 0), ("shor", "short", 6), ("bare", "no-plugin", 0),
        ("ok", "ok", 0),
    ]  # fmt: skip


def test_names_stay_text_on_the_terminal(mixed_pool, capsys):
    pool.run(main._parser().parse_args(["pool"]))
    shown = capsys.readouterr().out
    assert "sick?[2J" in shown and "a?b" in shown and "22 cores idle" in shown


@pytest.mark.parametrize(
    ("requirements", "cause", "detail"),
    [
        ("TARGET.Cpus >= 4", "other-resources", ""),
        ("TARGET.GPUs >= 1", "other-resources", "GPUs"),
        ('(A =?= "x&&y" || B) && (true && C > 1)', "job-requirements", "|| B and C > 1"),
        ("DetectedFreeMemory > 9000", "real-memory", "requirements want more"),
    ],
)
def test_a_busy_slot_is_told_from_an_unsuitable_one(requirements, cause, detail):
    job = classad2.ClassAd(f"[RequestMemory = 1; RequestCpus = 1; Requirements = {requirements}]")
    ad = slot("n", FIGURES, Start=True, Requirements=True, Cpus=2, GPUs=0, TotalSlotGPUs=1)
    found = causes.Matcher(job).explain(ad, nodes.describe("n", [ad]))
    assert found.cause == cause and detail in found.detail


@pytest.mark.parametrize(
    ("text", "parsed"),
    [("12", (12, None)), ("12.3", (12, 3)), ("(012.000.000)", (12, 0)), ("1 || true", None)],
)
def test_job_numbers(text, parsed):
    assert JobId.parse(text) == parsed


@pytest.mark.parametrize("text", ["", "Memory >", "a b", "a) || (b", "a; b = c", '"open', r"a \ b"])
def test_a_malformed_constraint_is_refused(text):
    with pytest.raises(MemwatchError, match="not a ClassAd expression"):
        checked_constraint(text)
