"""Cancelling a turn in v1, where the client resolves the pending permission requests."""

from collections.abc import Iterable

from acp_harness.protocol import Turn
from acp_harness.rules.assertions import describe_response, describe_turn_end
from acp_harness.rules.common.cancellation import (
    CANCEL_NO_LATE_UPDATES,
    CANCEL_PERMISSION,
    CANCEL_STOP_REASON,
    MAX_DELIVERY_SECONDS,
    StopAttempt,
    get_stop_attempt,
)
from acp_harness.rules.common.responses import mark_exercised_on_next_response
from acp_harness.rules.common.session_restore import CLOSE_CANCELS
from acp_harness.rules.common.tools import ToolCalls
from acp_harness.rules.model import RULES, Rule
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    HISTORY_KINDS,
    PERMISSION_METHOD,
    RESTORE_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Cancelling turns", versions=(1,))


class _PermissionCancel:
    """The cancel that was sent while a permission request was pending."""

    cancel: Call | None = None
    is_certain = False


class _CancelledTurn:
    evidence_indexes: tuple[int, int, int] | None = None
    """The prompt, cancel and response indexes, until the client's next request in the session."""


def _get_pending_permissions(conn: Connection, session: Session) -> list[Call]:
    return [
        call
        for call in conn.get_pending_calls(AGENT)
        if call.method == PERMISSION_METHOD and call.session is session and not call.is_invalid
    ]


def _get_permission_clause(session: Session) -> tuple[Rule, str]:
    return (RULES["subagent.answers"], "cancelled") if session.parent else (CANCEL_PERMISSION, "")


@section.on_session_call("session/cancel", "session/close")
def _record_stop_request(conn: Connection, session: Session, call: Call) -> None:
    if conn.checks_suppressed or conn.is_entry_invalid or not (session.turns or session.parent):
        return
    stop = get_stop_attempt(session)
    stop.request = stop.request or call
    for request in (
        _get_pending_permissions(conn, session) if call.method == "session/cancel" else ()
    ):
        pending = request.check_state.get_instance(_PermissionCancel)
        arrived = (
            conn.last_read_index[CLIENT] > request.index
            or call.at - request.at >= MAX_DELIVERY_SECONDS
        )
        pending.cancel, pending.is_certain = call, arrived


@section.on_session_response(PERMISSION_METHOD)
def _check_permission_outcome(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    if call.withdrawn:
        return
    stop, pending = get_stop_attempt(session), call.check_state.get_instance(_PermissionCancel)
    in_this_turn = not session.turns or session.turns[0].index < call.index
    if stop.request and in_this_turn and response.ok and not conn.checks_suppressed:
        stop.blocked = call.index, conn.index
    if pending.cancel is None:
        return
    rule, clause = _get_permission_clause(session)
    if get_nested(response.result, "outcome", "outcome") == "cancelled":
        conn.mark_exercised(rule, CLIENT)
    elif pending.is_certain:
        evidence_indexes = call.index, pending.cancel.index
        conn.report_violation(
            rule,
            CLIENT,
            'outcome "cancelled"',
            describe_response(response),
            *evidence_indexes,
            clause=clause,
        )


def _report_unanswered_permissions(conn: Connection, requests: Iterable[Call]) -> None:
    for request in requests:
        pending = request.check_state.get_instance(_PermissionCancel)
        if request.session and pending.cancel and pending.is_certain and not request.withdrawn:
            (rule, clause), cancel = _get_permission_clause(request.session), pending.cancel.index
            conn.report_violation(
                rule,
                CLIENT,
                'outcome "cancelled"',
                "no answer",
                request.index,
                clause=clause,
                offending_index=cancel,
            )


@section.on_session_call("session/prompt", *RESTORE_METHODS)
def _check_permissions_before_next_request(conn: Connection, session: Session, call: Call) -> None:
    cancelled_turn = session.check_state.get_instance(_CancelledTurn)
    if cancelled_turn.evidence_indexes:
        _report_unanswered_permissions(conn, _get_pending_permissions(conn, session))
    cancelled_turn.evidence_indexes = None


@section.on_finish()
def _check_permissions_at_disconnect(conn: Connection) -> None:
    if conn.client_disconnected:
        _report_unanswered_permissions(conn, conn.get_pending_calls(AGENT))


@section.on_turn_end()
def _check_cancelled_stop_reason(
    conn: Connection, session: Session, call: Call, turn: Turn
) -> None:
    stop = call.check_state.get_instance(StopAttempt)
    if stop.request is None or call.overlapped:
        return
    rule = CLOSE_CANCELS if stop.request.method == "session/close" else CANCEL_STOP_REASON
    if turn.stop_reason == "cancelled":
        conn.mark_exercised(rule, AGENT)
        if rule is CANCEL_STOP_REASON:
            mark_exercised_on_next_response(conn, CANCEL_NO_LATE_UPDATES, AGENT)
            session.check_state.get_instance(_CancelledTurn).evidence_indexes = (
                call.index,
                stop.request.index,
                conn.index,
            )
    # Unless it was waiting for the client, the turn may have ended before the cancel was read.
    elif stop.blocked and not call.withdrawn:
        evidence_indexes = call.index, stop.request.index, *stop.blocked
        conn.report_violation(
            rule, AGENT, 'stopReason "cancelled"', describe_turn_end(turn), *evidence_indexes
        )


@section.on_update_outside_turn(*HISTORY_KINDS)
def _check_no_updates_after_cancel(conn: Connection, session: Session, update: Message) -> None:
    if (
        session.turns
        or session.has_children
        or not (
            evidence_indexes := session.check_state.get_instance(_CancelledTurn).evidence_indexes
        )
    ):
        return
    tool = session.check_state.get_instance(ToolCalls).calls.get(get_text(update, "toolCallId"))
    if (
        tool is None or tool.index > evidence_indexes[0]
    ):  # An earlier turn's tool may run in the background.
        got = f"{update['sessionUpdate']} after the answer"
        conn.report_violation(
            CANCEL_NO_LATE_UPDATES, AGENT, "all updates before the answer", got, *evidence_indexes
        )


@section.on_session_call("session/set_mode", "session/set_config_option")
def _clear_cancelled_turn(conn: Connection, session: Session, call: Call) -> None:
    session.check_state.get_instance(_CancelledTurn).evidence_indexes = None
