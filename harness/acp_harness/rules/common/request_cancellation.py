"""Cancelling a single request with `$/cancel_request`."""

from acp_harness.rules.clauses import Functional, Spec
from acp_harness.rules.common.responses import mark_exercised_on_next_response
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response

section = Section("Cancelling requests")

CANCEL_REQUEST_ANSWERED = section.add_rule(
    "cancel-request.answered",
    "`$/cancel_request` does not remove the need to answer: the request gets its result or -32800.",
    ("both", "probe"),
    Spec(
        "MUST send one of these responses for the original request: … A valid response with "
        "appropriate data … An error response with code `-32800` (Request cancelled)"
    ),
    Spec(
        "MUST still send a response for the original request",
        page="cancellation#%2Fcancel_request-notification",
        versions=(2,),
    ),
    page="cancellation#%2Fcancel_request-notification",
)
CANCEL_REQUEST_HARMLESS = section.add_rule(
    "cancel-request.harmless",
    "A `$/cancel_request` that names no open request does no harm.",
    ("both", "probe"),
    Functional(),
    Spec(
        "Receivers MUST ignore a `$/cancel_request` for a request ID that is unknown or already "
        "answered, and MUST NOT send a second response for it.",
        page="cancellation#%2Fcancel_request-notification",
        versions=(2,),
    ),
    page="cancellation",
)
CANCEL_REQUEST_INTERNAL = section.add_rule(
    "cancel-request.internal",
    "A receiver that gives up on a request by itself also answers -32800.",
    ("both", "no"),
    Spec(
        "When internal cancellation occurs, the executing party SHOULD: … Send the same `-32800` "
        "(Request cancelled) error response as if `$/cancel_request` was received"
    ),
    Spec(
        "When internal cancellation occurs, the executing party SHOULD:",
        page="cancellation#internal-cancellation",
        versions=(2,),
    ),
    page="cancellation#internal-cancellation",
)


@section.on_call("$/cancel_request")
def _record_cancel_request(conn: Connection, call: Call) -> None:
    targets = conn.pending_requests[call.sender].get_all(call.params.get("requestId"))
    if targets:
        targets[-1].withdrawn = True
    elif not conn.checks_suppressed:
        mark_exercised_on_next_response(conn, CANCEL_REQUEST_HARMLESS, call.receiver)


@section.on_response()
def _record_cancelled_response(conn: Connection, call: Call, response: Response) -> None:
    if call.withdrawn and not response.failed:  # Another error may have crossed the notification.
        conn.mark_exercised(CANCEL_REQUEST_ANSWERED, call.receiver)
