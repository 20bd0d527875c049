"""Both promises, against stock HTCondor, on made-up sites. `./run sites` tries many more."""

import pytest

from testbed import sites
from testbed.pool import Pool, wait_until


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("sites")))


def burst(pool, request_mib):
    """Offers more jobs than fit. Returns the ID and Memory of each slot that took one."""
    pool.submit("+Wanted = true", memory=request_mib, count=12)

    def observe():
        slots = pool.slots("Activity", "SlotID", "Memory", direct=True)
        return pool.matches(), sorted(
            tuple(slot) for activity, *slot in slots if activity == "Busy"
        )

    def is_settled():
        before, cycles = observe(), pool.cycles()
        wait_until(lambda: pool.cycles() >= cycles + 5)
        return observe() == before

    wait_until(is_settled, timeout=120)  # a job that is matched and refused for ever fails here
    return observe()[1]


def test_a_healthy_node_loses_nothing_and_a_short_one_takes_what_fits(opened, version, seed):
    site = sites.generate(seed)
    print(site.config)
    stock, gated = opened(Pool(version)), opened(Pool(version))
    ram = int(stock.run("condor_config_val DETECTED_MEMORY")) if site.has_detected_ram else 8192
    request = int(site.request_share * ram)
    gated.set_available(ram - 250, total=ram)
    stock.start(site.config, plugin=False)
    gated.start(site.config)
    usual = burst(stock, request)
    assert burst(gated, request) == usual

    gated.run("condor_rm -all")
    wait_until(
        lambda: not gated.queue("ProcId") and [True] not in gated.slots('State == "Claimed"')
    )
    available = int(site.short_share * ram)
    usable = pytest.approx((available - 256) * site.overcommit, abs=2)
    gated.set_available(available, total=ram)
    wait_until(lambda: all(headroom == usable for [headroom] in gated.slots("MemoryHeadroom")))
    taken = burst(gated, request)
    left = usable.expected - sum(mib for _, mib in taken)
    assert left >= -2
    for slot_id in dict(usual):
        sizes = [mib for number, mib in usual if number == slot_id]
        assert left < max(sizes) or [number for number, _ in taken].count(slot_id) >= len(sizes)
    assert gated.memwatch("check")["status"] == "OK" and not gated.events(12)
