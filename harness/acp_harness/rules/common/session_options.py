"""`session/options` and initial config options. Both are stable; the rule ids predate that."""

from typing import Any

from acp_harness.protocol import V2
from acp_harness.rules.clauses import Inferred, Spec
from acp_harness.rules.model import NONEXISTENT_MARKER
from acp_harness.rules.section import Section
from acp_harness.rules.state import SETUP_METHODS, Call, Connection, Response, Session
from acp_harness.rules.validation import matches_type
from acp_harness.rules.values import find_duplicate, format_value
from acp_harness.wire.json_access import collect_strings, get_array
from acp_harness.wire.jsonrpc import INVALID_PARAMS, NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Options before setup")

SESSION_OPTIONS = section.add_rule(
    "unstable.options",
    "`session/options` creates no session and sends no update, and fails with -32002 for a "
    "session that does not exist.",
    ("agent", "probe"),
    Spec("An Agent that advertises the capability MUST implement `session/options`"),
    Spec(
        "When it answers `session/options`, the Agent MUST NOT create or resume a session, send "
        "`session/update` notifications, add an entry to `session/list`, or change an existing "
        "session.",
        name="side-effect",
        page="session-config-options#querying-options",
    ),
    Spec(
        "If the session does not exist, the Agent MUST respond with `-32002` (Resource not found).",
        name="unknown-session",
        page="session-config-options#querying-options",
    ),
    page="session-config-options#checking-support",
    required_capability="sessionCapabilities.options",
)
SESSION_INITIAL_CONFIG = section.add_rule(
    "unstable.initial-config",
    "Initial config options that are malformed or repeated fail with -32602. Those that do not "
    "apply leave the setup successful, and its result has the real values.",
    ("agent", "probe"),
    Spec(
        "The Agent MUST reject the request with `-32602` (Invalid params) if: … an entry does "
        "not match the schema … two entries have the same `configId`"
    ),
    Spec(
        "The Agent MUST ignore an entry whose `configId` is unknown, whose `type` does not match "
        "the option's type, or whose value is not allowed when it is applied.",
        name="inapplicable",
    ),
    Spec(
        "The Agent MUST return the values the session actually has in `configOptions` in the "
        "setup response.",
        name="result",
    ),
    Spec(
        "The Agent MUST reject the entire setup request with `-32602` (Invalid params) for a "
        "malformed entry, a duplicate `configId`, or a value `type` it does not support.",
        page="session-config-options#how-the-agent-handles-initial-values",
        versions=(2,),
    ),
    Spec(
        "It MUST ignore an entry if the `configId` is unknown, the option expects a different "
        "value type, or the option does not accept the value at that point.",
        page="session-config-options#how-the-agent-handles-initial-values",
        name="inapplicable",
        versions=(2,),
    ),
    Spec(
        "In a successful setup response, the Agent MUST return the session's current option "
        "values in `configOptions`.",
        page="session-config-options#setup-response-and-notifications",
        name="result",
        versions=(2,),
    ),
    Inferred(
        name="unknown-duplicate",
        summary="A repeated `configId` is rejected even if it is unknown, and would be ignored.",
    ),
    page="session-config-options#initial-values",
    required_capability="sessionCapabilities.options",
)


@section.on_session_call("session/options")
def _expect_unknown_session_error(conn: Connection, session: Session, call: Call) -> None:
    if NONEXISTENT_MARKER in session.id and conn.supports_feature(AGENT, "session/options"):
        call.expect_error(
            SESSION_OPTIONS, NOT_FOUND, "an unknown session", clause="unknown-session"
        )


class _OptionState:
    has_no_options = False
    """The last result with a session's options, before any initial values, had none."""


def _is_valid_entry(conn: Connection, entry: Any) -> bool:
    """Whether `entry` is an initial value of a select or a boolean option."""
    type_names = (
        ("InitialIdConfigOption", "InitialBooleanConfigOption")
        if conn.protocol is V2
        else ("InitialSessionConfigOption1", "InitialSessionConfigOption2")
    )
    return any(matches_type(name, entry, conn.protocol) for name in type_names)


@section.on_call(*SETUP_METHODS)
def _expect_invalid_entry_error(conn: Connection, call: Call) -> None:
    entries = get_array(call.params, "configOptions")
    if not entries or not conn.supports_feature(AGENT, "session/options"):
        return
    if not all(_is_valid_entry(conn, entry) for entry in entries):
        call.expect_error(SESSION_INITIAL_CONFIG, INVALID_PARAMS, "a malformed initial option")
    elif (id := find_duplicate(collect_strings(entries, "configId"))) is not None:
        cause = "a repeated initial option"
        clause = "unknown-duplicate" if NONEXISTENT_MARKER in id else ""
        call.expect_error(SESSION_INITIAL_CONFIG, INVALID_PARAMS, cause, clause=clause)


@section.on_response(*SETUP_METHODS, "session/options")
def _check_initial_values_returned(conn: Connection, call: Call, response: Response) -> None:
    """An agent that has shown that it has no options may omit `configOptions`."""
    if not response.ok or not conn.supports_feature(AGENT, "session/options"):
        return
    state, options = (
        conn.check_state.get_instance(_OptionState),
        response.result.get("configOptions"),
    )
    if not call.params.get("configOptions"):
        state.has_no_options = not options
    elif options is None and not (
        state.has_no_options or call.expects_error_under(SESSION_INITIAL_CONFIG)
    ):
        expected = "the session's values in configOptions"
        conn.report_violation(
            SESSION_INITIAL_CONFIG, AGENT, expected, "none", call.index, clause="result"
        )


@section.on_update_outside_turn()
def _check_query_sends_no_update(conn: Connection, session: Session, update: Message) -> None:
    """Only an inactive session is certain to have no other reason for an update."""
    if session.active or session.root.active or session.root.restore_request or session.root.turns:
        return
    pending = conn.get_pending_calls(CLIENT)
    if pending and all(
        call.method == "session/options" and call.session is session for call in pending
    ):
        got = format_value(update.get("sessionUpdate"))
        conn.report_violation(
            SESSION_OPTIONS,
            AGENT,
            "no update for session/options",
            got,
            pending[0].index,
            clause="side-effect",
        )
