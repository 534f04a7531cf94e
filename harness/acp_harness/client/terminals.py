"""The `terminal/*` methods. Each command runs in its own process group."""

import asyncio
import codecs
import itertools
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from acp_harness.client.param_checks import resolve_within_roots, validate_params
from acp_harness.settings.table import copy_environment
from acp_harness.transport.errors import ProgramNotFoundError, SpawnError, get_signal_name
from acp_harness.transport.process import Process
from acp_harness.transport.process_group import StrPath
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, NOT_FOUND, RpcError

MAX_OUTPUT_BYTES = 8 * 1024 * 1024

_SHELL_SYNTAX = re.compile(r"[\s|&;<>()$`*?]")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Terminals:
    """The terminals of one connection. The methods raise `RpcError`; always `close` it.

    Commands get `env` (default: our environment) and the variables of their request.
    """

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self._env = copy_environment() if env is None else dict(env)
        self._terminals: dict[tuple[str, str], _Terminal] = {}
        self._terminal_numbers = itertools.count(1)

    async def handle_create(
        self, params: dict[str, Any], roots: Sequence[StrPath]
    ) -> dict[str, Any]:
        """Handle `terminal/create`. The default working directory is the first of `roots`."""
        validate_params("terminal/create", params)
        cwd = resolve_within_roots(params.get("cwd") or os.path.abspath(roots[0]), roots)
        env = self._env | {item["name"]: item["value"] for item in params.get("env", ())}
        try:
            process = await _start_command(params["command"], params.get("args", []), cwd, env)
        except SpawnError as error:
            code = NOT_FOUND if isinstance(error, ProgramNotFoundError) else INTERNAL_ERROR
            raise RpcError(code, "The command cannot start", {"details": str(error)}) from None
        requested_limit = params.get("outputByteLimit")
        limit = (
            MAX_OUTPUT_BYTES
            if requested_limit is None
            else min(int(requested_limit), MAX_OUTPUT_BYTES)
        )
        terminal_id = f"term-{next(self._terminal_numbers)}"
        self._terminals[params["sessionId"], terminal_id] = _Terminal(process, limit)
        return {"terminalId": terminal_id}

    async def handle_output(self, params: dict[str, Any]) -> dict[str, Any]:
        """Handle `terminal/output`."""
        return self._get_terminal("terminal/output", params).get_output()

    async def handle_wait_for_exit(self, params: dict[str, Any]) -> dict[str, Any]:
        """Handle `terminal/wait_for_exit`."""
        return await self._get_terminal("terminal/wait_for_exit", params).wait_for_exit()

    async def handle_kill(self, params: dict[str, Any]) -> dict[str, Any]:
        """Handle `terminal/kill`, and wait for the command to exit."""
        await self._get_terminal("terminal/kill", params).kill_command()
        return {}

    async def handle_release(self, params: dict[str, Any]) -> dict[str, Any]:
        """Handle `terminal/release`."""
        terminal = self._get_terminal("terminal/release", params)
        del self._terminals[params["sessionId"], params["terminalId"]]
        await terminal.close()
        return {}

    async def close(self, session_id: str | None = None) -> None:
        """Release the terminals of `session_id`, or all terminals."""
        keys = [key for key in self._terminals if session_id in (None, key[0])]
        await asyncio.gather(*(self._terminals.pop(key).close() for key in keys))

    def _get_terminal(self, method: str, params: dict[str, Any]) -> "_Terminal":
        validate_params(method, params)
        if terminal := self._terminals.get((params["sessionId"], params["terminalId"])):
            return terminal
        raise RpcError(NOT_FOUND, data={"terminalId": params["terminalId"]})


async def _start_command(
    command: str, args: list[str], cwd: StrPath, env: dict[str, str]
) -> Process:
    """Start `command`. Many agents put a shell command line in it, which runs through `sh`."""
    program = os.path.join(cwd, command) if os.sep in command else command
    if not args and _SHELL_SYNTAX.search(command) and not os.path.isfile(program):
        program, args = "/bin/sh", ["-c", command]
    process = await Process.start_process(
        [program, *args], cwd=cwd, env=env, stderr=subprocess.STDOUT
    )
    process.close_stdin()
    return process


class _Terminal:
    """One command and the newest `limit` bytes of its output."""

    def __init__(self, process: Process, limit: int) -> None:
        self._process = process
        self._limit = limit
        self._output = bytearray()
        self._truncated = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._exited = asyncio.Event()
        self._reader = asyncio.create_task(self._read_output())

    def get_output(self) -> dict[str, Any]:
        text = self._output.lstrip(_CONTINUATION_BYTES).decode()
        result = {"output": text, "truncated": self._truncated}
        return result | {"exitStatus": self._get_exit_status()} if self._exited.is_set() else result

    async def wait_for_exit(self) -> dict[str, Any]:
        await self._exited.wait()
        return self._get_exit_status()

    async def kill_command(self) -> None:
        self._process.signal(signal.SIGKILL)
        await self._exited.wait()

    async def close(self) -> None:
        self._process.signal(signal.SIGKILL)
        await self._process.close(eof_grace=0, term_grace=0)
        await self._reader

    def _get_exit_status(self) -> dict[str, Any]:
        status = self._process.returncode or 0
        if status < 0:
            return {"exitCode": None, "signal": get_signal_name(-status)}
        return {"exitCode": status, "signal": None}

    async def _read_output(self) -> None:
        while data := await self._process.read():
            self._append_output(self._decoder.decode(data))
        self._append_output(self._decoder.decode(b"", final=True))
        await self._process.wait()
        self._exited.set()
        # Background processes of the command run until the release.
        while data := await self._process.read(past_exit=True):
            self._append_output(self._decoder.decode(data))

    def _append_output(self, text: str) -> None:
        self._output += text.encode()
        if (excess := len(self._output) - self._limit) > 0:
            del self._output[:excess]
            self._truncated = True
