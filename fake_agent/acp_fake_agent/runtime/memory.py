"""Runs a `Behavior` on the client's asyncio loop, in place of a child process."""

import asyncio
import signal
import subprocess
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from acp_fake_agent.runtime.stdio import Behavior, StdioConnection
from acp_harness.transport.process import READ_BYTES, STDERR_TAIL


class MemoryConnection(StdioConnection):
    """The fake's end. `behavior` must not block. `on_exit` is called once, when it has ended."""

    def __init__(
        self, behavior: Behavior, on_stderr: Callable[[str], None], on_exit: Callable[[], None]
    ) -> None:
        super().__init__(behavior)
        self.returncode: int | None = None
        self.stderr_tail = ""
        self._on_stderr, self._on_exit = on_stderr, on_exit
        self._loop = asyncio.get_running_loop()
        self._input: list[bytes] = []
        """The client's unread writes. An empty one is EOF."""
        self._output = bytearray()
        self._is_input_closed = self._is_output_closed = False
        self._readable, self.exited = asyncio.Event(), asyncio.Event()
        self._handle: asyncio.Handle | None = None
        behavior.link = self
        behavior.handle_start()
        self._schedule_iteration()

    def wake_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._schedule_iteration)

    def close_output(self) -> None:
        self._is_output_closed = True
        self._readable.set()

    def feed_input(self, data: bytes) -> None:
        """Queue the client's `data`, which is empty at EOF."""
        if not self._is_input_closed:
            self._is_input_closed = not data
            self._input.append(data)
            self._schedule_iteration()

    async def read_output(self) -> bytes:
        """Return the next output, which is empty at EOF."""
        while not (self._output or self._is_output_closed):
            self._readable.clear()
            await self._readable.wait()
        data = bytes(self._output)
        self._output.clear()
        if self._sending:
            self._schedule_iteration()
        return data

    def terminate_behavior(self, status: int) -> None:
        """End the behavior with the exit `status`, unless it has ended."""
        if self.returncode is None:
            self.returncode = status
            for task in self._tasks:
                task.close()
            self._on_exit()
            self.close_output()
            self.exited.set()

    def _schedule_iteration(self, delay: float = 0.0) -> None:
        if self._handle:
            self._handle.cancel()
        call = self._run_iteration
        self._handle = self._loop.call_later(delay, call) if delay else self._loop.call_soon(call)

    def _run_iteration(self) -> None:
        if self.returncode is not None:
            return
        try:
            inputs, self._input = self._input, []
            for data in inputs:
                self._handle_input(data)
            is_busy = self._run_tasks()
            self._flush()
        except Exception:
            self._write_stderr(traceback.format_exc())
            self._status = 1
        if self._status is not None:
            self.terminate_behavior(self._status)
        else:
            self._schedule_iteration(self._compute_sleep_seconds(is_busy))

    def _write_stdout(self, data: memoryview) -> int:
        """Accept as much as a pipe would, so that a client which does not read pauses the tasks."""
        if self._is_output_closed:
            return len(data)
        if not (accepted := data[: READ_BYTES - len(self._output)]):
            raise BlockingIOError
        self._output += accepted
        self._readable.set()
        return len(accepted)

    def _write_stderr(self, text: str) -> None:
        text = text.encode(errors="replace").decode()
        self.stderr_tail = (self.stderr_tail + text)[-STDERR_TAIL:]
        self._loop.call_soon(self._on_stderr, text)


class MemoryProcess:
    """The client's end of `connection`. `Process` documents the members."""

    def __init__(self, connection: MemoryConnection) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._placeholder: subprocess.Popen[bytes] | None = None

    @property
    def returncode(self) -> int | None:
        return self._connection.returncode

    @property
    def stderr_tail(self) -> str:
        return self._connection.stderr_tail

    @cached_property
    def pid(self) -> int:
        """The id of an idle process, started on first use. Its death ends the behavior too."""
        command = ["/bin/sh", "-c", "read _"]
        child = self._placeholder = subprocess.Popen(
            command, stdin=subprocess.PIPE, process_group=0
        )

        def forward_exit() -> None:
            status = child.wait()
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._connection.terminate_behavior, status)

        if self.returncode is None:
            threading.Thread(target=forward_exit, daemon=True).start()
        else:
            self._reap_placeholder()
        return child.pid

    async def read(self) -> bytes:
        return await self._connection.read_output()

    def write(self, data: bytes) -> None:
        if data:
            self._connection.feed_input(data)

    async def drain(self) -> None:
        """Return at once: the input queue is unbounded."""

    def close_stdin(self) -> None:
        self._connection.feed_input(b"")

    def signal(self, number: int) -> None:
        self._loop.call_soon_threadsafe(self._connection.terminate_behavior, -number)

    async def wait(self, timeout: float | None = None) -> int | None:
        if self.returncode is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._connection.exited.wait()
        return self.returncode

    async def close(self, *, eof_grace: float = 2.0, term_grace: float = 2.0) -> int | None:
        try:
            self.close_stdin()
            await self.wait(eof_grace)
            self._connection.terminate_behavior(-signal.SIGTERM)
            return self.returncode
        finally:
            self.kill()

    def kill(self) -> None:
        self._connection.terminate_behavior(-signal.SIGKILL)
        self._reap_placeholder()

    def _reap_placeholder(self) -> None:
        if self._placeholder:
            with self._placeholder as child:  # This closes its stdin and waits.
                child.kill()
