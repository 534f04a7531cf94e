"""Tool calls and terminals as upserts: their status and their cancellation."""

from acp_harness.protocol import V2
from acp_harness.rules.assertions import check_success
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.common.errors import ERROR_UNKNOWN_METHOD
from acp_harness.rules.common.tools import (
    TOOL_FINAL_STATUS,
    TOOL_REPORTED,
    ToolCalls,
    add_tool_call,
    apply_tool_update,
)
from acp_harness.rules.model import NONEXISTENT_MARKER
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    ITEM_CANCEL_METHODS,
    PERMISSION_METHOD,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.rules.v2.foreground import ItemKey, Work, get_foreground, on_work_end
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_object,
    get_string,
    get_text,
)
from acp_harness.wire.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Tool calls and terminals", versions=(2,))


TOOL_STATUS_ORDER = section.add_rule(
    "tool.status-order",
    "A final status does not change, and a tool call does not return to `pending`.",
    ("agent", "tool"),
    Inferred(
        "`completed`, `failed`, and `cancelled` are final: the work has ended, and the Agent "
        "does not change the status again."
    ),
    Inferred("An Agent does not move a tool call back to `pending`.", name="pending"),
    page="tool-calls#status",
)
TOOL_CANCEL = section.add_rule(
    "tool.cancel",
    "`tool_call/cancel` and `terminal/cancel` work for an item that advertises `cancel`, and "
    "fail with -32602 for any other. A finished item stops advertising it.",
    ("agent", "probe"),
    Spec(
        "An Agent that implements `tool_call/cancel` MUST respond with `-32602` (Invalid "
        "params) if the tool call is unknown, has a final status, or cannot be cancelled.",
        page="tool-calls#cancelling-tool-calls",
    ),
    Spec(
        "An Agent that implements `terminal/cancel` MUST respond with `-32602` (Invalid params) "
        "if the terminal is unknown, has exited, or cannot be cancelled.",
        page="tool-calls#cancelling-terminals",
        name="terminal",
    ),
    Functional(
        name="advertised",
        summary="The method exists if a tool call or terminal advertises `cancel`.",
    ),
    Spec(
        "SHOULD stop advertising `cancel` once the tool call reaches a final status.",
        page="tool-calls#cancelling-tool-calls",
        name="finished",
    ),
    page="tool-calls#cancelling-tool-calls",
)
CAP_ITEM_CANCEL = section.add_rule(
    "cap.item-cancel",
    "The client cancels a tool call or terminal only while it advertises `cancel`.",
    ("client", "passive"),
    Spec(
        "The Client MUST NOT send it unless the tool call currently advertises "
        "`capabilities.cancel`."
    ),
    Spec(
        "The Client MUST NOT send it unless the terminal currently advertises "
        "`capabilities.cancel`.",
        page="tool-calls#cancelling-terminals",
        name="terminal",
    ),
    required_capability="the item's cancel capability",
    page="tool-calls#cancelling-tool-calls",
)
TERMINAL_EXIT_LAST = section.add_rule(
    "terminal.exit-last",
    "A terminal's output precedes its `exitStatus`.",
    ("agent", "tool"),
    Spec(
        "Agents SHOULD send all output before a concrete `exitStatus`, but Clients still append "
        "output that arrives after it."
    ),
    page="tool-calls#display-only-terminals",
)


class Item:
    """A tool call or terminal."""

    status = "pending"
    is_finished = False
    cancel_revoked_index: int | None = None
    is_cancellable = False
    terminal_ids: frozenset[str] = frozenset()
    """The terminals that a tool call's content refers to."""

    def __init__(self, index: int) -> None:
        self.first_index = self.last_index = index


class Items(BoundedDict[ItemKey, Item]):
    """The tool calls and terminals of one session."""


class WorkTools(BoundedDict[str, Item]):
    """The tool calls that began in one interval of foreground work, by id."""


def _apply_upsert(conn: Connection, session: Session, key: ItemKey, update: Message) -> Item:
    items = session.check_state.get_instance(Items)
    if (item := items.get(key)) is None:
        item = items[key] = Item(conn.index)
        work = get_foreground(session).work
        if work and key[0] == "tool_call" and session.root.restore_request is None:
            work.check_state.get_instance(WorkTools)[key[1]] = item
    item.last_index = conn.index
    if "capabilities" in update:
        is_cancellable = get_nested(update, "capabilities", "cancel") is not None
        if item.is_cancellable and not is_cancellable:
            item.cancel_revoked_index = conn.index
        item.is_cancellable = is_cancellable
    return item


@section.on_update("tool_call_update")
def _check_tool_update(conn: Connection, session: Session, update: Message) -> None:
    id = get_text(update, "toolCallId")
    item = _apply_upsert(conn, session, ("tool_call", id), update)
    is_live = session.root.restore_request is None
    if is_live and item.first_index == conn.index and not session.root.was_restored:
        conn.mark_exercised(TOOL_REPORTED, AGENT)
        if not update.get("title"):
            expected = "a title in the first update of a tool call"
            conn.report_violation(
                TOOL_REPORTED, AGENT, expected, f"none for {format_value(id)}", clause="title"
            )
    if "content" in update:
        item.terminal_ids = frozenset(collect_strings(get_array(update, "content"), "terminalId"))
    tool = session.check_state.get_instance(ToolCalls).calls.get(id) or add_tool_call(
        conn, session, id
    )
    apply_tool_update(conn, session, id, tool, update)
    if "status" in update:
        status = get_string(update, "status") or "pending"
        if is_live:
            _check_status_change(conn, item, id, status)
        item.status, item.is_finished = status, status in V2.final_tool_statuses


