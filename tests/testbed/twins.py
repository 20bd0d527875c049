"""Takes a node with the plugin and its stock twin through one life, and says how they differ."""

import concurrent.futures
import math
import time
from typing import NamedTuple

from . import loans
from .lives import HEALTHY, STARVED
from .pool import wait_until

_ACTOR = "/share/actor"
_POLICY = f"""
DedicatedScheduler = "DedicatedScheduler@node"
UNUSED_CLAIM_TIMEOUT = 20
DAGMAN_HOLD_CLAIM_TIME = 5
DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_USE_DIRECT_SUBMIT = false
ENABLE_URL_TRANSFERS = true
FILETRANSFER_PLUGINS = {_ACTOR}
SLOW_HOOK_PREPARE_JOB = /usr/local/bin/prepare
RANK = TARGET.Urgent is true
MAXJOBRETIREMENTTIME = TARGET.Victim is true ? 0 : 3600
PREEMPT = false
KILL = false
WANT_VACATE = true
WANT_SUSPEND = TARGET.Anchor is true
SUSPEND = MY.OwnerIsBack is true
CONTINUE = MY.OwnerIsBack isnt true
MASTER_BACKOFF_CONSTANT = 2
# On stock too, a job of three ranks can get seven claims, and leave the next job no core.
UNUSED_CLAIM_TIMEOUT = 60
"""
_TRANSFER = "should_transfer_files = yes"
# For each kind of job: the part that the actor plays, and what it adds to the submit file.
_SUBMITTED = {
    "brief": ("brief", []),
    "parallel": ("rank", ["universe = parallel", "machine_count = 3"]),
    "checkpointing": ("checkpointing", [_TRANSFER, "checkpoint_exit_code = 85"]),
    "saving": ("saving", [_TRANSFER, "when_to_transfer_output = ON_EXIT_OR_EVICT"]),
    "slow-input": ("plain", [_TRANSFER, "transfer_input_files = slow://node/{name}"]),
    "prepared": ("plain", ['+HookKeyword = "SLOW"']),
}
_EVICTED, _SUSPENDED, _HELD = 4, 10, 12


class Fate(NamedTuple):
    status: int
    exit_code: int
    starts: int
    evictions: int
    suspensions: int
    holds: int
    runs: int  # A start that was refused counts here too.


class Mishap(Exception):
    """The life cannot go on."""


def differences(life, ours, stock):
    """Of two pools that have not been started. An empty list means that the twins agree."""
    nodes = [Node(ours, life, has_plugin=True), Node(stock, life, has_plugin=False)]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        our_life, stocks_life = (threads.submit(node.live) for node in nodes)
    expected = stocks_life.result()
    try:
        found = our_life.result()
    except Mishap as mishap:
        return [str(mishap)]
    # A safety net's refusal is a run, but is no start. It must not repeat.
    for name, allowed in nodes[0].extra_runs.items():
        if found[name].runs - expected[name].runs <= allowed:
            found[name] = found[name]._replace(runs=expected[name].runs)
    return [
        f"{name}: {found.get(name)}, and on stock {expected.get(name)}"
        for name in sorted({*found, *expected})
        if found.get(name) != expected.get(name)
    ]


