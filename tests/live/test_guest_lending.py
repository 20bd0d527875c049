"""Lending under a real kernel, beside a stock node."""

import concurrent.futures
import time

from testbed.pool import Guest, wait_until
from testbed.shortage import AS_SHIPPED, HOLD, oom_kills

JOB = f"{HOLD} mib=100 sleep=150 rate=30 mib=$CHOICE(Late,100,100,100,380) sleep=30"


def finished_in_a_quarter_hour(guest, lends):
    """Jobs request 448 MiB and use 100. Every fourth grows to 380 before it ends."""
    guest.start(**AS_SHIPPED | {"NUM_CPUS": 12}, plugin=lends, flags="--lend")
    guest.submit("Late = $(Process) % 4", run=JOB, memory=448, count=100)
    wait_until(guest.started, timeout=200, interval=3)
    time.sleep(300)
    startd = guest.run("pgrep -o condor_startd")
    guest.run("condor_restart -peaceful -daemon startd")
    time.sleep(600)
    assert guest.run("pgrep -o condor_startd") != startd
    assert oom_kills(guest) == 0 and not guest.events(12)
    return len(guest.events(5)), len(guest.events(4))


def test_more_jobs_finish_than_on_stock_and_none_is_killed(opened):
    guests = [opened(Guest()), opened(Guest())]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        (stock, _), (ours, shed) = threads.map(finished_in_a_quarter_hour, guests, (False, True))
    print(f"LENDING {ours} finished and {shed} were sent back, against {stock} on stock")
    assert ours > stock
