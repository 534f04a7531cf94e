"""The timing of history around `session/load` and `session/resume` in v1."""

from acp_harness.rules.assertions import check_method_exists
from acp_harness.rules.common.responses import mark_exercised_on_next_response
from acp_harness.rules.common.session_restore import (
    LOAD_REPLAY_FIRST,
    LOAD_REPLAYS_ALL,
    RESUME_NO_REPLAY,
)
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    CHUNK_KINDS,
    HISTORY_KINDS,
    RESTORE_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Loading, resuming and closing", versions=(1,))


class _Replay:
    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self.completed_load: tuple[int, int] | None = None
        """The request and response indexes of a load, until the client's next call."""
        self.notice_index: int | None = None
        """A notice during the load. It was replayed if history both precedes and follows it."""


def _is_idle(session: Session) -> bool:
    """Whether `session` has no turn or child whose updates could be mistaken for history."""
    return not session.turns and not session.has_children


@section.on_session_call()
def _reset_replay_state(conn: Connection, session: Session, call: Call) -> None:
    if call.sender == CLIENT:
        replay = session.check_state.get_instance(_Replay)
        replay.completed_load = None
        if call.method in RESTORE_METHODS:
            replay.kinds.clear()


@section.on_update_outside_turn(*HISTORY_KINDS)
def _check_history_timing(conn: Connection, session: Session, update: Message) -> None:
    if not session.was_restored or not _is_idle(session):
        return
    replay, kind, call = (
        session.check_state.get_instance(_Replay),
        update["sessionUpdate"],
        session.restore_request,
    )
    if call and call.method == "session/load":
        if replay.notice_index is not None and replay.kinds:
            conn.report_violation(
                LOAD_REPLAYS_ALL,
                AGENT,
                "no notice in a replay",
                "a notice between replayed updates",
                call.index,
                clause="notice",
                offending_index=replay.notice_index,
            )
        replay.notice_index = None
        replay.kinds.add(kind)
    elif call and not session.active:  # An active session's last updates may cross the request.
        conn.report_violation(RESUME_NO_REPLAY, AGENT, "no history", "history replayed", call.index)
    elif replay.completed_load and _is_history(kind, replay.kinds):
        got = "history after the answer"
        conn.report_violation(
            LOAD_REPLAY_FIRST, AGENT, "all history first", got, *replay.completed_load
        )


@section.on_update("notice")
def _record_notice(conn: Connection, session: Session, update: Message) -> None:
    if session.restore_request and not session.active:
        session.check_state.get_instance(_Replay).notice_index = conn.index


def _is_history(kind: str, replayed: set[str]) -> bool:
    """Whether a `kind` update is history. A greeting or tool call may also be live."""
    if kind == "agent_message_chunk":
        return "user_message_chunk" in replayed and kind not in replayed
    return kind in CHUNK_KINDS


@section.on_session_response("session/load")
def _check_load_result(conn: Connection, session: Session, call: Call, response: Response) -> None:
    replay = session.check_state.get_instance(_Replay)
    if response.ok and _is_idle(session):
        replay.completed_load = call.index, conn.index
    if response.ok and replay.kinds:
        mark_exercised_on_next_response(conn, LOAD_REPLAY_FIRST, AGENT)
    check_method_exists(conn, LOAD_REPLAYS_ALL, call, response, "error")
