"""JSON-RPC 2.0: one well-formed response for each request, and none for anything else."""

from typing import Any, Final

from acp_harness.rules.assertions import describe_response
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.model import Rule
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response
from acp_harness.rules.validation import matches_type
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_string
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, make_id_key
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side, get_other_side

section = Section("JSON-RPC responses")

RPC_ONE_RESPONSE = section.add_rule(
    "rpc.one-response",
    "Every request gets exactly one response.",
    ("both", "passive"),
    Spec(
        "When a rpc call is made, the Server MUST reply with a Response, except for in the case "
        "of Notifications."
    ),
    Functional(
        "When a rpc call is made, the Server MUST reply with a Response, except for in the case "
        "of Notifications.",
        name="timeout",
        summary="A valid request is answered before the timeout.",
    ),
    Inferred(
        name="concurrent-timeout",
        summary="A valid request is answered while other requests are in progress.",
    ),
    Functional(
        "When a rpc call is made, the Server MUST reply with a Response, except for in the case "
        "of Notifications.",
        name="exit",
        summary="Valid traffic does not terminate the receiver.",
    ),
    Inferred(
        name="invalid-request",
        summary="Traffic that no conforming peer sends neither hangs nor terminates the receiver.",
    ),
    Inferred(name="pending", summary="A recording does not end with a valid request unanswered."),
    page="jsonrpc#response_object",
)
RPC_ID_ECHO = section.add_rule(
    "rpc.id-echo",
    "A response repeats the id of an open request in value and JSON type. Null stands only for "
    "an id that could not be read.",
    ("both", "passive"),
    Spec("It MUST be the same as the value of the id member in the Request Object."),
    Inferred(name="large-id", summary="An integer id beyond 2^53 is repeated exactly."),
    page="jsonrpc#response_object",
)
RPC_RESULT_XOR_ERROR = section.add_rule(
    "rpc.result-xor-error",
    "A response holds exactly one of `result` and `error`.",
    ("both", "passive"),
    Spec(
        "Either the result member or error member MUST be included, but both members MUST NOT be "
        "included."
    ),
    page="jsonrpc#response_object",
)
RPC_ERROR_SHAPE = section.add_rule(
    "rpc.error-shape",
    "An error object holds an integer `code` and a string `message`.",
    ("both", "passive"),
    Spec(
        "A Number that indicates the error type that occurred. This MUST be an integer. … A "
        "String providing a short description of the error."
    ),
    page="jsonrpc#error_object",
)
RPC_ERROR_MESSAGE = section.add_rule(
    "rpc.error-message",
    "An error's `message` is a single brief sentence, with details left to `data`.",
    ("both", "passive"),
    Spec("The message SHOULD be limited to a concise single sentence."),
    page="jsonrpc#error_object",
)
RPC_NOTIFICATION_SILENT = section.add_rule(
    "rpc.notification-silent",
    "No notification is answered, not even an unknown or malformed one.",
    ("both", "probe"),
    Spec(
        "The Server MUST NOT reply to a Notification, including those that are within a batch "
        "request."
    ),
    page="jsonrpc#notification",
)
RPC_BAD_INPUT = section.add_rule(
    "rpc.bad-input",
    "A line that is no JSON is answered with -32700, and JSON that is no request with -32600, "
    "both under a null id. Some official SDKs stay silent.",
    ("both", "probe"),
    Inferred("Invalid JSON was received by the server.", level="INFO"),
    page="jsonrpc#error_object",
)
RPC_SURVIVES_ERRORS = section.add_rule(
    "rpc.survives-errors",
    "A failed request leaves the connection usable.",
    ("both", "probe"),
    Inferred(),
    page="overview#error-handling",
)


MAX_ERROR_MESSAGE: Final = 300

_STOP_STATUSES: Final = frozenset(
    status for number in (1, 2, 9, 15) for status in (-number, 128 + number)
) | {0}
"""Exit statuses of a process that was stopped by SIGHUP, SIGINT, SIGKILL or SIGTERM."""
_BAD_INPUT_CODES: Final = (PARSE_ERROR, INVALID_REQUEST)


class _Responses:
    def __init__(self) -> None:
        self.sent: BoundedDict[tuple[Side, tuple[str, Any]], tuple[int, ...]] = BoundedDict()
        """The request and response indexes, by responder and id.

        Empty if the response was malformed or quoted in a log line, since a valid one may follow.
        """
        self.awaited: dict[tuple[Rule, Side], int] = {}


