"""The stdio transport: newline-delimited JSON over a byte stream."""

import io
from collections.abc import Iterator
from typing import Protocol

from acp_harness.transport.base import Delivery, DeliveryHandler, RawTransport
from acp_harness.transport.chunk_batches import ChunkBatch, decode_block
from acp_harness.transport.process import Process
from acp_harness.wire.framing import LineSplitter, decode, encode
from acp_harness.wire.transcript import Junk, Message


class ByteStream(Protocol):
    """A pair of pipes to a peer process. `Process` implements it and documents the methods."""

    async def read(self) -> bytes: ...

    def write(self, data: bytes) -> None: ...

    async def drain(self) -> None: ...

    def close_stdin(self) -> None: ...

    async def wait(self, timeout: float | None = None) -> int | None: ...

    async def close(self, *, eof_grace: float = ..., term_grace: float = ...) -> int | None: ...


class _LineDelivery(Delivery):
    """Complete lines, which are decoded during iteration."""

    def __init__(self, block: bytes) -> None:
        self.byte_count = len(block)
        self._block = block

    def __iter__(self) -> Iterator[Message | Junk]:
        return (decode(line[:-1]) for line in io.BytesIO(self._block))

    def iter_batched(self) -> Iterator[Message | Junk | ChunkBatch]:
        return decode_block(self._block)


class StdioTransport(RawTransport):
    """Frames messages on `stream`. It reads only on demand, which gives backpressure."""

    def __init__(self, stream: ByteStream) -> None:
        self.stream = stream
        self._splitter = LineSplitter()

    def send(self, *messages: Message) -> None:
        self.stream.write(b"".join(map(encode, messages)))

    def send_bytes(self, data: bytes) -> None:
        self.stream.write(data)

    async def receive(self) -> Delivery | None:
        while data := await self.stream.read():
            if block := self._splitter.feed_block(data):
                return _LineDelivery(block)
        remainder = self._splitter.close()
        return Delivery([Junk(remainder, "unended")], len(remainder)) if remainder else None

    async def forward(self, handler: DeliveryHandler) -> None:
        def forward_output() -> bool:
            if handler.should_pause():
                return False
            if delivery := self.poll():
                handler.handle_delivery(delivery)
            return True

        # A callback of the event loop saves the task switch that `receive` needs for each read.
        while isinstance(self.stream, Process) and not self.stream.is_output_exhausted:
            await self.stream.watch_output(forward_output)
            await handler.wait_for_capacity()
        await super().forward(handler)

    def poll(self) -> Delivery | None:
        data = self.stream.read_nowait() if isinstance(self.stream, Process) else None
        block = self._splitter.feed_block(data) if data else None
        return _LineDelivery(block) if block else None

    async def drain(self) -> None:
        await self.stream.drain()

    def send_eof(self) -> None:
        self.stream.close_stdin()

    async def wait_for_exit(self, timeout: float | None = None) -> int | None:
        return await self.stream.wait(timeout)

    async def close(self, *, eof_grace: float = 0.0, term_grace: float = 2.0) -> int | None:
        return await self.stream.close(eof_grace=eof_grace, term_grace=term_grace)


class ProcessTransport(StdioTransport):
    """The stdio transport to a child process, which it owns."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.process = process

    @property
    def exit_status(self) -> int | None:
        return self.process.returncode

    @property
    def stderr_tail(self) -> str:
        return self.process.stderr_tail

    def abort(self) -> None:
        self.process.kill()
