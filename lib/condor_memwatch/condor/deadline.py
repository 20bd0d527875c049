"""Bounds the wait for a daemon.

The bindings block in C, where no Python signal handler can run. So they are called in a child
process, which the alarm simply ends. Its parent then raises the error.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

from ..errors import MemwatchError, MemwatchTimeout

DEFAULT_TIMEOUT_S = 20

_Result = TypeVar("_Result")
_MESSAGE_BYTES = 512

# In a child, memory shared with its parent. It holds the error to raise if the child dies now.
_last_words: mmap.mmap | None = None


def isolated(work: Callable[[], _Result]) -> _Result:
    """Returns or raises what `work` does, in a child process unless this is one already."""
    return apart(work) if _last_words is None else work()


def apart(work: Callable[[], _Result]) -> _Result:
    """The same in a new child, so that the caller outlives a timeout."""
    _flush()  # or the child would write the same text again
    reader, writer = os.pipe()
    with mmap.mmap(-1, _MESSAGE_BYTES) as last_words, open(reader, "rb") as pipe:
        with open(writer, "wb") as to_parent:
            if (child := os.fork()) == 0:
                _serve(work, last_words, to_parent.fileno())
        try:
            is_error, result = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            if message := last_words[:].rstrip(b"\0").decode(errors="replace"):
                raise MemwatchTimeout(message) from None
            raise MemwatchError("the process that asks HTCondor ended without an answer") from None
        finally:
            # A caller that ignores SIGCHLD has no child left to wait for.
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    if is_error:
        raise result
    return result  # type: ignore[no-any-return]


def _serve(work: Callable[[], object], last_words: mmap.mmap, to_parent: int) -> NoReturn:
    global _last_words
    try:
        _last_words = last_words
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        try:
            outcome = False, work()
        except BaseException as error:
            if not isinstance(error, (MemwatchError, OSError, KeyboardInterrupt, SystemExit)):
                sys.excepthook(*sys.exc_info())  # a bug, whose traceback cannot be pickled
            outcome = True, error
        _flush()
        with open(to_parent, "wb") as pipe:
            pickle.dump(outcome, pipe)
    finally:
        os._exit(0)  # the caller's own cleanup must run only in the parent


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


@contextlib.contextmanager
def deadline(daemon: str, timeout_s: float) -> Iterator[None]:
    """Raises MemwatchTimeout. Only within `isolated` can that interrupt the bindings."""
    if not 0 < timeout_s < 1e6:
        raise MemwatchError(f"a timeout must be above 0 and under a million seconds: {timeout_s}")
    message = f"{daemon} gave no answer in {timeout_s:g} s (see --timeout)"

    def give_up(*_: object) -> None:
        raise MemwatchTimeout(message)

    _leave_words(message)
    handler = signal.signal(signal.SIGALRM, give_up if _last_words is None else signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, timeout_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        _leave_words("")


def _leave_words(message: str) -> None:
    if _last_words is not None:
        words = message.encode(errors="replace")[-_MESSAGE_BYTES:]
        _last_words[:] = words.ljust(_MESSAGE_BYTES, b"\0")


def supervise() -> int | None:
    """Scripts of release 1.0 call this to outlive a timeout. None tells them to go on."""
    return None
