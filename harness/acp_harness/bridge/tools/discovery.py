"""Listing OpenCode's tools through its server or its command line."""

import re
import subprocess
import time
from collections.abc import Mapping
from typing import Any

import aiohttp

from acp_harness.bridge.log import Log
from acp_harness.bridge.policy.request import PROVIDER
from acp_harness.bridge.policy.tools import Tool
from acp_harness.bridge.policy.values import find_string, is_nonblank, parse_object
from acp_harness.bridge.tools.command import run_command
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.wire.json_access import get_objects

DiscoveredTools = list[tuple[str, Tool]]
"""Pairs of OpenCode's tool id and the tool as the model sees it."""

MAX_ID_LENGTH = 59
_TIMEOUT_SECONDS = 5
_LOOPBACK_URL = re.compile(r"(http://(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?)/?")


class ToolDiscovery:
    """A cache of OpenCode's tools. The list is empty if discovery fails."""

    def __init__(
        self, settings: BridgeSettings, workspace: str, env: Mapping[str, str], log: Log
    ) -> None:
        self._settings, self._workspace, self._env, self._log = settings, workspace, env, log
        self._tools: DiscoveredTools = []
        self._expires = 0.0

    async def list_tools(self, opencode_url: str | None) -> DiscoveredTools:
        """Return the tools, refreshing the list if it has expired."""
        if time.monotonic() >= self._expires:
            source = self._settings.tool_executor
            tools = (
                [] if source == "cli" else _parse_tools(await self._list_with_server(opencode_url))
            )
            if not tools and source != "sdk":
                tools = _parse_tools(await self._list_with_command())
            self._tools = tools
            self._expires = time.monotonic() + self._settings.tool_cache_ttl_ms / 1000
        return self._tools

    async def _list_with_server(self, url: str | None) -> Any:
        if not (loopback := _LOOPBACK_URL.fullmatch(url or "")):
            return None
        query = {"provider": PROVIDER, "model": "auto", "directory": self._workspace}
        try:
            async with aiohttp.request(
                "GET",
                f"{loopback[1]}/experimental/tool",
                params=query,
                allow_redirects=False,
                raise_for_status=True,
                timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS),
            ) as response:
                return await response.json()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self._log.write("debug", "tools", "OpenCode's server lists no tools", cause=str(error))
            return None

    async def _list_with_command(self) -> Any:
        output, exit_error = await run_command(
            ["opencode", "tool", "list", "--json"],
            cwd=self._workspace,
            env=self._env,
            timeout_seconds=_TIMEOUT_SECONDS,
            max_output_bytes=8 * 1024 * 1024,
            stderr=subprocess.DEVNULL,
        )
        data = (parse_object(output) or {}).get("data")
        if exit_error or not isinstance(data, dict):
            self._log.write("debug", "tools", "OpenCode's command lists no tools", cause=exit_error)
            return None
        return data.get("tools")


def _parse_tools(entries: Any) -> DiscoveredTools:
    tools = []
    for entry in get_objects(entries):
        if is_nonblank(tool_id := entry.get("id")) and not tool_id.startswith("-"):
            name = "oc_" + re.sub("[^A-Za-z0-9_-]", "_", tool_id)[:MAX_ID_LENGTH]
            schema = entry["parameters"] if isinstance(entry.get("parameters"), dict) else None
            tools.append((tool_id, Tool(name, find_string(entry, "description") or "", schema)))
    return tools
