"""Dispatches the agent's requests to handlers. A method without a handler gets -32601."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from acp_harness.client.files import Files
from acp_harness.client.flow_control import resolve_awaitable
from acp_harness.client.permissions import PermissionRequest, Permissions, decide_permission
from acp_harness.client.results import ToolCall
from acp_harness.client.router import Handler, Router
from acp_harness.client.terminals import Terminals
from acp_harness.protocol.builders import build_permission_result
from acp_harness.wire.json_access import get_nested, get_string, get_text
from acp_harness.wire.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, NOT_FOUND, RpcError
from acp_harness.wire.transcript import Message


class Services:
    """`on_request` takes precedence over `custom_handlers`, and those over `handlers`."""

    def __init__(
        self,
        router: Router,
        permissions: Permissions,
        custom_handlers: Mapping[str, Handler],
        on_request: Handler | None,
    ) -> None:
        self.handlers: dict[str, Handler] = {"session/request_permission": self._handle_permission}
        """The built-in handlers. Each applies only if the negotiated version has its method."""
        self._router = router
        self._permissions = permissions
        self._custom_handlers = custom_handlers
        self._on_request = on_request
        self._file_lock = asyncio.Lock()

    def add_files(self, files: Files, *, write: bool) -> None:
        """Handle `fs/read_text_file` and, with `write`, `fs/write_text_file`."""
        self.handlers["fs/read_text_file"] = partial(self._run_file_operation, files.read)
        if write:
            self.handlers["fs/write_text_file"] = partial(self._run_file_operation, files.write)

    def add_terminals(self, terminals: Terminals) -> None:
        """Handle the five `terminal/*` methods."""
        self.handlers |= {
            "terminal/create": lambda params: terminals.handle_create(
                params, self._get_roots(params)
            ),
            "terminal/output": terminals.handle_output,
            "terminal/wait_for_exit": terminals.handle_wait_for_exit,
            "terminal/kill": terminals.handle_kill,
            "terminal/release": terminals.handle_release,
        }

    async def handle_request(self, message: Message) -> Any:
        """Return the result for one request. Raises `RpcError`."""
        method, params = message["method"], message.get("params")
        if method == "session/request_permission" and self._is_cancelled(params):
            return build_permission_result(None)
        if self._on_request:
            return await resolve_awaitable(self._on_request(message))
        handler = self._custom_handlers.get(method)
        if handler is None and method in self._router.connection.version.methods:
            handler = self.handlers.get(method)
        if handler is None:
            raise RpcError(METHOD_NOT_FOUND, data={"method": method})
        return await resolve_awaitable(handler(params))

    def _is_cancelled(self, params: Any) -> bool:
        """Return whether the agent sent the request before it read our `session/cancel`."""
        session_id = get_text(params, "sessionId")
        if receiver := self._router.receivers.get(session_id):
            return receiver.is_cancelling() and not receiver.state.is_background_request(params)
        return session_id in self._router.removed_ids

    async def _handle_permission(self, params: Any) -> Message:
        if not isinstance(get_nested(params, "options"), list):
            raise RpcError(INVALID_PARAMS, data={"path": "options", "expected": "an array"})
        if receiver := self._router.receivers.get(get_text(params, "sessionId")):
            return await receiver.handle_permission_request(params)
        request = PermissionRequest(params)  # The session was created with `Client.request`.
        version = self._router.connection.version
        request.tool_call = ToolCall(version.get_permission_tool_call(params))
        return await decide_permission(self._permissions, request)

    async def _run_file_operation(
        self, operation: Callable[[Any, tuple[Path, ...]], Any], params: Any
    ) -> Any:
        roots = self._get_roots(params)
        async with self._file_lock:  # Applies writes in request order.
            return await asyncio.to_thread(operation, params, roots)

    def _get_roots(self, params: Any) -> tuple[Path, ...]:
        if (session_id := get_string(params, "sessionId")) is None:
            raise RpcError(INVALID_PARAMS, data={"path": "sessionId", "expected": "a string"})
        if session_id not in self._router.receivers:
            raise RpcError(NOT_FOUND, data={"sessionId": session_id})
        return self._router.receivers[session_id].roots