class Node:
    """Each step waits for the one before it, so the twins need not keep pace with each other."""

    def __init__(self, pool, life, has_plugin):
        self.pool, self.life, self.has_plugin = pool, life, has_plugin
        self.extra_runs = {}  # How often each job that had to wait may have been refused.
        self._act, self._act_number, self._names = None, 0, []
        self._hook_may_run = True  # HTCondor runs no cron job during a shutdown.

    def live(self):
        self._start()
        for number, act in enumerate(self.life.acts):
            self._act_number, self._act = number, act
            self._play()
        return self._fates()

    def _start(self):
        pool, life = self.pool, self.life
        pool.add_actor()
        pool.configure(life.later_config, name="zzz-late")
        pool.start(life.config + _POLICY, plugin=self.has_plugin, flags=life.flags)

    def _play(self):
        self._names, self._hook_may_run = [], True
        lent = self._begin_borrowers() if self.life.has_borrowers else None
        self._begin_jobs()
        self._set_available(self._act.available_mib)
        undo = getattr(self, f"_{self._act.event.replace('-', '_')}")()
        latecomer = self._submit("latecomer", "brief", may_be_delayed=True)
        self._cue(latecomer, "step")
        self._take_steps()
        if self.has_plugin and self._act.available_mib == STARVED and self._has(latecomer, "begun"):
            raise Mishap(f"{latecomer} started on a starved node")
        self._set_available(HEALTHY)
        if undo:
            self.pool.run(undo)
        if lent:
            # The schedd of 23.0 cannot authenticate the newer tool's user, and 23.9 refuses root.
            self.pool.run(f"su submitter -c 'condor_rm {lent}' || condor_rm {lent}")
            # A schedd that is still busy with that records the end of a DAG's last node too late.
            self._until("the borrowers have gone", lambda: not self.pool.queue("ProcId", job=lent))
        for name in self._names:
            self._cue(name, "end")
        self._until("the queue is empty", lambda: not self.pool.queue("ProcId"))
        if "drain" in self._act.event or "parallel" in self._act.kinds:
            self.pool.attempt("condor_vacate")  # After those, stock too can leave a claim idle.
        self._until("no slot is claimed", self._is_free)

    # ---- Jobs

    def _begin_borrowers(self):
        """One job leaves too little Memory for these, which then take the cores that are free."""
        self._await([self._submit("ballast", "plain", memory=6400)], "begun")
        lines = ["nice_user = true", "+Wanted = true", "request_cpus = 2", loans.ONLY_BORROWS]
        cluster = self.pool.submit(*lines, run="/bin/sleep 40", memory=2048, count=40)
        if self.has_plugin:
            self._until("three jobs borrow", lambda: len(loans.borrowers(self.pool)) == 3)
        return cluster

    def _begin_jobs(self):
        """A parallel job goes first, since the schedd's two schedulers can race for a slot."""
        if self._act.kinds == ("whole",):
            for number, (cpus, mib) in enumerate(self._fixed_slots("Cpus", "Memory")):
                lines = [f"request_cpus = {cpus}", f"requirements = SlotID == {number + 1}"]
                self._submit(f"whole{number}", "plain", "+Anchor = true", *lines, memory=mib)
            self._await(self._names, "begun")
            return
        for kind in self._act.kinds:
            if kind == "dag":
                self._submit_dag()
                continue
            part, lines = _SUBMITTED[kind]
            name = self._submit(kind, part, *(line.format(name=self._name(kind)) for line in lines))
            if kind == "parallel":
                self._await([name], "begun0", "begun1", "begun2")
        self._submit("anchor", "plain", "+Anchor = true")
        kinds = [kind for kind in (*self._act.kinds, "anchor") if kind != "parallel"]
        self._await(map(self._name, kinds), "begun")

    def _take_steps(self):
        """Ranks end, checkpoints are taken, input arrives, and claims are offered to next jobs."""
        for kind in self._act.kinds:
            name = self._name(kind)
            for step in {"parallel": ["1", "2"], "saving": [], "whole": []}.get(kind, [""]):
                self._cue(name, f"step{step}")
                self._await([name], f"stepped{step}")
                time.sleep(1)
        time.sleep(6)  # The startd looks at its policy every 5 s.

    def _name(self, role):
        return f"{self._act_number}-{role}"

    def _submit(self, role, part, *lines, memory=256, may_be_delayed=False):
        name = self._note(role, may_be_delayed)
        run = f"{_ACTOR} {part} {name}" + " $(Node)" * (part == "rank")
        self.pool.submit("+Wanted = true", f'+Role = "{name}"', *lines, run=run, memory=memory)
        return name

    def _note(self, role, may_be_delayed):
        self._names.append(name := self._name(role))
        if may_be_delayed and self._act.event == "peaceful-restart":
            self.extra_runs[name] = math.inf  # A stock 25 refuses it anew in each cycle.
        elif may_be_delayed and self._act.available_mib != HEALTHY:
            self.extra_runs[name] = 1
        return name

    def _submit_dag(self):
        """Its second node becomes ready when the first ends, and would reuse that one's claim."""
        first, second = self._note("dag", False), self._note("dag-child", True)
        lines = [f"executable = {_ACTOR}", "arguments = $(part) $(JOB)", '+Role = "$(JOB)"']
        lines += ["+Wanted = true", "request_memory = 256", "should_transfer_files = no"]
        self.pool.write("/home/submitter/node.sub", "\n".join([*lines, "log = job.log", "queue\n"]))
        nodes = [f"JOB {first} node.sub", f'VARS {first} part="brief"', f"JOB {second} node.sub"]
        nodes += [f'VARS {second} part="plain"', f"PARENT {first} CHILD {second}\n"]
        self.pool.write(f"/home/submitter/{first}.dag", "\n".join(nodes))
        self.pool.run(f"condor_submit_dag -AllowVersionMismatch {first}.dag", "submitter")

    # ---- Events. Each returns the command that undoes it, if it lasts.

    def _nothing(self):
        return None

    def _reconfig(self):
        self.pool.run("condor_reconfig")

    def _killed_hook(self):
        self.pool.run(f"kill -9 {' '.join(self.pool.hook_pids())}" if self.has_plugin else "true")

    def _flicker(self):
        for mib in (HEALTHY, self._act.available_mib, STARVED, self._act.available_mib):
            self._set_available(mib)

    def _drain(self, flags=""):
        self.pool.run(f"condor_drain -graceful {flags} {self._first_slot()}")
        self._until_all_retire()
        return f"condor_drain -cancel {self._first_slot()}"

    def _drain_with_start(self):
        return self._drain("-start true")

    def _peaceful_restart(self):
        self.pool.run("condor_restart -peaceful -daemon startd")
        self._hook_may_run = False
        self._until_all_retire()

    def _suspension(self):
        tell = "echo 'OwnerIsBack = {}' >/tmp/owner.ad; condor_update_machine_ad /tmp/owner.ad"
        self.pool.run(tell.format("true"))
        anchors = sum("anchor" in name or "whole" in name for name in self._names)
        self._until("the anchors are suspended", lambda: self._count("Suspended") == anchors)
        return tell.format("false")

    def _preemption(self):
        """Only a full node preempts. It may wait for memory to do so, but must do it just once."""
        self._set_available(HEALTHY)
        victim = self._submit("victim", "saving", "+Victim = true", *_SUBMITTED["saving"][1])
        places = sum(cpus for [cpus] in self._fixed_slots("TotalSlotCpus"))
        fillers = range(int(places) - len(self._act.kinds) - 2)
        self._await([victim, *(self._submit(f"filler{n}", "plain") for n in fillers)], "begun")
        self.pool.wait_for_busy_slots(places)
        self._set_available(self._act.available_mib)
        urgent = self._submit("urgent", "brief", "+Urgent = true", may_be_delayed=True)
        self._cue(urgent, "step")
        time.sleep(6)
        self._set_available(HEALTHY)
        self._await([victim], "run1")
        self._set_available(self._act.available_mib)

    # ---- The node

    def _set_available(self, mib):
        self.pool.set_available(mib)
        if self.has_plugin and self._hook_may_run:
            self._until(f"the gate goes by {mib} MiB", lambda: self._gate_goes_by(mib))

    def _gate_goes_by(self, mib):
        rows = self.pool.slots("DetectedFreeMemory", "MemoryStarved", direct=True)
        return rows[:1] == [[mib, mib == STARVED]]

    def _until_all_retire(self):
        self._until("all jobs retire", lambda: self._count("Retiring") and not self._count("Busy"))

    def _count(self, activity):
        rows = self.pool.slots("Activity", "MemwatchIsBorrower is true", direct=True)
        return rows.count([activity, False])

    def _is_free(self):
        states = self.pool.slots("State", direct=True)
        return states and all(state == "Unclaimed" for [state] in states)

    def _first_slot(self):
        return self._fixed_slots("Name")[0][0]

    def _fixed_slots(self, *expressions):
        rows = self.pool.slots("SlotID", "DynamicSlot", *expressions, direct=True)
        return [row[2:] for row in sorted(row for row in rows if not row[1])]

    def _cue(self, name, cue):
        (self.pool.share / f"cues/{name}.{cue}").touch()

    def _has(self, name, mark):
        return (self.pool.share / f"marks/{name}.{mark}").exists()

    def _await(self, names, *marks):
        wanted = [(name, mark) for name in names for mark in marks]
        self._until(f"there are the marks {wanted}", lambda: all(self._has(*w) for w in wanted))

    def _until(self, what, condition):
        try:
            wait_until(lambda: self.pool.deaths() or condition(), timeout=150)
        except AssertionError:
            raise Mishap(f"in {self._act}, it was never so that {what}") from None
        if deaths := self.pool.deaths():
            raise Mishap(f"in {self._act}, a daemon died: {deaths[0]}")

    def _fates(self):
        events = [self.pool.events(code) for code in (_EVICTED, _SUSPENDED, _HELD)]
        ads = self.pool.history(
            "Role", "ClusterId", "JobStatus", "ExitCode", "NumJobStarts", "NumShadowStarts"
        )
        return {
            name: Fate(*outcome, *(each.count(f"{cluster}.0") for each in events), runs)
            for name, cluster, *outcome, runs in ads
            if name
        }
