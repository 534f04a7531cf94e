"""The error code for each kind of failure."""

from typing import Final

from acp_harness.protocol import V2
from acp_harness.rules.assertions import describe_response
from acp_harness.rules.clauses import LEVELS, Inferred, Spec
from acp_harness.rules.model import NONEXISTENT_MARKER
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    INITIALIZE_METHODS,
    ITEM_CANCEL_METHODS,
    RESTORE_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.rules.state_transitions import has_pending_creation
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.jsonrpc import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    NOT_FOUND,
    STANDARD_MESSAGES,
    UNSUPPORTED_VERSION,
)
from acp_harness.wire.transcript import AGENT, CLIENT

section = Section("Errors")

ERROR_UNKNOWN_METHOD = section.add_rule(
    "error.unknown-method",
    "A method that the receiver does not know, or did not advertise, fails with -32601.",
    ("both", "probe"),
    Spec(
        "A receiver that does not implement a method, or receives a capability-gated method it "
        "did not advertise, SHOULD respond with `-32601`."
    ),
    Spec(
        "A receiver that does not implement a method, or receives a capability-gated method it "
        "did not advertise, MUST respond with `-32601`.",
        page="error#unknown-methods",
        versions=(2,),
    ),
    page="error#unknown-methods",
)
ERROR_INVALID_PARAMS = section.add_rule(
    "error.invalid-params",
    "Params of the wrong shape fail with -32602, as does an unknown mode, option id or option "
    "value.",
    ("both", "probe"),
    Inferred("Malformed parameters and unsupported values get `-32602`."),
    Inferred(
        "`-32602` (Invalid params) covers malformed parameters and unsupported values.",
        page="error#invalid-parameters",
        summary="Params of the wrong shape fail with -32602.",
        versions=(2,),
    ),
    page="error#invalid-parameters",
    recent=True,
)
ERROR_UNKNOWN_SESSION = section.add_rule(
    "error.unknown-session",
    "Using a session that is not active, or restoring one that does not exist, fails with -32002 "
    "and names it in `data.sessionId`.",
    ("agent", "probe"),
    Spec(
        "If a session-scoped request names a session that does not exist or is not active on the "
        "connection, the Agent SHOULD respond with `-32002` and copy `params.sessionId` to "
        "`data.sessionId`."
    ),
    Spec(
        "If a session-scoped request names a session that does not exist or is not active on "
        "the connection, the Agent MUST respond with `-32002` and copy `params.sessionId` to "
        "`data.sessionId`.",
        page="error#unknown-sessions",
        versions=(2,),
    ),
    page="error#unknown-sessions",
    recent=True,
)
ERROR_NOT_FOUND = section.add_rule(
    "error.not-found",
    "A read of a missing file, or a call on an unknown terminal, fails with -32002.",
    ("client", "probe"),
    Spec(
        "Clients SHOULD respond with `-32002` when `fs/read_text_file` names a file that does "
        "not exist, or a `terminal/*` method names an unknown terminal.",
        versions=(1,),
    ),
    page="error#unknown-sessions",
    required_capability="clientCapabilities.fs, clientCapabilities.terminal",
    recent=True,
)
ERROR_BEFORE_INIT = section.add_rule(
    "error.before-init",
    "Until `initialize`, every other request fails with -32600.",
    ("agent", "probe"),
    Spec(
        "Agents SHOULD reject any request other than `initialize` that arrives before "
        "initialization completes with `-32600`."
    ),
    Spec(
        "Agents MUST reject any request other than `initialize` that arrives before "
        "initialization completes with `-32600`, and ignore notifications.",
        page="error#requests-before-initialization",
        versions=(2,),
    ),
    page="error#requests-before-initialization",
    recent=True,
)
ERROR_CODE_RANGE = section.add_rule(
    "error.code-range",
    "Of the reserved codes (-32768 to -32000 and -32899 to -32800) only -32700, -32600 to "
    "-32603, -32800, -32000, -32002 and -32022 appear.",
    ("both", "passive"),
    Spec(
        "Senders SHOULD use codes outside `-32768` to `-32000` and `-32899` to `-32800` for "
        "implementation-specific errors."
    ),
    page="error#error-codes",
    recent=True,
)
ERROR_UNKNOWN_CODE = section.add_rule(
    "error.unknown-code",
    "An error code that the receiver has never seen counts as a plain failure.",
    ("both", "probe"),
    Spec("Receivers MUST treat an unrecognized code as a generic failure."),
    page="error#error-codes",
    recent=True,
)


# -32003 and -32004 belong to the unstable schema.
_DEFINED_CODES: Final = frozenset((*STANDARD_MESSAGES, UNSUPPORTED_VERSION, -32003, -32004))


