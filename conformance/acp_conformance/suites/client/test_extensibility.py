"""Extensibility: methods, values and `_meta` that the client does not know."""

from acp_conformance.peer.extension_checks import ADVERTISE, check_extensions_advertised
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.stub_agent import DEFAULT_OPTIONS, build_select_option
from acp_harness.protocol.builders import build_text_block
from acp_harness.rules import NONEXISTENT_MARKER

META = {"example.org/odd": [None, {"deep": [1.5, True]}], "sessionId": 7, "": "界"}
CUSTOM = f"_{NONEXISTENT_MARKER}"
META_OPAQUE = "ext.meta-opaque"


@case(ADVERTISE)
async def test_the_extensions_that_it_calls(context: ClientContext) -> None:
    check_extensions_advertised(
        context.create_connection((await context.runner.get_smoke_run()).agents[0].peer)
    )


@case("ext.request-answered")
async def test_a_request_of_cursors(context: ClientContext) -> None:
    """Cursor documents it as a notification, but sends it with an id."""
    turn = await context.open_turn()
    todos = [{"id": "1", "content": "Say hello", "status": "pending"}]
    params = {"toolCallId": "todos", "todos": todos, "merge": False}
    with turn.attribute_failure_to("ext.request-answered", "a response to an extension request"):
        await turn.call_method("cursor/update_todos", params)


@case("ext.notification-ignored", "rpc.notification-silent")
async def test_an_unknown_notification(context: ClientContext) -> None:
    turn, expected = await context.open_turn(), "responses after an unknown notification"
    with turn.attribute_failure_to("ext.notification-ignored", expected):
        turn.send_notification(f"{CUSTOM}/news", {"sessionId": turn.session_id})
        await turn.wait_until_processed()


@case(META_OPAQUE)
async def test_meta_in_an_update(context: ClientContext) -> None:
    turn, block = await context.open_turn(), build_text_block("Thinking. ")
    turn.send_chunk(block)
    await turn.wait_until_processed()
    with turn.attribute_failure_to(META_OPAQUE, "responses after an update with _meta"):
        turn.send_chunk(block | {"_meta": META}, _meta=META)
        await turn.wait_until_processed()


@case(META_OPAQUE)
async def test_meta_in_a_request(context: ClientContext) -> None:
    turn = await context.open_turn()
    control = await turn.request_permission()
    await turn.wait_until_processed()
    with turn.attribute_failure_to(META_OPAQUE, "a response to a request with _meta"):
        call = await turn.request_permission(turn.build_permission_request(_meta=META))
    turn.assert_rule(call.ok or not control.ok, META_OPAQUE, "a result, as without _meta", call)


@case("ext.unknown-values")
async def test_custom_values_of_open_enums(context: ClientContext) -> None:
    turn, expected = await context.open_turn(), "responses after a custom value of an open enum"
    with turn.attribute_failure_to("ext.unknown-values", expected):
        option = build_select_option("tone", "dry", category=CUSTOM)
        turn.send_update(
            "config_option_update",
            configOptions=turn.agent.format_options([*DEFAULT_OPTIONS, option]),
        )
        if turn.has_capability("update.notice"):
            turn.send_update("notice", severity=CUSTOM, title="A notice of a custom severity")
        if turn.has_capability("update.compaction_update"):
            for status in (CUSTOM, "cancelled"):
                turn.send_update("compaction_update", compactionId="compaction", status=status)
        await turn.wait_until_processed()


@case("plan.unknown-removal")
async def test_the_removal_of_an_unknown_plan(context: ClientContext) -> None:
    turn, expected = (
        await context.open_turn("update.plan_removed"),
        "responses after an unknown plan was removed",
    )
    with turn.attribute_failure_to("plan.unknown-removal", expected):
        turn.send_update("plan_removed", planId=NONEXISTENT_MARKER)
        await turn.wait_until_processed()
