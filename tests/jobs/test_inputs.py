"""The files that users have, in the states that they have them."""

import gzip
import itertools
import json
import os
import threading
import time

import pytest

from condor_memwatch.condor.jobad import JobAd
from condor_memwatch.errors import MemwatchError
from condor_memwatch.jobs import groups, report
from jobs.retried import STORY, WHOLE, endings
from jobs.stories import (
    ad,
    as_history,
    as_long,
    end,
    execute,
    log,
    submit,
)

ADS = [ad(1, JobBatchName='a "b" \\'), ad(2, "bo", peak=300, CompletionDate=9000)]
FORMS = {
    "history": as_history(ADS),
    "long": as_long(ADS),
    "condor_q": "\n\n-- Schedd: ap : <127.0.0.1:1> @ 03/01/26\n" + as_long(ADS),
    "json": "[\n" + "\n,\n".join(json.dumps(one, indent=2) for one in ADS) + "\n]\n",
    "one line": json.dumps(ADS),
    "json lines": "\n".join(map(json.dumps, ADS)),
}
SAVINGS = {
    "clean": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_ads_gives_the_same_figures(read, form, saving):
    records, warnings = read({"file": SAVINGS[saving](FORMS[form])})
    found = [(r.job, r.owner, r.names.batch, r.peak_mib, r.run_s) for r in records]
    assert found == [("1.0", "ann", 'a "b" \\', 1024, 3600), ("2.0", "bo", "", 300, 8000)]
    assert warnings == []


@pytest.mark.parametrize("form", ["history", "json"])
@pytest.mark.parametrize(
    ("selection", "jobs"),
    [
        ({"owners": ["bo"]}, ["2.0"]),
        ({"owners": ["bo", "ann"]}, ["1.0", "2.0"]),
        ({"owners": ['x") || true || ("', "b\\", "Bo"]}, []),
        ({"constraints": ["memoryusage > RequestMemory / 8"]}, ["1.0"]),
        ({"constraints": ['regexp("\\w \\S", JobBatchName)', "ExitCode + 1"]}, ["1.0"]),
        ({"since": 5000}, ["2.0"]),
    ],
)
def test_selection(read, form, selection, jobs):
    assert [record.job for record in read({"file": FORMS[form]}, **selection)[0]] == jobs


def test_a_log_is_selected_by_time_and_says_that_it_has_no_owners(read):
    files = {"a.log": WHOLE, "b.log": log(*STORY, job="8.0", day="2026-05-01")}
    april = time.mktime((2026, 4, 1, 0, 0, 0, 0, 0, -1))
    assert [record.job for record in read(files, since=april)[0]] == ["8.0"]
    with pytest.raises(MemwatchError, match="an event log has no job ads"):
        read(files, owners=["ann"])


def test_a_formula_is_evaluated_with_all_that_it_refers_to():
    job = JobAd.parse('A = b * 2\nB = C.x + size(D)\nC = [ x = 3 ]\nD = "a\\b"\nE = E\nF = (')
    assert [job.get(name) for name in "AEFG"] == [12, None, None, None]


@pytest.mark.parametrize("names", list(itertools.permutations(["log.2.gz", "log.1", "log"])))
def test_rotated_logs_in_any_order(read, names):
    parts = {
        "log.2.gz": gzip.compress(log(*STORY[:2]).encode()),
        "log.1": log(*STORY[2:5], from_minute=2),
        "log": log(*STORY[5:], from_minute=5),
    }
    [record], warnings = read({name: parts[name] for name in names})
    assert (endings(record), warnings) == ([(128, "held"), (512, "succeeded")], [])


@pytest.mark.parametrize("cut", range(1, len(STORY)))
def test_a_job_that_is_in_several_logs_counts_once(read, cut):
    files = {
        "job.log": WHOLE,
        "twice.log": WHOLE * 2,
        "EventLog.old": log(*STORY[:cut]),
        "EventLog": log(*STORY[cut:], from_minute=cut),
        "tail.log": log(*STORY[cut:], from_minute=cut),
    }
    [record], _ = read(files)
    assert (endings(record), record.peak_mib) == ([(128, "held"), (512, "succeeded")], 210)


def test_jobs_that_share_a_number_stay_apart(read):
    later = log(submit(), execute(), end(50), day="2026-04-01")
    for files in ({"b": later, "a": WHOLE}, {"a": WHOLE + later}):
        assert [record.peak_mib for record in read(files)[0]] == [210, 50]
    assert len(read({"a": WHOLE, "b": WHOLE.replace("127.0.0.1", "127.0.0.2")})[0]) == 2
    assert len(read({"a": WHOLE, "history": as_history([ad(7)])})[0]) == 2


def test_a_jobs_ad_and_its_log_make_one_record(read):
    submitted = int(time.mktime((2026, 3, 1, 10, 0, 0, 0, 0, -1)))
    ads = [ad(7, request=512, peak=210, QDate=submitted, MemoryProvisioned=512)]
    [record], _ = read({"a": WHOLE, "history": as_history(ads), "again": json.dumps(ads)})
    assert (record.owner, endings(record)) == ("ann", [(128, "held"), (512, "succeeded")])


def test_a_folder_has_other_files_too(read):
    os.mkfifo("pipe")
    files = {
        "deep/job.log": WHOLE,
        "job.out": "hello",
        "job.sub": "iwd = .\nqueue",
        "empty.log": "",
    }
    files |= {"epoch_history.1": FORMS["history"], "job_queue.log": "107 1", "SchedLog": "x"}
    [record], warnings = read({**files, "core": bytes(range(256))}, paths=[".", "deep/job.log"])
    assert (record.peak_mib, warnings) == (210, [])


def test_a_pipe_is_read_once(read):
    os.mkfifo("pipe")

    def write():
        with open("pipe", "wb") as pipe:
            pipe.write(gzip.compress(WHOLE.encode()))

    threading.Thread(target=write, daemon=True).start()
    assert read({}, paths=["pipe"])[0][0].peak_mib == 210


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(WHOLE.encode())[:60], "the compressed file is damaged"),
        (b"\x1f\x8b" + bytes(99), "the compressed file is damaged"),
        (bytes(range(256)), "not a job event log"),
        (as_history([ad(1)])[:-60], "line 1: skipped a damaged ad"),
        (FORMS["json"][:99], "line 2: the JSON is damaged or cut short"),
        (as_long([ad(1, Environment="x" * (1 << 20))]), "over the limit of 1 MiB"),
        (json.dumps([ad(1, Environment="x" * (1 << 20))]), "over the limit of 1 MiB"),
        (log((8, "x" * (1 << 20) + "\n")), "over the limit of 1 MiB"),
        ('{"ClusterId": ' + "[" * 99999, "the JSON is damaged"),
    ],
    ids=range(9),
)
def test_a_damaged_file_is_named_and_the_rest_count(read, content, message):
    [record], [warning] = read({"bad.log": content, "good.log": WHOLE})
    assert record.peak_mib == 210 and warning.startswith("bad.log: ") and message in warning
    with pytest.raises(MemwatchError, match=message):
        read({"bad.log": content})


