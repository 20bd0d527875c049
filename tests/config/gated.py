"""A slot's ad as the config and the hook make it, and what it says to a job."""

import functools

import classad2

import expanded
from agent import world
from condor_memwatch.agent import ads
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.sample import Sample
from condor_memwatch.agent.settings import Settings
from condor_memwatch.agent.startd import Slot
from condor_memwatch.agent.verdict import Verdict

HEALTHY, SHORT, STARVED = Verdict(False), Verdict(False, "", 3444), Verdict(True, "why", 0)
PARTITIONABLE = {"PartitionableSlot": True, "Memory": 8192, "TotalSlotMemory": 8192}
STATIC = {"Memory": 2048, "TotalSlotMemory": 2048, "SlotType": "Static", "SlotID": 1}
BUSY = {"State": "Claimed", "Activity": "Busy", "GlobalJobId": "running"}
CLEANING = {**BUSY, "Activity": "Cleaning"}
GRANTED = {"State": "Claimed", "EnteredCurrentState": 5, "EnteredCurrentActivity": 5}
REUSED = {**GRANTED, "EnteredCurrentActivity": 9}
macros = functools.cache(expanded.macros)


def slot(verdict, site="", late="", age_s=0, uptime_s=999, kind=PARTITIONABLE, spare=3444, **more):
    config, now, printed = macros(site, late, (), more.pop("version", None)), expanded.now(), ""
    if verdict:
        hooks, slots = Config(config), world.slots(Slot("slot1", kind["TotalSlotMemory"]))
        sample = Sample(0, now - age_s, world.reading(spare + 256), slots=slots)
        printed = ads.promises_ads(hooks, slots.fixed)
        printed += ads.node_ad(hooks, Settings(), sample, verdict, "", push=False)
        printed += "".join(ads.overlay_ads(hooks, Settings(), sample, verdict))
    state = {"Name": "slot1@node", "State": "Unclaimed", "Activity": "Idle", "MyCurrentTime": now}
    state |= {"MonitorSelfTime": now, "MonitorSelfAge": uptime_s}
    return expanded.slot_ad(config, printed, **{**state, **kind, **more})


def starts(ad, mib=1024, requirements="true", by="Requirements", **more):
    job = classad2.ClassAd(f"[RequestMemory = {mib}; Requirements = {requirements}]")
    job.update({"GlobalJobId": "new", "JobUniverse": 5, **more})
    verdict = classad2.ExprTree(f"MY.{by}").eval(ad, job)
    assert isinstance(verdict, bool)
    return verdict


def advertised(ad):
    """The collector's copy, which the negotiator judges by."""
    copy = classad2.ClassAd(repr(ad))
    copy["MemwatchWithheld"] = ad.eval("MemwatchWithheld")
    for name in ad:
        if name.startswith("FirstUpdate"):
            del copy[name]
    return copy
