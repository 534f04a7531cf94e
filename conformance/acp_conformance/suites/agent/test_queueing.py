"""Prompts that arrive during a turn, and prompts that are sent again (v2)."""

import uuid

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent.support.actions import (
    build_touch_step,
    cancel_and_wait,
    connect_successor,
    start_blocked_turn,
    start_long_turn,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Exchange, Session, Turn
from acp_conformance.suites.agent.support.session_setup import build_setup_params, call_with_login
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.wire.json_access import get_string
from acp_harness.wire.jsonrpc import INVALID_PARAMS

IDEMPOTENT = "prompt.idempotent"
MAX_KEY_LENGTH = 255
USER_MESSAGE_KINDS = ("user_message", "user_message_chunk")


@case("prompt.accepted", prompts=1)
async def test_the_response_does_not_wait_for_the_turn(context: AgentContext) -> None:
    turn = await start_blocked_turn(context)
    expected = "the prompt's response while the turn waits for permission"
    with turn.agent.attribute_failure_to("prompt.accepted", expected, turn.call.index):
        await turn.agent.wait_for_response(turn.call)


@case("prompt.busy", prompts=2)
async def test_a_prompt_during_a_turn(context: AgentContext) -> None:
    """The agent may hold the second prompt or insert it. Both turns have to end."""
    session = await context.open_session()
    session.on_permission = session.hold_permission
    first = await session.start_turn(build_touch_step(session.workspace / "made"))
    await first.wait_until(lambda: session.held_requests)
    second = await session.start_turn(SAY)
    await session.agent.wait_until_processed()
    session.on_permission = session.reject_permission
    while session.held_requests:
        request = session.held_requests.pop(0)
        session.agent.peer.send_response(request["id"], session.reject_permission(request))
    await first.wait_for_end()
    await second.wait_for_end()


@case("prompt.busy", prompts=3)
async def test_two_prompts_in_a_row(context: AgentContext) -> None:
    """Reaches an agent whose turns are too short to interrupt. The third prompt is the control."""
    session = await context.open_session()
    first = await session.start_turn(SAY)
    second = await session.start_turn(SAY, expect=Expect.RESULT_OR_REFUSAL)
    await first.wait_for_end()
    await second.wait_for_end()
    if first.has_succeeded and not second.call.ok and (await session.run_turn(SAY)).has_succeeded:
        expected = "a prompt during a turn inserted or held"
        session.agent.report_response("prompt.busy", expected, second.call, first.call.index)


@case("prompt.busy", "cancel.held-prompts", prompts=3)
async def test_cancelling_with_a_second_prompt(context: AgentContext) -> None:
    """A prompt that follows the cancel is not cancelled by it."""
    session = await context.open_session()
    first, _ = await start_long_turn(context, session)
    second = await session.start_turn(SAY, expect=Expect.RESULT_OR_REFUSAL)
    await session.agent.wait_until_processed()
    await cancel_and_wait(first)
    expected = "the end of a second prompt after session/cancel"
    with session.agent.attribute_failure_to("cancel.held-prompts", expected, exercises=False):
        await second.wait_for_end()
    await session.run_turn(SAY)


@case("cancel.held-prompts", prompts=2)
async def test_closing_with_a_second_prompt(context: AgentContext) -> None:
    """The second prompt has either been inserted, or fails with -32800."""
    session = await context.open_session()
    await start_long_turn(context, session)
    second = await session.start_turn(SAY, expect=Expect.RESULT_OR_REFUSAL)
    expected, agent = "a response to a second prompt after session/close", session.agent
    with agent.attribute_failure_to(
        "cancel.held-prompts", expected, clause="close", exercises=False
    ):
        if (await session.call_method("session/close")).ok:
            await agent.wait_for_response(second.call)
            session.turns.clear()  # The close has ended their work; the checker judges how.


@case(IDEMPOTENT, prompts=7)
async def test_retrying_a_prompt(context: AgentContext) -> None:
    """A key survives a close and its misuse with another prompt. Its scope is one session."""
    agent, key = await context.connect_shared(), str(uuid.uuid4())
    session, other_session = [await context.open_session(agent) for _ in range(2)]
    first = await session.start_turn(SAY, idempotencyKey=key)
    await session.send_unchecked_prompt(SAY, idempotencyKey=key)  # While `first` is in progress.
    await first.wait_for_end()
    for step in (SAY, {"say": "Another prompt"}, SAY):
        retry = await session.send_unchecked_prompt(step, idempotencyKey=key)
        _check_nothing_inserted(first, retry)
    turn = await other_session.start_turn(SAY, idempotencyKey=key)
    expected = "a new turn for a key that only another session has used"
    with agent.attribute_failure_to(IDEMPOTENT, expected, turn.call.index):
        await turn.wait_for_end()
    if (await session.call_method("session/close")).ok:
        params = agent.protocol.build_load_params(session.id, build_setup_params(session.cwd))
        if (await agent.call_method("session/resume", params, Expect.RESULT_OR_REFUSAL)).ok:
            session.sent_methods.discard("session/close")
            await session.send_unchecked_prompt(SAY, idempotencyKey=key)


@case(IDEMPOTENT, prompts=4)
async def test_keys_that_identify_new_prompts(context: AgentContext) -> None:
    """Two keys of the maximum length differ only in the case of their last character."""
    session, prefix = await context.open_session(), "é" * (MAX_KEY_LENGTH - 1)
    for key in (f"{prefix}a", f"{prefix}A", None, None):
        earlier_ids = {turn.message_id for turn in session.turns} - {None}
        turn = await session.start_turn(SAY, idempotencyKey=key)
        call = await session.agent.wait_for_response(turn.call)
        if call.code == INVALID_PARAMS or turn.message_id in earlier_ids:
            expected = "a new messageId for a key that is new or null"
            session.agent.report_response(IDEMPOTENT, expected, call, clause="valid-key")
            session.turns.remove(turn)
            return
        await turn.wait_for_end()


@case(IDEMPOTENT, prompts=3)
async def test_invalid_keys(context: AgentContext) -> None:
    session = await context.open_session(await context.connect_probe())
    for key in ("", "k" * (MAX_KEY_LENGTH + 1), 7):
        await session.send_unchecked_prompt(SAY, idempotencyKey=key)


@case(IDEMPOTENT, prompts=2)
async def test_retrying_after_a_restart(context: AgentContext) -> None:
    """The key has to be recognized only if the replay shows that its message was retained."""
    original, key = await context.connect_new(), str(uuid.uuid4())
    session = await context.open_session(original)
    turn = await session.run_turn(SAY, idempotencyKey=key)
    agent = await connect_successor(context, original)
    params = agent.protocol.build_load_params(session.id, build_setup_params(session.cwd))
    call = await call_with_login(
        agent, agent.protocol.load_method, params, Expect.RESULT_OR_REFUSAL
    )
    session = Session(agent, session.id, session.roots, call)
    replayed = Exchange(session, call).get_updates(*USER_MESSAGE_KINDS).values()
    if not call.ok or turn.message_id not in [update.get("messageId") for update in replayed]:
        raise CaseSkippedError("the agent did not retain the message across a restart")
    session.turns.append(turn)
    retry = await session.send_unchecked_prompt(SAY, idempotencyKey=key)
    is_recognized = get_string(retry.result, "messageId") == turn.message_id
    expected = "the first messageId for a retry after a restart"
    agent.assert_rule(is_recognized, IDEMPOTENT, expected, retry, "retained")


def _check_nothing_inserted(first: Turn, retry: Call) -> None:
    """The checker compares only the `messageId` of the response."""
    updates = Exchange(first.session, retry).get_updates(*USER_MESSAGE_KINDS, late=True)
    for index, update in updates.items():
        if update.get("messageId") not in (first.message_id, retry.result.get("messageId")):
            expected, got = "no second user message for a retry", repr(update.get("messageId"))
            first.agent.report_violation(IDEMPOTENT, expected, got, retry.index, index)
            return
