"""`CursorAcpClient`: one session with Cursor's agent, with the API of pycursor-acp."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, Self

from acp_harness.client.cursor.errors import CursorAcpTurnError, translate_errors
from acp_harness.client.cursor.transport import (
    CURSOR_CLI_ACP_ARGV,
    CURSOR_CLI_ACP_EXECUTABLE,
    CursorCliAcpStdioJsonRpc,
    ServerRequestHandler,
    select_timeout,
)
from acp_harness.client.permissions import Permissions
from acp_harness.client.request_params import ensure_list
from acp_harness.client.results import PromptResult
from acp_harness.client.session import Session
from acp_harness.printable import escape_text
from acp_harness.rules import Finding
from acp_harness.transport.process_group import StrPath
from acp_harness.wire.transcript import Transcript


class CursorAcpClient:
    """Runs `agent acp` with an explicit key. Its prompts share one session."""

    def __init__(
        self,
        api_key: str,
        cwd: StrPath,
        *,
        cli_executable: StrPath | None = None,
        acp_argv: Sequence[str] = CURSOR_CLI_ACP_ARGV,
        client_name: str = "pycursor-acp",
        client_version: str | None = None,
        environ_base: Mapping[str, str] | None = None,
        prepend_local_bin_for_agent: bool = True,
        stderr: int | None = None,
        on_server_request: ServerRequestHandler | None = None,
        on_notification: ServerRequestHandler | None = None,
        mcp_servers: Sequence[Mapping[str, Any]] | None = None,
        handshake_timeout: float | None = None,
        request_timeout: float | None = None,
        session_new_timeout: float | None = None,
        permissions: Permissions = "reject",
        transcript: bool = False,
    ) -> None:
        self._transport = CursorCliAcpStdioJsonRpc(
            api_key=api_key,
            cwd=cwd,
            executable=cli_executable or CURSOR_CLI_ACP_EXECUTABLE,
            acp_argv=acp_argv,
            client_name=client_name,
            client_version=client_version,
            environ_base=environ_base,
            prepend_local_bin_for_agent=prepend_local_bin_for_agent,
            stderr=stderr,
            on_server_request=on_server_request,
            on_notification=on_notification,
            permissions=permissions,
            transcript=transcript,
        )
        self.session: Session | None = None
        """The session while the client runs: for streaming, cancelling, modes and models."""
        self._mcp_servers = ensure_list(mcp_servers or ())
        self._handshake_timeout = handshake_timeout
        self._request_timeout = request_timeout
        self._session_timeout = select_timeout(session_new_timeout, request_timeout)
        self._start_lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.shutdown()

    @property
    def findings(self) -> list[Finding]:
        """The rule violations on the connection to the latest process."""
        return self._transport.client.findings if self._transport.client else []

    @property
    def transcript(self) -> Transcript:
        """The traffic with the latest process, if `transcript=True` was given."""
        return self._transport.client.transcript if self._transport.client else []

    async def start(self) -> None:
        """Start the agent and create the session, unless the agent is running."""
        if self.session and not self._transport.require_client().alive:
            # Only here: a restart in prompt would silently lose the conversation.
            self.session = None
        await self._ensure_session()

    async def shutdown(self) -> None:
        """End the agent's process group. A later `prompt` starts a new agent."""
        self.session = None
        await self._transport.aclose()

    async def prompt(self, text: str, *, timeout: float | None = None) -> PromptResult:
        """Run one turn. Raises `CursorAcpTurnError` if it ends with a failure notice."""
        session = await self._ensure_session()
        client = self._transport.require_client()
        timeout = self._request_timeout if timeout is None else timeout
        with translate_errors():
            result = await session.prompt(text, timeout=timeout)
        if result.failure:
            notice = client.redact_text(result.failure)
            error = CursorAcpTurnError(f"the turn failed: {escape_text(notice, limit=600)}")
            error.message, error.result = notice, result
            raise error
        return result

    async def _ensure_session(self) -> Session:
        async with self._start_lock:
            if self.session is None:
                try:
                    await self._transport.start(handshake_timeout=self._handshake_timeout)
                    with translate_errors():
                        self.session = await self._transport.require_client().new_session(
                            mcp_servers=self._mcp_servers, timeout=self._session_timeout
                        )
                except BaseException:
                    await self.shutdown()
                    raise
            return self.session
