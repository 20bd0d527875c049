import classad2
import pytest

from admin.slots import FIGURES, slot
from condor_memwatch.admin import causes, nodes, offers
from condor_memwatch.cli import arguments, pool
from condor_memwatch.condor.ads import JobId, checked_constraint
from condor_memwatch.condor.daemons import Daemons
from condor_memwatch.errors import MemwatchError

STARVED = {**FIGURES, "MemoryStarved": True, "MemoryHeadroom": 0, "MemwatchWithheld": 8192}
UNGATED = classad2.ExprTree("START")


@pytest.fixture
def mixed_pool(monkeypatch):
    ads = [
        slot("ok", FIGURES),
        slot("bare"),
        slot("short", FIGURES, MemoryHeadroom=2048, DetectedFreeMemory=2304),
        slot("typed", FIGURES, DetectedFreeMemory="lots", MemoryStarved=3, Cpus="x"),
        slot("silent", FIGURES, MemorySampleTime=1, MemoryStale=True),
        slot("mute", MemwatchWithheld=0),
        *[slot("sick\x1b[2J", FIGURES, MemoryStarved=True, MemoryStarvedReason="a\nb")] * 2,
    ]
    monkeypatch.setattr(Daemons, "slots", lambda *_: ads)


def test_each_node_once_and_worst_first(mixed_pool):
    found = nodes.worst_first(Daemons(1), [])
    assert [(node.node[:4], node.status, node.cores_idle_for_memory) for node in found] == [
        ("sick", "starved", 16),
        ("mute", "stale", 0),
        ("sile", "stale", 0),
        ("type", "bad-attributes", 0),
        ("shor", "short", 6),
        ("bare", "no-plugin", 0),
        ("ok", "ok", 0),
    ]


def test_a_node_that_is_shutting_down_is_not_blamed_for_its_silence(show):
    ads = [slot("n", FIGURES, MemoryStale=True, Requirements=False)]
    assert "it is shutting down" in show(ads)
    job = classad2.ClassAd("[RequestMemory = 1; Requirements = true]")
    found = causes.Matcher(job).explain(ads[0], nodes.describe("n", ads))
    assert (found.cause, found.detail) == ("draining", "the node is shutting down")


def test_names_stay_text_on_the_terminal(mixed_pool, capsys):
    pool.run(arguments.parser().parse_args(["pool"]))
    shown = capsys.readouterr().out
    assert "sick?[2J" in shown and "a?b" in shown and "22 cores idle" in shown


@pytest.mark.parametrize(
    ("differences", "is_counted"),
    [
        ({}, True),
        ({"MemwatchMode": "shed"}, True),
        ({"start": "TARGET.Wanted"}, True),
        ({"start": "TARGET.Wanted is true"}, True),
        ({"start": 'Owner =?= "boss" || KeyboardIdle > 900', "KeyboardIdle": 1}, True),
        ({"MemwatchProblem": "a bad setting"}, True),
        ({"MemwatchMode": "publish-only"}, False),
        ({"start": "false"}, False),
        ({"start": "0"}, False),
        ({"start": "KeyboardIdle > 900 && TARGET.Wanted is true", "KeyboardIdle": 1}, False),
        ({"start": "MY.IsHealthy is true", "IsHealthy": False}, False),
        ({"start": "CurrentTime < 5"}, False),
        ({"State": "Owner"}, False),
        ({"State": "Drained"}, False),
        ({"Memory": 0}, False),
        ({"Requirements": UNGATED}, False),
        ({"Requirements": False}, False),
        ({"Requirements": UNGATED, "start": "MemwatchWithheld == 0 || TARGET.Small"}, True),
    ],
    ids=str,
)
def test_only_what_the_gate_withholds_is_idle_for_memory(show, differences, is_counted):
    report = show([slot("n", STARVED, GPUs=2, **differences)], "--json")
    assert report["statuses"] == {"starved": 1}
    idle = report["cores_idle_for_memory"], report["gpus_idle_for_memory"]
    assert idle == ((8, 2) if is_counted else (0, 0))


@pytest.mark.parametrize(("headroom", "cores", "gpus"), [(7000, 2, 0), (2048, 6, 1), (0, 8, 1)])
def test_a_short_nodes_only_gpu_is_stranded_once_most_memory_is_gone(show, headroom, cores, gpus):
    ad = slot("n", FIGURES, GPUs=1, MemoryHeadroom=headroom, MemwatchWithheld=8192 - headroom)
    assert f"{cores} cores{' and 1 GPU' * gpus} idle for lack of memory" in show([ad])


def test_static_slots_that_are_withheld_whole_are_idle_whole(show):
    half = {"Cpus": 4, "GPUs": 1, "Memory": 4096, "MemwatchWithheld": 4096, "MemoryHeadroom": 4000}
    ads = [slot("n", FIGURES | half, Name=f"slot{n}@n", PartitionableSlot=False) for n in (1, 2)]
    assert "8 cores and 2 GPUs idle" in show(ads)


