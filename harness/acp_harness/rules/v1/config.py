"""The relation between config options and modes in v1."""

from acp_harness.rules.assertions import get_select_values
from acp_harness.rules.clauses import Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import SETUP_METHODS, Call, Connection, Response, Session
from acp_harness.rules.v1.modes import SessionModes
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import collect_strings, get_array, get_nested
from acp_harness.wire.transcript import AGENT, CLIENT

section = Section("Config options", versions=(1,))

CONFIG_MODES_IN_SYNC = section.add_rule(
    "config.modes-in-sync",
    "An agent offers its modes both as `modes` and as a config option of category `mode`, and "
    "keeps the two equal.",
    ("agent", "probe"),
    Spec(
        "Agents that provide mode-like configuration SHOULD send both … Agents SHOULD keep both "
        "in sync"
    ),
    page="session-config-options#relationship-to-session-modes",
    required_capability="configOptions",
)


CONFIG_OVER_MODES = section.add_rule(
    "config.over-modes",
    "Where both are offered, a client that uses config options does not use `session/set_mode`.",
    ("client", "passive"),
    Spec(
        "Clients that support config options SHOULD use `configOptions` exclusively and ignore "
        "`modes`"
    ),
    page="session-config-options#relationship-to-session-modes",
    required_capability="configOptions",
)


@section.on_response(*SETUP_METHODS)
def _check_modes_in_sync(conn: Connection, call: Call, response: Response) -> None:
    options = get_array(response.result, "configOptions")
    ids = set(collect_strings(get_array(response.result, "modes", "availableModes"), "id"))
    current = get_nested(response.result, "modes", "currentModeId")
    # `category` is optional, so the mode option is identified by its values.
    mode_options = [option for option in options if ids and ids == set(get_select_values(option))]
    has_option = mode_options or "mode" in collect_strings(options, "category")
    if not options or not (ids or has_option):
        return
    conn.mark_exercised(CONFIG_MODES_IN_SYNC, AGENT)
    values = collect_strings(mode_options, "currentValue")
    if not (ids and has_option):
        got = "only modes" if ids else "only the option"
        conn.report_violation(CONFIG_MODES_IN_SYNC, AGENT, "both modes and a mode option", got)
    elif mode_options and current not in values:
        conn.report_violation(
            CONFIG_MODES_IN_SYNC,
            AGENT,
            f"the option at {format_value(current)}",
            format_value(values[:1]),
        )


class _UsedMethods(dict[str, int]):
    """The index of the client's last request for each method that changes a setting."""


@section.on_session_call("session/set_config_option", "session/set_mode")
def _check_modes_unused(conn: Connection, session: Session, call: Call) -> None:
    used, modes = (
        session.check_state.get_instance(_UsedMethods),
        session.check_state.get_instance(SessionModes),
    )
    used[call.method] = call.index
    if (
        modes.listed_index is None
        or modes.option_values is None
        or "session/set_config_option" not in used
    ):
        return
    conn.mark_exercised(CONFIG_OVER_MODES, CLIENT)
    if len(used) > 1:
        got = "session/set_mode as well"
        conn.report_violation(
            CONFIG_OVER_MODES, CLIENT, "config options alone", got, *used.values()
        )
