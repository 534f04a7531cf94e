"""The interface that every transport implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Protocol

from acp_harness.protocol.transports import TransportKind
from acp_harness.transport.chunk_batches import ChunkBatch
from acp_harness.wire.transcript import Junk, Message


class Delivery:
    """The messages that arrived in one read. Iteration may raise `LimitError`."""

    def __init__(self, events: Sequence[Message | Junk], byte_count: int) -> None:
        self.byte_count = byte_count
        self._events = events

    def __iter__(self) -> Iterator[Message | Junk]:
        return iter(self._events)

    def iter_batched(self) -> Iterator[Message | Junk | ChunkBatch]:
        """Iterate likewise, but let the transport combine text chunks if that is faster."""
        return iter(self)


class DeliveryHandler(Protocol):
    """The consumer of `Transport.forward`."""

    def handle_delivery(self, delivery: Delivery) -> None:
        """Process `delivery` without blocking."""

    def should_pause(self) -> bool:
        """Return whether the next delivery has to wait for `wait_for_capacity`."""

    async def wait_for_capacity(self) -> None:
        """Return once `should_pause` is false."""


class Transport(ABC):
    """One end of a connection. Use it in a single event loop, and always `close` it."""

    kind: TransportKind = "stdio"
    close_reason = ""
    """How a remote connection ended, as a verb phrase. Empty for a process."""

    @property
    def exit_status(self) -> int | None:
        """The peer's exit status (negative for a signal), or None if there is none yet."""
        return None

    @property
    def stderr_tail(self) -> str:
        """The end of the peer's stderr, if the transport has access to it."""
        return ""

    @abstractmethod
    def send(self, *messages: Message) -> None:
        """Send or queue `messages` without blocking. They are dropped after `send_eof`."""

    @abstractmethod
    async def receive(self) -> Delivery | None:
        """Wait for the next messages. Return None at EOF. Raises `LimitError`.

        One task may call it at a time. Cancelling the call loses no message.
        """

    async def forward(self, handler: DeliveryHandler) -> None:
        """Pass each delivery to `handler` until EOF, in place of calls of `receive`."""
        while (delivery := await self.receive()) is not None:
            handler.handle_delivery(delivery)
            await handler.wait_for_capacity()

    def poll(self) -> Delivery | None:
        """Return the messages that have already arrived, if the transport can tell.

        It may be called during `forward`, which then skips them. Raises `LimitError`.
        """
        return None

    @abstractmethod
    async def drain(self) -> None:
        """Wait until all queued messages have been sent or dropped."""

    @abstractmethod
    def send_eof(self) -> None:
        """Close the sending direction after the queued messages. `receive` keeps working."""

    @abstractmethod
    async def wait_for_exit(self, timeout: float | None = None) -> int | None:
        """Wait up to `timeout` seconds for the peer to end. Return its exit status, if any."""

    @abstractmethod
    async def close(self, *, eof_grace: float = 0.0, term_grace: float = 2.0) -> int | None:
        """Release the transport, and return the peer's exit status, if any. Idempotent.

        A peer process that the transport owns gets `eof_grace` seconds to exit after EOF, and
        `term_grace` seconds after SIGTERM.
        """

    def abort(self) -> None:
        """End the connection as far as that is possible without waiting."""
        self.send_eof()


class RawTransport(Transport):
    """A transport that can also send arbitrary bytes, for the framing rules and the fuzzer."""

    @abstractmethod
    def send_bytes(self, data: bytes) -> None:
        """Send or queue `data` unchanged, in one write."""
