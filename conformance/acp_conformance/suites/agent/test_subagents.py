"""Subagents: their announcement, restrictions, replay and cancellation."""

from acp_conformance.peer import Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent.support.actions import (
    generate_unique_text,
    list_sessions,
    wait_for_model_reply,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Turn
from acp_conformance.suites.agent.support.session_setup import build_setup_params
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.transcript import Message

ANNOUNCEMENT_RULES = (
    *("subagent.announce-first", "subagent.tree", "subagent.message-parties", "subagent.mirror"),
    *("subagent.context", "subagent.restricted", "subagent.replay"),
)


@case(*ANNOUNCEMENT_RULES, prompts=1)
async def test_two_children_and_their_replay(context: AgentContext) -> None:
    if not (await context.require_working_model()).get_updates("subagent_update"):
        await context.require_scripted_model()
    session = await context.open_session()
    agent, text = session.agent, generate_unique_text()
    step = {"subagent": {"steps": [{"say": text}]}}
    context.allow_cued_tools(session)
    await session.run_turn(step, step)
    if not (child_ids := agent.process.get_subagent_ids(session.id)):
        if await _is_reporting_unused(context, session.turns[-1], text):
            context.mark_unused("subagent updates", *ANNOUNCEMENT_RULES)
            return
        raise context.build_model_skip("the agent announced no subagent")
    if agent.supports_feature("session/list"):
        await list_sessions(agent, cwd=str(session.cwd))
    setup = session.build_params(**build_setup_params(session.cwd))
    load = agent.protocol.load_method, agent.protocol.build_load_params(session.id, setup)
    for method, params in (load, ("session/resume", setup)):  # Each announces the children again.
        if agent.supports_feature(method):
            if agent.supports_feature(
                "session/close"
            ):  # Otherwise a request could come from a live child.
                await agent.call_method("session/close", session.build_params())
            await agent.call_method(method, params, Expect.RESULT_OR_REFUSAL)
            await agent.wait_until_processed()
    if not agent.supports_feature(load[0]):
        context.mark_not_applicable(agent.describe_unsupported(load[0]), "subagent.replay")
    agent.is_warning_only = True  # A conforming client leaves a child's lifecycle to the agent.
    for method in filter(agent.supports_feature, ("session/close", "session/delete")):
        await agent.call_method(method, {"sessionId": child_ids[0]}, Expect.ANY_RESPONSE)
    agent.is_warning_only = False


@case("subagent.cancel")
async def test_cancelling_a_child(context: AgentContext) -> None:
    await context.require_scripted_model()
    session, rule = await context.open_session(), "subagent.cancel"
    agent, text = session.agent, generate_unique_text()
    context.allow_cued_tools(session)
    turn = await session.start_turn({"subagent": {"steps": [{"say": text}, "stall"]}}, SAY)
    await wait_for_model_reply(turn, text, lambda: _find_cancellable_child(turn))
    if turn.has_ended or not (child_id := _find_cancellable_child(turn)):
        if await _is_reporting_unused(context, turn, text):
            context.mark_unused("subagent updates", rule)
            return
        raise CaseSkippedError("the agent ran no subagent that can be cancelled")
    expected = 'the child idle with stopReason "cancelled"'
    with agent.attribute_failure_to(rule, expected):
        cancel_index = agent.send_notification("session/cancel", {"sessionId": child_id})
        await agent.wait_until(lambda: _get_final_states(turn, child_id), expected)
    for index, state in _get_final_states(turn, child_id).items():
        if state.get("state") == "idle" and (reason := state.get("stopReason")) != "cancelled":
            agent.report_violation(rule, expected, repr(reason), cancel_index, index)
    if (await turn.wait_for_end()).stop_reason == "cancelled":
        turn.report_end(rule, "the parent's turn to continue", cancel_index, clause="parent")


async def _is_reporting_unused(context: AgentContext, turn: Turn, child_text: str) -> bool:
    """Return whether the agent has no subagents, or ran one on the mock model unannounced."""
    if not context.pool.mock or "subagent" in context.pool.mock.server.missing_tools:
        return context.is_tool_absent("subagent")
    # A subagent may start in the background, after the turn's end.
    has_run = await turn.agent.wait_optional(lambda: context.pool.count_model_replies(child_text))
    return has_run and not turn.get_updates("subagent_update", late=True)


def _find_cancellable_child(turn: Turn) -> str:
    for update in turn.get_updates("subagent_update").values():
        if isinstance(get_nested(update, "capabilities", "cancel"), dict):
            return get_text(update, "sessionId")
    return ""


def _get_final_states(turn: Turn, child_id: str) -> dict[int, Message]:
    return {
        index: update["state"]
        for index, update in turn.get_updates("subagent_update", late=True).items()
        if update.get("sessionId") == child_id
        and get_text(update, "state", "state") in ("idle", "unknown")
    }
