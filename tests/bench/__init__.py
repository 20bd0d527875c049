"""Benchmarks. Each prints what it measured beside its goal; none passes or fails."""


def row(measure, result, goal):
    print(f"| {measure} | {result} | {goal} |", flush=True)


def cpu_s(pool, pattern, children=True):
    """CPU time so far of the oldest such process, and of the children that it has reaped."""
    pid = pool.run(f"pgrep -of '{pattern}'")
    own_ns, *stat = pool.run(f"cut -d' ' -f1 /proc/{pid}/schedstat; cat /proc/{pid}/stat").split()
    return int(own_ns) / 1e9 + children * (int(stat[15]) + int(stat[16])) / 100
