"""The server process: start-up, signal handling and shutdown."""

import asyncio
import gc
import logging
import os
import signal
import socket
import threading
from contextlib import suppress

from acp_harness.bridge.address import print_address
from acp_harness.bridge.log import Log
from acp_harness.bridge.server import serve_requests
from acp_harness.bridge.state import Bridge
from acp_harness.settings.bridge import BridgeSettings


def run_server(
    settings: BridgeSettings, workspace: str, token: str, listener: socket.socket
) -> None:
    """Serve on `listener` until SIGTERM, SIGINT or SIGHUP."""
    # A library's log message can quote a prompt or a key, and would bypass the log's settings.
    logging.getLogger().addHandler(logging.NullHandler())
    # Each read allocates thousands of short-lived acyclic objects; collecting costs 20% of CPU.
    gc.freeze()
    gc.set_threshold(20_000)
    asyncio.run(_serve_until_signal(settings, workspace, token, listener))


def terminate_on_stdin_eof() -> None:
    """Send SIGTERM to this process when stdin reaches EOF, that is, when its parent exits."""

    def wait_for_eof() -> None:
        with suppress(OSError):
            while os.read(0, 4096):
                pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait_for_eof, daemon=True).start()


async def _serve_until_signal(
    settings: BridgeSettings, workspace: str, token: str, listener: socket.socket
) -> None:
    stop = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:  # As under nohup.
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
    log = Log(settings)
    bridge = Bridge(settings, workspace, token, log)
    for resolved in settings.resolved.values():
        if resolved.problem:
            log.write("warn", "settings", f"{resolved.problem}; the default is used")
    async with serve_requests(bridge, listener):
        port = listener.getsockname()[1]
        log.write("info", "server", "Listening", port=port, workspace=workspace)
        print_address(port)
        await stop.wait()
