"""The state that a server keeps between requests."""

import asyncio
import math
import time
from collections.abc import Awaitable, Sequence
from typing import TypeVar

from acp_harness.backends.cleanup_tasks import CleanupTasks
from acp_harness.bridge.backend_registry import BackendRegistry
from acp_harness.bridge.discovery import ServerDiscovery
from acp_harness.bridge.log import Log
from acp_harness.bridge.policy.backend import select_api_key
from acp_harness.bridge.policy.models import FALLBACK_MODELS
from acp_harness.bridge.policy.resume import ChatStore
from acp_harness.bridge.policy.tools import McpTool
from acp_harness.bridge.tools.discovery import ToolDiscovery
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.settings.cursor import CursorSettings

T = TypeVar("T")

MODELS_TTL_SECONDS = 300
MCP_WAIT_SECONDS = 5


class Bridge:
    """One server's workspace, backends and caches. Create it in a running event loop."""

    def __init__(self, settings: BridgeSettings, workspace: str, token: str, log: Log) -> None:
        self.settings = settings
        self.workspace = workspace
        self.token = token
        self.log = log
        self.env = {name: text for name, text in settings.environ.items() if text.strip() != token}
        """The environment of every child."""
        self.backends = BackendRegistry(settings, workspace, self.env)
        self.tool_discovery = ToolDiscovery(settings, workspace, self.env, log)
        self.chats = ChatStore()
        self.turns = CleanupTasks()
        self.sources = ServerDiscovery(settings, workspace, self.env, log)
        self._env_key = CursorSettings(self.env).api_key
        self._models: Sequence[str] = ()
        self._models_listed_at = -math.inf
        self._models_lock = asyncio.Lock()
        log.redactor.add_secret(token)
        self._refresh = asyncio.create_task(self._refresh_models())
        self._mcp = asyncio.create_task(self._find_mcp_tools())

    def select_api_key(self, request_key: str | None = None) -> str | None:
        """Return the first Cursor API key: the environment's, the stored one, `request_key`."""
        candidates = [
            select_api_key(candidate)
            for candidate in (self._env_key, self.sources.stored_key, request_key)
        ]
        keys = [key for key in candidates if key and key != self.token]
        for key in keys:
            self.log.redactor.add_secret(key)
        return keys[0] if keys else None

    async def list_model_ids(self, key: str | None) -> Sequence[str]:
        """Return Cursor's model ids. A failure returns `FALLBACK_MODELS` and is not cached."""
        async with self._models_lock:
            if time.monotonic() - self._models_listed_at > MODELS_TTL_SECONDS:
                if not (
                    model_ids := await self._log_failure("models", self.sources.list_model_ids(key))
                ):
                    return list(FALLBACK_MODELS)
                self._models, self._models_listed_at = model_ids, time.monotonic()
        return self._models

    async def list_mcp_tools(self) -> Sequence[McpTool]:
        """Return the MCP tools, or none if discovery takes longer than `MCP_WAIT_SECONDS`."""
        if not self._mcp.done():
            await asyncio.wait([self._mcp], timeout=MCP_WAIT_SECONDS)
        return self._mcp.result() if self._mcp.done() else ()

    async def close(self) -> None:
        """Terminate every child process and wait for it to exit."""
        self._refresh.cancel()
        self._mcp.cancel()
        await asyncio.wait([self._refresh, self._mcp])
        await self.turns.wait_for_tasks()
        await self.backends.close()

    async def _refresh_models(self) -> None:
        if self.settings.model_auto_refresh != "disabled":
            await self._log_failure("models", self.sources.refresh_models(self.select_api_key()))

    async def _find_mcp_tools(self) -> Sequence[McpTool]:
        settings = self.settings
        if settings.mcp_bridge and settings.enable_opencode_tools:
            return await self._log_failure("mcp", self.sources.list_mcp_tools()) or ()
        return ()

    async def _log_failure(self, component: str, discovery: Awaitable[T]) -> T | None:
        """Return the result of `discovery`, or log its failure and return None."""
        try:
            return await discovery
        except Exception as error:
            self.log.write("warn", component, "Discovery failed", cause=str(error))
            return None
