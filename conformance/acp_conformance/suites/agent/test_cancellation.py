"""Cancelling a turn in each of its phases, and cancelling a single request."""

from functools import partial

from acp_conformance.peer import HOLD, Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent.support.actions import (
    cancel_and_wait,
    check_cancelled,
    generate_unique_text,
    start_blocked_turn,
    start_long_turn,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session_setup import adopt_session, build_setup_params
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, REQUEST_CANCELLED, build_notification
from acp_harness.wire.transcript import Message

STOP_REASON = "cancel.stop-reason"
ANSWERED = "cancel-request.answered"
_MODEL_ERROR_DELIVERY_SECONDS = 0.3


@case(STOP_REASON, prompts=1)
async def test_right_behind_the_first_prompt(context: AgentContext) -> None:
    """The agent may finish before it reads the cancel, so only an error is a violation."""
    turn = await (await context.open_session()).run_turn(SAY, cancel=True)
    check_cancelled(turn, STOP_REASON, turn.call.index + 1, is_certain=False)


@case(STOP_REASON, "cancel.no-late-updates", "cancel.stops-work", prompts=1)
async def test_while_the_model_streams(context: AgentContext) -> None:
    turn, is_endless = await start_long_turn(context, await context.open_session())
    check_cancelled(turn, STOP_REASON, await cancel_and_wait(turn), is_certain=is_endless)


@case(
    *(STOP_REASON, "cancel.no-late-updates", "rpc.notification-silent"),
    *("cancel.withdraws-requests", "state.requires-action"),
    prompts=1,
)
async def test_during_a_permission_request(context: AgentContext) -> None:
    """The turn is blocked on our response, so the checker can tell that it is still open."""
    await cancel_and_wait(await start_blocked_turn(context))


@case("cancel.withdraws-requests", "close.cancels", versions=(2,), prompts=2)
async def test_during_an_elicitation(context: AgentContext) -> None:
    """Cancels one session and closes another, each with a form that has no response yet."""
    if not (await context.require_working_model()).get_requests("elicitation/create"):
        await context.require_scripted_model()
    agent = await context.connect_probe()
    for is_close in (False, True):
        session, held_forms = await context.open_session(agent), list[Message]()
        session.on_elicitation = partial(_hold_request, held_forms)
        turn = await session.start_turn({"ask": "form"})
        if not await turn.wait_until(held_forms.copy):
            raise CaseSkippedError("the agent sent no elicitation")
        await agent.wait_until_processed()  # The state `requires_action` may follow the request.
        if is_close:
            await session.call_method("session/close")
        else:
            await cancel_and_wait(turn)
        for request in held_forms:
            agent.peer.send_response(request["id"], {"action": "cancel"})


@case(STOP_REASON)
async def test_while_the_agent_waits_to_retry(context: AgentContext) -> None:
    """Two turns get the same model error. If one survives it, the other had no cause to end."""
    await context.require_scripted_model()
    agent, count_replies = await context.connect_shared(), context.pool.count_model_replies
    sessions = [await context.open_session(agent) for _ in range(2)]
    text, control_text = generate_unique_text(), generate_unique_text()
    turn, control_turn = [
        await session.start_turn(
            {"fail": {"status": 500, "message": message}}, expect=Expect.ANY_RESPONSE
        )
        for session, message in zip(sessions, (text, control_text), strict=True)
    ]
    if context.pool.mock:
        await turn.wait_until(lambda: count_replies(text))
        await agent.wait_until_processed()  # A busy agent has not begun to read the model's error.
        await agent.wait_optional(lambda: turn.has_ended, _MODEL_ERROR_DELIVERY_SECONDS)
    await agent.wait_until_processed()
    if turn.has_ended:
        raise CaseSkippedError("the agent does not retry a failed request to its model")
    cancel_index = await cancel_and_wait(turn)
    if context.pool.mock and turn.stop_reason != "cancelled":
        await control_turn.wait_until(lambda: count_replies(control_text) > count_replies(text))
    if not control_turn.has_ended:
        check_cancelled(turn, STOP_REASON, cancel_index, is_certain=True)


@case("cancel-request.harmless")
async def test_a_request_that_was_never_sent(context: AgentContext) -> None:
    """The second notification names a request that has been answered."""
    agent = await context.connect_probe()
    answered = next(call for call in agent.calls if call.done)
    with agent.attribute_failure_to("cancel-request.harmless", "responses after $/cancel_request"):
        for request_id in (NONEXISTENT_MARKER, answered.request["id"]):
            agent.send_notification("$/cancel_request", {"requestId": request_id})
        await agent.wait_until_processed()


@case(ANSWERED)
async def test_a_request_for_a_session(context: AgentContext) -> None:
    """Uses an idle process, so that a missing response cannot be due to a queue."""
    agent = await context.connect_probe()
    await context.open_session(agent)
    request = agent.peer.build_request("session/new", build_setup_params(agent.cwd))
    cancel = build_notification("$/cancel_request", {"requestId": request["id"]})
    with agent.attribute_failure_to(ANSWERED, "a response to the cancelled request"):
        [call] = agent.send_messages(request, cancel, expect=Expect.RESULT_OR_REFUSAL)
        await agent.wait_for_response(call)
    if not adopt_session(agent, call) and call.code != REQUEST_CANCELLED:
        await context.open_session(agent)
        agent.assert_rule(call.code == AUTH_REQUIRED, ANSWERED, "a result or -32800", call)


@case(ANSWERED)
async def test_a_prompt_as_a_request(context: AgentContext) -> None:
    """The agent may ignore `$/cancel_request`. The clean-up then sends `session/cancel`."""
    await context.require_scripted_model()
    turn, _ = await start_long_turn(context, await context.open_session())
    agent, call = turn.agent, turn.call
    agent.send_notification("$/cancel_request", {"requestId": call.request["id"]})
    await agent.wait_until_processed()
    if call.done:
        is_valid = call.ok or call.code == REQUEST_CANCELLED
        agent.assert_rule(is_valid, ANSWERED, "a result or -32800", call)
        call.expect = Expect.ANY_RESPONSE


def _hold_request(held_requests: list[Message], request: Message) -> object:
    held_requests.append(request)
    return HOLD
