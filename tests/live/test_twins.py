"""Whole lives of a node, beside a stock twin. `./run twins` tries many more."""

import pytest

from testbed import lives, roots, twins
from testbed.lives import SHORT, STARVED, Act, Life
from testbed.pool import Pool
from testbed.releases import PIP_OLD, unpack_release

pytestmark = pytest.mark.versions
VERSIONS = [*roots.SUITES, *roots.long_term_series()]


def pytest_generate_tests(metafunc):
    """By default, each version lives one life, and no two the same."""
    if "seed" in metafunc.fixturenames:
        count = metafunc.config.getoption("lives") or 0
        cases = [(seed, version) for seed in range(count) for version in VERSIONS]
        usual = ["25"] if "borrowers" in metafunc.function.__name__ else VERSIONS
        metafunc.parametrize(("seed", "version"), cases or list(enumerate(usual)))


def differences(life, ours, stock):
    print(life.config, life.later_config, life.flags, *life.acts, sep="\n")
    return twins.differences(life, ours, stock)


def test_nothing_differs_from_stock_but_when_jobs_start(opened, seed, version):
    assert differences(lives.generate(seed), opened(Pool(version)), opened(Pool(version))) == []


def test_endless_borrowers_change_nothing_for_the_jobs_with_places(opened, seed, version):
    life = lives.generate_for_lender(seed)
    assert differences(life, opened(Pool(version)), opened(Pool(version))) == []


# Each has a life of one act, and what the twins find of it in release 1.6.
HARMS = {
    "ranks": ("23.0", [Act(("parallel",), "nothing", mib) for mib in (SHORT, STARVED)], "died"),
    "checkpoint": ("25", [Act(("checkpointing",), "nothing", STARVED)], "evictions=1"),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("release", ["today's", "1.6"])
def test_a_job_that_is_under_way_never_hears_of_the_gate(pytestconfig, harm, release):
    version, acts, finding = HARMS[harm]
    if version not in VERSIONS:
        pytest.skip(f"{roots.LTS_FOLDER} lacks HTCondor {version}")
    if release == "1.6" and not pytestconfig.getoption("lives"):
        pytest.skip("./run twins runs this")
    with Pool(version) as ours, Pool(version) as stock:
        if release == "1.6":
            unpack_release(release, ours.share / "old")
            ours.run(PIP_OLD)
        found = differences(Life(acts), ours, stock)
    print(found)
    assert [finding in difference for difference in found] == ([True] if release == "1.6" else [])
