import _thread
import signal
import threading

import pytest


@pytest.fixture
def ctrl_c():
    """`ctrl_c(seconds)` interrupts the test after that long, even if pytest was started with SIGINT ignored."""
    before, timers = signal.signal(signal.SIGINT, signal.default_int_handler), []

    def press(seconds):
        timers.append(threading.Timer(seconds, _thread.interrupt_main))
        timers[-1].start()

    yield press
    for timer in timers:
        timer.cancel()
    signal.signal(signal.SIGINT, before)
