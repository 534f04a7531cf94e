"""An event loop whose clock jumps to the next timer while every subprocess is blocked.

A subject that hangs then costs milliseconds instead of a timeout, and one that is only slow, or
starved of CPU, is never timed out early. Without /proc, the clock is the real one.
"""

import asyncio
import os
import selectors
import threading
import time

POLL_SECONDS = 0.01
MAX_POLL_SECONDS = 0.2
IDLE_POLL_COUNT = 8
HAS_PROC = os.path.exists("/proc/thread-self/children")


def read_bytes(path):
    with open(path, "rb", buffering=0) as file:
        return file.read()


def are_threads_blocked():
    """Return whether no other thread of this process or of its descendants is runnable."""
    process_ids = [os.getpid()]
    try:
        for process_id in process_ids:
            for thread_id in map(int, os.listdir(f"/proc/{process_id}/task")):
                directory = f"/proc/{process_id}/task/{thread_id}"
                state = read_bytes(f"{directory}/stat").rpartition(b")")[2].split()[0]
                if state in b"RD" and thread_id != threading.get_native_id():
                    return False
                process_ids += map(int, read_bytes(f"{directory}/children").split())
    except OSError:  # A thread has just exited.
        return False
    return True


class JumpingSelector(selectors.DefaultSelector):
    skipped_seconds = 0.0

    def select(self, timeout=None):
        if timeout is None or timeout <= POLL_SECONDS or not HAS_PROC:
            return super().select(timeout)
        deadline, idle_count = time.monotonic() + timeout, 0
        interval = POLL_SECONDS
        while not (events := super().select(interval)) and time.monotonic() < deadline:
            idle_count = idle_count + 1 if are_threads_blocked() else 0
            interval = POLL_SECONDS if idle_count else min(2 * interval, MAX_POLL_SECONDS)
            if idle_count == IDLE_POLL_COUNT:
                self.skipped_seconds += max(0, deadline - time.monotonic())
                break
        return events


class JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.selector = JumpingSelector()
        super().__init__(self.selector)

    def time(self):
        return super().time() + self.selector.skipped_seconds
