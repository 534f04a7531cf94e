"""`--listen`: serves the fake on loopback. Each connection gets a process, as it would on stdio."""

import asyncio
import os
import secrets
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Any, Final
from urllib.parse import quote

from hypercorn.asyncio import serve
from hypercorn.config import Config

from acp_fake_agent.options import Options
from acp_fake_agent.remote.app import FAULTS, PATH, AgentApp
from acp_fake_agent.replay.replayer import DRIFT_STATUS
from acp_fake_agent.runtime.errors import UsageError
from acp_fake_agent.shims import build_fake_command
from acp_harness.transport.base import Transport
from acp_harness.transport.process import Process
from acp_harness.transport.stdio import ProcessTransport
from acp_harness.wire.framing import MAX_LINE_BYTES

HOST: Final = "127.0.0.1"
_SERVER_OPTIONS: Final = ("--listen", "--token")


def main(options: Options) -> int:
    """Serve until SIGINT or SIGTERM. Return 0, or the status of drift if a replay had any."""
    faults = set(options.get_all("--fault")).intersection(FAULTS)
    command = build_fake_command(*_build_agent_arguments(options))
    token = options.get("--token") or secrets.token_urlsafe(24)

    async def start_agent() -> Transport:
        return ProcessTransport(await Process.start_process(command, stderr=sys.stderr.fileno()))

    async def serve_until_signal() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        listener = _bind_socket(options.get("--listen") or "")
        address = f"{HOST}:{listener.getsockname()[1]}{PATH}?token={quote(token, safe='')}"
        print(f"ws://{address}\nhttp://{address}", flush=True)
        await serve_app(app, listener, stop.wait)

    app = AgentApp(start_agent, token, faults)
    asyncio.run(serve_until_signal())
    return DRIFT_STATUS if "--replay" in options and DRIFT_STATUS in app.exit_statuses else 0


async def serve_app(
    app: AgentApp,
    listener: socket.socket,
    wait_for_stop: Callable[[], Awaitable[object]],
    **settings: Any,
) -> None:
    """Serve HTTP/1.1 and HTTP/2 on `listener`, and close it. `settings` are Hypercorn's."""

    async def close_on_stop() -> None:
        await wait_for_stop()
        await app.close()

    config = Config.from_mapping(
        bind=[f"fd://{listener.detach()}"],
        loglevel="ERROR",
        graceful_timeout=0.5,
        keep_alive_max_requests=sys.maxsize,
        keep_alive_timeout=60,
        websocket_max_message_size=MAX_LINE_BYTES,
        **settings,
    )
    await serve(app, config, shutdown_trigger=close_on_stop, mode="asgi")


def _bind_socket(port: str) -> socket.socket:
    if not (port.isdecimal() and int(port) < 1 << 16):
        raise UsageError(f"--listen takes a port from 0 to 65535, not {port!r}; it binds {HOST}")
    try:
        return socket.create_server((HOST, int(port)))
    except OSError as error:
        raise UsageError(
            f"cannot listen on {HOST}:{port}: {os.strerror(error.errno or 0)}"
        ) from None


def _build_agent_arguments(options: Options) -> list[str]:
    """Return the arguments of each connection's process. Raises `UsageError` if it would."""
    for name in ("--record", "--verify", "--url"):
        if name in options:
            raise UsageError(f"--listen and {name} cannot be combined")
    arguments = [
        f"{name}={value}" if value else name
        for name, values in options.values.items()
        for value in values
        if name not in _SERVER_OPTIONS and not (name == "--fault" and value in FAULTS)
    ]
    arguments += options.rest or ["acp"]
    if "--replay" not in options and arguments[-1] != "acp":
        raise UsageError(f"--listen serves the command acp, not {' '.join(options.rest)!r}")
    _validate_agent_options(Options(arguments))
    return arguments


def _validate_agent_options(options: Options) -> None:
    from acp_fake_agent.faults.loader import create_fault
    from acp_fake_agent.replay.recording_selector import RecordingSelector
    from acp_fake_agent.scenario_context import ScenarioContext
    from acp_harness.cassette.format import CassetteError

    for name in options.get_all("--fault"):
        create_fault(name)
    if "--replay" not in options:
        ScenarioContext(options)
        return
    try:
        session = next(RecordingSelector(options).iter_sessions(), None)
    except CassetteError as error:
        raise UsageError(str(error)) from None
    if session is None:
        raise UsageError(f"{options.get('--replay')}: no recording matches the arguments")
