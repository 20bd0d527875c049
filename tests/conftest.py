import os
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

from trees import Tree

# The bindings must not read this machine's config. With ONLY_ENV they would never read another.
os.environ["CONDOR_CONFIG"] = os.devnull
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--lts", action="store_true", help="run live tests on the long-term series")
    parser.addoption("--falls", action="store_true", help="run the falls that take up to 10 GiB")
    parser.addoption(
        "--runs", type=int, default=1, help="how often to repeat a shortage or workflow"
    )
    parser.addoption("--lives", type=int, help="how many lives each version's twins live")
    parser.addoption("--sites", type=int, default=3, help="how many generated sites to try")


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "root")


@pytest.fixture
def memwatch():
    """Runs the command as a user would, on a machine with no HTCondor config."""

    def run(*arguments, **environment):
        lib = Path(__file__).parent.parent / "lib"
        return subprocess.run(
            [sys.executable, "-m", "condor_memwatch", *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": str(lib), "CONDOR_CONFIG": "ONLY_ENV", **environment},
            capture_output=True,
            text=True,
            check=False,
        )

    return run
