"""Session modes."""

from typing import Any

from acp_harness.rules.assertions import check_success, get_select_values
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.common.errors import expect_unknown_setting_error
from acp_harness.rules.section import Section
from acp_harness.rules.state import SETUP_METHODS, Call, Connection, Response, Session
from acp_harness.rules.values import find_duplicate, format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_nested,
    get_object,
    get_string,
)
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND
from acp_harness.wire.transcript import (
    AGENT,
    CLIENT,
    Message,
)

section = Section("Modes", versions=(1,))

MODE_CURRENT_LISTED = section.add_rule(
    "mode.current-listed",
    "Modes have different ids, and the current mode is among them.",
    ("agent", "passive"),
    Inferred("The ID of the mode that is currently active"),
    page="session-modes#initial-state",
    required_capability="modes",
)
MODE_SET = section.add_rule(
    "mode.set",
    "`session/set_mode` to an available mode succeeds, even in the middle of a turn.",
    ("agent", "probe"),
    Functional(
        "The current mode can be changed at any point during a session, whether the Agent is "
        "idle or generating a response."
    ),
    Inferred(
        "The current mode can be changed at any point during a session, whether the Agent is "
        "idle or generating a response.",
        name="refused",
        summary="A change is not refused during a turn, or for only some of the available modes.",
    ),
    page="session-modes#setting-the-current-mode",
    required_capability="modes",
)
MODE_SET_LISTED = section.add_rule(
    "mode.set-listed",
    "The client switches only to an available mode.",
    ("client", "passive"),
    Spec(
        "The mode MUST be one of the modes advertised in `availableModes` during session "
        "creation or loading."
    ),
    page="schema#session%2Fset_mode",
    required_capability="modes",
)


class SessionModes:
    """The mode ids that a session ever offered, since a request may cross an update."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self.listed_index: int | None = None
        self.option_values: set[str] | None = None
        """The values in the latest config option for modes."""


def _is_offered(modes: SessionModes, id: Any) -> bool:
    return isinstance(id, str) and id in modes.ids


@section.on_session_response(*SETUP_METHODS)
def _check_initial_modes(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    if not (state := get_object(response.result, "modes")):
        return
    modes, ids = (
        session.check_state.get_instance(SessionModes),
        collect_strings(get_array(state, "availableModes"), "id"),
    )
    current = get_string(state, "currentModeId")
    modes.ids.update(ids)
    modes.listed_index = conn.index
    conn.mark_exercised(MODE_CURRENT_LISTED, AGENT)
    if (duplicate := find_duplicate(ids)) is not None:
        conn.report_violation(
            MODE_CURRENT_LISTED, AGENT, "distinct mode ids", f"{format_value(duplicate)} twice"
        )
    elif current not in ids:
        conn.report_violation(
            MODE_CURRENT_LISTED,
            AGENT,
            f"one of the modes {format_value(ids)}",
            format_value(current),
        )


@section.on_config_options
def _record_mode_options(conn: Connection, session: Session, options: list[Any]) -> None:
    modes = session.check_state.get_instance(SessionModes)
    values = {
        value
        for option in options
        if get_nested(option, "category") == "mode"
        for value in get_select_values(option)
    }
    modes.ids |= values
    modes.option_values = values or None


@section.on_update("current_mode_update")
def _check_mode_update(conn: Connection, session: Session, update: Message) -> None:
    modes, id = session.check_state.get_instance(SessionModes), update.get("currentModeId")
    if modes.listed_index is None or session.restore_request:
        return
    conn.mark_exercised(MODE_CURRENT_LISTED, AGENT)
    if not _is_offered(modes, id) and not conn.has_violated(MODE_SET_LISTED, CLIENT):
        expected = f"one of the modes {format_value(sorted(modes.ids))}"
        conn.report_violation(
            MODE_CURRENT_LISTED, AGENT, expected, format_value(id), modes.listed_index
        )


@section.on_session_call("session/set_mode")
def _check_set_mode_request(conn: Connection, session: Session, call: Call) -> None:
    modes, id = session.check_state.get_instance(SessionModes), call.params.get("modeId")
    if not session.active or (session.was_restored and modes.listed_index is None):
        return
    conn.mark_exercised(MODE_SET_LISTED, CLIENT)
    if not _is_offered(modes, id):
        expected = f"one of the modes {format_value(sorted(modes.ids))}"
        conn.report_violation(
            MODE_SET_LISTED, CLIENT, expected, format_value(id), modes.listed_index
        )
        expect_unknown_setting_error(call, "mode", has_settings=modes.listed_index is not None)


@section.on_session_response("session/set_mode")
def _check_set_mode_result(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    modes = session.check_state.get_instance(SessionModes)
    withdrawn = (
        modes.option_values is not None
        and get_string(call.params, "modeId") not in modes.option_values
    )
    if (
        call.session_was_active
        and session.active
        and modes.listed_index is not None
        and not withdrawn
    ):
        # Only a missing method proves that the feature always fails.
        is_refusal = not response.ok and response.code != METHOD_NOT_FOUND
        check_success(conn, MODE_SET, call, response, "refused" if is_refusal else "")
