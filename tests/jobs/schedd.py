"""A made-up schedd, and a job for it."""

import classad2

from condor_memwatch.condor.daemons import Daemons

FINISHED = """[ClusterId = 7; ProcId = 0; JobStatus = 4; RequestMemory = 1000;
    MemoryProvisioned = 1024; MemoryUsage = (ResidentSetSize + 1023) / 1024;
    ResidentSetSize = 500000; ResidentSetSize_RAW = 409600; ProportionalSetSizeKb = 307200;
    JobCurrentStartDate = 90; JobCurrentStartExecutingDate = 100; CompletionDate = 230;
    JobCurrentStartTransferOutputDate = 200; RemoteUserCpu = 40; RemoteSysCpu = 10]"""


def job(**changes):
    ad = classad2.ClassAd(FINISHED)
    ad.update(changes)
    return ad


class Schedd(Daemons):
    """Like the real one, it sends only the attributes that were asked for."""

    is_local = has_collector = False

    def __init__(self, ended=(), queued=(), slot=None, limit=50_000, version=""):
        super().__init__(20)
        self._version = version
        self._ended, self._queued, self._slot, self._limit = ended, queued, slot, limit

    def queued(self, constraint, projection=(), limit=-1):
        return self._only(self._queued, constraint, projection)

    def ended(self, constraint, projection, most, since=None):
        found = self._only(self._ended[: self._limit], constraint, projection)
        return found[:most] if most > 0 else found

    def schedd_version(self):
        return self._version

    def history_limit(self):
        return self._limit

    def slot_now(self, _):
        return self._slot

    def _only(self, ads, constraint, names):
        ads = [ad for ad in ads if classad2.ExprTree(constraint).eval(ad) is True]
        names = names or {name for ad in ads for name in ad}
        return [classad2.ClassAd({n: ad[n] for n in names if n in ad}) for ad in ads]
