"""Selecting the backend for a request, and owning the backends that are in use."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from acp_harness.backends.interface import Backend, Conversation
from acp_harness.backends.print_mode import PrintBackend
from acp_harness.bridge.cursor_config import CursorConfig
from acp_harness.bridge.executables import build_runner_commands, find_binary, is_agent_available
from acp_harness.bridge.policy.backend import choose_backend
from acp_harness.bridge.policy.denials import get_restriction
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.settings.cursor import API_KEY


class MissingKeyError(Exception):
    """The `sdk` backend is selected and there is no API key."""


@dataclass(frozen=True)
class Route:
    """The backend of one request. An empty `command` is the SDK; `api_key` is for `sdk` only."""

    kind: Literal["print", "acp", "sdk"]
    command: tuple[str, ...] = ()
    api_key: str | None = None
    is_runner: bool = False


class BackendRegistry:
    """The backends of one workspace. Each is imported and created on first use."""

    def __init__(self, settings: BridgeSettings, workspace: str, env: Mapping[str, str]) -> None:
        self._settings, self._workspace = settings, workspace
        self._restriction = get_restriction(settings)
        self._cursor_config = CursorConfig(settings, workspace, self._restriction)
        self._env = {**env, **self._cursor_config.env}
        self._runners = build_runner_commands(settings)
        self._backends: dict[Hashable, Backend] = {}

    def select_route(self, api_key: str | None, *, has_images: bool) -> Route:
        """Return the route for a request. Raises `MissingKeyError`."""
        settings = self._settings
        name = choose_backend(settings.backend, is_agent_available(settings), api_key)
        if name == "sdk" and not api_key:
            raise MissingKeyError(f"The sdk backend needs a Cursor key: set {API_KEY.variable}.")
        if runner := self._runners.get(name):
            return Route("acp", tuple(runner), api_key if name == "sdk" else None, is_runner=True)
        if name == "sdk":
            return Route("sdk", api_key=api_key)
        # Print mode takes only text. The binary is looked up each time: it may be installed later.
        kind: Literal["print", "acp"] = "acp" if settings.agent_pool or has_images else "print"
        return Route(kind, (find_binary(settings),))

    @asynccontextmanager
    async def open_conversation(
        self, route: Route, model: str, resume: str | None
    ) -> AsyncIterator[Conversation]:
        """Open a conversation for one turn. Raises `BackendError`."""
        options = () if route.kind == "sdk" else self._cursor_config.prepare_directory()
        if (route, options) not in self._backends:
            factories: dict[str, Callable[[Route, tuple[str, ...]], Backend]] = {
                "print": self._create_print_backend,
                "acp": self._create_acp_backend,
                "sdk": self._create_sdk_backend,
            }
            self._backends[route, options] = factories[route.kind](route, options)
        conversation = await self._backends[route, options].open_conversation(
            model=model, resume=resume
        )
        try:
            yield conversation
        finally:
            await conversation.close()

    async def close(self) -> None:
        """Terminate every agent."""
        await asyncio.gather(*(backend.close() for backend in self._backends.values()))

    def _create_print_backend(self, route: Route, options: tuple[str, ...]) -> Backend:
        command, force = [*route.command, *options], self._settings.force
        return PrintBackend(command, cwd=self._workspace, env=self._env, force=force)

    def _create_sdk_backend(self, route: Route, options: tuple[str, ...]) -> Backend:
        from acp_harness.backends.sdk import SdkBackend

        return SdkBackend(
            api_key=route.api_key or "",
            cwd=self._workspace,
            env=self._env,
            report_cost=False,
            tools=self._restriction.sdk_tools,
        )

    def _create_acp_backend(self, route: Route, options: tuple[str, ...]) -> Backend:
        from acp_harness.backends.acp import AcpBackend
        from acp_harness.backends.pool import Pool

        command = route.command if route.is_runner else (*route.command, *options, "acp")
        env = {**self._env, API_KEY.variable: route.api_key} if route.api_key else self._env
        # `login` would open a browser and block the request until someone completes it.
        if self._settings.agent_pool:
            idle = self._settings.agent_pool_idle_ms / 1000
            return Pool(command, cwd=self._workspace, env=env, idle_seconds=idle, login=False)
        return AcpBackend(command, cwd=self._workspace, env=env, login=False)
