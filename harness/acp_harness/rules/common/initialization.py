"""Initialization: version negotiation and implementation information."""

from typing import Final

from acp_harness.protocol import V1, V2, VERSIONS
from acp_harness.rules.assertions import describe_response
from acp_harness.rules.clauses import Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import INITIALIZE_METHODS, Call, Connection, Response
from acp_harness.wire.json_access import get_integer, get_string, get_text
from acp_harness.wire.jsonrpc import UNSUPPORTED_VERSION
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side

section = Section("Initialization")

INIT_FIRST = section.add_rule(
    "init.first",
    "The client finishes `initialize`, offering its newest version and its capabilities, before "
    "it calls any session method.",
    ("client", "passive"),
    Spec(
        "Before a Session can be created, Clients MUST initialize the connection by calling the "
        "`initialize` method"
    ),
    Spec(
        "Clients MUST NOT send requests other than `initialize`.",
        page="initialization#before-initialization-completes",
        summary="The client finishes `initialize` before it sends any other request.",
        versions=(2,),
    ),
    page="initialization",
)
INIT_AGENT_SILENT = section.add_rule(
    "init.agent-silent",
    "The agent sends no request or notification before its `initialize` result.",
    ("agent", "passive"),
    Spec("Agents MUST NOT send requests or notifications.", versions=(2,)),
    page="initialization#before-initialization-completes",
)
INIT_RESPONSE = section.add_rule(
    "init.response",
    "The answer to `initialize` holds an integer version and the agent's capabilities.",
    ("agent", "passive"),
    Spec(
        "The Agent MUST respond with the chosen protocol version and the capabilities it supports."
    ),
    Spec(
        "The Agent MUST respond with the chosen protocol version, the capabilities it supports, "
        "and its implementation information:",
        page="initialization",
        versions=(2,),
    ),
    page="initialization",
)
INIT_VERSION_ECHO = section.add_rule(
    "init.version-echo",
    "Offered a version that it supports, the agent answers with the same one.",
    ("agent", "probe"),
    Spec("If the Agent supports the requested version, it MUST respond with the same version."),
    Spec(
        "The Agent MUST select the highest protocol version it supports that is less than or "
        "equal to the requested version. If it supports the requested version, this selects that "
        "version.",
        page="initialization#version-negotiation",
        versions=(2,),
    ),
    page="initialization#version-negotiation",
)
INIT_VERSION_FALLBACK = section.add_rule(
    "init.version-fallback",
    "Offered a version that it does not support, the agent answers with its newest, and neither "
    "fails nor repeats the offer.",
    ("agent", "probe"),
    Spec("Otherwise, the Agent MUST respond with the latest version it supports."),
    Spec(
        "The Agent MUST select the highest protocol version it supports that is less than or "
        "equal to the requested version. … A successful `initialize` response MUST NOT select a "
        "version higher than the requested version and MUST use the selected version's "
        "initialization response shape.",
        page="initialization#version-negotiation",
        summary="Offered a version that it does not support, the agent selects the highest one "
        "below it.",
        versions=(2,),
    ),
    page="initialization#version-negotiation",
)
INIT_VERSION_KEPT = section.add_rule(
    "init.version-kept",
    "After the handshake, both sides speak the version that they agreed on.",
    ("both", "passive"),
    Spec(
        "Clients and Agents MUST agree on a protocol version and act according to its "
        "specification."
    ),
    page="initialization#protocol-version",
)
INIT_VERSION_REFUSED = section.add_rule(
    "init.version-refused",
    "A client that cannot speak the agent's version closes the connection and informs its user.",
    ("client", "probe"),
    Spec(
        "If the Client does not support the version specified by the Agent in the `initialize` "
        "response, the Client SHOULD close the connection and inform the user about it."
    ),
    Spec(
        "Otherwise it SHOULD close the connection and inform the user.",
        page="initialization#version-negotiation",
        versions=(2,),
    ),
    page="initialization#version-negotiation",
)
INIT_INFO = section.add_rule(
    "init.info",
    "Each side gives its name and version, in `clientInfo` or `agentInfo`.",
    ("both", "passive"),
    Spec(
        "Both Clients and Agents SHOULD provide information about their implementation in the "
        "`clientInfo` and `agentInfo` fields respectively."
    ),
    Spec(
        "Both Clients and Agents MUST provide information about their implementation in the "
        "`info` field.",
        page="initialization#implementation-information",
        summary="Each side gives its name and version in `info`.",
        versions=(2,),
    ),
    page="initialization#implementation-information",
)
INIT_ANY_CAPABILITIES = section.add_rule(
    "init.any-capabilities",
    "A side works whichever capabilities the other has, even with none.",
    ("both", "probe"),
    Spec(
        "Clients and Agents SHOULD support all possible combinations of their peer's capabilities."
    ),
    page="initialization#capabilities",
)


