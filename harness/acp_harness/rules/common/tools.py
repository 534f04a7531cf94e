"""Reporting tool calls, and asking for permission to run them."""

from typing import NamedTuple

from acp_harness.rules.assertions import describe_response
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    PERMISSION_METHOD,
    RESTORE_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.rules.values import find_duplicate, format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_string,
    get_text,
)
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Tool calls and permissions")

TOOL_REPORTED = section.add_rule(
    "tool.reported",
    "The agent announces each of the model's tool calls with `tool_call`.",
    ("agent", "tool"),
    Spec(
        "When the language model requests a tool invocation, the Agent SHOULD report it to the "
        "Client"
    ),
    Spec(
        "When the language model requests a tool invocation, the Agent SHOULD report it to the "
        "Client with a `tool_call_update`:",
        page="tool-calls#reporting",
        summary="The agent reports each of the model's tool calls, with a title in the first "
        "update.",
        versions=(2,),
    ),
    Spec(
        "Agents SHOULD include the title the first time they report a `toolCallId`.",
        page="tool-calls#reporting",
        name="title",
        versions=(2,),
    ),
    page="tool-calls#creating",
)


TOOL_IN_PROGRESS = section.add_rule(
    "tool.in-progress",
    "Once permitted, a tool runs and is reported as `in_progress`.",
    ("agent", "tool"),
    Spec(
        "Once permission is granted (if required), the Agent SHOULD invoke the tool and report a "
        "status update marking the tool as `in_progress`"
    ),
    page="prompt-turn#5-tool-invocation-and-status-reporting",
)


TOOL_FINAL_STATUS = section.add_rule(
    "tool.final-status",
    "A turn that ends with `end_turn` leaves each of its tool calls `completed` or `failed`; v1 "
    "has no status `cancelled`.",
    ("agent", "tool"),
    Inferred(
        "When the tool completes, the Agent sends another update with the final status and any "
        "content"
    ),
    Spec(
        "When foreground work ends, whether it finished, was cancelled, or failed, the Agent "
        "SHOULD give each of that work's unfinished tool calls a final status.",
        page="tool-calls#status",
        summary="When foreground work ends, each of its tool calls has a final status or is "
        "listed as background work.",
        versions=(2,),
    ),
    page="prompt-turn#5-tool-invocation-and-status-reporting",
)


PERMISSION_OPTION_IDS = section.add_rule(
    "permission.option-ids",
    "No two options of a permission request have the same id.",
    ("agent", "tool"),
    Inferred("Unique identifier for this option"),
    Spec("MUST be unique within the request.", page="tool-calls#permission-options", versions=(2,)),
    page="tool-calls#permission-options",
)


PERMISSION_ANSWER = section.add_rule(
    "permission.answer",
    "The client serves `session/request_permission`, and picks only from the options offered.",
    ("client", "probe"),
    Functional(
        summary="A valid `session/request_permission` gets an outcome, and causes no crash."
    ),
    Inferred(
        "The ID of the selected permission option",
        name="unlisted-option",
        summary="The selected option is one that the request offered.",
    ),
    Inferred(
        "The Client returns `selected` when the user chooses an offered option, including a "
        "rejection.",
        page="tool-calls#requesting-permission",
        name="unlisted-option",
        versions=(2,),
    ),
    Inferred(
        name="exit",
        summary="After a rejection, the client cancels the turn before it exits with a failure.",
    ),
    page="tool-calls#requesting-permission",
)


PERMISSION_HONOURED = section.add_rule(
    "permission.honoured",
    "The agent does no more than was approved. After a rejection, or an outcome that it does not "
    "know, the tool does not run.",
    ("agent", "tool"),
    Spec(
        "Agents SHOULD NOT give an option a `name` that contradicts its `kind`, and SHOULD act "
        "on a selected option according to its known `kind`."
    ),
    Spec(
        "Agents SHOULD NOT treat an outcome they don't recognize as approval.",
        name="unknown-outcome",
    ),
    Spec(
        "If the selected option's `kind` is `reject_once` or `reject_always`, the Agent MUST "
        "NOT perform the requested operation.",
        page="tool-calls#requesting-permission",
        versions=(2,),
    ),
    Spec(
        "If no option matches, or the Agent does not understand the selected kind or the "
        "outcome, it MUST NOT treat the response as approval.",
        page="tool-calls#requesting-permission",
        name="unknown-outcome",
        versions=(2,),
    ),
    Spec(
        "After a `cancelled` outcome, the Agent MUST NOT proceed with the operation.",
        page="tool-calls#requesting-permission",
        name="cancelled",
        versions=(2,),
    ),
    Spec(
        "When the Agent stops the cancelled foreground work, it MUST stop waiting for that work's "
        "pending `session/request_permission` requests and treat them as not approved.",
        page="prompt-lifecycle#cancellation",
        name="late",
        versions=(2,),
    ),
    Spec(
        "The Agent MUST NOT treat an error response as approval.",
        page="tool-calls#requesting-permission",
        name="error",
        versions=(2,),
    ),
    Inferred(
        "If a tool call's permission request is rejected or answered with `cancelled`, the "
        "Agent reports the tool call as `cancelled` or `failed` rather than leaving it "
        "`pending`.",
        page="tool-calls#status",
        name="status",
        versions=(2,),
    ),
    page="tool-calls#security",
    recent=True,
)


class Denial(NamedTuple):
    """A response to a permission request that is not an approval."""

    entry: int
    clause: str
    """The clause of `permission.honoured` for this kind of response."""
    covers_tool: bool
    """The request was for the whole tool call, which had not started."""


