import os
import time

from hypothesis import given
from hypothesis import strategies as st

import journals
from agent.world import World
from condor_memwatch.agent.journal import entries as journal
from condor_memwatch.agent.journal import files
from condor_memwatch.agent.journal.entries import Entry, JobNote, Victim
from condor_memwatch.linux.processes import Outsider

NOW = int(time.time())
KILL = Entry(NOW, "kill", "starved", "node", victims=(Victim("1.0", global_id="ap#1.0#1"),))


def write(to, *entries):
    for entry in entries:
        to.add(entry)
    for chore in to.chores():
        chore.work()


def read(folder):
    entries, _, warnings = journals.read(folder)
    return entries, warnings


def writer_in(folder):
    return files.JournalFiles(str(folder), "", is_private=lambda: False)


@given(st.text(st.characters(blacklist_categories=())))
def test_any_name_stays_text_on_one_line(name):
    entry = KILL._replace(culprit=name, outsiders=(Outsider(name, 1, 1),), jobs=(JobNote(name),))
    line = journal.line(entry)
    assert line.isascii() and line.count("\n") == 1
    assert journal.line(journal.parse(line)) == line
    assert journal.sentence(entry).isprintable()


def test_it_stays_within_its_size_and_keeps_the_newest(tmp_path):
    writer, large = writer_in(tmp_path), KILL._replace(reason="x" * 100_000)
    for second in range(200):
        write(writer, large._replace(time=second))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 8 << 20
    times = [entry.time for entry in read(tmp_path)[0]]
    assert times == list(range(200))[-len(times) :] and len(times) > 40


def test_a_line_that_is_torn_anywhere_loses_nothing_else(tmp_path):
    whole = journal.line(KILL._replace(time=1))
    for length in range(1, len(whole) - 1):
        (tmp_path / files.NAME).write_text(whole + whole[:length])
        write(writer_in(tmp_path), KILL)
        entries, warnings = read(tmp_path)
        assert [entry.time for entry in entries] == [1, NOW] and len(warnings) == 1
        assert list(writer_in(tmp_path).recent_news()) == entries


def test_entries_wait_for_a_disk_that_cannot_be_written(tmp_path):
    world = World(macros={"LOG": str(tmp_path / "log")}).run(5).leave(20).run(5)
    assert "cannot write the journal" in world.problems[0]
    (tmp_path / "log").mkdir()
    assert world.run(60).problems == []
    assert [entry.event for entry in read(tmp_path)[0]][:2] == ["start", "state"]


def test_the_recent_news_is_the_victims_and_the_last_change(tmp_path):
    writer, change = writer_in(tmp_path), Entry(NOW + 5, "state", "healthy")
    write(writer, KILL, change._replace(time=NOW), change, Entry(NOW + 9, "start", "healthy"))
    assert list(writer.recent_news()) == [KILL, change]
    os.utime(tmp_path / files.NAME, (1, 1))
    assert list(writer.recent_news()) == []


def test_the_startds_log_gets_news_alone_and_is_never_made(tmp_path):
    log = tmp_path / "StartLog"
    world = World(macros={"STARTD_LOG": str(log)}).run(5).leave(300).run(5)
    assert not log.exists()
    log.write_text("before\n")
    world.leave(20).run(30).kill("1.2").run(5)
    before, starved, kill = log.read_text().splitlines()
    assert before == "before" and "memwatch: the node is starved: 20 MiB available" in starved
    assert "memwatch: the node ran out of memory" in kill
