"""Fixtures for the tests that read files."""

import pytest

from condor_memwatch.jobs import sources
from condor_memwatch.jobs.selection import Selection
from jobs.schedd import Schedd


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Writes the files, and reads them in that order, or reads `paths`."""
    monkeypatch.chdir(tmp_path)

    def read(files, paths=None, **selection):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sources.gather(Schedd(), [], paths or list(files), Selection(**selection))

    return read
