"""One client's connection: its agent, and the buffered output for each of its streams."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Final

from acp_harness.transport.base import Transport
from acp_harness.transport.remote.routing import CONNECTION_STREAM, SessionRoutes
from acp_harness.wire.framing import MAX_LINE_BYTES, LimitError, encode
from acp_harness.wire.transcript import AGENT, CLIENT, Junk, Message

IDLE_TIMEOUT_SECONDS = 60.0
"""A connection without an open stream ends after this time, because its client may be gone."""
_MAX_BUFFERED_BYTES: Final = MAX_LINE_BYTES
_EOF_GRACE_SECONDS: Final = 2.0


class ServerConnection:
    """Without `is_http`, all output is on the connection's stream."""

    def __init__(self, agent: Transport, *, is_http: bool) -> None:
        self.id = str(uuid.uuid4())
        self.is_http = is_http
        self.is_closed = False
        self.open_streams: set[str] = set()
        self.initialize_response: asyncio.Future[Message | None] = asyncio.Future()
        """Resolves to None if the agent ends first. Over HTTP it is on no stream."""
        self._agent = agent
        self._routes = SessionRoutes()
        self._buffers: dict[str, list[bytes]] = defaultdict(list)
        self._buffered_bytes = 0
        self._changed = asyncio.Event()
        self._close_requested = asyncio.Event()
        self._idle_timer = self._start_idle_timer()
        self.task = asyncio.create_task(self._run_agent())
        """Returns the agent's exit status."""

    def forward_message(self, message: Message, session_id: str = CONNECTION_STREAM) -> None:
        """Send a client's `message` to the agent. `session_id` is that of its header."""
        self._routes.track_message(CLIENT, message, session_id)
        self._agent.send(message)

    def enqueue_output(self, payload: bytes, stream_id: str = CONNECTION_STREAM) -> None:
        """Buffer `payload` for the client."""
        self._buffers[stream_id].append(payload)
        self._buffered_bytes += len(payload)
        self._notify_waiters()

    def request_close(self) -> None:
        """Send EOF to the agent, and terminate it if it does not exit."""
        self._close_requested.set()

    @contextmanager
    def attach_reader(self, stream_id: str) -> Iterator[None]:
        """Mark the stream as open."""
        self.open_streams.add(stream_id)
        self._idle_timer.cancel()
        try:
            yield
        finally:
            self.open_streams.discard(stream_id)
            if not self.open_streams:
                self._idle_timer = self._start_idle_timer()

    async def iter_output(self, stream_id: str) -> AsyncIterator[list[bytes]]:
        """Yield the buffered payloads of a stream, until the agent has ended."""
        while stream_id in self._buffers or not self.is_closed:
            if payloads := self._buffers.pop(stream_id, None):
                self._buffered_bytes -= sum(map(len, payloads))
                self._notify_waiters()
                yield payloads
            else:
                await self._changed.wait()

    def _start_idle_timer(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(IDLE_TIMEOUT_SECONDS, self.request_close)

    def _notify_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def _run_agent(self) -> int | None:
        reader = asyncio.create_task(self._read_output())
        reader.add_done_callback(lambda _: self.request_close())
        try:
            await self._close_requested.wait()
            return await self._agent.close(eof_grace=_EOF_GRACE_SECONDS)
        finally:
            reader.cancel()
            self.is_closed = True
            if not self.initialize_response.done():
                self.initialize_response.set_result(None)
            self._notify_waiters()

    async def _read_output(self) -> None:
        with suppress(LimitError):
            while delivery := await self._agent.receive():
                for event in delivery:
                    self._route_event(event)
                while self._buffered_bytes > _MAX_BUFFERED_BYTES:
                    await self._changed.wait()

    def _route_event(self, event: Message | Junk) -> None:
        if isinstance(event, Junk):  # A fault's invalid output reaches the client too.
            self.enqueue_output(event.data.replace(b"\r", b""))
            return
        method, session_id = self._routes.track_message(AGENT, event)
        if self.is_http and method == "initialize" and not self.initialize_response.done():
            self.initialize_response.set_result(event)
        elif self.is_http and method != "session/load":
            self.enqueue_output(encode(event)[:-1], session_id)
        else:
            self.enqueue_output(encode(event)[:-1])
