"""Draft methods that the agent advertises. Each has to work, but its details only warn."""

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import CaseSkippedError, NotApplicableError
from acp_conformance.suites.agent.support.actions import (
    check_draft_method,
    generate_unique_text,
    open_stored_session,
    send_rejected_request,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import DRAFT_FEATURE, AgentConnection
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Exchange, Session, Turn
from acp_conformance.suites.agent.support.session_setup import (
    adopt_session,
    build_setup_params,
    call_with_login,
)
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.jsonrpc import INVALID_PARAMS, NOT_FOUND

FORK, REWIND = "session/fork", "session/rewind"


@case(DRAFT_FEATURE)
async def test_status_queries(context: AgentContext) -> None:
    agent = await context.connect_shared()
    if not (
        methods := list(
            filter(agent.supports_feature, ("quota/status", "providers/list", "session/status"))
        )
    ):
        raise NotApplicableError("the agent advertises no draft query")
    session = await context.open_session(agent)
    for method in methods:
        params = session.build_params() if method.startswith("session/") else {}
        check_draft_method(agent, await call_with_login(agent, method, params))
        if params:
            call = await send_rejected_request(agent, method, {"sessionId": NONEXISTENT_MARKER})
            _check_detail(
                agent, call.code == NOT_FOUND, "error -32002 for an unknown session", call
            )


@case(DRAFT_FEATURE, prompts=2)
async def test_a_fork(context: AgentContext) -> None:
    """The fork is active at once, and its source need not be."""
    agent = await context.connect_shared()
    agent.require_features(FORK)
    source = await open_stored_session(context, agent)
    params = build_setup_params(source.cwd, sessionId=source.id)
    call = await agent.call_method(FORK, params)
    check_draft_method(agent, call)
    if not (fork := adopt_session(agent, call)):
        return
    if (turn := await fork.run_turn(SAY)).error_code in (NOT_FOUND, INVALID_PARAMS):
        turn.report_end(DRAFT_FEATURE, "a turn in the forked session", call.index)
    if agent.supports_feature("session/close") and (await source.call_method("session/close")).ok:
        call = await agent.call_method(FORK, params, Expect.RESULT_OR_REFUSAL)
        is_valid = adopt_session(agent, call) or call.code == NOT_FOUND  # It may be discarded.
        _check_detail(agent, is_valid, "a fork of a closed session", call)
    call = await send_rejected_request(agent, FORK, params | {"sessionId": NONEXISTENT_MARKER})
    _check_detail(agent, call.code == NOT_FOUND, "error -32002 for an unknown source", call)


@case(DRAFT_FEATURE, prompts=2)
async def test_a_fork_at_a_cursor(context: AgentContext) -> None:
    """The fork has the history before the cursor, and not the later turn."""
    agent = await context.connect_shared()
    agent.require_features(FORK, load_method := agent.protocol.load_method)
    source, cursor_id = await _open_session_with_cursor(context, agent, "fork")
    await source.run_turn({"say": (later_text := generate_unique_text())})
    params = build_setup_params(source.cwd, sessionId=source.id, cursorId=cursor_id)
    call = await agent.call_method(FORK, params, Expect.RESULT_OR_REFUSAL)
    if not (fork := adopt_session(agent, call)):
        raise CaseSkippedError("the agent refused to fork at its cursor")
    params = agent.protocol.build_load_params(fork.id, build_setup_params(fork.cwd))
    replay = Exchange(fork, await agent.call_method(load_method, params, Expect.RESULT_OR_REFUSAL))
    has_later_turn = later_text.strip() in replay.get_text("user_message_chunk")
    _check_detail(agent, not has_later_turn, "a fork without the later turn", replay.call)


@case(DRAFT_FEATURE, versions=(2,), prompts=2)
async def test_a_rewind(context: AgentContext) -> None:
    agent = await context.connect_shared()
    session, cursor_id = await _open_session_with_cursor(context, agent, "rewind")
    params = {"sessionId": NONEXISTENT_MARKER, "cursorId": cursor_id}
    await agent.call_method(REWIND, params, Expect.ANY_RESPONSE)
    other_id = _find_cursor(session.turns[0], "rewind", is_capable=False)
    for invalid_id in filter(None, (NONEXISTENT_MARKER, other_id)):
        call = await session.call_method(REWIND, Expect.ANY_RESPONSE, cursorId=invalid_id)
        expected = "error -32602 for a cursor that does not advertise rewind"
        _check_detail(agent, call.code == INVALID_PARAMS, expected, call)
        if call.ok and invalid_id == other_id:  # That rewind may have removed `cursor_id`.
            return
    check_draft_method(agent, call := await session.call_method(REWIND, cursorId=cursor_id))
    if call.ok:
        is_announced = Exchange(session, call).get_updates("session_rewound")
        _check_detail(agent, is_announced, "session_rewound before the result", call)
        await session.run_turn(SAY)


@case(DRAFT_FEATURE, prompts=1)
async def test_an_mcp_server_over_acp(context: AgentContext) -> None:
    """Our server responds to every `mcp/message` with an error, which the session must survive."""
    agent = await context.connect_shared()
    agent.require_features("mcp.acp")
    servers = [{"type": "acp", "name": "probe", "serverId": "probe"}]
    setup = build_setup_params(agent.cwd, mcpServers=servers)
    call = await call_with_login(agent, "session/new", setup, Expect.RESULT_OR_REFUSAL)
    _check_detail(agent, call.code != INVALID_PARAMS, "no rejection of the transport acp", call)
    if session := adopt_session(agent, call):
        await session.run_turn(SAY)


async def _open_session_with_cursor(
    context: AgentContext, agent: AgentConnection, capability: str
) -> tuple[Session, str]:
    """Return a session after one turn, and its latest cursor that has `capability`."""
    if not _find_cursor(await context.require_working_model(), capability):
        raise NotApplicableError(f"the agent announces no cursor for a {capability}")
    session = await open_stored_session(context, agent)
    await agent.wait_until_processed()
    if not (cursor_id := _find_cursor(session.turns[0], capability)):
        raise CaseSkippedError(f"the agent announced no further cursor for a {capability}")
    return session, cursor_id


def _find_cursor(turn: Turn, capability: str, *, is_capable: bool = True) -> str:
    capable = {
        get_text(update, "cursorId"): get_nested(update, "capabilities", capability) is not None
        for update in turn.get_updates("cursor_update", late=True).values()
        if "capabilities" in update
    }
    return next((id for id in reversed(capable) if capable[id] == is_capable), "")


def _check_detail(agent: AgentConnection, holds: object, expected: str, call: Call) -> None:
    agent.assert_rule(holds, DRAFT_FEATURE, expected, call, "detail")
