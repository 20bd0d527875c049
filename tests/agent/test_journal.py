import os
import time

from hypothesis import given
from hypothesis import strategies as st

from condor_memwatch.agent import journal as output
from condor_memwatch.agent.start_log import StartLog
from condor_memwatch.decide.decision import Decision
from condor_memwatch.decide.entry import Entry, JobNote, Victim
from condor_memwatch.decide.state import resumed
from condor_memwatch.decide.tick import Tick
from condor_memwatch.pool import incidents
from condor_memwatch.publish import journal
from condor_memwatch.sense.consumers import Holder

NOW = int(time.time())
KILL = Entry(NOW, "kill", "starved", "node", victims=(Victim("1.0", global_id="ap#1.0#1"),))


def write(to, *entries, now_s=0):
    return to(Decision(Tick(now_s, NOW, None), None, None, (), entries=entries)).problem


def read(folder):
    warnings = []
    return incidents.read([str(folder)], warnings.append), warnings


@given(st.text(st.characters(blacklist_categories=())))
def test_any_name_stays_text_on_one_line(name):
    entry = KILL._replace(culprit=name, outsiders=(Holder(name, 1, 1),), jobs=(JobNote(name),))
    line = journal.line(entry)
    assert line.isascii() and line.count("\n") == 1
    assert journal.line(journal.parse(line)) == line
    assert journal.sentence(entry).isprintable()


def test_it_stays_within_its_size_and_keeps_the_newest(tmp_path):
    writer, large = output.Journal(str(tmp_path)), KILL._replace(reason="x" * 100_000)
    for second in range(200):
        assert write(writer, large._replace(time=second)) == ""
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 8 << 20
    times = [entry.time for entry in read(tmp_path)[0]]
    assert times == list(range(200))[-len(times) :] and len(times) > 40


def test_a_line_that_is_torn_anywhere_loses_nothing_else(tmp_path):
    whole = journal.line(KILL._replace(time=1))
    for length in range(1, len(whole) - 1):
        (tmp_path / output.NAME).write_text(whole + whole[:length])
        write(output.Journal(str(tmp_path)), KILL)
        entries, warnings = read(tmp_path)
        assert [entry.time for entry in entries] == [1, NOW] and len(warnings) == 1
        assert list(output.Journal(str(tmp_path)).recall()) == entries


def test_entries_wait_for_a_disk_that_cannot_be_written(tmp_path):
    writer = output.Journal(str(tmp_path / "log"))
    assert "cannot write" in write(writer, KILL._replace(time=1))
    (tmp_path / "log").mkdir()
    assert write(writer, KILL, now_s=9) == ""
    assert [entry.time for entry in read(tmp_path)[0]] == [1, NOW]


def test_a_new_hook_advertises_the_last_weeks_victims(tmp_path):
    writer = output.Journal(str(tmp_path))
    write(writer, KILL, Entry(NOW + 5, "state", "healthy"), Entry(NOW + 9, "start", "healthy"))
    story = resumed(writer.recall(), NOW + 10, lambda: 0).chronicle.story
    assert story == (NOW + 5, (("kill", NOW, "ap#1.0#1"),))
    os.utime(tmp_path / output.NAME, (1, 1))
    assert list(writer.recall()) == []


def test_the_startds_log_gets_news_alone_and_is_never_made(tmp_path):
    log = tmp_path / "StartLog"
    write(StartLog(str(log)), KILL)
    assert not log.exists()
    log.write_text("before\n")
    write(StartLog(str(log)), Entry(0, "start", "healthy"), Entry(0, "tally", "short"), KILL)
    before, line = log.read_text().splitlines()
    assert before == "before" and "memwatch: the node ran out of memory" in line
