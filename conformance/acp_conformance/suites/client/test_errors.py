"""Errors: the code for each kind of invalid request, and that the client keeps responding."""

from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.turn import PERMISSION, Turn
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.transcript import Message


@case("error.unknown-method", "rpc.error-shape", "rpc.error-message", "error.code-range")
async def test_an_unknown_method(context: ClientContext) -> None:
    turn = await context.open_turn()
    with turn.attribute_failure_to("ext.request-answered", "a response to an extension request"):
        await turn.call_session_method(f"_{NONEXISTENT_MARKER}/method")


@case("error.unknown-method", "rpc.survives-errors")
async def test_methods_that_were_not_advertised(context: ClientContext) -> None:
    turn = await context.open_turn()
    if not turn.has_capability("fs.readTextFile"):
        path = str(turn.process.client.directory / "absent.txt")
        await _send_invalid_request(turn, turn.build_request("fs/read_text_file", path=path))
    if not turn.has_capability("terminal"):
        request = turn.build_request("terminal/output", terminalId=NONEXISTENT_MARKER)
        await _send_invalid_request(turn, request)


@case("error.invalid-params", "rpc.survives-errors")
async def test_params_of_the_wrong_shape(context: ClientContext) -> None:
    turn = await context.open_turn()
    if turn.has_capability("fs.readTextFile"):
        await _send_invalid_request(turn, turn.build_request("fs/read_text_file", path=7))
    await _send_invalid_request(turn, turn.build_request(PERMISSION))


async def _send_invalid_request(turn: Turn, request: Message) -> None:
    """Send a request that no conforming agent sends, and then a ping."""
    turn.is_warning_only = True
    expected = f"responses after an invalid {request['method']}"
    with turn.attribute_failure_to("rpc.survives-errors", expected):
        await turn.request_decision(request)
        await turn.wait_until_processed()
