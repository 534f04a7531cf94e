"""`session/resume` in v2: the replay, its marker, the state snapshot and then the response."""

from collections import defaultdict
from typing import Final

from acp_harness.rules.assertions import is_standard_value
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Spec
from acp_harness.rules.common.responses import mark_exercised_on_next_response
from acp_harness.rules.common.session_list import SessionDirectory, may_be_same_path
from acp_harness.rules.common.session_restore import (
    LOAD_REPLAY_FIRST,
    LOAD_REPLAYS_ALL,
    RESUME_NO_REPLAY,
)
from acp_harness.rules.model import Rule
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response, Session
from acp_harness.rules.state_transitions import has_pending_creation
from acp_harness.rules.v2.foreground import MESSAGE_KINDS, USER_MESSAGE_KINDS, get_foreground
from acp_harness.rules.v2.prompts import MAX_COMPARED_LENGTH, Submissions
from acp_harness.rules.v2.tools import Items
from acp_harness.rules.values import format_value, join_text
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import INVALID_PARAMS
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Replay", versions=(2,))


REPLAY_COMPLETE = section.add_rule(
    "replay.complete",
    "A requested replay ends with one `replay_complete` for the session and for each announced "
    "child, before the response. No other message gets the marker.",
    ("agent", "passive"),
    Spec(
        "When the Agent finishes replaying the requested session, it MUST send "
        "`replay_complete` exactly once, after the last replayed update and before the "
        "response."
    ),
    Spec(
        "The Agent MUST NOT send the marker for `session/new` or when `replayFrom` is omitted "
        "or `null`.",
        name="unrequested",
    ),
    Spec(
        "The Agent MUST send `replay_complete` exactly once for each child it announces with "
        "`subagent_update` between the start of replay and a successful response.",
        page="session-setup#child-sessions",
        name="child",
    ),
    Spec("The Agent MUST NOT send the marker if it cannot finish the replay.", name="rejected"),
    Spec(
        "If two otherwise valid replay requests overlap for the same session on one connection, "
        "the Agent MUST either reject the second with `-32600` (Invalid request) or queue it "
        "until it has answered the first and sent the updates it held.",
        name="overlap",
    ),
    page="session-setup#replay-complete",
)
REPLAY_HISTORY_ONLY = section.add_rule(
    "replay.history-only",
    "A replay has no state update and no live update, and SHOULD have no old metadata and no "
    "unfinished tool call of ended work.",
    ("agent", "passive"),
    Spec("Agents MUST NOT replay historical `state_update` notifications as current activity."),
    Spec(
        "During replay, the Agent MUST hold live `session/update` notifications for that session "
        "until it sends `replay_complete` or returns an error.",
        page="session-setup#replay-complete",
        name="live",
    ),
    Spec(
        "Agents SHOULD NOT replay historical `usage_update`, `session_info_update`, "
        "`config_option_update`, or `available_commands_update` notifications.",
        page="session-setup#replay-contents",
        name="metadata",
    ),
    Spec(
        "A replayed tool call whose work is no longer running or waiting SHOULD have a final "
        "status (`completed`, `failed`, or `cancelled`).",
        page="session-setup#replay-contents",
        name="tool-status",
    ),
    Spec(
        "The Agent SHOULD delay requests such as `session/request_permission` and "
        "`elicitation/create` until it sends the marker or returns an error.",
        page="session-setup#replay-complete",
        name="request",
    ),
    page="session-setup#current-state-synchronization",
)
REPLAY_CHUNKS_CLEARED = section.add_rule(
    "replay.chunks-cleared",
    "Before it replays an entity as chunks, the agent sends an update that clears or replaces "
    "the chunked field.",
    ("agent", "passive"),
    Spec(
        "When replay reconstructs an entity from its beginning using chunks, the Agent MUST "
        "first send that entity's update with the same ID and the chunked field emptied:"
    ),
    page="session-setup#replay-contents",
)
REPLAY_MESSAGE_IDS = section.add_rule(
    "replay.message-ids",
    "A replayed prompt has the `messageId` of its response.",
    ("agent", "probe"),
    Spec(
        "A retained user message inserted by `session/prompt` MUST use the ID returned in that "
        "prompt response, including after reconnecting or restarting the Agent."
    ),
    page="session-setup#replay-contents",
)
REPLAY_ONE_AT_A_TIME = section.add_rule(
    "replay.one-at-a-time",
    "The client requests no second replay of a session while one is pending.",
    ("client", "passive"),
    Spec(
        "Clients SHOULD NOT request a second replay of the same session on the same connection "
        "while the first is pending."
    ),
    page="session-setup#replay-complete",
)
RESUME_STATE = section.add_rule(
    "resume.state",
    "A successful resume sends a `state_update` after any replay and before the response, and "
    "SHOULD send the session's title.",
    ("agent", "passive"),
    Spec(
        "For every successful resume, the Agent MUST send a current `state_update` after any "
        "requested history replay and before the resume response."
    ),
    Spec(
        "Agents SHOULD also send current session info through `session_info_update` after any "
        "requested history replay and before responding, even when `replayFrom` is omitted or "
        "`null`.",
        name="session-info",
    ),
    page="session-setup#current-state-synchronization",
)
RESUME_BAD_CURSOR = section.add_rule(
    "resume.bad-cursor",
    "An unsupported or malformed `replayFrom` fails with -32602.",
    ("agent", "probe"),
    Spec(
        "An Agent that does not support the supplied cursor type MUST reject `session/resume` "
        "with `-32602` (Invalid params). … It MUST NOT silently substitute another cursor or "
        "resume without replay."
    ),
    page="session-setup#resuming-sessions",
)
RESUME_FAILURE = section.add_rule(
    "resume.failure",
    "After a failed resume, an inactive session sends nothing more, and has withdrawn its "
    "requests.",
    ("agent", "probe"),
    Spec("After the error, it MUST NOT send further updates or requests for this attempt."),
    Spec(
        "Before returning the error, the Agent MUST cancel outstanding requests it sent for "
        "this attempt with `$/cancel_request`.",
        name="requests",
    ),
    page="session-setup#when-resume-fails",
)
RESUME_SAME_CWD = section.add_rule(
    "resume.same-cwd",
    "The client resumes a session in its own working directory.",
    ("client", "passive"),
    Spec("On `session/resume`, the Client MUST send the session's working directory."),
    page="session-setup#working-directory",
)

