"""A running client command. Each `agent` that it spawns is connected to a `Peer`."""

import asyncio
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol, Self

import pytest

from acp_conformance.path_setup import prepend_shims
from acp_conformance.peer.client_launcher import agent_shim
from acp_conformance.peer.client_launcher.pipes import AgentPipes
from acp_conformance.peer.client_launcher.temp_directory import create_temp_directory
from acp_conformance.peer.driver import Peer
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.peer.formatting import find_withheld_variables
from acp_conformance.peer.processes import terminate_process_tree
from acp_fake_agent.shims import NAMES, write_shims
from acp_harness.atomic import write_atomically
from acp_harness.transport.errors import SpawnError, describe_exit, format_tail
from acp_harness.transport.process import Process
from acp_harness.transport.stdio import StdioTransport
from acp_harness.wire.transcript import AGENT

PLACEHOLDER = "{agent}"
_OUTPUT_TAIL_BYTES = 4096

_CRASH_TRACE = re.compile(
    rb"Traceback \(most recent call last\):"  # Python
    rb"|\nNode\.js v\d"
    rb"|thread '.*'.* panicked at "  # Rust
    rb"|\ngoroutine \d+ \[running\]:"
    rb'|Exception in thread "'  # JVM
)
_SHORT_UNQUOTED_PATH = re.compile(r"[\w/.-]{1,50}", re.ASCII)


class AgentNotStartedError(SubjectUnavailableError):
    """The client could not be started, or it started no agent."""


class LaunchConfig(Protocol):
    """The part of a run's configuration that says how to start the client."""

    @property
    def command(self) -> tuple[str, ...]: ...
    @property
    def cwd(self) -> str: ...
    @property
    def startup_timeout(self) -> float: ...
    def build_environment(self) -> dict[str, str]: ...


