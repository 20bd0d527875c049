import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import expanded
from condor_memwatch.admin import choices, installation, local
from condor_memwatch.agent import settings
from condor_memwatch.agent.settings import Settings
from condor_memwatch.errors import MemwatchError
from testbed import roots

HELPER = "lib/condor_memwatch/agent/usage/pss_helper.py"


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(suffix=" config.d") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_repeating_either_command_is_safe(memwatch, folder):
    (folder / "10-site").write_text("START = true\n")
    assert "condor_reconfig" in memwatch("install", "--config-dir", folder).stdout
    first = contents(folder)
    assert f"MEMWATCH_PYTHON = {sys.executable}\n" in first["zz-memwatch.conf"]
    assert memwatch("install", "--config-dir", folder).returncode == 0
    assert contents(folder) == first
    for _ in range(2):
        assert memwatch("uninstall", "--config-dir", folder).returncode == 0
        assert contents(folder).keys() == {"10-site"}


def stamps(folder):
    paths = [folder, *folder.iterdir()]
    return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in paths}


def test_each_stage_takes_effect_stays_and_is_safe_to_repeat(memwatch, folder):
    for flag, expected in (
        ("--publish-only", Settings(publish_only=True)),
        ("--gate", Settings()),
        ("--shed-dry-run", Settings(shed="dry-run")),
        ("--shed", Settings(shed="true")),
        ("--publish-only", Settings(publish_only=True)),
    ):
        said = memwatch("install", "--config-dir", folder, flag).stdout
        assert f"Mode: {expected.mode}" in said and "unchanged" not in said
        config = expanded.macros(contents(folder).get(choices.FILE, ""))
        assert settings.parse(config) == (expected, [])
        before = stamps(folder)
        for again in ([flag], []):
            assert "unchanged" in memwatch("install", "--config-dir", folder, *again).stdout
        assert stamps(folder) == before
    memwatch("uninstall", "--config-dir", folder)
    assert not contents(folder)


@pytest.mark.parametrize(
    "damage", [lambda p: p.write_text(""), Path.unlink, lambda p: p.chmod(0o600)]
)
def test_a_damaged_file_is_put_right_and_that_is_a_change(memwatch, folder, damage):
    installation.install(folder, pss=False, stage=None)
    gate, whole = folder / installation.PARTS[0], contents(folder)
    damage(gate)
    assert "unchanged" not in memwatch("install", "--config-dir", folder).stdout
    assert contents(folder) == whole and gate.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("place", ["site", "late"])
def test_a_setting_wins_over_a_choice_wherever_it_is(place):
    chosen, own = choices.text(choices.STAGES["shed"]), "MEMWATCH_SHED = false\n"
    config = expanded.macros(own + chosen if place == "site" else chosen + own)
    assert config["MEMWATCH_SHED"] == "false"


def test_lending_is_the_last_step_and_leaving_it_needs_no_other(folder):
    assert installation.install(folder, False, "lend").settings.mode == "lend"
    assert installation.install(folder, False, None).settings.mode == "lend"
    assert installation.install(folder, False, "shed").settings.mode == "shed"
    installation.install(folder, False, "lend")
    assert installation.uninstall(folder) == []


@pytest.mark.parametrize(
    ("stage", "mode"),
    [("publish-only", "publish-only"), ("gate", "gate"), ("shed", "shed"), ("lend", "shed")],
)
def test_lendings_dry_run_turns_nothing_else_on_or_off(folder, stage, mode):
    installation.install(folder, False, stage)
    settings = installation.install(folder, False, "lend-dry-run").settings
    assert (settings.mode, settings.lend) == (mode, "dry-run")


def test_the_pss_choice_of_the_first_release_is_kept(folder, monkeypatch):
    monkeypatch.setattr(local, "pss_obstacle", lambda *_: None)
    (folder / installation.MAIN_FILE).write_text("MEMWATCH_PSS = $(MEMWATCH_PSS:true)\n")
    installation.install(folder, False, "publish-only")
    assert installation.chosen_in(folder).keys() == {"MEMWATCH_PSS", "MEMWATCH_PUBLISH_ONLY"}
    assert "$(" not in contents(folder)[installation.SETTINGS]
    assert "MEMWATCH_PSS =" not in contents(folder)[installation.MAIN_FILE].replace("_MEM", "")


