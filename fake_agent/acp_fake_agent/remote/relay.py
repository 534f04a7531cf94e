"""`--url`: connects stdio to a remote agent, for the recorder and for stdio-only clients."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress

from acp_fake_agent.options import Options
from acp_fake_agent.runtime.errors import UsageError
from acp_fake_agent.shims import build_fake_command
from acp_harness.transport.base import RawTransport
from acp_harness.transport.errors import MissingExtraError
from acp_harness.transport.remote import open_transport, require_libraries
from acp_harness.transport.remote.endpoint import Endpoint, parse_headers
from acp_harness.wire.framing import LimitError, encode

FIRST_RESPONSE_TIMEOUT_SECONDS = 60.0
_ENDPOINT_OPTIONS = ("--url", "--header", "--ca-file")


def main(options: Options) -> int:
    """Return 0 after the client's EOF, or 1 if the connection ends before it."""
    try:
        return asyncio.run(_relay_messages(parse_endpoint(options)))
    except LimitError as error:
        raise UsageError(str(error)) from None


def parse_endpoint(options: Options) -> Endpoint:
    """Return the endpoint of `--url`, `--header` and `--ca-file`. Raises `UsageError`."""
    if options.rest not in ([], ["acp"]):
        raise UsageError("--url takes the place of an agent's command; give only one of them")
    try:
        headers = parse_headers(options.get_all("--header"))
        endpoint = Endpoint(options.get("--url") or "", headers, options.get("--ca-file") or True)
        require_libraries(endpoint)
    except (ValueError, MissingExtraError) as error:
        raise UsageError(f"--url: {error}") from None
    return endpoint


def build_relay_command(options: Options) -> list[str]:
    """Return the command of a relay to the endpoint in `options`."""
    return build_fake_command(
        *(f"{name}={value}" for name in _ENDPOINT_OPTIONS for value in options.get_all(name))
    )


async def _relay_messages(endpoint: Endpoint) -> int:
    loop, transport = asyncio.get_running_loop(), open_transport(endpoint)
    is_ended_by_client = has_input = False

    def end_connection() -> None:
        nonlocal is_ended_by_client
        is_ended_by_client = True
        transport.send_eof()
        loop.call_later(2.0, transport.abort)

    def abort_if_unreached() -> None:
        if not transport.is_connected:
            transport.abort()

    async def forward_block(data: bytes) -> None:
        nonlocal has_input
        if not has_input:
            loop.call_later(FIRST_RESPONSE_TIMEOUT_SECONDS, abort_if_unreached)
        has_input = True
        transport.send_bytes(data)

    def copy_input() -> None:  # In a thread, because stdin may be a regular file.
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError, LimitError):
                while data := os.read(0, 1 << 16):
                    asyncio.run_coroutine_threadsafe(forward_block(data), loop).result()
            loop.call_soon_threadsafe(end_connection)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, end_connection)
    threading.Thread(target=copy_input, daemon=True).start()
    try:
        await _copy_output(transport)
    finally:
        await transport.close()
    reason = transport.close_reason
    if reason == "closed the connection" and has_input and not transport.is_connected:
        reason = f"at {endpoint.address} never responded"
    elif reason == "closed the connection" and is_ended_by_client:
        return 0
    print(f"acp-fake-agent: the agent {reason}", file=sys.stderr)
    return 1


async def _copy_output(transport: RawTransport) -> None:
    while delivery := await transport.receive():
        for event in delivery:
            if isinstance(event, dict):
                sys.stdout.buffer.write(encode(event))
            else:
                sys.stdout.buffer.write(b" ".join(event.data.splitlines()) + b"\n")
        sys.stdout.buffer.flush()
