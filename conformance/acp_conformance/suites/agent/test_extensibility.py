"""Extensions: custom methods and `_meta`."""

from acp_conformance.peer import Expect
from acp_conformance.peer.extension_checks import ADVERTISE, check_extensions_advertised
from acp_conformance.suites.agent.support.actions import (
    check_accepted,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER

CUSTOM_META = {
    "example.org/anything": {"list": [1, "two", None, [{}]], "flag": False, "né": 0.5},
    "sessionId": NONEXISTENT_MARKER,
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
}


@case("ext.request-answered", "error.unknown-method")
async def test_a_custom_request(context: AgentContext) -> None:
    agent = await context.connect_probe()
    with agent.attribute_failure_to("ext.request-answered", "a response to a custom request"):
        await agent.call_method(f"_{NONEXISTENT_MARKER}/request", {}, Expect.ANY_RESPONSE)


@case("ext.notification-ignored", "rpc.notification-silent")
async def test_a_custom_notification(context: AgentContext) -> None:
    agent, expected = await context.connect_probe(), "responses after a custom notification"
    with agent.attribute_failure_to("ext.notification-ignored", expected):
        agent.send_notification(f"_{NONEXISTENT_MARKER}/notification", {})
        await agent.wait_until_processed()


@case("ext.meta-opaque", "ext.trace-keys")
async def test_meta_that_means_nothing_to_the_agent(context: AgentContext) -> None:
    agent, rule = await context.connect_shared(), "ext.meta-opaque"
    session = await context.open_session_with(agent, rule, "custom _meta", _meta=CUSTOM_META)
    agent.exercised.add(rule)
    if context.config.scripted:
        await check_accepted(await session.start_turn(SAY, _meta=CUSTOM_META), rule, "custom _meta")
        context.mark_unused("trace context", "ext.trace-keys")


@case(ADVERTISE, last=True, prompts=1)
async def test_the_extensions_that_it_calls(context: AgentContext) -> None:
    """Runs last, so that the shared process has seen the traffic of the other cases."""
    await context.require_working_model()
    check_extensions_advertised(await context.connect_shared())
