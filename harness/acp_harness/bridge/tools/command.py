"""Running a command to completion with a timeout."""

import asyncio
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from acp_harness.transport.errors import SpawnError, describe_exit
from acp_harness.transport.process import Process


class CommandResult(NamedTuple):
    """A command's output, and the description of its failure if it failed."""

    output: str
    exit_error: str | None = None


async def run_command(
    command: Sequence[str],
    *,
    cwd: str,
    env: Mapping[str, str],
    timeout_seconds: float | None,
    max_output_bytes: int,
    stdin: bytes = b"",
    stderr: int = subprocess.STDOUT,
    grace_seconds: float = 0,
) -> CommandResult:
    """Run `command`, and kill its process group when it exits or `timeout_seconds` pass.

    `grace_seconds` is the delay between SIGTERM and SIGKILL.
    """
    try:
        process = await Process.start_process(command, cwd=cwd, env=env, stderr=stderr)
    except SpawnError as error:
        return CommandResult("", str(error))
    output = bytearray()
    try:
        async with asyncio.timeout(timeout_seconds):
            process.write(stdin)
            process.close_stdin()
            while block := await process.read():
                output += block[: max_output_bytes - len(output)]
            status = await process.wait()
        exit_error = describe_exit(status) if status else None
    except TimeoutError:
        exit_error = f"timed out after {timeout_seconds:g} s"
    finally:
        await process.close(eof_grace=0, term_grace=grace_seconds)
    return CommandResult(output.decode(errors="replace"), exit_error)
