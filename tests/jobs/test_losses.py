"""Whatever a report leaves out of its input, it names."""

import bz2
import gzip
import io
import json
import lzma
import os
import tarfile
import time
import zipfile

import pytest

from condor_memwatch.errors import MemwatchError
from jobs.retried import STORY, WHOLE, endings
from jobs.stories import ad, as_history, as_long, end, execute, log, submit

HISTORY = as_history([ad(1)]).encode()


def tar(files, mode="w"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "lzma": lambda content: lzma.compress(content, lzma.FORMAT_ALONE),
    "zip": lambda content: zipped({"spool/history": content}),
    "tar": lambda content: tar({"spool/history": content}),
    "tar.xz": lambda content: tar({"../history.gz": gzip.compress(content)}, "w:xz"),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_what_python_unpacks_is_read_and_damage_is_named(read, suffix):
    many = as_history(ad(n) for n in range(7000)).encode()  # This is over a MiB.
    name, packed = f"old/history.20260302T120000.{suffix}", PACKERS[suffix](many)
    records, warnings = read({name: packed}, ["old"])
    assert (len(records), warnings) == (7000, [])
    _, warnings = read({name: packed[: len(packed) // 2], "old/a.log": WHOLE}, ["old"])
    assert warnings[0].startswith(name) and "damaged" in warnings[0]


@pytest.mark.parametrize("pack", [tar, zipped])
def test_an_archive_is_read_as_a_folder(read, pack, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    parts = {"log": log(*STORY[3:], from_minute=3), "job.out": "hi", "log.old": log(*STORY[:3])}
    [record], warnings = read({"all": pack({name: text.encode() for name, text in parts.items()})})
    assert (endings(record), warnings) == ([(128, "held"), (512, "succeeded")], [])
    assert os.listdir(tmp_path) == ["all"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x28\xb5\x2f\xfd" + bytes(9), "unpack it with zstd"),
        (tar({"inner": zipped({"history": HISTORY})}), "x/inner: an archive is read only as"),
        ('<classads>\n<c>\n    <a n="ClusterId"><i>1</i></a>\n</c>\n', "-long or -json"),
        ('\n    [\n        Owner = "a"; \n        ClusterId = 1\n    ]\n', "-long or -json"),
        ('{\n[ ClusterId = 1; Owner = "a" ]\n}\n', "-long or -json"),
        (" ID     OWNER          SUBMITTED   RUN_TIME     ST\n", "-long or -json"),
        (as_history([ad(1, EpochWriteDate=5)]), "without -epochs"),
    ],
    ids=range(7),
)
def test_a_form_that_is_not_read_is_named_even_in_a_folder(read, content, message):
    [_], [warning] = read({"d/x": content, "d/a.log": WHOLE}, ["d"])
    assert warning.startswith("d/x") and message in warning


def test_an_ad_may_hold_another_in_the_new_syntax(read):
    records, warnings = read({"x": "Parent = [ ClusterId = 5; ProcId = 0 ]\n" + as_long([ad(1)])})
    assert (len(records), warnings) == (1, [])


def test_a_table_from_autoformat_is_told_the_flag(read):
    with pytest.raises(MemwatchError, match="-long or -json"):
        read({"x": "1 ann 2048 900\n"})


@pytest.mark.parametrize("size", [1, 4096, 65536, 3 << 20])
@pytest.mark.parametrize("kind", ["log", "history"])
def test_the_jobs_around_a_hole_count(read, kind, size):
    texts = [log(*STORY, job=f"{n}.0") if kind == "log" else as_history([ad(n)]) for n in (1, 2, 3)]
    hole = "\0" * size
    for text in (
        hole + texts[0] + texts[2],
        texts[0] + hole + texts[2],
        texts[0] + texts[2] + hole,
        texts[0] + texts[1][:20] + hole + texts[1][-30:] + texts[2],
    ):
        records, warnings = read({"d/x": text}, ["d"])
        assert [(job.job, job.status) for job in records] == [
            (f"{n}.0", "finished") for n in (1, 3)
        ]
        assert any("a hole of zero bytes" in warning for warning in warnings)


def test_endless_zeros_are_refused(read):
    with pytest.raises(MemwatchError, match="in a row are zero bytes"):
        read({}, ["/dev/zero"])


@pytest.mark.parametrize("write", [as_long, json.dumps])
@pytest.mark.parametrize(
    ("left_out", "changes", "told"),
    [
        ("RequestMemory", {}, "RequestMemory"),
        ("JobStatus", {}, "JobStatus"),
        ("ProcId", {}, "ProcId"),
        ("ClusterId", {}, "ClusterId"),
        ("MemoryUsage", {}, "ResidentSetSize_RAW"),
        ("CompletionDate", {}, "RemoteWallClockTime"),
        ("", {"NumJobStarts": 2}, "RemoteWallClockTime"),
        ("", {"JobStatus": 5}, "HoldReason"),
    ],
)
def test_a_projection_is_told_what_it_lacks(read, write, left_out, changes, told):
    one = {name: value for name, value in ad(1, **changes).items() if name != left_out}
    _, [warning] = read({"x": write([one]), "a.log": WHOLE})
    assert told in warning


def test_a_selection_is_told_what_it_lacks(read):
    one = {name: value for name, value in ad(1).items() if name != "Owner"}
    with pytest.raises(MemwatchError, match="1 of 1 ads lack Owner"):
        read({"x": as_long([one])}, owners=["ann"])


def local(*date):
    return time.mktime((*date, 12, 0, 0, 0, 0, -1))


def write_without_years(name, days, written):
    story = (submit(), execute(), end(9))
    with open(name, "w") as file:
        file.writelines(log(*story, job=f"{n}.0", day=day) for n, day in enumerate(days, start=1))
    os.utime(name, (written, written))


@pytest.mark.parametrize(
    ("days", "written", "years"),
    [
        (["08/20"], (2013, 8, 20), [2013]),
        (["12/31", "01/01"], (2014, 1, 5), [2013, 2014]),
        (["02/01", "11/01"], (2013, 11, 1), [2013, 2013]),
        (["11/01", "02/01"], (2013, 11, 1), [2013, 2013]),
        (["02/29"], (2014, 1, 1), [2012]),
        (["06/10", "06/20"], (2020, 6, 15), [2020, 2020]),  # This is a copy, made years later.
    ],
)
def test_a_date_without_a_year_follows_the_files_time(read, days, written, years):
    write_without_years("a.log", days, local(*written))
    records, warnings = read({}, ["a.log"])
    assert ([time.localtime(job.submitted_at).tm_year for job in records], warnings) == (years, [])
    assert read({}, ["a.log"], since=time.time() - 7 * 86400)[0] == []


def test_a_log_that_has_too_many_years_to_tell_says_so(read):
    days = [f"{month % 12 + 1:02}/{day}" for month in range(14) for day in (10, 25)]
    write_without_years("a.log", days, local(2014, 2, 25))
    assert "span more than one" in read({}, ["a.log"])[1][0]


def test_a_later_copy_of_a_log_without_years_counts_once(read):
    write_without_years("a.log", ["08/20"], local(2013, 8, 20))
    write_without_years("b.log", ["08/20"], local(2019, 1, 1))
    assert len(read({}, ["a.log", "b.log"])[0]) == 1


def test_dagmans_noop_node_is_no_job(read):
    records, _ = read({"a.log": WHOLE + log(submit("DAG Node: x"), end(), job="0.2147483647")})
    assert [job.job for job in records] == ["7.0"]
