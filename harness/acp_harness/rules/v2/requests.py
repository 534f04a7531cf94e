"""Requests that a v2 client must not send, and the errors with which an agent rejects them."""

from acp_harness.protocol import V2
from acp_harness.rules.assertions import describe_response, is_standard_value
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.common.errors import ERROR_UNKNOWN_METHOD
from acp_harness.rules.common.initialization import INIT_VERSION_ECHO
from acp_harness.rules.section import Section
from acp_harness.rules.state import SETUP_METHODS, Call, Connection, Response
from acp_harness.rules.state_transitions import is_late_initialize
from acp_harness.rules.values import find_duplicate, format_value
from acp_harness.wire.json_access import collect_strings, get_array, get_integer, get_nested
from acp_harness.wire.jsonrpc import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
)
from acp_harness.wire.transcript import AGENT, CLIENT

section = Section("Invalid requests", versions=(2,))


INIT_REPEAT = section.add_rule(
    "init.repeat",
    "The client repeats `initialize` only before its first other request. A later one fails "
    "with -32600.",
    ("both", "probe"),
    Spec("`initialize` MUST NOT be repeated after any other request."),
    Spec(
        "They MUST also reject an `initialize` repeated after another request with `-32600`.",
        page="error#requests-before-initialization",
        name="rejected",
    ),
    Functional(
        "The Agent handles each one like the first and treats the latest successful "
        "`initialize` as authoritative.",
        name="early",
    ),
    page="initialization#repeating-initialization",
)
INIT_BAD_VERSION = section.add_rule(
    "init.bad-version",
    "A version below every supported one fails with -32022, which lists those. A malformed "
    "version fails with -32602.",
    ("agent", "probe"),
    Spec(
        "If no supported version is less than or equal to the requested version, the Agent MUST "
        "reject `initialize` with error code `-32022` (`Unsupported protocol version`)."
    ),
    Spec(
        "The error's `data` MUST be an object containing the required, non-null fields "
        "`requested` (the requested protocol version) and `supported` (an array of the protocol "
        "versions the Agent supports).",
        name="data",
    ),
    Spec(
        "Missing, non-integer, or out-of-range values are malformed parameters and MUST receive "
        "`-32602` (`Invalid params`).",
        name="malformed",
    ),
    Spec(
        "The Agent MUST read `protocolVersion` before validating any other parameter.",
        name="version-first",
    ),
    page="initialization#version-negotiation",
)
MCP_UNIQUE_NAMES = section.add_rule(
    "mcp.unique-names",
    "The MCP servers of a session have different names.",
    ("client", "passive"),
    Spec("The Client MUST give each server in `mcpServers` a unique `name`."),
    page="session-setup#mcp-servers",
)
MCP_REJECTS = section.add_rule(
    "mcp.rejects",
    "An MCP transport that the agent did not advertise, or a repeated server name, fails with "
    "-32602.",
    ("agent", "probe"),
    Spec(
        "Agents MUST reject a request with a transport they don't support with `-32602`, "
        "including a transport they did not advertise and `sse`, which this protocol version "
        "does not define."
    ),
    Spec(
        "The Agent MUST reject duplicate names with `-32602` (Invalid params).",
        name="duplicate-name",
    ),
    page="session-setup#mcp-servers",
)
PROMPT_NOT_EMPTY = section.add_rule(
    "prompt.not-empty",
    "A prompt has at least one content block.",
    ("client", "passive"),
    Spec("Clients MUST NOT send an empty `prompt` array."),
    page="prompt-lifecycle#1-user-message",
)
PROMPT_REJECTS_CONTENT = section.add_rule(
    "prompt.rejects-content",
    "A prompt with a block type that the agent did not advertise fails with -32602.",
    ("agent", "probe"),
    Spec(
        "Agents MUST reject a prompt containing a content type that is neither baseline "
        "(`text`, `resource_link`) nor advertised, or that they don't understand with `-32602`, "
        "without inserting it."
    ),
    page="prompt-lifecycle#1-user-message",
)
AUTH_UNKNOWN_METHOD = section.add_rule(
    "auth.unknown-method",
    "`auth/login` with a method that the agent did not advertise fails with -32602.",
    ("agent", "probe"),
    Inferred(
        "If `methodId` is not an advertised method whose type uses `auth/login`, the Agent "
        "responds with `-32602` (Invalid params)."
    ),
    required_capability="authMethods",
    page="authentication#agent-handled-authentication",
)
ELICIT_SCOPE = section.add_rule(
    "elicit.scope",
    "An elicitation names either a session or a pending request, and is withdrawn before the "
    "agent answers that request.",
    ("agent", "tool"),
    Spec("Exactly one of `sessionId` or `requestId` MUST be present."),
    Spec(
        "Outside a session, the Agent MUST copy the request ID of a pending Client-to-Agent "
        "request on this connection, including its type.",
        name="request-id",
    ),
    Spec(
        "The Agent MUST cancel any pending request-scoped elicitations before it responds to "
        "their request.",
        name="withdrawn",
    ),
    required_capability="capabilities.elicitation",
    page="elicitation#creating-an-elicitation",
)

section.map_schema_errors(PROMPT_NOT_EMPTY, "prompt", "PromptRequest")
section.map_schema_errors(ELICIT_SCOPE, "(session|request|toolCall)Id", "CreateElicitationRequest")


