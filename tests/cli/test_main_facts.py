"""What `job` and `waste` say first, what they leave out, and how their commands name a schedd."""

import json
import shlex
import time

import pytest

from condor_memwatch.cli import job_view
from condor_memwatch.condor.ads import JobId
from condor_memwatch.jobs import groups, sources
from jobs import schedd
from jobs.stories import ad, as_history, end, execute, grow, hold_for_memory, log, submit
from testbed.roots import CHECKOUT

CASES = CHECKOUT / "tests/cases/advice"


@pytest.fixture
def shown(memwatch, tmp_path):
    def run(command, text, *options):
        (tmp_path / "input").write_text(text)
        done = memwatch(command, tmp_path / "input", *options, LANG="C.UTF-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("command", ["job", "waste"])
def test_jobs_far_over_their_request_open_the_report(shown, command):
    ads = [ad(n) for n in range(30)] + [ad(n, request=10, peak=3000, Cmd="/hog") for n in (40, 41)]
    lines = shown(command, as_history(ads)).split("\n")
    assert lines[1] == "Over: 2 jobs used up to 300 times the request, in hog of ann."


def test_early_failures_leave_the_table_to_the_measured_jobs(memwatch):
    shown = memwatch("job", CASES / "early-failures-fill-the-table.log").stdout
    assert "Failed: 11 jobs" in shown
    assert shown.count(" finished ") == 10


@pytest.mark.parametrize("command", ["job", "waste"])
@pytest.mark.parametrize(
    ("versions", "forms"),
    [
        (["25.0.13"], (False, True)),
        (["25.14.1"], (True, False)),
        (["25.14.1", "9.0.1"], (False, True)),
        ([""], (True, True)),
    ],
)
def test_only_the_form_of_retry_that_works_is_printed(shown, command, versions, forms):
    said = [f"$CondorVersion: {version} $" for version in versions] * 20
    text = as_history(ad(n, CondorVersion=version) for n, version in enumerate(said))
    printed = shown(command, text)
    assert ("retry_request_memory" in printed, "periodic_release" in printed) == forms
    in_json = shown(command, text, "--json")
    assert "retry_request_memory" in in_json and "periodic_release" in in_json


@pytest.mark.parametrize(("peaks", "has_chart"), [(4, False), (5, True)])
def test_a_chart_needs_more_than_a_few_points(shown, peaks, has_chart):
    events = [submit(), execute(1024), *(grow(100 * n + 1) for n in range(peaks)), end()]
    assert ("┌" in shown("job", log(*events))) == has_chart


def test_the_lack_of_pss_is_explained_only_on_request(shown):
    assert "PSS" not in shown("job", as_history([ad(1)]))
    assert "No PSS" in shown("job", as_history([ad(1)]), "--all")


def test_a_job_that_has_just_begun_has_not_ended_too_soon(shown):
    running = ad(1, JobStatus=2, JobCurrentStartDate=int(time.time()) - 5)
    del running["CompletionDate"], running["ExitCode"], running["MemoryUsage"]
    assert "No samples yet: the job has just begun." in shown("job", as_history([running]))


def test_short_runs_in_a_nodes_log_are_told_where_better_figures_are(memwatch):
    shown = memwatch("job", CASES / "short-runs.dag.nodes.log").stdout
    assert "ask by the job's or the DAG's number" in shown


@pytest.mark.parametrize("command", ["job", "waste"])
def test_a_file_that_is_not_utf_8_is_called_that(memwatch, command):
    done = memwatch(command, CASES / "saved-by-powershell.txt")
    assert (done.returncode, "it is not UTF-8" in done.stderr) == (1, True)
    assert "-long" not in done.stderr


def test_by_sees_a_logs_folder(memwatch):
    done = memwatch("job", CASES / "folder-per-step", "--by", r"(\w+)/logs", "--json")
    assert {group["name"] for group in json.loads(done.stdout)["groups"]} == {"grind", "weave"}


@pytest.mark.parametrize(
    ("address", "options", "words"),
    [
        ("<1.2.3.4:9618?alias=ap2.example.org&sock=schedd_1_a>", [], ["-name", "ap2.example.org"]),
        (
            "<1.2.3.4:9618?alias=ap2&sock=second>",
            [],
            ["-addr", "<1.2.3.4:9618?alias=ap2&sock=second>"],
        ),
        ("<1.2.3.4:9618?alias=$(id)'&sock=schedd_1>", [], ["-name", "$(id)'"]),
        (
            "<1.2.3.4:5>",
            ["-name", "ap3", "-pool", "127.0.0.1:1"],
            ["-name", "ap3", "-pool", "127.0.0.1:1"],
        ),
    ],
)
def test_commands_name_the_schedd_of_a_log(shown, address, options, words):
    submitted = 0, f"Job submitted from host: {address}\n"
    text = log(submitted, execute(1024), grow(1100), hold_for_memory())
    [job] = json.loads(shown("job", text, "--json", *options))["jobs"]
    assert shlex.split(job["held_commands"][-1]) == ["condor_release", *words, "7.0"]


def test_each_schedd_in_a_history_gets_commands_of_its_own(shown):
    held = {"JobStatus": 5, "HoldReasonCode": 26, "HoldReason": "It used too much memory"}
    ads = [ad(1, GlobalJobId=f"{name}#1.0#9", **held) for name in ("ap1", "two@ap2")]
    commands = json.loads(shown("job", as_history(ads), "--json"))["summary"]["held_commands"]
    assert commands[1::2] == ["condor_release -name ap1 1.0", "condor_release -name two@ap2 1.0"]


@pytest.mark.parametrize(("largest_mib", "is_said"), [(511, True), (512, False), (None, False)])
def test_advice_that_no_node_could_run_is_called_that(capsys, largest_mib, is_said):
    records, _ = sources.gather(schedd.Schedd([schedd.job()]), [JobId(7, 0)], [])
    job_view.show(records, groups.of(records), largest_mib)
    assert ("No node in this pool could run" in capsys.readouterr().out) == is_said
