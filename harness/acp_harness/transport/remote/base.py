"""The queues, the lifecycle and the error messages that both remote transports share."""

import asyncio
import os
import socket
import ssl
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus
from typing import Final

from acp_harness.printable import escape_text
from acp_harness.transport.base import Delivery, RawTransport
from acp_harness.transport.remote.endpoint import Endpoint
from acp_harness.wire.framing import LimitError, LineSplitter, encode
from acp_harness.wire.transcript import Junk, Message

CONNECT_TIMEOUT_SECONDS: Final = 15.0
_MAX_UNREAD_BYTES: Final = 1 << 20
"""Above this, reading from the network pauses until `receive` is called."""


class DisconnectedError(Exception):
    """The connection has ended. The message is a verb phrase: `closed the connection`."""


class RemoteTransport(RawTransport):
    """Connects in a task, and sends the queued messages in order. Requires a running loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.kind = endpoint.kind
        self.is_connected = False
        """Whether the server has ever responded."""
        self._splitter = LineSplitter()
        self._outgoing: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._has_sent_eof = False
        self._is_drained = asyncio.Event()
        self._incoming: list[Message | Junk] = []
        self._unread_bytes = 0
        self._is_readable = asyncio.Event()
        self._has_capacity = asyncio.Event()
        self._limit_error: LimitError | None = None
        self._is_drained.set()
        self._task = asyncio.create_task(self._run_until_closed())
        self._task.add_done_callback(self._handle_closed)

    def send(self, *messages: Message) -> None:
        for message in messages:
            self._enqueue_payload(encode(message)[:-1])

    def send_bytes(self, data: bytes) -> None:
        """Send each line that `data` completes as one frame or request, valid or not."""
        for line in self._splitter.feed(data):
            if line.strip():
                self._enqueue_payload(line)

    async def receive(self) -> Delivery | None:
        while not (self._incoming or self._task.done()):
            self._is_readable.clear()
            await self._is_readable.wait()
        if self._limit_error and not self._incoming:
            raise self._limit_error
        return self.poll()

    def poll(self) -> Delivery | None:
        if not self._incoming:
            return None
        delivery = Delivery(self._incoming, self._unread_bytes)
        self._incoming, self._unread_bytes = [], 0
        self._has_capacity.set()
        return delivery

    async def drain(self) -> None:
        await self._is_drained.wait()

    def send_eof(self) -> None:
        """End the connection after the queued messages. Neither transport has a half-close."""
        if not self._has_sent_eof:
            self._has_sent_eof = True
            self._outgoing.put_nowait(None)

    async def wait_for_exit(self, timeout: float | None = None) -> None:
        await asyncio.wait([self._task], timeout=timeout)

    async def close(self, *, eof_grace: float = 0.0, term_grace: float = 2.0) -> None:
        self.send_eof()
        try:
            await self.wait_for_exit(eof_grace + term_grace if self.is_connected else 0)
        finally:
            self.abort()
        await self.wait_for_exit()

    def abort(self) -> None:
        if not self._task.cancelling():
            self._task.cancel()

    @abstractmethod
    async def _run_connection(self) -> None:
        """Connect, exchange messages until EOF, and release everything. May raise any exception."""

    async def _iter_outgoing(self) -> AsyncIterator[bytes]:
        """Yield each queued payload, until `send_eof`."""
        while (payload := await self._outgoing.get()) is not None:
            yield payload
            if self._outgoing.empty():
                self._is_drained.set()

    async def _deliver_event(self, event: Message | Junk, byte_count: int) -> None:
        self._incoming.append(event)
        self._unread_bytes += byte_count
        self._is_readable.set()
        while self._unread_bytes > _MAX_UNREAD_BYTES:
            self._has_capacity.clear()
            await self._has_capacity.wait()

    def _enqueue_payload(self, payload: bytes) -> None:
        if not (self._has_sent_eof or self._task.done()):
            self._is_drained.clear()
            self._outgoing.put_nowait(payload)

    async def _run_until_closed(self) -> None:
        try:
            await self._run_connection()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, LimitError):
                self._limit_error = error
            self.close_reason = self._describe_failure(error)

    def _describe_failure(self, error: Exception) -> str:
        if isinstance(error, DisconnectedError):
            reason = str(error)
        elif self.is_connected:
            reason = f"dropped the connection: {describe_network_error(error)}"
        else:
            address = self.endpoint.address
            reason = f"could not be reached at {address}: {describe_network_error(error)}"
        for secret in self.endpoint.list_secrets():
            reason = reason.replace(secret, "[redacted]")
        return escape_text(reason, limit=400)

    def _handle_closed(self, task: "asyncio.Task[None]") -> None:
        self.close_reason = self.close_reason or "closed the connection"
        self._is_drained.set()
        self._is_readable.set()


def describe_status(status: int) -> str:
    """Return a phrase such as `HTTP 404 Not Found`, with the usual cause if there is one."""
    phrase = f" {HTTPStatus(status).phrase}" if status in set(HTTPStatus) else ""
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        phrase += " (check the token or the headers)"
    elif 300 <= status < 400:
        phrase += " (redirects are not followed)"
    return f"HTTP {status}{phrase}"


def describe_network_error(error: BaseException) -> str:
    """Return the root cause of an HTTP library's `error`, whose own text may be empty."""
    for cause in reversed(list(_iter_causes(error))):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"TLS certificate verification failed: {cause.verify_message}"
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", None):
            return f"TLS error {cause.reason}"
        if isinstance(cause, socket.gaierror):
            return "the host name cannot be resolved"
        if isinstance(cause, TimeoutError):
            return f"no response within {CONNECT_TIMEOUT_SECONDS:g} s"
        if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError):
            return os.strerror(cause.errno).lower()
    return str(error) or type(error).__name__


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        is_group = isinstance(error, BaseExceptionGroup)
        error = error.exceptions[0] if is_group else error.__cause__ or error.__context__  # type: ignore[attr-defined]
