"""The initial state of a session: what a setup response and the updates after it must report."""

from typing import Final

from acp_harness.rules.clauses import Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response, Session
from acp_harness.wire.transcript import AGENT, Message

section = Section("Creating sessions", versions=(2,))

SESSION_INITIAL_STATE = section.add_rule(
    "session.initial-state",
    "A setup response has the session's options and commands. A new session that is not idle "
    "reports its state after the response.",
    ("agent", "probe"),
    Spec(
        "If the session has options or commands, the Agent MUST include them in the successful "
        "response."
    ),
    Spec(
        "An Agent whose new session is not `idle`, for example because it started work when the "
        "session was created, MUST send the session's `state_update` after the response.",
        name="state",
    ),
    page="session-setup#initial-session-state",
)

_LIST_KEYS: Final = {
    "config_option_update": "configOptions",
    "available_commands_update": "availableCommands",
}


class _SetupLists(dict[str, int]):
    """The index of the message that showed each list to be non-empty during a setup, by key.

    A list that only follows a setup does not count: the agent may need the session to find it.
    """


@section.on_update(*_LIST_KEYS)
def _record_list(conn: Connection, session: Session, update: Message) -> None:
    lists, key = session.check_state.get_instance(_SetupLists), _LIST_KEYS[update["sessionUpdate"]]
    if not update.get(key):
        lists.pop(key, None)
    elif not session.is_replaying and (session.restore_request or not session.is_known):
        lists[key] = conn.index


@section.on_session_response("session/new", "session/resume")
def _check_lists_included(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    lists = session.check_state.get_instance(_SetupLists)
    for key in _LIST_KEYS.values() if response.ok else ():
        index = lists.pop(key, None)
        if response.result.get(key):
            conn.mark_exercised(SESSION_INITIAL_STATE, AGENT)
            lists[key] = conn.index
        elif index is not None:
            expected = f"the session's {key} in the result of {call.method}"
            conn.report_violation(SESSION_INITIAL_STATE, AGENT, expected, "none", index, call.index)
