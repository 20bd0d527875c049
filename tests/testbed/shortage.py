"""In a guest, memory runs out after the jobs have started."""

from __future__ import annotations

from typing import NamedTuple

from .pool import HELD, wait_until

HOLD = "/usr/local/bin/hold"
OWNERS_PROGRAM = "matlab"
# Only the wait after a shed job is shortened. A strict malloc would slow the startd by half.
AS_SHIPPED = {
    "MEMORY": "",
    "STARTD_ENVIRONMENT": "",
    "MEMWATCH_REOPEN_S": "",
    "MEMWATCH_OOM_HOLD_S": 15,
}


class Outcome(NamedTuple):
    cluster: int
    kills: int
    owner_s: float | None  # how long the program took to grow, if it got there
    finished: int
    held: int
    restarts: int


def oom_kills(guest):
    return int(guest.run("awk '/^oom_kill/ {print $2}' /proc/vmstat"))


def await_jobs(guest, count, mib):
    """Until this many hold that much each."""
    sizes = f"ps -u submitter -o rss= | awk '$1 > {mib * 1024}' | wc -l"
    wait_until(lambda: int(guest.run(sizes)) == count, timeout=400, interval=3)


def owner_takes_memory(guest, growth="rate=50 mib=1100", steps="", meanwhile="true"):
    """Four jobs hold 240 MiB each. The owner's program grows to 1100 MiB, and stays for 10 s.

    All of them take `steps` first, and `meanwhile` runs before the program. Held jobs are left in
    the queue.
    """
    before, starts = oom_kills(guest), guest.started()
    release = f"/home/submitter/release{starts}"
    cluster = guest.submit(run=f"{HOLD} {steps} mib=236 until={release}", memory=256, count=4)
    await_jobs(guest, 4, 236)
    guest.write(
        f"/usr/local/bin/{OWNERS_PROGRAM}",
        "#!/usr/bin/python3 -IS\nimport time\nbegan = time.monotonic()\n"
        f"exec(open('{HOLD}').read())\nprint(time.monotonic() - began - 10)\n",
    )
    guest.run(f"chmod 755 /usr/local/bin/{OWNERS_PROGRAM}; {meanwhile}; sleep 5")
    owner = guest.attempt(f"{OWNERS_PROGRAM} {steps} {growth} sleep=10")
    guest.run(f"touch {release}")
    wait_until(lambda: _has_settled(guest, cluster), timeout=400, interval=4)
    return Outcome(
        cluster,
        oom_kills(guest) - before,
        None if owner.returncode else float(owner.stdout),
        guest.history("ExitCode", job=cluster).count([0]),
        sum(job.startswith(f"{cluster}.") for job in guest.events(12)),
        guest.started() - starts - 4,
    )


def _has_settled(guest, cluster):
    ends = {job for code in (5, 12) for job in guest.events(code) if job.startswith(f"{cluster}.")}
    return len(ends) == 4 and all(row == [HELD] for row in guest.queue("JobStatus", job=cluster))