def _check_status_change(conn: Connection, item: Item, id: str, status: str) -> None:
    if status == item.status:
        return
    conn.mark_exercised(TOOL_STATUS_ORDER, AGENT)
    got = f"{format_value(id)} {format_value(status)} after {format_value(item.status)}"
    if item.is_finished:
        conn.report_violation(
            TOOL_STATUS_ORDER, AGENT, "a final status to stay", got, item.first_index
        )
    elif status == "pending":
        conn.report_violation(
            TOOL_STATUS_ORDER,
            AGENT,
            "no return to pending",
            got,
            item.first_index,
            clause="pending",
        )


@section.on_session_call(PERMISSION_METHOD)
def _apply_permission_subject(conn: Connection, session: Session, call: Call) -> None:
    if fields := get_object(call.params, "subject", "toolCall"):
        _apply_upsert(conn, session, ("tool_call", get_text(fields, "toolCallId")), fields)


@section.on_update("tool_call_content_chunk")
def _apply_content_chunk(conn: Connection, session: Session, update: Message) -> None:
    item = _apply_upsert(conn, session, ("tool_call", get_text(update, "toolCallId")), {})
    item.terminal_ids |= set(collect_strings([update.get("content")], "terminalId"))


@section.on_update("terminal_update")
def _apply_terminal_update(conn: Connection, session: Session, update: Message) -> None:
    item = _apply_upsert(conn, session, ("terminal", get_text(update, "terminalId")), update)
    if "exitStatus" in update:
        item.is_finished = update["exitStatus"] is not None
        conn.mark_exercised(TERMINAL_EXIT_LAST, AGENT)


@section.on_update("terminal_output_chunk")
def _check_output_before_exit(conn: Connection, session: Session, update: Message) -> None:
    id = get_text(update, "terminalId")
    item = session.check_state.get_instance(Items).get(("terminal", id))
    if item and item.is_finished and session.root.restore_request is None:
        got = f"output of {format_value(id)} after it"
        conn.report_violation(TERMINAL_EXIT_LAST, AGENT, "exitStatus last", got, item.last_index)


@on_work_end
def _check_final_statuses(conn: Connection, session: Session, work: Work, update: Message) -> None:
    listed = get_foreground(session).background
    for id, item in work.check_state.get_instance(WorkTools).items():
        keys = {
            ("tool_call", id),
            *(("terminal", terminal_id) for terminal_id in item.terminal_ids),
        }
        conn.mark_exercised(TOOL_FINAL_STATUS, AGENT)
        if not item.is_finished and listed.isdisjoint(keys):
            got = f"{format_value(id)} still {format_value(item.status)}"
            conn.report_violation(TOOL_FINAL_STATUS, AGENT, "a final status", got, item.first_index)
        elif item.is_finished and item.is_cancellable:
            expected = "no cancel capability after the final status"
            conn.report_violation(
                TOOL_CANCEL,
                AGENT,
                expected,
                f"one on {format_value(id)}",
                clause="finished",
                offending_index=item.last_index,
            )


@section.on_session_call(*ITEM_CANCEL_METHODS)
def _check_item_cancel_request(conn: Connection, session: Session, call: Call) -> None:
    kind = call.method.removesuffix("/cancel")
    id, clause = (
        get_text(call.params, "terminalId" if kind == "terminal" else "toolCallId"),
        "terminal" * (kind == "terminal"),
    )
    items = session.check_state.get_instance(Items)
    item = items.get((kind, id))
    if item is None and (
        items.has_evicted or (session.root.was_restored and NONEXISTENT_MARKER not in id)
    ):
        return
    revoked_index = item.cancel_revoked_index if item else None
    may_have_crossed = revoked_index is not None and conn.last_read_index[CLIENT] < revoked_index
    conn.mark_exercised(CAP_ITEM_CANCEL, CLIENT)
    if not (item and (item.is_cancellable or may_have_crossed)):
        expected = "an item that advertises cancel"
        conn.report_violation(
            CAP_ITEM_CANCEL, CLIENT, expected, format_value(id), revoked_index, clause=clause
        )
        call.expect_error(
            ERROR_UNKNOWN_METHOD, METHOD_NOT_FOUND, "an unused method", is_certain=False
        )
    # An inactive session gets -32002 whatever the item is.
    is_reachable = not (session.ended or NONEXISTENT_MARKER in session.id)
    if is_reachable and (not item or item.is_finished or not item.is_cancellable):
        call.expect_error(
            TOOL_CANCEL, INVALID_PARAMS, "an item that cannot be cancelled", clause=clause
        )


@section.on_response(*ITEM_CANCEL_METHODS)
def _check_item_cancel_result(conn: Connection, call: Call, response: Response) -> None:
    if response.code == METHOD_NOT_FOUND:
        check_success(conn, TOOL_CANCEL, call, response, "advertised")
