"""The I/O loop on which every `Behavior` runs.

Input passes through the journal, the overlays' byte hooks, framing and the overlays' message hooks
to the behavior. Output takes the reverse path.

Output is queued and never blocks reading, so a client that writes a lot before it reads cannot
cause a deadlock. Tasks pause while the queue is long, which gives backpressure.
"""

import os
import select
import stat
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Protocol

from acp_fake_agent.runtime.codec import LazyLineSplitter, decode, encode
from acp_fake_agent.runtime.tasks import Task, TaskGenerator, Wait
from acp_harness.wire.transcript import AGENT, CLIENT, Junk, Message

if TYPE_CHECKING:
    from acp_fake_agent.runtime.journal import Journal

STDIN, STDOUT, STDERR = 0, 1, 2
_BLOCK_SIZE = 1 << 18
_MAX_UNSENT_BYTES = 1 << 27  # Reading also stops at this backlog.
_MIN_SERIES_LENGTH = 100
_MAX_SLEEP_SECONDS = 3600.0


class Behavior:
    """Decides what the fake does: the scripted agent, or a cassette."""

    link: "StdioConnection"

    def handle_start(self) -> None:
        """Called once, with `link` set, before any input."""

    def handle_input(self, item: Message | Junk) -> None:
        """Called for each line from the client."""

    def handle_eof(self) -> None:
        """Called when stdin closes. The process lives on until `link.queue_exit` is called."""
        self.link.exit_when_idle(0)


class Middleware(Protocol):
    """What the connection needs of an overlay. `faults.overlay.Overlay` documents the methods."""

    link: "StdioConnection"

    def start(self) -> None: ...

    def handle_eof(self) -> bool: ...

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]: ...

    def filter_input(self, item: Message | Junk) -> Iterable[Message | Junk]: ...

    def filter_output(self, item: Message | bytes) -> Iterable[Message | bytes]: ...

    def filter_output_bytes(self, piece: bytes | float) -> Iterable[bytes | float]: ...