_ENTITIES: Final = {
    "user_message": ("user_message_chunk", "messageId", "content"),
    "agent_message": ("agent_message_chunk", "messageId", "content"),
    "agent_thought": ("agent_thought_chunk", "messageId", "content"),
    "session_message": ("session_message_chunk", "messageId", "content"),
    "tool_call_update": ("tool_call_content_chunk", "toolCallId", "content"),
    "terminal_update": ("terminal_output_chunk", "terminalId", "output"),
    "compaction_update": ("compaction_summary_chunk", "compactionId", "summary"),
}
"""The chunk kind, id key and chunked field of each upsert kind."""
_UPSERT_BY_CHUNK_KIND: Final = {entity[0]: kind for kind, entity in _ENTITIES.items()}
_CLAUSE_BY_LIVE_KIND: Final = {
    "state_update": (REPLAY_HISTORY_ONLY, ""),
    "notice": (LOAD_REPLAYS_ALL, "notice"),
    **dict.fromkeys(
        (
            "usage_update",
            "session_info_update",
            "config_option_update",
            "available_commands_update",
        ),
        (REPLAY_HISTORY_ONLY, "metadata"),
    ),
}


class _Replay:
    """What one session sent during one resume request."""

    def __init__(self) -> None:
        self.has_history = False
        self.marker_index: int | None = None
        self.state_index: int | None = None
        self.has_info = False
        self.message_index: int | None = None
        """The first message update that is not part of a replay."""
        self.live_updates: dict[str, tuple[int, Rule, str]] = {}
        """The index, rule and clause of each update kind in the replay that is not history."""
        self.cleared: BoundedDict[tuple[str, str], None] = BoundedDict()
        self.user_messages: BoundedDict[str, tuple[int, str]] = BoundedDict()
        """The first index and the text of each replayed user message, by id."""
        self.tool_call_ids: BoundedDict[str, None] = BoundedDict()


class _Resume:
    """The state of one resume request."""

    def __init__(self) -> None:
        self.replays: defaultdict[Session, _Replay] = defaultdict(_Replay)
        self.announced: dict[Session, int] = {}
        self.may_have_live_updates = False
        """The session had work at the request, whose updates may precede the replay."""