def mark_exercised_on_next_response(conn: Connection, rule: Rule, side: Side) -> None:
    """Marks `rule` as exercised when `side` responds to a request sent after the current entry."""
    conn.check_state.get_instance(_Responses).awaited.setdefault((rule, side), conn.index)


def get_valid_pending_requests(conn: Connection, sender: Side) -> list[Call]:
    """Returns the unanswered requests of `sender` that the receiver is obliged to answer."""
    return [
        call
        for call in conn.get_pending_calls(sender)
        if not (call.is_invalid or call.ambiguous_id)
    ]


def match_response(
    conn: Connection, sender: Side, message: Message, response: Response
) -> Call | None:
    """Checks `message` as a JSON-RPC response, and returns its request if one can be found."""
    if "id" in message and (
        call := conn.pending_requests[get_other_side(sender)].pop(message["id"])
    ):
        conn.mark_exercised(RPC_ID_ECHO, sender)
        conn.mark_exercised(RPC_ONE_RESPONSE, sender)
        _check_response_shape(conn, sender, message, response, call)
        _record_response(conn, call, response)
        return call
    if _check_bad_input_response(conn, sender, message, response):
        _check_response_shape(conn, sender, message, response, None)
        return None
    conn.unreadable_counts[sender] += 1
    call = _check_unmatched_response(conn, sender, message, response)
    conn.checks_suppressed = True
    return call


def _record_response(conn: Connection, call: Call, response: Response) -> None:
    side, state = call.receiver, conn.check_state.get_instance(_Responses)
    state.sent[side, make_id_key(call.id)] = (
        () if conn.checks_suppressed else (call.index, conn.index)
    )
    conn.last_read_index[side] = max(conn.last_read_index[side], call.index)
    if conn.last_notification_index.get(call.sender, call.index) < call.index:
        conn.mark_exercised(RPC_NOTIFICATION_SILENT, side)
    if response.code != INTERNAL_ERROR:
        for (rule, awaited), since_index in state.awaited.items():
            if awaited == side and since_index < call.index:
                conn.mark_exercised(rule, side)
    if not response.ok:
        mark_exercised_on_next_response(conn, RPC_SURVIVES_ERRORS, side)


def _check_response_shape(
    conn: Connection, sender: Side, message: Message, response: Response, call: Call | None
) -> None:
    request_index = call.index if call else None
    conn.mark_exercised(RPC_RESULT_XOR_ERROR, sender)
    if ("result" in message) == ("error" in message):
        got = "both" if "result" in message else "neither"
        conn.report_violation(
            RPC_RESULT_XOR_ERROR, sender, "either result or error", got, request_index
        )
        response.ok = "result" in message and (response.value is not None or not response.error)
        conn.checks_suppressed = True
    elif "error" in message:
        text = get_string(response.error, "message")
        conn.mark_exercised(RPC_ERROR_SHAPE, sender)
        if text is None or response.code is None:
            expected = "an integer code and a string message"
            conn.report_violation(
                RPC_ERROR_SHAPE, sender, expected, format_value(message["error"]), request_index
            )
            conn.checks_suppressed = True
        elif call and not call.is_invalid:  # Otherwise it may quote the invalid input.
            conn.mark_exercised(RPC_ERROR_MESSAGE, sender)
            if "\n" in text.strip() or len(text) > MAX_ERROR_MESSAGE:
                conn.report_violation(
                    RPC_ERROR_MESSAGE,
                    sender,
                    "one short sentence",
                    format_value(text),
                    request_index,
                )


def _check_bad_input_response(
    conn: Connection, sender: Side, message: Message, response: Response
) -> bool:
    """Checks an unmatched response to unreadable input. False if `message` is not one."""
    peer = get_other_side(sender)
    if peer not in conn.unreadable_counts or "id" not in message:
        return False
    if conn.unreadable_counts[peer] <= 0 and response.code not in _BAD_INPUT_CODES:
        return False
    if response.ok and _is_known_id(conn, sender, message["id"]):
        return False
    conn.unreadable_counts[peer] -= 1
    if message["id"] is None and response.code is not None:
        conn.mark_exercised(RPC_BAD_INPUT, sender)
        if response.code not in _BAD_INPUT_CODES:
            conn.report_violation(
                RPC_BAD_INPUT, sender, "error -32700 or -32600", describe_response(response)
            )
    return True