class StdioConnection:
    """The fake's end of the connection. Output operations take effect in the order of the calls."""

    def __init__(
        self,
        behavior: Behavior,
        overlays: Sequence[Middleware] = (),
        journal: "Journal | None" = None,
    ) -> None:
        self.behavior = behavior
        self._overlays = overlays
        self.journal = journal
        self._lines = LazyLineSplitter()
        self._tasks: list[Task] = []
        self._queue: deque[list[bytes] | float | Callable[[], object]] = deque()
        self._sending = memoryview(b"")
        self._unsent = 0
        self._paused_until = 0.0
        self._reading = True
        self._status: int | None = None
        self._idle_status: int | None = None
        self.split: tuple[int, float] = (0, 0.0)
        """Bytes per write, if not zero, and the seconds between such writes."""

    def send_message(self, message: Message, *, past: Middleware | None = None) -> None:
        """Send `message` through all overlays, or only through those after `past`."""
        if not self._overlays:
            self._enqueue_output(encode(message))
            return
        items: list[Message | bytes] = [message]
        for overlay in self._overlays[self._overlays.index(past) + 1 if past else 0 :]:
            items = [new for old in items for new in overlay.filter_output(old)]
        for item in items:
            self.write(item if isinstance(item, bytes) else encode(item))

    def send_series(self, build_message: Callable[[str], Message], texts: Sequence[str]) -> None:
        """Send `build_message(text)` for each of `texts`, encoding the common part only once."""
        if self._overlays or len(texts) < _MIN_SERIES_LENGTH:
            for text in texts:
                self.send_message(build_message(text))
            return
        from orjson import dumps

        head, _, tail = encode(build_message("\0")).rpartition(dumps("\0"))
        self._enqueue_output(head + (tail + head).join(map(dumps, texts)) + tail)

    def write(self, data: bytes) -> None:
        """Sends bytes as they are; they need not be a message or a whole line."""
        pieces: list[bytes | float] = [data]
        for overlay in self._overlays:
            pieces = [new for old in pieces for new in overlay.filter_output_bytes(old)]
        for piece in pieces:
            if isinstance(piece, bytes):
                self._enqueue_output(piece)
            else:
                self.pause_output(piece)

    def pause_output(self, seconds: float = 0.0) -> None:
        """End the current write and delay all later output by `seconds`."""
        self._queue.append(float(seconds))

    def call_after_output(self, action: Callable[[], object]) -> None:
        """Calls `action` once all earlier output has been written."""
        self._queue.append(action)

    def queue_stderr(self, text: str) -> None:
        """Writes to standard error."""
        self.call_after_output(lambda: self._write_stderr(text))

    def close_output(self) -> None:
        """Give the client EOF now. Later output is discarded."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)

    def queue_exit(self, status: int) -> None:
        """Exit with `status`. A negative value is the signal to terminate with."""
        self.call_after_output(lambda: setattr(self, "_status", status))

    def exit_when_idle(self, status: int) -> None:
        """Ends the process as soon as every task is finished or waiting."""
        self._idle_status = status

    def deliver_input(self, item: Message | Junk, *, past: Middleware | None = None) -> None:
        """Pass `item` to the behavior through all overlays, or only through those after `past`."""
        items = [item]
        for overlay in reversed(self._overlays[: self._overlays.index(past) if past else None]):
            items = [new for old in items for new in overlay.filter_input(old)]
        for block in items:
            self.behavior.handle_input(block)

    def start_task(self, generator: TaskGenerator[object]) -> Task:
        """Start a task. It first runs after the input that was already read has been handled."""
        task = Task(generator)
        self._tasks.append(task)
        return task

    def call_later(self, seconds: float, action: Callable[[], object]) -> None:
        """Calls `action` after `seconds`; other traffic goes on meanwhile."""

        def run_after_delay() -> TaskGenerator[None]:
            yield Wait(seconds=seconds)
            action()

        self.start_task(run_after_delay())

    def wake_loop(self) -> None:
        """Make the loop check its tasks' conditions. This is the only thread-safe method."""
        os.write(self._wakeup_writer, b".")

    @property
    def congested(self) -> bool:
        """Whether the output backlog is so large that tasks should yield control."""
        return self._unsent >= _BLOCK_SIZE

    def run_loop(self, *, read: bool = True) -> int:
        """Serve until the exit and return its status. Without `read`, stdin is not read."""
        self._reading = read
        self._wakeup_reader, self._wakeup_writer = os.pipe()
        # A terminal's flags are shared with the shell, and a file never blocks.
        file_mode = os.fstat(STDOUT).st_mode
        unblock = (stat.S_ISFIFO(file_mode) or stat.S_ISSOCK(file_mode)) and os.get_blocking(STDOUT)
        if unblock:
            os.set_blocking(STDOUT, False)
        try:
            status = self._serve_input()
        except (BrokenPipeError, ConnectionResetError):
            status = 0  # The client has disconnected.
        finally:
            for task in self._tasks:
                task.close()
            if unblock:
                os.set_blocking(STDOUT, True)
        if self.journal:
            self.journal.record_exit(status)
        return status

    def _serve_input(self) -> int:
        self.behavior.link = self
        for overlay in self._overlays:
            overlay.link = self
            overlay.start()
        self.behavior.handle_start()
        while True:
            busy = self._run_tasks()
            self._flush()
            if self._status is not None:
                return self._status
            if not (busy or self._queue or self._sending) and self._idle_status is not None:
                return self._idle_status
            self._wait_for_io(busy)

    def _run_tasks(self) -> bool:
        """Advance each task whose wait is over. Return whether any task may be able to continue."""
        now = monotonic()
        busy = False
        for task in self._tasks:  # This includes tasks that are appended during the loop.
            if self.congested:
                return True
            if not task.done and task.wait.is_over(now):
                task.advance_generator()
                busy = True
        self._tasks = [task for task in self._tasks if not task.done]
        return busy

    def _compute_sleep_seconds(self, busy: bool) -> float:
        wake_time = self._paused_until if self._queue and not self._sending else float("inf")
        if not self.congested:
            wake_time = (
                0.0 if busy else min([wake_time, *(task.wait.deadline for task in self._tasks)])
            )
        return min(max(wake_time - monotonic(), 0.0), _MAX_SLEEP_SECONDS)

    def _wait_for_io(self, busy: bool) -> None:
        readers = [STDIN] if self._reading and self._unsent < _MAX_UNSENT_BYTES else []
        seconds = self._compute_sleep_seconds(busy)
        writers = [STDOUT] if self._sending else []
        ready = select.select([self._wakeup_reader, *readers], writers, [], seconds)[0]
        if self._wakeup_reader in ready:
            os.read(self._wakeup_reader, _BLOCK_SIZE)
        if STDIN in ready:
            with suppress(BlockingIOError):
                self._handle_input(os.read(STDIN, _BLOCK_SIZE))

    def _handle_input(self, data: bytes) -> None:
        if self.journal:
            self.journal.record_traffic(CLIENT, data)
        if not data:
            self._reading = False
            for item in self._lines.close():
                self.deliver_input(item)
            if all([overlay.handle_eof() for overlay in reversed(self._overlays)]):  # noqa: C419
                self.behavior.handle_eof()
            return
        reads = [data]
        for overlay in reversed(self._overlays):
            reads = [new for old in reads for new in overlay.handle_input_bytes(old)]
        for block in reads:
            for line in self._lines.feed(block):
                self.deliver_input(decode(line))

    def _enqueue_output(self, data: bytes) -> None:
        self._unsent += len(data)
        size, interval = self.split
        if size:
            for start in range(0, len(data), size):
                self._queue += ([data[start : start + size]], float(interval))
        elif self._queue and isinstance(last := self._queue[-1], list):
            last.append(data)
        else:
            self._queue.append([data])

    def _flush(self) -> None:
        while self._status is None:
            if self._sending:
                try:
                    written = self._write_stdout(self._sending)
                except BlockingIOError:
                    return
                self._sending = self._sending[written:]
                self._unsent -= written
            elif self._queue and monotonic() >= self._paused_until:
                self._start_output(self._queue.popleft())
            else:
                return

    def _start_output(self, item: list[bytes] | float | Callable[[], object]) -> None:
        if isinstance(item, list):
            data = b"".join(item)
            # Before the write, so that a client finds in the journal what it has read.
            if self.journal and data:
                self.journal.record_traffic(AGENT, data)
            self._sending = memoryview(data)
        elif callable(item):
            item()
        else:
            self._paused_until = monotonic() + item

    def _write_stdout(self, data: memoryview) -> int:
        return os.write(STDOUT, data)

    def _write_stderr(self, text: str) -> None:
        if self.journal:
            self.journal.record_stderr(text)
        rest = memoryview(text.encode(errors="replace"))
        while rest:  # Under `2>&1` it is non-blocking, like stdout.
            select.select([], [STDERR], [])
            with suppress(BlockingIOError):
                rest = rest[os.write(STDERR, rest) :]
