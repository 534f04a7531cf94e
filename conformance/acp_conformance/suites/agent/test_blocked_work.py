"""Requests that arrive while a session or its child waits for a permission response (v2)."""

from acp_conformance.peer import Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent.support.actions import build_touch_step, start_blocked_turn
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Exchange
from acp_conformance.suites.agent.support.session_setup import build_setup_params
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import Level

HONOURED = "permission.honoured"


@case(HONOURED, versions=(2,))
async def test_an_approval_after_the_cancel(context: AgentContext) -> None:
    """A further turn gives the command time to run."""
    await context.require_scripted_model()
    turn = await start_blocked_turn(context)
    session, agent = turn.session, turn.agent
    cancel_index = session.cancel_turn(keep_requests=True)
    with agent.attribute_failure_to("cancel.stops-work", "the turn's end", exercises=False):
        await turn.wait_for_end()
    approval_index = agent.next_index
    while session.held_requests:
        request = session.held_requests.pop(0)
        agent.peer.send_response(request["id"], session.allow_permission(request))
    await session.run_turn(SAY)
    if any(session.workspace.iterdir()) and len(turn.tool_calls) <= 1:
        expected, entries = "nothing run for cancelled work", (cancel_index, approval_index)
        agent.report_violation(HONOURED, expected, "the command ran", *entries, clause="late")


@case("resume.state", prompts=1)
async def test_resuming_during_a_permission_request(context: AgentContext) -> None:
    """The snapshot is not `idle`, unless the agent has given up on the request."""
    turn = await start_blocked_turn(context)
    session, agent = turn.session, turn.agent
    setup = build_setup_params(session.cwd)
    call = await session.call_method("session/resume", Expect.RESULT_OR_REFUSAL, **setup)
    await agent.wait_until_processed()
    pending = agent.peer.checker.get_pending_requests(agent.peer.subject_side)
    is_blocked = any(
        each.id == session.held_requests[0]["id"] and not each.withdrawn for each in pending
    )
    states = Exchange(session, call).get_updates("state_update")
    if call.ok and is_blocked and states and states[max(states)].get("state") == "idle":
        expected, got = "a snapshot with the state of the blocked work", "idle"
        # Only a scripted model makes it certain that the request blocks all foreground work.
        level: Level = "MUST" if context.config.scripted else "SHOULD"
        agent.report_violation(
            "resume.state", expected, got, call.index, max(states), max_level=level
        )


@case("close.cancels", versions=(2,), prompts=1)
async def test_closing_the_parent_of_a_blocked_child(context: AgentContext) -> None:
    """The checker requires the agent to withdraw the requests of all descendants."""
    if not (await context.require_working_model()).get_updates("subagent_update"):
        await context.require_scripted_model()
    session = await context.open_session()
    agent = session.agent
    session.on_permission = lambda request: (
        session.reject_permission(request)
        if request["params"].get("sessionId") == session.id
        else session.hold_permission(request)
    )
    step = build_touch_step(session.workspace / "made")
    turn = await session.start_turn({"subagent": {"steps": [step]}})
    await turn.wait_until(lambda: session.held_requests)
    if not session.held_requests:
        raise CaseSkippedError("no subagent requested permission")
    session.is_cancelled = True
    with agent.attribute_failure_to(
        "close.cancels", "a response to session/close", exercises=False
    ):
        session.is_cancelled = (await session.call_method("session/close")).ok
