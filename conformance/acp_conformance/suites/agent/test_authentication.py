"""Logging in and out."""

from acp_conformance.peer import Call, Expect
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session_setup import (
    adopt_session,
    build_setup_params,
    get_login_method_ids,
    log_in,
)
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, METHOD_NOT_FOUND


@case("auth.status", "auth.status-update")
async def test_the_status_is_only_read(context: AgentContext) -> None:
    agent = await context.connect_probe()
    agent.require_features("auth/status")
    with agent.attribute_failure_to("auth.status", "a response to auth/status", exercises=False):
        for _ in range(2):
            await agent.call_method("auth/status", {})


@case("auth.unlocks", "auth.status", "auth.accounts-private", prompts=2)
async def test_a_login_unlocks_sessions(context: AgentContext) -> None:
    """The smoke turn logs in if it has to. An unnecessary login could open a browser."""
    await context.require_working_model()
    agent = await context.connect_shared()
    if agent.supports_feature("auth/status"):  # It has to work with a session and a turn, too.
        turn = await (await context.open_session(agent)).start_turn(SAY)
        await agent.call_method("auth/status", {})
        await turn.wait_for_end()
        await agent.call_method("auth/status", {})
    if get_login_method_ids(agent):
        remedy = "log out, and pass --auth-method"
        context.skip_rules("the agent demanded no login", "auth.unlocks", remedy=remedy)
    else:
        context.mark_not_applicable("the agent advertises no authMethods", "auth.unlocks")


@case("auth.unknown-method", "auth.logout", versions=(2,))
async def test_a_login_method_that_was_not_advertised(context: AgentContext) -> None:
    agent = await context.connect_probe()
    agent.require_features(context.protocol.logout_method)
    params, agent.is_warning_only = {"methodId": NONEXISTENT_MARKER}, True
    call = await agent.call_method(context.protocol.login_method, params, Expect.ANY_RESPONSE)
    if call.code == METHOD_NOT_FOUND:
        agent.report_response("auth.logout", f"{call.method} to exist, as advertised", call)


@case("auth.logout", "auth.unlocks", "auth.status", "auth.status-update", last=True)
async def test_a_logout_ends_the_login(context: AgentContext) -> None:
    """Runs last, because a logout may affect every process of the agent."""
    config, logout_method = context.config, context.protocol.logout_method
    agent = await context.connect_shared()
    if not agent.supports_feature(logout_method):
        context.mark_not_applicable(agent.describe_unsupported(logout_method), "auth.logout")
        return
    if not (config.logout or config.free_prompts):
        context.skip_rules("it would end the real login", "auth.logout", remedy="pass --logout")
        return
    await context.open_session(agent)
    needs_login = len(agent.process.handshake) > 1
    logout = await agent.call_method(logout_method, {})
    if not logout.ok:
        return
    agent.exercised.add("auth.logout")
    if agent.supports_feature("auth/status"):
        await agent.call_method("auth/status", {})
    call = await _request_session(agent)
    if call.ok and needs_login:  # Otherwise a key in its environment may still be valid.
        expected = "error -32000 after logout"
        agent.report_response("auth.logout", expected, call, logout.index, clause="no-effect")
    method_ids = get_login_method_ids(agent) if config.free_prompts else []
    method_id = config.auth_method or next(iter(method_ids), None)
    if call.code == AUTH_REQUIRED and method_id:
        await log_in(agent, method_id)
        await _request_session(agent)


async def _request_session(agent: AgentConnection) -> Call:
    call = await agent.call_method("session/new", build_setup_params(agent.cwd))
    adopt_session(agent, call)
    return call
