"""Restricts a case's result to what its transport can show."""

from typing import Final, Protocol

from acp_conformance.peer.results import SkipReason, Violation
from acp_harness.protocol.transports import TransportKind
from acp_harness.rules import RULES
from acp_harness.rules.common.remote import REMOTE_FRAMES, adapt_finding, find_exclusion
from acp_harness.transport.remote.routing import get_announced_subagent, is_http_rejection
from acp_harness.wire.json_access import get_text

_ORDER_FREE_FAMILIES: Final = (
    "cap",
    "content",
    "ext",
    "path",
    "remote",
    "rpc",
    "schema",
    "subagent",
)
"""Their rules do not depend on the order across streams, or `find_exclusion` lists them."""
_SCRIPTED_REMEDY: Final = "run the agent on the mock model, and pass --scripted"


class Evidence(Protocol):
    """The parts of a `CaseResult` that verdicts are derived from."""

    violations: list[Violation]
    exercised: set[str]
    unexercised: dict[str, SkipReason]


def find_transport_skip(rule: str, transport: TransportKind) -> SkipReason | None:
    """Return why `rule` is not checked on `transport`, or None if it is."""
    if not (exclusion := find_exclusion(rule, transport)):
        return None
    remedy = "use the ws:// URL" if exclusion.is_applicable else ""
    return SkipReason(exclusion.is_applicable, exclusion.reason, remedy)


def restrict_result(result: Evidence, transport: TransportKind) -> None:
    """Remove the evidence for and against each rule that `transport` cannot show."""
    if transport == "stdio":
        return
    result.violations = [
        violation._replace(finding=finding)
        for violation in result.violations
        if (finding := adapt_finding(violation.finding, transport))
        and not (transport == "http" and _is_unfounded_on_http(violation._replace(finding=finding)))
    ]
    if transport == "http" and "stdio.stdout-clean" in result.exercised:
        result.exercised.add(REMOTE_FRAMES.id)
    for rule in RULES:
        if skip := find_transport_skip(rule, transport):
            result.exercised.discard(rule)
            result.unexercised[rule] = skip
        elif (skip := result.unexercised.get(rule)) and "--mock-model" in skip.remedy:
            result.unexercised[rule] = skip._replace(remedy=_SCRIPTED_REMEDY)


def _is_unfounded_on_http(violation: Violation) -> bool:
    """Return whether it concerns an error code of the transport's, or a subagent's stream."""
    finding, transcript, _ = violation
    family = finding.rule.partition(".")[0]
    if not finding.entries or family in _ORDER_FREE_FAMILIES:
        return False
    message = transcript[finding.entries[-1]].message
    if family == "error":
        return is_http_rejection(message)
    session_id = get_text(message, "params", "sessionId")
    return bool(session_id) and any(
        get_announced_subagent(entry.message) == session_id for entry in transcript
    )
