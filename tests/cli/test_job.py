import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest

from condor_memwatch.jobs import eventlog
from jobs import logs
from testbed.roots import CHECKOUT

EVENTS = logs.story() + logs.story(proc=1, peaks=(30, 40, 900))
PEAKS = {"7.0": 250, "7.1": 900}
XML_HEADER = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
FORMS = {
    "iso": logs.classic(EVENTS),
    "old-dates": logs.classic(EVENTS, date="03/01"),
    "xml": XML_HEADER + logs.as_xml(EVENTS) + "</classads>\n",
    "xml-fragment": logs.as_xml(EVENTS),
    "json": logs.as_json(EVENTS),
    "json-lines": logs.as_json(EVENTS, indent=None),
    "mixed": logs.classic(EVENTS[:3]) + logs.as_json(EVENTS[3:6]) + logs.as_xml(EVENTS[6:]),
}
SAVINGS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "doubled": lambda text: text.replace("...\n", "...\n\n...\n"),
    "no-last-newline": str.rstrip,
}


@pytest.fixture
def report(memwatch, tmp_path):
    def run(text, *options):
        (tmp_path / "job.log").write_bytes(text.encode())
        done = memwatch("job", tmp_path / "job.log", *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in options else done.stdout

    return run


def peaks(report):
    return {job["job"]: job["peak_memory_mib"] for job in report["jobs"]}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_figures(report, form, saving):
    found = report(SAVINGS[saving](FORMS[form]), "--json")
    assert (peaks(found), found["warnings"]) == (PEAKS, [])
    job = found["jobs"][0]
    assert (job["request_memory_mib"], job["recommended_request_mib"]) == (1000, 384)
    assert (job["average_memory_mib"], job["peak_pss_mib"], job["average_cpu_cores"]) == (
        None,
        None,
        0.5,
    )
    assert found["summary"]["wasted_mib"] == 750 + 100


@pytest.mark.parametrize("write", [logs.classic, logs.as_json, logs.as_xml])
def test_a_last_event_cut_anywhere_is_mentioned_and_never_misread(write):
    whole, last = write(EVENTS), write(logs.story(proc=2, peaks=(123456,))[2:3]).rstrip()
    for length in range(1, len(last)):
        records, warnings = {}, []
        eventlog.add([whole + last[:length]], records, warnings.append)
        found = {job: record.peak_mib for job, record in records.items()}
        assert found.pop("7.2", None) in (None, 123456)
        assert found == PEAKS and warnings, last[:length]


@pytest.mark.parametrize(
    "flaw",
    [
        "006 (007.000.000) gibberish\n...\n",
        "some note\n",
        "{\n  broken\n}\n",
        "<c>\n<a\n</c>\n",
        "005 (007.000.000) 2026-03-01 10:00:00 Job terminated.\n",
    ],
)
def test_a_flaw_in_the_middle_is_named_and_the_rest_is_read(report, flaw):
    head = logs.classic(EVENTS[:3])
    found = report(head + flaw + logs.classic(EVENTS[3:]), "--json")
    assert peaks(found) == PEAKS
    assert f"line {head.count(chr(10)) + 1}:" in found["warnings"][0]


def test_a_rerun_keeps_the_highest_peak(report):
    text = logs.classic(logs.story(peaks=(700,))[:3] + logs.story(peaks=(50,))[1:])
    assert peaks(report(text, "--json")) == {"7.0": 700}


def test_a_held_job_gets_its_reason_its_commands_and_no_lecture(report):
    reason = "\x1b[2J[bold]over cgroup memory limit of 300 megabytes. Peak usage: 320 megabytes."
    shown = report(logs.classic([*logs.story()[:4], (7, 0, 12, 50, "", {"HoldReason": reason})]))
    assert reason.replace("\x1b", "?") in shown
    assert "\ncondor_qedit -name '<127.0.0.1:1>' 7.0 RequestMemory 640\n" in shown
    assert "\ncondor_release -addr '<127.0.0.1:1>' 7.0\n" in shown
    assert shown.endswith("\nrequest_memory = 640 MB\n")
    assert not any(word in shown for word in ("006", "PSS", "average"))


def test_every_row_can_be_listed(report):
    text = "".join(logs.classic(logs.story(proc=n)) for n in range(30))
    assert "and 20 more, which --all lists" in report(text)
    assert report(text, "--all").count(" finished ") == 30
    rows = list(csv.DictReader(io.StringIO(report(text, "--csv"))))
    assert [(row["proc"], row["peak_memory_mib"]) for row in rows] == [
        (str(proc), "250") for proc in range(30)
    ]
    assert [rows[proc]["job"] for proc in (0, 1, 10)] == ["7.0", "7.1", "'7.10"]


def test_a_terminal_gets_a_progress_bar(tmp_path):
    (tmp_path / "job.log").write_text(FORMS["iso"])
    terminal, its_end = pty.openpty()
    done = subprocess.run(
        [sys.executable, "-m", "condor_memwatch", "job", "--json", tmp_path / "job.log"],
        env={"TERM": "xterm", "LANG": "C.UTF-8", "CONDOR_CONFIG": "ONLY_ENV"},
        cwd=CHECKOUT / "lib",
        stdout=subprocess.PIPE,
        stderr=its_end,
        check=True,
    )
    assert b"100%" in os.read(terminal, 1 << 16) and peaks(json.loads(done.stdout)) == PEAKS


def test_many_jobs_show_the_spread_and_the_waste(report):
    shown = report("".join(logs.classic(logs.story(proc=n, peaks=(n + 1,))) for n in range(600)))
    assert "600 jobs" in shown and "300 MiB" in shown and "Wasted: 409.9 GiB" in shown


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no events"),
        (b"executable = x\nqueue\n", "not a job event log"),
        (bytes(range(256)) * 9999, "not a job event log"),
        (b'{"a": 1}\n', "no job's events"),
        (None, "No such file"),
    ],
    ids=["empty", "text", "binary", "other-json", "missing"],
)
def test_what_is_no_log_gets_one_line(memwatch, tmp_path, content, message):
    if content is not None:
        (tmp_path / "x").write_bytes(content)
    done = memwatch("job", tmp_path / "x", "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("held-for-memory", {"143499.0": 8128}),
        ("doubled-separator", {"70293.0": 1759, "81248.0": 3162}),
        ("evicted-then-rerun", {"164275.0": 52}),
        ("still-running", {"5993.0": 47}),
    ],
)
def test_public_logs(report, name, expected):
    path = CHECKOUT.parent / f"shared/cases/joblogs/{name}.log"
    if not path.exists():
        pytest.skip("other people's logs are not part of the project")
    assert peaks(report(path.read_text(), "--json")) == expected