section.map_schema_errors(
    INIT_RESPONSE, "protocolVersion|(agentC|c)apabilities|", "InitializeResponse"
)
section.map_schema_errors(INIT_INFO, "info", "InitializeRequest", "InitializeResponse")

UNSUPPORTED_FROM: Final = 10
"""No agent supports this version or higher, so offering one tests the fallback."""


_FOREIGN_UPDATE_KINDS: Final = {
    V1.number: V2.update_kinds - V1.update_kinds,
    V2.number: V1.update_kinds - V2.update_kinds,
}


def _get_offered_version(conn: Connection) -> int | None:
    return (
        get_integer(conn.initialize_request.params, "protocolVersion")
        if conn.initialize_request
        else None
    )


def _is_version_above_offer(conn: Connection) -> bool:
    offered = _get_offered_version(conn)
    return conn.initialize_result is not None and offered is not None and conn.version > offered


def _is_from_other_version(conn: Connection, call: Call) -> bool:
    if call.method in conn.protocol.methods:
        kind = get_text(call.params, "update", "sessionUpdate")
        return kind in _FOREIGN_UPDATE_KINDS[conn.protocol.number]
    return any(call.method in version.methods for version in VERSIONS.values())


def check_call_version(conn: Connection, call: Call) -> None:
    """Reports a `call` of a version other than the negotiated one, and suppresses its checks."""
    if conn.initialize_result is None or call.method in INITIALIZE_METHODS:
        return
    if call.sender == CLIENT and _is_version_above_offer(conn):
        expected = f"no more calls after version {conn.version}"
        conn.report_violation(
            INIT_VERSION_REFUSED, CLIENT, expected, "a call", *conn.handshake_indexes
        )
    elif conn.is_version_checked:
        conn.mark_exercised(INIT_VERSION_KEPT, call.sender)
        if _is_from_other_version(conn, call):
            name = get_string(call.params, "update", "sessionUpdate") or call.method
            _report_wrong_version(conn, call.sender, f"{name}, which is from another version")


def check_response_version(conn: Connection, call: Call, response: Response) -> None:
    """Checks version negotiation, and that a prompt result has the negotiated version's shape."""
    if call is conn.initialize_request and not call.is_invalid:
        _check_negotiation(conn, call, response)
    if call.method != "session/prompt" or conn.initialize_result is None:
        return
    is_v1, is_v2 = "stopReason" in response.result, "messageId" in response.result
    if conn.version != V1.number and is_v1 and _get_offered_version(conn) == V1.number:
        got = f"version {conn.version}, and then a turn in version 1"
        conn.report_violation(INIT_VERSION_ECHO, AGENT, "version 1", got, *conn.handshake_indexes)
        conn.checks_suppressed = True
    elif conn.is_version_checked:
        conn.mark_exercised(INIT_VERSION_KEPT, AGENT)
        if is_v1 != is_v2 and is_v1 != (conn.protocol is V1):
            _report_wrong_version(conn, AGENT, f"a prompt result of v{1 if is_v1 else 2}")


def check_agent_silent(conn: Connection, call: Call) -> None:
    """Reports a `call` of the agent while the first `initialize` is pending."""
    if conn.initialize_request and conn.initialize_result is None:
        expected = "the initialize result first"
        conn.report_violation(
            INIT_AGENT_SILENT, AGENT, expected, call.method, conn.handshake_indexes[0]
        )


