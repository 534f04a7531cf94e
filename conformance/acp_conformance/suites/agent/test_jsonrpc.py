"""JSON-RPC: request ids and notifications."""

import json

from acp_conformance.peer import Expect, framing_checks
from acp_conformance.peer.connection import ONE_RESPONSE
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_harness.rules import NONEXISTENT_MARKER


@case("rpc.id-echo", "rpc.envelope", ONE_RESPONSE, "rpc.result-xor-error", "rpc.error-shape")
async def test_ids_of_each_kind(context: AgentContext) -> None:
    agent = await context.connect_probe()
    for request_id in (7007, "7007", "", 0, -1, 2**31, 2**53 - 1, 1 - 2**53):
        expected = f"a response with the id {json.dumps(request_id)}"
        with agent.attribute_failure_to("rpc.id-echo", expected):
            [call] = agent.send_messages(
                agent.build_ping() | {"id": request_id}, expect=Expect.ANY_RESPONSE
            )
            await agent.wait_for_response(call)


@case("rpc.notification-silent")
async def test_a_cancel_for_no_session(context: AgentContext) -> None:
    agent, expected = await context.connect_probe(), "responses after a cancel for no session"
    agent.is_warning_only = True
    with agent.attribute_failure_to("rpc.survives-errors", expected):
        agent.send_notification("session/cancel", {"sessionId": NONEXISTENT_MARKER})
        await agent.wait_until_processed()


@case("rpc.invalid-id")
async def test_a_request_with_a_null_id(context: AgentContext) -> None:
    await framing_checks.check_invalid_ids(await context.connect_probe())
