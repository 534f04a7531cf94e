"""`session/list`, `session/delete` and `session/set_title`."""

from datetime import UTC, datetime
from posixpath import normpath

from acp_harness.protocol import V1
from acp_harness.rules.assertions import check_method_exists, check_success, describe_response
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.common.errors import ERROR_UNKNOWN_SESSION
from acp_harness.rules.model import NONEXISTENT_MARKER
from acp_harness.rules.section import Section
from acp_harness.rules.state import SETUP_METHODS, Call, Connection, Response, Session
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import collect_strings, get_array, get_string, get_text
from acp_harness.wire.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, NOT_FOUND
from acp_harness.wire.transcript import AGENT, CLIENT

section = Section("Listing, deleting and naming")

LIST_SUCCEEDS = section.add_rule(
    "list.succeeds",
    "`session/list` with no filter returns a `sessions` array and changes nothing. `updatedAt` "
    "is in ISO 8601, and a page SHOULD have a size limit.",
    ("agent", "probe"),
    Spec("The Agent MUST respond with a list of sessions and optional pagination metadata"),
    Inferred(
        name="unfiltered", summary="The list without a filter has every session of a filtered one."
    ),
    Inferred("ISO 8601 timestamp of the last activity in the session.", name="timestamp"),
    Inferred(
        "RFC 3339 timestamp of the last activity in the session.",
        page="session-list#listing-sessions",
        name="timestamp",
        versions=(2,),
    ),
    Spec(
        "Agents SHOULD return the sessions with the most recent activity first.",
        page="session-list#listing-sessions",
        name="order",
        versions=(2,),
    ),
    page="session-list#listing-sessions",
    required_capability="sessionCapabilities.list",
)
LIST_CWD_FILTER = section.add_rule(
    "list.cwd-filter",
    "A list filtered by cwd holds that directory's sessions only. With no match it is empty, not "
    "null and not an error.",
    ("agent", "probe"),
    Spec("When no sessions match the criteria, the Agent MUST return an empty `sessions` array."),
    Inferred("Only sessions with a matching `cwd` are returned.", name="other-directory"),
    Inferred(
        "Only sessions with the same `cwd` match.",
        page="session-list#listing-sessions",
        name="other-directory",
        versions=(2,),
    ),
    page="session-list#listing-sessions",
    required_capability="sessionCapabilities.list",
)
LIST_BAD_CURSOR = section.add_rule(
    "list.bad-cursor",
    "A cursor that the agent did not issue fails, with -32602.",
    ("agent", "probe"),
    Spec("Agents SHOULD return `-32602` if the cursor is invalid"),
    Spec(
        "Agents MUST return `-32602` if the cursor is invalid",
        page="session-list#pagination",
        versions=(2,),
    ),
    page="session-list#pagination",
    required_capability="sessionCapabilities.list",
)
LIST_CURSOR_OPAQUE = section.add_rule(
    "list.cursor-opaque",
    "The client passes a cursor back as it came, does not keep it for later, and stops paging "
    "when there is no `nextCursor`.",
    ("client", "passive"),
    Spec(
        "Clients MUST treat cursors as opaque tokens, which means not parsing, modifying, or "
        "persisting them"
    ),
    page="session-list#pagination",
    required_capability="sessionCapabilities.list",
)
DELETE_UNLISTED = section.add_rule(
    "delete.unlisted",
    "`session/delete` succeeds, and later lists leave the session out.",
    ("agent", "probe"),
    Functional("Deleted sessions no longer appear in future `session/list` results."),
    page="session-delete#semantics",
    required_capability="sessionCapabilities.delete",
)
DELETE_IDEMPOTENT = section.add_rule(
    "delete.idempotent",
    "Deleting a session that is already gone, or never existed, succeeds.",
    ("agent", "probe"),
    Spec(
        "Deleting an already-deleted session, or a session that never existed, SHOULD succeed "
        "silently."
    ),
    page="session-delete#semantics",
    required_capability="sessionCapabilities.delete",
)
DELETE_GONE_IS_FINE = section.add_rule(
    "delete.gone-is-fine",
    "The client reads -32002 from `session/delete` as success.",
    ("client", "probe"),
    Spec("Clients SHOULD treat a `-32002` response to `session/delete` as a successful delete."),
    page="session-delete#semantics",
    required_capability="sessionCapabilities.delete",
    recent=True,
)
TITLE_SET = section.add_rule(
    "title.set",
    "`session/set_title` stores and returns the title, or refuses with an error. An unknown "
    "session fails with -32002 and an empty title with -32602.",
    ("agent", "probe"),
    Functional(summary="An advertised `session/set_title` is implemented."),
    Functional(
        "If the Agent supports `session/list`, later results include the stored title.",
        name="listed",
        page="session-titles#reporting-the-new-title",
    ),
    Spec(
        "After `session/set_title` succeeds, the Agent SHOULD NOT replace the title with one it "
        "generates.",
        name="replaced",
        page="session-titles#generated-titles",
    ),
    Inferred(
        "If the session does not exist, the recommended response is `-32002` (Resource not found)",
        name="unknown-session",
    ),
    Inferred(
        "A title that is empty after normalization always gets this error.",
        name="empty",
        page="session-titles#errors",
    ),
    Inferred(
        name="substituted", summary="An empty title is rejected, not replaced with another one."
    ),
    Functional(
        "The Agent doesn't require the session to be active on this connection.",
        name="inactive",
        page="session-titles#errors",
    ),
    Spec(
        "The Agent MUST NOT reject `session/set_title` solely because the session isn't active "
        "on this connection.",
        name="inactive",
        page="session-titles#errors",
        versions=(2,),
    ),
    Spec(
        "The Agent MUST store the title before returning success.",
        page="session-titles#setting-a-title",
        versions=(2,),
    ),
    Functional(
        "Later `session/list` results include the stored title.",
        page="session-titles#reporting-the-new-title",
        name="listed",
        versions=(2,),
    ),
    Spec(
        "If the session does not exist, the Agent MUST respond with `-32002` (Resource not "
        "found) and copy `params.sessionId` to `data.sessionId`.",
        page="session-titles#errors",
        name="unknown-session",
        versions=(2,),
    ),
    Spec(
        "If the title is empty after normalization or fails the Agent's other validation rules, "
        "the Agent MUST respond with `-32602` (Invalid params).",
        page="session-titles#errors",
        name="empty",
        versions=(2,),
    ),
    page="schema#setsessiontitlerequest",
    required_capability="sessionCapabilities.title",
    recent=True,
)


