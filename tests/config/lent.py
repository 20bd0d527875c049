"""The ad of a slot that lends."""

import expanded
from agent import world
from condor_memwatch.agent import ads
from condor_memwatch.agent.config import Config
from condor_memwatch.agent.lending.terms import Terms, rules_ads, terms_ad
from condor_memwatch.agent.sample import Sample
from condor_memwatch.agent.settings import Settings
from condor_memwatch.agent.startd import Offer, Slot
from config.gated import HEALTHY, advertised, macros

ON = "MEMWATCH_SHED = true\nMEMWATCH_LEND = true"
CEILING = {"PartitionableSlot": True, "TotalSlotMemory": 24576, "TotalMemory": 24576}


def slot(promised=8192, credit=5000, verdict=HEALTHY, age_s=0, unplaced=0, **more):
    """With one slot, a credit's term looks at that slot too. So it is given as a sum here."""
    config, now, printed = macros(ON), expanded.now(), ""
    if verdict:
        hooks, settings = Config(config), Settings(shed="true", lend=True)
        slots = world.slots(Slot("slot1", 24576))._replace(offer=Offer(24576, 24576))
        sample = Sample(0, now, world.reading(5000), slots=slots)
        printed = ads.promises_ads(hooks, slots.fixed) + rules_ads(hooks, 8192, 24576)
        printed += ads.node_ad(hooks, settings, sample, verdict, "", push=False)
        printed += terms_ad(
            hooks, "slot1", Terms(verdict.usable_mib or 7600, {}, {}, now), now - age_s
        )
    state = {"Name": "slot1@node", "State": "Unclaimed", "Activity": "Idle", "SlotID": 1}
    state |= {"MonitorSelfTime": now, "MonitorSelfAge": 999, "DetectedMemory": 8192}
    state |= {"Memory": 24576 - promised, "FirstUpdateMemwatchCredit": credit}
    state |= {"FirstUpdateMemwatchUnplaced": unplaced}
    return expanded.slot_ad(config, printed, **{**state, **CEILING, **more})


def for_negotiator(ad):
    copy = advertised(ad)
    for name in ("MemwatchLoanRoom", "MemwatchPlaceRoom", "MemoryHeadroom"):
        copy[name] = ad.eval(name)
    return copy
