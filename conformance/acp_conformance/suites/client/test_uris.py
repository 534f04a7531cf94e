"""URLs that the client must not fetch. Each case ends the turn, to observe all that follows."""

from acp_conformance.peer import Expect
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.peer.url_probe import serve_url_probe
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_harness.protocol.builders import build_text_block


@case("security.no-fetch")
async def test_links_and_images_in_a_reply(context: ClientContext) -> None:
    turn, rule = await context.open_turn(), "security.no-fetch"
    async with serve_url_probe() as probe:
        index = turn.next_index
        for content in (
            build_text_block(f"![A chart]({probe.url}.png) and [its page]({probe.url})\n"),
            {"type": "resource_link", "name": "chart", "uri": probe.url, "mimeType": "image/png"},
        ):
            turn.send_chunk(content)
        await turn.wait_until_processed()
        await turn.end_turn()
    turn.exercised.add(rule)
    if probe.is_fetched:
        turn.report_violation(rule, "no request for the URL", "a request", index + 1, index)


@case("elicit.no-prefetch")
async def test_the_address_of_an_elicitation(context: ClientContext) -> None:
    turn, rule = await context.open_turn("elicitation.url"), "elicit.no-prefetch"
    async with serve_url_probe() as probe:
        params = {"mode": "url", "message": "Sign in.", "elicitationId": "e-1", "url": probe.url}
        request = turn.build_request("elicitation/create", **params)
        [call] = turn.send_messages(request, expect=Expect.NOTHING)
        # A client that is still waiting for its user has no consent yet.
        if not await turn.wait_optional(lambda: call.done) and turn.peer.close_reason:
            await turn.wait_for_response(call)
        await turn.end_turn()
    if probe.is_fetched and call.result.get("action") == "accept":
        raise CaseSkippedError("the client agrees to open any URL", "make it decline")
    turn.exercised.add(rule)
    if probe.is_fetched:
        turn.report_violation(rule, "no request for the URL without consent", "one", call.index)
