"""Detects whether the subject has read a write, so that a split is exact and needs no sleep.

No call is portable, so each candidate is tried on a channel of our own before it is trusted.
"""

import fcntl
import os
import socket
import stat
import sys
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Final

FALLBACK_PAUSE_SECONDS: Final = 0.005


def _query_ioctl(request: int, descriptor: int) -> int:
    return int.from_bytes(fcntl.ioctl(descriptor, request, bytes(4)), sys.byteorder)


_COUNTERS: Final[tuple[Callable[[int], int], ...]] = (
    partial(_query_ioctl, termios.FIONREAD),  # A pipe on Linux.
    partial(_query_ioctl, termios.TIOCOUTQ),  # A socket on Linux.
    lambda descriptor: os.fstat(descriptor).st_size,  # A pipe on macOS.
)


def has_unread_bytes(descriptor: int) -> bool:
    """Return whether the pipe or socket with the writing end `descriptor` has unread bytes.

    If the system cannot tell, it pauses so that the subject can read, and returns False.
    """
    with suppress(OSError):  # It is closed.
        if count_bytes := select_counter(stat.S_ISSOCK(os.fstat(descriptor).st_mode)):
            return count_bytes(descriptor) > 0
        time.sleep(FALLBACK_PAUSE_SECONDS)
    return False


@cache
def select_counter(is_socket: bool) -> Callable[[int], int] | None:
    """Return a function that counts unread bytes at the writing end. Warn if there is none."""
    ends = [end.detach() for end in socket.socketpair()] if is_socket else os.pipe()
    with open(ends[0], "rb", 0) as reader, open(ends[1], "wb", 0) as writer:
        for count_bytes in _COUNTERS:
            with suppress(OSError):
                writer.write(b"x")
                try:
                    unread_count = count_bytes(writer.fileno())
                finally:
                    reader.read(1)
                if unread_count > 0 and count_bytes(writer.fileno()) == 0:
                    return count_bytes
    print(
        "acp-harness: this system does not report unread input, so split writes are separated by "
        f"{FALLBACK_PAUSE_SECONDS * 1000:g} ms, and a busy subject may read several at once.",
        file=sys.stderr,
    )
    return None
