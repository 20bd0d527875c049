"""A pool, driven as an admin and a user would drive it."""

import json
import lzma
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from . import roots

CONFIG_DIR = "/etc/condor/config.d"
PYTHON = "/opt/memwatch/bin/python"
HOOK_PATTERN = "[h]ooks/memwatch "
NODE = {"NUM_CPUS": 8, "MEMORY": 8192}
# Only waiting is shortened. UPDATE_INTERVAL keeps its default, so pushes are really tested.
BRISK = {"MEMWATCH_REOPEN_S": 2}
# Turns any use of freed memory that the gate provokes in the startd into a crash.
STRICT_MALLOC = '"MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0"'
IDLE, RUNNING, HELD = 1, 2, 5


def meminfo(available, total=8192, cached=0):
    """Every line has a fixed width, so that the file can be rewritten in place."""
    sizes = {
        "MemTotal": total,
        "MemFree": available - cached,
        "MemAvailable": available,
        "Buffers": 0,
        "Cached": cached,
        "SwapTotal": 0,
        "SwapFree": 0,
        "Shmem": 0,
        "SReclaimable": 0,
        "AnonHugePages": 0,
    }
    return "".join(f"{name + ':':<16}{mib * 1024:>12} kB\n" for name, mib in sizes.items())


def slot_type(number, count, shares, partitionable=False, extra=""):
    return (
        f"SLOT_TYPE_{number} = {shares}\nNUM_SLOTS_TYPE_{number} = {count}\n"
        f"SLOT_TYPE_{number}_PARTITIONABLE = {partitionable}\n{extra}\n"
    )


WHOLE = slot_type(1, 1, "100%", True)
STATIC = slot_type(1, 8, "cpus=1, memory=1024")


def wait_until(condition, timeout=90, interval=1):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s"
        time.sleep(interval)
    return result


