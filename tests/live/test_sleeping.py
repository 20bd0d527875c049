"""A node that hibernates while it is starved."""

import pytest

from testbed.pool import wait_until

# The startd is to stay silent after its last ad, as it would on a sleeping machine.
PLUGIN = """#!/bin/sh
if [ "$1" = ad ]; then
    echo 'HibernationMethod = "made-up"'; echo 'HibernationSupportedStates = "S3"'
else
    touch /tmp/asleep; sleep 9999
fi
"""
SLEEPY = {
    "HIBERNATE": 'ifThenElse(MemoryStarved is true, "RAM", "NONE")',
    "HIBERNATE_CHECK_INTERVAL": 3,
    "HIBERNATION_PLUGIN": "/usr/local/bin/sleep-state",
    "HIBERNATION_OVERRIDE_WOL": "true",
    "COLLECTOR_PERSISTENT_AD_LOG": "$(SPOOL)/OfflineLog",
    "DAEMON_LIST": "$(DAEMON_LIST) ROOSTER",
    "ROOSTER_INTERVAL": 3,
    "ROOSTER_WAKEUP_CMD": '"/usr/bin/touch /tmp/woken"',
}


@pytest.mark.parametrize("requirements", ["true", "DetectedFreeMemory > 2000"])
def test_it_is_matched_and_woken(pool, requirements):
    pool.write("/usr/local/bin/sleep-state", PLUGIN)
    pool.run("chmod 755 /usr/local/bin/sleep-state")
    pool.start(**SLEEPY).set_available(100)
    wait_until(lambda: pool.advertised("Offline"))
    report = pool.memwatch("pool")
    assert (report["statuses"], report["cores_idle_for_memory"]) == ({"offline": 1}, 0)
    assert "offline" in pool.attempt("condor_memwatch incidents -global").stderr
    assert pool.attempt("test -e /tmp/woken").returncode
    pool.submit(f"requirements = {requirements}")
    wait_until(lambda: pool.attempt("test -e /tmp/woken").returncode == 0)
