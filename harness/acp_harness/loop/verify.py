"""Runs the user's verify command."""

import asyncio
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Final, NamedTuple

from acp_harness.transport.errors import SpawnError, describe_exit
from acp_harness.transport.process import Process

MAX_OUTPUT_BYTES: Final = 16 * 1024


class VerifyResult(NamedTuple):
    problem: str | None
    """A predicate such as "exited with status 1", or None if the command succeeded."""
    output: str = ""
    """The last `MAX_OUTPUT_BYTES` of stdout and stderr."""


async def run_verify_command(
    command: str, workspace: Path, environ: Mapping[str, str], timeout: float
) -> VerifyResult:
    """Run `command` in a shell, and end its process group on exit, timeout or cancellation."""
    try:
        process = await Process.start_process(
            ["/bin/sh", "-c", command],
            cwd=workspace,
            env={**environ, "PWD": str(workspace)},
            stderr=subprocess.STDOUT,
        )
    except SpawnError as error:
        return VerifyResult(f"failed: {error}")
    tail = b""
    try:
        async with asyncio.timeout(timeout):
            process.close_stdin()
            while block := await process.read():
                tail = (tail + block)[-MAX_OUTPUT_BYTES - 1 :]
            status = await process.wait()
        problem = describe_exit(status) if status else None
    except TimeoutError:
        problem = f"timed out after {timeout:g} s"
    finally:
        await process.close(eof_grace=0)
    ellipsis = "…" if len(tail) > MAX_OUTPUT_BYTES else ""
    return VerifyResult(problem, ellipsis + tail[-MAX_OUTPUT_BYTES:].decode(errors="replace"))
