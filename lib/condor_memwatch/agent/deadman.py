"""Has the kernel kill a hook that is stopped or stuck, so that the startd starts a new one."""

from __future__ import annotations

import ctypes
import math
import signal
import time


class DeadmanSwitch:
    """A POSIX timer that sends SIGKILL. A stopped process would leave SIGALRM pending."""

    def __init__(self, timeout_s: int) -> None:
        self._librt = ctypes.CDLL("librt.so.1")
        self._timer = ctypes.c_void_p()
        self._once = (ctypes.c_long * 4)(0, 0, timeout_s, 0)  # struct itimerspec
        # struct sigevent: a pointer-sized value, the signal, then SIGEV_SIGNAL, which is 0.
        event = (ctypes.c_int * 16)()
        event[ctypes.sizeof(ctypes.c_void_p) // ctypes.sizeof(ctypes.c_int)] = signal.SIGKILL
        failed = self._librt.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer))
        self._postponed_s = math.inf if failed else -math.inf

    def postpone(self, now_s: float) -> None:
        if now_s - self._postponed_s >= 10:  # a call through ctypes costs as much as a sample
            self._librt.timer_settime(self._timer, 0, self._once, None)
            self._postponed_s = now_s
