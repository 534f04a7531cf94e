"""Changes that a v2 agent reports a second time: settings, titles and the state of a child."""

from typing import Any

from acp_harness.rules.clauses import Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response, Session
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_array, get_nested, get_string, get_text
from acp_harness.wire.transcript import AGENT, Message

section = Section("Reporting changes", versions=(2,))

UPDATE_ON_CHANGE = section.add_rule(
    "update.on-change",
    "A changed config option or title is also sent as an update, before the response.",
    ("agent", "probe"),
    Spec("Agents SHOULD send that duplicate before the response"),
    Spec(
        "Agents SHOULD send a `session_info_update` with the stored title on each connection "
        "where the session is active, as Updating session metadata describes.",
        page="session-titles#reporting-the-new-title",
        name="title",
    ),
    page="session-config-options#from-the-agent",
)
SUBAGENT_MIRROR = section.add_rule(
    "subagent.mirror",
    "The parent's `subagent_update` mirrors each state of a child, before the child's next "
    "transition.",
    ("agent", "tool"),
    Spec(
        "Agents SHOULD also mirror each reported child state in the `state` field of the "
        "immediate parent's `subagent_update`."
    ),
    page="subagents#work-state",
)


class _Settings:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        """The current value of each config option, by id."""
        self.title: Any = None


class _Mirror:
    def __init__(self) -> None:
        self.mirrored_states: set[str] = set()
        """The states that the parent mirrored since the transition before the child's last one."""
        self.latest_mirror = ""
        self.reported: tuple[str, int] | None = None
        """The child's last state and its index."""


@section.on_session_response("session/set_config_option")
def _check_option_update_sent(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    id, options = get_text(call.params, "configId"), get_array(response.result, "configOptions")
    known, returned = (
        session.check_state.get_instance(_Settings).values,
        _get_current_values(options),
    )
    if id in known and id in returned:
        conn.mark_exercised(UPDATE_ON_CHANGE, AGENT)
        if known[id] != returned[id]:
            expected = "a config_option_update before the response"
            conn.report_violation(
                UPDATE_ON_CHANGE, AGENT, expected, f"none for {format_value(id)}", call.index
            )


@section.on_config_options
def _record_values(conn: Connection, session: Session, options: list[Any]) -> None:
    session.check_state.get_instance(_Settings).values = _get_current_values(options)


def _get_current_values(options: list[Any]) -> dict[str, Any]:
    return {get_text(option, "configId"): get_nested(option, "currentValue") for option in options}


@section.on_update("session_info_update")
def _record_title(conn: Connection, session: Session, update: Message) -> None:
    settings = session.check_state.get_instance(_Settings)
    settings.title = update.get("title", settings.title)


@section.on_session_response("session/set_title")
def _check_title_update_sent(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    title = get_string(response.result, "title")
    if (
        title
        and call.session_was_active
        and session.active
        and title != session.check_state.get_instance(_Settings).title
    ):
        expected = "a session_info_update before the response"
        conn.report_violation(
            UPDATE_ON_CHANGE, AGENT, expected, "none with the title", call.index, clause="title"
        )


@section.on_update("subagent_update")
def _record_mirrored_state(conn: Connection, parent: Session, update: Message) -> None:
    if state := get_string(update, "state", "state"):
        mirror = conn.get_session(get_text(update, "sessionId")).check_state.get_instance(_Mirror)
        mirror.mirrored_states.add(state)
        mirror.latest_mirror = state


@section.on_update("state_update")
def _check_previous_state_mirrored(conn: Connection, session: Session, update: Message) -> None:
    if session.parent is None:
        return
    mirror, state = session.check_state.get_instance(_Mirror), get_text(update, "state")
    if mirror.reported and mirror.reported[0] != state:
        previous, index = mirror.reported
        conn.mark_exercised(SUBAGENT_MIRROR, AGENT)
        if previous not in mirror.mirrored_states:
            expected = f"the state {format_value(previous)} in a subagent_update"
            conn.report_violation(
                SUBAGENT_MIRROR,
                AGENT,
                expected,
                "none",
                session.opened_index,
                offending_index=index,
            )
        mirror.mirrored_states = {mirror.latest_mirror}
    mirror.reported = state, conn.index