section.map_schema_errors(LIST_SUCCEEDS, "sessions|", "ListSessionsResponse")


class _ListState:
    def __init__(self) -> None:
        self.cursors: BoundedDict[str, None] = BoundedDict()
        self.deleted: BoundedDict[str, tuple[int, int]] = BoundedDict()
        """The request and response indexes of each deletion with defined behaviour."""
        self.unfiltered: int | None = None
        self.directories: BoundedDict[str, str] = BoundedDict()
        """The cwd of each session that a list has contained, by session id."""


class SessionDirectory:
    """The cwd of a session's last setup."""

    cwd: str | None = None


@section.on_call("session/list")
def _check_cursor_was_issued(conn: Connection, call: Call) -> None:
    cursor, issued = (
        get_string(call.params, "cursor"),
        conn.check_state.get_instance(_ListState).cursors,
    )
    if cursor is None or issued.has_evicted:
        return
    conn.mark_exercised(LIST_CURSOR_OPAQUE, CLIENT)
    if cursor not in issued:
        conn.report_violation(
            LIST_CURSOR_OPAQUE, CLIENT, "a nextCursor of this connection", format_value(cursor)
        )
        call.expect_error(
            LIST_BAD_CURSOR,
            INVALID_PARAMS,
            "an unknown cursor",
            is_certain=NONEXISTENT_MARKER in cursor,
        )


@section.on_response("session/list")
def _check_list_result(conn: Connection, call: Call, response: Response) -> None:
    lists = conn.check_state.get_instance(_ListState)
    if (cursor := get_string(response.result, "nextCursor")) is not None:
        lists.cursors[cursor] = None
    if all(call.params.get(key) is None for key in ("cwd", "cursor", "archived")):
        check_success(conn, LIST_SUCCEEDS, call, response)
        lists.unfiltered = conn.index if response.ok else None
    for listed in get_array(response.result, "sessions"):
        lists.directories[get_text(listed, "sessionId")] = get_text(listed, "cwd")
    times: list[datetime] = []
    for timestamp in collect_strings(get_array(response.result, "sessions"), "updatedAt"):
        try:
            time = datetime.fromisoformat(timestamp.upper())
            times.append(time.replace(tzinfo=time.tzinfo or UTC))
        except ValueError:
            conn.report_violation(
                LIST_SUCCEEDS,
                AGENT,
                "updatedAt in ISO 8601",
                format_value(timestamp),
                call.index,
                clause="timestamp",
            )
    if times != sorted(times, reverse=True):
        expected, got = "the most recent session first", "another order of updatedAt"
        conn.report_violation(LIST_SUCCEEDS, AGENT, expected, got, call.index, clause="order")


