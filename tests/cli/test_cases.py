"""Small logs and histories, each with its right answers in the folder's `expected*.json`."""

import json
import os
import subprocess
import sys

import pytest

from testbed.roots import CHECKOUT

OURS, PUBLIC = CHECKOUT / "tests/cases", CHECKOUT.parent / "shared/cases/joblogs"
ANSWERS = [
    ("job", OURS / "usage/expected.json"),
    ("job", OURS / "reports/expected.json"),
    ("job", OURS / "advice/expected.json"),
    ("waste", OURS / "reports/expected-waste.json"),
    ("job", PUBLIC / "expected.json"),  # Other people's logs are not part of the project.
]
CASES = [
    pytest.param(f"{command} --json {arguments}", path.parent, answers, id=f"{command} {arguments}")
    for command, path in ANSWERS
    if path.exists() or path.is_relative_to(OURS)
    for arguments, answers in json.loads(path.read_text()).items()
]


def is_as_expected(found, expected):
    if isinstance(expected, dict):
        return any(is_as_expected(found, option) for option in expected["any"])
    if isinstance(expected, list):
        return found is not None and expected[0] <= found <= expected[1]
    return found == expected


@pytest.mark.parametrize(("command", "folder", "answers"), CASES)
def test_cases(command, folder, answers):
    output = subprocess.check_output(
        f"{sys.executable} -m condor_memwatch {command}",
        shell=True,
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(CHECKOUT / "lib")},
    )
    for path, expected in answers.items():
        found = json.loads(output)
        for step in path.split("."):
            found = len(found) if step == "#" else found[int(step) if step.isdigit() else step]
        assert is_as_expected(found, expected), (path, found)


def test_lines_that_a_terminal_has_padded_give_the_same_reports(memwatch, tmp_path):
    logs = [
        path for folder in ("usage", "reports", "advice") for path in OURS.glob(f"{folder}/*.log")
    ]
    for path in logs:
        (tmp_path / path.name).write_bytes(path.read_bytes().replace(b"\n", b"  \n"))
    clean, padded = (
        json.loads(memwatch("job", "--json", *paths).stdout)["jobs"]
        for paths in (logs, [tmp_path / path.name for path in logs])
    )
    assert padded == clean
