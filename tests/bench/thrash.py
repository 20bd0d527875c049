"""Whether the hook and the startd still act on a node that thrashes."""

import concurrent.futures
import statistics

from testbed.pool import HOOK_PATTERN, wait_until
from testbed.shortage import HOLD, await_jobs, oom_kills
from testbed.site_node import SiteNode

from . import row

RUNS = 3


def thrash():
    pass
