"""Modes and config options.

An agent may store a choice, and a run may be interrupted before it restores the old value. So a
case selects only the current value or one that is known to be safe, and never a permissive mode.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, Final

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.client_capabilities import BARE
from acp_conformance.peer.errors import NotApplicableError, SharedProcessConflictError
from acp_conformance.suites.agent.support.actions import (
    find_restrictive_mode,
    find_safe_value,
    get_config_options,
    send_rejected_request,
    start_long_turn,
)
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Session
from acp_conformance.suites.agent.support.session_setup import build_setup_params
from acp_harness.client.results import ConfigOption
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import collect_strings, get_array, get_text
from acp_harness.wire.jsonrpc import AUTH_REQUIRED

_PERMISSIVE_MODES: Final = re.compile(
    r"accept|allow|approve|auto|bypass|danger|don.?t|full|never|skip|trust|unrestricted|yolo",
    re.IGNORECASE,
)
_MODE_RULES: Final = ("mode.set", "mode.current-listed")
_OPTION_RULES: Final = ("config.current-valid", "config.set-complete")


@case(
    *_MODE_RULES,
    *_OPTION_RULES,
    *("config.modes-in-sync", "schema.empty-result", "cap.boolean-config", "update.on-change"),
)
async def test_changing_and_changing_back(context: AgentContext) -> None:
    session = await context.open_session()
    has_modes, options = bool(_get_mode_ids(session)), get_config_options(session.setup)
    if mode_id := _get_selectable_mode(session):
        await _change_mode(session, mode_id)
    elif has_modes:
        reason = "the current mode is not listed, or may skip permission requests"
        remedy = "start the agent in a mode that requests permission"
        context.skip_rules(reason, "mode.set", "config.modes-in-sync", remedy=remedy)
    else:
        context.mark_not_applicable("the agent advertises no modes", *_MODE_RULES)
    if option := _get_selectable_option(session):
        await _change_option(session, option)
        await _set_other_types(session, option)
    elif not options:
        context.mark_not_applicable("the agent advertises no config options", *_OPTION_RULES)
    if not (has_modes and _find_mode_option(options)):
        reason = "the agent does not advertise both modes and a mode option"
        context.mark_not_applicable(reason, "config.modes-in-sync")


@case("mode.set", "config.set-complete", prompts=1)
async def test_during_a_turn(context: AgentContext) -> None:
    session = await context.open_session()
    if not (_get_mode_ids(session) or get_config_options(session.setup)):
        raise NotApplicableError("the agent advertises neither modes nor config options")
    agent = session.agent
    await start_long_turn(context, session)
    if mode_id := _get_selectable_mode(session):
        expected = "a response to session/set_mode during a turn"
        with agent.attribute_failure_to("mode.set", expected, exercises=False):
            await session.call_method("session/set_mode", modeId=mode_id)
    if option := _get_selectable_option(session):
        expected = "a response to session/set_config_option during a turn"
        with agent.attribute_failure_to("config.set-complete", expected, exercises=False):
            await _set_option(session, option, option.current_value)


@case("config.set-rejected")
async def test_invalid_values(context: AgentContext) -> None:
    """A resume afterwards makes the agent show whether anything changed."""
    session = await context.open_session(await context.connect_probe())
    agent, rule, options = session.agent, "config.set-rejected", get_config_options(session.setup)
    if not options:
        raise NotApplicableError("the agent advertises no config options")
    build_params = partial(agent.protocol.build_set_config_params, session.id)
    # One option of each type. A model is the last choice, because some agents accept any name.
    targets = {
        each.type: each for each in sorted(options, key=lambda each: each.category != "model")
    }
    invalid = [build_params(NONEXISTENT_MARKER, NONEXISTENT_MARKER)]
    invalid += [build_params(option.id, NONEXISTENT_MARKER) for option in targets.values()]
    for target in filter(_is_selectable, targets.values()):  # Its value is safe to apply.
        current = build_params(target.id, target.current_value)
        invalid.append(current | {"type": f"_{NONEXISTENT_MARKER}"})
        if target.type == "select":
            invalid += [current | {"type": "boolean"}, build_params(target.id, False)]
    if boolean := targets.get("boolean"):
        invalid.append(
            build_params(boolean.id, True) | {"value": str(boolean.current_value).lower()}
        )
    for params in invalid:
        await send_rejected_request(agent, "session/set_config_option", params)
    call = await session.call_method(
        "session/resume", Expect.RESULT_OR_REFUSAL, cwd=str(session.cwd)
    )
    if not call.ok and (option := _get_selectable_option(session)):
        call = await _set_option(session, option, option.current_value)
    is_unchanged = all(
        each.current_value != NONEXISTENT_MARKER for each in get_config_options(call)
    )
    agent.assert_rule(is_unchanged, rule, "unchanged values after an invalid request", call)


@case("cap.boolean-config")
async def test_a_client_without_boolean_options(context: AgentContext) -> None:
    """Every response that holds options has to omit the boolean ones."""
    session = await context.open_session(await context.connect_shared(BARE))
    if option := _get_selectable_option(session):
        await _set_option(session, option, option.current_value)
    if session.agent.supports_feature("session/options"):
        await session.agent.call_method("session/options", {"cwd": str(session.cwd)})


def _get_mode_ids(session: Session) -> list[str]:
    return collect_strings(get_array(session.setup.result, "modes", "availableModes"), "id")


def _get_selectable_mode(session: Session) -> str | None:
    """Return the current mode, if it is safe to select it again."""
    current = get_text(session.setup.result, "modes", "currentModeId")
    is_safe = current in _get_mode_ids(session) and not _PERMISSIVE_MODES.search(current)
    return current if is_safe else None


def _find_mode_option(options: Sequence[ConfigOption]) -> ConfigOption | None:
    selects = [option for option in options if option.type == "select"]
    matches = [option for option in selects if option.category == "mode"]
    return next(iter(matches or [option for option in selects if option.id == "mode"]), None)


def _is_selectable(option: ConfigOption) -> bool:
    """Return whether it is valid and safe to set `option` to its current value."""
    is_permissive = option.category != "model" and _PERMISSIVE_MODES.search(
        str(option.current_value)
    )
    return option.current_value in option.choices and not is_permissive


def _get_selectable_option(session: Session) -> ConfigOption | None:
    """Return the mode option if it `_is_selectable`, or else the first option that is."""
    options = get_config_options(session.setup)
    return next(filter(_is_selectable, filter(None, [_find_mode_option(options), *options])), None)


async def _set_option(session: Session, option: ConfigOption, value: Any) -> Call:
    agent = session.agent
    params = agent.protocol.build_set_config_params(session.id, option.id, value)
    call = await agent.call_method("session/set_config_option", params, Expect.RESULT_OR_REFUSAL)
    if value == option.current_value and call.code != AUTH_REQUIRED:  # Others may be unavailable.
        agent.assert_rule(call.ok, "config.set-complete", "all options, with this value", call)
    return call


async def _change_mode(session: Session, current: str) -> None:
    target = find_restrictive_mode(_get_mode_ids(session), current)
    change = await session.call_method("session/set_mode", modeId=target)
    if change.ok:
        await _check_mode_option_follows(session, target)
    restore = await session.call_method("session/set_mode", modeId=current)
    if not (change.ok or restore.ok or restore.code == AUTH_REQUIRED):
        session.agent.report_response("mode.set", "a result for a listed mode", restore)


async def _check_mode_option_follows(session: Session, mode_id: str) -> None:
    """Setting another option to its current value makes the agent return the mode option."""
    options = get_config_options(session.setup)
    mode_option = _find_mode_option(options)
    other = next(
        (each for each in options if each is not mode_option and _is_selectable(each)), None
    )
    if mode_option and other and mode_id in mode_option.choices:
        call = await _set_option(session, other, other.current_value)
        if (
            reported := _find_mode_option(get_config_options(call))
        ) and reported.current_value != mode_id:
            expected, got = f"the mode option at {mode_id!r}", repr(reported.current_value)
            entries = (call.index, call.response_index)
            session.agent.report_violation("config.modes-in-sync", expected, got, *entries)


async def _change_option(session: Session, option: ConfigOption) -> None:
    current = option.current_value
    await _set_option(session, option, current)
    if (target := find_safe_value(option)) == current:
        return
    change = await _set_option(session, option, target)
    query = await _query_options(session, option, change)
    await _set_option(session, option, current)
    if not query or _get_value(change, option) != target or _get_value(query, option) != current:
        return
    if session.agent.is_shared:  # The value may be global, and another case may have set it.
        raise SharedProcessConflictError(f"the option {option.id!r} lost its value")
    session.agent.report_violation(
        "config.set-complete",
        f"the option {option.id!r} at its confirmed value {target!r}",
        f"its previous value {current!r} in the result of {query.method}",
        *(change.index, change.response_index, query.index, query.response_index),
        clause="kept",
    )


async def _query_options(session: Session, changed: ConfigOption, change: Call) -> Call | None:
    """Return a call that reports all options, and does not name the option `changed`."""
    for other in filter(_is_selectable, get_config_options(change)):
        if other.id != changed.id:
            return await _set_option(session, other, other.current_value)
    if not session.agent.supports_feature("session/resume"):
        return None
    setup = build_setup_params(session.cwd)
    return await session.call_method("session/resume", Expect.RESULT_OR_REFUSAL, **setup)


def _get_value(call: Call, option: ConfigOption) -> Any:
    return next(
        (each.current_value for each in get_config_options(call) if each.id == option.id), None
    )


async def _set_other_types(session: Session, changed: ConfigOption) -> None:
    """Set one option of each type other than that of `changed` to its current value."""
    selectable = {
        each.type: each for each in get_config_options(session.setup) if _is_selectable(each)
    }
    for option in selectable.values():
        if option.type != changed.type:
            await _set_option(session, option, option.current_value)