class ToolCall:
    """One tool call, from its first mention on."""

    status = "pending"
    announced = False
    reported = False
    """It has appeared in an update, and not just in a permission request."""
    was_in_progress = False
    approval_index: int | None = None
    denial: Denial | None = None
    """The response to its last permission request, unless that was an approval."""

    def __init__(self, index: int, turn: int | None) -> None:
        self.index = index
        self.turn = turn


class ToolCalls:
    """The tool calls of a session."""

    def __init__(self) -> None:
        self.calls: BoundedDict[str, ToolCall] = BoundedDict()
        self.unfinished: BoundedDict[str, ToolCall] = BoundedDict()
        """The calls that began in the open turn."""


def add_tool_call(conn: Connection, session: Session, id: str) -> ToolCall:
    """Returns the state of a new tool call `id`, which replaces any earlier one."""
    tools = session.check_state.get_instance(ToolCalls)
    tool = tools.calls[id] = ToolCall(conn.index, session.turns[0].index if session.turns else None)
    if session.turns and not session.is_replaying:
        tools.unfinished[id] = tool
    return tool


@section.on_session_call(*RESTORE_METHODS)
def _reset_ids_for_replay(conn: Connection, session: Session, call: Call) -> None:
    session.check_state.pop(ToolCalls, None)


def apply_tool_update(
    conn: Connection, session: Session, id: str, tool: ToolCall, update: Message
) -> None:
    """Applies the status in `update`, and compares it with the tool's permission outcome."""
    status = update.get("status")
    if status == "completed" and status != tool.status and tool.denial:
        _report_denied_tool(conn, id, tool, tool.denial)
    if status and isinstance(status, str):
        tool.status = status
        tool.was_in_progress |= status == "in_progress"
    tool.reported = True
    if conn.checks_suppressed:  # The intended status of a malformed update is unknown.
        tool.was_in_progress, tool.reported = True, False
    if status == "completed" and tool.approval_index is not None:
        conn.mark_exercised(TOOL_IN_PROGRESS, AGENT)
        if not tool.was_in_progress:
            got = f"{format_value(id)} completed without it"
            conn.report_violation(
                TOOL_IN_PROGRESS, AGENT, "the status in_progress", got, tool.approval_index
            )


def _report_denied_tool(conn: Connection, id: str, tool: ToolCall, denial: Denial) -> None:
    """Without `in_progress` after the `denial`, `completed` may only be a wrong final status."""
    if denial.covers_tool and tool.status == "in_progress":
        expected, got, clause = "no run without approval", "in_progress, completed", denial.clause
    else:
        expected, got, clause = (
            "a denied tool call to end cancelled or failed",
            "completed",
            "status",
        )
    got = f"{format_value(id)} {got}"
    conn.report_violation(PERMISSION_HONOURED, AGENT, expected, got, denial.entry, clause=clause)


@section.on_session_call(PERMISSION_METHOD)
def _check_permission_request(conn: Connection, session: Session, call: Call) -> None:
    fields = conn.protocol.get_permission_tool_call(call.params)
    if (id := get_string(fields, "toolCallId")) is not None:
        tool = session.check_state.get_instance(ToolCalls).calls.get(id) or add_tool_call(
            conn, session, id
        )
        tool.was_in_progress |= fields.get("status") == "in_progress"
        tool.denial = None
    if len(get_array(call.params, "options")) > 1:
        conn.mark_exercised(PERMISSION_OPTION_IDS, AGENT)
    if (
        duplicate := find_duplicate(collect_strings(get_array(call.params, "options"), "optionId"))
    ) is not None:
        conn.report_violation(
            PERMISSION_OPTION_IDS, AGENT, "distinct option ids", f"{format_value(duplicate)} twice"
        )


@section.on_session_response(PERMISSION_METHOD)
def _check_permission_response(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    options = get_array(call.params, "options")
    expected = f"one of the options {format_value(collect_strings(options, 'optionId'))}"
    if response.code == METHOD_NOT_FOUND:
        conn.report_violation(
            PERMISSION_ANSWER, CLIENT, expected, describe_response(response), call.index
        )
    if get_nested(response.result, "outcome", "outcome") == "selected":
        conn.mark_exercised(PERMISSION_ANSWER, CLIENT)
        if not _get_selected_kind(call, response):
            got = format_value(get_nested(response.result, "outcome", "optionId"))
            conn.report_violation(
                PERMISSION_ANSWER, CLIENT, expected, got, call.index, clause="unlisted-option"
            )


def _get_selected_kind(call: Call, response: Response) -> str:
    """Returns the `kind` of the offered option that `response` selects, or an empty string."""
    outcome = get_nested(response.result, "outcome")
    for option in get_array(call.params, "options"):
        is_selected = get_nested(option, "optionId") == get_nested(outcome, "optionId")
        if is_selected and get_text(outcome, "outcome") == "selected":
            return get_text(option, "kind")
    return ""


@section.on_session_response(PERMISSION_METHOD)
def _record_permission_outcome(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    id = get_text(conn.protocol.get_permission_tool_call(call.params), "toolCallId")
    tool = session.check_state.get_instance(ToolCalls).calls.get(id)
    kind = _get_selected_kind(call, response)
    if tool is None or call.is_invalid:
        return
    if kind.startswith("allow"):
        tool.approval_index, tool.denial = None if conn.checks_suppressed else conn.index, None
    # An agent may withdraw a request because the user has granted the permission in another way.
    elif not call.withdrawn and (not kind or kind.startswith("reject")):
        if not response.ok:
            clause = "error"
        elif get_nested(response.result, "outcome", "outcome") == "cancelled":
            clause = "cancelled"
        else:
            clause = "" if kind else "unknown-outcome"
        is_command = get_nested(call.params, "subject", "type") == "command"
        tool.denial = Denial(conn.index, clause, not (tool.was_in_progress or is_command))
