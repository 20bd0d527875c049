"""`condor_memwatch why`."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Sequence
from typing import Any

from ..admin import waiting
from ..admin.survey import NodeCause
from ..admin.waiting import WaitingJobs
from ..admin.why import Answer
from ..condor.ads import JobId
from ..condor.daemons import Daemons
from ..jobs.selection import own_name
from ..text import count, size
from .terminal import print_json, say

_NODES_SHOWN = 5
_JOBS_NAMED = 4


def run(options: argparse.Namespace) -> int:
    daemons, answer = Daemons(options.timeout, options.pool, options.name), None
    if options.job is None:
        groups = waiting.of_owner(daemons, own_name())
    else:
        answer, groups = waiting.explain(daemons, JobId.require(options.job))
    if options.json:
        listed = [{**group._asdict(), "example": _plain(group.example)} for group in groups]
        print_json({**(_plain(answer) or {}), "groups": listed})
    elif sum(len(group.jobs) for group in groups) > 1:
        _show_groups(groups)
    elif answer := groups[0].example if groups else answer:
        _show_job(answer)
    else:
        say(f"No job of {own_name()} is idle or held.")
    return 0


def _plain(answer: Answer | None) -> dict[str, Any] | None:
    if answer is None:
        return None
    return {**answer._asdict(), "nodes": [node._asdict() for node in answer.nodes]}


def _heading(answer: Answer) -> str:
    node = f" (node {answer.dag_node})" if answer.dag_node else ""
    return f"Job {answer.job}{node} requests {size(answer.request_memory_mib)}. {answer.summary}"


def _show_job(answer: Answer) -> None:
    say(_heading(answer), "bold")
    for command in answer.held_commands:
        say(command, "bold green")
    _show_nodes(answer)


def _show_nodes(answer: Answer) -> None:
    for _, same_cause in itertools.groupby(answer.nodes, lambda node: (node.cause, node.next_step)):
        group = list(same_cause)
        say()
        say(f"{group[0].cause}: {count(len(group), 'node')}", "bold")
        for node in group[:_NODES_SHOWN]:
            _show_node(node, answer)
        if len(group) > _NODES_SHOWN:
            say(f"  and {len(group) - _NODES_SHOWN} more, which --json lists")
        say(f"  Next: {group[0].next_step}.", "cyan")
    if answer.note:
        say()
        say(answer.note)


def _show_node(node: NodeCause, answer: Answer) -> None:
    say(f"  {node.node}  {'' if node.detail in answer.summary else node.detail}".rstrip())


def _show_groups(groups: Sequence[WaitingJobs]) -> None:
    jobs = count(sum(len(group.jobs) for group in groups), "job")
    [first, *others] = groups
    if first.example and first.example.nodes and not others:
        say(f"{jobs} wait for the same cause: {_some(first.jobs)}.", "bold")
        _show_job(first.example)
        return
    say(f"{jobs} wait. Ask for one by its number to see every node.", "bold")
    for group in groups:
        say()
        say(f"{group.cause}: {count(len(group.jobs), 'job')} ({_some(group.jobs)})", "bold")
        if group.cause == waiting.NOT_EXAMINED:
            say(f"  These differ from all of the first {waiting.MOST_SHAPES} sorts of job.")
        if example := group.example:
            say(f"  {_heading(example)}")
            if example.nodes:
                if example.nodes[0].detail not in example.summary:
                    _show_node(example.nodes[0], example)
                say(f"  Next: {example.nodes[0].next_step}.", "cyan")
        if group.held_commands and len(group.jobs) > 1:
            say("  To run them all again:")
        for command in group.held_commands:
            say(f"  {command}", "bold green")


def _some(jobs: Sequence[str]) -> str:
    more = f" and {len(jobs) - _JOBS_NAMED} more" if len(jobs) > _JOBS_NAMED else ""
    return ", ".join(jobs[:_JOBS_NAMED]) + more
