"""Cancelling a single request, and cancelling the turn, for which the client gets SIGINT."""

import signal

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.terminal import run_terminal
from acp_conformance.suites.client.support.turn import AUTOMATIC_DECISION_SECONDS, Turn
from acp_harness.protocol.builders import build_update_notification
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.jsonrpc import build_notification

PENDING_TITLE = "Wait for Ctrl-C"
"""The title of the permission requests that a client can leave pending, to have them cancelled."""
ANSWERED = "cancel-request.answered"


@case("cancel.permission", "cancel.accepts-updates")
async def test_ctrl_c_while_questions_are_open(context: ClientContext) -> None:
    turn, rule = await context.open_turn(), "cancel.permission"
    _announce_tool_call(turn)
    turn.expects_cancel = True  # Some clients cancel the turn if they may not grant a request.
    requests = (turn.build_permission_request(title=PENDING_TITLE) for _ in range(2))
    calls = turn.send_messages(*requests, expect=Expect.NOTHING)
    ping = turn.send_ping(Expect.NOTHING)
    await turn.wait_optional(lambda: ping.done)
    if await turn.wait_optional(lambda: all(c.done for c in calls), AUTOMATIC_DECISION_SECONDS):
        remedy = f'make it leave the request "{PENDING_TITLE}" pending'
        context.skip_rules(
            "the client responds to permission requests at once", rule, remedy=remedy
        )
    cancel_index = await _interrupt_client(turn)
    # Unless the client is known to have read the requests, they may have crossed the cancel.
    if turn.protocol.agent_cancels_requests:
        await _withdraw_requests(turn, calls)
    elif ping.done and ping.response_index < cancel_index:
        for call in calls:
            if not call.done:
                with turn.attribute_failure_to(rule, 'the outcome "cancelled"', cancel_index):
                    await turn.wait_for_response(call)
    await _check_update_after_cancel(context, turn)


@case("cancel-request.harmless")
async def test_cancelling_a_request_that_was_never_made(context: ClientContext) -> None:
    turn = await context.open_turn()
    with turn.attribute_failure_to("cancel-request.harmless", "responses after $/cancel_request"):
        turn.send_notification("$/cancel_request", {"requestId": NONEXISTENT_MARKER})
        await turn.wait_until_processed()


@case(ANSWERED)
async def test_cancelling_a_request_at_once(context: ClientContext) -> None:
    turn = await context.open_turn()
    request = turn.build_ping()
    cancel = build_notification("$/cancel_request", {"requestId": request["id"]})
    with turn.attribute_failure_to(ANSWERED, "a response to a cancelled request"):
        await turn.wait_for_response(*turn.send_messages(request, cancel))


@case("cancel.permission", versions=(2,))
async def test_withdrawing_a_permission_request(context: ClientContext) -> None:
    turn = await context.open_turn()
    turn.expects_cancel = True
    calls = turn.send_messages(
        turn.build_permission_request(title=PENDING_TITLE), expect=Expect.NOTHING
    )
    ping = turn.send_ping(Expect.NOTHING)
    if not await turn.wait_optional(lambda: ping.done):
        raise CaseSkippedError("the client reads nothing while it waits for its user")
    await _withdraw_requests(turn, calls)
    turn.expects_cancel = False


@case(ANSWERED, versions=(1,))
async def test_cancelling_a_wait_for_a_command(context: ClientContext) -> None:
    """The command then exits, because a client may ignore the notification."""
    turn = await context.open_turn("terminal")
    async with run_terminal(turn) as terminal:
        wait = terminal.send_request("wait_for_exit")
        with turn.attribute_failure_to(ANSWERED, "a response to a cancelled wait"):
            turn.send_notification("$/cancel_request", {"requestId": wait.request["id"]})
            ping = turn.send_ping()
            await turn.wait_optional(lambda: ping.done, AUTOMATIC_DECISION_SECONDS)
            await terminal.exit_with(0)
            await turn.wait_for_response(wait)


def _announce_tool_call(turn: Turn) -> None:
    update = turn.protocol.build_tool_call("slow", "Think for long", status="in_progress")
    turn.send_messages(build_update_notification(turn.session_id, update))


async def _withdraw_requests(turn: Turn, calls: list[Call]) -> None:
    """Cancel those of `calls` that are pending. A client that has cancelled the turn may exit."""
    for call in calls:
        if not call.done:
            index = turn.send_notification("$/cancel_request", {"requestId": call.request["id"]})
            if turn.cancel_index is not None:
                await turn.wait_optional(lambda: call.done)  # noqa: B023
            elif not await turn.wait_optional(lambda: call.done, turn.timeouts.response):  # noqa: B023
                expected = "a response to a withdrawn permission request"
                got = turn.describe_exit() if turn.peer.close_reason else "none"
                turn.report_violation("cancel.permission", expected, got, call.index, index)


async def _interrupt_client(turn: Turn) -> int:
    """Send SIGINT, and return the index of the client's cancel."""
    turn.expects_cancel = True
    if turn.cancel_index is None:
        turn.process.client.process.signal(signal.SIGINT)
    await turn.wait_optional(lambda: turn.cancel_index is not None)
    if turn.cancel_index is None:
        turn.has_ended = True
        reason = "the client sends no session/cancel on Ctrl-C (SIGINT)"
        raise CaseSkippedError(reason, "make it cancel the turn on SIGINT")
    return turn.cancel_index


async def _check_update_after_cancel(context: ClientContext, turn: Turn) -> None:
    """A client that exits after its cancel need not respond, so a control turn has no update."""
    rule, update_index = "cancel.accepts-updates", turn.next_index
    turn.send_update("tool_call_update", toolCallId="slow", status="failed")
    ping = turn.send_ping(Expect.NOTHING)
    turn.has_ended = not await turn.wait_optional(lambda: ping.done, turn.timeouts.response)
    if not ping.done:
        got = turn.describe_exit() if turn.peer.close_reason else "no response"
        await _require_responses_after_cancel(await context.open_turn())
        turn.report_violation(rule, "responses after a late tool update", got, update_index)
    turn.exercised.add(rule)


async def _require_responses_after_cancel(turn: Turn) -> None:
    _announce_tool_call(turn)
    await _interrupt_client(turn)
    await turn.wait_optional(lambda: turn.peer.close_reason, AUTOMATIC_DECISION_SECONDS)
    ping = turn.send_ping(Expect.NOTHING)
    if not await turn.wait_optional(lambda: ping.done):
        raise CaseSkippedError("after it cancels, the client does not wait for the turn's end")
