"""Routes the agent's traffic with the client's MCP servers through the recorder."""

import json
import os
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from acp_fake_agent.record import mcp_launcher
from acp_fake_agent.record.pipes import iter_blocks, iter_whole_lines, start_thread, write_all
from acp_fake_agent.record.recorder import TranscriptRecorder
from acp_fake_agent.replay.mcp_calls import RECORDED_METHODS, extract_outcome
from acp_fake_agent.steps.mcp import is_loopback_server
from acp_harness.cassette.placeholders import SETUP_METHODS
from acp_harness.wire.framing import decode
from acp_harness.wire.json_access import get_array, get_object, get_text
from acp_harness.wire.jsonrpc import IdKey, get_message_kind, make_id_key
from acp_harness.wire.transcript import Message


class McpObserver:
    """Records the calls on one connection to the server `name` of a session's `setup_request`."""

    def __init__(self, recorder: TranscriptRecorder, setup_request: Message, name: str) -> None:
        self._recorder = recorder
        self._setup_request = setup_request
        self._name = name
        self._open_calls: dict[IdKey, Message] = {}
        self._lock = threading.Lock()

    def observe_request(self, data: bytes) -> None:
        """Process one JSON text from the agent."""
        request = decode(data)
        method = get_text(request, "method")
        if not isinstance(request, dict) or method not in RECORDED_METHODS or "id" not in request:
            return
        params = {k: v for k, v in get_object(request, "params").items() if k != "_meta"}
        with self._lock:
            # The lowest free number, so that a call's id does not depend on earlier calls.
            used_ids = {call["id"] for call in self._open_calls.values()}
            call = self._open_calls[make_id_key(request["id"])] = {
                "server": self._name,
                "sessionId": self._recorder.find_session_id(self._setup_request),
                "id": next(number for number in count(1) if number not in used_ids),
            }
            self._recorder.record_mcp_exchange(call | {"method": method, "params": params})

    def observe_response(self, data: bytes) -> None:
        """Process one JSON text from the server."""
        response = decode(data) if self._open_calls else None
        if not isinstance(response, dict) or "id" not in response:
            return
        if get_message_kind(response) == "request":
            if response["method"] != "ping":
                self._recorder.add_warning(
                    f"replay does not answer {response['method']} from MCP server {self._name}"
                )
            return
        with self._lock:
            if call := self._open_calls.pop(make_id_key(response["id"]), None):
                self._recorder.record_mcp_exchange(call | extract_outcome(response))


class McpInterceptor:
    """Replaces each MCP server in the client's setup requests with a recording proxy."""

    def __init__(self, recorder: TranscriptRecorder) -> None:
        self._recorder = recorder
        self._stdio_servers: list[tuple[Message, str]] = []
        self._socket_path: str | None = None

    def rewrite_input(self, data: bytes) -> bytes:
        """Return the client's whole lines `data` as the agent is to receive them."""
        if b'"mcpServers"' not in data:
            return data
        return b"\n".join(map(self._rewrite_line, data.split(b"\n")))

    def close(self) -> None:
        if self._socket_path:
            shutil.rmtree(os.path.dirname(self._socket_path), ignore_errors=True)

    def _rewrite_line(self, line: bytes) -> bytes:
        request: Any = decode(line)
        servers = get_array(request, "params", "mcpServers")
        if not (servers and "id" in request and request.get("method") in SETUP_METHODS):
            return line
        proxies = [self._create_proxy(request, server) for server in servers]
        if proxies == servers:
            return line
        params = request["params"] | {"mcpServers": proxies}
        return json.dumps(request | {"params": params}).encode()

    def _create_proxy(self, request: Message, server: Any) -> Any:
        """Return the configuration of a proxy for `server`, or `server` if it can have none."""
        name = get_text(server, "name")
        if command := get_text(server, "command"):
            self._stdio_servers.append((request, name))
            arguments = [self._listen_for_launchers(), str(len(self._stdio_servers) - 1), command]
            arguments = ["-IS", mcp_launcher.__file__, *arguments, *get_array(server, "args")]
            return server | {"command": sys.executable, "args": arguments}
        if is_loopback_server(server):
            from acp_fake_agent.record.mcp_http_proxy import start_http_proxy

            observer = McpObserver(self._recorder, request, name)
            url = start_http_proxy(
                server["url"], observer.observe_request, observer.observe_response
            )
            return server | {"url": url}
        if get_text(server, "url"):
            self._recorder.add_warning(
                f"replay does not call MCP server {name}: it is neither stdio nor http on loopback"
            )
        return server

    def _listen_for_launchers(self) -> str:
        """Return the path of the socket to which `mcp_launcher` sends its descriptors."""
        if self._socket_path is None:
            directory = tempfile.mkdtemp(prefix="acp-mcp-", dir="/tmp")  # The path must be short.
            self._socket_path = os.path.join(directory, "socket")
            listener = socket.create_server(self._socket_path, family=socket.AF_UNIX)
            start_thread(self._accept_launchers, listener)
        return self._socket_path

    def _accept_launchers(self, listener: socket.socket) -> None:
        while True:
            with listener.accept()[0] as connection, suppress(OSError, ValueError):
                index, descriptors, _, _ = socket.recv_fds(connection, 16, 4)
                from_agent, to_server, from_server, to_agent = descriptors
                observer = McpObserver(self._recorder, *self._stdio_servers[int(index)])
                start_thread(_copy_lines, from_agent, to_server, observer.observe_request)
                start_thread(_copy_lines, from_server, to_agent, observer.observe_response)


def _copy_lines(source: int, target: int, observe_line: Callable[[bytes], None]) -> None:
    with suppress(OSError):
        for data in iter_whole_lines(iter_blocks(source)):
            for line in filter(None, data.split(b"\n")):
                observe_line(line)
            write_all(target, data)
    os.close(source)
    os.close(target)