def test_modes_and_versions_are_tallied_where_they_are_advertised(show):
    first = {"DetectedFreeMemory": 7900, "MemorySampleTime": 95}
    ads = [
        slot("a", FIGURES),
        slot("b", FIGURES, MemwatchMode="shed"),
        slot("bare"),
        slot("old", first),
        slot("old-gate", first, MemwatchWithheld=0),
        slot("odd", FIGURES, MemwatchMode=["x"], MemwatchVersion="\x1b[2J"),
    ]
    report = show(ads, "--json")
    assert report["modes"] == {"gate": 1, "shed": 1}
    assert report["versions"] == {"1.1.0": 2, "\x1b[2J": 1}
    assert "Modes: gate on 1, shed on 1." in show(ads)
    assert "?[2J on 1" in show(ads)


@pytest.mark.parametrize(("bare", "lists_bare"), [(1, True), (pool.SMALL_POOL + 1, False)])
def test_a_large_pool_lists_what_needs_attention_and_counts_the_rest(show, bare, lists_bare):
    ads = [slot(f"fine{n}", FIGURES) for n in range(pool.SMALL_POOL)]
    assert show(ads).count("fine") == len(ads)
    ads += [slot(f"bare{n}") for n in range(bare)]
    ads += [slot("sick", STARVED), slot("odd", FIGURES, MemwatchProblem="x")]
    ads += [slot("mended", FIGURES, MemwatchLastIncident=5)]
    shown = show(ads)
    rows = {line.split()[0] for line in shown.split("\n\n")[0].split("\n")[1:] if line[0] != " "}
    assert rows == {"sick", "odd", "mended", *["bare0"] * lists_bare}
    assert f"Not listed: {len(ads) - len(rows)} nodes" in shown
    assert show(ads, "--all").count("fine") == pool.SMALL_POOL
    assert len(show(ads, "--json")["nodes"]) == len(ads)


@pytest.mark.parametrize("typed", ["n1.example.org", "N1", "slot1_1@n1.example.org", " n1 "])
def test_one_node_in_full_by_any_of_its_names(show, typed):
    job = {"DynamicSlot": True, "DSlotId": 1, "JobId": "7.0", "RemoteUser": "a\nb", "Memory": 512}
    ads = [
        slot("n1.example.org", STARVED | job, Name="slot1_1@n1.example.org", State="Claimed"),
        slot("n1.example.org", STARVED),
        slot("n10.example.org", FIGURES),
    ]
    [node] = show(ads, typed, "--json")["nodes"]
    assert [(s["name"], s["job"]) for s in node["slots"]] == [("slot1", None), ("slot1_1", "7.0")]
    assert (node["cores_idle_for_memory"], node["ad"]["MemoryStarved"]) == (8, True)
    assert "7.0 a?b" in show(ads, typed) and "n10" not in show(ads, typed)


@pytest.mark.parametrize("typed", ["n", "", '" || true || "'])
def test_an_unknown_node_is_named(show, typed):
    with pytest.raises(MemwatchError, match="the pool has no node"):
        show([slot("n1", FIGURES)], typed)


@pytest.mark.parametrize(
    ("slots", "reason"),
    [
        ([{}], None),
        ([{"start": "TARGET.Wanted is true"}], None),
        ([{"start": "false"}, {}], None),
        ([{**STARVED, "Requirements": UNGATED}], None),
        ([{"Requirements": False}], "it is shutting down"),
        ([{"start": "false"}], "the site's own START is false"),
        ([{"start": "false", **STARVED}], "the site's own START is false"),
        ([{"State": "Owner"}], "its owner is using it"),
        ([{"Draining": True}], "it is draining"),
        ([{**STARVED, "MemoryStarvedReason": "why"}], "why"),
        ([{"Memory": 0, "MemoryHeadroom": 0, "Start": True}], "all the memory that jobs can have"),
        ([{"MemwatchWithheld": 8192, "MemoryHeadroom": 0}], "all the memory that jobs can have"),
        ([{"MemwatchWithheld": 8192, "MemoryHeadroom": 372}], "no job fits in the 372 MiB"),
        ([{"MemwatchWithheld": 8192, "DetectedFreeMemory": None}], "there is no fresh figure"),
        ([{"Cpus": 0}], "its jobs have taken all the cores"),
    ],
)
def test_why_a_node_takes_no_job(slots, reason):
    found = offers.why_no_job_fits([slot("n", FIGURES, **each) for each in slots])
    assert found is None if reason is None else found.startswith(reason)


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


def test_a_sleeping_node_is_offline_whatever_its_last_ad_says(show):
    report = show([slot("n", STARVED, GPUs=2, Offline=True)], "--json")
    assert (report["statuses"], report["cores_idle_for_memory"]) == ({"offline": 1}, 0)
    assert report["nodes"][0]["available_mib"] is None