@section.on_call("initialize")
def _check_initialize_request(conn: Connection, call: Call) -> None:
    version = get_integer(call.params, "protocolVersion")
    if is_late_initialize(conn, call):
        expected = "no initialize after another request"
        conn.report_violation(INIT_REPEAT, CLIENT, expected, call.method, conn.first_request_index)
        call.expect_error(INIT_REPEAT, INVALID_REQUEST, "a late initialize", clause="rejected")
    elif version is None or not 0 <= version < 2**16:
        call.expected_errors = ()
        call.expect_error(
            INIT_BAD_VERSION, INVALID_PARAMS, "a malformed version", clause="malformed"
        )
    elif version == 0:
        call.expect_error(INIT_BAD_VERSION, UNSUPPORTED_VERSION, "version 0", is_certain=False)


@section.on_response("initialize")
def _check_initialize_response(conn: Connection, call: Call, response: Response) -> None:
    offered, got = get_integer(call.params, "protocolVersion"), describe_response(response)
    if is_late_initialize(conn, call):
        if response.code == INVALID_REQUEST:
            conn.exercised.add((INIT_REPEAT.id, AGENT))  # Although the request is invalid.
    elif response.code == UNSUPPORTED_VERSION:
        data = response.error.get("data")
        if offered in get_array(data, "supported"):
            conn.report_violation(
                INIT_VERSION_ECHO,
                AGENT,
                f"version {offered}, which it lists as supported",
                got,
                call.index,
            )
        elif get_integer(data, "requested") != offered or get_nested(data, "supported") is None:
            expected = f"data with requested {offered} and the supported versions"
            conn.report_violation(
                INIT_BAD_VERSION, AGENT, expected, format_value(data), call.index, clause="data"
            )
    elif offered == 0 and not response.ok:
        conn.report_violation(
            INIT_BAD_VERSION, AGENT, f"error {UNSUPPORTED_VERSION}", got, call.index
        )
    elif offered == V2.number and conn.initialize_result is not None and response.failed:
        expected = "a result for an initialize that precedes every other request"
        conn.report_violation(INIT_REPEAT, AGENT, expected, got, call.index, clause="early")


@section.on_call(*SETUP_METHODS)
def _check_mcp_servers(conn: Connection, call: Call) -> None:
    servers = get_array(call.params, "mcpServers")
    conn.mark_exercised(INIT_REPEAT, CLIENT)
    if len(servers) > 1:
        conn.mark_exercised(MCP_UNIQUE_NAMES, CLIENT)
    for kind in collect_strings(servers, "type"):
        if conn.is_supported(AGENT, f"mcp.{kind}") is False:
            call.expect_error(
                MCP_REJECTS,
                INVALID_PARAMS,
                "an unsupported transport",
                is_certain=is_standard_value(kind),
            )
    if (name := find_duplicate(collect_strings(servers, "name"))) is not None:
        conn.report_violation(
            MCP_UNIQUE_NAMES, CLIENT, "distinct server names", f"{format_value(name)} twice"
        )
        call.expect_error(
            MCP_REJECTS, INVALID_PARAMS, "a repeated server name", clause="duplicate-name"
        )


@section.on_call("session/prompt")
def _expect_unsupported_content_error(conn: Connection, call: Call) -> None:
    conn.mark_exercised(PROMPT_NOT_EMPTY, CLIENT)
    for kind in collect_strings(get_array(call.params, "prompt"), "type"):
        if (
            kind != "skill" and conn.is_supported(AGENT, f"prompt.{kind}") is False
        ):  # `skill` is a draft.
            call.expect_error(
                PROMPT_REJECTS_CONTENT,
                INVALID_PARAMS,
                "an unsupported block type",
                is_certain=is_standard_value(kind),
            )


@section.on_call("auth/login", "auth/logout")
def _expect_login_errors(conn: Connection, call: Call) -> None:
    ids = collect_strings(get_array(conn.initialize_result, "authMethods"), "methodId")
    if not ids:
        call.expect_error(
            ERROR_UNKNOWN_METHOD, METHOD_NOT_FOUND, "no auth method", is_certain=False
        )
    elif call.method == "auth/login" and call.params.get("methodId") not in ids:
        call.expect_error(AUTH_UNKNOWN_METHOD, INVALID_PARAMS, "an unknown auth method")


@section.on_call("elicitation/create")
def _check_elicitation_scope(conn: Connection, call: Call) -> None:
    conn.mark_exercised(ELICIT_SCOPE, AGENT)
    if "requestId" not in call.params:
        return
    id = call.params["requestId"]
    if requests := conn.pending_requests[CLIENT].get_all(id):
        requests[-1].check_state.get_instance(_ScopedElicitations).append(call)
    else:
        conn.report_violation(
            ELICIT_SCOPE,
            AGENT,
            "the id of a pending request",
            format_value(id),
            clause="request-id",
        )


class _ScopedElicitations(list[Call]):
    """The elicitations that name a request of the client."""


@section.on_response()
def _check_scoped_elicitations_withdrawn(conn: Connection, call: Call, response: Response) -> None:
    for request in call.check_state.get_instance(_ScopedElicitations):
        if conn.is_awaited(request):
            expected = "$/cancel_request for the elicitation first"
            conn.report_violation(
                ELICIT_SCOPE,
                AGENT,
                expected,
                "the response",
                call.index,
                request.index,
                clause="withdrawn",
            )
