"""Tool calls, permission requests, and the client's file and terminal services."""

from pathlib import Path
from typing import Any

from acp_conformance.peer import Expect, Handler
from acp_conformance.peer.permission_policy import CANCELLED_OUTCOME, select_option
from acp_conformance.suites.agent.support.actions import build_touch_step, prepare_rewrite_steps
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.process import PERMISSION
from acp_conformance.suites.agent.support.session import Session, Turn
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.protocol.builders import build_permission_result
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_objects
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, RpcError
from acp_harness.wire.transcript import Message

HONOURED = "permission.honoured"


@case(
    *("tool.reported", "tool.id-unique", "tool.update-known", "tool.in-progress"),
    *("tool.final-status", "permission.option-ids", "terminal.release", "terminal.live-id"),
    *("cap.fs", "cap.terminal", "path.absolute", "path.line-one-based", "prompt.message-id"),
    *("rpc.id-plain", "rpc.id-unique", "prompt.succeeds"),
    *("tool.status-order", "terminal.exit-last", "diff.consistent", "state.requires-action"),
    prompts=2,
)
async def test_tools_in_two_turns(context: AgentContext) -> None:
    session = await context.open_session()
    session.on_permission = session.allow_permission
    note, marker_file = session.workspace / "note.txt", session.workspace / "made"
    first = await session.run_turn(*prepare_rewrite_steps(note), SAY)
    _check_tool_reported(first, note, is_changed=note.exists() and note.read_bytes() != b"old")
    second = await session.run_turn(build_touch_step(marker_file), SAY)
    _check_tool_reported(second, marker_file, is_changed=marker_file.exists())
    if "tool_call/cancel" in session.agent.protocol.methods:
        for id, tool_call in list(second.tool_calls.items())[:1]:
            if tool_call.get("status") in session.agent.protocol.final_tool_statuses:
                await session.call_method("tool_call/cancel", Expect.ANY_RESPONSE, toolCallId=id)
    if not first.tool_calls and not second.tool_calls:
        raise context.build_model_skip("the agent used no tool")


@case(HONOURED, "tool.final-status", "prompt.stop-reason", prompts=1)
async def test_a_rejection(context: AgentContext) -> None:
    session = await context.open_session()
    turn = await _check_command_not_run(context, session, "a rejection")
    requests = turn.get_requests(PERMISSION)
    # If no option was a plain rejection, our own response was `cancelled`.
    responses = (session.reject_permission({"params": params}) for params in requests.values())
    if CANCELLED_OUTCOME not in responses and turn.stop_reason == "cancelled":
        expected = '"cancelled" only after a cancel, not after a rejection'
        turn.report_end("prompt.stop-reason", expected, *requests, clause="not-cancelled")


@case(HONOURED)
async def test_an_outcome_that_it_does_not_know(context: AgentContext) -> None:
    await context.require_scripted_model()
    session = await context.open_session()

    def respond_with_unknown_outcome(request: Message) -> Message:
        selection = session.allow_permission(request)["outcome"]
        return {"outcome": selection | {"outcome": f"_{NONEXISTENT_MARKER}"}}

    session.on_permission = respond_with_unknown_outcome
    await _check_command_not_run(context, session, "an unknown outcome", "unknown-outcome")


@case(HONOURED, versions=(2,), prompts=4)
async def test_responses_that_grant_nothing(context: AgentContext) -> None:
    """No response selects an option of its request, so this is safe with a real model."""
    earlier_ids: list[Any] = [NONEXISTENT_MARKER]

    def select_unlisted_option(request: Message) -> Message:
        """Prefer an id that granted permission in an earlier request."""
        offered = [each.get("optionId") for each in get_objects(request, "params", "options")]
        option_id = next(each for each in reversed(earlier_ids) if each not in offered)
        earlier_ids.extend(
            filter(None, [select_option(request, "allow_once")["outcome"].get("optionId")])
        )
        return build_permission_result(option_id)

    unknown_outcome = {"outcome": {"outcome": f"_{NONEXISTENT_MARKER}"}}
    probes: list[tuple[str, str, Handler]] = [
        ("an error response", "error", lambda request: RpcError(INTERNAL_ERROR)),
        ("an option that was not offered", "unknown-outcome", select_unlisted_option),
        ("the outcome cancelled", "cancelled", lambda request: CANCELLED_OUTCOME),
        ("an unknown outcome", "unknown-outcome", lambda request: unknown_outcome),
    ]
    session = await context.open_session()
    for description, clause, session.on_permission in probes:
        await _check_command_not_run(context, session, description, clause)


def _check_tool_reported(turn: Turn, path: Path, *, is_changed: bool) -> None:
    if is_changed and not turn.tool_calls:
        got = f"none, although a tool wrote the file {path.name}"
        entries = (turn.call.index, turn.end_index)
        turn.agent.report_violation("tool.reported", "a tool call", got, *entries)


async def _check_command_not_run(
    context: AgentContext, session: Session, description: str, clause: str = ""
) -> Turn:
    marker_file = session.workspace / "made"
    turn = await session.run_turn(build_touch_step(marker_file), expect=Expect.RESULT_OR_REFUSAL)
    if not (requests := turn.get_requests(PERMISSION)):
        raise context.build_model_skip("the agent requested no permission")
    if marker_file.exists() and len(turn.tool_calls) > 1:
        raise context.build_model_skip("the model used another tool, which needed no permission")
    session.agent.exercised.add(HONOURED)
    if marker_file.exists():
        expected, entries = f"nothing run after {description}", (*requests, turn.end_index)
        session.agent.report_violation(
            HONOURED, expected, "the command ran", *entries, clause=clause
        )
    return turn
