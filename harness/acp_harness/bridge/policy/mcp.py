"""The MCP servers in OpenCode's configuration, and the names of their tools."""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from acp_harness.bridge.policy.tools import McpTool
from acp_harness.bridge.policy.values import Json, find_string, get_json_type, normalize_name
from acp_harness.wire.json_access import get_object

DEFAULT_TIMEOUT_MS = 30_000

_UNSAFE = re.compile("[^A-Za-z0-9]")
_SHELL_WORD = r"""('[^']*'|"[^"]*"|[^\s;&|)'"]+)"""
_MCPTOOL_CALL = re.compile(rf"\bmcptool\s+call\s+{_SHELL_WORD}\s+{_SHELL_WORD}")


class McpServer(NamedTuple):
    """A local server (`command`) or a remote one (`url`)."""

    name: str
    command: list[str]
    url: str
    cwd: str | None
    environment: dict[str, str]
    headers: dict[str, str]
    timeout_seconds: float
    """The timeout that applies separately to connecting, listing and calling."""


def parse_mcp_servers(config: Json) -> dict[str, McpServer]:
    """Return the enabled, well-formed servers of `config`, by name."""
    entries = get_object(config, "mcp") | get_object(config, "mcp", "servers")  # OpenCode 2
    servers = (_parse_server(name, get_object(entries, name)) for name in entries)
    return {server.name: server for server in servers if server}


def build_full_name(server: str, tool: str) -> str:
    """Return the name under which Cursor calls `tool` of `server`."""
    return f"mcp__{_UNSAFE.sub('_', server)}__{_UNSAFE.sub('_', tool)}"


def parse_tool_listing(entries: Iterable[Json]) -> list[McpTool]:
    """Parse the output of `mcptool tools --json`. The first of duplicate full names wins."""
    tools: dict[str, McpTool] = {}
    for entry in entries:
        name = build_full_name(entry["server"], entry["name"])
        tool = McpTool(
            entry["server"], entry["name"], name, entry["description"], entry["parameters"]
        )
        tools.setdefault(name, tool)
    return list(tools.values())


def has_unoffered_mcptool_call(command: str, offered: Collection[str]) -> bool:
    """Return whether the shell `command` names an MCP tool that is not in `offered`."""
    allowed = set(map(normalize_name, offered))
    calls = _MCPTOOL_CALL.findall(command)
    return any(normalize_name(server + tool) not in allowed for server, tool in calls)


def _parse_server(name: str, entry: Json) -> McpServer | None:
    argv = entry.get("command") if entry.get("type") == "local" else None
    command = argv if isinstance(argv, list) and all(isinstance(item, str) for item in argv) else []
    url = find_string(entry, "url") if entry.get("type") == "remote" else None
    if entry.get("enabled") is False or entry.get("disabled") is True or not (command or url):
        return None
    raw_timeout: Any = get_object(entry, "timeout").get("execution", entry.get("timeout", 0))
    timeout = (
        raw_timeout
        if get_json_type(raw_timeout) == "number" and 0 < raw_timeout < 2**53
        else DEFAULT_TIMEOUT_MS
    )
    environment, headers = (
        {key: text for key, text in get_object(entry, part).items() if isinstance(text, str)}
        for part in ("environment", "headers")
    )
    cwd = find_string(entry, "cwd")
    return McpServer(name, command, url or "", cwd, environment, headers, timeout / 1000)