def check_disconnect(conn: Connection, sender: Side) -> None:
    """Records that the client disconnected after a version above the one that it offered."""
    if sender == CLIENT and _is_version_above_offer(conn):
        conn.mark_exercised(INIT_VERSION_REFUSED, CLIENT)


def _report_wrong_version(conn: Connection, side: Side, got: str) -> None:
    conn.report_violation(
        INIT_VERSION_KEPT, side, f"version {conn.version}", got, *conn.handshake_indexes
    )
    conn.checks_suppressed = True


def is_version_echoed(result: Message) -> bool:
    """Returns whether the `initialize` `result` selects version 2 but has the shape of v1."""
    return (
        get_integer(result, "protocolVersion") == V2.number
        and V1.capabilities_keys[AGENT] in result
        and result.keys().isdisjoint((V2.capabilities_keys[AGENT], V2.info_keys[AGENT]))
    )


def _check_negotiation(conn: Connection, call: Call, response: Response) -> None:
    offered = _get_offered_version(conn) or 0
    answered = get_integer(response.result, "protocolVersion")
    got = f"version {answered}" if response.ok else describe_response(response)
    if answered is not None:
        conn.mark_exercised(INIT_RESPONSE, AGENT)
        conn.mark_exercised(INIT_AGENT_SILENT, AGENT)
    if offered == answered and is_version_echoed(response.result):
        expected = "version 1 from an agent that speaks only v1"
        got = "version 2 in a result with the shape of v1"
        conn.report_violation(INIT_VERSION_FALLBACK, AGENT, expected, got, call.index)
        conn.checks_suppressed = True
    elif offered == answered and offered < UNSUPPORTED_FROM:
        conn.mark_exercised(INIT_VERSION_ECHO, AGENT)
    elif offered in VERSIONS and response.failed and response.code != UNSUPPORTED_VERSION:
        conn.report_violation(INIT_RESPONSE, AGENT, "a version and capabilities", got, call.index)
    elif offered == V2.number and answered is not None and answered > offered:
        conn.report_violation(INIT_VERSION_FALLBACK, AGENT, "version 2 or lower", got, call.index)
    elif offered < V2.number == answered and "info" in response.result:
        expected = f"version {offered} or error {UNSUPPORTED_VERSION}"
        conn.report_violation(INIT_VERSION_FALLBACK, AGENT, expected, got, call.index)
    # An agent that treats any higher version as v2 may reject a request without `info`.
    elif offered >= UNSUPPORTED_FROM and (
        response.ok or (response.failed and "info" in call.params)
    ):
        conn.mark_exercised(INIT_VERSION_FALLBACK, AGENT)
        if answered == offered or not response.ok:
            conn.report_violation(
                INIT_VERSION_FALLBACK, AGENT, "its newest version", got, call.index
            )


@section.on_call()
def _check_initialized(conn: Connection, call: Call) -> None:
    if call.sender == AGENT:
        check_agent_silent(conn, call)
        return
    is_session_method = call.method.startswith("session/") and call.method in conn.protocol.methods
    is_request = call.is_request and call.method not in INITIALIZE_METHODS
    if is_session_method if conn.protocol is V1 else is_request:
        conn.mark_exercised(INIT_FIRST, CLIENT)
        if conn.initialize_result is None:
            expected = "a finished initialize first"
            conn.report_violation(
                INIT_FIRST, CLIENT, expected, call.method, *conn.handshake_indexes
            )


def _check_implementation_info(conn: Connection, side: Side, payload: Message) -> None:
    if get_integer(payload, "protocolVersion") == conn.protocol.number:
        conn.mark_exercised(INIT_INFO, side)
        if payload.get(key := conn.protocol.info_keys[side]) is None:
            conn.report_violation(INIT_INFO, side, f"{key} with a name and a version", "none")


@section.on_call("initialize")
def _check_client_info(conn: Connection, call: Call) -> None:
    _check_implementation_info(conn, CLIENT, call.params)


@section.on_response("initialize")
def _check_agent_info(conn: Connection, call: Call, response: Response) -> None:
    _check_implementation_info(conn, AGENT, response.result)
