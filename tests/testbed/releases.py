"""Earlier releases, from the checkout's history."""

import subprocess

import pytest

from . import roots

RELEASES = {
    "1.0": "fdff016",
    "1.1": "e95c07b",
    "1.6": "c419d6e",
    "1.7": "25360e8",
    "1.8": "f82b1b6",
}
SITE = "/opt/memwatch/lib/python3*/site-packages"
# In a pool, this puts the release that is in /share/old in the place of today's code.
PIP_OLD = f"cd {SITE}; rm -r condor_memwatch; cp -rL /share/old/lib/condor_memwatch ."
PIP_NEW = f"rm -r {SITE}/condor_memwatch; tar -xf /share/package.tar -C /opt/memwatch"


def unpack_release(release, folder):
    commit = RELEASES[release]
    archive = subprocess.run(["git", "-C", roots.CHECKOUT, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks commit {commit}")
    folder.mkdir()
    subprocess.run(
        ["tar", "-x", "--no-same-permissions"], input=archive.stdout, cwd=folder, check=True
    )
