"""The server's address: binding a port, or detecting a server that is already on it."""

import http.client
import os
import secrets
import socket
import threading
from contextlib import closing, suppress

from acp_harness.bridge.policy.values import parse_object
from acp_harness.bridge.policy.workspace import serves_workspace
from acp_harness.bridge.token_file import compute_proof

HOST = "127.0.0.1"
DEFAULT_PORT = 32124
HEALTH_TIMEOUT_SECONDS = 3


def create_listener(port: int | None) -> socket.socket:
    """Return a socket listening on `port`; for None, on `DEFAULT_PORT` or else a free port."""
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return create_listener(0)
        reason = os.strerror(error.errno or 0)
        raise OSError(f"cannot listen on {HOST}:{port}: {reason}") from None


def print_address(port: int) -> None:
    """Print the line from which the plugin parses the port."""
    print(f"Listening on http://{HOST}:{port}", flush=True)


def is_reusable(port: int, workspace: str, token: str) -> bool:
    """Return whether a healthy server for `workspace` responds on `port` within the timeout.

    Another user's program can bind the port, so the server must also prove that it has `token`.
    """
    challenge = secrets.token_hex(16)
    bodies: list[bytes] = []

    def request_health() -> None:
        connection = http.client.HTTPConnection(HOST, port, timeout=HEALTH_TIMEOUT_SECONDS)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", "/health", headers={"X-Bridge-Challenge": challenge})
            response = connection.getresponse()
            if response.getheader("X-Bridge-Proof") == compute_proof(token, port, challenge):
                bodies.append(response.read(65536))

    # A socket timeout applies to each read; the thread bounds the whole response.
    thread = threading.Thread(target=request_health, daemon=True)
    thread.start()
    thread.join(HEALTH_TIMEOUT_SECONDS)
    return serves_workspace(parse_object(b"".join(bodies).decode(errors="replace")), workspace)
