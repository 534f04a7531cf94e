"""Blocking reads and writes on descriptors that another process may have made non-blocking."""

import os
import select
import threading
from collections.abc import Callable, Iterator

READ_SIZE = 1 << 18


def start_thread(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def iter_blocks(descriptor: int) -> Iterator[bytes]:
    """Yield the data of `descriptor` as it arrives, until EOF."""
    while True:
        try:
            if not (data := os.read(descriptor, READ_SIZE)):
                return
            yield data
        except BlockingIOError:
            select.select([descriptor], [], [])


def iter_whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield `blocks`, but delay an incomplete line that starts a JSON object until its end."""
    parts: list[bytes] = []
    for block in blocks:
        if parts and b"\n" not in block:
            parts.append(block)
            continue
        complete, newline, pending = b"".join([*parts, block]).rpartition(b"\n")
        parts = [pending] if pending.startswith(b"{") else []
        if data := complete + newline + (b"" if parts else pending):
            yield data
    if parts:
        yield b"".join(parts)


def write_all(descriptor: int, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        try:
            remaining = remaining[os.write(descriptor, remaining) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