class _SessionInfo:
    has_title = False
    sent_kinds: set[str] | None = None
    """Those of `_CLAUSE_BY_LIVE_KIND` that it has sent; None if it predates the connection."""
    failure_index: int | None = None
    """The index of the error response of the last resume, if the session was inactive."""
    replay_indexes: tuple[int, int] | None = None
    """The marker and response indexes of a replay, until the client's next call."""


@section.on_session_call("session/resume")
def _check_resume_request(conn: Connection, session: Session, call: Call) -> None:
    foreground, cursor = get_foreground(session), call.params.get("replayFrom")
    call.check_state.get_instance(_Resume).may_have_live_updates = session.active and bool(
        session.turns or foreground.work or foreground.background or session.has_children
    )
    if cursor is not None and (kind := get_text(cursor, "type")) != "start":
        call.expect_error(
            RESUME_BAD_CURSOR,
            INVALID_PARAMS,
            "an unsupported replayFrom",
            is_certain=is_standard_value(kind),
        )
    if cursor is not None:
        conn.mark_exercised(REPLAY_ONE_AT_A_TIME, CLIENT)
    if pending := session.restore_request:
        if cursor is not None and pending.params.get("replayFrom") is not None:
            conn.report_violation(
                REPLAY_ONE_AT_A_TIME,
                CLIENT,
                "the first replay to end",
                "a second request",
                pending.index,
            )
        session.state_unknown = True  # Updates do not name the request that they belong to.
    if (cwd := session.check_state.get_instance(SessionDirectory).cwd) is not None:
        conn.mark_exercised(RESUME_SAME_CWD, CLIENT)
        if not may_be_same_path(cwd, requested := get_text(call.params, "cwd")):
            conn.report_violation(
                RESUME_SAME_CWD,
                CLIENT,
                f"the cwd {format_value(cwd)}",
                format_value(requested),
                session.opened_index,
            )


@section.on_session_call()
def _check_call_during_resume(conn: Connection, session: Session, call: Call) -> None:
    request = session.root.restore_request
    if call.sender == CLIENT:
        session.check_state.get_instance(_SessionInfo).replay_indexes = None
    elif (
        call.is_request
        and request
        and session.is_replaying
        and not conn.is_entry_invalid
        and not request.session_was_active
    ):
        conn.report_violation(
            REPLAY_HISTORY_ONLY,
            AGENT,
            "replay_complete first",
            call.method,
            request.index,
            clause="request",
        )


@section.on_update_outside_turn()
def _check_update_during_resume(conn: Connection, session: Session, update: Message) -> None:
    if (request := session.root.restore_request) is None:
        index = session.root.check_state.get_instance(_SessionInfo).failure_index
        # A pending `session/new` may issue the id that the failed resume named.
        if index and not (session.root.active or has_pending_creation(conn)):
            got = format_value(update.get("sessionUpdate"))
            conn.report_violation(RESUME_FAILURE, AGENT, "no update after the error", got, index)
        return
    resume, kind = request.check_state.get_instance(_Resume), get_text(update, "sessionUpdate")
    replay = resume.replays[session]
    if kind == "subagent_update":
        resume.announced.setdefault(conn.get_session(get_text(update, "sessionId")), conn.index)
    if kind == "state_update":
        replay.state_index = conn.index
    replay.has_info |= kind == "session_info_update"
    if not session.is_replaying:
        if kind in MESSAGE_KINDS and replay.message_index is None:
            replay.message_index = conn.index
    elif kind in _CLAUSE_BY_LIVE_KIND:
        if not request.session_was_active or (
            replay.has_history and not resume.may_have_live_updates
        ):
            sent_kinds = session.check_state.get_instance(_SessionInfo).sent_kinds
            is_new = sent_kinds is not None and kind not in {"state_update", *sent_kinds}
            rule, clause = (REPLAY_HISTORY_ONLY, "live") if is_new else _CLAUSE_BY_LIVE_KIND[kind]
            replay.live_updates.setdefault(kind, (conn.index, rule, clause))
    elif kind in _ENTITIES or kind in _UPSERT_BY_CHUNK_KIND:
        replay.has_history = True
        _check_replayed_entity(conn, request, replay, kind, update)


