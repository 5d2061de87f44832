"""Pressing Ctrl-C during a call."""

import signal
import threading
import time

import pytest
from threadpoolctl import threadpool_limits

THREADS = 2


def assert_ctrl_c_stops(call, after):
    """Within half a second of each thread's processor time, which a busy machine cannot use up."""
    sent_at = []

    def interrupt():
        sent_at.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    # That the timer's thread runs at all shows that the call has released the GIL.
    timer = threading.Timer(after, interrupt)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with threadpool_limits(THREADS), pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.process_time() - sent_at[0] < 0.5 * THREADS
