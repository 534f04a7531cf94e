"""Creating a session, with its roots, MCP servers and system prompt."""

from typing import Any, Final

from acp_harness.protocol import V1, V2
from acp_harness.rules.assertions import is_standard_value
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    CREATE_METHODS,
    RESTORE_METHODS,
    SETUP_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.rules.state_transitions import has_pending_creation, may_create_session
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_integer,
    get_nested,
    get_object,
    get_text,
)
from acp_harness.wire.jsonrpc import INVALID_PARAMS
from acp_harness.wire.transcript import AGENT, CLIENT, Message

section = Section("Creating sessions")

SESSION_NEW = section.add_rule(
    "session.new",
    "Given an absolute cwd, `session/new` returns a session id, unless a login is needed first "
    "(-32000).",
    ("agent", "probe"),
    Spec("The Agent MUST respond with a unique Session ID that identifies this conversation"),
    page="session-setup#creating-a-session",
)
SESSION_ID_UNIQUE = section.add_rule(
    "session.id-unique",
    "Every session has an id of its own.",
    ("agent", "passive"),
    Spec("The Agent MUST respond with a unique Session ID that identifies this conversation"),
    page="session-setup#creating-a-session",
)
SESSION_SETUP_FIRST = section.add_rule(
    "session.setup-first",
    "The client creates, loads or resumes a session before it prompts it.",
    ("client", "passive"),
    Spec(
        "Before sending prompts, Clients MUST first complete the initialization phase and "
        "session setup."
    ),
    page="prompt-turn",
)
SESSION_KNOWN_ID = section.add_rule(
    "session.known-id",
    "The agent's updates and requests carry the id of their own session.",
    ("agent", "passive"),
    Functional(),
    Spec(
        "Agents SHOULD NOT send session-scoped requests, such as permission requests or "
        "elicitations, before the response, because the Client cannot yet show them for that "
        "session.",
        page="session-setup#initial-session-state",
        name="early-request",
        versions=(2,),
    ),
    page="session-setup#session-id",
)
SESSION_CWD = section.add_rule(
    "session.cwd",
    "Relative paths resolve against the session's cwd, which is also one of its roots. The "
    "process's directory plays no part.",
    ("agent", "tool"),
    Spec(
        "MUST be used for the session regardless of where the Agent subprocess was spawned … "
        "MUST remain the base for relative-path resolution"
    ),
    Spec(
        "The Agent MUST use `cwd` as the session's working directory, resolve relative paths "
        "against it, and include it in the session's effective root set.",
        page="session-setup#working-directory",
        versions=(2,),
    ),
    page="session-setup#working-directory",
)
ROOTS_BOUNDARY = section.add_rule(
    "roots.boundary",
    "The agent's file tools keep to the cwd and the additional roots, or ask before they leave "
    "them.",
    ("agent", "tool"),
    Spec("This root set SHOULD serve as a boundary for tool operations on the file system."),
    page="session-setup#working-directory",
)
ROOTS_ACCEPTED = section.add_rule(
    "roots.accepted",
    "The agent takes absolute additional roots. Loading or resuming without any leaves none "
    "active.",
    ("agent", "probe"),
    Functional(
        "Agents that advertise `sessionCapabilities.additionalDirectories` allow Clients to "
        "include `additionalDirectories` on supported session lifecycle requests"
    ),
    Functional(
        "Agents that advertise `session.additionalDirectories` allow Clients to include "
        "`additionalDirectories` on supported session lifecycle requests to expand the "
        "session's effective workspace root set.",
        page="session-setup#additional-workspace-roots",
        versions=(2,),
    ),
    page="session-setup#additional-workspace-roots",
    required_capability="sessionCapabilities.additionalDirectories",
)
ROOTS_RESEND = section.add_rule(
    "roots.resend",
    "On load or resume the client sends the session's cwd and the full list of roots again, and "
    "does not mix a listed set with an earlier one.",
    ("client", "no"),
    Spec(
        "on `session/load` and `session/resume`, Clients MUST send the full intended "
        "additional-root list again."
    ),
    Spec(
        "on `session/resume`, Clients MUST send the full intended additional-root list again.",
        page="session-setup#additional-workspace-roots",
        versions=(2,),
    ),
    page="session-setup#additional-workspace-roots",
    required_capability="sessionCapabilities.additionalDirectories",
)
MCP_STDIO = section.add_rule(
    "mcp.stdio",
    "Every agent connects to MCP servers over stdio.",
    ("agent", "probe"),
    Spec("All Agents MUST support connecting to MCP servers via stdio (standard input/output)."),
    Functional(
        "The Agent supports connecting to MCP servers over stdio.",
        page="initialization#session-mcp-capabilities",
        summary="An agent that advertises stdio connects to MCP servers over it.",
        versions=(2,),
    ),
    page="session-setup#stdio-transport",
)
MCP_CONNECTS = section.add_rule(
    "mcp.connects",
    "The agent connects to each MCP server that it is given, by the end of the first turn and "
    "without a shell.",
    ("agent", "probe"),
    Spec("Agents SHOULD connect to all MCP servers specified by the Client."),
    Spec(
        "Agents SHOULD launch `command` with `args` as separate arguments, without a shell.",
        name="arguments",
    ),
    Inferred("Environment variables to set when launching the server", name="environment"),
    Spec(
        "After validating the request, the Agent SHOULD connect to all MCP servers specified by "
        "the Client.",
        page="session-setup#checking-transport-support",
        versions=(2,),
    ),
    page="session-setup#mcp-servers",
)
MCP_HTTP = section.add_rule(
    "mcp.http",
    "New agents support MCP over http and say so.",
    ("agent", "passive"),
    Spec(
        "new Agents SHOULD support the HTTP transport to ensure compatibility with modern MCP "
        "servers.",
        versions=(1,),
    ),
    page="session-setup#mcp-servers",
)
MCP_SECRETS = section.add_rule(
    "mcp.secrets",
    "The values in an MCP server's `env` and `headers` stay out of messages, logs and command "
    "lines.",
    ("agent", "probe"),
    Spec(
        "Agents SHOULD NOT include `env` or `headers` values in session updates, errors, "
        "`_meta`, `session/list` results, replayed history, model context, or command lines, and "
        "SHOULD NOT log or persist them."
    ),
    page="session-setup#security",
    recent=True,
)
SYSPROMPT_APPEND = section.add_rule(
    "sysprompt.append",
    "The agent takes a text system prompt in `append` mode, and SHOULD treat it as system "
    "instructions.",
    ("agent", "probe"),
    Spec("only `text` content blocks are supported for now: Agents MUST accept them"),
    page="session-setup#system-prompt",
    required_capability="sessionCapabilities.systemPrompt",
    recent=True,
)
SYSPROMPT_REJECTS = section.add_rule(
    "sysprompt.rejects",
    "A system prompt with a mode or block type that the agent lacks makes the setup fail, "
    "leaving no active session.",
    ("agent", "probe"),
    Spec(
        "if the Agent cannot apply a supplied `systemPrompt`, … it MUST return an error and MUST "
        "NOT create, load, or resume the session."
    ),
    Spec(
        "if the Agent cannot apply a supplied `systemPrompt`, it MUST return an error and MUST "
        "NOT create or resume the session.",
        page="session-setup#system-prompt",
        versions=(2,),
    ),
    Spec(
        "When the cause is the value itself, such as an unadvertised mode, an unsupported "
        "content block type, or content that exceeds its limits, the error MUST be `-32602` "
        "(Invalid params)",
        page="session-setup#system-prompt",
        name="code",
        versions=(2,),
    ),
    page="session-setup#system-prompt",
    required_capability="sessionCapabilities.systemPrompt",
    recent=True,
)
SYSPROMPT_TEXT_ONLY = section.add_rule(
    "sysprompt.text-only",
    "A system prompt is one or more text blocks. Load and resume SHOULD send the same one again.",
    ("client", "passive"),
    Spec(
        "Clients MUST NOT send other content block types until a future capability allows them … "
        "Clients MUST NOT send an empty `content` array."
    ),
    Spec(
        "on `session/load` and `session/resume`, Clients SHOULD send the same `systemPrompt` "
        "they used when the session was created.",
        name="resend",
    ),
    Spec(
        "on `session/resume`, Clients SHOULD send the same `systemPrompt` they used when the "
        "session was created.",
        page="session-setup#system-prompt",
        name="resend",
        versions=(2,),
    ),
    page="session-setup#system-prompt",
    required_capability="sessionCapabilities.systemPrompt",
    recent=True,
)


