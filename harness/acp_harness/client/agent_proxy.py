"""Validated method calls to the agent, with a login on demand."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from acp_harness.client.connection import Connection, ResultConverter
from acp_harness.client.errors import (
    AgentError,
    AgentTimeoutError,
    AuthRequiredError,
    UnsupportedError,
)
from acp_harness.client.results import InitializeResult
from acp_harness.protocol import VERSIONS, ProtocolVersion
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import NOT_FOUND
from acp_harness.wire.transcript import Message


class AgentProxy:
    """Calls the methods that the agent advertised. The client and its sessions share one.

    `authenticate` performs the login on demand. None disables it.
    """

    def __init__(
        self,
        connection: Connection,
        timeout: float | None,
        authenticate: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self.connection = connection
        self.timeout = timeout
        self.initialize_result = InitializeResult()
        self._authenticate = authenticate
        self._login_lock = asyncio.Lock()
        self._login_count = 0

    @property
    def version(self) -> ProtocolVersion:
        """The negotiated protocol version."""
        return self.connection.version

    def supports_feature(self, name: str) -> bool:
        """Return whether the agent accepts the method or feature `name`."""
        return self.version.supports_feature(self.initialize_result.capabilities, name)

    def supports_method(self, method: str) -> bool:
        """Like `supports_feature`, but true for a method that no protocol version defines."""
        version = self.version
        if method in (version.login_method, version.logout_method):
            is_gated = method in version.capability_paths
            return (
                self.supports_feature(method)
                if is_gated
                else bool(self.initialize_result.auth_methods)
            )
        is_standard = any(method in other.methods for other in VERSIONS.values())
        return self.supports_feature(method) or not is_standard

    def require_support(self, name: str, description: str) -> None:
        """Raise `UnsupportedError` about `description` unless the agent supports `name`."""
        if self.supports_feature(name):
            return
        if path := self.version.capability_paths.get(name):
            raise UnsupportedError(
                f"{description} needs the capability {path}, which the agent lacks"
            )
        raise UnsupportedError(f"ACP version {self.version.number} does not support {description}")

    def validate_request(self, method: str, params: Any) -> None:
        """Raise `UnsupportedError` for an unadvertised method, `ValueError` for invalid params."""
        self.require_support(method, method)
        type_name = self.version.methods[method].params
        for path, expected, _ in self.version.unstable_schema.find_violations(type_name, params):
            raise ValueError(f"cannot send {method}: {path} must be {expected}")

    async def call_method(
        self,
        method: str,
        params: Message,
        convert_result: ResultConverter | None = None,
        *,
        login: bool = True,
        **options: Any,
    ) -> Any:
        """Validate and send a request. `options` are those of `Connection.send_request`."""
        self.connection.require_open()
        self.validate_request(method, params)
        options = {"timeout": self.timeout, "convert_result": convert_result} | options
        send_request = partial(self.connection.send_request, method, params, **options)
        return await (self.call_with_login(send_request) if login else send_request())

    async def call_with_login(self, send_request: Callable[[], Awaitable[Any]]) -> Any:
        """Return the result of `send_request`. After error -32000, log in and retry once.

        The login is never sent in advance, because it may open a browser and block.
        """
        login_count = self._login_count
        try:
            return await send_request()
        except AuthRequiredError as auth_error:
            if not self._authenticate:
                raise
            try:
                async with self._login_lock:
                    if self._login_count == login_count:  # Otherwise a concurrent call logged in.
                        await self._authenticate()
                        self._login_count += 1
            except (AgentError, AgentTimeoutError, UnsupportedError) as login_error:
                auth_error.login_error = str(login_error)
                raise auth_error from login_error
        return await send_request()

    async def log_in(self, method_id: str | None) -> None:
        """Log in with `method_id`, or with the first method that needs no terminal."""
        methods = self.initialize_result.auth_methods
        usable = [method.id for method in methods if method.get("type") != "terminal"]
        if not usable or (method_id and method_id not in usable):
            name = f" {method_id!r}" if method_id else ""
            raise UnsupportedError(f"the agent offers no login method{name}; it offers {usable}")
        params = {"methodId": method_id or usable[0]}
        await self.connection.send_request(self.version.login_method, params, self.timeout)

    async def set_session_title(self, session_id: str, title: str) -> str:
        """Send `session/set_title`, and return the title that the agent stored."""
        params = {"sessionId": session_id, "title": title}
        return get_text(await self.call_method("session/set_title", params), "title") or title

    async def end_session(self, method: str, session_id: str) -> None:
        """Send `session/close` or `session/delete`. An unknown session is not an error."""
        try:
            await self.call_method(method, {"sessionId": session_id})
        except AgentError as error:
            if error.code != NOT_FOUND:
                raise
