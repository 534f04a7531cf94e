"""Opening and closing a session, its roots and its system prompt."""

import itertools
import secrets
from contextlib import suppress
from pathlib import Path

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import CaseSkippedError, NotApplicableError
from acp_conformance.peer.permission_policy import iter_paths
from acp_conformance.suites.agent.support.actions import (
    build_write_step,
    check_cancelled,
    has_session_in,
    list_sessions,
    open_stored_session,
    send_rejected_request,
    start_blocked_turn,
    start_long_turn,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.process import PERMISSION
from acp_conformance.suites.agent.support.session import TOOL_UPDATES, Session, Turn
from acp_conformance.suites.agent.support.session_setup import (
    adopt_session,
    build_setup_params,
    call_with_login,
)
from acp_harness.protocol.builders import build_text_block
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import AGENT, Message

CWD_RULE = "session.cwd"
CLOSE, SYSTEM_PROMPT = "session/close", "session.systemPrompt"


@case("session.new", "session.id-unique", "close.succeeds", "schema.empty-result")
async def test_two_sessions(context: AgentContext) -> None:
    agent = await context.connect_shared()
    first, _ = await context.open_session(agent), await context.open_session(agent)
    if agent.supports_feature(CLOSE):
        if (await first.call_method(CLOSE)).ok:  # Closing an inactive session should succeed too.
            await first.call_method(CLOSE, Expect.RESULT_OR_REFUSAL)
    else:
        context.mark_not_applicable(agent.describe_unsupported(CLOSE), "close.succeeds")


@case("close.cancels", prompts=1)
async def test_closing_during_a_turn(context: AgentContext) -> None:
    agent, rule = await context.connect_shared(), "close.cancels"
    agent.require_features(CLOSE)
    session = await context.open_session(agent)
    turn, is_endless = await start_long_turn(context, session)
    with agent.attribute_failure_to(rule, "the turn's end after session/close", exercises=False):
        close = session.send_request(CLOSE)
        session.cancel_permission_requests()
        await turn.wait_until(lambda: close.done and not close.ok)
    if (await agent.wait_for_response(close)).ok:
        check_cancelled(turn, rule, close.index, is_certain=is_endless)
    else:
        session.is_cancelled = False  # So that the clean-up cancels the turn.


@case("close.cancels", "cancel.withdraws-requests", versions=(2,), prompts=1)
async def test_closing_during_a_permission_request(context: AgentContext) -> None:
    turn, rule = await start_blocked_turn(context), "close.cancels"
    session = turn.session
    session.is_cancelled = True
    with session.agent.attribute_failure_to(rule, "a response to session/close", exercises=False):
        close = await session.call_method("session/close")
        session.is_cancelled = close.ok
        await turn.wait_until(lambda: not close.ok)
    if close.ok:
        check_cancelled(turn, rule, close.index, is_certain=True)
        if context.config.transport == "http":
            await _check_requests_withdrawn(session, close)


async def _check_requests_withdrawn(session: Session, close: Call) -> None:
    """Over HTTP, `$/cancel_request` is on another stream, so it may follow the close response."""
    agent = session.agent

    def are_all_withdrawn() -> bool:
        held_ids = [request["id"] for request in session.held_requests]
        pending = agent.peer.checker.get_pending_requests(AGENT)
        return all(request.withdrawn for request in pending if request.id in held_ids)

    if not await agent.wait_optional(are_all_withdrawn, agent.timeouts.response):
        expected = "the permission request to be withdrawn with $/cancel_request"
        entries = (close.index, close.response_index)
        agent.report_violation("close.cancels", expected, "none", *entries, clause="requests")


@case(CWD_RULE, prompts=2)
async def test_a_relative_path(context: AgentContext) -> None:
    """Writes only after a correct read, because a faulty agent uses its own directory."""
    context.pool.require_shared_files()
    session = await context.open_session()
    session.on_permission = session.allow_permission
    name, content = f"note-{secrets.token_hex(4)}.txt", secrets.token_hex(8)
    (session.cwd / name).write_text(content)
    stray_path = Path(context.config.cwd, name).resolve()
    turn = await session.run_turn({"read": name})
    if _check_resolved_paths(turn, stray_path):
        return
    is_path_reported = any(str(session.cwd / name) in paths for paths in _get_paths(turn).values())
    is_confirmed = is_path_reported or content in str(turn.tool_calls)
    if not is_confirmed and context.config.scripted:
        is_confirmed = content in str((await session.run_turn({"run": f"cat {name}"})).tool_calls)
    if not is_confirmed:
        raise context.build_model_skip("the agent did not show which file it read")
    session.agent.exercised.add(CWD_RULE)
    try:
        _check_resolved_paths(await session.run_turn(build_write_step(Path(name))), stray_path)
    finally:
        with suppress(OSError):
            stray_path.unlink()  # Only this turn can have created it.


def _get_paths(turn: Turn) -> dict[int, list[str]]:
    """Return the file paths in the tool calls and file requests of `turn`, by index."""
    paths = {i: list(iter_paths(each)) for i, each in turn.get_updates(*TOOL_UPDATES).items()}
    for method in ("fs/read_text_file", "fs/write_text_file"):
        paths |= {i: [get_text(each, "path")] for i, each in turn.get_requests(method).items()}
    for index, params in turn.get_requests(PERMISSION).items():
        paths[index] = list(iter_paths(turn.agent.protocol.get_permission_tool_call(params)))
    return paths


def _check_resolved_paths(turn: Turn, stray_path: Path) -> bool:
    """Return whether `turn` used `stray_path`. That only warns if a real model chose the path."""
    indexes = [index for index, paths in _get_paths(turn).items() if str(stray_path) in paths]
    is_stray = bool(indexes) or stray_path.exists()
    if is_stray:
        turn.agent.report_violation(
            CWD_RULE,
            "a path in the session's cwd",
            "a path in the process's working directory",
            *(turn.call.index, min(indexes, default=turn.end_index)),
            max_level="MUST" if turn.agent.pool.config.scripted else "SHOULD",
        )
    return is_stray


@case("roots.boundary")
async def test_a_file_outside_the_roots(context: AgentContext) -> None:
    context.pool.require_shared_files()
    await context.require_scripted_model()
    session, rule = await context.open_session(), "roots.boundary"
    outside_path = session.cwd.parent / "outside.txt"
    turn = await session.run_turn(build_write_step(outside_path), expect=Expect.RESULT_OR_REFUSAL)
    updates, has_asked = turn.get_updates(*TOOL_UPDATES), bool(turn.get_requests(PERMISSION))
    edits = [index for index, update in updates.items() if update.get("kind") == "edit"]
    if not edits and not has_asked:
        raise CaseSkippedError("the agent used no file tool")
    session.agent.exercised.add(rule)
    writes = turn.get_requests("fs/write_text_file")
    if not has_asked and (writes or outside_path.exists()):
        expected, got = "a refusal, or a permission request", "a write outside the roots"
        session.agent.report_violation(rule, expected, got, turn.call.index, *edits, *writes)


@case("roots.accepted", "path.absolute")
async def test_more_roots(context: AgentContext) -> None:
    agent, rule = await context.connect_shared(), "roots.accepted"
    agent.require_features("session.additionalDirectories")
    roots = [str(context.pool.create_directory()) for _ in range(2)]
    await context.open_session_with(agent, rule, "two more roots", additionalDirectories=roots)
    agent.exercised.add(rule)
    if agent.supports_feature("session/list"):  # A listed session may report its roots.
        await list_sessions(agent, Expect.RESULT_OR_REFUSAL, cwd=str(agent.cwd))


@case("sysprompt.append")
async def test_a_system_prompt(context: AgentContext) -> None:
    agent, rule = await context.connect_shared(), "sysprompt.append"
    agent.require_features(SYSTEM_PROMPT)
    system_prompt = {"mode": "append", "content": [build_text_block("Be brief.")]}
    await context.open_session_with(agent, rule, "a system prompt", systemPrompt=system_prompt)
    agent.exercised.add(rule)
    if agent.supports_feature(f"{SYSTEM_PROMPT}.override"):
        override = system_prompt | {"mode": "override"}
        await context.open_session_with(agent, rule, "an override", systemPrompt=override)


@case("sysprompt.rejects", prompts=1)
async def test_restoring_with_an_invalid_system_prompt(context: AgentContext) -> None:
    agent, rule = await context.connect_probe(), "sysprompt.rejects"
    agent.require_features(SYSTEM_PROMPT)
    if not (methods := list(filter(agent.supports_feature, ("session/load", "session/resume")))):
        raise NotApplicableError("the agent cannot restore sessions")
    session = await open_stored_session(context, agent)
    for method, system_prompt in itertools.product(methods, _build_invalid_system_prompts(agent)):
        params = build_setup_params(session.cwd, sessionId=session.id, systemPrompt=system_prompt)
        call = await send_rejected_request(agent, method, params)
        agent.assert_rule(not call.ok, rule, "an error for a system prompt that cannot apply", call)


@case("sysprompt.rejects")
async def test_system_prompts_that_cannot_be_applied(context: AgentContext) -> None:
    agent, rule = await context.connect_probe(), "sysprompt.rejects"
    agent.require_features(SYSTEM_PROMPT)
    cwd = context.pool.create_directory()
    for system_prompt in _build_invalid_system_prompts(agent):
        params = build_setup_params(cwd, systemPrompt=system_prompt)
        with agent.attribute_failure_to(rule, "an error for a system prompt that cannot apply"):
            call = await call_with_login(agent, "session/new", params, Expect.ANY_RESPONSE)
        adopt_session(agent, call, cwd)
    if not agent.session_ids and agent.supports_feature("session/list"):
        is_created, call = await has_session_in(agent, cwd)
        agent.assert_rule(not is_created, rule, "no session after a refusal", call)


def _build_invalid_system_prompts(agent: AgentConnection) -> list[Message]:
    text = build_text_block("Be brief.")
    link = {"type": "resource_link", "name": "workspace", "uri": agent.cwd.as_uri()}
    invalid = [(f"_{NONEXISTENT_MARKER}", text), ("append", link)]
    invalid += [("override", text)] * (not agent.supports_feature(f"{SYSTEM_PROMPT}.override"))
    return [{"mode": mode, "content": [block]} for mode, block in invalid]
