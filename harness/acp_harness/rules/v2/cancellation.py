"""Cancelling work and closing a session in v2, where the agent withdraws its own requests."""

from typing import Final

from acp_harness.rules.assertions import describe_response
from acp_harness.rules.clauses import Functional, Spec
from acp_harness.rules.common.cancellation import (
    CANCEL_NO_LATE_UPDATES,
    CANCEL_PERMISSION,
    CANCEL_STOP_REASON,
)
from acp_harness.rules.common.responses import mark_exercised_on_next_response
from acp_harness.rules.common.session_restore import CLOSE_CANCELS
from acp_harness.rules.common.subagents import SUBAGENT_CANCEL
from acp_harness.rules.section import Section
from acp_harness.rules.state import PERMISSION_METHOD, Call, Connection, Response, Session
from acp_harness.rules.v2.foreground import Foreground, Work, get_foreground, on_work_end
from acp_harness.rules.v2.lifecycle import is_background_request
from acp_harness.rules.v2.prompts import Submission
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_nested, get_string
from acp_harness.wire.jsonrpc import REQUEST_CANCELLED
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Cancelling turns", versions=(2,))


CANCEL_WITHDRAWS_REQUESTS = section.add_rule(
    "cancel.withdraws-requests",
    "The agent withdraws the requests that blocked the cancelled work with `$/cancel_request`.",
    ("agent", "tool"),
    Spec("It MUST cancel each of them with `$/cancel_request`."),
    Spec(
        "When the Agent stops waiting for a pending elicitation because the work that needed it "
        "was cancelled, it MUST cancel that individual request using `$/cancel_request`.",
        page="elicitation#session-cancellation",
        name="elicitation",
        summary="The agent withdraws a form if it was the only request that blocked the work.",
    ),
    page="prompt-lifecycle#cancellation",
)
CANCEL_HELD_PROMPTS = section.add_rule(
    "cancel.held-prompts",
    "A cancel or close fails the prompts that are not yet inserted with -32800, and does not "
    "affect later ones.",
    ("agent", "probe"),
    Spec(
        "The Agent MUST answer the covered prompts with `-32800`, as described in request "
        "cancellation."
    ),
    Spec(
        "If closing prevents a prompt's user message from being inserted, the Agent MUST answer "
        "that request with `-32800` (Request cancelled).",
        page="session-setup#closing-active-sessions",
        name="close",
    ),
    Functional(
        "A `session/prompt` received after `session/cancel` is not cancelled by it.",
        name="later-prompt",
    ),
    page="prompt-lifecycle#cancellation",
)

_USER_REQUEST_METHODS: Final = (PERMISSION_METHOD, "elicitation/create")


class _Stop:
    """The client's last request to stop the work of a session, or of one prompt."""

    request: Call | None = None
    blocking: tuple[Call, ...] = ()
    """The requests that blocked the foreground work at `request`."""


class _Closure:
    index: int | None = None
    """The index of the response that closed the session."""


class _AbandonedRequests(list[tuple[Call, int, int]]):
    """Blocking requests of cancelled work, with the indexes of the cancel and the `idle`."""


class _Withdrawal:
    index: int | None = None


def _get_awaited_requests(conn: Connection, *methods: str) -> list[Call]:
    return [
        call
        for call in conn.get_pending_calls(AGENT)
        if call.method in methods and not (call.withdrawn or call.is_invalid)
    ]


def _get_blocking_requests(conn: Connection, session: Session, work: Work) -> tuple[Call, ...]:
    """An elicitation need not block the work, so it counts only if nothing else can do so."""
    requests = [
        call
        for call in _get_awaited_requests(conn, *_USER_REQUEST_METHODS)
        if call.session is session
        and call.index > work.start_index
        and not is_background_request(session, call)
    ]
    is_blocked_on_one = len(requests) == 1 and get_foreground(session).state == "requires_action"
    return tuple(
        call
        for call in requests
        if call.method == PERMISSION_METHOD
        or (is_blocked_on_one and call.params.get("mode") == "form")
    )


@section.on_session_call("session/cancel", "session/close", "session/delete")
def _record_stop_request(conn: Connection, session: Session, call: Call) -> None:
    if conn.checks_suppressed or conn.is_entry_invalid:
        return
    work, stop = get_foreground(session).work, session.check_state.get_instance(_Stop)
    if work or session.turns:
        stop.request, stop.blocking = (
            call,
            _get_blocking_requests(conn, session, work) if work else (),
        )
    for prompt in session.turns:
        prompt.check_state.get_instance(_Stop).request = call


@on_work_end
def _check_cancelled_work(conn: Connection, session: Session, work: Work, update: Message) -> None:
    stop, reason = session.check_state.pop(_Stop, _Stop()), get_string(update, "stopReason")
    if stop.request is None:
        return
    is_cancel = stop.request.method == "session/cancel"
    rule = SUBAGENT_CANCEL if session.parent else CANCEL_STOP_REASON if is_cancel else CLOSE_CANCELS
    if reason == "cancelled":
        conn.mark_exercised(rule, AGENT)
        mark_exercised_on_next_response(conn, CANCEL_NO_LATE_UPDATES, AGENT)
    # Unless it was waiting for the client, the work may have ended before the cancel was read.
    elif stop.blocking:
        evidence_indexes = stop.blocking[0].index, stop.request.index
        conn.report_violation(
            rule, AGENT, 'stopReason "cancelled"', format_value(reason), *evidence_indexes
        )
    if is_cancel:
        if any(request.withdrawn for request in stop.blocking):
            conn.mark_exercised(CANCEL_WITHDRAWS_REQUESTS, AGENT)
        requests = dict.fromkeys((*stop.blocking, *_get_blocking_requests(conn, session, work)))
        conn.check_state.get_instance(_AbandonedRequests).extend(
            (request, stop.request.index, conn.index) for request in requests
        )


