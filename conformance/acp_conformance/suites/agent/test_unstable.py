"""Draft parts of the protocol, for agents that advertise them."""

from acp_conformance.peer import Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent.support.actions import (
    check_draft_method,
    list_sessions,
    open_stored_session,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import DRAFT_FEATURE
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session_setup import (
    adopt_session,
    build_setup_params,
)
from acp_harness.rules import NONEXISTENT_MARKER

FORK = "session/fork"


@case("unstable.cursors", prompts=2)
async def test_a_fork_at_an_unknown_cursor(context: AgentContext) -> None:
    agent = await context.connect_shared()
    agent.require_features(FORK)
    if not (await context.require_working_model()).get_updates("cursor_update", late=True):
        context.mark_unused("cursors", "unstable.cursors")
        return
    session = await open_stored_session(context, agent)
    params = build_setup_params(session.cwd, sessionId=session.id, cursorId=NONEXISTENT_MARKER)
    adopt_session(agent, await agent.call_method("session/fork", params, Expect.ANY_RESPONSE))


@case("unstable.archive", DRAFT_FEATURE, prompts=1)
async def test_archiving(context: AgentContext) -> None:
    agent = await context.connect_shared()
    agent.require_features("session/archive", "session/list")
    rule = "unstable.archive"
    session = await open_stored_session(context, agent)
    cwd = str(session.cwd)
    if session.id not in (await list_sessions(agent, cwd=cwd))[0]:
        raise CaseSkippedError("the agent does not list the session")
    for method, view in (("session/archive", "only"), ("session/unarchive", "exclude")):
        check_draft_method(agent, await session.call_method(method))
        call = await session.call_method(method)
        agent.assert_rule(call.ok, rule, f"success for a repeated {method}", call)
        wrong_view_count = 0
        for archived in ("only", "exclude"):
            sessions, call = await list_sessions(
                agent, Expect.ANY_RESPONSE, archived=archived, cwd=cwd
            )
            check_draft_method(agent, call)
            is_right = (session.id in sessions) == (archived == view) or not call.ok
            agent.assert_rule(is_right, rule, f"the session only in the view {view!r}", call)
            wrong_view_count += not is_right
        if wrong_view_count == 2:  # Neither view has changed, so the request was lost.
            agent.report_response(DRAFT_FEATURE, f"an effect of the successful {method}", call)
        await agent.call_method(method, {"sessionId": NONEXISTENT_MARKER}, Expect.ANY_RESPONSE)
    await list_sessions(agent, Expect.ANY_RESPONSE, archived=f"_{NONEXISTENT_MARKER}", cwd=cwd)
    can_delete = agent.supports_feature("session/delete")
    if can_delete and (await session.call_method("session/delete", Expect.RESULT_OR_REFUSAL)).ok:
        sessions, call = await list_sessions(
            agent, Expect.ANY_RESPONSE, archived="include", cwd=cwd
        )
        check_draft_method(agent, call)
        agent.assert_rule(session.id not in sessions, rule, "a deleted session in no view", call)
