"""The agent's ends of a client's pipes, as a `ByteStream`."""

import asyncio
import os
import socket
from collections import deque
from contextlib import suppress

from acp_conformance.peer.client_launcher.agent_shim import EXIT, LOG
from acp_harness.transport.process import READ_BYTES, Process


class AgentPipes:
    """Behaves like an agent process: it exits with 0 on EOF, and a signal closes its pipes."""

    def __init__(self, control: socket.socket, stdin: int, stdout: int, client: Process) -> None:
        self.exits_on_eof = True
        self._control, self._stdin, self._stdout, self._client = control, stdin, stdout, client
        self._loop = asyncio.get_running_loop()
        self._queue: deque[memoryview] = deque()
        self._readable, self._flushed = asyncio.Event(), asyncio.Event()
        self._stderr_acks: asyncio.Queue[bool] = asyncio.Queue()
        self._status: int | None = None
        self._is_closing_output = self._has_exited = False
        self._flushed.set()
        os.set_blocking(stdin, False)
        os.set_blocking(stdout, False)
        self._loop.add_reader(control, self._read_control_socket)

    @property
    def input_descriptor(self) -> int:
        """The descriptor through which the client's input is written; -1 once it is closed."""
        return self._stdout

    async def read(self) -> bytes:
        """Return the next block from the client; empty at EOF or after the agent's exit."""
        await asyncio.sleep(0)
        while self._stdin >= 0:
            try:
                if data := os.read(self._stdin, READ_BYTES):
                    return data
                break
            except BlockingIOError:
                if self._has_exited:
                    break
                await self._wait_readable()
            except OSError:
                break
        self._close_input()
        if self.exits_on_eof:
            self.exit_agent(0)
        return b""

    def write(self, data: bytes) -> None:
        """Write to the agent's stdout, and queue what the pipe does not accept."""
        if data and self._stdout >= 0 and not self._is_closing_output:
            self._queue.append(memoryview(data))
            self._flushed.clear()
            self._flush_queue()

    async def drain(self) -> None:
        """Wait until all queued bytes have been written or dropped."""
        await self._flushed.wait()

    async def write_stderr(self, text: str) -> None:
        """Write to the agent's stderr, and wait as long as a real agent would block."""
        data = text.encode()
        with suppress(OSError):
            await self._loop.sock_sendall(self._control, b"%s%d\n%s" % (LOG, len(data), data))
            if not self._has_exited:
                await self._stderr_acks.get()

    def close_stdin(self) -> None:
        """Close the agent's stdout after the queued bytes. Its process keeps running."""
        self._is_closing_output = True
        self._flush_queue()

    def exit_agent(self, status: int) -> None:
        """Make the agent's process exit after the queued bytes. A negative `status` is a signal."""
        if self._status is None:
            self._status = status
            self.close_stdin()

    async def wait(self, timeout: float | None = None) -> int | None:
        """Return the client's exit status, or None if it still runs after `timeout` seconds."""
        return await self._client.wait(timeout)

    async def close(self, *, eof_grace: float = 0.0, term_grace: float = 0.0) -> int | None:
        """Terminate the agent. `LaunchedClient` terminates the client."""
        self.exit_agent(0)
        self._mark_exited()
        self._close_input()
        return self._client.returncode

    async def _wait_readable(self) -> None:
        self._readable.clear()
        self._loop.add_reader(self._stdin, self._readable.set)
        try:
            await self._readable.wait()
        finally:
            if self._stdin >= 0:
                self._loop.remove_reader(self._stdin)

    def _flush_queue(self) -> None:
        while self._queue:
            try:
                written_count = os.write(self._stdout, self._queue[0])
            except BlockingIOError:
                return self._loop.add_writer(self._stdout, self._flush_queue)
            except OSError:
                self._queue.clear()
            else:
                if remainder := self._queue.popleft()[written_count:]:
                    self._queue.appendleft(remainder)
        self._flushed.set()
        if self._stdout >= 0:
            self._loop.remove_writer(self._stdout)
            if self._is_closing_output:
                os.close(self._stdout)
                self._stdout = -1
        if self._status is not None:
            with suppress(OSError):
                self._control.send(b"%s%d\n" % (EXIT, self._status))
        return None

    def _read_control_socket(self) -> None:
        with suppress(OSError):
            if self._control.recv(1):
                return self._stderr_acks.put_nowait(True)
        return self._mark_exited()

    def _mark_exited(self) -> None:
        if not self._has_exited:
            self._has_exited = True
            self._queue.clear()
            self.close_stdin()
            self._loop.remove_reader(self._control)
            self._control.close()
            self._stderr_acks.put_nowait(False)
            self._readable.set()

    def _close_input(self) -> None:
        if self._stdin >= 0:
            self._loop.remove_reader(self._stdin)
            os.close(self._stdin)
            self._stdin = -1
            self._readable.set()
