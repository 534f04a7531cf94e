"""Session config options."""

from typing import Any, Final

from acp_harness.protocol import V1, V2, VERSIONS
from acp_harness.rules.assertions import check_success, get_select_values
from acp_harness.rules.clauses import Inferred, Schema, Spec
from acp_harness.rules.common.errors import expect_unknown_setting_error
from acp_harness.rules.model import RULES
from acp_harness.rules.section import Section
from acp_harness.rules.state import SETUP_METHODS, Call, Connection, Response, Session
from acp_harness.rules.values import find_duplicate, format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_string,
    get_text,
)
from acp_harness.wire.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Config options")

CONFIG_CURRENT_VALID = section.add_rule(
    "config.current-valid",
    "Config options have different ids and each has a current value. That of a select is among "
    "its values, grouped or not.",
    ("agent", "passive"),
    Schema(summary="Each option has a `currentValue` of its type."),
    Inferred(
        "Unique identifier for this configuration option.",
        name="duplicate-id",
        page="session-config-options#sessionconfigoption",
    ),
    Inferred(
        "For `select` options this is a string value ID.",
        name="unlisted-value",
        summary="The current value of a select is among its values.",
        page="session-config-options#sessionconfigoption",
    ),
    Spec(
        "MUST be unique within `configOptions`.",
        page="session-config-options#sessionconfigoption",
        name="duplicate-id",
        versions=(2,),
    ),
    Spec(
        "For a `select` option, Agents MUST offer at least one value, MUST keep each `value` "
        "unique within the option, including across groups, and `currentValue` MUST be one of "
        "them.",
        page="session-config-options#sessionconfigoption",
        name="unlisted-value",
        versions=(2,),
    ),
    Spec(
        "Each `groupId` MUST be unique within the option.",
        page="session-config-options#grouped-select-options",
        name="group-id",
        versions=(2,),
    ),
    page="session-config-options#default-values-and-graceful-degradation",
    required_capability="configOptions",
)
CONFIG_SET_COMPLETE = section.add_rule(
    "config.set-complete",
    "Setting an option, even in the middle of a turn, returns every option with the new value in "
    "place. `config_option_update` lists every option too.",
    ("agent", "probe"),
    Spec(
        "The Agent MUST respond with the complete list of all configuration options and their "
        "current values"
    ),
    Spec(
        "On success, the Agent MUST return the complete `configOptions` list with the values in "
        "effect when it responds.",
        page="session-config-options#from-the-client",
        versions=(2,),
    ),
    Inferred(
        "The returned `currentValue` can differ from the requested value if the Agent adjusted "
        "it or another change took effect before the response.",
        page="session-config-options#from-the-client",
        name="adjusted",
        summary="An offered value takes effect, although the agent may adjust it.",
        versions=(2,),
    ),
    Inferred(name="kept", summary="Later responses report the value that the agent confirmed."),
    page="session-config-options#from-the-client",
    required_capability="configOptions",
)
CONFIG_SET_REJECTED = section.add_rule(
    "config.set-rejected",
    "Setting an unknown option, or an invalid value, fails with -32602.",
    ("agent", "probe"),
    Spec(
        "If the `configId` is unknown or the value is invalid, the Agent MUST return `-32602` "
        "(Invalid params) and leave the configuration unchanged.",
        versions=(2,),
    ),
    required_capability="configOptions",
    page="session-config-options#from-the-client",
)
CONFIG_SET_VALID = section.add_rule(
    "config.set-valid",
    "The client sets only an option that exists: a select to one of its values, a boolean with "
    '`type: "boolean"`.',
    ("client", "passive"),
    Spec(
        "For `select` options, this MUST be one of the values listed in the option's `options` "
        "array. For `boolean` options, this MUST be a boolean."
    ),
    Inferred("The `id` of the configuration option to change", name="unknown-option"),
    Spec(
        "For a `select` option, the Client MUST send a value ID from `options`.",
        page="session-config-options#from-the-client",
        versions=(2,),
    ),
    Spec(
        "The Client MUST use a `configId` the Agent advertised for the session.",
        page="session-config-options#from-the-client",
        name="unknown-option",
        versions=(2,),
    ),
    page="session-config-options#from-the-client",
    required_capability="configOptions",
)
CONFIG_UNKNOWN = section.add_rule(
    "config.unknown",
    "The client copes with an option whose category is absent or unknown, and SHOULD pass over "
    "one whose type is unknown.",
    ("client", "probe"),
    Spec("Clients MUST handle missing or unknown categories gracefully."),
    Spec(
        "If a Client receives an option with an unrecognized `type`, it SHOULD ignore that option.",
        name="type",
        page="session-config-options#default-values-and-graceful-degradation",
    ),
    Spec(
        "If a Client receives an option with an unrecognized `type`, it SHOULD preserve the raw "
        "option when storing, replaying, proxying, or forwarding session state, and otherwise "
        "ignore that option.",
        page="session-config-options#default-values-and-graceful-degradation",
        name="type",
        versions=(2,),
    ),
    page="session-config-options#option-categories",
    required_capability="configOptions",
)
CONFIG_ORDER = section.add_rule(
    "config.order",
    "The agent puts the options that matter most first. The client keeps the order, and puts "
    "`model_config` options next to `model`.",
    ("both", "no"),
    Spec("Agents SHOULD place higher-priority options first in the list."),
    page="session-config-options#option-ordering",
    required_capability="configOptions",
)


