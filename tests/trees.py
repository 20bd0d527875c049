"""Made-up /proc and /sys trees."""

import shutil

from condor_memwatch.linux.kernel import PAGE_KIB, Kernel
from testbed.pool import meminfo

MIB = 1 << 20


class KernelUpFor100Seconds(Kernel):
    def uptime_s(self):
        return 100


class Tree:
    def __init__(self, path):
        self.path = path
        self.write("proc/meminfo", meminfo(6000))
        self.write("proc/stat", "btime 1\n")
        self.process(1, "init", parent=0)

    @property
    def kernel(self):
        return KernelUpFor100Seconds(str(self.path))

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def mount_cgroups(self, own, version=2, root="/", point="/sys/fs/cgroup", options="rw"):
        kind = f"cgroup2 cgroup2 {options}" if version == 2 else "cgroup cgroup rw,memory"
        self.write("proc/self/mountinfo", f"30 23 0:26 {root} {point} rw shared:4 - {kind}\n")
        self.write("proc/self/cgroup", f"{'0:' if version == 2 else '4:memory'}:{own}\n")

    def cgroup(self, path, stat=(), **files):
        """Sizes are in MiB; `max=100` writes memory.max."""
        for name, value in files.items():
            text = value if isinstance(value, str) else value * MIB
            self.write(f"sys/fs/cgroup{path}/memory.{name}", f"{text}\n")
        sizes = {"active_file": 0, "inactive_file": 0, **dict(stat)}
        lines = "".join(f"{name} {mib * MIB}\n" for name, mib in sizes.items())
        self.write(f"sys/fs/cgroup{path}/memory.stat", lines)

    def numa_nodes(self, count):
        """Each has 2000 MiB, of which 700 are available."""
        self.write("sys/devices/system/node/has_memory", f"0-{count - 1}\n")
        sizes = {"MemTotal": 2000, "MemFree": 400, "Active(file)": 100, "Inactive(file)": 150}
        for node in range(count):
            rows = (f"Node {node} {name}: {mib << 10:>9} kB\n" for name, mib in sizes.items())
            slab = f"Node {node} SReclaimable: {50 << 10} kB\n"
            self.write(f"sys/devices/system/node/node{node}/meminfo", "".join(rows) + slab)

    def process(self, pid, name, parent, mib=0, faulted_mib=None, session=1, **more):
        faults = (mib if faulted_mib is None else faulted_mib) * 1024 // PAGE_KIB
        stat = ["S", parent, 0, session, 0, 0, 0, faults, 0, 0, 0, more.get("ticks", 0), 0, 0, 0]
        stat += [20, 0, 1, 0, more.get("started", pid), 0, mib * 1024 // PAGE_KIB, *[0] * 28]
        self.write(f"proc/{pid}/stat", f"{pid} ({name}) {' '.join(map(str, stat))}\n")
        uids = f"\t{more.get('uid', 0)}" * 4
        status = f"Name:\tx\nUid:{uids}\nRssAnon:\t{mib * 1024} kB\nRssShmem:\t0 kB\n"
        self.write(f"proc/{pid}/status", status)
        self.write(f"proc/{pid}/cmdline", "\0".join([name, *more.get("arguments", ()), ""]))
        self.write(f"proc/{pid}/cgroup", more.get("cgroup", "0::/daemons") + "\n")

    def starter(self, pid, slot="slot1_1", **more):
        self.process(10, "condor_startd", parent=1)
        self.process(pid, "condor_starter", 10, **{"arguments": ["-f", "-a", slot, "ap"], **more})

    def exit(self, pid):
        shutil.rmtree(self.path / f"proc/{pid}")