@section.on_session_response(*SETUP_METHODS)
def _record_session_cwd(conn: Connection, session: Session, call: Call, response: Response) -> None:
    if response.ok:
        session.check_state.get_instance(SessionDirectory).cwd = get_string(call.params, "cwd")


@section.on_response("session/list")
def _check_cwd_filter(conn: Connection, call: Call, response: Response) -> None:
    cwd = get_string(call.params, "cwd")
    is_plain = all(call.params.get(key) is None for key in ("cursor", "archived"))
    if cwd is None or not is_plain or call.expected_errors:
        return
    lists = conn.check_state.get_instance(_ListState)
    has_other_directory = any(
        not may_be_same_path(cwd, known) for _, known in lists.directories.items()
    )
    if has_other_directory if response.ok else lists.unfiltered is not None:
        check_success(conn, LIST_CWD_FILTER, call, response)
    for listed in get_array(response.result, "sessions"):
        listed_cwd = get_text(listed, "cwd")
        session = conn.sessions.get(get_text(listed, "sessionId"))
        setup_cwd = session and session.check_state.get_instance(SessionDirectory).cwd
        if setup_cwd != cwd and not may_be_same_path(cwd, listed_cwd):
            expected = f"only sessions of {format_value(cwd)}"
            conn.report_violation(
                LIST_CWD_FILTER,
                AGENT,
                expected,
                f"one of {format_value(listed_cwd)}",
                call.index,
                clause="other-directory",
            )


def may_be_same_path(first: str, second: str) -> bool:
    """Ignores case, separators and a symlink prefix such as /private/tmp for /tmp on macOS."""
    short, long = sorted(
        (normpath(path.replace("\\", "/").lower()) for path in (first, second)), key=len
    )
    return long.endswith(short)


@section.on_session_response("session/delete")
def _check_delete_result(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    deleted = conn.check_state.get_instance(_ListState).deleted
    if session.parent or (call.session_was_active and conn.protocol is V1):  # Undefined in v1.
        return
    if session.id in deleted or NONEXISTENT_MARKER in session.id or response.code == NOT_FOUND:
        check_success(conn, DELETE_IDEMPOTENT, call, response)
    elif session.ended and response.failed:
        check_success(conn, DELETE_UNLISTED, call, response)
    elif response.ok and not conn.checks_suppressed:
        deleted[session.id] = call.index, conn.index


@section.on_response("session/list")
def _check_deleted_sessions_unlisted(conn: Connection, call: Call, response: Response) -> None:
    deleted = conn.check_state.get_instance(_ListState).deleted
    listed = set(collect_strings(get_array(response.result, "sessions"), "sessionId"))
    for id, evidence_indexes in deleted.items() if response.ok else ():
        session = conn.get_session(id)
        if evidence_indexes[1] > call.index or not session.ended:
            continue
        was_listed = id in conn.check_state.get_instance(_ListState).directories
        if was_listed and call.params.get("cwd") in (
            None,
            session.check_state.get_instance(SessionDirectory).cwd,
        ):
            conn.mark_exercised(DELETE_UNLISTED, AGENT)
        if id in listed:
            expected = "a list without the deleted session"
            conn.report_violation(
                DELETE_UNLISTED, AGENT, expected, format_value(id), *evidence_indexes, call.index
            )


@section.on_session_call("session/set_title")
def _expect_title_errors(conn: Connection, session: Session, call: Call) -> None:
    if NONEXISTENT_MARKER in session.id:
        call.expect_error(TITLE_SET, NOT_FOUND, "an unknown session", clause="unknown-session")
        call.expect_error(ERROR_UNKNOWN_SESSION, NOT_FOUND, "an unknown session", is_certain=False)


@section.on_response("session/set_title")
def _check_set_title_result(conn: Connection, call: Call, response: Response) -> None:
    if response.ok:
        conn.mark_exercised(TITLE_SET, AGENT)
    check_method_exists(conn, TITLE_SET, call, response)
    is_empty = call.params.get("title") == "" and not call.expected_errors
    has_wrong_code = response.failed and response.code not in (INVALID_PARAMS, METHOD_NOT_FOUND)
    if response.result.get("title") == "" or (is_empty and has_wrong_code):
        clause = "empty"
    elif is_empty and response.ok:  # The substitution may count as a normalization.
        clause = "substituted"
    else:
        return
    expected, got = f"error {INVALID_PARAMS} for an empty title", describe_response(response)
    conn.report_violation(TITLE_SET, AGENT, expected, got, call.index, clause=clause)
