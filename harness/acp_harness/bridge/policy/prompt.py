"""Serializing a chat request into the single prompt text that Cursor accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from acp_harness.bridge.policy.request import (
    get_calls,
    get_parts,
    get_role,
    get_tool_call_id,
    is_image_part,
)
from acp_harness.bridge.policy.tools import Call, McpTool, Tools
from acp_harness.bridge.policy.values import Json, find_string, serialize_json
from acp_harness.wire.json_access import get_string

_ENVELOPES = (
    "SYSTEM: To call one of the tools below, end your reply with this JSON object on a line of its "
    'own: {"name":"TOOL","arguments":{...}}. Your built-in shell, edit, write and MCP tools are '
    "denied, and so are those of your subagents. Always use the JSON object to change a file or to "
    "start a subagent. An edit needs the exact old text and the new text, and a write needs the "
    "complete file."
)
_TEXT_ONLY = "SYSTEM: No tools are available. Answer with text only."
_TOOLS = (
    "SYSTEM: You have the tools below. To change a file, prefer `edit`, or `write` for a whole "
    "file only, to the shell."
)
_MCP = "SYSTEM: Run each MCP tool below in the shell, as: mcptool call SERVER TOOL 'JSON'"
_CONTINUE = "The calls above have been run. Go on from their results."


@dataclass(frozen=True)
class ToolListing:
    """The tools and tool instructions that the prompt contains."""

    tools: Tools = field(default_factory=dict)
    mcp_tools: Sequence[McpTool] = ()
    uses_envelopes: bool = False
    is_text_only: bool = False


def build_full_prompt(messages: list[Json], listing: ToolListing) -> str:
    """Return the prompt for an agent that has not seen the conversation."""
    return _join_blocks([*_format_tool_lists(listing), *_format_messages(messages)], listing)


def build_follow_up_prompt(reply: Json, new_messages: list[Json], listing: ToolListing) -> str:
    """Return the prompt for an agent that has seen the conversation up to its own `reply`."""
    if any(get_role(message) == "tool" for message in new_messages):
        # The agent was stopped while it made these calls, so its chat may lack them.
        new_messages = [reply | {"content": None}, *new_messages]
    return _join_blocks(list(_format_messages(new_messages)), listing)


def build_retry_messages(reply: Json, call: Call, notice: str) -> list[Json]:
    """Return the messages that show the model its rejected `call`, with `notice` as the result."""
    tool_call = {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
    result = {"role": "tool", "tool_call_id": call.id, "content": notice}
    return [reply | {"tool_calls": [tool_call]}, result]


def format_tool_result(name: str | None, call_id: str, text: str) -> str:
    """Return a call's result in the format that the model reads."""
    return f"TOOL_RESULT ({f'name: {name}, ' if name else ''}call_id: {call_id}): {text}"


def _join_blocks(blocks: list[str], listing: ToolListing) -> str:
    instructions = [_ENVELOPES] * listing.uses_envelopes + [_TEXT_ONLY] * listing.is_text_only
    return "\n\n".join([*instructions, *blocks])


def _format_tool_lists(listing: ToolListing) -> Iterator[str]:
    if listing.tools:
        tools = (
            _format_tool(tool.name, tool.description, tool.schema)
            for tool in listing.tools.values()
        )
        yield "\n".join([_TOOLS, *tools])
    if listing.mcp_tools:
        yield "\n".join([_MCP, *map(_format_mcp_tool, listing.mcp_tools)])


def _format_mcp_tool(tool: McpTool) -> str:
    heading = f"{tool.full_name} (server {tool.server}, tool {tool.name})"
    return _format_tool(heading, tool.description, tool.schema)


def _format_tool(heading: str, description: str, schema: Json | None) -> str:
    return f"- {heading}: {description}\n  Parameters: {serialize_json(schema or {})}"


def _format_messages(messages: list[Json]) -> Iterator[str]:
    names: dict[str, str] = {}
    for message in messages:
        lines = list(map(_format_part, get_parts(message)))
        if get_role(message) == "tool":
            name = find_string(message, "name") or names.get(get_tool_call_id(message))
            yield format_tool_result(name, get_tool_call_id(message), "\n".join(lines))
            continue
        lines = lines if any(lines) else []
        for call in get_calls(message):
            names[call.id] = call.name
            lines.append(f"tool_call(id: {call.id}, name: {call.name}, args: {call.arguments})")
        yield f"{get_role(message).upper()}: " + "\n".join(lines)
    if any(get_role(message) == "tool" for message in messages):
        yield _CONTINUE


def _format_part(part: Any) -> str:
    if isinstance(part, str):
        return part
    if is_image_part(part):
        return "[The next of the attached images belongs here.]"
    kind = get_string(part, "type") or "unknown"
    return f"[A part of type {kind} was left out: only text and images reach this model.]"
