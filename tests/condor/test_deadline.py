import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import classad2
import pytest

from condor_memwatch import MemwatchError, MemwatchTimeout
from condor_memwatch.condor import ads
from condor_memwatch.condor.deadline import deadline, in_child_process


def hang():
    with deadline("the schedd", 0.05):
        time.sleep(600)


def test_ads_come_back_whole():
    text = r'[a = "größe\\"; b = c + 1; d = "\377"]'
    ad = in_child_process(lambda: classad2.ClassAd(text))
    assert repr(ad) == repr(classad2.ClassAd(text)) and ads.value(ad, "a") == "größe\\"


def test_only_the_outermost_call_forks():
    outer, inner = in_child_process(lambda: (os.getpid(), in_child_process(os.getpid)))
    assert outer == inner != os.getpid()


def test_a_timeout_raises_and_leaves_the_callers_handler():
    before = signal.signal(signal.SIGALRM, signal.SIG_IGN)
    with pytest.raises(MemwatchTimeout, match=r"the schedd gave no answer in 0\.05 s"):
        in_child_process(hang)
    assert signal.signal(signal.SIGALRM, before) == signal.SIG_IGN


def test_a_timeout_raises_in_any_thread():
    with ThreadPoolExecutor() as threads:
        assert isinstance(threads.submit(in_child_process, hang).exception(), MemwatchTimeout)


def test_a_crash_is_not_taken_for_a_timeout():
    with pytest.raises(MemwatchError, match="ended without an answer"):
        in_child_process(lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_an_error_reaches_the_caller():
    with pytest.raises(FileNotFoundError):
        in_child_process(lambda: os.stat("/nonexistent"))
