"""The in-memory transport, for a client and an agent in one event loop."""

import asyncio
from contextlib import suppress

from acp_harness.transport.base import Delivery, Transport
from acp_harness.wire.framing import decode, encode
from acp_harness.wire.transcript import Message


class _Pipe:
    """One direction of a connection. Messages are serialized, so the ends share no objects."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self.at_eof = False
        self.changed = asyncio.Event()
        self.writer_closed = asyncio.Event()

    def write_eof(self) -> None:
        self.at_eof = True
        self.changed.set()


class MemoryTransport(Transport):
    """One end of `create_memory_pair`. The queue is unbounded, and there is no exit status."""

    def __init__(self, incoming: _Pipe, outgoing: _Pipe) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    def send(self, *messages: Message) -> None:
        if not self._outgoing.at_eof:
            self._outgoing.lines += [encode(message) for message in messages]
            self._outgoing.changed.set()

    async def receive(self) -> Delivery | None:
        pipe = self._incoming
        while not (pipe.lines or pipe.at_eof):
            pipe.changed.clear()
            await pipe.changed.wait()
        return self.poll()

    def poll(self) -> Delivery | None:
        lines, self._incoming.lines = self._incoming.lines, []
        return Delivery(list(map(decode, lines)), sum(map(len, lines))) if lines else None

    async def drain(self) -> None:
        return

    def send_eof(self) -> None:
        self._outgoing.write_eof()

    async def wait_for_exit(self, timeout: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._incoming.writer_closed.wait()

    async def close(self, *, eof_grace: float = 0.0, term_grace: float = 2.0) -> None:
        self.abort()

    def abort(self) -> None:
        self._outgoing.write_eof()
        self._outgoing.writer_closed.set()
        self._incoming.lines.clear()
        self._incoming.write_eof()


def create_memory_pair() -> tuple[MemoryTransport, MemoryTransport]:
    """Return two connected transports. Each receives what the other sends."""
    forward, backward = _Pipe(), _Pipe()
    return MemoryTransport(backward, forward), MemoryTransport(forward, backward)
