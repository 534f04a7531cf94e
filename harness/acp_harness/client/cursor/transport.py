"""pycursor-acp's transport class: raw JSON-RPC with Cursor's program, on top of `Client`."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Final, Self, TypeAlias

import acp_harness
from acp_harness.client.client import Client
from acp_harness.client.cursor import environ
from acp_harness.client.cursor.errors import CursorAcpProtocolError, translate_errors
from acp_harness.client.permissions import Permissions, validate_permissions
from acp_harness.settings.table import copy_environment
from acp_harness.transport.process_group import StrPath

CURSOR_CLI_ACP_EXECUTABLE: Final = "agent"
CURSOR_CLI_ACP_ARGV: Final = ("acp",)
DEFAULT_TIMEOUT: Final = 60.0

ServerRequestHandler: TypeAlias = Callable[[dict[str, Any]], Awaitable[Any]]


class CursorCliAcpStdioJsonRpc:
    """Runs `agent acp` with an explicit key. `permissions` and `transcript` are `Client`'s."""

    def __init__(
        self,
        *,
        api_key: str,
        cwd: StrPath,
        executable: StrPath = CURSOR_CLI_ACP_EXECUTABLE,
        acp_argv: Sequence[str] = CURSOR_CLI_ACP_ARGV,
        client_name: str = "pycursor-acp",
        client_version: str | None = None,
        environ_base: Mapping[str, str] | None = None,
        prepend_local_bin_for_agent: bool = True,
        stderr: int | None = None,
        on_server_request: ServerRequestHandler | None = None,
        on_notification: ServerRequestHandler | None = None,
        permissions: Permissions = "reject",
        transcript: bool = False,
    ) -> None:
        key, directory = environ.validate_explicit_api_key(api_key), os.path.realpath(cwd)
        validate_permissions(permissions)

        def create_client() -> Client:  # A closure keeps the key out of vars(self).
            env = environ.build_cursor_acp_subprocess_environ(
                api_key=key,
                source=environ_base,
                prepend_local_bin_for_agent=prepend_local_bin_for_agent,
            )
            return Client(
                [_find_executable(os.fspath(executable), env), *acp_argv],
                cwd=directory,
                env=env,
                permissions=permissions,
                grace=(0.2, 5.0),
                transcript=transcript,
                secrets=[key],
                info={"name": client_name, "version": client_version or acp_harness.__version__},
                capabilities={"session": None},
                on_request=on_server_request,
                on_notification=on_notification,
                # Discarded stderr is still read, for the message of AgentDiedError.
                stderr=subprocess.PIPE
                if stderr is None or stderr == subprocess.DEVNULL
                else stderr,
            )

        self.client: Client | None = None
        """The client of the latest process."""
        self._create_client = create_client
        self._start_lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.aclose()

    async def start(
        self, *, handshake_timeout: float | None = None, auto_initialize: bool = True
    ) -> None:
        """Start the agent unless it is running. It logs in when a session request requires it."""
        async with self._start_lock:
            if self.client and self.client.alive:
                return
            await self.aclose()
            self.client = self._create_client()
            self.client.timeout = select_timeout(handshake_timeout)
            with translate_errors():
                await self.client.start(initialize=auto_initialize)

    async def handshake(
        self, *, timeout: float | None = None, initialize_params: Mapping[str, Any] | None = None
    ) -> None:
        """Send `initialize`, and then `authenticate` unconditionally."""
        client, timeout = self.require_client(), select_timeout(timeout)
        client.timeout = timeout
        with translate_errors():
            await client.initialize(initialize_params)
            await client.request("authenticate", {"methodId": "cursor_login"}, timeout=timeout)

    async def request(
        self, method: str, params: Any = None, *, timeout: float | None = None
    ) -> Any:
        """Send a request and return its result."""
        with translate_errors():
            return await self.require_client().request(method, params, timeout=timeout)

    async def notify(self, method: str, params: Any = None) -> None:
        """Send a notification."""
        with translate_errors():
            self.require_client().notify(method, params)

    async def aclose(self) -> None:
        """End the agent's process group. Idempotent."""
        if self.client:
            await self.client.close()

    def require_client(self) -> Client:
        """Return `client`. Raises `CursorAcpProtocolError` before the first start."""
        if not self.client:
            raise CursorAcpProtocolError("the transport is not running")
        return self.client


def select_timeout(*timeouts: float | None) -> float:
    """Return the first of `timeouts` that is not None, or `DEFAULT_TIMEOUT`."""
    return next((timeout for timeout in timeouts if timeout is not None), DEFAULT_TIMEOUT)


def _find_executable(executable: str, env: Mapping[str, str]) -> str:
    """Search the PATH of `env`, and then ours, because `environ_base` may have none."""
    paths = (env.get("PATH", ""), copy_environment().get("PATH", ""))
    return next(filter(None, (shutil.which(executable, path=path) for path in paths)), executable)
