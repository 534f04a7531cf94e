"""Sessions of one connection do not affect each other."""

from collections import deque
from typing import Final

from acp_harness.protocol import Turn
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Functional, Inferred
from acp_harness.rules.section import Section
from acp_harness.rules.state import PERMISSION_METHOD, Call, Connection, Response, Session
from acp_harness.rules.values import format_value, join_text
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_string,
    get_text,
)
from acp_harness.wire.transcript import AGENT, Message

section = Section("Session isolation")

CANCEL_OTHER_SESSION = section.add_rule(
    "cancel.other-session",
    "Cancelling or closing one session does not cancel the turn of another.",
    ("agent", "probe"),
    Functional(),
    page="session-setup",
)
SESSION_ISOLATION = section.add_rule(
    "session.isolation",
    "A session does not get the prompt of another session as its title or as a user message.",
    ("agent", "probe"),
    Inferred(),
    page="session-setup",
)

MIN_TEXT_LENGTH: Final = 8
"""A shorter text may occur in two sessions by chance."""
MAX_TEXT_LENGTH: Final = 200
MAX_RECENT_PROMPTS: Final = 100


class _Interference:
    """What happened elsewhere, or at the user's request, during one turn."""

    other_cancel: Call | None = None
    was_declined = False
    """The client did not approve a request, which an agent may take as a cancel."""


class _OwnTexts(BoundedDict[str, None]):
    """The prompts, replayed user messages and client-set titles of one session."""

    is_complete = False
    """The session was created on this connection."""
    title: str | None = None


class _RecentPrompts(deque[tuple[Session, int, str]]):
    def __init__(self) -> None:
        super().__init__(maxlen=MAX_RECENT_PROMPTS)


@section.on_session_call("session/cancel", "session/close", "session/delete")
def _record_cancel_in_other_turns(conn: Connection, session: Session, call: Call) -> None:
    for turn in conn.turn_tracker.get_open_turns():
        other = conn.get_session(turn.session_id)
        for prompt in other.turns if other is not session.root else ():
            prompt.check_state.get_instance(_Interference).other_cancel = call


@section.on_session_response(PERMISSION_METHOD, "elicitation/create")
def _record_declined_request(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    outcome = get_nested(response.result, "outcome")
    id = get_string(outcome, "optionId") if get_text(outcome, "outcome") == "selected" else None
    kinds = collect_strings(
        (
            option
            for option in get_array(call.params, "options")
            if get_nested(option, "optionId") == id
        ),
        "kind",
    )
    is_approved = response.result.get("action") == "accept" or any(
        kind.startswith("allow") for kind in kinds
    )
    for prompt in () if is_approved or call.withdrawn else session.root.turns:
        prompt.check_state.get_instance(_Interference).was_declined = True


@section.on_turn_end()
def _check_turn_unaffected(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    interference = call.check_state.get_instance(_Interference)
    cancel = interference.other_cancel
    if (
        cancel is None
        or turn.cancel_requested
        or call.withdrawn
        or call.overlapped
        or interference.was_declined
    ):
        return
    if turn.stop_reason == "cancelled":
        expected = f"the turn of {format_value(session.id)} to continue"
        got = f"cancelled after {cancel.method} for {format_value(cancel.params['sessionId'])}"
        conn.report_violation(CANCEL_OTHER_SESSION, AGENT, expected, got, call.index, cancel.index)
    elif turn.error is None:
        conn.mark_exercised(CANCEL_OTHER_SESSION, AGENT)


def _normalize_text(text: str) -> str:
    """Undoes the changes that turn a prompt into a title, except for its truncation."""
    return " ".join(text[:MAX_TEXT_LENGTH].split()).rstrip(".… ").lower()


@section.on_session_response("session/new")
def _record_new_session(conn: Connection, session: Session, call: Call, response: Response) -> None:
    session.check_state.get_instance(_OwnTexts).is_complete = True


@section.on_session_call("session/prompt", "session/set_title")
def _record_own_text(conn: Connection, session: Session, call: Call) -> None:
    blocks = get_array(call.params, "prompt")
    for text in {
        join_text(blocks),
        *collect_strings(blocks, "text"),
        get_text(call.params, "title"),
    }:
        if text := _normalize_text(text):
            session.check_state.get_instance(_OwnTexts)[text] = None
            conn.check_state.get_instance(_RecentPrompts).append((session, call.index, text))


def _check_text_origin(conn: Connection, session: Session, description: str, raw_text: str) -> None:
    own, text = session.check_state.get_instance(_OwnTexts), _normalize_text(raw_text)
    others = [
        prompt
        for prompt in conn.check_state.get_instance(_RecentPrompts)
        if prompt[0] is not session
    ]
    if len(text) < MIN_TEXT_LENGTH or not others or session.parent or own.has_evicted:
        return
    conn.mark_exercised(SESSION_ISOLATION, AGENT)
    source = next((prompt for prompt in others if prompt[2].startswith(text)), None)
    if source and not any(text in own_text for own_text, _ in own.items()):
        expected = f"{description} of {format_value(session.id)} itself"
        got = f"the prompt of {format_value(source[0].id)}, {format_value(raw_text)}"
        conn.report_violation(SESSION_ISOLATION, AGENT, expected, got, source[1])


def _check_title(conn: Connection, session: Session, title: str) -> None:
    """Skips a stored session of unknown title and history, which may have had the same prompt."""
    own = session.check_state.get_instance(_OwnTexts)
    if title != own.title and (own.is_complete or own.title is not None):
        _check_text_origin(conn, session, "a title", title)
    own.title = title


@section.on_update("session_info_update")
def _check_updated_title(conn: Connection, session: Session, update: Message) -> None:
    if title := get_string(update, "title"):
        _check_title(conn, session, title)


@section.on_response("session/list")
def _check_listed_titles(conn: Connection, call: Call, response: Response) -> None:
    for listed in get_array(response.result, "sessions"):
        session = conn.sessions.get(get_text(listed, "sessionId"))
        if session and (title := get_string(listed, "title")):
            _check_title(conn, session, title)


@section.on_update("user_message", "user_message_chunk")
def _check_user_message(conn: Connection, session: Session, update: Message) -> None:
    own, text = session.check_state.get_instance(_OwnTexts), join_text(update.get("content"))
    if own.is_complete:
        _check_text_origin(conn, session, "a user message", text)
    elif session.is_replaying:
        own[_normalize_text(text)] = None
        own.title = own.title or ""
