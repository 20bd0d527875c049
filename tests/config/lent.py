"""The ad of a partitionable slot that lends, and of the slots that it has carved."""

import classad2

import expanded
from agent import world
from condor_memwatch.agent import ads
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.lending import terms
from condor_memwatch.agent.sample import Sample
from condor_memwatch.agent.settings import Settings
from condor_memwatch.agent.startd import Offer, Slot
from config.gated import HEALTHY, advertised, macros

ON = "MEMWATCH_SHED = true\nMEMWATCH_LEND = true"
RAM_MIB, CORES = 8192, 24
# These are HTCondor's own, but for the disk.
LIMITS = (
    "MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && "
    "MY.Memory > 0 && TARGET.RequestMemory <= MY.Memory"
)


def slot(placed=(8192, 8), lent=(0, 0), credit=5000, verdict=HEALTHY, age_s=0, **more):
    """`placed` and `lent` are MiB and cores. With one slot, sums over others must be given."""
    offer_mib, config = more.pop("offer_mib", RAM_MIB), macros(f"{ON}\n{more.pop('site', '')}")
    now, printed = expanded.now(), more.pop("printed", "")
    if verdict:
        hooks, settings = Config(config), Settings(shed="true", lend="true")
        whole = Slot("slot1", offer_mib, CORES, is_partitionable=True, limits=LIMITS)
        slots = world.slots(whole)._replace(offer=Offer(offer_mib, offer_mib))
        sample = Sample(0, now, world.reading(5000), slots=slots)
        offered = terms.Terms(verdict.usable_mib or 7600, {}, now)
        printed = "".join(
            [
                ads.promises_ads(hooks, slots.fixed),
                ads.node_ad(hooks, settings, sample, verdict, "", push=False),
                terms.ram_ad(hooks, RAM_MIB, offer_mib),
                terms.rules_ads(hooks, slots),
                terms.terms_ad(hooks, slots, offered, now - age_s),
                printed,
            ]
        )
    state = {
        **{"Name": "slot1@node", "State": "Unclaimed", "Activity": "Idle", "SlotID": 1},
        **{"MonitorSelfTime": now, "MonitorSelfAge": 999, "DetectedMemory": RAM_MIB},
        **{"PartitionableSlot": True, "TotalSlotMemory": offer_mib, "TotalMemory": offer_mib},
        "Memory": offer_mib - placed[0] - lent[0],
        "Cpus": int(CORES - placed[1] - lent[1] + 0.1),  # The startd rounds it so.
        "TotalSlotCpus": CORES,
        "ChildCpus": [placed[1], lent[1]],
        "FirstUpdateMemwatchIsWorkingCopy": True,
        "FirstUpdateMemwatchCredit": credit,
        "ChildFirstUpdateMemwatchLoan": [lent[0]],
        "FirstUpdateMemwatchLentNow": lent[0],
        "FirstUpdateMemwatchOpenCpus": CORES - placed[1],
    }
    ad = expanded.slot_ad(config, printed, **{**state, **more})
    ad.setdefault("WithinResourceLimits", classad2.ExprTree(LIMITS))
    ad["Requirements"] = classad2.ExprTree(f"{ad.lookup('Requirements')} && WithinResourceLimits")
    return ad


def for_negotiator(ad):
    """The advertised copy, which has the hook's other ads, and each SlotEval as its value."""
    copy, config = advertised(ad), Config(macros(ON))
    copy["WithinResourceLimits"] = classad2.ExprTree(LIMITS)
    copy["MemoryHeadroom"] = ad.eval("MemoryHeadroom")
    if ad.get("PartitionableSlot") and "FirstUpdateMemwatchRam" in ad:
        for name in (*terms._OFFER, "Rank"):
            text = config.fill(name)
            expression = expanded.old_syntax(f"X = {text}").lookup("X")
            copy[name] = expression.eval(ad) if text.startswith("SlotEval") else expression
    return copy
