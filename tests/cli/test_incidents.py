import datetime
import gzip
import json
import time

import pytest

import journals
from agent.world import EPOCH, World
from condor_memwatch.agent.journal import entries as journal
from condor_memwatch.agent.journal.entries import Entry, JobNote, Victim
from condor_memwatch.cli import times
from condor_memwatch.errors import MemwatchError
from condor_memwatch.linux.processes import Outsider
from testbed.roots import CHECKOUT


def two_incidents():
    """A kill from 08:00:10 UTC, and a full tmpfs an hour later."""
    world = World().run(10).grow("mat\x1b[2Jlab", 1100, 50).run(17.3).kill("1.2").run(5)
    world.outsiders.clear()
    world.run(90).now_s = 3600
    return "".join(map(journal.line, world.run(1).leave(100).run(20).entries()))


TEXT = two_incidents()


@pytest.fixture
def ask(memwatch, tmp_path):
    def run(*options, text=TEXT):
        (tmp_path / "copy").write_bytes(text.encode())
        done = memwatch("incidents", tmp_path / "copy", *options, TZ="UTC", LANG="C.UTF-8")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in options else done.stdout

    return run


def test_the_keys_of_the_contract(ask):
    report = ask("--json")
    first, second = report["incidents"]
    assert (first["oom_kills"], first["culprit"], first["victims"]) == (1, "mat\x1b[2Jlab", ["1.2"])
    assert EPOCH + 10 < first["start"] < first["end"] < EPOCH + 122 and first["has_ended"]
    assert (second["culprit"], second["victims"], second["has_ended"]) == ("tmpfs", [], False)
    assert report["would_have_refused"] == 0 < report["gate_cost_core_hours"]


def test_the_dry_runs_are_summed_by_node(ask):
    would_shed = {"victims": (Victim("1.0", owner="ann"),)}
    entries = [
        Entry(EPOCH, "tally", "healthy", "small", could_gain_core_s=1800),
        Entry(EPOCH + 9, "would-shed", "healthy", "small", **would_shed),
        Entry(EPOCH, "tally", "healthy", "large", could_gain_core_s=3600),
        Entry(EPOCH + 600, "tally", "healthy", "large", could_gain_core_s=3600),
    ]
    report = ask("--json", text="".join(map(journal.line, entries)))
    assert (report["lending_could_gain_core_hours"], report["would_have_shed"]) == (2.5, 1)
    assert [list(node.values()) for node in report["dry_runs"]] == [
        ["large", 2, 0],
        ["small", 0.5, 1],
    ]


def test_what_borrowers_gained_and_what_they_redid(ask):
    borrower = Victim("1.0", owner="ann", was_borrower=True)
    entries = [
        Entry(EPOCH, "tally", "healthy", borrowed_core_s=9000),
        Entry(EPOCH + 60, "shed", "healthy", victims=(borrower,), redone_core_s=1800),
    ]
    text = "".join(map(journal.line, entries))
    report = ask("--json", text=text)
    assert (report["lending_gained_core_hours"], report["lending_redone_core_hours"]) == (2, 0.5)
    shown = ask(text=text)
    assert "gained 2 core-hours. Another 0.5" in shown and "was a borrower, and was shed" in shown


@pytest.mark.parametrize(("mib", "is_named"), [(200, False), (2000, True)])
def test_htcondors_own_daemon_is_an_outsider_only_if_it_is_large(ask, mib, is_named):
    outsiders = (Outsider("matlab", 7, 3000), Outsider("condor_schedd", 8, mib))
    entry = Entry(EPOCH, "state", "starved", ram_mib=8192, available_mib=9, outsiders=outsiders)
    shown = ask(text=journal.line(entry))
    assert ("matlab" in shown, "condor_schedd" in shown) == (True, is_named)