def stays(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition()
        time.sleep(1)
    assert condition()


class Pool:
    """In private namespaces, where /proc/meminfo is a file of ours."""

    def __init__(self, version):
        self.version = version
        self.share = Path(tempfile.mkdtemp(prefix="memwatch-pool-"))
        self.share.chmod(0o755)
        shutil.copy(roots.package(version), self.share / "package.tar")
        shutil.copy(roots.HERE / "pool.sh", self.share)
        shutil.copy(roots.HERE / "hold", self.share)
        if version in roots.LTS:
            archive = (roots.LTS_FOLDER / f"{version}.tar.xz").read_bytes()
            (self.share / "lts.tar").write_bytes(lzma.decompress(archive))
        self._launcher = None

    def __enter__(self):
        try:
            self._boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _boot(self):
        (self.share / "meminfo").write_text(meminfo(7942))
        (self.share / "run.sh").write_text(
            "set -e; . /share/pool.sh; mount --bind /share/meminfo /proc/meminfo\n"
            "touch /share/ready; sleep infinity\n"
        )
        self._launcher = subprocess.Popen(
            [roots.HERE / "in-root", roots.root(self.version), self.share],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until((self.share / "ready").exists, interval=0.1)
        self._init = next(p for p in self._processes() if p.parent().name() == "unshare")

    def _processes(self):
        return psutil.Process(self._launcher.pid).children(recursive=True)

    def __exit__(self, *_):
        if self._launcher and self._launcher.poll() is None:
            self._halt()
            self._launcher.wait()
        shutil.rmtree(self.share)

    def _halt(self):
        next(p for p in self._processes() if p.name() == "unshare").kill()

    def _execute(self, script):
        return subprocess.run(
            [
                "nsenter",
                f"--target={self._init.pid}",
                "-m",
                "-n",
                "-p",
                "-u",
                "-i",
                "-r",
                "-w",
                "env",
                "-i",
                "PATH=/usr/local/bin:/usr/sbin:/usr/bin",
                "HOME=/root",
                "LANG=C.UTF-8",
                "bash",
                "-c",
                script,
            ],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
        )

    def attempt(self, script, user=None):
        return self._execute(f"su {user} -c {shlex.quote('cd; ' + script)}" if user else script)

    def run(self, script, user=None):
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} >{shlex.quote(path)}")

    def configure(self, text="", name="50-site", **macros):
        lines = "".join(f"{macro} = {value}\n" for macro, value in macros.items())
        self.write(f"{CONFIG_DIR}/{name}", f"{lines}{text}\n")

    def allow_everyone(self):
        """For daemons that an ordinary user runs, who cannot read the pool's token."""
        levels = ("WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR")
        self.configure(name="11-open", **{f"ALLOW_{level}": "*" for level in levels})

    def install(self, flags=""):
        return self.run(f"condor_memwatch install --config-dir {CONFIG_DIR} {flags}")

    def add_actor(self):
        """Sets up /share/actor, and /usr/local/bin/prepare, which has it play a starter's hook."""
        shutil.copy(roots.HERE / "actor", self.share)
        self.run("mkdir -m 777 /share/cues /share/marks")
        self.write("/usr/local/bin/prepare", "#!/bin/sh\nexec /share/actor prepare\n")
        self.run("chmod 755 /usr/local/bin/prepare")

    def offer_packages(self, folder="new", source=roots.CHECKOUT):
        """Puts the .deb and the .rpm in /share/FOLDER, on a node that has nothing else of ours."""
        shutil.copytree(roots.system_packages(source), self.share / folder, dirs_exist_ok=True)
        self.run("rm -rf /opt/memwatch /usr/local/bin/condor_memwatch")

    @property
    def release(self):
        return roots.as_numbers(self.run("condor_master -version"))

    def has_trait(self, name):
        """What zz-memwatch.versions.conf says of this HTCondor, such as NO_PUSH."""
        shutil.copy(roots.CHECKOUT / "condor_config.d/zz-memwatch.versions.conf", self.share)
        ask = f"CONDOR_CONFIG=/share/zz-memwatch.versions.conf condor_config_val _MEMWATCH_{name}"
        return json.loads(self.run(ask))

    def set_meminfo(self, text):
        descriptor = os.open(self.share / "meminfo", os.O_WRONLY)
        os.write(descriptor, text.ljust(len(meminfo(0)), "\n").encode())
        os.close(descriptor)

    def set_available(self, mib, **others):
        self.set_meminfo(meminfo(mib, **others))

    def follow_processes(self, total, outside):
        """From now on, meminfo shows what every process of `hold` really has, and `outside` too."""
        shutil.copy(roots.HERE / "follow", self.share)
        self.set_outside(outside)
        (self.share / "template").write_text(meminfo(0, total))
        self.run("setsid -f /share/follow >/share/follow.log 2>&1")
        wait_until((self.share / "lowest").exists, interval=0.1)

    def set_outside(self, mib):
        (self.share / "outside.new").write_text(str(int(mib)))
        (self.share / "outside.new").rename(self.share / "outside")

    @property
    def lowest_mib(self):
        """The least that has been available. Below zero, a real kernel would have killed."""
        return int((self.share / "lowest").read_text().split()[-1])

    def start(self, config="", available=None, plugin=True, flags="", user="root", **macros):
        """Any user but root runs the daemons as a pilot would."""
        if available is not None:
            self.set_available(available)
        self.configure(config, **{**NODE, **BRISK, "STARTD_ENVIRONMENT": STRICT_MALLOC, **macros})
        if plugin:
            self.install(flags)
        if user != "root":
            self.allow_everyone()
            self.run(f"chown -R {user} /var/{{log,lib,spool}}/condor /run/{{,lock/}}condor")
        self.run("condor_master", None if user == "root" else user)
        self.wait_for_daemons()
        if plugin:
            wait_until(lambda: self.advertised("MemorySampleTime"))
        return self

    def start_crowd(self, **macros):
        """A short node of 64 GiB, with 50 jobs of 80 processes."""
        self.set_available(30_000, total=65536)
        self.start(MEMORY=65536, NUM_CPUS=64, **macros)
        self.write("/share/crowd", "#!/bin/sh\nfor n in $(seq 79); do sleep 999 & done; wait\n")
        self.run("chmod 755 /share/crowd")
        self.submit(run="/share/crowd", memory=128, count=50)
        wait_until(lambda: self.attempt("pgrep -cx sleep -u submitter").stdout == "3950\n", 300, 3)

    def add_startd(self, name, available=None, user=None, **macros):
        """Another startd, with the same config. Given `available`, it is on a host of its own."""
        folders = {kind: f"/var/lib/{name}/{kind}" for kind in ("LOG", "LOCK", "SPOOL", "EXECUTE")}
        macros |= {**folders, "RUN": folders["LOCK"], "STARTD_NAME": name, "MASTER_NAME": name}
        macros |= {"DAEMON_LIST": "MASTER STARTD", "USE_SHARED_PORT": "false"}
        macros["SEC_USE_FAMILY_SESSION"] = "false"  # it would take the collector for its own
        environment = shlex.join(f"_CONDOR_{macro}={value}" for macro, value in macros.items())
        command = f"env {environment} condor_master -f"
        if available is not None:
            (self.share / f"meminfo.{name}").write_text(meminfo(available))
            script = (
                'for knobs in /proc/sys*; do mount --bind -o ro "$knobs" "$knobs"; done; '
                f"mount --bind /share/meminfo.{name} /proc/meminfo; {command}; exit"
            )
            command = f"unshare --pid --fork --mount-proc bash -ec {shlex.quote(script)}"
        if user:
            self.allow_everyone()
            self.run("condor_reconfig")
        self.run(f"install -d -o {user or 'condor'} {' '.join(folders.values())}")
        self.run(f"setsid -f {command} >/dev/null 2>&1", user)
        is_up = f'splitSlotName(Name)[1] == "{name}@node" && MemoryHeadroom isnt undefined'
        wait_until(lambda: [True] in self.slots(is_up))

    def signal_added(self, name, daemon, signal):
        """Signals the startd or the master that `add_startd` started under this name."""
        environments = f"$(pgrep condor_{daemon} | sed 's,.*,/proc/&/environ,')"
        found = self.run(f"grep -lzx _CONDOR_STARTD_NAME={name} {environments}")
        self.run(f"kill -{signal} {found.split('/')[2]}")

    def add_schedd(self):
        """A schedd called second@node, which has its files in /var/lib/second."""
        self.run("install -d -o condor /var/lib/second")
        files = {
            "SPOOL": "",
            "HISTORY": "/history",
            "SCHEDD_LOG": "/log",
            "SCHEDD_ADDRESS_FILE": "/address",
            "SCHEDD_DAEMON_AD_FILE": "/ad",
        }
        self.reconfigure(
            "SECOND = $(SCHEDD)\nSECOND_ARGS = -local-name second\nSECOND.SCHEDD_NAME = second\n"
            "DC_DAEMON_LIST = +SECOND\nDAEMON_LIST = $(DAEMON_LIST) SECOND",
            name="55-second",
            **{f"SECOND.{macro}": f"/var/lib/second{path}" for macro, path in files.items()},
        )
        wait_until(lambda: self.attempt("condor_status -schedd -af Name").stdout.count("\n") == 2)

    def wait_for_daemons(self):
        ready = "condor_status -af Name | grep -q . && condor_status -schedd -af Name | grep -q ."
        wait_until(lambda: self.attempt(ready).returncode == 0, timeout=180)

    def wait_for_busy_slots(self, count):
        """The collector hears of a claim first, and of the job that runs on it only later."""
        wait_until(lambda: self.slots("isString(JobId)").count([True]) == count)

    def held_mib(self):
        """What each process of `hold` has in RAM, oldest first. A job takes a while to grow."""
        listed = self.attempt("ps -o rss= --sort pid -C hold").stdout
        return [int(kib) // 1024 for kib in listed.split()]

    def reconfigure(self, text="", name="60-change", **macros):
        self.configure(text, name, **macros)
        self.run("condor_reconfig")

    def stop_matching(self):
        self.run("condor_off -daemon negotiator")
        wait_until(lambda: self.attempt("pgrep condor_negot").returncode)

    def add_nodes(self, names):
        """Adds made-up copies of this node to the collector."""
        before = self.slots('Machine == "node"')
        shutil.copy(roots.HERE / "advertise_copies.py", self.share)
        (self.share / "names").write_text("\n".join(names))
        token = "_CONDOR_SEC_TOKEN_DIRECTORY=/etc/condor/tokens.d"
        self.run(f"{token} {PYTHON} /share/advertise_copies.py </share/names")
        expected = len(before) + before.count([True]) * len(names)
        wait_until(lambda: len(self.slots("SlotID")) == expected)

    def _table(self, command, expressions):
        done = self.attempt(f"{command} -af:t {' '.join(map(shlex.quote, expressions))}")
        return [list(map(_value, line.split("\t"))) for line in done.stdout.splitlines()]

    def slots(self, *expressions, direct=False):
        source = '-direct "$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))"' if direct else ""
        return self._table(f"condor_status {source}", expressions)

    def advertised(self, expression):
        """On the first slot, in the collector's copy."""
        return next(iter(self.slots(expression)), [None])[0]

    def live(self, expression):
        """On the first slot, in the startd's own copy."""
        return next(iter(self.slots(expression, direct=True)), [None])[0]

    def queue(self, *expressions, job=""):
        return self._table(f"condor_q -allusers {job}", expressions)

    def jobs(self, status):
        """The jobs with this status. Which of a burst start is chance, so a test has to ask."""
        rows = self.queue("ClusterId", "ProcId", "JobStatus")
        return [f"{cluster}.{proc}" for cluster, proc, found in rows if found == status]

    def history(self, *expressions, job=""):
        return self._table(f"condor_history {job}", expressions)

    def submit(self, *lines, run="/bin/sleep 1000", memory=1024, count=1, options=""):
        """Returns the cluster's number."""
        executable, _, arguments = run.partition(" ")
        description = "\n".join(
            [
                f"executable = {executable}",
                f"arguments = {arguments}",
                f"request_memory = {memory}",
                "transfer_executable = false",
                "should_transfer_files = no",
                "log = job.log",
                *lines,
                f"queue {count}",
            ]
        )
        script = f"printf '%s\\n' {shlex.quote(description)} >job.sub"
        script += f"; condor_submit -terse {options} job.sub"
        return int(self.run(script, "submitter").split(".")[0])

    def remove(self, job):
        """The condor_rm here is newer than 23.0, whose schedd can then authenticate only root."""
        self.run(f"condor_rm {job}", None if self.version == "23.0" else "submitter")

    def events(self, code):
        """The jobs that have logged this event, once for each time."""
        log = self.attempt("cat /home/submitter/job.log").stdout
        heads = [
            line.split()[1].strip("()") for line in log.split("\n") if line[:5] == f"{code:03} ("
        ]
        return [".".join(str(int(n)) for n in head.split(".")[:2]) for head in heads]

    def started(self):
        return len(self.events(1))

    def expect_starts(self, count, seconds=12):
        """Exactly this many start, through several negotiation cycles."""
        wait_until(lambda: self.started() >= count)
        stays(lambda: self.started() == count, seconds)

    def end_jobs_together(self, awaited_file):
        """The startd hears that all have ended before any of their starters has gone."""
        signal = "pkill -{} -f ^condor_startd"
        self.run(f"{signal.format('STOP')}; touch {awaited_file}; sleep 3; {signal.format('CONT')}")

    def matches(self):
        return int(self.attempt("grep -c ' Matched ' /var/log/condor/MatchLog").stdout or 0)

    def cycles(self):
        log = "/var/log/condor/NegotiatorLog"
        return int(self.attempt(f"grep -c 'Finished Negotiation Cycle' {log}").stdout or 0)

    def expect_no_more_matches(self):
        matches = self.matches()
        stays(lambda: self.matches() == matches, seconds=8)

    def deaths(self):
        """What the master has logged of daemons that did not end of their own accord."""
        died = "'(SCHEDD|STARTD|NEGOTIATOR|COLLECTOR) .*(died|exited with status [1-9])'"
        return self.attempt(f"grep -E {died} /var/log/condor/MasterLog").stdout.splitlines()

    def hook_pids(self):
        return self.attempt(f"pgrep -f '{HOOK_PATTERN}'").stdout.split()

    def memwatch(self, arguments, user=None):
        return json.loads(self.attempt(f"condor_memwatch {arguments} --json", user).stdout)

    def logs(self):
        return self.attempt(
            "condor_status -af:h Name State Activity Memory DetectedFreeMemory MemoryHeadroom "
            "MemwatchWithheld MemwatchProblem; condor_q -allusers -nobatch; "
            "cd /var/log/condor; tail -n 60 StartLog; tail -n 9 M*Log StarterLog.slot*1; "
            "grep -E 'memwatch:|PREEMPT is' StartLog; grep -A20 'Caught signal' *Log*"
        ).stdout


class Guest(Pool):
    """HTCondor 23, or a long-term series, with its own kernel, cgroups and OOM killer."""

    def __init__(self, ram_mib=2048, version="23"):
        super().__init__(version)
        self._ram_mib = ram_mib
        self._calls = 0

    def _boot(self):
        (self.share / "run.sh").write_text(
            ". /share/pool.sh; cp /share/hold /usr/local/bin; cd /share\n"
            "[[ -d /run/systemd/system ]] ||  # systemd does this itself\n"
            "echo +cpu +io +memory +pids >/sys/fs/cgroup/cgroup.subtree_control\n"
            "echo 'NEGOTIATOR_INTERVAL = 5' >>/etc/condor/config.d/10-pool\n"
            "mount -o remount,size=2g /dev/shm; mkfifo /tmp/idle; touch ready\n"
            "echo -1000 >/proc/self/oom_score_adj; export LANG=C.UTF-8; exec </dev/null\n"
            "for ((n = 1; ; n++)); do until [[ -e $n.sh ]]; do read -t 0.3 <>/tmp/idle; done\n"
            "(echo 0 >/proc/self/oom_score_adj; cd /; bash /share/$n.sh) >$n.out 2>$n.err\n"
            "echo $? >status; mv status $n.status; done\n"
        )
        self._launcher = self._launch()
        wait_until((self.share / "ready").exists, timeout=400)

    def _launch(self):
        return subprocess.Popen(
            [roots.HERE / "in-vm", roots.root("23"), self.share, str(self._ram_mib)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def _halt(self):
        for process in self._processes():
            if process.name().startswith("qemu"):
                process.kill()

    def _execute(self, script):
        self._calls += 1
        call = self.share / str(self._calls)
        (self.share / "next").write_text(script)
        (self.share / "next").rename(f"{call}.sh")

        def has_answered():
            assert self._launcher.poll() is None, (self.share / "console.txt").read_text()
            return Path(f"{call}.status").exists()

        wait_until(has_answered, timeout=400, interval=0.1)
        status, out, err = (Path(f"{call}.{end}").read_text() for end in ("status", "out", "err"))
        return subprocess.CompletedProcess(script, int(status), out, err)


def _value(text):
    try:
        return json.loads(text)
    except ValueError:
        return None if text == "undefined" else text