def check_error_code(conn: Connection, call: Call, response: Response) -> None:
    """Checks `response` against `call.expected_errors`. Matching any one of them passes.

    Otherwise the strictest of them is reported.
    """
    side = call.receiver
    if response.code is not None:
        conn.mark_exercised(ERROR_CODE_RANGE, side)
        reserved = -32768 <= response.code <= -32000 or -32899 <= response.code <= -32800
        if reserved and response.code not in _DEFINED_CODES:
            expected = "a defined code, or one outside the reserved ranges"
            conn.report_violation(
                ERROR_CODE_RANGE, side, expected, describe_response(response), call.index
            )
            return
    if not response.ok and not response.failed:
        return
    matched = [
        candidate
        for candidate in call.expected_errors
        if not response.ok and candidate.code in (None, response.code)
    ]
    for expected_error in matched:
        if not expected_error.clause:  # Only the main clause counts as evidence for the rule.
            conn.mark_exercised(expected_error.rule, side)
        if expected_error.rule is ERROR_UNKNOWN_SESSION:
            _check_error_session_id(conn, call, response)
    required = min(
        (
            candidate
            for candidate in call.expected_errors
            if candidate.is_certain and conn.is_rule_active(candidate.rule, candidate.clause)
        ),
        key=lambda each: LEVELS.index(
            each.rule.get_clause(each.clause, conn.protocol.number).level
        ),
        default=None,
    )
    if required and not matched and not call.envelope_invalid:
        expected = "an error" if required.code is None else f"error {required.code}"
        expected += f" for {required.cause}"
        rule, clause = (response.ok and required.on_success) or (required.rule, required.clause)
        conn.report_violation(
            rule, side, expected, describe_response(response), call.index, clause=clause
        )


def _check_error_session_id(conn: Connection, call: Call, response: Response) -> None:
    session_id = get_nested(response.error, "data", "sessionId")
    if session_id != call.params["sessionId"]:
        got = "none" if session_id is None else format_value(session_id)
        conn.report_violation(
            ERROR_UNKNOWN_SESSION, AGENT, "the id in data.sessionId", got, call.index
        )


@section.on_call()
def _expect_uninitialized_error(conn: Connection, call: Call) -> None:
    if (
        call.sender == CLIENT
        and conn.initialize_request is None
        and call.method not in INITIALIZE_METHODS
    ):
        call.expect_error(ERROR_BEFORE_INIT, INVALID_REQUEST, "a request ahead of initialize")


@section.on_call()
def _expect_unknown_method_error(conn: Connection, call: Call) -> None:
    if call.method not in conn.protocol.methods:
        is_certain = NONEXISTENT_MARKER in call.method
        call.expect_error(
            ERROR_UNKNOWN_METHOD, METHOD_NOT_FOUND, "an unknown method", is_certain=is_certain
        )


@section.on_session_call(
    "session/prompt", "session/set_mode", "session/set_config_option", *ITEM_CANCEL_METHODS
)
def _expect_inactive_session_error(conn: Connection, session: Session, call: Call) -> None:
    if not session.active and not session.parent and call.method in conn.protocol.methods:
        unknown = (
            session.opened_index is None
            and not session.restore_request
            and not has_pending_creation(conn)
        )
        is_certain = unknown or session.ended or NONEXISTENT_MARKER in session.id
        call.expect_error(
            ERROR_UNKNOWN_SESSION, NOT_FOUND, "an inactive session", is_certain=is_certain
        )


@section.on_session_call(*RESTORE_METHODS)
def _expect_missing_session_error(conn: Connection, session: Session, call: Call) -> None:
    if call.method not in conn.protocol.methods:
        return
    is_certain = NONEXISTENT_MARKER in session.id or (session.is_deleted and conn.protocol is V2)
    call.expect_error(ERROR_UNKNOWN_SESSION, NOT_FOUND, "a missing session", is_certain=is_certain)


@section.on_session_call(
    "session/status", "session/fork", "session/rewind", "session/archive", "session/unarchive"
)
def _expect_missing_draft_session_error(conn: Connection, session: Session, call: Call) -> None:
    """The stable requirement of v2 for session-scoped requests also binds a draft method."""
    if NONEXISTENT_MARKER in session.id and conn.protocol is V2:
        call.expect_error(ERROR_UNKNOWN_SESSION, NOT_FOUND, "a missing session")
        call.expect_error(ERROR_UNKNOWN_METHOD, METHOD_NOT_FOUND, "a draft", is_certain=False)


@section.on_call("fs/read_text_file")
def _expect_missing_file_error(conn: Connection, call: Call) -> None:
    name = (get_text(call.params, "path")).rpartition("/")[2]
    call.expect_error(
        ERROR_NOT_FOUND, NOT_FOUND, "a missing file", is_certain=NONEXISTENT_MARKER in name
    )


def expect_unknown_setting_error(call: Call, description: str, *, has_settings: bool) -> None:
    """Expects -32602 for a mode or option that the agent never offered."""
    call.expect_error(
        ERROR_INVALID_PARAMS, INVALID_PARAMS, f"an unknown {description}", is_certain=has_settings
    )
    if not has_settings:
        call.expect_error(
            ERROR_UNKNOWN_METHOD, METHOD_NOT_FOUND, "an unused method", is_certain=False
        )
