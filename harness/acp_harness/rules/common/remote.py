"""WebSocket and streamable HTTP: their rules, and their effect on all other rules.

The transports are a draft, so their rules only warn. The checker assumes one ordered stream of
lines; `adapt_finding` removes what does not follow on another transport.
"""

from fnmatch import fnmatchcase
from typing import Final, NamedTuple

from acp_harness.protocol.transports import TransportKind
from acp_harness.rules.clauses import Inferred
from acp_harness.rules.model import Finding
from acp_harness.rules.section import Section

section = Section("Remote transports")

_PAGE: Final = "rfds/streamable-http-websocket-transport"

REMOTE_FRAMES = section.add_rule(
    "remote.frames",
    "Each text frame or event holds one JSON-RPC message. A WebSocket server ignores binary "
    "frames, and answers an array with -32600.",
    ("agent", "probe"),
    Inferred("All messages are WebSocket text frames containing a single JSON-RPC message."),
    page=f"{_PAGE}#bidirectional-messaging",
)
REMOTE_CONNECTION_ID = section.add_rule(
    "remote.connection-id",
    "The response to the WebSocket upgrade, or to the POST of `initialize`, has the header "
    "`Acp-Connection-Id`.",
    ("agent", "probe"),
    Inferred(),
    page=f"{_PAGE}#identity-model",
)
REMOTE_HTTP2 = section.add_rule(
    "remote.http2",
    "A streamable HTTP server speaks HTTP/2.",
    ("agent", "probe"),
    Inferred("HTTP/2 is REQUIRED for Streamable HTTP transport."),
    page=f"{_PAGE}#content-negotiation-and-validation",
)
REMOTE_STATUS_CODES = section.add_rule(
    "remote.status-codes",
    "A streamable HTTP server accepts a POST or DELETE with 202, and rejects an invalid request "
    "with 400, 404, 406 or 415.",
    ("agent", "probe"),
    Inferred(),
    page=f"{_PAGE}#unified-endpoint-routing",
)


class Exclusion(NamedTuple):
    """The rules that a transport cannot show, as glob patterns."""

    transports: tuple[TransportKind, ...]
    patterns: tuple[str, ...]
    reason: str
    is_applicable: bool = False
    """True if the rule binds the subject all the same."""


_EXCLUSIONS: Final = (
    Exclusion(("stdio",), ("remote.*",), "the transport is stdio"),
    Exclusion(("websocket", "http"), ("stdio.*",), "the transport is not stdio"),
    Exclusion(
        ("websocket",), (REMOTE_HTTP2.id, REMOTE_STATUS_CODES.id), "the transport is WebSocket"
    ),
    Exclusion(
        ("http",),
        ("rpc.bad-input", "error.before-init", "init.repeat"),
        "over HTTP the server, not the agent, handles this input",
    ),
    Exclusion(
        ("http",),
        (
            *("load.replay-first", "resume.no-replay", "resume.state", "init.agent-silent"),
            *("replay.complete", "replay.history-only"),
            *("elicit.url-ids", "elicit.scope", "cancel.withdraws-requests"),
            *("subagent.announce-first", "subagent.cancel", "subagent.replay"),
        ),
        "HTTP does not order messages across streams",
        is_applicable=True,
    ),
)


def find_exclusion(rule: str, transport: TransportKind) -> Exclusion | None:
    """Return why `rule` cannot be checked on `transport`, or None if it can."""
    for exclusion in _EXCLUSIONS:
        if transport in exclusion.transports and any(
            fnmatchcase(rule, pattern) for pattern in exclusion.patterns
        ):
            return exclusion
    return None


def adapt_finding(finding: Finding, transport: TransportKind) -> Finding | None:
    """Return what `finding` means on `transport`, or None if it does not follow there."""
    # `$/cancel_request` names no session, so it is on another stream than the session's messages.
    if transport == "http" and finding.expected.startswith("$/cancel_request"):
        return None
    if not find_exclusion(finding.rule, transport):
        return finding
    if not finding.rule.startswith("stdio.") or finding.side not in REMOTE_FRAMES.sides:
        return None
    expected, got, entries = "one JSON-RPC message", finding.got, finding.entries
    return Finding(REMOTE_FRAMES.id, finding.side, expected, got, entries, version=finding.version)
