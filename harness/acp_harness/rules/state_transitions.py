"""Applies a message to the shared state, after the checks have run."""

from typing import Final

from acp_harness.protocol import V1, V2, VERSIONS
from acp_harness.rules.model import CHECKED_VERSIONS
from acp_harness.rules.state import (
    CREATE_METHODS,
    INITIALIZE_METHODS,
    RESTORE_METHODS,
    SETUP_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.wire.json_access import get_integer, get_string
from acp_harness.wire.jsonrpc import UNSUPPORTED_VERSION
from acp_harness.wire.transcript import AGENT, CLIENT, Eof, Exit, Message, Side

_SESSION_END_METHODS: Final = ("session/close", "session/delete", "session/archive")


def may_create_session(conn: Connection, call: Call) -> bool:
    """Whether the result of `call` may name a new session, as that of an extension may."""
    return call.sender == CLIENT and (
        call.method in CREATE_METHODS or call.method not in conn.protocol.methods
    )


def has_pending_creation(conn: Connection) -> bool:
    """Whether a session may exist that the agent has not named yet."""
    return any(call.method in CREATE_METHODS for call in conn.get_pending_calls(CLIENT))


def apply_call(conn: Connection, call: Call) -> None:
    """Applies a request or notification of the client."""
    if call.sender != CLIENT:
        return
    if call.method in INITIALIZE_METHODS:
        _apply_initialize_request(conn, call)
        return
    if call.is_request and conn.initialize_result is not None and conn.first_request_index is None:
        conn.first_request_index = call.index
    if call.method == conn.protocol.logout_method:
        for session in conn.sessions.values():
            session.active = False
    elif call.session:
        _apply_session_call(conn, call.session, call)


def apply_response(conn: Connection, call: Call, response: Response, *, is_valid: bool) -> None:
    """Applies a response of the agent. `is_valid` is false if it violated the schema."""
    session = call.session
    if call.method in INITIALIZE_METHODS and call.sender == CLIENT:
        _apply_initialize_response(conn, call, response, is_valid)
    if session is None or call.sender != CLIENT:
        return
    if session.restore_request is call:
        session.restore_request = None
    if response.ok and call.method in _SESSION_END_METHODS:
        is_undefined = (
            conn.protocol is V1 and call.method == "session/delete" and call.session_was_active
        )
        session.is_deleted |= call.method == "session/delete"
        session.ended = not (session.active or session.restore_request or is_undefined)
    elif response.ok and (call.method in SETUP_METHODS or "sessionId" in response.result):
        session.is_known = session.active = True
        session.ended = session.is_deleted = False
        session.was_restored |= call.method != "session/new"
        session.opened_index = conn.index if session.opened_index is None else session.opened_index


def apply_announcement(conn: Connection, parent: Session, update: Message) -> None:
    """Attaches the child of a `subagent_update` to `parent`, unless it is already in use."""
    id = get_string(update, "sessionId")
    parent.has_children = True
    if id is None:
        return
    if (child := conn.get_session(id)).opened_index is None and child is not parent.root:
        child.parent, child.is_known, child.opened_index = parent, True, conn.index
    child.state_unknown |= parent.state_unknown


def apply_disconnect(conn: Connection, sender: Side, event: Eof | Exit) -> None:
    """Applies the EOF or exit of `sender`."""
    if sender == AGENT:
        conn.agent_disconnected = True
        if isinstance(event, Exit):
            conn.agent_exit = conn.index, event.status
    elif not conn.agent_disconnected:
        conn.client_disconnected = True
        conn.closed_while_idle = (
            not conn.pending_requests[CLIENT] and not conn.pending_requests[AGENT]
        )


def _apply_session_call(conn: Connection, session: Session, call: Call) -> None:
    session.is_known = True
    call.session_was_active = session.active
    if call.method == "session/cancel" or call.method in _SESSION_END_METHODS:
        conn.turn_tracker.handle_cancel(session.id)
    if call.method == "session/prompt":
        call.turn = conn.turn_tracker.start_turn(session.id, call.id)
        session.turns.append(call)
        call.overlapped = len(session.turns) > 1
        session.turns[0].overlapped |= call.overlapped
    elif call.method in RESTORE_METHODS:
        session.restore_request, session.was_restored, session.ended = call, True, False
        if conn.protocol is V2 and call.params.get("replayFrom") is None:
            session.replayed_request = call
    elif call.method in _SESSION_END_METHODS:
        session.active = False


def is_late_initialize(conn: Connection, call: Call) -> bool:
    """Whether `call` repeats `initialize` after another request, which has no effect in v2."""
    first_index = conn.first_request_index
    return conn.protocol is V2 and first_index is not None and first_index < call.index


def select_offered_version(conn: Connection, call: Call) -> None:
    """Selects the version that the `initialize` request `call` offers, if it has rules."""
    version = get_integer(call.params, "protocolVersion")
    if version in CHECKED_VERSIONS and not is_late_initialize(conn, call):
        _select_version(conn, version)


def select_answered_version(conn: Connection, call: Call, response: Response) -> None:
    """Selects the version that is in effect after the `response` to the `initialize` `call`."""
    if is_late_initialize(conn, call):
        return
    result = response.result if response.ok else conn.initialize_result
    is_v2_error = result is None and response.code == UNSUPPORTED_VERSION
    _select_version(conn, V2.number if is_v2_error else get_integer(result, "protocolVersion"))
    if response.ok and (conn.initialize_result is None or conn.protocol is V2):
        conn.capabilities[CLIENT] = _get_offered_capabilities(conn, call)


def _select_version(conn: Connection, version: int | None) -> None:
    conn.version = conn.protocol.number if version is None else version
    is_change = conn.version in CHECKED_VERSIONS and conn.version != conn.protocol.number
    if is_change and not conn.turn_tracker.get_open_turns():
        conn.protocol = VERSIONS[conn.version]
        conn.turn_tracker = conn.protocol.create_turn_tracker()


def _get_offered_capabilities(conn: Connection, call: Call) -> Message | None:
    """Returns None if they are malformed, or are under the key of another version."""
    offered = conn.protocol.get_capabilities(CLIENT, call.params)
    is_same_version = get_integer(call.params, "protocolVersion") == conn.protocol.number
    return offered if (offered or is_same_version) and not call.is_invalid else None


def _apply_initialize_request(conn: Connection, call: Call) -> None:
    offered = _get_offered_capabilities(conn, call)
    if conn.initialize_request is None:
        conn.initialize_request, conn.handshake_indexes = call, (call.index, None)
        conn.capabilities[CLIENT] = offered
    elif conn.protocol is V1 and offered != conn.capabilities[CLIENT]:
        conn.capabilities[CLIENT] = None  # v1 leaves a second handshake undefined.


def _apply_initialize_response(
    conn: Connection, call: Call, response: Response, is_valid: bool
) -> None:
    if not response.ok and conn.initialize_result is None:
        conn.initialize_request = None
    if not response.ok or is_late_initialize(conn, call):
        return
    offered = conn.protocol.get_capabilities(AGENT, response.result)
    is_repeat = conn.initialize_result is not None
    is_ambiguous = is_repeat and conn.protocol is V1 and offered != conn.capabilities[AGENT]
    conn.capabilities[AGENT] = offered if is_valid and not is_ambiguous else None
    conn.initialize_request, conn.initialize_result = call, response.result
    conn.handshake_indexes = call.index, conn.index