def test_the_story_has_a_chart_the_culprit_and_the_victim(ask):
    shown = ask("--since", "2027-01-15 08:00", "--until", "08:30")
    assert "available MiB, of 2048 MiB" in shown and "┌" in shown and "\x1b" not in shown
    assert "Culprit: mat?[2Jlab" in shown and "1 incident." in shown
    assert "job 1.2 of ann@ap (using 240 MiB, requested 256 MiB) killed, through no fault" in shown


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ("--since 2027-01-15T08:30", 1),
        ("--until 2027-01-14", 0),
        ("--since 2027-01-15 --until 2027-01-15", 2),
        (f"--until {EPOCH + 30}", 1),
        ("--since 2027-01-15T10:00:30+02:00", 2),
        ("--since 2027-01-16", 0),
    ],
)
def test_a_period_gives_the_incidents_that_touch_it(ask, options, found):
    assert len(ask("--json", *options.split())["incidents"]) == found


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.rstrip(),
        TEXT.replace("\n", "\n\n"),
        TEXT * 2,
        "".join(reversed(TEXT.splitlines(keepends=True))),
        TEXT.replace("\n", "\n\0\0\0"),
        TEXT.replace('"event"', '"a later field":[1],"event"'),
    ],
    ids=["windows", "no-end", "spaced", "twice", "reversed", "zeros", "newer"],
)
def test_a_copy_gives_the_same_however_it_was_saved(ask, saved):
    assert ask("--json", text=saved) == ask("--json")