def test_the_admins_settings_outlive_both(folder):
    installation.install(folder, pss=False, stage=None)
    for name, line in (("99", "MEMWATCH_RESERVE_MIB = 1"), ("zz", "memwatch_hold_s=99")):
        with open(folder / f"{name}-memwatch.conf", "a") as file:
            file.write(f"{line}\r\n")
    installation.install(folder, pss=False, stage=None)
    assert "which may hold your settings" in installation.uninstall(folder)[0]
    kept = contents(folder)["99-memwatch.conf"]
    assert "\nMEMWATCH_RESERVE_MIB = 1\n" in kept and kept.count("\nmemwatch_hold_s=99\n") == 1


def test_a_missing_folder_is_named(memwatch, folder):
    done = memwatch("install", "--config-dir", folder / "nope")
    assert done.returncode == 1 and "nope: no such folder" in done.stderr and not contents(folder)


def test_a_failed_write_leaves_no_part_of_a_file(folder):
    command = f"ulimit -f 8; exec {sys.executable} -Bm condor_memwatch install --config-dir ."
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=folder,
        env={"PYTHONPATH": roots.CHECKOUT / "lib"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1 and "zz-memwatch.gate.conf: File too large" in done.stderr
    assert contents(folder).keys() == {"99-memwatch.conf"}


def test_a_path_that_config_would_expand_is_refused(folder, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/$(X)/bin/python")
    with pytest.raises(MemwatchError, match="cannot hold"):
        installation.install(folder, pss=False, stage=None)


@pytest.mark.skipif(os.geteuid() != 0, reason="the guard is for an install by root")
@pytest.mark.parametrize(
    ("name", "mode", "owner"),
    [
        (HELPER, 0o664, 0),
        (HELPER, 0o646, 0),
        (HELPER, 0o644, 1234),
        ("hooks/memwatch_pss", 0o757, 0),
        ("lib", 0o775, 0),
        ("lib", 0o1777, 0),
        (".", 0o775, 0),
        (".", 0o755, 1234),
    ],
)
def test_privilege_is_refused_to_code_that_others_can_change(folder, name, mode, owner):
    source = roots.copy_of_checkout(folder)
    roots.quietly("chmod", "-R", "go=rX", source)
    assert local.pss_obstacle("/usr/bin/python3", source / "hooks") is None
    os.chown(source / name, owner, 1234)
    os.chmod(source / name, mode)
    obstacle = local.pss_obstacle("/usr/bin/python3", source / "hooks")
    assert obstacle.endswith(f"others can change {source / name}")


def test_settings_that_differ_only_in_a_comment_are_kept(folder):
    installation.install(folder, pss=False, stage=None)
    (folder / installation.SETTINGS).write_text("#MEMWATCH_RESERVE_MIB = 2048\n")
    installation.uninstall(folder)
    assert list(contents(folder)) == [installation.SETTINGS]


def test_without_htcondor_it_says_that_the_admins_settings_are_unknown(folder, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    assert "not on PATH" in installation.install(folder, False, "gate").warnings[-1]


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_an_installed_copy_carries_its_files_and_points_at_itself(tmp_path, folder, source):
    checkout = roots.copy_of_checkout(tmp_path)
    if source == "git":
        git = ("git", "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@localhost")
        for step in (("init",), ("add", "."), ("commit", "-m", "x")):
            roots.quietly(*git, *step)
        package = f"git+file://{checkout}"
    else:
        roots.pip("wheel", "--no-deps", "-w", tmp_path, checkout)
        [package] = tmp_path.glob("*.whl")
    roots.pip("install", "--no-deps", "--target", tmp_path / "site", package)
    subprocess.run(
        [sys.executable, "-m", "condor_memwatch", "install", "--config-dir", folder],
        cwd=tmp_path / "site",
        check=True,
    )
    hooks = tmp_path / "site/condor_memwatch/hooks"
    assert f"MEMWATCH_HOOKS = {hooks}\n" in contents(folder)["zz-memwatch.conf"]
    assert roots.quietly(sys.executable, "-IS", hooks / "memwatch", "--version").strip()
