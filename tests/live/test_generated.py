"""Both promises, against stock HTCondor, on made-up sites. `./run sites` tries many more."""

import pytest

from testbed import sites
from testbed.pool import Pool, wait_until


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("sites")))


def burst(pool, request_mib):
    """Offers more jobs than fit.

    Returns the ID and Memory of each slot that took one, and whether others are matched and refused
    for ever. Stock HTCondor does that too, where a request fits only until it is rounded.
    """
    pool.submit("+Wanted = true", memory=request_mib, count=12)
    seen, matches = [], []

    def is_settled():
        slots = pool.slots("Activity", "SlotID", "Memory", direct=True)
        seen.append(sorted(tuple(slot) for activity, *slot in slots if activity == "Busy"))
        matches.append(pool.matches())
        looks = 2 if matches[-2:] == [matches[-1]] * 2 else 5
        if seen[-looks:] == [seen[-1]] * looks:
            return True
        cycles = pool.cycles()
        wait_until(lambda: pool.cycles() >= cycles + 5)

    wait_until(is_settled, timeout=180, interval=0)
    return seen[-1], matches[-1] > matches[-2]


def test_a_healthy_node_loses_nothing_and_a_short_one_takes_what_fits(opened, version, seed):
    site = sites.generate(seed)
    print(site.config)
    stock, gated = opened(Pool(version)), opened(Pool(version))
    ram = int(stock.run("condor_config_val DETECTED_MEMORY")) if site.has_detected_ram else 8192
    request = int(site.request_share * ram)
    gated.set_available(ram - 250, total=ram)
    stock.start(site.config, plugin=False)
    gated.start(site.config)
    usual, stock_refuses = burst(stock, request)
    taken, refuses = burst(gated, request)
    assert taken == usual and refuses <= stock_refuses

    gated.run("condor_rm -all", "submitter")
    wait_until(
        lambda: not gated.queue("ProcId") and [True] not in gated.slots('State == "Claimed"')
    )
    available = int(site.short_share * ram)
    usable = pytest.approx((available - 256) * site.overcommit, abs=2)
    gated.set_available(available, total=ram)
    wait_until(lambda: all(headroom == usable for [headroom] in gated.slots("MemoryHeadroom")))
    taken, refuses = burst(gated, request)
    assert refuses <= stock_refuses
    left = usable.expected - sum(mib for _, mib in taken)
    assert left >= -2
    for slot_id in dict(usual):
        sizes = [mib for number, mib in usual if number == slot_id]
        assert left < max(sizes) or [number for number, _ in taken].count(slot_id) >= len(sizes)
    assert gated.memwatch("check")["status"] == "OK" and not gated.events(12)
