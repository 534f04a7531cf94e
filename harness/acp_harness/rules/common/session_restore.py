"""Restoring a session, with or without its history, and closing it."""

from acp_harness.protocol import Turn
from acp_harness.rules.assertions import check_method_exists, check_success
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response, Session
from acp_harness.wire.transcript import AGENT

section = Section("Loading, resuming and closing")

LOAD_REPLAYS_ALL = section.add_rule(
    "load.replays-all",
    "`session/load` succeeds and sends the entire conversation, the user's part included, as "
    "updates. Notices SHOULD NOT be replayed.",
    ("agent", "probe"),
    Spec(
        "The Agent MUST replay the entire conversation to the Client in the form of "
        "`session/update` notifications"
    ),
    Functional(
        name="error",
        summary="An advertised `session/load` succeeds for a session of this connection.",
    ),
    Spec(
        "Live-only notices are not conversation history and SHOULD NOT be replayed.", name="notice"
    ),
    Spec(
        'For `{ "type": "start" }`, the Agent MUST replay all retained conversation history as '
        "`session/update` notifications before returning a successful response.",
        page="session-setup#resuming-sessions",
        summary="`session/resume` with `replayFrom` sends all retained history as updates.",
        versions=(2,),
    ),
    Functional(
        name="error",
        summary="A replay succeeds for a session of this connection.",
        page="session-setup#resuming-sessions",
        versions=(2,),
    ),
    Spec(
        "Notices, which are live-only and SHOULD NOT be replayed.",
        page="session-setup#replay-contents",
        name="notice",
        versions=(2,),
    ),
    page="session-setup#loading-a-session",
    required_capability="agentCapabilities.loadSession",
)


LOAD_REPLAY_FIRST = section.add_rule(
    "load.replay-first",
    "The replay is complete before `session/load` is answered.",
    ("agent", "probe"),
    Spec(
        "When all the conversation entries have been streamed to the Client, the Agent MUST "
        "respond to the original `session/load` request."
    ),
    Spec(
        "When the Agent finishes replaying the requested session, it MUST send "
        "`replay_complete` exactly once, after the last replayed update and before the "
        "response.",
        page="session-setup#replay-complete",
        summary="All history precedes `replay_complete`.",
        versions=(2,),
    ),
    page="session-setup#loading-a-session",
    required_capability="agentCapabilities.loadSession",
)


RESUME_SUCCEEDS = section.add_rule(
    "resume.succeeds",
    "After `session/resume`, the session can be prompted.",
    ("agent", "probe"),
    Functional(
        "it restores the session context, reconnects to the requested MCP servers, and returns "
        "once the session is ready to continue."
    ),
    Spec(
        "Agents that advertise `capabilities.session` MUST support `session/resume`, which "
        "Clients use to reconnect to existing sessions.",
        page="session-setup#resuming-sessions",
        versions=(2,),
    ),
    page="session-setup#resuming-a-session",
    required_capability="sessionCapabilities.resume",
)


RESUME_NO_REPLAY = section.add_rule(
    "resume.no-replay",
    "`session/resume` is answered without first replaying messages, thoughts or tool calls.",
    ("agent", "passive"),
    Spec(
        "Unlike `session/load`, the Agent MUST NOT replay the conversation history via "
        "`session/update` notifications before responding."
    ),
    Spec(
        "When `replayFrom` is omitted or `null`, the Agent MUST NOT replay the conversation "
        "history via `session/update` notifications before responding.",
        page="session-setup#resuming-sessions",
        summary="`session/resume` without `replayFrom` replays no message.",
        versions=(2,),
    ),
    page="session-setup#resuming-a-session",
    required_capability="sessionCapabilities.resume",
)


CLOSE_SUCCEEDS = section.add_rule(
    "close.succeeds",
    "`session/close` returns an empty result, also for a session that is not active.",
    ("agent", "probe"),
    Functional("On success, the Agent responds with an empty result object"),
    Spec(
        "If the session does not exist or is not active, for example because it was already "
        "closed, the Agent SHOULD respond with the same empty result.",
        name="inactive",
    ),
    Spec(
        "Agents that advertise `capabilities.session` MUST support `session/close`, which tells "
        "the Agent to cancel any ongoing work for a session and free any resources associated "
        "with that active session.",
        page="session-setup#closing-active-sessions",
        versions=(2,),
    ),
    Spec(
        "If the session does not exist or is not active, for example because it was already "
        "closed, the Agent SHOULD respond with the same empty result.",
        page="session-setup#closing-active-sessions",
        name="inactive",
        versions=(2,),
    ),
    page="session-setup#closing-a-session",
    required_capability="sessionCapabilities.close",
)


CLOSE_CANCELS = section.add_rule(
    "close.cancels",
    "Closing a session cancels its open turn, and its children, as `session/cancel` would.",
    ("agent", "probe"),
    Spec(
        "The Agent MUST cancel any ongoing work for that session as if `session/cancel` had been "
        "called, then free the resources associated with the session."
    ),
    Spec(
        "When closing cancels active foreground work, the Agent MUST send the final updates for "
        'that work and the idle `state_update` with `stopReason: "cancelled"` before responding '
        "successfully to `session/close`.",
        page="session-setup#closing-active-sessions",
        versions=(2,),
    ),
    Spec(
        "Before responding to `session/close`, the Agent MUST cancel every pending permission "
        "request and elicitation scoped to that session with `$/cancel_request`.",
        page="session-setup#closing-active-sessions",
        name="requests",
        versions=(2,),
    ),
    Inferred(
        "After the close response, the Agent sends no notifications or requests for the session "
        "on that connection.",
        page="session-setup#closing-active-sessions",
        name="silent",
        versions=(2,),
    ),
    page="session-setup#closing-a-session",
    required_capability="sessionCapabilities.close",
)


@section.on_session_response("session/close")
def _check_close_result(conn: Connection, session: Session, call: Call, response: Response) -> None:
    if call.session_was_active:
        check_success(conn, CLOSE_SUCCEEDS, call, response)
    elif not session.parent:
        check_success(conn, CLOSE_SUCCEEDS, call, response, "inactive")


class _Resumption:
    has_history = False
    was_resumed = False


@section.on_session_response("session/resume")
def _check_resume_result(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    state = session.check_state.get_instance(_Resumption)
    state.was_resumed = response.ok
    if (
        response.ok
        and not session.active
        and state.has_history
        and not call.params.get("replayFrom")
    ):
        conn.mark_exercised(RESUME_NO_REPLAY, AGENT)
    check_method_exists(conn, RESUME_SUCCEEDS, call, response)


@section.on_turn_end()
def _record_prompt_after_resume(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    state = session.check_state.get_instance(_Resumption)
    state.has_history |= turn.error is None
    if turn.error is None and state.was_resumed:
        conn.mark_exercised(RESUME_SUCCEEDS, AGENT)
