"""The tool-loop modes: OpenCode executes calls, the bridge does, or they are left to Cursor."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acp_harness.bridge.policy.denials import Restriction, get_restriction
from acp_harness.bridge.policy.prompt import ToolListing
from acp_harness.bridge.policy.reply import ReplyPolicy
from acp_harness.bridge.policy.request import ChatRequest
from acp_harness.bridge.policy.tool_calls import CallPolicy, ExistingFile, evaluate_local_call
from acp_harness.bridge.state import Bridge
from acp_harness.bridge.tools.executor import ToolExecutor

_MAX_COMPARED_BYTES = 64 * 1024 * 1024


class OpenCodeContext(NamedTuple):
    """The URL of OpenCode's server and its directory, where the plugin sent them."""

    url: str | None
    directory: str | None


@dataclass(frozen=True)
class Mode:
    """The tools that one request's prompt lists, and the handling of calls to them."""

    executor: ToolExecutor
    listing: ToolListing
    policy: ReplyPolicy


async def select_mode(bridge: Bridge, request: ChatRequest, opencode: OpenCodeContext) -> Mode:
    """Return the mode for `request` under the bridge's settings."""
    settings, restriction = bridge.settings, get_restriction(bridge.settings)
    executor = ToolExecutor(settings, bridge.workspace, bridge.env)
    if settings.tool_loop_mode == "off" or restriction is Restriction.TEXT_ONLY:
        listing = ToolListing(is_text_only=restriction is Restriction.TEXT_ONLY)
        return Mode(executor, listing, ReplyPolicy(restriction=restriction))
    if settings.tool_loop_mode == "proxy-exec":
        executor.add_tools(await bridge.tool_discovery.list_tools(opencode.url))
        evaluate_call = partial(evaluate_local_call, executor.tools, settings)
        listing = ToolListing(
            executor.tools, await bridge.list_mcp_tools() if request.tools else ()
        )
        policy = ReplyPolicy(evaluate_call, reports_progress=settings.emit_tool_updates)
        return Mode(executor, listing, policy)
    # OpenCode offers the MCP tools that it allows as tools of its own.
    mcp_tools = await bridge.list_mcp_tools() if request.tools and not any(opencode) else None
    read_file = partial(_read_existing_file, opencode.directory or bridge.workspace)
    warn = partial(bridge.log.write, "warn", "tools")
    call_policy = CallPolicy(request, settings, read_file, warn, mcp_tools)
    envelope_tools = request.tools if settings.bridge_json else None
    listing = ToolListing(request.tools, mcp_tools or (), uses_envelopes=bool(envelope_tools))
    policy = ReplyPolicy(call_policy.evaluate_call, envelope_tools, restriction=restriction)
    return Mode(executor, listing, policy)


def _read_existing_file(directory: str, path: str) -> ExistingFile:
    file = Path(os.path.normpath(Path(directory, path)))  # OpenCode resolves `..` lexically too.
    try:
        file.lstat()
        is_comparable = file.is_file() and file.stat().st_size <= _MAX_COMPARED_BYTES
        content = file.read_bytes().decode("utf-8-sig") if is_comparable else None
    except FileNotFoundError:
        content = ""
    except (OSError, ValueError):
        content = None
    return ExistingFile(str(file), content)
