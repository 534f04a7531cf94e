"""A command in the client's terminal. It follows our instructions, and reports when it exits."""

import asyncio
import json
import os
import shlex
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

from acp_conformance.peer import Call
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.peer.formatting import describe_response
from acp_conformance.suites.client.support import terminal_stub
from acp_conformance.suites.client.support.turn import AUTOMATIC_DECISION_SECONDS, Turn
from acp_harness.atomic import write_atomically
from acp_harness.wire.json_access import get_nested, get_string, get_text
from acp_harness.wire.transcript import Message

CREATE_RULE = "terminal.create"


class Terminal:
    """Created by `prepare_terminal` or `run_terminal`."""

    creation: Call

    def __init__(self, turn: Turn, program: Path) -> None:
        self.turn = turn
        self.program = program
        self.id: str | None = None
        self.start_info: Message = {}
        """The args, env and cwd of the command, once it has started."""
        self.has_exited = False
        self._instructions: asyncio.StreamWriter | None = None
        self._is_released = False

    async def create_terminal(self, **params: Any) -> Call:
        """Ask the client to run the program."""
        params = {"command": str(self.program)} | params
        self.creation = await self.turn.call_session_method("terminal/create", **params)
        self.id = get_string(self.creation.result, "terminalId")
        return self.creation

    async def wait_for_start(self) -> bool:
        """Wait until the command runs. Return False if the client reports its exit instead."""
        wait_optional = self.turn.wait_optional
        if self.id and not await wait_optional(lambda: self.start_info, AUTOMATIC_DECISION_SECONDS):
            await self.poll_output(
                lambda call: self.start_info or call.result.get("exitStatus"), "the command's start"
            )
        return bool(self.start_info)

    def send_instruction(self, instruction: str | int) -> None:
        """Make the command print a string, or exit with a status."""
        if self._instructions:
            self._instructions.write(json.dumps(instruction).encode() + b"\n")

    async def exit_with(self, status: int) -> None:
        """Make the command exit, and wait until it has."""
        self.send_instruction(status)
        await self.turn.wait_until(lambda: self.has_exited, "the exit of our command")

    def send_request(self, verb: str) -> Call:
        """Send `terminal/<verb>` for this terminal."""
        self._is_released |= verb == "release"
        return self.turn.send_messages(
            self.turn.build_request(f"terminal/{verb}", terminalId=self.id)
        )[0]

    async def call_method(self, verb: str) -> Call:
        """Send `terminal/<verb>` and wait for its response."""
        return await self.turn.wait_for_response(self.send_request(verb))

    async def poll_output(self, predicate: Callable[[Call], object], description: str) -> Call:
        """Return the first `terminal/output` call that fails or satisfies `predicate`."""
        calls = [await self.call_method("output")]

        def is_final() -> bool:
            return calls[-1].done and (not calls[-1].ok or bool(predicate(calls[-1])))

        async def repeat_request() -> None:
            interval = 0.005
            while True:
                await asyncio.sleep(interval := min(2 * interval, AUTOMATIC_DECISION_SECONDS))
                if calls[-1].done:
                    calls.append(self.send_request("output"))

        polling = asyncio.create_task(repeat_request())
        try:
            await self.turn.wait_until(is_final, description)
        finally:
            polling.cancel()
        return calls[-1]

    async def release_terminal(self) -> None:
        """Release the terminal, if it exists and has not been released."""
        if self.id and not self._is_released:
            await self.call_method("release")

    def close(self) -> None:
        """End the command, whatever the client does."""
        if self._instructions:
            self._instructions.close()

    async def serve_stub(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Follow the command from its start to its exit."""
        self._instructions = writer
        with closing(writer), suppress(OSError, ValueError):
            self.start_info = json.loads(await reader.readline())
            self.turn.process.notify_waiters()
            await reader.read()
        self.has_exited = True
        self.turn.process.notify_waiters()


@asynccontextmanager
async def prepare_terminal(turn: Turn, name: str = "command") -> AsyncIterator[Terminal]:
    """Write a program for the client to run. `name` is the end of its path."""
    directory = Path(tempfile.mkdtemp("", "", turn.process.client.directory))
    address, program = str(directory / "socket"), directory / name
    command = shlex.join([sys.executable, "-I", "-S", terminal_stub.__file__, address])
    write_atomically(program, os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'), mode=0o755)
    terminal = Terminal(turn, program)
    with closing(terminal), closing(await asyncio.start_unix_server(terminal.serve_stub, address)):
        yield terminal


@asynccontextmanager
async def run_terminal(turn: Turn, **params: Any) -> AsyncIterator[Terminal]:
    """Yield a terminal whose command has started, and release it after the block."""
    async with prepare_terminal(turn) as terminal:
        with turn.attribute_failure_to(CREATE_RULE, "a terminal, while its command runs"):
            turn.require_success(await terminal.create_terminal(**params), CREATE_RULE)
            if not await terminal.wait_for_start():
                await _skip_unstarted_command(terminal)
        yield terminal
        await terminal.release_terminal()


async def _skip_unstarted_command(terminal: Terminal) -> None:
    """A command in a sandbox cannot reach our socket, and then fails. A success is a violation."""
    call = await terminal.call_method("output")
    if get_nested(call.result, "exitStatus", "exitCode") == 0:
        terminal.turn.report_response(CREATE_RULE, "the command to run", call)
    await terminal.release_terminal()
    reason = f"our command does not run in the client's terminal: {describe_response(call)}"
    raise CaseSkippedError(reason, "run the client without a sandbox for its terminals")


def get_output(call: Call) -> str:
    """Return the output in a response, without the whitespace that a terminal may add."""
    return "".join(get_text(call.result, "output").split())
