"""Records the ticks of a real hook, as lines of JSON, and reads them back.

`python -m testbed.ticks`, as root in tests/, records cases/ticks/ afresh on a live pool.
"""

import json
import shutil
import time

from condor_memwatch.decide import gate, tick
from condor_memwatch.sense import consumers, jobs, kernel, node, peers

from . import roots
from .pool import PYTHON, Pool, wait_until

FOLDER = roots.HERE.parent / "cases/ticks"
_KINDS = {
    kind.__name__: kind
    for kind in (
        tick.Tick, tick.Scan, tick.Listing, tick.Layout, tick.Slot, tick.Feedback, gate.Slots,
        node.NodeReading, jobs.JobReading, kernel.Fault, consumers.Holder, node.Host, peers.Peers,
        tick.Tenant, frozenset, tuple,
    )
}  # fmt: skip
# The real hook, with one more output. A field at its default is left out.
_RECORDING_HOOK = """
import json, os, site, sys, time
site.main()
from condor_memwatch.agent import hook

def plain(value):
    if hasattr(value, "_fields"):
        defaults = value._field_defaults
        kept = {k: v for k, v in value._asdict().items() if k not in defaults or v != defaults[k]}
        return {type(value).__name__: {name: plain(v) for name, v in kept.items()}}
    if isinstance(value, (tuple, frozenset)):
        return {type(value).__name__: [plain(part) for part in value]}
    if isinstance(value, list):
        return [plain(part) for part in value]
    return round(value, 4) if isinstance(value, float) else value

def record(decision):
    with open("/tmp/ticks", "a") as file:
        print(json.dumps(plain(decision.tick), separators=(",", ":")), file=file)
    return hook.Feedback()

running = hook.Hook(hook.Kernel(), hook.Startd(sys.argv[1]), os.getppid(), time.monotonic)
running.outputs.append(record)
while True:
    time.sleep(running.step())
"""


def load(name):
    def revive(found):
        kind = _KINDS.get(next(iter(found), None))
        if kind is None:
            return found
        [content] = found.values()
        return kind(**content) if isinstance(content, dict) else kind(content)

    lines = (FOLDER / f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line, object_hook=revive) for line in lines]


def record_an_afternoon():
    """A healthy node turns short, a job outgrows its request, the node starves, and all ends."""
    with Pool("25") as pool:
        (pool.share / "memwatch").write_text(_RECORDING_HOOK)
        pool.install()
        pool.configure(name="zzz-record", MEMWATCH_HOOKS="/share", MEMWATCH_PYTHON=PYTHON)
        pool.start(plugin=False)
        wait_until(lambda: pool.live("DetectedFreeMemory"))
        pool.run("setsid -f /share/hold mib=60 sleep=999 &>/dev/null")
        pool.set_available(3700)
        pool.submit(run="/share/hold until=/share/grow mib=500 until=/share/end", memory=256)
        pool.expect_starts(1, seconds=4)
        pool.set_available(3200)
        (pool.share / "grow").touch()
        for available, seconds in ((3200, 6), (100, 2), (3200, 5)):
            pool.set_available(available)
            time.sleep(seconds)
        (pool.share / "end").touch()
        pool.set_available(7942)
        time.sleep(10)
        pool.run("cp /tmp/ticks /share")
        shutil.copy(pool.share / "ticks", FOLDER / "short-starved-healthy.jsonl")


if __name__ == "__main__":
    record_an_afternoon()
