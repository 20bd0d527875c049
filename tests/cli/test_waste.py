import csv
import io
import json

import pytest

from jobs.stories import ad, as_history, execute, log

SAMPLED = {"RealMemoryUsage": 512, "SampledSecondsUsage": 3600}
ADS = [
    *(ad(n, "ann", request=2048, **SAMPLED) for n in range(20)),
    *(ad(n, "bo", request=16384, hours=2, JobBatchName="big") for n in range(20, 40)),
    ad(40, "bo", request=1024, peak=2048, JobBatchName="tight"),
    ad(41, "bo", request=99999, peak=0, JobBatchName="tight"),
    ad(42, "bo", request=99999, JobUniverse=7),
]


@pytest.fixture
def waste(memwatch, tmp_path):
    def run(ads, *options):
        (tmp_path / "history").write_text(as_history(ads))
        done = memwatch("waste", tmp_path / "history", *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in options else done.stdout

    return run


def test_owners_and_their_kinds_come_worst_first(waste):
    found = waste(ADS, "--json")
    keys = ("owner", "jobs", "measured_jobs", "requested_gib_hours", "unused_gib_hours")
    assert [[owner[key] for key in keys] for owner in found["owners"]] == [
        ["bo", 22, 21, 641, 600],
        ["ann", 20, 20, 40, 30],  # by the plugin's peak
    ]
    big, tight = found["owners"][0]["groups"]
    assert (big["name"], big["recommended_request_mib"]) == ("big", 1152)
    assert big["peaks"] == [{"up_to_mib": 1024, "jobs": 20}]
    assert (tight["recommended_request_mib"], tight["saved_gib_hours"]) == (2560, -1.5)
    assert found["summary"]["saved_gib_hours"] == 40 * (16 - 1.125) + 20 * (2 - 1.125)
    assert (found["warnings"], found["partial"]) == ([], False)


def test_the_report_has_the_figures_the_histogram_and_the_advice(waste):
    shown = waste(ADS)
    assert "Of 681 GiB-hours requested, 630 were never used" in shown
    assert "the pool would regain 612" in shown and "peak up to   1024 MiB" in shown
    assert shown.index("\nbo\n") < shown.index("request_memory = 1152 MB") < shown.index("\nann\n")


def test_every_row_can_be_listed(waste):
    ads = [ad(n, f"user{n % 12}", JobBatchName="abcde"[n // 12]) for n in range(60)]
    assert waste(ads).count("1 job requested") == 30 and "2 more owners" in waste(ads)
    assert waste(ads, "--all").count("1 job requested") == 60
    assert waste(ads, "--csv").count("\n") == 61


def test_selection(waste):
    assert [owner["owner"] for owner in waste(ADS, "--json", "--owner", "ann")["owners"]] == ["ann"]
    assert waste(ADS, "--json", "-constraint", "ClusterId < 3")["summary"]["jobs"] == 3
    assert waste(ADS, "--since", "1d").startswith("No job since ")


@pytest.mark.parametrize("command", ["job", "waste"])
def test_names_stay_text(memwatch, tmp_path, command):
    cells = {
        "=1+1": "'=1+1",
        " @x": "' @x",
        "-x": "'-x",
        "1e5": "'1e5",
        "TRUE": "'TRUE",
        'a,"b"': 'a,"b"',
        "a;=1": "a;'=1",
        "\t\x1b[2J": "??[2J",
        "3d-model": "3d-model",
    }
    ads = [ad(n, name, JobBatchName=name) for n, name in enumerate(cells)]
    (tmp_path / "history").write_text(as_history(ads))
    rows = csv.DictReader(io.StringIO(memwatch(command, tmp_path, "--csv").stdout))
    assert {(row["owner"], row["kind"]) for row in rows} == {(c, c) for c in cells.values()}
    assert "\x1b" not in memwatch(command, tmp_path, "--all").stdout


@pytest.mark.parametrize("command", ["job", "waste"])
def test_a_partial_answer_says_so(memwatch, tmp_path, command):
    (tmp_path / "history").write_text(as_history(ADS))
    (tmp_path / "history.1").write_text("nonsense")
    done = memwatch(command, tmp_path)
    assert done.returncode == 0 and "history.1" in done.stderr and "is partial" in done.stdout
    assert json.loads(memwatch(command, tmp_path, "--json").stdout)["partial"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["job.log"], "an event log names no owners"),
        (["job.log", "-global"], "only one of"),
        (["job.log", "--csv", "--json"], "not both"),
        (["job.log", "-constraint", "Owner =="], "not a ClassAd expression"),
        (["job.log", "--since", "lately"], "is not a time"),
        (["gone"], "No such file"),
        ([], "cannot ask the schedd"),
    ],
)
def test_bad_input_gets_one_line(memwatch, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.log").write_text(log(execute()))
    done = memwatch("waste", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
