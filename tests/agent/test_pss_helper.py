"""The helper can write anywhere, and user condor can write its folder. Here both are one user."""

import os

import pytest

from condor_memwatch.agent.usage.pss_helper import Helper
from condor_memwatch.agent.usage.sandbox import Sandboxes

JOB = "20.20"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "memwatch").mkdir()
    return tmp_path / "memwatch"


@pytest.fixture
def sandbox(tmp_path):
    (tmp_path / "execute/dir_20").mkdir(parents=True)
    return tmp_path / "execute/dir_20"


@pytest.fixture
def precious(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/precious").write_text("as it was")
    yield tmp_path / "etc/precious"
    assert {p.name: p.read_text() for p in (tmp_path / "etc").iterdir()} == {
        "precious": "as it was"
    }


@pytest.fixture
def helper(tree, folder, sandbox):
    tree.starter(20)
    for pid, parent, pss_kib in ((21, 20, 100), (22, 21, 20), (30, 1, 9000)):
        tree.process(pid, "any", parent, mib=10, session=pid)
        tree.write(f"proc/{pid}/smaps_rollup", f"0-0 [rollup]\nRss: 1 kB\nPss: {pss_kib} kB\n")
    (folder / "pss.request").write_text(f"{JOB} 21,22 RealMemoryUsage=7 PssUsage=undefined\n")
    return Helper(tree.kernel, str(folder), Sandboxes([str(sandbox.parent)], is_nested=False))


def test_it_answers_and_delivers(helper, folder, sandbox):
    helper.step(0)
    helper.step(2)
    assert (folder / "pss").read_text() == f"{JOB} 120\n"
    assert (sandbox / ".update.ad").read_text() == "RealMemoryUsage=7\nPssUsage=undefined\n"


def test_it_follows_a_job_that_grows(helper, tree, folder):
    helper.step(0)
    tree.process(22, "any", 21, mib=11, session=22)
    tree.write("proc/22/smaps_rollup", "0-0 [rollup]\nPss: 50 kB\n")
    helper.step(30)
    assert (folder / "pss").read_text() == f"{JOB} 150\n"


def test_it_measures_only_jobs_processes(helper, folder, sandbox):
    (sandbox.parent / "dir_30").mkdir()
    (folder / "pss.request").write_text(f"{JOB} 21,22,30\n30.30 30 PssUsage=1\n20.99 30\n")
    helper.step(0)
    assert (folder / "pss").read_text() == f"{JOB} 120\n"
    assert not any((sandbox.parent / "dir_30").iterdir())


def test_it_delivers_only_our_names_and_only_numbers(helper, folder, sandbox):
    figures = "MemoryUsage=1 XPssUsage=1 PssUsage=Owner PssUsage=1;a=b \xff RealMemoryUsage=1.5"
    (folder / "pss.request").write_bytes(f"{JOB} 21 {figures}\n".encode("latin-1"))
    helper.step(0)
    assert (sandbox / ".update.ad").read_text() == "RealMemoryUsage=1.5\n"


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", ["memwatch/pss~", "memwatch/pss", "execute/dir_20/.update.ad"])
def test_a_link_in_place_of_a_file_is_not_written(helper, folder, precious, link, name):
    link(precious, folder.parent / name)
    helper.step(0)
    assert (folder / "pss").read_text() == f"{JOB} 120\n"


def test_a_link_in_place_of_the_sandbox_is_not_followed(helper, sandbox, precious):
    sandbox.rmdir()
    sandbox.symlink_to(precious.parent)
    helper.step(0)


def test_a_link_in_place_of_its_folder_is_not_followed(helper, folder):
    elsewhere = folder.rename(folder.with_name("elsewhere"))
    folder.symlink_to(elsewhere)
    helper.step(0)
    assert not (elsewhere / "pss").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("name", [".", "pss.request"])
def test_another_users_folder_or_request_is_refused(helper, folder, name):
    os.chown(folder / name, 1234, 1234)
    helper.step(0)
    assert not (folder / "pss").exists()


@pytest.mark.parametrize("name", ["memwatch/pss.request", "execute/dir_20/.update.ad"])
def test_a_pipe_does_not_block_it(helper, folder, name):
    (folder.parent / name).unlink(missing_ok=True)
    os.mkfifo(folder.parent / name)
    helper.step(0)
    assert (folder / "pss").exists() == ("execute" in name)