_SET_OPTION_METHOD: Final = "session/set_config_option"

section.map_schema_errors(
    CONFIG_CURRENT_VALID,
    r"(update\.)?configOptions\[\d+\]\.currentValue",
    *(version.methods["session/update"].params for version in VERSIONS.values()),
    *(V1.methods[method].result or "" for method in (*SETUP_METHODS, _SET_OPTION_METHOD)),
)
section.map_schema_errors(CONFIG_SET_COMPLETE, "configOptions|", "SetSessionConfigOptionResponse")


class _Config:
    def __init__(self) -> None:
        self.offered: dict[str, set[str | bool]] = {}
        """Every value that each option ever offered, since a request may cross an update."""
        self.latest: dict[str, Any] = {}
        self.latest_index: int | None = None
        self.last_change = -1
        """The index of the client's last request that may change an option."""


@section.on_config_options
def _check_options_consistent(conn: Connection, session: Session, options: list[Any]) -> None:
    _check_options(conn, options)


def _check_options(conn: Connection, options: list[Any]) -> None:
    for option in options:
        _check_select_values(conn, option)
    if options:
        conn.mark_exercised(CONFIG_CURRENT_VALID, AGENT)
    if (
        duplicate := find_duplicate(collect_strings(options, conn.protocol.config_option_id_key))
    ) is not None:
        conn.report_violation(
            CONFIG_CURRENT_VALID,
            AGENT,
            "distinct option ids",
            f"{format_value(duplicate)} twice",
            clause="duplicate-id",
        )
    if conn.has_violated(CONFIG_SET_VALID, CLIENT) or conn.has_violated(
        RULES["mode.set-listed"], CLIENT
    ):
        return  # The agent may be echoing the client's invalid value.
    for option in options:
        current = get_nested(option, "currentValue")
        if get_nested(option, "type") == "select" and current not in get_select_values(option):
            id = get_nested(option, conn.protocol.config_option_id_key)
            expected = f"one of the values of {format_value(id)}"
            conn.report_violation(
                CONFIG_CURRENT_VALID,
                AGENT,
                expected,
                format_value(current),
                clause="unlisted-value",
            )


