"""Labels for kinds of message, such as `session/new response`. Baselines store these labels.

A label contains no id, path or time, so it is the same in every run.
"""

from typing import Final

from acp_harness.wire.json_access import get_string
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import AGENT, Eof, Exit, Junk, Stderr, Transcript

CONNECTION_LABEL: Final = "connection"
"""The label of a finding that cites no entry."""
_STRAY_LINE: Final = "stray line"
_STRAY_RESPONSE: Final = "stray response"
_WORKSPACE: Final = "workspace"
_EVENT_LABELS: Final[dict[type, str]] = {
    Junk: _STRAY_LINE,
    Stderr: "stderr",
    Eof: "end of connection",
    Exit: "end of connection",
}
GENERIC_LABELS: Final = {CONNECTION_LABEL, _STRAY_RESPONSE, _WORKSPACE, *_EVENT_LABELS.values()}
"""The labels that name no method, and that a conforming subject may never produce."""


def get_message_labels(transcript: Transcript) -> list[str]:
    """Return the label of each entry of `transcript`."""
    # Not a RequestTracker: a duplicate response keeps the label of the request that it repeats.
    methods: dict[tuple[bool, str], str] = {}
    labels = []
    for sender, event, *_ in transcript:
        if not isinstance(event, dict):
            labels.append(_EVENT_LABELS.get(type(event), _WORKSPACE))
            continue
        kind, request_id, is_agent = get_message_kind(event), str(event.get("id")), sender == AGENT
        if kind == "request":
            methods[is_agent, request_id] = event["method"]
        if kind == "response":
            method = methods.get((not is_agent, request_id))
            labels.append(f"{method} response" if method else _STRAY_RESPONSE)
        elif kind == "other":
            labels.append(_STRAY_LINE)
        elif update_kind := get_string(event, "params", "update", "sessionUpdate"):
            labels.append(f"{event['method']} {update_kind}")
        else:
            labels.append(event["method"])
    return labels
