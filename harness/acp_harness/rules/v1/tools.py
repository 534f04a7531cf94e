"""The announcement and final status of tool calls in v1."""

from typing import Final

from acp_harness.protocol import Turn
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Inferred
from acp_harness.rules.common.tools import (
    TOOL_FINAL_STATUS,
    TOOL_REPORTED,
    ToolCall,
    ToolCalls,
    add_tool_call,
    apply_tool_update,
)
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Session
from acp_harness.rules.values import format_value
from acp_harness.wire.transcript import AGENT, Message

section = Section("Tool calls and permissions", versions=(1,))

TOOL_ID_UNIQUE = section.add_rule(
    "tool.id-unique",
    "Within a session, each tool call has an id of its own. Replay repeats ids.",
    ("agent", "tool"),
    Inferred("A unique identifier for this tool call within the session"),
    page="tool-calls#creating",
)
TOOL_UPDATE_KNOWN = section.add_rule(
    "tool.update-known",
    "`tool_call_update` refers to a call that `tool_call` or a permission request introduced.",
    ("agent", "tool"),
    Inferred(),
    page="tool-calls#updating",
)


_FINAL_STATUSES: Final = ("completed", "failed")


@section.on_update("tool_call")
def _check_tool_announcement(conn: Connection, session: Session, update: Message) -> None:
    if not isinstance(id := update.get("toolCallId"), str):
        return
    calls = session.check_state.get_instance(ToolCalls).calls
    tool, is_live = calls.get(id), not session.is_replaying
    if tool and tool.announced and _is_new_call(session, tool, update):
        if is_live:
            conn.report_violation(
                TOOL_ID_UNIQUE, AGENT, "a new id", f"{format_value(id)} again", tool.index
            )
        tool = None
    tool = tool or add_tool_call(conn, session, id)
    tool.announced = True
    if is_live:
        conn.mark_exercised(TOOL_REPORTED, AGENT)
    if is_live and len(calls) > 1:
        conn.mark_exercised(TOOL_ID_UNIQUE, AGENT)
    apply_tool_update(conn, session, id, tool, update)


def _is_new_call(session: Session, tool: ToolCall, update: Message) -> bool:
    """Whether `update` starts a new call. Agents announce a running call again to refine it."""
    if session.turns and tool.turn != session.turns[0].index:
        return True
    return tool.status in _FINAL_STATUSES and update.get("status") != tool.status


@section.on_update("tool_call_update")
def _check_tool_update(conn: Connection, session: Session, update: Message) -> None:
    if not isinstance(id := update.get("toolCallId"), str):
        return
    calls = session.check_state.get_instance(ToolCalls).calls
    tool = calls.get(id)
    if tool:
        conn.mark_exercised(TOOL_UPDATE_KNOWN, AGENT)
    elif (
        session.opened_index is not None and not session.root.was_restored and not calls.has_evicted
    ):
        conn.report_violation(
            TOOL_UPDATE_KNOWN, AGENT, "the id of a known tool call", format_value(id)
        )
    if tool is None:
        tool = calls[id] = ToolCall(conn.index, None)
    apply_tool_update(conn, session, id, tool, update)


@section.on_turn_end()
def _check_final_statuses(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    tools = session.check_state.get_instance(ToolCalls)
    if not tools.unfinished:
        return
    turn_tools, tools.unfinished = tools.unfinished, BoundedDict()
    is_undisturbed = not (call.overlapped or turn.cancel_requested or session.has_children)
    if turn.stop_reason != "end_turn" or not is_undisturbed:
        return
    if any(tool.reported for tool in turn_tools.values()):
        conn.mark_exercised(TOOL_FINAL_STATUS, AGENT)
    for id, tool in turn_tools.items():
        if tool.reported and tool.status not in _FINAL_STATUSES:
            got = f"{format_value(id)} still {format_value(tool.status)}"
            conn.report_violation(TOOL_FINAL_STATUS, AGENT, "completed or failed", got, tool.index)
