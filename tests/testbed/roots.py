"""Builds the test roots once, outside the checkout, and our package for each of them."""

import concurrent.futures
import fcntl
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent
CACHE = Path(os.environ.get("MEMWATCH_TEST_CACHE", "/var/cache/condor-memwatch-tests"))
SUITES = {"23": "trixie", "25": "sid"}
# The long-term series, which Debian lacks. Each is an archive to unpack over the root of "23".
LTS = ("23.0", "24.0", "25.0")
LTS_FOLDER = Path(os.environ.get("MEMWATCH_TEST_LTS", CHECKOUT.parent / "shared/htcondor-lts"))


def as_numbers(version):
    return tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", version).groups()))


def obstacle():
    """Why live pools cannot run here, or None."""
    if os.geteuid() != 0:
        return "they need root, for their private namespaces"
    for tool in ("mmdebstrap", "nsenter", "qemu-system-x86_64", "mke2fs"):
        if not shutil.which(tool):
            return f"{tool} is not installed"
    if subprocess.run(["unshare", "--mount", "--net", "--pid", "--fork", "true"]).returncode:
        return "this machine does not allow namespaces"
    return None


def long_term_series():
    return [series for series in LTS if (LTS_FOLDER / f"{series}.tar.xz").exists()]


def quietly(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def digest(*paths):
    files = sorted(f for path in paths for f in [path, *path.rglob("*")] if f.is_file())
    content = b"".join(f.name.encode() + f.read_bytes() for f in files if f.suffix != ".pyc")
    return hashlib.sha256(content).hexdigest()[:12]


@contextmanager
def locked(name):
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def copy_of_checkout(folder):
    def ignore(parent, names):
        at_top = ("build", "dist", "tests") if Path(parent) == CHECKOUT else ()
        return shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", *at_top)(parent, names)

    return shutil.copytree(CHECKOUT, Path(folder) / "source", symlinks=True, ignore=ignore)


@functools.cache
def wheel():
    parts = ("lib", "hooks", "condor_config.d", "setup.cfg")
    folder = CACHE / "wheels" / digest(*(CHECKOUT / part for part in parts))
    with locked("wheel"), tempfile.TemporaryDirectory() as scratch:
        if not list(folder.glob("*.whl")):
            pip("wheel", "--no-deps", "-w", folder, copy_of_checkout(scratch))
    return next(folder.glob("*.whl"))


def pip(*arguments):
    return quietly(sys.executable, "-m", "pip", *arguments)


@functools.cache
def root(version):
    """A Debian root with HTCondor, and our dependencies in the venv /opt/memwatch."""
    if version in LTS:
        return root("23")
    suite = SUITES[version]
    path = CACHE / f"{suite}-{digest(HERE / 'build-root', HERE / 'in-vm')}"
    with locked(suite):
        if not (path / ".ready").exists():
            quietly(HERE / "build-root", suite, path, "vm" if version == "23" else "")
            python = quietly("chroot", path, "python3", "-V").split()[1]
            pip(
                "download",
                "-d",
                path / "wheels",
                "--only-binary",
                ":all:",
                "--python-version",
                python,
                wheel(),
            )
            next((path / "wheels").glob("condor_memwatch*")).unlink()
            quietly(
                "chroot",
                path,
                "sh",
                "-ec",
                "python3 -m venv /opt/memwatch; "
                "/opt/memwatch/bin/pip install --isolated --no-index /wheels/*",
            )
            if version == "23":
                quietly(HERE / "in-vm", path, path / "wheels")
            (path / ".ready").touch()
    return path


@functools.cache
def site_node():
    path = CACHE / f"node-{digest(HERE / 'build-node')}"
    with locked("node"):
        if not path.with_suffix(".img").exists():
            quietly(HERE / "build-node", path)
    return path


@functools.cache
def package(version):
    """What `pip install` of our wheel adds to that venv, as a tar file."""
    if version in LTS:
        return package("23")
    tar = wheel().parent / f"{root(version).name}.tar"
    with locked(f"package-{version}"), tempfile.TemporaryDirectory() as share:
        if not tar.exists():
            shutil.copy(wheel(), share)
            (Path(share) / "run.sh").write_text(
                "set -e; cd /opt/memwatch; bin/pip install -q --no-index /share/*.whl\n"
                "tar -cf /share/package.tar bin/condor_memwatch lib/*/*/condor_memwatch*\n"
            )
            quietly(HERE / "in-root", root(version), share)
            shutil.move(f"{share}/package.tar", tar)
    return tar


@functools.cache
def system_packages(source=CHECKOUT):
    """The folder with the .deb and the .rpm of this checkout, or of a copy of another commit."""
    parts = ("lib", "hooks", "condor_config.d", "packaging", "monitoring", "docs")
    parts += ("README.md", "CHANGELOG.md")
    folder = CACHE / "packages" / digest(*(source / part for part in parts))
    with locked("packages"):
        if not list(folder.glob("*.deb")):
            quietly("env", f"PYTHON={sys.executable}", source / "packaging/build", folder)
    return folder


if __name__ == "__main__":
    if reason := obstacle():
        print(reason)
        sys.exit(1)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        list(threads.map(package, SUITES))
