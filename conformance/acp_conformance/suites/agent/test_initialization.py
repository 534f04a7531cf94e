"""The handshake, and clients with few capabilities."""

from acp_conformance.peer import Expect
from acp_conformance.peer.client_capabilities import (
    BARE,
    CLIENT_INFO,
    COMPLEMENT,
    PARTIAL,
    CapabilityProfile,
)
from acp_conformance.suites.agent.support.actions import (
    build_touch_step,
    check_accepted,
    prepare_rewrite_steps,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.process import PERMISSION
from acp_conformance.suites.agent.support.session_setup import (
    adopt_session,
    build_setup_params,
    call_with_login,
)
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.protocol import V1
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, UNSUPPORTED_VERSION
from acp_harness.wire.transcript import Message

CAPABILITY_RULES = (
    *("cap.fs", "cap.terminal", "cap.elicitation", "cap.update-kind"),
    "unstable.update-gates",
)
ANY_CAPABILITIES = "init.any-capabilities"
MALFORMED_VERSIONS = ("2", 2.5, True, None, -1, 2**16)


@case(
    *("init.response", "init.version-echo", "init.info", "mcp.http", "auth.methods-usable"),
    *("stdio.stdout-clean", "ext.no-root-fields", "init.agent-silent"),
)
async def test_the_handshake(context: AgentContext) -> None:
    agent = await context.connect_shared()
    await agent.wait_until_processed()
    if not agent.process.initialize_result.get("authMethods"):
        rules = "auth.methods-usable", "cap.terminal-auth"
        context.mark_not_applicable("the agent advertises no authMethods", *rules)


@case("init.version-fallback")
async def test_a_version_from_the_future(context: AgentContext) -> None:
    """Some agents treat any version above 1 as 2, so the params are valid in both."""
    agent = await context.connect_uninitialized()
    params = BARE.build_initialize_params(agent.protocol)
    params |= {"protocolVersion": 99, "info": CLIENT_INFO, "capabilities": {}}
    if agent.protocol is not V1:  # Such an agent has to ignore the params that it cannot parse.
        params |= {"info": NONEXISTENT_MARKER, "capabilities": [NONEXISTENT_MARKER]}
    with agent.attribute_failure_to("init.version-fallback", "the agent's own latest version"):
        call = await agent.call_method("initialize", params)
    if agent.protocol is not V1:
        agent.assert_rule(call.ok, "init.version-fallback", "the agent's own latest version", call)


@case("init.bad-version", "error.before-init", versions=(2,))
async def test_an_earlier_version(context: AgentContext) -> None:
    """The agent selects v1, in the shape of v1, or rejects the offer. It never selects v2."""
    agent, rule = await context.connect_uninitialized(), "init.bad-version"
    with agent.attribute_failure_to(rule, "a response to an offer of version 1", exercises=False):
        params = BARE.build_initialize_params(V1)
        call = await agent.call_method("initialize", params, Expect.ANY_RESPONSE)
    is_v1 = call.result.get("protocolVersion") == V1.number
    agent.assert_rule(is_v1 or call.code == UNSUPPORTED_VERSION, rule, "version 1, or -32022", call)
    if call.code == UNSUPPORTED_VERSION:
        call = await agent.call_method("session/list", {"cwd": str(agent.cwd)}, Expect.ANY_RESPONSE)
        expected = "error -32600 on a connection whose initialize failed"
        agent.assert_rule(call.code == INVALID_REQUEST, "error.before-init", expected, call)
    elif is_v1 and (keys := sorted(call.result.keys() & {"info", "capabilities"})):
        agent.report_response(rule, f"a result in the shape of v1, without {keys[0]}", call)


@case("init.bad-version", "init.repeat")
async def test_initializing_repeatedly(context: AgentContext) -> None:
    """An `initialize` that fails changes nothing, and one after another request is rejected."""
    agent, rule = await context.connect_uninitialized(), "init.repeat"
    params = BARE.build_initialize_params(agent.protocol)
    without_version = {key: params[key] for key in params if key != "protocolVersion"}
    unsupported = params | {"protocolVersion": 0}
    with agent.attribute_failure_to("init.bad-version", "an error for an invalid version"):
        malformed = [params | {"protocolVersion": value} for value in MALFORMED_VERSIONS]
        for invalid in (*malformed, without_version, unsupported):
            await agent.call_method("initialize", invalid, Expect.ANY_RESPONSE)
        call = await agent.call_method("initialize", {"protocolVersion": 0}, Expect.ANY_RESPONSE)
    expected = "error -32022 or version 1 for an offer of 0, whatever the other params"
    agent.assert_rule(
        call.code != INVALID_PARAMS, "init.bad-version", expected, call, "version-first"
    )
    with agent.attribute_failure_to(rule, "a response to a repeated initialize"):
        for _ in range(2):
            call = await agent.call_method("initialize", params)
            agent.assert_rule(call.ok, rule, "a result for a repeated initialize", call, "rejected")
        if (await agent.call_method("initialize", unsupported, Expect.ANY_RESPONSE)).ok:
            await agent.call_method("initialize", params)  # v1 selects itself for any offer.
        call = await agent.call_method("session/list", {"cwd": str(agent.cwd)}, Expect.ANY_RESPONSE)
        expected = "the earlier initialize in effect after one that failed"
        agent.assert_rule(call.code != INVALID_REQUEST, rule, expected, call, "rejected")
        await agent.call_method("initialize", params, Expect.ANY_RESPONSE)


@case("ext.unknown-values", versions=(2,))
async def test_capabilities_from_a_later_revision(context: AgentContext) -> None:
    agent, rule = await context.connect_uninitialized(), "ext.unknown-values"
    unknown: Message = {NONEXISTENT_MARKER: {}}
    params = BARE.build_initialize_params(agent.protocol)
    params["capabilities"] = unknown | {"elicitation": unknown}
    expected = "a result for an initialize with unknown capabilities"
    with agent.attribute_failure_to(rule, expected):
        call = await agent.call_method("initialize", params)
    agent.assert_rule(call.ok, rule, expected, call)


@case(ANY_CAPABILITIES, "cap.boolean-config", "cap.terminal-auth", *CAPABILITY_RULES, prompts=1)
async def test_a_client_with_no_capability(context: AgentContext) -> None:
    await _prompt_for_unadvertised_features(context, BARE)


@case(ANY_CAPABILITIES, *CAPABILITY_RULES, prompts=1)
async def test_a_client_that_only_reads_and_fills_in_forms(context: AgentContext) -> None:
    await _require_use_of_capabilities(context)
    await _prompt_for_unadvertised_features(context, PARTIAL)


@case(ANY_CAPABILITIES, *CAPABILITY_RULES, prompts=1)
async def test_a_client_that_only_writes_and_opens_urls(context: AgentContext) -> None:
    await _require_use_of_capabilities(context)
    await _prompt_for_unadvertised_features(context, COMPLEMENT)


async def _require_use_of_capabilities(context: AgentContext) -> None:
    """End the case unless the model is scripted, or the agent uses capabilities without a cue."""
    turn = await context.require_working_model()
    methods = {message.get("method") for _, message in turn.iter_messages()}
    if methods <= {"session/update", PERMISSION} and not turn.get_updates("subagent_update"):
        await context.require_scripted_model()


async def _prompt_for_unadvertised_features(
    context: AgentContext, profile: CapabilityProfile
) -> None:
    """Give the agent a reason to use every client feature that `profile` omits."""
    description = f"a client that advertises {profile.name}"
    agent = await context.connect_shared(profile)
    await context.require_sessions()
    call = await call_with_login(agent, "session/new", build_setup_params(agent.cwd))
    if (session := adopt_session(agent, call)) is None:
        agent.report_response(ANY_CAPABILITIES, f"a session for {description}", call)
        return
    if not call.result.get("configOptions"):
        context.mark_unused("config options", "cap.boolean-config")
    if profile is BARE and not agent.process.initialize_result.get("authMethods"):
        first_process = await context.pool.get_first_process()
        if first_process.initialize_result.get("authMethods"):  # It withheld them all.
            agent.exercised.add("cap.terminal-auth")
    session.on_permission = session.allow_permission
    steps = prepare_rewrite_steps(session.workspace / "note.txt")
    if context.config.scripted:
        steps += [build_touch_step(session.workspace / "made"), {"ask": "form"}, {"ask": "url"}]
        steps += [{"plan": ["Look"]}, "compact", {"notice": "Mind"}]
        steps += [{"subagent": {"steps": [steps[0], SAY]}}]
    await check_accepted(await session.start_turn(*steps), ANY_CAPABILITIES, description)