@section.on_session_response("session/new")
def _start_kind_record(conn: Connection, session: Session, call: Call, response: Response) -> None:
    session.check_state.get_instance(_SessionInfo).sent_kinds = set()


@section.on_update(*_CLAUSE_BY_LIVE_KIND)
def _record_sent_kind(conn: Connection, session: Session, update: Message) -> None:
    if (sent_kinds := session.check_state.get_instance(_SessionInfo).sent_kinds) is not None:
        sent_kinds.add(update["sessionUpdate"])


def _check_replayed_entity(
    conn: Connection, request: Call, replay: _Replay, kind: str, update: Message
) -> None:
    upsert_kind = _UPSERT_BY_CHUNK_KIND.get(kind, kind)
    _, id_key, field = _ENTITIES[upsert_kind]
    id = get_text(update, id_key)
    if upsert_kind == "user_message":
        index, text = replay.user_messages.get(id) or (conn.index, "")
        text = (text if kind != upsert_kind else "") + join_text(update.get("content"))
        replay.user_messages[id] = index, text[:MAX_COMPARED_LENGTH]
    elif upsert_kind == "tool_call_update":
        replay.tool_call_ids[id] = None
    if kind == upsert_kind:
        if field in update:
            replay.cleared[upsert_kind, id] = None
            conn.mark_exercised(REPLAY_CHUNKS_CLEARED, AGENT)
    elif (upsert_kind, id) not in replay.cleared and not request.check_state.get_instance(
        _Resume
    ).may_have_live_updates:
        expected = f"{upsert_kind} with an empty {field} first"
        conn.report_violation(REPLAY_CHUNKS_CLEARED, AGENT, expected, kind, request.index)


@section.on_update("replay_complete")
def _check_marker(conn: Connection, session: Session, update: Message) -> None:
    request = session.root.restore_request
    if request is None or request.params.get("replayFrom") is None:
        expected = "no marker without a pending replay"
        conn.report_violation(
            REPLAY_COMPLETE, AGENT, expected, "replay_complete", clause="unrequested"
        )
        return
    replay = request.check_state.get_instance(_Resume).replays[session]
    if replay.marker_index is not None:
        conn.report_violation(
            REPLAY_COMPLETE,
            AGENT,
            "one marker",
            "a second",
            request.index,
            replay.marker_index,
            clause="child" * bool(session.parent),
        )
        return
    replay.marker_index = conn.index
    if replay.has_history:
        conn.mark_exercised(REPLAY_HISTORY_ONLY, AGENT)
    for kind, (index, rule, clause) in replay.live_updates.items():
        conn.report_violation(
            rule,
            AGENT,
            "only history before replay_complete",
            kind,
            request.index,
            clause=clause,
            offending_index=index,
        )
    _check_replayed_prompt_ids(conn, session, replay)


def _check_replayed_prompt_ids(conn: Connection, session: Session, replay: _Replay) -> None:
    accepted = session.check_state.get_instance(Submissions).accepted
    missing = {
        text: (id, index)
        for id, (index, text) in accepted.items()
        if text and id not in replay.user_messages
    }
    for id, (index, text) in replay.user_messages.items():
        if id in accepted:
            conn.mark_exercised(REPLAY_MESSAGE_IDS, AGENT)
        elif text in missing and not replay.user_messages.has_evicted:
            expected = f"the messageId {format_value(missing[text][0])}"
            conn.report_violation(
                REPLAY_MESSAGE_IDS,
                AGENT,
                expected,
                format_value(id),
                missing[text][1],
                offending_index=index,
            )


