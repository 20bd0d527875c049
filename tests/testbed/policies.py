"""Bits of config that several live tests give their pools."""

from testbed.pool import WHOLE, slot_type

WATCHFUL = {
    "STARTER_UPDATE_INTERVAL": 2,
    "SHADOW_QUEUE_UPDATE_INTERVAL": 2,
    "PID_SNAPSHOT_INTERVAL": 1,
    "POLLING_INTERVAL": 1,
    "PERIODIC_EXPR_INTERVAL": 2,
    "CLAIM_WORKLIFE": 0,  # or a retry may get the larger slot of another job
}
POLICIES = {
    "node": "use POLICY : Hold_If_Memory_Exceeded",
    "schedd": "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && MemoryUsage > RequestMemory",
}

DEDICATED = 'DedicatedScheduler = "DedicatedScheduler@node"\nSTARTD_ATTRS = DedicatedScheduler\n'

BACKFILL = WHOLE + slot_type(
    2,
    1,
    "100%",
    True,
    "SLOT_TYPE_2_BACKFILL = true\nSTART = (BackfillSlot =?= true) == (TARGET.BackfillJob =?= true)",
)