def _is_known_id(conn: Connection, sender: Side, id: Any) -> bool:
    return (
        id is None
        or (sender, make_id_key(id)) in conn.check_state.get_instance(_Responses).sent
        or _find_request_with_coerced_id(conn, get_other_side(sender), id) is not None
    )


def _find_request_with_coerced_id(conn: Connection, requester: Side, id: Any) -> Call | None:
    return next(
        (call for call in conn.get_pending_calls(requester) if str(call.id) == str(id)), None
    )


def _check_unmatched_response(
    conn: Connection, sender: Side, message: Message, response: Response
) -> Call | None:
    peer, id = get_other_side(sender), message.get("id")
    got = f"id {format_value(id)}" if "id" in message else "no id"
    if call := _find_request_with_coerced_id(conn, peer, id):
        conn.report_violation(RPC_ID_ECHO, sender, f"id {format_value(call.id)}", got, call.index)
        return conn.pending_requests[peer].pop(call.id)
    sent = conn.check_state.get_instance(_Responses).sent.get((sender, make_id_key(id)))
    if id is not None and sent is not None:
        if sent:
            conn.report_violation(
                RPC_ONE_RESPONSE, sender, "one response", f"a second with {got}", *sent
            )
        return None
    calls = conn.get_pending_calls(peer)
    notification_index = conn.last_notification_index.get(peer)
    if id is None and notification_index is not None and not (response.result and calls):
        expected = "no response to a notification"
        conn.report_violation(
            RPC_NOTIFICATION_SILENT,
            sender,
            expected,
            describe_response(response),
            notification_index,
        )
        return None
    call = next((call for call in calls if _is_valid_result(conn, call, response)), None)
    rounded = next((call for call in calls if _is_rounded_id(call.id, id)), None)
    call, clause = (rounded, "large-id") if rounded else (call, "")
    expected = "the id of an open request"
    conn.report_violation(
        RPC_ID_ECHO, sender, expected, got, call.index if call else None, clause=clause
    )
    if call:
        call.ambiguous_id = True  # It stays pending: the real response may follow.
    return call


def _is_rounded_id(request_id: Any, response_id: Any) -> bool:
    """Whether `response_id` is an integer `request_id` beyond 2^53, rounded to a double."""
    if type(request_id) is not int or type(response_id) not in (int, float):
        return False
    return abs(request_id) > 2**53 and bool(
        request_id - (abs(request_id) >> 51) <= response_id <= request_id + (abs(request_id) >> 51)
    )


def _is_valid_result(conn: Connection, call: Call, response: Response) -> bool:
    """Whether `response` has the result type of the method of `call`."""
    method = conn.protocol.methods.get(call.method)
    return bool(
        response.ok
        and method
        and method.result
        and matches_type(method.result, response.value, conn.protocol)
    )


def get_agent_crash(conn: Connection) -> tuple[int, int] | None:
    """Returns the index and status of the agent's exit, if it failed with the client connected."""
    is_crash = conn.agent_exit and conn.agent_exit[1] not in _STOP_STATUSES
    return conn.agent_exit if is_crash and not conn.client_disconnected else None


@section.on_recording_end()
def _check_unanswered_requests(conn: Connection) -> None:
    """A recording proves a crash, but not a hang: it may have ended before the response was due."""
    crash = get_agent_crash(conn)
    calls = get_valid_pending_requests(conn, CLIENT)
    if (
        conn.client_disconnected or not conn.agent_disconnected
    ):  # Otherwise the client had no peer to respond to.
        calls += get_valid_pending_requests(conn, AGENT)
    for call in calls:
        expected = f"a response to {format_value(call.method)}"
        if crash:
            exit_index, status = crash
            got = f"an exit with status {status}"
            conn.report_violation(
                RPC_ONE_RESPONSE,
                AGENT,
                expected,
                got,
                call.index,
                clause="exit",
                offending_index=exit_index,
            )
        else:
            got = "none by the end of the recording"
            conn.report_violation(
                RPC_ONE_RESPONSE,
                call.receiver,
                expected,
                got,
                clause="pending",
                offending_index=call.index,
            )