@section.on_session_response("session/resume")
def _check_failed_resume(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    has_failed = not (response.ok or session.active)
    session.check_state.get_instance(_SessionInfo).failure_index = (
        conn.index if has_failed else None
    )
    if not has_failed:
        return
    mark_exercised_on_next_response(conn, RESUME_FAILURE, AGENT)
    for request in conn.get_pending_calls(AGENT):
        if (
            request.session
            and request.session.root is session
            and request.index > call.index
            and not request.withdrawn
        ):
            expected = f"$/cancel_request for {request.method} before the error"
            conn.report_violation(
                RESUME_FAILURE,
                AGENT,
                expected,
                "none",
                call.index,
                request.index,
                clause="requests",
            )


@section.on_session_response("session/resume")
def _check_rejected_cursor(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    index = call.check_state.get_instance(_Resume).replays[session].marker_index
    if index and response.code == INVALID_PARAMS and call.expects_error_under(RESUME_BAD_CURSOR):
        expected = "no marker for a rejected replayFrom"
        conn.report_violation(
            REPLAY_COMPLETE, AGENT, expected, "one", call.index, index, clause="rejected"
        )


@section.on_session_response("session/resume")
def _check_resume_order(conn: Connection, session: Session, call: Call, response: Response) -> None:
    if (
        not response.ok
        or call.expects_error_under(RESUME_BAD_CURSOR)
        or any(error.is_certain for error in call.expected_errors)
    ):
        return
    resume, is_replay = (
        call.check_state.get_instance(_Resume),
        call.params.get("replayFrom") is not None,
    )
    replay, info = resume.replays[session], session.check_state.get_instance(_SessionInfo)
    if is_replay:
        _check_markers_sent(conn, session, call, resume)
    conn.mark_exercised(RESUME_STATE, AGENT)
    if replay.state_index is None or replay.state_index < (replay.marker_index or 0):
        expected = "a state_update after any replay and before the response"
        conn.report_violation(
            RESUME_STATE, AGENT, expected, "none", call.index, replay.marker_index
        )
    elif info.has_title and not replay.has_info:
        expected = "a session_info_update before the response"
        conn.report_violation(
            RESUME_STATE, AGENT, expected, "none", call.index, clause="session-info"
        )
    if not resume.may_have_live_updates and get_foreground(session).state == "idle":
        _check_idle_resume(conn, session, call, replay)


def _check_markers_sent(conn: Connection, session: Session, call: Call, resume: _Resume) -> None:
    conn.mark_exercised(REPLAY_COMPLETE, AGENT)
    if resume.replays[session].marker_index is None:
        conn.report_violation(
            REPLAY_COMPLETE, AGENT, "replay_complete before the response", "none", call.index
        )
    for child, index in () if resume.may_have_live_updates else resume.announced.items():
        if resume.replays[child].marker_index is None:
            got = f"none for {format_value(child.id)}"
            conn.report_violation(
                REPLAY_COMPLETE,
                AGENT,
                "a marker for each child",
                got,
                call.index,
                index,
                clause="child",
            )


def _check_idle_resume(conn: Connection, session: Session, call: Call, replay: _Replay) -> None:
    """In a session without foreground work, every message is history and every tool has ended."""
    if replay.message_index is not None:
        rule, expected = (
            (RESUME_NO_REPLAY, "no history")
            if replay.marker_index is None
            else (LOAD_REPLAY_FIRST, "all history before replay_complete")
        )
        conn.report_violation(
            rule,
            AGENT,
            expected,
            "a message",
            call.index,
            replay.marker_index,
            offending_index=replay.message_index,
        )
    if replay.marker_index is not None:
        session.check_state.get_instance(_SessionInfo).replay_indexes = (
            replay.marker_index,
            conn.index,
        )
    if replay.has_history:
        mark_exercised_on_next_response(conn, LOAD_REPLAY_FIRST, AGENT)
    items = session.check_state.get_instance(Items)
    for id, _ in () if get_foreground(session).background else replay.tool_call_ids.items():
        if (item := items.get(("tool_call", id))) and not item.is_finished:
            got = f"{format_value(id)} still {format_value(item.status)}"
            conn.report_violation(
                REPLAY_HISTORY_ONLY,
                AGENT,
                "a final status in the replay",
                got,
                clause="tool-status",
                offending_index=item.last_index,
            )


@section.on_update(*USER_MESSAGE_KINDS)
def _check_no_history_after_response(conn: Connection, session: Session, update: Message) -> None:
    indexes = session.check_state.get_instance(_SessionInfo).replay_indexes
    if indexes and not get_foreground(session).work:
        conn.report_violation(
            LOAD_REPLAY_FIRST,
            AGENT,
            "all history before replay_complete",
            "a user message after the response",
            *indexes,
        )


@section.on_update("session_info_update")
def _record_title(conn: Connection, session: Session, update: Message) -> None:
    if "title" in update:
        session.check_state.get_instance(_SessionInfo).has_title = update["title"] is not None
