"""Child sessions: how the agent announces them and what the client may do with them."""

from typing import Any, Final

from acp_harness.protocol import V1, V2, Turn
from acp_harness.rules.assertions import describe_response, describe_turn_end, get_select_values
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Inferred, Spec
from acp_harness.rules.common.cancellation import StopAttempt, get_stop_attempt
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    ITEM_CANCEL_METHODS,
    PERMISSION_METHOD,
    RESTORE_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.rules.state_transitions import has_pending_creation
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_object,
    get_string,
    get_text,
)
from acp_harness.wire.jsonrpc import INVALID_PARAMS, NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Subagents")

SUBAGENT_ANNOUNCE_FIRST = section.add_rule(
    "subagent.announce-first",
    "A child is announced by `subagent_update` on a known parent before it has traffic or is "
    "referred to. After a load or resume it is announced again, ancestors first.",
    ("agent", "tool"),
    Spec(
        "The Agent MUST send the announcing `subagent_update` before any request or notification "
        "that carries the child's `sessionId`."
    ),
    Spec(
        "The Agent MUST use a session ID the Client already knows from session setup or a "
        "`subagent_update` announcement",
        name="tool-content",
        page="tool-calls#sessions",
    ),
    page="subagents#announcing-a-child-session",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_TREE = section.add_rule(
    "subagent.tree",
    "A child has an id not yet used on the connection and a single parent for good. It is "
    "neither its own parent nor its own ancestor.",
    ("agent", "tool"),
    Spec(
        "It is unique on the connection and identifies the same child across repeated "
        "delegations. The Agent MUST NOT reuse it for an unrelated session."
    ),
    Spec(
        "It MUST NOT guess the parent or announce a nested child under the root session in the "
        "meantime.",
        name="parent",
        summary="A child has one parent. A second one means a wrong parent or a reused id.",
        page="subagents#what-the-agent-exposes",
    ),
    page="subagents#announcing-a-child-session",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_MESSAGE_PARTIES = section.add_rule(
    "subagent.message-parties",
    "A message between sessions has a sender and a recipient that differ, one being the session "
    "that carries it. Linked views of the message refer to each other.",
    ("agent", "tool"),
    Spec(
        "If both views carry references, the Agent MUST set each to the other view's `messageId`."
    ),
    Inferred(
        "When both IDs are known, they name different sessions and `params.sessionId` matches "
        "one of them.",
        name="participants",
    ),
    page="prompt-turn#session-directed-messages",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_CONTEXT = section.add_rule(
    "subagent.context",
    "A child's task arrives as a `session_message`, not a user chunk. Its selects offer only "
    "their current value, and its terminals have a cwd.",
    ("agent", "tool"),
    Spec(
        "Agents SHOULD NOT report the message as a `user_message_chunk` in the child's transcript."
    ),
    Spec(
        "For a child whose configuration the Client cannot change, Agents SHOULD limit each "
        "`select` option's values to its current value.",
        name="options",
        page="subagents#configuration",
    ),
    Spec(
        "Agents SHOULD still pass an explicit `cwd` on a child's terminal requests.",
        name="terminal-cwd",
        page="subagents#working-directories",
        versions=(1,),
    ),
    Spec(
        "Agents SHOULD NOT report the message as a `user_message` or `user_message_chunk` in "
        "the child's transcript.",
        page="subagents#messages-from-a-parent-to-a-child",
        summary="A child's task arrives as a `session_message`, not a user message. Its selects "
        "offer only their current value.",
        versions=(2,),
    ),
    page="subagents#messages-from-a-parent-to-a-child",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_CANCEL = section.add_rule(
    "subagent.cancel",
    "A running child that is cancelled becomes `idle` with the reason `cancelled`, or `unknown`, "
    "while its parent's turn goes on.",
    ("agent", "tool"),
    Inferred(
        "The Agent stops the work, sends its pending updates, and then confirms with `idle` "
        'and `stopReason: "cancelled"` in the parent\'s `subagent_update`.'
    ),
    Inferred(
        "It cancels the child's foreground work, not the work of its parent or siblings.",
        name="parent",
    ),
    Spec(
        "When an idle transition ends work, the Agent SHOULD include its stop reason, and MUST "
        "use `cancelled` when confirming foreground cancellation.",
        page="prompt-lifecycle#state-transitions",
        versions=(2,),
    ),
    page="subagents#cancellation",
    required_capability="the child's cancel capability",
    recent=True,
)
SUBAGENT_RESTRICTED = section.add_rule(
    "subagent.restricted",
    "A request that is not permitted for a child fails with -32602, and a child is never listed.",
    ("agent", "tool"),
    Spec("It SHOULD reject any other request that is not permitted for a child with `-32602`."),
    Inferred("`session/list` does not return child sessions.", name="listed"),
    page="subagents#restricted-methods",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_REPLAY = section.add_rule(
    "subagent.replay",
    "A replay gives children the same ids, parents and order, is over before the response, and "
    "does not send recorded requests again.",
    ("agent", "tool"),
    Spec(
        "Replayed child updates MUST keep their original `sessionId`, their known parent, and "
        "their order within each session."
    ),
    Spec(
        "Replay MUST NOT send a recorded `session/request_permission`, `elicitation/create`, or "
        "other Agent request again.",
        name="recorded-request",
    ),
    Spec(
        "The Agent MUST NOT replay a recorded `session/request_permission`, "
        "`elicitation/create`, or other Agent request.",
        page="subagents#replayed-child-history",
        name="recorded-request",
        versions=(2,),
    ),
    page="subagents#replayed-child-history",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_TRUTHFUL = section.add_rule(
    "subagent.truthful",
    "The agent reports only the state, directories, parents, senders and outcomes that it "
    "observed, and does not use a child to get round a limit or to reuse an approval.",
    ("agent", "no"),
    Spec(
        "Agents MUST NOT invent a participant ID or report the content as a message to or from "
        "the user."
    ),
    page="subagents#replayed-child-history",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_HANDS_OFF = section.add_rule(
    "subagent.hands-off",
    "The only thing that a client starts on a child is `session/cancel`, and only while the "
    "child's live, not replayed, `cancel` capability allows it.",
    ("client", "passive"),
    Spec(
        "Clients MUST NOT send such a method for a child only because the Agent supports it for "
        "ordinary sessions."
    ),
    page="subagents#restricted-methods",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_ANSWERS = section.add_rule(
    "subagent.answers",
    "The client answers a child's requests even when the parent's turn is over. Once the child "
    "is cancelled, its open permission requests get `cancelled`.",
    ("client", "probe"),
    Spec("A response is not Client-initiated, and the Client MUST still send it"),
    Spec(
        "When the Client cancels a session's work, it MUST respond to that session's pending "
        "`session/request_permission` requests with the `cancelled` outcome",
        name="cancelled",
        page="subagents#pending-requests",
        versions=(1,),
    ),
    page="subagents#restricted-methods",
    required_capability="clientCapabilities.subagents",
    recent=True,
)
SUBAGENT_DISPLAY = section.add_rule(
    "subagent.display",
    "The client does not show a child's old state as current, guess its outcome or config, offer "
    "its commands, or add its cost to an ancestor's.",
    ("client", "no"),
    Spec(
        "The Client MUST NOT keep presenting an earlier `running` or `requires_action` as "
        "confirmed activity."
    ),
    page="subagents#unknown-state",
    required_capability="clientCapabilities.subagents",
    recent=True,
)


_PARTICIPANT_KEYS: Final = (
    "senderSessionId",
    "recipientSessionId",
    "senderMessageId",
    "recipientMessageId",
)


class _Child:
    """The state of a child, or of an unknown session that may be announced as one."""

    first_use_index: int | None = None
    """The index of its first update or reference before its announcement."""
    restore_index: int | None = None
    """The index of the last load or resume of its root at the time of its announcement."""
    cancellable: bool | None = None
    revoked: int | None = None
    has_cwd = False
    has_task = False

    def __init__(self) -> None:
        self.messages: BoundedDict[str, Message] = BoundedDict()
        self.referrer_ids: BoundedDict[str, str] = BoundedDict()
        """For each of its message ids, the last view in another session that linked to it."""
        self.permission_requests: BoundedDict[str, Call] = BoundedDict()
        """The latest request for each tool call id."""


class _Root:
    restore_index: int | None = None
    child_cancel: int | None = None


@section.on_session_call(*RESTORE_METHODS)
def _record_restore_request(conn: Connection, session: Session, call: Call) -> None:
    if not session.active:  # An active session's children may have messages in flight.
        session.check_state.get_instance(_Root).restore_index = call.index


def _check_child_announced(conn: Connection, session: Session) -> None:
    if session.parent is None and session.is_known:
        return
    child = session.check_state.get_instance(_Child)
    if session.parent is None:
        child.first_use_index = (
            conn.index if child.first_use_index is None else child.first_use_index
        )
    elif child.restore_index != (
        restore_index := session.root.check_state.get_instance(_Root).restore_index
    ):
        expected = "a new announcement after the session was restored"
        conn.report_violation(
            SUBAGENT_ANNOUNCE_FIRST,
            AGENT,
            expected,
            f"{format_value(session.id)} in use",
            restore_index,
        )


@section.on_update_outside_turn()
def _check_update_after_announcement(conn: Connection, session: Session, update: Message) -> None:
    if session.parent or not session.is_known:
        _check_child_announced(conn, session)


def _check_references(
    conn: Connection, session: Session, ids: list[str], location: str, clause: str = ""
) -> None:
    """Checks that the client knows the `ids` that `location` in a message of `session` names."""
    for id in () if session.is_replaying else ids:  # A replay may omit a child.
        referenced = conn.get_session(id)
        if referenced.is_known or has_pending_creation(conn):
            _check_child_announced(conn, referenced)
        elif conn.supports_feature(CLIENT, "update.subagent_update"):
            # Reported here, not at its announcement.
            referenced.check_state.get_instance(_Child).first_use_index = None
            expected = f"the id of a known session in {location}"
            conn.report_violation(
                SUBAGENT_ANNOUNCE_FIRST, AGENT, expected, format_value(id), clause=clause
            )


@section.on_tool_field("content")
def _check_tool_references(conn: Connection, session: Session, tool: Message) -> None:
    if session_ids := collect_strings(get_array(tool["content"]), "sessionId"):
        _check_references(conn, session, session_ids, "tool content", "tool-content")


def _is_in_lineage(session: Session, descendant: Session | None) -> bool:
    """Whether `session` is `descendant` or one of its ancestors."""
    while descendant and descendant is not session:
        descendant = descendant.parent
    return descendant is session


@section.on_update("subagent_update")
def _check_announcement(conn: Connection, parent: Session, update: Message) -> None:
    session = conn.get_session(get_text(update, "sessionId"))
    child, name = session.check_state.get_instance(_Child), format_value(session.id)
    conn.mark_exercised(SUBAGENT_ANNOUNCE_FIRST, AGENT)
    conn.mark_exercised(SUBAGENT_TREE, AGENT)
    if parent.is_replaying:
        conn.mark_exercised(SUBAGENT_REPLAY, AGENT)
    if _is_in_lineage(session, parent) or (session.opened_index is not None and not session.parent):
        conn.report_violation(
            SUBAGENT_TREE, AGENT, "a new id for a child", f"{name}, in use", session.opened_index
        )
    elif session.parent not in (None, parent):
        rule, clause = (SUBAGENT_REPLAY, "") if parent.is_replaying else (SUBAGENT_TREE, "parent")
        got = f"{format_value(parent.id)} as well"
        conn.report_violation(
            rule, AGENT, f"one parent for {name}", got, session.opened_index, clause=clause
        )
    elif session.parent is None and child.first_use_index is not None:
        got = f"{name} in use before it"
        conn.report_violation(
            SUBAGENT_ANNOUNCE_FIRST, AGENT, "the announcement first", got, child.first_use_index
        )
    child.restore_index = parent.root.check_state.get_instance(_Root).restore_index
    child.has_cwd |= update.get("cwd") is not None
    if "capabilities" in update and not parent.is_replaying:
        granted = get_nested(update, "capabilities", "cancel") is not None
        child.revoked = conn.index if child.cancellable and not granted else None
        child.cancellable = granted or child.revoked is not None


@section.on_update("subagent_update")
def _check_cancelled_child_state(conn: Connection, parent: Session, update: Message) -> None:
    session = conn.get_session(get_text(update, "sessionId"))
    stop, state = get_stop_attempt(session), get_object(update, "state")
    if (
        stop.request is None
        or session.parent is None
        or state.get("state") not in ("idle", "unknown")
    ):
        return
    if state["state"] == "unknown" or state.get("stopReason") == "cancelled":
        conn.mark_exercised(SUBAGENT_CANCEL, AGENT)
    elif stop.blocked:
        expected = 'idle with stopReason "cancelled"'
        conn.report_violation(
            SUBAGENT_CANCEL, AGENT, expected, format_value(state), stop.request.index, *stop.blocked
        )
    del session.check_state[StopAttempt]


@section.on_turn_end()
def _check_parent_not_cancelled(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    cancel = session.check_state.get_instance(_Root).child_cancel
    is_undisturbed = not (turn.cancel_requested or call.overlapped or call.withdrawn)
    if cancel and cancel > call.index and is_undisturbed and turn.stop_reason == "cancelled":
        expected = "the parent's turn to go on"
        conn.report_violation(
            SUBAGENT_CANCEL,
            AGENT,
            expected,
            describe_turn_end(turn),
            call.index,
            cancel,
            clause="parent",
        )


@section.on_update("session_message")
def _check_message_participants(conn: Connection, session: Session, update: Message) -> None:
    id, messages = get_text(update, "messageId"), session.check_state.get_instance(_Child).messages
    view = messages[id] = (messages.get(id) or {}) | {
        key: get_string(update, key) for key in _PARTICIPANT_KEYS if key in update
    }
    sender, recipient = view.get("senderSessionId"), view.get("recipientSessionId")
    _check_references(conn, session, collect_strings((sender, recipient)), "a session_message")
    if sender is None or recipient is None:
        return
    conn.mark_exercised(SUBAGENT_MESSAGE_PARTIES, AGENT)
    if sender == recipient or session.id not in (sender, recipient):
        expected = f"{format_value(session.id)} and another session"
        conn.report_violation(
            SUBAGENT_MESSAGE_PARTIES,
            AGENT,
            expected,
            format_value([sender, recipient]),
            clause="participants",
        )
        return
    local_role, remote_role = (
        ("sender", "recipient") if session.id == sender else ("recipient", "sender")
    )
    local, remote = (
        each.check_state.get_instance(_Child)
        for each in (session, conn.get_session(view[f"{remote_role}SessionId"]))
    )
    if (linked_id := view.get(f"{remote_role}MessageId")) is None:
        return
    remote.referrer_ids[linked_id] = id
    # The other view is the one that this one names, or one that names this one.
    for other_id in collect_strings((linked_id, local.referrer_ids.get(id))):
        back_reference = get_nested(remote.messages.get(other_id), f"{local_role}MessageId")
        if back_reference is not None and (back_reference == id) != (other_id == linked_id):
            expected = f"{format_value(id)} and {format_value(other_id)} to name each other"
            got = format_value([linked_id, back_reference])
            conn.report_violation(SUBAGENT_MESSAGE_PARTIES, AGENT, expected, got)


@section.on_update("session_message", "session_message_chunk", "user_message_chunk", "user_message")
def _check_task_update_kind(conn: Connection, session: Session, update: Message) -> None:
    if session.parent is None or (child := session.check_state.get_instance(_Child)).has_task:
        return
    child.has_task = True
    conn.mark_exercised(SUBAGENT_CONTEXT, AGENT)
    if (kind := update["sessionUpdate"]).startswith("user_message"):
        expected = "the task as a session_message"
        conn.report_violation(SUBAGENT_CONTEXT, AGENT, expected, kind, session.opened_index)


@section.on_config_options
def _check_child_options(conn: Connection, session: Session, options: list[Any]) -> None:
    for option in options if session.parent else ():
        if len(values := get_select_values(option)) > 1:
            conn.report_violation(
                SUBAGENT_CONTEXT,
                AGENT,
                "only the current value",
                format_value(values),
                session.opened_index,
                clause="options",
            )


@section.on_session_call(*(name for name, method in V1.methods.items() if method.sender == AGENT))
def _check_child_request(conn: Connection, session: Session, call: Call) -> None:
    _check_child_announced(conn, session)
    if session.parent is None:
        return
    if call.method == PERMISSION_METHOD:
        _check_request_is_live(conn, session, call)
    has_cwd = call.params.get("cwd") is not None or session.check_state.get_instance(_Child).has_cwd
    if call.method == "terminal/create" and not has_cwd:
        conn.report_violation(
            SUBAGENT_CONTEXT,
            AGENT,
            "a cwd for a child's terminal",
            "none",
            session.opened_index,
            clause="terminal-cwd",
        )


def _check_request_is_live(conn: Connection, session: Session, call: Call) -> None:
    """A request during a load is live, unless it repeats one from before the load."""
    requests, load = (
        session.check_state.get_instance(_Child).permission_requests,
        session.root.restore_request,
    )
    tool_call_id = get_text(conn.protocol.get_permission_tool_call(call.params), "toolCallId")
    earlier = requests.get(tool_call_id)
    requests[tool_call_id] = call
    if not (earlier and load and earlier.index < load.index and not session.root.active):
        return
    if not session.is_replaying:  # A v2 agent may reestablish a request after the replay.
        return
    if earlier.params == call.params:
        expected = "no recorded request in a replay"
        conn.report_violation(
            SUBAGENT_REPLAY,
            AGENT,
            expected,
            call.method,
            earlier.index,
            load.index,
            clause="recorded-request",
        )


@section.on_session_response(PERMISSION_METHOD)
def _check_child_permission_response(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    if session.parent and response.ok:
        conn.mark_exercised(SUBAGENT_ANSWERS, CLIENT)
    elif session.parent and response.code in (NOT_FOUND, INVALID_PARAMS):
        conn.report_violation(
            SUBAGENT_ANSWERS,
            CLIENT,
            "an outcome",
            describe_response(response),
            session.opened_index,
            call.index,
        )


@section.on_session_call(
    *(
        name
        for name, method in (dict(V1.methods) | dict(V2.methods)).items()
        if method.sender == CLIENT and name not in ("session/status", *ITEM_CANCEL_METHODS)
    )
)
def _check_client_call_on_child(conn: Connection, session: Session, call: Call) -> None:
    if session.parent is None:
        return
    child = session.check_state.get_instance(_Child)
    conn.mark_exercised(SUBAGENT_HANDS_OFF, CLIENT)
    if call.method != "session/cancel":
        conn.report_violation(
            SUBAGENT_HANDS_OFF, CLIENT, "no call on a child", call.method, session.opened_index
        )
    # A cancel may cross the update that takes the capability away.
    elif not child.cancellable or (
        child.revoked is not None and conn.last_read_index[CLIENT] > child.revoked
    ):
        expected = "no cancel without the child's cancel capability"
        conn.report_violation(
            SUBAGENT_HANDS_OFF, CLIENT, expected, call.method, session.opened_index, child.revoked
        )
    else:
        session.root.check_state.get_instance(_Root).child_cancel = call.index
    if call.is_request:
        call.expect_error(SUBAGENT_RESTRICTED, INVALID_PARAMS, "a child session")


@section.on_response("session/list")
def _check_children_unlisted(conn: Connection, call: Call, response: Response) -> None:
    children = {id: session for id, session in conn.sessions.items() if session.parent}
    if children and response.ok:
        conn.mark_exercised(SUBAGENT_RESTRICTED, AGENT)
    for id in collect_strings(get_array(response.result, "sessions"), "sessionId"):
        if id in children:
            expected = "a list without children"
            conn.report_violation(
                SUBAGENT_RESTRICTED,
                AGENT,
                expected,
                format_value(id),
                children[id].opened_index,
                call.index,
                clause="listed",
            )
