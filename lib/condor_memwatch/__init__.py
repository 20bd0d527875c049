"""Makes a node's real memory part of HTCondor's match. docs/api.md describes the names below."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .errors import MemwatchError, MemwatchTimeout

if TYPE_CHECKING:
    from .api import (
        Answer,
        JobGroup,
        JobUsage,
        Node,
        NodeCause,
        NodeReport,
        UsageReport,
        WaitingJobs,
        explain_job,
        explain_jobs,
        list_pool,
        read_node,
        read_usage,
    )

__version__ = "1.10.0"
__all__ = [
    "Answer",
    "JobGroup",
    "JobUsage",
    "MemwatchError",
    "MemwatchTimeout",
    "Node",
    "NodeCause",
    "NodeReport",
    "UsageReport",
    "WaitingJobs",
    "explain_job",
    "explain_jobs",
    "list_pool",
    "read_node",
    "read_usage",
]

if not TYPE_CHECKING:  # This way, a type checker still reports a misspelt name.

    def __getattr__(name: str) -> object:
        """The API is loaded on first use. The hook imports this file, but has no bindings."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import importlib

        return getattr(importlib.import_module(".api", __name__), name)