section.map_schema_errors(SESSION_NEW, "sessionId|", "NewSessionResponse")
section.map_schema_errors(
    SYSPROMPT_TEXT_ONLY,
    r"systemPrompt\.content",
    "NewSessionRequest",
    "LoadSessionRequest",
    "ResumeSessionRequest",
)

MAX_UNKNOWN_SESSIONS: Final = 100


class _UnknownSessions(dict[Session, tuple[int, list[Call]]]):
    """For each unknown session id: its first use, and the pending calls that may create it."""


class _SystemPrompt:
    original: tuple[int, Any] | None = None


@section.on_session_response(*CREATE_METHODS)
def _check_session_id_unique(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    if not response.ok or "sessionId" not in response.result:
        return
    if any(other.opened_index is not None for other in conn.sessions.values()):
        conn.mark_exercised(SESSION_ID_UNIQUE, AGENT)
    if session.opened_index is not None and not session.ended:
        got = f"{format_value(session.id)} again"
        conn.report_violation(
            SESSION_ID_UNIQUE, AGENT, "a new id", got, session.opened_index, call.index
        )
        session.state_unknown = True
    elif session.opened_index is not None:
        session.check_state.clear()


@section.on_session_call("session/prompt")
def _check_setup_before_prompt(conn: Connection, session: Session, call: Call) -> None:
    if conn.initialize_result is None:
        return
    conn.mark_exercised(SESSION_SETUP_FIRST, CLIENT)
    if session.opened_index is None:
        expected = "a session that was created, loaded or resumed"
        conn.report_violation(SESSION_SETUP_FIRST, CLIENT, expected, format_value(session.id))


@section.on_update_outside_turn()
def _check_update_session_id(conn: Connection, session: Session, update: Message) -> None:
    if session.is_known:
        conn.mark_exercised(SESSION_KNOWN_ID, AGENT)
        return
    unknown_sessions = conn.check_state.get_instance(_UnknownSessions)
    if (
        conn.checks_suppressed
        or conn.initialize_request is None
        or session in unknown_sessions
        or len(unknown_sessions) >= MAX_UNKNOWN_SESSIONS
    ):
        return
    # Traffic may precede the result that names its session, or a child's announcement.
    allows_children = conn.supports_feature(CLIENT, "update.subagent_update")
    causes = [
        call
        for call in conn.get_pending_calls(CLIENT)
        if may_create_session(conn, call) or (allows_children and call.method == "session/prompt")
    ]
    unknown_sessions[session] = conn.index, causes
    _report_unknown_sessions(conn)


@section.on_session_call()
def _check_call_session_id(conn: Connection, session: Session, call: Call) -> None:
    if call.sender == AGENT and call.method in conn.protocol.methods:
        if not session.is_known and has_pending_creation(conn):
            expected = "the session/new response first"
            conn.report_violation(
                SESSION_KNOWN_ID, AGENT, expected, call.method, clause="early-request"
            )
        _check_update_session_id(conn, session, call.params)


@section.on_response()
def _resolve_unknown_sessions(conn: Connection, call: Call, response: Response) -> None:
    unknown_sessions = conn.check_state.get_instance(_UnknownSessions)
    for session, (_, causes) in list(unknown_sessions.items()):
        if call in causes:
            causes.remove(call)
            # A failed or malformed setup may have used an id that its response omits.
            if call.session is session or (
                may_create_session(conn, call) and (conn.checks_suppressed or not response.ok)
            ):
                del unknown_sessions[session]
    _report_unknown_sessions(conn)


def _report_unknown_sessions(conn: Connection) -> None:
    unknown_sessions = conn.check_state.get_instance(_UnknownSessions)
    for session, (index, causes) in list(unknown_sessions.items()):
        if not causes:
            del unknown_sessions[session]
            if not session.is_known:
                expected = "the id of a session of this connection"
                conn.report_violation(
                    SESSION_KNOWN_ID,
                    AGENT,
                    expected,
                    format_value(session.id),
                    offending_index=index,
                )


@section.on_response(*SETUP_METHODS)
def _record_successful_setup(conn: Connection, call: Call, response: Response) -> None:
    """Records the evidence of a successful setup. An error may have an external cause."""
    if not response.ok:
        return
    if call.method == "session/new":
        conn.mark_exercised(SESSION_NEW, AGENT)
    if call.params.get("additionalDirectories"):
        conn.mark_exercised(ROOTS_ACCEPTED, AGENT)
    if get_nested(call.params, "systemPrompt", "mode") == "append" and not call.expects_error_under(
        SYSPROMPT_REJECTS
    ):
        conn.mark_exercised(SYSPROMPT_APPEND, AGENT)


@section.on_response("initialize")
def _check_mcp_http_capability(conn: Connection, call: Call, response: Response) -> None:
    if get_integer(response.result, "protocolVersion") == V1.number:
        conn.mark_exercised(MCP_HTTP, AGENT)
        if not conn.protocol.supports_feature(
            conn.protocol.get_capabilities(AGENT, response.result), "mcp.http"
        ):
            conn.report_violation(
                MCP_HTTP, AGENT, conn.protocol.capability_paths["mcp.http"], "no such capability"
            )


@section.on_call(*SETUP_METHODS)
def _check_system_prompt(conn: Connection, call: Call) -> None:
    if not (prompt := get_object(call.params, "systemPrompt")):
        return
    kinds = collect_strings(get_array(prompt, "content"), "type")
    conn.mark_exercised(SYSPROMPT_TEXT_ONLY, CLIENT)
    if set(kinds) != {"text"}:
        conn.report_violation(
            SYSPROMPT_TEXT_ONLY, CLIENT, "one or more text blocks", format_value(kinds)
        )
    path, mode = conn.protocol.capability_paths["session.systemPrompt"], get_text(prompt, "mode")
    if not conn.has_capability(AGENT, path):
        return
    if set(kinds) - {"text"}:  # A later capability may allow other blocks, but none does yet.
        _expect_rejection(conn, call, "a system prompt that is not text", is_certain=True)
    elif mode != "append" and not conn.has_capability(AGENT, f"{path}.mode.{mode}"):
        is_certain = is_standard_value(mode)
        _expect_rejection(conn, call, "an unsupported system prompt mode", is_certain=is_certain)


def _expect_rejection(conn: Connection, call: Call, cause: str, *, is_certain: bool) -> None:
    """v1 accepts any error code, and v2 only -32602."""
    if conn.protocol is V2:
        call.expect_error(
            SYSPROMPT_REJECTS,
            INVALID_PARAMS,
            cause,
            is_certain=is_certain,
            clause="code",
            on_success=(SYSPROMPT_REJECTS, ""),
        )
    code = None if conn.protocol is V1 else INVALID_PARAMS
    call.expect_error(SYSPROMPT_REJECTS, code, cause, is_certain=is_certain)


@section.on_session_response("session/new")
def _record_system_prompt(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    if prompt := call.params.get("systemPrompt"):
        session.check_state.get_instance(_SystemPrompt).original = call.index, prompt


@section.on_session_call(*RESTORE_METHODS)
def _check_system_prompt_resent(conn: Connection, session: Session, call: Call) -> None:
    original, prompt = (
        session.check_state.get_instance(_SystemPrompt).original,
        call.params.get("systemPrompt"),
    )
    if original and original[1] != prompt:
        expected, got = "the session's system prompt again", "another" if prompt else "none"
        conn.report_violation(
            SYSPROMPT_TEXT_ONLY, CLIENT, expected, got, original[0], clause="resend"
        )
