"""A minimal MCP client that starts a session's servers, initializes them and calls tools.

The official client imports asyncio and pydantic, which would slow the fake's start. HTTP servers
must be on loopback, so that no input can make the fake contact another machine.
"""

import os
import subprocess
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import count
from threading import Lock
from typing import Any
from urllib.parse import urlsplit

from acp_fake_agent.runtime.stdio import StdioConnection
from acp_fake_agent.runtime.tasks import TaskGenerator
from acp_fake_agent.steps.side_effects import ThreadJob
from acp_harness.wire import jsonrpc
from acp_harness.wire.framing import decode, encode
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import Message

CALL_TIMEOUT_SECONDS = 60
_INITIALIZE_PARAMS = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "acp-fake-agent", "version": "1"},
}


class McpServer:
    """One MCP server of a session. Requests run on threads, one at a time."""

    def __init__(self, link: StdioConnection, config: Message, cwd: str) -> None:
        self.name: str = config["name"]
        self._link = link
        self._ids = count(1)
        self._lock = Lock()
        self._transport = (
            _StdioTransport(config, cwd) if "command" in config else _HttpTransport(config)
        )
        self.handshake = ThreadJob(link, self._initialize_connection)

    def call_tool(self, tool: str, arguments: Message) -> TaskGenerator[Message]:
        """Return the result of `tool`. Raise OSError or ValueError if the call fails."""
        yield from self.handshake.wait_for_result(CALL_TIMEOUT_SECONDS)
        job = ThreadJob(
            self._link, lambda: self._send_request("tools/call", name=tool, arguments=arguments)
        )
        result: Message = yield from job.wait_for_result(CALL_TIMEOUT_SECONDS)
        return result

    def exchange_request(self, method: str, params: Message) -> Message:
        """Block until the server responds. The response is empty if it closed the connection."""
        with self._lock:
            return self._transport.exchange_message(
                jsonrpc.request(next(self._ids), method, params)
            )

    def close(self) -> None:
        self._transport.close()

    def _initialize_connection(self) -> None:
        self._send_request("initialize", **_INITIALIZE_PARAMS)
        self._transport.exchange_message(jsonrpc.build_notification("notifications/initialized"))
        self._send_request("tools/list")

    def _send_request(self, method: str, **params: Any) -> Message:
        response = self.exchange_request(method, params)
        if not isinstance(result := response.get("result"), dict):
            raise ValueError(f"MCP error: {response.get('error', 'the server gave no answer')}")
        return result


def is_loopback_server(config: Any) -> bool:
    """Return whether `config` describes an MCP server on plain HTTP on this machine."""
    with suppress(ValueError):
        url = urlsplit(get_text(config, "url"))
        is_http = get_text(config, "type") == url.scheme == "http"
        return is_http and url.hostname in ("localhost", "127.0.0.1", "::1")
    return False


def _find_response(request: Message, lines: Iterable[bytes]) -> Message:
    for line in lines if "id" in request else ():
        item = decode(line.removeprefix(b"data:"))
        if isinstance(item, dict) and "method" not in item and item.get("id") == request["id"]:
            return item
    return {}


class _StdioTransport:
    def __init__(self, config: Message, cwd: str) -> None:
        self._process = subprocess.Popen(
            [config["command"], *(config.get("args") or ())],
            cwd=cwd if os.path.isdir(cwd) else None,
            env=os.environ | {entry["name"]: entry["value"] for entry in config.get("env") or ()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def exchange_message(self, message: Message) -> Message:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(encode(message))
        self._process.stdin.flush()
        return _find_response(message, self._process.stdout)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):  # EOF ends the real server behind a launcher.
            assert self._process.stdin
            self._process.stdin.close()


class _HttpTransport:
    def __init__(self, config: Message) -> None:
        if not is_loopback_server(config):
            raise ValueError("only stdio servers and http servers on loopback are used")
        self._url = urlsplit(config["url"])
        self._headers = {entry["name"]: entry["value"] for entry in config.get("headers") or ()}
        self._headers["Content-Type"] = "application/json"
        self._headers["Accept"] = "application/json, text/event-stream"

    def exchange_message(self, message: Message) -> Message:
        from http.client import HTTPConnection

        url = self._url
        with closing(
            HTTPConnection(url.hostname or "", url.port or 80, CALL_TIMEOUT_SECONDS)
        ) as http:
            target = url._replace(scheme="", netloc="", fragment="").geturl() or "/"
            http.request("POST", target, encode(message), self._headers)
            response = http.getresponse()
            if response.status in (307, 308):  # Such as from /mcp to /mcp/, on the same server.
                response.read()
                target = urlsplit(response.getheader("Location", "")).path
                http.request("POST", target, encode(message), self._headers)
                response = http.getresponse()
            if session := response.getheader("Mcp-Session-Id"):
                self._headers["Mcp-Session-Id"] = session
            streamed = "event-stream" in response.getheader("Content-Type", "")
            return _find_response(message, response if streamed else [response.read()])

    def close(self) -> None:
        """Do nothing: each exchange closes its own connection."""
