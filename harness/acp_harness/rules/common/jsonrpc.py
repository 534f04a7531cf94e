"""JSON-RPC 2.0: the envelope of every message, and the ids and direction of calls."""

from typing import Any, Final

from acp_harness.protocol import V1
from acp_harness.rules.clauses import Inferred, Schema, Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_integer, get_string
from acp_harness.wire.jsonrpc import INVALID_REQUEST, VERSION
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side

section = Section("JSON-RPC calls")

RPC_ENVELOPE = section.add_rule(
    "rpc.envelope",
    'A message has `jsonrpc: "2.0"`. Its `method` is a string, its `params` an object or '
    "array, and its `id` a string, number or null.",
    ("both", "passive"),
    Spec('A String specifying the version of the JSON-RPC protocol. MUST be exactly "2.0".'),
    Schema("A String containing the name of the method to be invoked.", name="method"),
    Spec(
        "If present, parameters for the rpc call MUST be provided as a Structured value.",
        name="params",
        page="jsonrpc#parameter_structures",
    ),
    Spec(
        "An identifier established by the Client that MUST contain a String, Number, or NULL "
        "value if included.",
        name="id",
    ),
    page="jsonrpc#request_object",
)
RPC_ID_PLAIN = section.add_rule(
    "rpc.id-plain",
    "Request ids are strings or whole numbers.",
    ("both", "passive"),
    Spec("The value SHOULD normally not be Null … and Numbers SHOULD NOT contain fractional parts"),
    Spec(
        "For each request, the sender MUST set `id` to a string or an integer from "
        "`-9007199254740991` to `9007199254740991` inclusive.",
        page="overview#request-ids",
        summary="Request ids are strings, or integers of at most 53 bits.",
        versions=(2,),
    ),
    page="jsonrpc#request_object",
)
RPC_INVALID_ID = section.add_rule(
    "rpc.invalid-id",
    "A request with an invalid id, such as null, fails with -32600.",
    ("both", "probe"),
    Spec(
        "If a message has a `method` and an invalid `id`, including `null`, the receiver MUST "
        "return `-32600` (Invalid request) with `id: null`.",
        versions=(2,),
    ),
    Inferred(
        name="number",
        summary="A fraction, or an integer that a sender must not use, is an invalid id too.",
        versions=(2,),
    ),
    page="overview#request-ids",
)
RPC_ID_UNIQUE = section.add_rule(
    "rpc.id-unique",
    "A side's open requests all have different ids.",
    ("both", "passive"),
    Inferred("This member is used to correlate the context between the two objects."),
    Spec(
        "A sender MUST NOT reuse an ID while waiting for the response.",
        page="overview#request-ids",
        versions=(2,),
    ),
    page="jsonrpc#request_object",
)
RPC_METHOD_KIND = section.add_rule(
    "rpc.method-kind",
    "Each method is sent by the side that owns it, with an id for a request and none for a "
    "notification.",
    ("both", "passive"),
    Inferred("Notifications are one-way messages that don't expect a response."),
    page="overview#communication-model",
)


_ENVELOPE: Final = {side: (RPC_ENVELOPE.id, side) for side in (AGENT, CLIENT)}


def check_envelope(conn: Connection, sender: Side, message: Message) -> None:
    """Reports an invalid envelope, and suppresses further checks of `message`."""
    conn.exercised.add(_ENVELOPE[sender])
    if message.get("jsonrpc") != VERSION:
        clause = ""
        fault = (
            'jsonrpc "2.0"',
            format_value(message["jsonrpc"]) if "jsonrpc" in message else "none",
        )
    elif not isinstance(message.get("method", ""), str):
        clause = "method"
        fault = "a string as method", format_value(message["method"])
    elif not isinstance(message.get("params"), dict | list | None):  # ACP's schema allows null.
        clause = "params"
        fault = "an object or array as params", format_value(message["params"])
    elif type(message.get("id")) in (bool, dict, list):
        clause = "id"
        fault = "a string, number or null as id", format_value(message["id"])
    elif "method" not in message and not message.keys() & {"id", "result", "error"}:
        clause = "method"
        fault = "a request, notification or response", format_value(message)
    else:
        return
    conn.report_violation(RPC_ENVELOPE, sender, *fault, clause=clause)
    conn.unreadable_counts[sender] += 1
    conn.checks_suppressed = True


def _is_valid_id(conn: Connection, id: Any) -> bool:
    number = get_integer(id)
    return isinstance(id, str) if number is None else conn.protocol is V1 or abs(number) < 2**53


def register_call(conn: Connection, call: Call) -> None:
    """Adds a request to the pending requests, and checks its id."""
    if not call.is_request:
        conn.last_notification_index[call.sender] = call.index
        return
    conn.mark_exercised(RPC_ID_PLAIN, call.sender)
    if not _is_valid_id(conn, call.id):
        conn.report_violation(
            RPC_ID_PLAIN, call.sender, "a string or whole number as id", format_value(call.id)
        )
        conn.unreadable_counts[call.sender] += 1
        call.ambiguous_id = conn.protocol is V1
        clause = "number" if type(call.id) in (int, float) else ""
        call.expect_error(RPC_INVALID_ID, INVALID_REQUEST, "an invalid id", clause=clause)
    if (
        conn.pending_requests[call.sender] or conn.last_read_index[call.receiver] >= 0
    ):  # Not the first request.
        conn.mark_exercised(RPC_ID_UNIQUE, call.sender)
    duplicates = conn.pending_requests[call.sender].get_all(call.id)
    # An invalid request may have been dropped, and an ambiguous one may be answered.
    if duplicates and not duplicates[-1].is_invalid and not duplicates[-1].ambiguous_id:
        got = f"{format_value(call.id)} again"
        conn.report_violation(
            RPC_ID_UNIQUE, call.sender, "an id that is not in use", got, duplicates[-1].index
        )
    if duplicates:
        duplicates[-1].ambiguous_id = call.ambiguous_id = True
    conn.pending_requests[call.sender].add(call.id, call)


def check_method_kind(conn: Connection, call: Call) -> bool:
    """Checks the sender and kind (request or notification) of `call`. False if either is wrong."""
    method = conn.protocol.methods.get(call.method)
    if method is None:
        return True
    conn.mark_exercised(RPC_METHOD_KIND, call.sender)
    if method.sender not in (None, call.sender):
        expected, got = f"{call.method} from the {method.sender}", f"it from the {call.sender}"
    elif call.is_request != (method.result is not None):
        kinds = ("a notification", "a request")
        expected, got = f"{call.method} as {kinds[not call.is_request]}", kinds[call.is_request]
    else:
        return True
    conn.report_violation(RPC_METHOD_KIND, call.sender, expected, got)
    call.ambiguous_id = True
    if (id := get_string(call.params, "sessionId")) is not None:
        conn.get_session(id).state_unknown = True  # The receiver may or may not act on it.
    return False
