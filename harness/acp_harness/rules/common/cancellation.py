"""Cancelling a turn."""

from typing import Final

from acp_harness.rules.clauses import Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Session

section = Section("Cancelling turns")

CANCEL_STOP_REASON = section.add_rule(
    "cancel.stop-reason",
    "The agent answers a cancelled prompt with the stop reason `cancelled`, not with another "
    "reason or an error.",
    ("agent", "probe"),
    Spec(
        "the Agent MUST respond to the original `session/prompt` request with the `cancelled` "
        "stop reason."
    ),
    Spec(
        "When an idle transition ends work, the Agent SHOULD include its stop reason, and MUST "
        "use `cancelled` when confirming foreground cancellation.",
        page="prompt-lifecycle#state-transitions",
        summary="Cancelled work ends with `idle` and the stop reason `cancelled`.",
        versions=(2,),
    ),
    page="prompt-turn#cancellation",
)


CANCEL_NO_LATE_UPDATES = section.add_rule(
    "cancel.no-late-updates",
    "A cancelled turn sends no content or tool update after its response.",
    ("agent", "passive"),
    Spec(
        "The Agent MAY send `session/update` notifications with content or tool call updates "
        "after receiving the `session/cancel` notification, but it MUST ensure that it does so "
        "before responding to the `session/prompt` request."
    ),
    Spec(
        "When cancellation stops active foreground work, the Agent MUST send the pending "
        'updates for that work, then an idle `state_update` with `stopReason: "cancelled"`.',
        page="prompt-lifecycle#cancellation",
        summary="Cancelled work sends no message chunk after its `idle` update.",
        versions=(2,),
    ),
    page="prompt-turn#cancellation",
)


CANCEL_STOPS_WORK = section.add_rule(
    "cancel.stops-work",
    "After a cancel, the agent soon stops its model requests and tools.",
    ("agent", "probe"),
    Spec(
        "When the Agent receives this notification, it SHOULD stop all language model requests "
        "and all tool call invocations as soon as possible."
    ),
    Spec(
        "When the Agent receives this notification, it SHOULD stop all language model requests "
        "and all tool call invocations of the cancelled foreground work as soon as possible.",
        page="prompt-lifecycle#cancellation",
        versions=(2,),
    ),
    page="prompt-turn#cancellation",
)


CANCEL_PERMISSION = section.add_rule(
    "cancel.permission",
    "A client that cancels a turn answers the session's open permission requests with the "
    "outcome `cancelled`.",
    ("client", "passive"),
    Spec(
        "The Client MUST respond to all pending `session/request_permission` requests with the "
        "`cancelled` outcome."
    ),
    Spec(
        "A Client that receives `$/cancel_request` for a `session/request_permission` or "
        "`elicitation/create` request it has not answered SHOULD dismiss the prompt and answer "
        "with the `cancelled` outcome or the `cancel` action.",
        page="cancellation#%2Fcancel_request-notification",
        summary="The client answers a withdrawn permission request with `cancelled`, and a "
        "withdrawn elicitation with `cancel`.",
        versions=(2,),
    ),
    page="prompt-turn#cancellation",
)


CANCEL_ACCEPTS_UPDATES = section.add_rule(
    "cancel.accepts-updates",
    "The client goes on accepting tool updates after it has cancelled.",
    ("client", "probe"),
    Spec(
        "The Client SHOULD still accept tool call updates received after sending `session/cancel`."
    ),
    Spec(
        "Clients SHOULD continue accepting tool call updates after `session/cancel`, including "
        "updates for surviving background work after the `idle` update with `stopReason: "
        '"cancelled"`.',
        page="prompt-lifecycle#cancellation",
        versions=(2,),
    ),
    page="prompt-turn#cancellation",
)


MAX_DELIVERY_SECONDS: Final = 1.0
"""After this time a request has reached the client, and cannot have crossed a cancel."""


class StopAttempt:
    """The client's request to stop a turn or a child's work."""

    request: Call | None = None
    blocked: tuple[int, int] | None = None
    """The indexes of a permission request and its response, if that followed `request`."""


def get_stop_attempt(session: Session) -> StopAttempt:
    """Returns the stop attempt of the open turn, or of `session` itself for a child."""
    return (session.turns[0] if session.turns else session).check_state.get_instance(StopAttempt)
