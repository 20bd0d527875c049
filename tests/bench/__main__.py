import sys

from testbed import roots

from . import hook, load, reports, shedding, usage

BENCHMARKS = {
    "reaction": hook.reaction, "crowded": hook.crowded, "sample": hook.sample,
    "idle": hook.idle, "busy": hook.busy, "leak": hook.leak,
    "throughput": load.throughput, "collector": load.collector,
    "pss": usage.pss, "logs": usage.logs, "reports": reports.reports,
    "rates": shedding.rates, "orders": shedding.orders, "watch": shedding.watch,
}  # fmt: skip

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
if obstacle := roots.obstacle():
    sys.exit(f"The benchmarks need live pools, and {obstacle}.")
print("| measure | result | goal |\n|---|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
