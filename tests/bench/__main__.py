import sys

from testbed import roots

from . import (
    advice,
    guards,
    hook,
    incidents,
    kinds,
    lending,
    load,
    reading,
    reports,
    shedding,
    thrash,
    usage,
)

BENCHMARKS = {
    "reaction": hook.reaction,
    "crowded": hook.crowded,
    "idle": hook.idle,
    "busy": hook.busy,
    "leak": hook.leak,
    "throughput": load.throughput,
    "collector": load.collector,
    "brief": load.brief,
    "brief-in-guests": load.brief_in_guests,
    "lent": load.lent,
    "lent-brief": load.lent_brief,
    "fetching": incidents.fetching,
    "pss": usage.pss,
    "reports": reports.reports,
    "waiting": reports.waiting,
    "logs": reading.logs,
    "waste": reading.waste,
    "advice": advice.traces,
    "kinds": kinds.made_up,
    "rates": shedding.rates,
    "orders": shedding.orders,
    "watch": shedding.watch,
    "lending": lending.shapes,
    "guards": guards.guards,
    "thrash": thrash.thrash,
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
if obstacle := roots.obstacle():
    sys.exit(f"The benchmarks need live pools, and {obstacle}.")
print("| measure | result | goal |\n|---|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
