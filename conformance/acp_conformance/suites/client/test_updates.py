"""Updates in forms and orders that v2 allows, and that a client may not expect."""

import base64

from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_harness.protocol.builders import build_text_block
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.transcript import Message

RULE = "update.any-order"
_EXIT_DELAY_SECONDS = 0.3
"""The time that a client takes to disconnect once it believes that its turn has ended."""


@case(RULE)
async def test_updates_for_unseen_ids(context: ClientContext) -> None:
    """Each entity first appears in a chunk or with only its id, and is then cleared with null."""
    turn, block = await context.open_turn(), build_text_block("Thinking. ")
    with turn.attribute_failure_to(RULE, "responses after updates for ids that are new"):
        content = {"type": "content", "content": block}
        turn.send_update("tool_call_content_chunk", toolCallId="unseen", content=content)
        turn.send_update("tool_call_update", toolCallId="untitled")
        turn.send_update("tool_call_update", toolCallId="unseen", content=None, status="completed")
        for part in (b"\xe7", b"\x95\x8c"):  # One character in two chunks.
            data = base64.b64encode(part).decode()
            turn.send_update("terminal_output_chunk", terminalId="unseen", data=data)
        turn.send_update("terminal_update", terminalId="unseen", exitStatus={})
        turn.send_update("agent_thought", messageId="unseen", content=[block])
        turn.send_update("agent_message", messageId="unseen", content=None)
        turn.send_update("session_info_update")
        await turn.wait_until_processed()


@case(RULE)
async def test_states_that_do_not_end_the_turn(context: ClientContext) -> None:
    turn = await context.open_turn()
    with turn.attribute_failure_to(RULE, "responses after states other than idle"):
        for state in ("requires_action", "running", "running", f"_{NONEXISTENT_MARKER}"):
            turn.send_update("state_update", state=state)
        await turn.wait_until_processed()
        await turn.wait_optional(lambda: turn.peer.close_reason, _EXIT_DELAY_SECONDS)
        turn.send_update("state_update", state="running")
        await turn.wait_until_processed()


@case("ext.unknown-values", versions=(2,))
async def test_custom_kinds_of_update_and_content(context: ClientContext) -> None:
    turn, custom = await context.open_turn(), f"_{NONEXISTENT_MARKER}"
    with turn.attribute_failure_to("ext.unknown-values", "responses after a custom update kind"):
        turn.send_update(custom)
        turn.send_chunk({"type": custom})
        turn.send_update("tool_call_update", toolCallId="custom", kind=custom, status=custom)
        await turn.wait_until_processed()


@case("cap.item-cancel")
async def test_tool_calls_that_can_and_cannot_be_stopped(context: ClientContext) -> None:
    turn = await context.open_turn()
    for tool_call_id, cancel in (("stoppable", True), ("unstoppable", False)):
        capabilities: Message = {"cancel": {}} if cancel else {}
        fields = {"title": "Think", "status": "in_progress", "capabilities": capabilities}
        turn.send_update("tool_call_update", toolCallId=tool_call_id, **fields)
    await turn.wait_until_processed()
    remedy = "make it stop a tool call that advertises capabilities.cancel"
    context.skip_rules("the client stopped no tool call", "cap.item-cancel", remedy=remedy)