@section.on_session_call(_SET_OPTION_METHOD)
def _check_set_request(conn: Connection, session: Session, call: Call) -> None:
    config = session.check_state.get_instance(_Config)
    if not session.active or (session.was_restored and config.latest_index is None):
        return
    id, value = get_text(call.params, "configId"), call.params.get("value")
    conn.mark_exercised(CONFIG_SET_VALID, CLIENT)
    if id not in config.offered:
        expected, got = f"one of the options {format_value(list(config.latest))}", format_value(id)
    elif not isinstance(value, str | bool) or value not in config.offered[id]:
        expected, got = f"a value that {format_value(id)} offers", format_value(value)
    elif conn.protocol is V2 and call.params.get("type") != _get_value_type(value):
        expected, got = f"the type {_get_value_type(value)}", format_value(call.params.get("type"))
    else:
        return
    clause = "" if id in config.offered else "unknown-option"
    conn.report_violation(
        CONFIG_SET_VALID, CLIENT, expected, got, config.latest_index, clause=clause
    )
    if config.offered:
        call.expect_error(CONFIG_SET_REJECTED, INVALID_PARAMS, "an unknown option or value")
    expect_unknown_setting_error(call, "option or value", has_settings=bool(config.offered))


def _get_value_type(value: str | bool) -> str:
    return "boolean" if isinstance(value, bool) else "id"


@section.on_session_response(_SET_OPTION_METHOD)
def _check_set_result(conn: Connection, session: Session, call: Call, response: Response) -> None:
    config, id = session.check_state.get_instance(_Config), get_text(call.params, "configId")
    before, value = config.latest.get(id), call.params.get("value")
    # With another change in progress, the expected result is undefined.
    is_only_change = config.last_change == call.index
    is_only_change &= not any(
        pending.session is session and pending.method != "session/prompt"
        for pending in conn.get_pending_calls(CLIENT)
    )
    if not (is_only_change and session.active and before and value in _get_allowed_values(before)):
        return
    if response.code in (INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS):
        check_success(conn, CONFIG_SET_COMPLETE, call, response)
    if not response.ok:
        return
    conn.mark_exercised(CONFIG_SET_COMPLETE, AGENT)
    after = _index_by_id(conn, get_array(response.result, "configOptions"))
    missing = [name for name in config.latest if name not in after]
    if (current := get_nested(after, id, "currentValue")) != value:
        got = format_value(current) if id in after else "no such option"
        conn.report_violation(
            CONFIG_SET_COMPLETE,
            AGENT,
            f"{format_value(id)} at {format_value(value)}",
            got,
            call.index,
            clause="adjusted" if conn.protocol is V2 and id in after else "",
        )
    # Changing a value may remove other options; setting the same value may not.
    elif missing and before.get("currentValue") == value:
        got = f"a list without {format_value(missing)}"
        conn.report_violation(
            CONFIG_SET_COMPLETE, AGENT, "every option", got, config.latest_index, call.index
        )


@section.on_config_options
def _record_options(conn: Connection, session: Session, options: list[Any]) -> None:
    config = session.check_state.get_instance(_Config)
    config.latest, config.latest_index = _index_by_id(conn, options), conn.index
    for id, option in config.latest.items():
        config.offered.setdefault(id, set()).update(_get_allowed_values(option))


def _get_allowed_values(option: Message) -> list[str | bool]:
    return [True, False] if option.get("type") == "boolean" else [*get_select_values(option)]


@section.on_session_call(_SET_OPTION_METHOD, "session/set_mode")
def _record_change(conn: Connection, session: Session, call: Call) -> None:
    session.check_state.get_instance(_Config).last_change = call.index


def _index_by_id(conn: Connection, options: list[Any]) -> dict[str, Any]:
    key = conn.protocol.config_option_id_key
    return {id: option for option in options if (id := get_string(option, key)) is not None}


def _check_select_values(conn: Connection, option: Any) -> None:
    groups = get_array(option, "options")
    if (value := find_duplicate(get_select_values(option))) is not None:
        got = f"{format_value(value)} twice"
        conn.report_violation(
            CONFIG_CURRENT_VALID,
            AGENT,
            "distinct values",
            got,
            clause="unlisted-value" if conn.protocol is V2 else "duplicate-id",
        )
    if (id := find_duplicate(collect_strings(groups, "groupId"))) is not None:
        got = f"{format_value(id)} twice"
        conn.report_violation(
            CONFIG_CURRENT_VALID, AGENT, "distinct group ids", got, clause="group-id"
        )


@section.on_response("session/options")
def _check_queried_options(conn: Connection, call: Call, response: Response) -> None:
    _check_options(conn, get_array(response.result, "configOptions"))
