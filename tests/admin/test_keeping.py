"""`incidents --keep`, with a made-up collector and fetcher."""

import json
import os
import time

import pytest

from condor_memwatch.admin import fetching, keeping
from condor_memwatch.admin.fetching import Fetched, Source
from condor_memwatch.agent.journal import entries as journal
from condor_memwatch.cli import main
from condor_memwatch.errors import MemwatchError


def starved(node, at=1_700_000_000):
    return journal.line(journal.Entry(at, "state", "starved", node))


@pytest.fixture
def review(tmp_path, monkeypatch, capsys):
    """Runs the command on a pool in which each node gives these parts, or None if it is silent."""

    def run(pool, *options):
        def every_node(_):
            if pool is None:
                raise MemwatchError("cannot ask the collector")
            return [Source(node, "", False) for node in pool]

        def fetch(sources, *_):
            for node, *_ in sources:
                paths = [tmp_path / f"part{n}" for n, _ in enumerate(pool[node] or ())]
                for path, text in zip(paths, pool[node] or ()):
                    path.write_text(text)
                yield Fetched(node, [*map(str, paths)], "" if paths else "it gave no answer")

        monkeypatch.setattr(fetching, "every_node", every_node)
        monkeypatch.setattr(fetching, "fetch", fetch)
        monkeypatch.setattr(main.signal, "signal", lambda *_: None)
        assert main.main(["incidents", "-global", "--keep", str(tmp_path / "kept"), *options]) == 0
        shown = capsys.readouterr().out
        return json.loads(shown) if "--json" in options else shown

    return run


def nodes(report):
    return sorted(incident["node"] for incident in report["incidents"])


@pytest.mark.parametrize("later", [{"b": [starved("b")]}, {"a": None, "b": [starved("b")]}])
def test_a_node_that_is_gone_or_silent_counts_by_its_copy(review, tmp_path, later):
    assert review({"a": [starved("a")], "b": [starved("b")]}, "--json")["kept"] == []
    saved_at = round(time.time()) - 3 * 3600
    os.utime(tmp_path / "kept/a.MemwatchJournal", (saved_at, saved_at))
    report = review(later, "--json")
    assert (nodes(report), report["warnings"]) == (["a", "b"], [])
    assert [(copy["node"], copy["saved_at"]) for copy in report["kept"]] == [("a", saved_at)]
    assert "its copy is 3 h old" in review(later)


def test_the_copies_serve_while_the_collector_is_down(review):
    review({"a": [starved("a")]})
    report = review(None, "--json")
    assert (nodes(report), report["warnings"]) == (["a"], ["cannot ask the collector"])


def test_both_parts_of_a_rotated_journal_are_kept_though_the_older_is_torn(review):
    older = starved("a", 1_600_000_000) + '{"version":1,"ti'
    fresh = review({"a": [starved("a"), older]}, "--json")
    assert review({}, "--json")["incidents"] == fresh["incidents"]
    assert fresh["covered_since"] == 1_600_000_000


@pytest.mark.parametrize("text", ["", "no journal\n"])
def test_an_answer_with_no_entry_replaces_no_copy(review, text):
    review({"a": [starved("a")]})
    review({"a": [text], "b": [starved("b")]})
    assert nodes(review({}, "--json")) == ["a", "b"]


@pytest.mark.parametrize("node", ["../up", "a/b", ".", "größe", "pilot@x", "100%25"])
def test_a_nodes_name_stays_a_name_within_the_folder(tmp_path, node):
    (tmp_path / "part").write_text("entry")
    kept = keeping.KeptJournals(str(tmp_path / "kept"))
    kept.save(node, [str(tmp_path / "part")])
    [copy] = kept.copies().values()
    assert (copy.node, os.path.dirname(copy.path)) == (node, str(tmp_path / "kept"))
    assert os.stat(copy.path).st_mode & 0o777 == 0o600


def test_a_failed_save_leaves_the_last_copy_and_nothing_else(tmp_path):
    (tmp_path / "part").write_text("entry")
    kept = keeping.KeptJournals(str(tmp_path / "kept"))
    kept.save("a", [str(tmp_path / "part")])
    with pytest.raises(MemwatchError, match="cannot keep"):
        kept.save("a", [str(tmp_path / "missing"), str(tmp_path / "part")])
    assert [path.read_text() for path in (tmp_path / "kept").iterdir()] == ["entry\n"]


def test_keeping_needs_something_to_fetch(memwatch, tmp_path):
    done = memwatch("incidents", "--keep", tmp_path)
    assert (done.returncode, "give -global" in done.stderr) == (1, True)
