"""Has the kernel kill a hook that has fallen silent, so that the startd starts a new one."""

from __future__ import annotations

import ctypes
import signal
import time

# Before its first word a hook waits for two tools. On a thrashing node each can take five minutes.
LONGEST_START_S = 360
_TimerSpec = ctypes.c_long * 4  # An interval and a delay, each in seconds and nanoseconds.


class DeadmanSwitch:
    """A POSIX timer that sends SIGKILL. A stopped process would leave SIGALRM pending."""

    def __init__(self) -> None:
        self._librt = ctypes.CDLL("librt.so.1")
        self._timer = ctypes.c_void_p()
        # A struct sigevent has a pointer-sized value, the signal, and SIGEV_SIGNAL, which is 0.
        event = (ctypes.c_int * 16)()
        event[ctypes.sizeof(ctypes.c_void_p) // ctypes.sizeof(ctypes.c_int)] = signal.SIGKILL
        status = self._librt.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer))
        self._has_timer = status == 0
        self.postpone(LONGEST_START_S)

    def postpone(self, seconds: int) -> None:
        if self._has_timer:
            self._librt.timer_settime(self._timer, 0, _TimerSpec(0, 0, seconds, 0), None)
