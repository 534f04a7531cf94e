"""Executing a call in `proxy-exec` mode.

Every tool runs in a subprocess, the file tools too, so that a timeout can interrupt a search.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from acp_harness.bridge.policy.fragments import get_fragment
from acp_harness.bridge.policy.tool_calls import RunLocally
from acp_harness.bridge.policy.tools import Tool
from acp_harness.bridge.policy.validation import validate_arguments
from acp_harness.bridge.policy.values import Json, serialize_json
from acp_harness.bridge.tools.command import run_command
from acp_harness.bridge.tools.definitions import LOCAL_TOOLS
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.wire.framing import encode

MAX_RESULT_LENGTH = 8000

_FILE_TOOLS = [sys.executable, "-P", "-m", "acp_harness.bridge.tools.files"]


class ToolResult(NamedTuple):
    """The result text of a call, which is an error message unless `ok`."""

    text: str
    ok: bool


class ToolExecutor:
    """The tools of one request, run in `workspace`."""

    def __init__(self, settings: BridgeSettings, workspace: str, env: Mapping[str, str]) -> None:
        self.tools = dict(LOCAL_TOOLS)
        self._opencode_ids: dict[str, str] = {}
        self._settings, self._workspace, self._env = settings, workspace, env

    def add_tools(self, discovered: Iterable[tuple[str, Tool]]) -> None:
        """Add OpenCode's tools, skipping those whose name is already in use."""
        for opencode_id, tool in discovered:
            if tool.name not in self.tools:
                self.tools[tool.name] = tool
                self._opencode_ids[tool.name] = opencode_id

    async def run_call(self, verdict: RunLocally) -> ToolResult:
        """Validate and execute a repaired call."""
        name, arguments = verdict.call.name, verdict.call.arguments
        if name == "oc_edit" and (fragment := get_fragment(verdict.raw_arguments, arguments)):
            return await self._run_file_tool("apply_fragment", fragment._asdict())
        if errors := validate_arguments(self.tools[name], arguments):
            return ToolResult(f"Error: invalid arguments: {errors}", ok=False)
        if name in self._opencode_ids:
            tool = self._opencode_ids[name]
            return await self._run_process(
                ["opencode", "tool", "run", tool, "--json", serialize_json(arguments)]
            )
        if name == "oc_bash":
            return await self._run_process(
                ["bash", "-c", arguments["command"]], arguments.get("cwd", "")
            )
        declared = {key: arguments[key] for key in arguments.keys() & self.tools[name].declared}
        return await self._run_file_tool(name.removeprefix("oc_"), declared)

    async def _run_file_tool(self, tool: str, arguments: Json) -> ToolResult:
        is_guarded = self._settings.write_overwrite_guard
        job = {"tool": tool, "arguments": arguments, "is_guarded": is_guarded}
        return await self._run_process(_FILE_TOOLS, stdin=encode(job))

    async def _run_process(
        self, command: list[str], directory: str = "", stdin: bytes = b""
    ) -> ToolResult:
        output, exit_error = await run_command(
            command,
            cwd=os.path.join(self._workspace, directory),
            env=self._env,
            timeout_seconds=self._settings.tool_timeout_ms / 1000 or None,
            max_output_bytes=4 * MAX_RESULT_LENGTH,
            stdin=stdin,
        )
        # A file tool prints its own error message; a command's exit status is prepended.
        if exit_error and not (command is _FILE_TOOLS and output):
            output = f"Error: {exit_error}\n{output}".rstrip()
        return ToolResult(output[:MAX_RESULT_LENGTH], ok=exit_error is None)
