"""`Client`: the connection to an agent, and its sessions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from acp_harness.client.base import BaseClient
from acp_harness.client.errors import ProtocolError
from acp_harness.client.permissions import Permissions, validate_permissions
from acp_harness.client.request_params import build_setup_params, ensure_list
from acp_harness.client.results import SessionInfo
from acp_harness.client.session import Session
from acp_harness.client.session_receiver import Listener
from acp_harness.transport.process_group import StrPath
from acp_harness.wire.json_access import get_array, get_text
from acp_harness.wire.transcript import Message


class SessionOptions(TypedDict, total=False):
    """The options of a session. `cwd`, `permissions` and `timeout` default to the client's."""

    cwd: StrPath
    additional_directories: Sequence[StrPath]
    mcp_servers: Sequence[Mapping[str, Any]]
    system_prompt: str | Mapping[str, Any]
    permissions: Permissions
    listener: Listener
    timeout: float | None


class Client(BaseClient):
    """An asyncio client for any ACP agent.

    async with Client(["opencode", "acp"], cwd=path) as client:
        session = await client.new_session()
        result = await session.prompt("Say hello.")
    """

    async def new_session(self, **options: Unpack[SessionOptions]) -> Session:
        """Create a session. The client logs in first only if the agent requires it."""
        roots, params = self._build_setup(options)

        def register_session(result: Any) -> Session:
            if not (session_id := get_text(result, "sessionId")):
                raise ProtocolError("the agent's answer to session/new has no sessionId")
            session = self._create_session(session_id, roots, options)
            session.apply_setup_result(result)
            self._router.add_receiver(session)
            return session

        timeout = options.get("timeout", self.timeout)
        with self._router.buffer_early_updates():
            session: Session = await self._agent.call_method(
                "session/new", params, register_session, timeout=timeout
            )
        return session

    async def load_session(self, id: str, **options: Unpack[SessionOptions]) -> Session:
        """Open a stored session. Its replay goes to the listener, or else to `history`."""
        return await self._restore_session(id, options, replay=True)

    async def resume_session(self, id: str, **options: Unpack[SessionOptions]) -> Session:
        """Open a stored session without a replay."""
        return await self._restore_session(id, options, replay=False)

    async def list_sessions(self, cwd: StrPath | None = None) -> list[SessionInfo]:
        """Return the stored sessions from all pages, optionally only those in `cwd`."""
        params = {} if cwd is None else {"cwd": str(self._resolve_directory(cwd))}
        sessions: list[SessionInfo] = []
        cursors: set[str] = set()
        while True:
            page = await self._agent.call_method("session/list", params)
            sessions += SessionInfo.wrap_all(get_array(page, "sessions"))
            if not (cursor := get_text(page, "nextCursor")):
                return sessions
            if cursor in cursors:
                raise ProtocolError("the agent repeated a nextCursor of session/list")
            cursors.add(cursor)
            params = params | {"cursor": cursor}

    async def delete_session(self, id: str) -> None:
        """Delete a stored session, closing it first if it is open. An unknown `id` is ignored."""
        session = self._router.receivers.get(id)
        if isinstance(session, Session) and self.supports("session/delete"):
            await session.close()
        await self._agent.end_session("session/delete", id)

    async def set_session_title(self, id: str, title: str) -> str:
        """Rename an open or stored session, and return the title that the agent stored."""
        return await self._agent.set_session_title(id, title)

    async def _restore_session(
        self, session_id: str, options: SessionOptions, *, replay: bool
    ) -> Session:
        roots, params = self._build_setup(options)
        method, params = "session/resume", {"sessionId": session_id} | params
        if replay:
            version = self._agent.version
            method, params = version.load_method, version.build_load_params(session_id, params)
        if isinstance(previous := self._router.receivers.get(session_id), Session):
            previous.forget()
        session = self._create_session(session_id, roots, options)
        session.is_replaying = replay
        self._router.add_receiver(session)
        try:
            await self._agent.call_method(
                method,
                params,
                session.apply_setup_result,
                timeout=options.get("timeout", self.timeout),
                queue=session.callback_queue,
            )
            await session.wait_for_callbacks()
        except BaseException:
            session.forget()
            raise
        return session

    def _build_setup(self, options: SessionOptions) -> tuple[tuple[Path, ...], Message]:
        """Validate `options`, and return the session's roots and its setup params."""
        self._connection.require_open()
        for name in options.keys() - SessionOptions.__annotations__.keys():
            raise TypeError(f"a session has no option {name!r}")
        validate_permissions(options.get("permissions", self.permissions))
        additional_directories = ensure_list(options.get("additional_directories", ()))
        directories = (options.get("cwd") or ".", *additional_directories)
        roots = tuple(map(self._resolve_directory, directories))
        servers, system_prompt = options.get("mcp_servers", ()), options.get("system_prompt")
        params = build_setup_params(self._agent, roots, servers, system_prompt)
        self._recorder.redactor.learn_json(params)  # MCP server definitions contain tokens.
        return roots, params

    def _create_session(
        self, session_id: str, roots: tuple[Path, ...], options: SessionOptions
    ) -> Session:
        return Session(
            self._agent,
            self._router,
            self._terminals,
            session_id,
            roots,
            options.get("permissions", self.permissions),
            options.get("listener"),
        )

    def _resolve_directory(self, path: StrPath) -> Path:
        return Path(os.path.abspath(self.cwd / path))
