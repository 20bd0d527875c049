"""`install` says what HTCondor will read, since it asks HTCondor."""

import pytest

from condor_memwatch.admin import choices
from testbed.pool import CONFIG_DIR

# Each site's file, and the stages that it overrides.
SITES = {
    "MEMWATCH_PUBLISH_ONLY = true": {"gate", "shed-dry-run", "shed", "lend"},
    "X = true\nMEMWATCH_PUBLISH_ONLY = $(X)": {"gate", "shed-dry-run", "shed", "lend"},
    "MEMWATCH_PUBLISH_ONLY = $(FROM_THE_MAIN_FILE)": {"gate", "shed-dry-run", "shed", "lend"},
    "if false\nMEMWATCH_PUBLISH_ONLY = true\nendif": set(),
    "memwatch_publish_only=No # now\r": {"publish-only"},
    "STARTD.MEMWATCH_SHED = true": {"gate", "shed-dry-run"},
    "MEMWATCH_SHED = dry-run": {"shed", "lend"},
    "MEMWATCH_LEND = false": {"lend-dry-run", "lend"},
    "#MEMWATCH_SHED = true": set(),
}


@pytest.mark.core
def test_a_stage_that_a_setting_would_override_is_refused(pool):
    pool.run("echo 'FROM_THE_MAIN_FILE = true' >>/etc/condor/condor_config")
    pool.configure("MEMWATCH_PUBLISH_ONLY = true", name="50-site.rpmsave")
    contents = f"tail -n +1 {CONFIG_DIR}/*"
    for text, overridden in SITES.items():
        pool.configure(text)
        for stage in choices.STAGES:
            before = pool.run(contents)
            done = pool.attempt(f"condor_memwatch install --{stage}")
            if stage in overridden:
                assert f"{CONFIG_DIR}/50-site, line" in done.stderr, (text, stage)
                assert f"would override --{stage};" in done.stderr and done.returncode == 1
                assert pool.run(contents) == before
            else:
                said = {"shed-dry-run": "Mode: gate", "lend-dry-run": "lending as a dry run"}
                assert said.get(stage, f"Mode: {stage}") in done.stdout, (text, stage)
                assert not done.stderr, (text, stage)


def test_the_mode_is_what_htcondor_reads_in_a_folder_of_its_own_too(pool):
    pool.run("mkdir '/tmp/a pilot'")
    pool.write("/tmp/a pilot/1", "X = true\nMEMWATCH_PUBLISH_ONLY = $(X)\n")
    assert "Mode: publish-only" in pool.run("condor_memwatch install --config-dir /tmp/a*")
    assert "Mode: gate" in pool.install()


def test_a_later_file_is_warned_of_only_if_it_drops_something(pool):
    pool.configure("start = true", name="zzz-late")
    assert not pool.attempt("condor_memwatch install").stderr
    pool.configure("startd_cron_joblist = OTHER", name="zzz-late")
    warning = f"STARTD_CRON_JOBLIST is overwritten at {CONFIG_DIR}/zzz-late, line 1"
    assert warning in pool.attempt("condor_memwatch install").stderr