class LaunchedClient:
    """One run of a client's command, with nothing on its stdin.

    async with LaunchedClient.launch_command(config) as client:
        peer, pipes = await client.accept_agent()
    """

    def __init__(self, process: Process, listener: socket.socket, config: LaunchConfig) -> None:
        self.process = process
        self.directory = Path(listener.getsockname()).parent
        """A temporary directory whose path is short and needs no quoting."""
        self.pipes: dict[Peer, AgentPipes] = {}
        """The pipes of each accepted agent, by its peer."""
        self.withheld_variables: tuple[str, ...] = ()
        """The user's environment variables that the client did not receive unchanged."""
        self._listener = listener
        self._config = config
        self.output_size = 0
        """The number of bytes that the client has written to stdout and stderr."""
        self._output = bytearray()
        self._reader = asyncio.create_task(self._read_output())

    @classmethod
    @asynccontextmanager
    async def launch_command(cls, config: LaunchConfig) -> AsyncIterator[Self]:
        """Run the command. Leaving the block closes each peer and terminates the client."""
        # A socket path has a length limit, and the client may split the argument that holds
        # `{agent}`.
        parent = None if _SHORT_UNQUOTED_PATH.fullmatch(tempfile.gettempdir()) else "/tmp"
        async with AsyncExitStack() as stack:
            directory = stack.enter_context(create_temp_directory("acp-agent-", parent))
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(directory / "socket"))
            listener.listen()
            listener.setblocking(False)
            environment = _build_environment(config, agent := _write_agent_shims(directory))
            client = cls(await _spawn_client(config, agent, environment), listener, config)
            changed = find_withheld_variables(config.build_environment(), environment)
            client.withheld_variables = tuple(sorted({*changed} - {"PATH", "PWD"}))
            stack.push_async_callback(client.terminate_client)
            client.process.close_stdin()
            yield client

    def describe_status(self) -> str:
        """Return a verb phrase with the client's exit status and the end of its output."""
        status = self.process.returncode
        state = "still runs" if status is None else describe_exit(status)
        return state + self.quote_output()

    def quote_output(self) -> str:
        """Return a clause with the end of the client's stdout and stderr, if there is any."""
        return format_tail("output", self._output.decode("utf-8", "replace"), 300)

    def has_crash_trace(self, start_offset: int) -> bool:
        """Return whether the output from `start_offset` on reports an uncaught exception."""
        tail_offset = self.output_size - len(self._output)
        return bool(_CRASH_TRACE.search(self._output, max(start_offset - tail_offset, 0)))

    async def wait_for_exit(self) -> None:
        """Wait until the client has exited and all its output has been read."""
        await asyncio.shield(self._reader)
        await self.process.wait()

    async def accept_agent(self, timeout: float | None = None) -> tuple[Peer, AgentPipes]:
        """Wait for the next agent that the client spawns. Raises `AgentNotStartedError`.

        Set the peer's handlers before the next `await`. `timeout` defaults to `startup_timeout`.
        """
        limit = self._config.startup_timeout if timeout is None else timeout
        accepting, exiting = (
            asyncio.create_task(self._accept_pipes()),
            asyncio.create_task(self.wait_for_exit()),
        )
        try:
            await asyncio.wait(
                [accepting, exiting], timeout=limit, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            accepting.cancel()
            exiting.cancel()
        if not accepting.done() or accepting.cancelled():
            waited = "" if exiting.done() else f" within {limit:g} s (--startup-timeout)"
            raise AgentNotStartedError(
                f"the client started no agent{waited}; have it run `{PLACEHOLDER} acp`, or "
                f"`agent acp` from PATH. It {self.describe_status()}"
            )
        pipes = accepting.result()
        self.pipes[peer := Peer(StdioTransport(pipes), AGENT)] = pipes
        return peer, pipes

    async def terminate_client(self) -> None:
        """Close each peer and terminate the client. Idempotent."""
        try:
            for peer in self.pipes:
                await peer.close()
            if self.process.returncode is None:  # Its children may lead their own groups.
                await asyncio.to_thread(terminate_process_tree, self.process.pid)
        finally:
            await self.process.close(eof_grace=0, term_grace=1)
            with suppress(asyncio.CancelledError):
                await self._reader

    async def _accept_pipes(self) -> AgentPipes:
        loop = asyncio.get_running_loop()
        while True:
            control, _ = await loop.sock_accept(self._listener)
            control.setblocking(True)  # The descriptors follow the connection at once.
            _, descriptors, *_ = socket.recv_fds(control, 1, 2)
            if len(descriptors) == 2:
                control.setblocking(False)
                return AgentPipes(control, descriptors[0], descriptors[1], self.process)
            control.close()

    async def _read_output(self) -> None:
        while data := await self.process.read():
            self.output_size += len(data)
            self._output += data
            del self._output[:-_OUTPUT_TAIL_BYTES]


def _write_agent_shims(directory: Path) -> Path:
    """Write the agent executables into `directory`, and return the path of `agent`."""
    fake = write_shims(directory, [f"--state={directory}"], ["fake"])
    command = [
        sys.executable,
        "-I",
        "-S",
        agent_shim.__file__,
        str(directory / "socket"),
        str(fake),
    ]
    script = os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    for name in NAMES:
        write_atomically(directory / "bin" / name, script, mode=0o755)
    return directory / "bin" / NAMES[0]


def _build_environment(config: LaunchConfig, agent: Path) -> dict[str, str]:
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (configured := config.build_environment()).items():
            patch.setenv(name, value)
        prepend_shims(agent.parent, patch)  # After the configured variables, which may set PATH.
        env = {name: os.environ[name] for name in {*configured, "PATH"} & os.environ.keys()}
    return env | {"PWD": config.cwd}


async def _spawn_client(config: LaunchConfig, agent: Path, env: dict[str, str]) -> Process:
    program, *arguments = (argument.replace(PLACEHOLDER, str(agent)) for argument in config.command)
    if os.sep in program:
        program = os.path.join(config.cwd, program)
    try:
        return await Process.start_process(
            [program, *arguments], cwd=config.cwd, env=env, stderr=subprocess.STDOUT
        )
    except SpawnError as error:
        raise AgentNotStartedError(str(error)) from None
