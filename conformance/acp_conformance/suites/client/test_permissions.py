"""Permission requests of the session and of a subagent."""

from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext

RULE = "permission.answer"


@case(RULE)
async def test_options_with_unusual_ids_and_kinds(context: ClientContext) -> None:
    """Option ids are opaque, and no option kind is guaranteed to be present."""
    turn = await context.open_turn()
    with turn.attribute_failure_to(RULE, "a response to a permission request", exercises=False):
        call = await turn.request_permission()
    turn.require_success(call, RULE)
    for options in (
        [("no", "reject_once"), ("k7", "allow_always")],
        [("2", "allow_once"), ("1", "reject_always")],
    ):
        turn = await context.open_turn()  # The client may exit after a rejection.
        with turn.attribute_failure_to(RULE, "a response to a request with other options"):
            call = await turn.request_permission(turn.build_permission_request(options))
        turn.assert_rule(call.ok, RULE, "an outcome, whichever options there are", call)


@case(RULE, versions=(2,))
async def test_each_kind_of_subject(context: ClientContext) -> None:
    """The subject is optional, and need not be a tool call."""
    turn = await context.open_turn()
    turn.require_success(await turn.request_permission(), RULE)
    for subject in (None, {"type": "command", "command": "true", "cwd": "/"}):
        turn = await context.open_turn()
        request = turn.build_permission_request(subject=subject)
        if subject is None:
            del request["params"]["subject"]
        with turn.attribute_failure_to(RULE, "a response to a request without a tool call"):
            call = await turn.request_permission(request)
        turn.assert_rule(call.ok, RULE, "an outcome, whichever subject there is", call)


@case("subagent.answers", "subagent.hands-off")
async def test_a_request_of_a_subagent(context: ClientContext) -> None:
    """The client has decided automatically for the parent, so no user delays the child."""
    turn, child_id = await context.open_turn("update.subagent_update"), "subagent"
    await turn.request_permission()
    await turn.wait_until_processed()
    with turn.attribute_failure_to("subagent.answers", "a response to a subagent's request"):
        turn.send_update("subagent_update", sessionId=child_id, state={"state": "running"})
        await turn.wait_for_response(
            *turn.send_messages(turn.build_permission_request(sessionId=child_id))
        )
    idle_state = {"state": "idle", "stopReason": "end_turn"}
    turn.send_update("subagent_update", sessionId=child_id, state=idle_state)
    await turn.wait_until_processed()
    turn.exercised.add("subagent.hands-off")
