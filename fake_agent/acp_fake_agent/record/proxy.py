"""Copies bytes between client and agent, and passes each block to the recorder.

Only the addresses of the client's MCP servers are changed, so that their calls are recorded too.
"""

import os
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from acp_fake_agent.record.mcp_interceptor import McpInterceptor
from acp_fake_agent.record.pipes import (
    READ_SIZE,
    iter_blocks,
    iter_whole_lines,
    start_thread,
    write_all,
)
from acp_fake_agent.record.recorder import TranscriptRecorder
from acp_fake_agent.record.supervisor import (
    TERMINATION_SIGNALS,
    SupervisorChannel,
    redirect_to_devnull,
)
from acp_harness.wire.transcript import AGENT, CLIENT

_DRAIN_TIMEOUT = 1.0  # Seconds to wait for the agent's output after killing it.
_PIPE_CAPACITY = 1 << 20


class Proxy:
    """One agent process. Each stream has a thread, so a slow reader blocks only that stream."""

    def __init__(
        self, command: Sequence[str], environ: Mapping[str, str], recorder: TranscriptRecorder
    ) -> None:
        self._command = command
        self._environ = environ
        self._recorder = recorder
        self._interceptor = McpInterceptor(recorder)
        self._exited, self._exited_writer = os.pipe()
        self._drained, self._drained_writer = os.pipe()

    def run_agent(self, channel: SupervisorChannel, stop_descriptor: int | None = None) -> int:
        """Run the agent and return its exit status.

        The agent is killed if the supervisor is killed or `stop_descriptor` becomes readable.
        """
        (stdin, to_agent), (from_agent, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        is_terminal = os.isatty(0)  # Terminal input, such as a login password, is not recorded.
        agent = subprocess.Popen(
            self._command,
            stdin=None if is_terminal else stdin,
            stdout=stdout,
            stderr=stderr,
            env=self._environ,
            process_group=0,
        )
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
        if not is_terminal:
            start_thread(self._copy_input, to_agent)
        outputs = [
            start_thread(
                self._copy_output, from_agent, 1, partial(self._recorder.record_traffic, AGENT)
            ),
            start_thread(self._copy_output, errors, 2, self._recorder.record_stderr),
        ]
        start_thread(self._wait_for_exit, agent, outputs)
        self._forward_signals(
            agent,
            [channel.signal_descriptor, *([] if stop_descriptor is None else [stop_descriptor])],
        )
        self._recorder.record_exit(agent.wait())
        self._interceptor.close()
        return agent.returncode

    def _forward_signals(self, agent: "subprocess.Popen[bytes]", descriptors: list[int]) -> None:
        while self._drained not in (
            ready := select.select([self._drained, *descriptors], [], [])[0]
        ):
            signal_numbers = os.read(descriptors[0], 64) if ready == descriptors[:1] else b""
            for signal_number in signal_numbers or [signal.SIGKILL]:
                if agent.returncode is None:
                    if signal_number in (*TERMINATION_SIGNALS, signal.SIGKILL):
                        self._recorder.record_termination_signal()
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(agent.pid, signal_number)
            if not signal_numbers:
                select.select([self._drained], [], [], _DRAIN_TIMEOUT)
                return

    def _wait_for_exit(
        self, agent: "subprocess.Popen[bytes]", outputs: list[threading.Thread]
    ) -> None:
        agent.wait()
        os.write(self._exited_writer, b".")
        for thread in outputs:
            thread.join()
        os.write(self._drained_writer, b".")

    def _copy_input(self, target: int) -> None:
        with suppress(OSError):
            for data in iter_whole_lines(self._record_input()):
                write_all(target, self._interceptor.rewrite_input(data))
        self._recorder.record_traffic(CLIENT, b"")
        os.close(target)
        redirect_to_devnull(0)

    def _record_input(self) -> Iterator[bytes]:
        for data in iter_blocks(0):
            self._recorder.record_traffic(CLIENT, data)
            yield data

    def _copy_output(self, source: int, target: int, record_data: Callable[[bytes], None]) -> None:
        """Copy until EOF. After the agent's exit, only drain the pipe: a child may keep it open."""
        remaining_bytes = _PIPE_CAPACITY
        with suppress(OSError):
            while remaining_bytes > 0 and source in (
                ready := select.select([source, self._exited], [], [])[0]
            ):
                if not (data := os.read(source, READ_SIZE)):
                    break
                remaining_bytes -= len(data) if self._exited in ready else 0
                record_data(data)
                write_all(target, data)
        record_data(b"")
        os.close(source)
        if target == 1:
            redirect_to_devnull(target)