def _check_requests_withdrawn(conn: Connection, before_index: int) -> None:
    """A withdrawal may follow the `idle`, so only an `idle` before `before_index` counts."""
    abandoned = conn.check_state.get_instance(_AbandonedRequests)
    for request, cancel_index, idle_index in [item for item in abandoned if item[2] < before_index]:
        abandoned.remove((request, cancel_index, idle_index))
        if request.withdrawn:
            conn.mark_exercised(CANCEL_WITHDRAWS_REQUESTS, AGENT)
        elif conn.is_awaited(request):
            expected = f"$/cancel_request for {request.method}"
            conn.report_violation(
                CANCEL_WITHDRAWS_REQUESTS,
                AGENT,
                expected,
                "none",
                request.index,
                cancel_index,
                clause="" if request.method == PERMISSION_METHOD else "elicitation",
                offending_index=idle_index,
            )


@section.on_response()
def _check_withdrawn_after_round_trip(conn: Connection, call: Call, response: Response) -> None:
    if call.sender == CLIENT and not conn.checks_suppressed:
        _check_requests_withdrawn(conn, call.index)


@section.on_finish()
def _check_withdrawn_at_disconnect(conn: Connection) -> None:
    if conn.client_disconnected and conn.agent_disconnected:
        _check_requests_withdrawn(conn, conn.index)


@section.on_call("$/cancel_request")
def _record_withdrawal(conn: Connection, call: Call) -> None:
    for request in conn.pending_requests[call.sender].get_all(call.params.get("requestId")):
        request.check_state.get_instance(_Withdrawal).index = call.index


@section.on_response(*_USER_REQUEST_METHODS)
def _check_withdrawn_request_outcome(conn: Connection, call: Call, response: Response) -> None:
    if (index := call.check_state.get_instance(_Withdrawal).index) is None:
        return
    if (
        get_nested(response.result, "outcome", "outcome") == "cancelled"
        or response.result.get("action") == "cancel"
    ):
        conn.mark_exercised(CANCEL_PERMISSION, CLIENT)
    # Otherwise the response may have crossed the notification.
    elif response.code == REQUEST_CANCELLED or conn.last_read_index[CLIENT] > index:
        expected = 'the outcome "cancelled" or the action "cancel"'
        conn.report_violation(
            CANCEL_PERMISSION, CLIENT, expected, describe_response(response), call.index, index
        )


@section.on_session_response("session/prompt")
def _check_held_prompt(conn: Connection, session: Session, call: Call, response: Response) -> None:
    if response.ok or call.withdrawn or call.expected_errors:
        return
    stop, got = call.check_state.get_instance(_Stop).request, describe_response(response)
    submission = call.check_state.get_instance(Submission)
    if stop and response.code == REQUEST_CANCELLED:
        conn.mark_exercised(CANCEL_HELD_PROMPTS, AGENT)
    elif stop and response.failed and submission.busy_clause is not None:
        clause = "" if stop.method == "session/cancel" else "close"
        conn.report_violation(
            CANCEL_HELD_PROMPTS,
            AGENT,
            f"error {REQUEST_CANCELLED}",
            got,
            call.index,
            stop.index,
            clause=clause,
        )
    elif (
        not stop
        and response.code == REQUEST_CANCELLED
        and submission.busy_clause == "cancelling"
        and not submission.may_be_retry
    ):
        expected = "a prompt after the cancel to be inserted"
        conn.report_violation(
            CANCEL_HELD_PROMPTS, AGENT, expected, got, call.index, clause="later-prompt"
        )


@section.on_session_response("session/close", "session/delete")
def _check_work_stopped(conn: Connection, session: Session, call: Call, response: Response) -> None:
    if not (response.ok and call.session_was_active) or session.active or session.restore_request:
        return
    foreground = get_foreground(session)
    if foreground.work and foreground.is_confirmed:
        expected = 'idle with stopReason "cancelled" before the response'
        conn.report_violation(
            CLOSE_CANCELS,
            AGENT,
            expected,
            f"the state {foreground.state}",
            foreground.state_index,
            call.index,
        )
    for request in _get_awaited_requests(conn, *_USER_REQUEST_METHODS):
        if request.session and request.session.root is session:
            expected = f"$/cancel_request for {request.method} before the response"
            conn.report_violation(
                CLOSE_CANCELS, AGENT, expected, "none", request.index, call.index, clause="requests"
            )
    session.check_state.pop(Foreground)
    session.check_state.pop(_Stop, None)
    session.check_state.get_instance(_Closure).index = conn.index


@section.on_update_outside_turn()
def _check_session_not_closed(conn: Connection, session: Session, update: Message) -> None:
    if session.ended and (index := session.check_state.get_instance(_Closure).index) is not None:
        expected = "no update after the close response"
        conn.report_violation(
            CLOSE_CANCELS,
            AGENT,
            expected,
            format_value(update.get("sessionUpdate")),
            index,
            clause="silent",
        )
