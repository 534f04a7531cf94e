"""Elicitation: forms, modes that were not advertised, and completions."""

from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_harness.rules import NONEXISTENT_MARKER

CREATE = "elicitation/create"
FORM_SCHEMA = {
    "type": "object",
    "properties": {
        "colour": {"type": "string", "enum": ["red", "green"], "default": "green"},
        "count": {"type": "integer", "minimum": 1, "maximum": 9, "default": 3},
    },
    "required": ["colour"],
}
FORM = {"mode": "form", "message": "Pick a colour.", "requestedSchema": FORM_SCHEMA}


@case("elicit.content-valid", "ext.open-values")
async def test_a_form(context: ClientContext) -> None:
    turn = await context.open_turn("elicitation.form")
    await turn.request_decision(turn.build_request(CREATE, **FORM))
    remedy = "make it accept forms"
    context.skip_rules("the client did not fill in the form", "elicit.content-valid", remedy=remedy)


@case("elicit.wrong-mode", "ext.unknown-values")
async def test_a_mode_that_was_not_offered(context: ClientContext) -> None:
    turn, rule = await context.open_turn("elicitation"), "ext.unknown-values"
    with turn.attribute_failure_to(rule, "a response to an elicitation in a custom mode"):
        request = turn.build_request(CREATE, mode=f"_{NONEXISTENT_MARKER}", message="Hum a tune.")
        call = await turn.request_decision(request)
    is_accepted = call.result.get("action") == "accept"
    turn.assert_rule(not is_accepted, rule, "no consent in an unknown mode", call)
    context.skip_rules("the client treats elicitation as an unknown method", "elicit.wrong-mode")
    if not turn.has_capability("elicitation.form"):
        turn.is_warning_only = True
        await turn.request_decision(turn.build_request(CREATE, **FORM))


@case("elicit.unknown-complete")
async def test_the_completion_of_an_unknown_elicitation(context: ClientContext) -> None:
    turn, rule = await context.open_turn("elicitation.url"), "elicit.unknown-complete"
    with turn.attribute_failure_to(rule, "responses after an unknown id was completed"):
        turn.send_notification("elicitation/complete", {"elicitationId": NONEXISTENT_MARKER})
        await turn.wait_until_processed()
