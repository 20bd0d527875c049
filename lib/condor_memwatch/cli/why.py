"""`condor_memwatch why`."""

from __future__ import annotations

import argparse
import itertools

from ..admin import why
from ..condor.ads import JobId
from ..condor.daemons import Daemons
from ..text import count, size
from .terminal import print_json, say

_NODES_SHOWN = 5


def run(options: argparse.Namespace) -> int:
    job_id = JobId.require(options.job)
    answer = why.explain(Daemons(options.timeout, options.pool, options.name), job_id)
    if options.json:
        print_json({**answer._asdict(), "nodes": [node._asdict() for node in answer.nodes]})
        return 0
    say(f"Job {answer.job} requests {size(answer.request_memory_mib)}. {answer.summary}", "bold")
    for command in answer.held_commands:
        say(command, "bold green")
    for _, same_cause in itertools.groupby(answer.nodes, lambda node: (node.cause, node.next_step)):
        group = list(same_cause)
        say()
        say(f"{group[0].cause}: {count(len(group), 'node')}", "bold")
        for node in group[:_NODES_SHOWN]:
            say(f"  {node.node}  {node.detail}".rstrip())
        if len(group) > _NODES_SHOWN:
            say(f"  and {len(group) - _NODES_SHOWN} more, which --json lists")
        say(f"  Next: {group[0].next_step}.", "cyan")
    if answer.note:
        say()
        say(answer.note)
    return 0
