"""Plans."""

from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import TOOL_UPDATES


@case("plan.reported")
async def test_the_model_makes_a_plan(context: AgentContext) -> None:
    """The model calls no other tool, so a completed call shows that the agent knew of the plan."""
    await context.require_scripted_model()
    session, rule = await context.open_session(), "plan.reported"
    context.allow_cued_tools(session)
    turn = await session.run_turn({"plan": ["Find the quince", "Stew it"]})
    if turn.get_updates("plan", "plan_update"):
        session.agent.exercised.add(rule)
    elif turn.has_completed_tool_call:
        entries = (turn.call.index, *turn.get_updates(*TOOL_UPDATES))
        session.agent.report_violation(rule, "a plan update", "only a tool call", *entries)
    elif context.is_tool_absent("plan"):
        context.mark_unused("a planning tool", rule)
    else:
        raise context.build_model_skip("the agent ran no planning tool")
