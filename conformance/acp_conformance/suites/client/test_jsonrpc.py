"""JSON-RPC: ids of every legal type, and a malformed notification."""

from acp_conformance.peer import Expect, framing_checks
from acp_conformance.peer.connection import ONE_RESPONSE
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext


@case("rpc.id-echo", ONE_RESPONSE, "rpc.result-xor-error")
async def test_ids_of_every_kind(context: ClientContext) -> None:
    turn = await context.open_turn()
    for request_id in (0, "700", "a-b"):
        await turn.wait_for_response(*turn.send_messages(turn.build_ping() | {"id": request_id}))
    await turn.wait_until_processed()  # A duplicate response would arrive before this one.


@case("rpc.invalid-id")
async def test_a_request_with_a_null_id(context: ClientContext) -> None:
    await framing_checks.check_invalid_ids(await context.open_turn())


@case("rpc.notification-silent")
async def test_a_malformed_notification(context: ClientContext) -> None:
    """No rule requires the client to continue after it."""
    turn = await context.open_turn()
    turn.is_warning_only = True
    turn.send_notification("session/update", {"sessionId": turn.session_id})
    ping = turn.send_ping(Expect.NOTHING)
    await turn.wait_optional(lambda: ping.done)
