"""Bounds the wait for a daemon.

The bindings block in C, where no Python signal handler can run. So they are called in a child
process, which an alarm simply ends. Its parent then raises the error.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ..errors import MemwatchError, MemwatchTimeout

DEFAULT_TIMEOUT_S = 20

_Result = TypeVar("_Result")
_RETURNED, _RAISED, _IF_IT_DIES = range(3)

_to_parent: Connection | None = None  # Only a child has this.


def in_child_process(work: Callable[[], _Result]) -> _Result:
    """Returns or raises what `work` does. A caller that is in a child already shares its fate."""
    return in_own_child_process(work) if _to_parent is None else work()


def in_own_child_process(work: Callable[[], _Result]) -> _Result:
    """The same, always in a new child, so that the caller outlives a timeout."""
    with _child(work) as result:
        return result()


def side_by_side(works: Iterable[Callable[[], _Result]]) -> list[_Result | None]:
    """Each work's result, or None if it failed. Their waits overlap, each in its own child."""
    found: list[_Result | None] = []
    with contextlib.ExitStack() as children:
        for result in [children.enter_context(_child(work)) for work in works]:
            try:
                found.append(result())
            except MemwatchError:
                found.append(None)
    return found


@contextlib.contextmanager
def _child(work: Callable[[], _Result]) -> Iterator[Callable[[], _Result]]:
    """Starts the work, and gives a function that waits for its result."""
    from_child, to_parent = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_serve, args=(work, to_parent))
    with to_parent, _allowed_children():
        child.start()
    try:
        yield lambda: _receive(from_child)
    finally:
        child.kill()
        child.join()
        from_child.close()


def _receive(from_child: Connection) -> Any:
    content: Any = None
    try:
        kind = _IF_IT_DIES
        while kind == _IF_IT_DIES:
            kind, content = from_child.recv()
    except EOFError:
        kind = _RAISED
        content = content or MemwatchError("the process that asks HTCondor ended without an answer")
    if kind == _RAISED:
        raise content
    return content


@contextlib.contextmanager
def _allowed_children() -> Iterator[None]:
    """A script may call us in a worker of multiprocessing.Pool, which is allowed no children."""
    caller = multiprocessing.current_process()
    was_daemon, caller.daemon = caller.daemon, False
    try:
        yield
    finally:
        caller.daemon = was_daemon


def _serve(work: Callable[[], object], to_parent: Connection) -> None:
    global _to_parent
    _to_parent = to_parent
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    try:
        outcome = _RETURNED, work()
    except BaseException as error:
        if not isinstance(error, (MemwatchError, OSError, KeyboardInterrupt, SystemExit)):
            sys.excepthook(*sys.exc_info())  # This is a bug, whose traceback cannot be pickled.
        outcome = _RAISED, error
    to_parent.send(outcome)


@contextlib.contextmanager
def deadline(daemon: str, timeout_s: float) -> Iterator[None]:
    """Within `in_child_process`, this makes that raise MemwatchTimeout if the time runs out."""
    if not 0 < timeout_s < 1e6:
        raise MemwatchError(f"a timeout must be above 0 and under a million seconds: {timeout_s}")
    assert _to_parent
    message = f"{daemon} gave no answer in {timeout_s:g} s (see --timeout)"
    _to_parent.send((_IF_IT_DIES, MemwatchTimeout(message)))
    signal.setitimer(signal.ITIMER_REAL, timeout_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        _to_parent.send((_IF_IT_DIES, None))
