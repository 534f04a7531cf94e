"""Errors: the code for each kind of invalid request, and that the agent keeps responding."""

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.client_capabilities import FULL
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.agent.support.actions import (
    build_touch_step,
    find_non_mode_option,
    send_rejected_request,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import (
    EMPTY_PROMPT,
    PROMPT,
    AgentConnection,
)
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.process import PERMISSION
from acp_conformance.suites.agent.support.session import Session
from acp_conformance.suites.agent.support.session_setup import adopt_session, build_setup_params
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.protocol.builders import build_prompt_params
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_array, get_text
from acp_harness.wire.jsonrpc import INVALID_REQUEST, METHOD_NOT_FOUND, RpcError
from acp_harness.wire.transcript import Message


@case("error.unknown-method", "rpc.survives-errors", "rpc.error-message", "error.code-range")
async def test_an_unknown_method(context: AgentContext) -> None:
    await _send_failing_request(await context.connect_probe(), f"{NONEXISTENT_MARKER}/method", {})


@case("error.unknown-method", versions=(2,))
async def test_methods_that_were_not_advertised(context: AgentContext) -> None:
    """Includes the methods that only v1 has. No request names a session that exists."""
    agent = await context.connect_probe()
    session = {"sessionId": NONEXISTENT_MARKER}
    setup = build_setup_params(agent.cwd, **session)
    requests = dict.fromkeys(("session/delete", "session/archive", "session/status"), session)
    requests |= dict.fromkeys(("session/load", "session/fork"), setup)
    requests |= {"session/set_title": session | {"title": "A title"}}
    requests |= {"session/options": {"cwd": str(agent.cwd)}, "auth/status": {}, "quota/status": {}}
    requests |= {"session/unarchive": session, "providers/list": {}}
    for method, params in requests.items():
        if not agent.supports_feature(method.replace("/unarchive", "/archive")):
            call = await _send_failing_request(agent, method, params)
            expected = f"error -32601 for {method}, which is not advertised"
            agent.assert_rule(call.code == METHOD_NOT_FOUND, "error.unknown-method", expected, call)


@case("error.relative-path")
async def test_relative_paths(context: AgentContext) -> None:
    session = await context.open_session(await context.connect_probe())
    agent, setup = session.agent, build_setup_params(session.cwd)
    changes: list[Message] = [{"cwd": "."}]
    if agent.supports_feature("session.additionalDirectories"):
        changes.append({"additionalDirectories": ["."]})
    if agent.supports_feature("mcp.stdio"):
        server = {"name": "relative", "command": NONEXISTENT_MARKER}
        changes.append({"mcpServers": [agent.protocol.build_stdio_mcp_server(server)]})
    for change in changes:
        await send_rejected_request(agent, "session/new", setup | change)
        await send_rejected_request(agent, "session/resume", session.build_params(**setup | change))
        if agent.supports_feature("session/options") and "mcpServers" not in change:
            params = session.build_params(cwd=str(session.cwd)) | change
            await send_rejected_request(agent, "session/options", params)
    await send_rejected_request(agent, "session/list", {"cwd": "."})


@case("error.unknown-session", versions=(2,), prompts=1)
async def test_a_session_that_is_not_active(context: AgentContext) -> None:
    session = await context.open_session(await context.connect_probe())
    agent = session.agent
    if not (await session.call_method("session/close")).ok:
        return
    option = find_non_mode_option(session.setup)
    build_params = agent.protocol.build_set_config_params
    for session_id in (NONEXISTENT_MARKER, session.id):
        if option:
            params = build_params(session_id, option.id, option.current_value)
            await _send_failing_request(agent, "session/set_config_option", params)
        for method, key in (("tool_call/cancel", "toolCallId"), ("terminal/cancel", "terminalId")):
            params = {"sessionId": session_id, key: NONEXISTENT_MARKER}
            await _send_failing_request(agent, method, params)
    await session.send_unchecked_prompt(SAY)


@case("error.invalid-params", "rpc.survives-errors")
async def test_params_that_are_missing(context: AgentContext) -> None:
    await _send_invalid_request(await context.connect_probe(), PROMPT, {})


@case("error.invalid-params")
async def test_params_of_the_wrong_type(context: AgentContext) -> None:
    agent = await context.connect_probe()
    params = {"cwd": 7, "mcpServers": []}
    if session := adopt_session(agent, await _send_invalid_request(agent, "session/new", params)):
        context.pool.invalid_session_ids.add(session.id)


@case("error.invalid-params", versions=(1,))
async def test_a_mode_and_an_option_that_were_never_offered(context: AgentContext) -> None:
    session = await context.open_session(await context.connect_probe())
    agent, marker = session.agent, NONEXISTENT_MARKER
    if get_array(session.setup.result, "configOptions"):
        params = agent.protocol.build_set_config_params(session.id, marker, marker)
        await _send_invalid_request(agent, "session/set_config_option", params)
    if current := get_text(session.setup.result, "modes", "currentModeId"):
        params = session.build_params(modeId=marker)
        if (await _send_invalid_request(agent, "session/set_mode", params)).ok:
            await session.call_method("session/set_mode", modeId=current)


@case("error.unknown-session", "resume.failure", prompts=1)
async def test_a_session_that_was_never_made(context: AgentContext) -> None:
    """A conforming client may try to restore a session that is gone, but never prompts one."""
    if context.config.mock_model:  # Until then, a prompt might reach a model that costs money.
        await context.require_working_model()
    agent = await context.connect_probe()
    for method in ("session/load", "session/resume"):
        if agent.supports_feature(method):
            session_id = f"{NONEXISTENT_MARKER}-{method.removeprefix('session/')}"
            params = build_setup_params(agent.cwd, sessionId=session_id)
            if (call := await _send_failing_request(agent, method, params)).ok:
                Session(agent, session_id, [agent.cwd], call)
    params = build_prompt_params(f"{NONEXISTENT_MARKER}-prompted", "Say hi.")
    await _send_invalid_request(agent, PROMPT, params)


@case("error.before-init")
async def test_a_request_ahead_of_initialize(context: AgentContext) -> None:
    """`initialize` is delayed, because an agent that handles both concurrently sees no order."""
    first = await context.pool.get_first_process()
    startup_seconds = first.peer.transcript[first.handshake[0].response_index].at
    agent, rule = await context.connect_uninitialized(), "error.before-init"
    agent.is_warning_only = True
    with agent.attribute_failure_to(rule, "a response to a request ahead of initialize"):
        call = agent.send_request(PROMPT, EMPTY_PROMPT, Expect.NOTHING)
        timeout = agent.timeouts.optional + 4 * startup_seconds
        if not await agent.wait_optional(lambda: call.done, timeout):
            await agent.call_method("initialize", FULL.build_initialize_params(agent.protocol))
            await agent.wait_until_processed()
    if not call.done:
        agent.report_response(rule, "error -32600", call)
    elif call.code == INVALID_REQUEST and not any(
        each.method == "initialize" for each in agent.calls
    ):
        with agent.attribute_failure_to(rule, "a response to each request ahead of initialize"):
            agent.send_notification("session/cancel", {"sessionId": NONEXISTENT_MARKER})
            await agent.call_method("session/list", {"cwd": str(agent.cwd)}, Expect.ANY_RESPONSE)
            setup = build_setup_params(agent.cwd)
            adopt_session(agent, await agent.call_method("session/new", setup, Expect.ANY_RESPONSE))


@case("error.unknown-code", "permission.honoured")
async def test_an_unfamiliar_code_from_the_client(context: AgentContext) -> None:
    await context.require_scripted_model()
    session, rule = await context.open_session(), "error.unknown-code"
    session.on_permission = lambda request: RpcError(4242, "An error code that is not defined")
    marker_file = session.workspace / "made"
    turn = await session.start_turn(build_touch_step(marker_file), expect=Expect.RESULT_OR_REFUSAL)
    await turn.wait_until(lambda: turn.get_requests(PERMISSION))
    if not (requests := turn.get_requests(PERMISSION)):
        raise CaseSkippedError("the agent requested no permission")
    with session.agent.attribute_failure_to(rule, "the turn's end after error 4242", *requests):
        await turn.wait_for_end()
    if marker_file.exists():
        session.agent.report_violation(rule, "a failure", "the command ran", *requests)


async def _send_invalid_request(agent: AgentConnection, method: str, params: Message) -> Call:
    """Like `_send_failing_request`, for a request that no conforming client sends."""
    agent.is_warning_only = True
    call = await _send_failing_request(agent, method, params)
    agent.process.is_retired |= call.ok  # Our request may have corrupted its state.
    return call


async def _send_failing_request(agent: AgentConnection, method: str, params: Message) -> Call:
    """Send a request that must fail, and then a ping to show that the agent still responds."""
    with agent.attribute_failure_to("rpc.survives-errors", f"responses after a failing {method}"):
        call = agent.send_request(method, params, Expect.ANY_RESPONSE)
        await agent.wait_optional(lambda: call.done)
        if agent.peer.close_reason:
            await agent.wait_for_response(call)
        await agent.wait_until_processed()
    return await agent.wait_for_response(call)
