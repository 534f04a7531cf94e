"""A child process for asyncio, with backpressure and guaranteed termination.

Output is read only on demand, so a full pipe blocks the child. The child's exit is detected
independently of its pipes, which a grandchild may keep open. asyncio's subprocess does neither.
"""

import asyncio
import codecs
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Self, cast

from acp_harness.transport.process_group import ProcessGroup, StrPath

READ_BYTES = 64 * 1024
"""The capacity of a pipe. A buffer over 128 KiB would need a memory mapping for each read."""
STDERR_TAIL = 8192
_LINGER_SECONDS = 0.1
"""The time after the child's exit in which a filter that it started can still forward output."""


class Process:
    """A running child process. Create it with `start_process`, and always `close` it."""

    def __init__(self, group: ProcessGroup, on_stderr: Callable[[str], None] | None) -> None:
        self.pid = group.leader.pid
        self.returncode: int | None = None
        """The exit status, negative for a signal. None while the child runs."""
        self.stderr_tail = ""
        """The last `STDERR_TAIL` characters of stderr."""
        self._group = group
        self._loop = asyncio.get_running_loop()
        self._stdin = _StdinProtocol()
        self._stdout = cast("IO[bytes]", group.leader.stdout)
        self._stderr = group.leader.stderr
        self._on_stderr = on_stderr
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._exited = asyncio.Event()
        self._read_waiter: asyncio.Future[None] | None = None  # Set while the loop watches stdout.
        self._on_readable: Callable[[], bool] = self._buffer_output
        self._block: bytes | None = None
        self._is_at_eof = False
        self._remaining_bytes: int | None = None  # The output to read after the exit.
        os.set_blocking(self._stdout.fileno(), False)
        if self._stderr:
            os.set_blocking(self._stderr.fileno(), False)
            self._loop.add_reader(self._stderr, self._read_stderr)
        threading.Thread(target=self._wait_in_thread, name=f"wait-{self.pid}", daemon=True).start()

    @classmethod
    async def start_process(
        cls,
        command: Sequence[StrPath],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        on_stderr: Callable[[str], None] | None = None,
        stderr: int = subprocess.PIPE,
    ) -> Self:
        """Start `command`, searching the PATH of `env` (default: ours). Raises `SpawnError`.

        stderr is drained into `stderr_tail` and `on_stderr`, unless `stderr` is a file descriptor
        or `subprocess.STDOUT`.
        """
        group = ProcessGroup(command, cwd, env, stderr)
        process = cls(group, on_stderr)
        try:
            await process._loop.connect_write_pipe(lambda: process._stdin, group.leader.stdin)
        except BaseException:
            process.kill()
            raise
        return process

    @property
    def input_descriptor(self) -> int:
        """The file descriptor that writes to the child's stdin, or -1 once it is closing."""
        pipe = self._stdin.pipe
        return -1 if pipe.is_closing() else int(pipe.get_extra_info("pipe").fileno())

    @property
    def is_output_exhausted(self) -> bool:
        """Whether stdout is at EOF, or the last output of an exited child has been read."""
        return self._is_at_eof or self._stdout.closed or self._remaining_bytes == 0

    async def read(self, *, past_exit: bool = False) -> bytes:
        """Return the next output. Empty at EOF, or after the last output of an exited child.

        With `past_exit`, only EOF or `close` ends the output. One task may read at a time, and
        cancelling it loses no data.
        """
        while (
            self._block is None
            and not self._stdout.closed
            and (past_exit or self._remaining_bytes != 0)
        ):
            await self._wait_for_output(self._buffer_output)
        block, self._block = self._block, None
        return block or b""

    def read_nowait(self) -> bytes | None:
        """Like `read`, but return None if no output is available. Not for use during `read`."""
        if self._block is not None:
            block, self._block = self._block, None
            return block
        return b"" if self.is_output_exhausted else self._read_pipe()

    async def watch_output(self, on_readable: Callable[[], bool]) -> None:
        """Call `on_readable` from the event loop whenever `read_nowait` may have a result.

        Return once it returns False, or at the latest when the output is exhausted. Its exception
        is raised here.
        """
        if not self.is_output_exhausted:
            await self._wait_for_output(on_readable)

    def write(self, data: bytes) -> None:
        """Write `data`, and queue what the pipe does not accept. A closed pipe drops it."""
        if not self._stdin.pipe.is_closing():
            self._stdin.pipe.write(data)

    async def drain(self) -> None:
        """Wait until all queued data has been written or dropped."""
        await self._stdin.empty.wait()

    def close_stdin(self) -> None:
        """Close the child's stdin after the queued data."""
        self._stdin.pipe.close()

    def signal(self, number: int) -> None:
        """Send the signal `number` to the child's process group."""
        self._group.send_signal(number)

    async def wait(self, timeout: float | None = None) -> int | None:
        """Return the exit status, or None if the child still runs after `timeout` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._exited.wait()
        return self.returncode

    async def close(self, *, eof_grace: float = 2.0, term_grace: float = 2.0) -> int | None:
        """End the process group and return the child's exit status. Idempotent.

        Closes stdin, sends SIGTERM after at most `eof_grace` seconds, and SIGKILL after at most
        `term_grace` more. Cancelling this call sends SIGKILL immediately. Unread output is lost.
        """
        try:
            self.close_stdin()
            await self.wait(eof_grace)
            deadline = self._loop.time() + term_grace
            if self._group.send_signal(signal.SIGTERM):
                await self.wait(term_grace)
                # An agent that a launcher started gets the same grace period.
                while self._group.is_running() and self._loop.time() < deadline:
                    await asyncio.sleep(0.02)
            self._group.kill_processes()
            return await self.wait(5.0)  # Reached only in uninterruptible sleep.
        finally:
            self.kill()

    def kill(self) -> None:
        """Like `close`, but send SIGKILL immediately and do not wait."""
        self._group.kill_processes()
        self._stdin.abort()
        self._close_stderr()
        if not self._stdout.closed:
            self._loop.remove_reader(self._stdout)
            self._stdout.close()
        self._wake_reader()

    def _wait_for_output(self, on_readable: Callable[[], bool]) -> asyncio.Future[None]:
        if self._read_waiter is None:
            self._loop.add_reader(self._stdout, self._handle_readable)
        self._on_readable, self._read_waiter = on_readable, self._loop.create_future()
        return self._read_waiter

    def _handle_readable(self) -> None:
        waiter = self._read_waiter
        if waiter is None or waiter.done():  # No read is pending.
            self._loop.remove_reader(self._stdout)
            self._read_waiter = None
            return
        try:
            if not self._on_readable():
                self._wake_reader()
        except Exception as error:
            if not waiter.done():
                waiter.set_exception(error)

    def _buffer_output(self) -> bool:
        self._block = self._read_pipe()
        return self._block is None

    def _read_pipe(self) -> bytes | None:
        block: bytes | None = self._stdout.read(READ_BYTES)  # Unbuffered: None if it would block.
        if block and self._remaining_bytes:
            self._remaining_bytes = max(0, self._remaining_bytes - len(block))
        self._is_at_eof = block == b""
        if self._is_at_eof or self._remaining_bytes == 0:
            self._wake_reader()
        return block

    def _wake_reader(self) -> None:
        if self._read_waiter and not self._read_waiter.done():
            self._read_waiter.set_result(None)

    def _read_stderr(self) -> None:
        if not self._stderr:
            return
        try:
            data = os.read(self._stderr.fileno(), READ_BYTES)
        except BlockingIOError:
            return
        if not data:
            self._close_stderr()
        if text := self._decoder.decode(data, final=not data):
            self.stderr_tail = (self.stderr_tail + text)[-STDERR_TAIL:]
            if self._on_stderr:
                self._on_stderr(text)

    def _close_stderr(self) -> None:
        if self._stderr:
            self._loop.remove_reader(self._stderr)
            self._stderr.close()
            self._stderr = None

    def _wait_in_thread(self) -> None:
        status = self._group.leader.wait()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._handle_exit, status)

    def _handle_exit(self, status: int) -> None:
        self.returncode = status
        self._exited.set()
        self._stdin.abort()
        self._group.send_signal(0)
        self._loop.call_later(_LINGER_SECONDS, self._limit_remaining_output)
        self._read_stderr()

    def _limit_remaining_output(self) -> None:
        import fcntl  # Here, because `lint` imports this module and must start on Windows.
        import termios

        if not self._stdout.closed:
            unread = fcntl.ioctl(self._stdout, termios.FIONREAD, bytes(4))
            self._remaining_bytes = int.from_bytes(unread, sys.byteorder)
            self._wake_reader()


class _StdinProtocol(asyncio.BaseProtocol):
    """Tracks whether data is queued for the child's stdin."""

    pipe: asyncio.WriteTransport

    def __init__(self) -> None:
        self.empty = asyncio.Event()
        self.empty.set()
        self._is_open = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.pipe = cast("asyncio.WriteTransport", transport)
        self.pipe.set_write_buffer_limits(0)
        self._is_open = True

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_open = False
        self.empty.set()

    def pause_writing(self) -> None:
        self.empty.clear()

    def resume_writing(self) -> None:
        self.empty.set()

    def abort(self) -> None:
        # A closing pipe with an empty buffer has already scheduled connection_lost.
        if self._is_open and (not self.pipe.is_closing() or self.pipe.get_write_buffer_size()):
            self.pipe.abort()
