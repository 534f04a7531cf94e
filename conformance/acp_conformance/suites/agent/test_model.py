"""What the agent passes between the client and a scripted model."""

import secrets

from acp_conformance.peer.errors import CaseSkippedError, NotApplicableError
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.model_input import check_model_receives
from acp_harness.wire.json_access import get_array, get_object, get_text

LINK_RULE, CONTENT_RULE, PLAN_RULE = "prompt.resource-link", "prompt.rich-content", "plan.whole"


@case(LINK_RULE, CONTENT_RULE)
async def test_resources_reach_the_model(context: AgentContext) -> None:
    """An agent may pass on either the name or the text of a linked file."""
    if not context.pool.mock:
        return
    session = await context.open_session()
    session.on_permission = session.allow_permission
    name, linked_text, embedded_text = (secrets.token_hex(6) for _ in range(3))
    (path := session.workspace / f"{name}.txt").write_text(linked_text)
    link = {"type": "resource_link", "name": path.name, "uri": path.as_uri()}
    await check_model_receives(
        session, (name, linked_text), LINK_RULE, "dropped", "the linked file or its name", link
    )
    if session.agent.supports_feature("prompt.resource"):
        resource = {"uri": path.with_name("unsaved.txt").as_uri(), "text": embedded_text}
        block = {"type": "resource", "resource": resource}
        await check_model_receives(
            session, [embedded_text], CONTENT_RULE, "dropped", "the embedded resource's text", block
        )


@case(PLAN_RULE)
async def test_a_revised_plan(context: AgentContext) -> None:
    """The model keeps both entries and completes one, so a shorter list is a partial update."""
    await context.require_scripted_model()
    session, contents = await context.open_session(), ["Read the parser", "Add a test"]
    revision = [{"content": contents[0], "status": "completed"}, contents[1]]
    context.allow_cued_tools(session)
    turn = await session.run_turn({"plan": contents}, {"plan": revision})
    plans = {
        index: [get_text(entry, "content") for entry in entries]
        for index, update in turn.get_updates("plan", "plan_update").items()
        if (entries := get_array(get_object(update, "plan") or update, "entries"))
    }
    if not plans:
        if not (turn.has_completed_tool_call or context.is_tool_absent("plan")):
            raise context.build_model_skip("the agent ran no planning tool")
        raise NotApplicableError("the agent reports no plan")
    complete_indexes = [index for index in plans if set(contents) <= set(plans[index])]
    if not complete_indexes or complete_indexes[0] == max(plans):
        raise CaseSkippedError("the agent reported no revision of the model's plan")
    session.agent.exercised.add(PLAN_RULE)
    if (last_index := max(plans)) not in complete_indexes:
        expected, got = f"the entries {contents}", f"only {plans[last_index]}"
        session.agent.report_violation(PLAN_RULE, expected, got, complete_indexes[0], last_index)
