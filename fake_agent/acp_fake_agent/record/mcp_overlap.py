"""Tracks the tool calls that run during an MCP call, so that their file changes are not lost.

A change during an MCP call is normally the server's, which makes it again in a replay.
"""

from acp_fake_agent.record import tool_paths
from acp_harness.cassette.rewrite import iterate_strings
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import Message


class McpOverlapTracker:
    """The open tool calls of one agent process, and those that overlap its open MCP calls."""

    def __init__(self) -> None:
        self.open_mcp_call_count = 0
        self._open_paths: dict[str, set[str]] = {}
        """The candidate paths of each open tool call, by `toolCallId`."""
        self._overlapping_paths: dict[str, set[str]] = {}
        self._started_mcp_call_count = 0
        self._mcp_arguments: set[str] = set()

    def track_tool_call(self, message: Message, paths: list[str], *, is_final: bool) -> None:
        """Process the agent's `message`, whose tool call, if it has one, names `paths`."""
        if call_id := get_text(tool_paths.find_tool_call(message), "toolCallId"):
            self._open_paths.setdefault(call_id, set()).update(paths)
            if self.open_mcp_call_count:
                self._overlapping_paths[call_id] = self._open_paths[call_id]
            if is_final:
                del self._open_paths[call_id]

    def clear_tool_calls(self) -> None:
        self._open_paths.clear()

    def start_mcp_call(self, params: Message) -> None:
        if not self.open_mcp_call_count:
            self._overlapping_paths = dict(self._open_paths)
            self._started_mcp_call_count, self._mcp_arguments = 0, set()
        self.open_mcp_call_count += 1
        self._started_mcp_call_count += 1
        self._mcp_arguments.update(text for _, text in iterate_strings(params))

    def finish_mcp_call(self) -> None:
        self.open_mcp_call_count -= 1

    def find_agent_paths(self) -> set[str] | None:
        """Return the paths that only other tool calls name, or None if no other call overlaps.

        The agent reports each MCP call as a tool call too, whose input is the call's arguments.
        """
        if len(self._overlapping_paths) <= self._started_mcp_call_count:
            return None
        return set().union(*self._overlapping_paths.values()) - self._mcp_arguments
