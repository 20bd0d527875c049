"""Has the kernel kill a hook that is stopped or stuck, so that the startd starts a new one."""

from __future__ import annotations

import ctypes
import signal
import time


class DeadmanSwitch:
    """A POSIX timer that sends SIGKILL. A stopped process would leave SIGALRM pending."""

    def __init__(self, timeout_s: int) -> None:
        self._librt = ctypes.CDLL("librt.so.1")
        self._timer = ctypes.c_void_p()
        self._once = (ctypes.c_long * 4)(0, 0, timeout_s, 0)  # This is a struct itimerspec.
        # A struct sigevent has a pointer-sized value, the signal, and SIGEV_SIGNAL, which is 0.
        event = (ctypes.c_int * 16)()
        event[ctypes.sizeof(ctypes.c_void_p) // ctypes.sizeof(ctypes.c_int)] = signal.SIGKILL
        status = self._librt.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer))
        self._has_timer = status == 0

    def postpone(self) -> None:
        if self._has_timer:
            self._librt.timer_settime(self._timer, 0, self._once, None)
