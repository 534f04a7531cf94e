"""Builds request params from the user's arguments, within the agent's capabilities."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from acp_harness.client.agent_proxy import AgentProxy
from acp_harness.protocol.builders import build_text_block
from acp_harness.wire.transcript import Message

Prompt: TypeAlias = str | Path | Mapping[str, Any] | Sequence[str | Path | Mapping[str, Any]]
"""Text, a path (sent as a resource link), a content block, or a list of those."""


def build_content_blocks(agent: AgentProxy, prompt: Prompt) -> list[Message]:
    """Return `prompt` as content blocks. Raises `UnsupportedError` for an unadvertised type."""
    blocks = [_build_content_block(part) for part in ensure_list(prompt)]
    for block in blocks:
        feature = f"prompt.{block.get('type')}"
        if agent.version.capability_paths.get(feature):
            agent.require_support(feature, f"a block of type {block['type']}")
    return blocks


def build_setup_params(
    agent: AgentProxy,
    roots: Sequence[Path],
    mcp_servers: Sequence[Mapping[str, Any]],
    system_prompt: str | Mapping[str, Any] | None,
) -> Message:
    """Return the params that `session/new`, `session/load` and `session/resume` share."""
    servers = [_build_mcp_server(agent, server) for server in ensure_list(mcp_servers)]
    params: Message = {"cwd": str(roots[0]), "mcpServers": servers}
    if roots[1:]:
        agent.require_support("session.additionalDirectories", "a second root")
        params["additionalDirectories"] = list(map(str, roots[1:]))
    if system_prompt is not None:
        if isinstance(system_prompt, str):
            system_prompt = {"mode": "append", "content": [build_text_block(system_prompt)]}
        suffix = ".override" if system_prompt.get("mode") == "override" else ""
        agent.require_support(f"session.systemPrompt{suffix}", "this system prompt")
        params["systemPrompt"] = dict(system_prompt)
    return params


def merge_objects(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Message:
    """Return the recursive merge of `overrides` into `base`. A value of None removes its key."""
    merged = dict(base)
    for key, value in overrides.items():
        are_objects = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge_objects(base[key], value) if are_objects else value
    return {key: value for key, value in merged.items() if value is not None}


def ensure_list(value: Any) -> list[Any]:
    """Return `value` as a list. A string, path or mapping is one element, not an iterable.

    Otherwise the directory `"/src"` would be split into characters and make `/` a root.
    """
    return [value] if isinstance(value, str | os.PathLike | Mapping) else list(value)


def _build_content_block(part: str | Path | Mapping[str, Any]) -> Message:
    if isinstance(part, Path):
        return {"type": "resource_link", "name": part.name, "uri": part.absolute().as_uri()}
    return build_text_block(part) if isinstance(part, str) else dict(part)


def _build_mcp_server(agent: AgentProxy, shorthand: Mapping[str, Any]) -> Message:
    """Expand `shorthand`: add omitted arrays, convert mappings to pairs, resolve the command."""
    transport = shorthand.get("type", "stdio")
    agent.require_support(f"mcp.{transport}", f"an MCP server of type {transport}")
    if transport == "stdio":
        server = agent.version.build_stdio_mcp_server(dict(shorthand))
        if command := server.get("command"):
            if not os.path.isabs(command) and not (command := shutil.which(command)):
                raise ValueError(f"no such program for an MCP server: {server['command']}")
            server["command"] = os.path.abspath(command)
    else:
        server = {**shorthand, "headers": shorthand.get("headers", [])}
    for key in ("env", "headers"):
        if isinstance(pairs := server.get(key), Mapping):
            server[key] = [{"name": name, "value": value} for name, value in pairs.items()]
    return server