@pytest.mark.parametrize(
    "flaw",
    [
        '{"version":1,"ti',
        "[1]",
        '{"version":2,"time":1}',
        "[" * 99_999,
        '{"version":1,"time":"x","event":"kill","state":"short"}',
        '{"version":1,"time":1e99,"event":"kill","state":"short"}',
        '{"version":1,"time":1,"event":"kill","state":"short","victims":[{"job":3}]}',
        '{"version":1,"time":1,"event":"kill","state":"short","samples":[[1]]}',
    ],
    ids=range(8),
)
def test_a_bad_line_is_named_and_the_rest_is_read(tmp_path, flaw):
    (tmp_path / "copy").write_text(f"{flaw}\n{TEXT}")
    entries, _, warnings = journals.read(tmp_path / "copy")
    assert len(entries) == TEXT.count("\n")
    assert len(warnings) == 1 and "line 1 is skipped" in warnings[0]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"executable = x\n", [], "not a condor-memwatch journal"),
        (bytes(range(256)) * 9999, [], "not a condor-memwatch journal"),
        (None, [], "No such file"),
        (b"", ["--since", "25:00"], "is not a time"),
        (b"", ["--since", "1h", "--until", "2h"], "is before"),
    ],
    ids=["text", "binary", "missing", "bad-time", "backwards"],
)
def test_bad_input_gets_one_line(memwatch, tmp_path, content, options, message):
    if content is not None:
        (tmp_path / "x").write_bytes(content)
    done = memwatch("incidents", tmp_path / "x", *options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_a_folder_of_several_nodes_journals(memwatch, tmp_path):
    for node in "ab":
        (tmp_path / node).mkdir()
        (tmp_path / node / "MemwatchJournal").write_text(TEXT.replace(':"node"', f':"{node}"'))
    found = json.loads(memwatch("incidents", tmp_path, "--json").stdout)["incidents"]
    assert [incident["node"] for incident in found] == ["a", "b", "a", "b"]


def test_a_gzipped_file_is_read_and_a_stray_one_is_named_and_left(memwatch, tmp_path):
    packed = gzip.compress(TEXT.encode())
    (tmp_path / "MemwatchJournal.old.gz").write_bytes(packed)
    (tmp_path / "MemwatchJournal.cut.gz").write_bytes(packed[:99])
    (tmp_path / ".MemwatchJournal.swp").write_bytes(b"b0VIM 9.0\0\n" * 99)
    (tmp_path / "MemwatchJournal.link").symlink_to("nowhere")
    done = memwatch("incidents", tmp_path, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, len(report["incidents"]), len(report["warnings"])) == (0, 2, 2)


def test_nodes_and_culprits_are_ranked_by_their_harm(memwatch, tmp_path):
    def starved(node, culprit, hours, **more):
        began = Entry(0, "kill" if more else "state", "starved", node, culprit=culprit, **more)
        return began._replace(would_have_refused=2), Entry(hours * 3600, "state", "healthy", node)

    runaway = {"culprit_kind": "job", "jobs": (JobNote("7.0", owner="ann"),), "oom_kills": 1}
    entries = [*starved("a", "matlab", 1), *starved("b", "matlab", 5)]
    entries += starved("c", "7.0", 0.5, victims=(Victim("1.0"),), **runaway)
    (tmp_path / "all").write_text("".join(map(journal.line, entries)))
    report = json.loads(memwatch("incidents", tmp_path / "all", "--json").stdout)
    assert [(row["node"], row["hours"]) for row in report["nodes"]] == [
        ("c", 0.5),
        ("b", 5),
        ("a", 1),
    ]
    ranked = [(row["culprit"], row["nodes"], row["victims"]) for row in report["culprits"]]
    assert ranked == [("jobs of ann", 1, 1), ("matlab", 2, 0)] and report["would_have_refused"] == 6
    assert "jobs of ann" in memwatch("incidents", tmp_path / "all").stdout


def test_at_its_worst_is_the_worst_and_its_rows_add_up(ask):
    world = World(8192).run(10)
    for available in (3000, 240, 150, 40, 200):
        world.leave(available).run(10)
    text = "".join(map(journal.line, world.leave(7000).run(30).entries()))
    [incident] = ask("--json", text=text)["incidents"]
    assert incident["reason"].startswith("40 MiB available") and incident["available_mib"] == 40
    assert incident["holdings"] == {"jobs": 960, "programs": 17, "tmpfs": 6975, "kernel": 200}
    assert "6975 MiB  outside HTCondor: tmpfs" in ask(text=text)


def test_a_kills_worst_is_from_before_it(ask):
    first = ask("--json")["incidents"][0]
    assert first["available_mib"] == min(sample["available_mib"] for sample in first["samples"])
    assert first["reason"].startswith(f"{first['available_mib']} MiB available, and the kernel")


def incidents_of(folder, *entries):
    (folder / "copy").write_text("".join(map(journal.line, entries)))
    return journals.read(folder / "copy")[1]


@pytest.mark.parametrize(
    ("restart_s", "spans"), [(60, [(0, 9000)]), (8000, [(0, 0), (8000, 9000)])]
)
def test_an_incident_outlasts_a_restart_but_not_a_long_silence(tmp_path, restart_s, spans):
    entries = [Entry(0, "state", "short"), Entry(restart_s, "start", "short")]
    found = incidents_of(tmp_path, *entries, Entry(9000, "state", "healthy"))
    assert [(incident.start, incident.end) for incident in found] == spans


def test_a_job_that_was_not_shed_after_all_is_no_victim(tmp_path):
    shed = Entry(0, "shed", "starved", victims=(Victim("1.0"),))
    [incident] = incidents_of(tmp_path, shed, shed._replace(event="not-shed"))
    assert incident.losses == []


def test_format_1_as_a_real_node_wrote_it(memwatch):
    done = memwatch("incidents", CHECKOUT / "tests/cases/journals/version-1.jsonl", "--json")
    report = json.loads(done.stdout)
    told = [
        (i["culprit"], i["culprit_kind"], len(i["victims"]))
        for i in report["incidents"]
        if i["oom_kills"]
    ]
    assert told == [("matlab", "process", 1)] and report["warnings"] == []


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("03:00", "3:30", ("03-02 03:00", "03-02 03:30")),
        ("23:00", "01:00", ("03-01 23:00", "03-02 01:00")),
        ("09:00", "11:00", ("03-02 09:00", "03-02 11:00")),
        ("yesterday 3:00", "Today", ("03-01 03:00", "03-02 23:59")),
        (" 2 hours ago", "30m", ("03-02 08:00", "03-02 09:30")),
        ("2026-02-27", "now", ("02-27 00:00", "03-02 10:00")),
        ("2026-02", "2026-02", ("02-01 00:00", "02-28 23:59")),
        ("2025-11", "2025-12", ("11-01 00:00", "12-31 23:59")),
    ],
)
def test_times_as_admins_type_them(since, until, expected):
    now = datetime.datetime(2026, 3, 2, 10).timestamp()
    found = times.period(since, until, now)
    assert tuple(times.shown(moment, "%m-%d %H:%M") for moment in found) == expected


@pytest.mark.parametrize("typed", ["", "3", "soon", "2026-13-01", "2026-13", "0001-01-01"])
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(MemwatchError, match="is not a time"):
        times.period(typed, None, time.time())
