import contextlib
import os

import psutil
import pytest

from testbed import roots
from testbed.pool import Guest, Pool


@pytest.fixture(scope="session", autouse=True)
def live_pools_can_run():
    if obstacle := roots.obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no live pools here: {obstacle}")


def pytest_generate_tests(metafunc):
    """Tests marked `core` run on the long-term series too. With --lts, all run on those alone."""
    if metafunc.config.getoption("lts") and roots.long_term_series() != list(roots.LTS):
        pytest.fail(f"{roots.LTS_FOLDER} lacks an archive; see docs/contributing.md", pytrace=False)
    if "version" in metafunc.fixturenames and not metafunc.definition.get_closest_marker(
        "versions"
    ):
        is_core = metafunc.definition.get_closest_marker("core")
        chosen = [*roots.SUITES, *(roots.long_term_series() if is_core else ())]
        long_term = roots.LTS
        if metafunc.definition.get_closest_marker("newest"):
            chosen, long_term = ["25"], ["24.0"]
        metafunc.parametrize("version", long_term if metafunc.config.getoption("lts") else chosen)


def pytest_collection_modifyitems(items):
    """The tests that take minutes start first, and so leave no worker busy at the end."""
    items.sort(key=lambda item: item.get_closest_marker("takes_minutes") is None)


def close(pool):
    logs = pool.logs()
    print(logs)
    assert "Caught signal" not in logs, "a daemon crashed"


@pytest.fixture
def opened():
    """Opens a pool for the length of the test. pytest shows its logs if the test fails."""
    with contextlib.ExitStack() as stack:

        def open_pool(pool):
            stack.enter_context(pool)
            stack.callback(close, pool)
            return pool

        yield open_pool


@pytest.fixture
def pool(opened, version):
    """An 8-core, 8192 MiB node with 250 MiB in use, not yet started."""
    return opened(Pool(version))


@pytest.fixture
def roomy_pool(pytestconfig, request):
    """These take up to 10 GiB and both cores, so they cannot run beside the other pools."""
    if not pytestconfig.getoption("falls"):
        pytest.skip("./run falls runs this")
    assert psutil.virtual_memory().available > 14 << 30, "this machine has too little available"
    return request.getfixturevalue("pool")


@pytest.fixture
def guest(opened):
    return opened(Guest())
