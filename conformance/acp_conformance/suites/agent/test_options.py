"""`session/options`, and initial config options on each setup method."""

from typing import Any

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.errors import NotApplicableError
from acp_conformance.peer.formatting import describe_response
from acp_conformance.suites.agent.support.actions import (
    find_non_mode_option,
    find_safe_value,
    get_config_options,
    has_session_in,
    open_stored_session,
    send_rejected_request,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import DRAFT_FEATURE, AgentConnection
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Session
from acp_conformance.suites.agent.support.session_setup import (
    adopt_session,
    build_setup_params,
    call_with_login,
)
from acp_harness.client.results import ConfigOption
from acp_harness.protocol import V1
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.rules.state import RESTORE_METHODS
from acp_harness.wire.transcript import Message

OPTIONS, NEW, FORK = "session/options", "session/new", "session/fork"
QUERY, INITIAL_CONFIG = "unstable.options", "unstable.initial-config"


@case(QUERY)
async def test_options_without_a_session(context: AgentContext) -> None:
    agent = await context.connect_shared()
    agent.require_features(OPTIONS)
    cwd = context.pool.create_directory()
    call = await call_with_login(agent, OPTIONS, {"cwd": str(cwd)})
    agent.assert_rule(call.ok, QUERY, "the options of a new session", call)
    if agent.supports_feature("session/list"):
        is_created, call = await has_session_in(agent, cwd)
        agent.assert_rule(not is_created, QUERY, "no new session", call, "side-effect")
    if any(map(agent.supports_feature, RESTORE_METHODS)):
        params = {"cwd": str(cwd), "sessionId": NONEXISTENT_MARKER}
        await agent.call_method(OPTIONS, params, Expect.ANY_RESPONSE)


@case(QUERY, prompts=1)
async def test_options_of_a_closed_session(context: AgentContext) -> None:
    """The query neither needs the session to be active, nor makes it so."""
    agent = await context.connect_shared()
    agent.require_features(OPTIONS, "session/close")
    if not (methods := list(filter(agent.supports_feature, RESTORE_METHODS))):
        raise NotApplicableError("the agent cannot restore sessions")
    session = await open_stored_session(context, agent)
    await session.call_method("session/close")
    call = await session.call_method(OPTIONS, Expect.RESULT_OR_REFUSAL, cwd=str(session.cwd))
    if not call.ok:
        setup = build_setup_params(session.cwd)
        if (await session.call_method(methods[-1], Expect.RESULT_OR_REFUSAL, **setup)).ok:
            session.sent_methods.discard("session/close")
            agent.report_response(QUERY, "the options of a session that can be restored", call)
    elif agent.protocol is not V1 and (option := find_non_mode_option(call)):
        await _set_value(session, option, option.current_value, Expect.ANY_RESPONSE)  # -32002.


@case(INITIAL_CONFIG, DRAFT_FEATURE, prompts=1)
async def test_options_given_at_the_start(context: AgentContext) -> None:
    """Each setup method ignores an entry that does not apply, and rejects a malformed list."""
    agent = await context.connect_shared()
    agent.require_features(OPTIONS)
    source, setups = await _prepare_setups(context, agent, *RESTORE_METHODS, FORK)
    selects = [option for option in get_config_options(source.setup) if option.type == "select"]
    unknown = _build_entry(agent, NONEXISTENT_MARKER, NONEXISTENT_MARKER)
    for method, setup in setups.items():
        if not (await _call_setup(agent, method, setup)).ok:
            continue
        for value in (NONEXISTENT_MARKER, False):  # An unlisted value, and one of another type.
            entries = [unknown, *(_build_entry(agent, option.id, value) for option in selects)]
            call = await _call_setup(agent, method, setup | {"configOptions": entries})
            _check_values_ignored(agent, call, value)
        for entries in _build_invalid_lists(agent, source):
            await send_rejected_request(agent, method, setup | {"configOptions": entries})


@case(INITIAL_CONFIG, prompts=1)
async def test_an_initial_value_that_applies(context: AgentContext) -> None:
    """Each setup applies a value that a later request could set. The old value is restored."""
    agent = await context.connect_shared()
    agent.require_features(OPTIONS)
    source, setups = await _prepare_setups(context, agent, *RESTORE_METHODS)
    config = context.config
    has_user_settings = not config.free_prompts and (config.keep_home or not config.mock_model)
    if not (
        change := _find_change(get_config_options(source.setup), allows_model=not has_user_settings)
    ):
        return
    option, value = change
    for method, setup in setups.items():
        params = setup | {"configOptions": [_build_entry(agent, option.id, value)]}
        call = await call_with_login(agent, method, params, Expect.RESULT_OR_REFUSAL)
        if not call.ok:
            continue
        session = (adopt_session(agent, call) if method == NEW else None) or source
        is_reported = _has_value(call, option, value)
        if is_reported or _has_value(await _set_value(session, option, value), option, value):
            expected = f"the option {option.id!r} at its initial value {value!r}"
            agent.assert_rule(is_reported, INITIAL_CONFIG, expected, call, "result")
        await _set_value(session, option, option.current_value)


async def _prepare_setups(
    context: AgentContext, agent: AgentConnection, *methods: str
) -> tuple[Session, dict[str, Message]]:
    """Return a session, and valid params for `session/new` and each supported one of `methods`."""
    supported = list(filter(agent.supports_feature, methods))
    source = await (
        open_stored_session(context, agent) if supported else context.open_session(agent)
    )
    setup = build_setup_params(source.cwd)
    return source, {NEW: setup} | dict.fromkeys(supported, source.build_params(**setup))


async def _call_setup(agent: AgentConnection, method: str, params: Message) -> Call:
    call = await call_with_login(agent, method, params, Expect.RESULT_OR_REFUSAL)
    if method in (NEW, FORK):
        adopt_session(agent, call)
    return call


async def _set_value(
    session: Session, option: ConfigOption, value: Any, expect: Expect = Expect.RESULT_OR_REFUSAL
) -> Call:
    params = session.agent.protocol.build_set_config_params(session.id, option.id, value)
    return await session.agent.call_method("session/set_config_option", params, expect)


def _has_value(call: Call, option: ConfigOption, value: Any) -> bool:
    return any(
        each.id == option.id and each.current_value == value for each in get_config_options(call)
    )


def _find_change(
    options: list[ConfigOption], *, allows_model: bool
) -> tuple[ConfigOption, Any] | None:
    """Return an option and another value that grants nothing.

    Another model needs `allows_model`: an agent may store it as the user's default, and bill the
    prompts of concurrent cases to it.
    """
    changes = [(option, find_safe_value(option)) for option in options]
    models = [option for option in options if (option.category or option.id) == "model"]
    changes += [(option, value) for option in models if allows_model for value in option.choices]
    return next((change for change in changes if change[1] != change[0].current_value), None)


def _build_entry(agent: AgentConnection, config_id: str, value: object) -> Message:
    entry = agent.protocol.build_set_config_params("", config_id, value)
    return {key: entry[key] for key in entry if key != "sessionId"}


def _build_invalid_lists(agent: AgentConnection, session: Session) -> list[list[Message]]:
    """Return lists with a repeated or malformed entry. None of them names a new value."""
    unknown = _build_entry(agent, NONEXISTENT_MARKER, NONEXISTENT_MARKER)
    without_id = {key: unknown[key] for key in unknown if key != "configId"}
    lists = [[unknown, unknown], [unknown | {"type": "boolean"}], [without_id]]
    if agent.protocol is not V1:  # v1 reads any other `type` as that of a value id.
        lists.append([unknown | {"type": f"_{NONEXISTENT_MARKER}"}])
    if option := find_non_mode_option(session.setup):
        lists.append([_build_entry(agent, option.id, option.current_value)] * 2)
    return lists


def _check_values_ignored(agent: AgentConnection, call: Call, value: Any) -> None:
    selects = [option for option in get_config_options(call) if option.type == "select"]
    applied = [option.id for option in selects if option.current_value == value]
    rule, clause = (DRAFT_FEATURE, "") if call.method == FORK else (INITIAL_CONFIG, "inapplicable")
    agent.exercised.add(rule)
    if applied or not call.ok:
        agent.report_violation(
            rule,
            "a result that ignores the options that do not apply",
            f"{applied[0]!r} at {value!r}" if applied else describe_response(call),
            *(call.index, call.response_index),
            clause="detail" if applied and call.method == FORK else clause,
        )
