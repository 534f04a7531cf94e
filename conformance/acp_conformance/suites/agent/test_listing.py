"""Listing and deleting sessions. A case changes only sessions that it created."""

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.peer.formatting import describe_response
from acp_conformance.suites.agent.support.actions import (
    list_sessions,
    open_stored_session,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Session, Step
from acp_conformance.suites.agent.support.session_setup import build_setup_params, call_with_login
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.jsonrpc import INTERNAL_ERROR

LIST = "session/list"


@case("list.succeeds", "list.cwd-filter", prompts=1)
async def test_with_and_without_a_folder(context: AgentContext) -> None:
    agent = await context.connect_shared()
    agent.require_features(LIST)
    await call_with_login(agent, LIST, {})
    session = await open_stored_session(context, agent)
    filtered_sessions, call = await list_sessions(agent, cwd=str(session.cwd))
    if session.id in filtered_sessions:
        await _check_unfiltered_list(session, call)
    unmatched_sessions, call = await list_sessions(agent, cwd=str(context.pool.create_directory()))
    if unmatched_sessions:  # The checker cannot know that the directory has no session.
        agent.report_response("list.cwd-filter", "an empty list for a new directory", call)
    context.skip_rules("the agent listed no session that a filter could exclude", "list.cwd-filter")


async def _check_unfiltered_list(session: Session, filtered_call: Call) -> None:
    """Lists twice, because a concurrent deletion can move an entry to a page that was read."""
    for _ in range(2):
        sessions, call = await list_sessions(session.agent)
        if session.id in sessions or call.result.get("nextCursor") is not None:
            return
    session.agent.report_violation(
        "list.succeeds",
        "the sessions of every directory in a list without cwd",
        f"a list without {session.id!r}, which the list for its cwd has",
        *(filtered_call.index, filtered_call.response_index, call.index, call.response_index),
        clause="unfiltered",
    )


@case("list.bad-cursor")
async def test_a_cursor_that_was_never_issued(context: AgentContext) -> None:
    agent = await context.connect_probe()
    agent.require_features(LIST)
    agent.is_warning_only = True
    params = {"cwd": str(agent.cwd), "cursor": NONEXISTENT_MARKER}
    with agent.attribute_failure_to("list.bad-cursor", "an error for an unknown cursor"):
        await call_with_login(agent, LIST, params, Expect.ANY_RESPONSE)


@case("delete.unlisted", "delete.idempotent", prompts=1)
async def test_deleting(context: AgentContext) -> None:
    agent = await context.connect_shared()
    agent.require_features("session/delete")
    session = await open_stored_session(context, agent)
    if agent.supports_feature("session/close"):
        await session.call_method("session/close")
    if agent.supports_feature(LIST):
        await list_sessions(agent, cwd=str(session.cwd))
        context.skip_rules("the agent did not list the session beforehand", "delete.unlisted")
    else:
        context.mark_not_applicable(agent.describe_unsupported(LIST), "delete.unlisted")
    if not (call := await session.call_method("session/delete", Expect.RESULT_OR_REFUSAL)).ok:
        reason = f"the agent answered session/delete with {describe_response(call)}"
        context.skip_rules(reason, "delete.unlisted", "delete.idempotent")
        params = {"sessionId": NONEXISTENT_MARKER}
        control = await agent.call_method("session/delete", params, Expect.RESULT_OR_REFUSAL)
        if call.code == control.code == INTERNAL_ERROR:  # Then it is not about this session.
            expected = "a session/delete that can succeed"
            agent.report_response("delete.unlisted", expected, call, clause="functional")
        return
    if agent.supports_feature(LIST):
        await list_sessions(agent, cwd=str(session.cwd))
    await session.call_method("session/delete")
    await agent.call_method("session/delete", {"sessionId": NONEXISTENT_MARKER})


@case("close.cancels", "error.unknown-session", "delete.unlisted", versions=(2,), prompts=2)
async def test_deleting_during_a_turn(context: AgentContext) -> None:
    """The deletion acts as a close, after which the session does not exist."""
    agent, rule = await context.connect_shared(), "close.cancels"
    agent.require_features("session/delete")
    session = await context.open_session(agent)
    session.on_permission = session.hold_permission
    steps: list[Step] = [SAY, "stall"] if await context.is_scripted() else [{"stream": 100}]
    turn = await session.start_turn(*steps)
    await turn.wait_until(lambda: turn.call.done)
    await agent.wait_optional(lambda: turn.has_ended or session.held_requests or turn.get_text())
    with agent.attribute_failure_to(rule, "a response to session/delete", exercises=False):
        call = await session.call_method("session/delete", Expect.RESULT_OR_REFUSAL)
    if not call.ok:
        raise CaseSkippedError(f"the agent answered session/delete with {describe_response(call)}")
    session.turns.remove(turn)  # The checker judges how its work ended.
    session.cancel_permission_requests()
    await list_sessions(agent, cwd=str(session.cwd))
    await session.send_unchecked_prompt(SAY)
    await session.call_method(
        "session/resume", Expect.ANY_RESPONSE, **build_setup_params(session.cwd)
    )