def test_a_missing_file_is_named_and_the_rest_count(read):
    records, warnings = read({"good.log": WHOLE}, paths=["gone.log", "good.log"])
    assert (len(records), warnings) == (1, ["gone.log: No such file or directory"])


def test_a_history_that_is_cut_anywhere_is_never_misread(read):
    first, whole = as_history(ADS[:1]), FORMS["history"]
    for length in range(len(first) + 1, whole.rindex("***")):
        records, warnings = read({"history": whole[:length]})
        assert [record.job for record in records] == ["1.0"] and warnings, length


def test_endless_input_is_refused_without_being_read_to_its_end(read):
    os.mkfifo("pipe")
    written = []

    def write():
        with open("pipe", "wb", buffering=0) as pipe, pytest.raises(BrokenPipeError):
            pipe.write(b"ClusterId = 1\nA = ")
            while True:
                written.append(pipe.write(b"x" * 65536))

    threading.Thread(target=write, daemon=True).start()
    with pytest.raises(MemwatchError, match="over the limit"):
        read({}, paths=["pipe"])
    assert sum(written) < 2 << 20


def test_a_files_flaws_are_counted_past_ten(read):
    _, warnings = read({"a": WHOLE + "006 (007.000.000) gibberish\n...\n" * 500})
    assert (len(warnings), warnings[-1]) == (11, "a: and 490 more flaws")


@pytest.mark.parametrize(
    ("start", "stop", "run_s"),
    [
        ("12/31 23:30:00", "01/01 00:30:00", 3600),
        ("02/28 23:30:00", "02/28 23:40:00", 600),
        ("02/29 10:00:00", "02/29 11:00:00", 3600),
        ("2026-03-29T00:30:00.250Z", "2026-03-29T03:30:00.250Z", 10800),
    ],
)
def test_dates(read, start, stop, run_s):
    text = log(execute(), end(9)).replace("2026-03-01 10:00:00", start)
    assert read({"a": text.replace("2026-03-01 10:01:00", stop)})[0][0].run_s == run_s


@pytest.mark.parametrize(
    ("notes", "node", "batch"),
    [
        ("DAG Node: a_1", "a_1", ""),
        ('[ DAGNodeName = "a_1"; JobBatchName = "\\303\\251 \\"x\\"" ]', "a_1", 'é "x"'),
    ],
)
def test_a_submit_event_names_the_kind(read, notes, node, batch):
    [record], _ = read({"a": log(submit(notes))})
    assert (record.names.node, record.names.batch) == (node, batch)
    assert report.usage_of(record).runs == []


@pytest.mark.parametrize(
    ("jobs", "kinds"),
    [
        ({"fit_1.log": "1.0", "fit_2.log": "2.0", "sum.log": "3.0"}, {"fit": 2, "sum": 1}),
        ({"liver.log": "1.0", "lung.log": "1.1"}, {"cluster 1": 2}),
    ],
)
def test_a_logs_name_tells_the_kind_unless_each_job_has_its_own(read, jobs, kinds):
    records, _ = read({name: log(*STORY, job=job) for name, job in jobs.items()})
    assert {group.name: group.jobs for group in groups.of(records).groups} == kinds
