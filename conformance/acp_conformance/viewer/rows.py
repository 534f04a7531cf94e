"""Builds the rows of the sequence view: one for each transcript entry."""

import json
from typing import NamedTuple

from acp_conformance.viewer.exchanges import Exchanges, get_update_kind
from acp_harness.cassette.render import describe_event
from acp_harness.cassette.rewrite import map_strings
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import Entry, Event, Junk, Stderr

MAX_STRING_LENGTH = 100_000
"""A longer string of a message, such as an image, is truncated in the page."""
_MAX_SUMMARY_LENGTH = 160


class Row(NamedTuple):
    """Serialized as an array. `parseTrace` in trace.js has the same field order."""

    sender: str
    at: float
    kind: str
    """A JSON-RPC message kind, `error` (a response), `event` (not a message) or `omitted`."""
    label: str
    summary: str
    session: str
    pair: int | None
    """The index of a request's response, or of a response's request."""
    source: str
    """The message as JSON text, because JavaScript would round large numbers when parsing it."""


def build_row(exchanges: Exchanges, index: int, entry: Entry) -> Row:
    sender, event, at, _ = entry
    if event == Stderr(""):  # The placeholder for an entry of a large file that `lint` dropped.
        return Row(sender, 0, "omitted", "", "", "", None, "")
    summary = describe_event(event, width=_MAX_SUMMARY_LENGTH)
    kind: str = "event"
    if isinstance(event, dict):
        kind, update_kind = get_message_kind(event), get_update_kind(event)
        method = exchanges.get_method(index) if kind == "response" else get_text(event, "method")
        label = f"{method or kind} {update_kind}".rstrip()
        if kind != "other":
            summary = summary.partition("  ")[2].removeprefix(update_kind).lstrip()
        if kind == "response" and event.get("error") is not None:
            kind = "error"
    else:
        label = "invalid line" if isinstance(event, Junk) else type(event).__name__.lower()
        summary = summary.removeprefix(f"{label}  ")
    pair = exchanges.responses.get(index, exchanges.requests.get(index))
    session = exchanges.sessions[index]
    return Row(sender, round(at, 6), kind, label, summary, session, pair, _format_source(event))


def truncate_text(text: str, key: str = "") -> str:
    """Limit `text` to `MAX_STRING_LENGTH`. `key` is unused; `map_strings` passes it."""
    excess = len(text) - MAX_STRING_LENGTH
    return text if excess <= 0 else f"{text[:MAX_STRING_LENGTH]}… [{excess} more characters]"


def _format_source(event: Event) -> str:
    if isinstance(event, Stderr):
        return truncate_text(event.text)
    if not isinstance(event, dict):
        return truncate_text(describe_event(event, width=None))
    text = json.dumps(event, ensure_ascii=False, separators=(",", ":"))
    if len(text) > MAX_STRING_LENGTH:
        return json.dumps(map_strings(event, truncate_text), ensure_ascii=False)
    return text
