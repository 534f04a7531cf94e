"""Derives a failure's cause and finding from its shrunk case."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final, NamedTuple

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import Case
from acp_conformance.fuzz.input_errors import (
    BAD_PARAMS,
    INPUT_ERRORS,
    UNTERMINATED,
    classify_input_error,
)
from acp_conformance.fuzz.input_features import (
    INPUT_FEATURES,
    LONG_LINE,
    MAX_REQUIRED_LINE_BYTES,
    InputFeature,
)
from acp_conformance.fuzz.oracle import BAD_INPUT, ObservedFailure
from acp_conformance.peer.connection import ONE_RESPONSE
from acp_harness.protocol import ProtocolVersion
from acp_harness.rules import Finding
from acp_harness.wire.transcript import AGENT, Side

EXIT_ON_EOF: Final = "stdio.exit-on-eof"
STATE_IDLE: Final = "state.idle"
SURVIVES_ERRORS: Final = "rpc.survives-errors"
NOTIFICATION_IGNORED: Final = "ext.notification-ignored"

_RULES_BY_METHOD: Final = {
    messages.CUSTOM: "ext.request-answered",
    messages.NOTIFICATION: NOTIFICATION_IGNORED,
    messages.CANCEL_REQUEST: "cancel-request.harmless",
}
_ONE_RESPONSE_CLAUSES: Final = {
    "exit": "exit",
    "timeout": "timeout",
    "wrong-id": "",
    "different-response": "inferred",
}


class Cause(NamedTuple):
    """What is special about a case, and the clause that a subject violates if it fails on that."""

    name: str
    description: str
    rule: str
    remove_from: Callable[[Case], Case]
    """Returns the case without the cause; an empty case if nothing else is left."""
    clause: str = ""


INTERMITTENT: Final = Cause("intermittent", "other traffic", ONE_RESPONSE, lambda case: case)
"""The cause of a failure that did not recur on a new process."""


def find_cause(case: Case, side: Side, protocol: ProtocolVersion) -> Cause:
    """Return the first input error of `case`, or else its first feature, or else its methods."""
    lines_by_error = {classify_input_error(line, protocol): line for line in case}
    if error := next((error for error in INPUT_ERRORS if error in lines_by_error), None):
        line = lines_by_error[error]
        rule = SURVIVES_ERRORS if error == BAD_PARAMS and "id" in line.message else BAD_INPUT
        rule = EXIT_ON_EOF if error == UNTERMINATED and side == AGENT else rule
        method = line.method if error == BAD_PARAMS else None
        description = INPUT_ERRORS[error] + (f" in {method}" if method else "")
        return Cause(
            error, description, rule, partial(_remove_input_error, protocol, error, method)
        )
    if not messages.is_sequence(case):  # A sequence tests timing, not bytes.
        for feature in INPUT_FEATURES:
            if any(map(feature.is_present_in, case)):
                return _build_feature_cause(feature, case)
    methods = list(dict.fromkeys(map(messages.get_method_name, case)))
    names = (re.sub(r"[^a-z_]", "", method.rpartition("/")[2]) for method in methods)
    return Cause(
        "+".join(names) or "handshake",
        ", then ".join(methods) or "the handshake",
        _RULES_BY_METHOD.get("".join(methods), ONE_RESPONSE),
        partial(_remove_if_calling, set(methods)),
    )


def build_finding(
    failure: ObservedFailure, cause: Cause, side: Side, protocol: ProtocolVersion
) -> Finding:
    """Return the finding for a `failure` that recurred on a new process."""
    if isinstance(failure.type, Finding):
        return failure.type
    rule, clause = cause.rule, cause.clause
    if failure.type == "endless-turn":
        rule, clause = STATE_IDLE, ""
    # The notification rule is a SHOULD, but no valid notification may end or block the subject.
    elif rule in (ONE_RESPONSE, NOTIFICATION_IGNORED):
        rule, clause = ONE_RESPONSE, _ONE_RESPONSE_CLAUSES[failure.type]
    elif rule == SURVIVES_ERRORS and failure.type != "exit":
        rule, clause = ONE_RESPONSE, "invalid-request"
    expected = f"{failure.expected} after {cause.description}"
    return Finding(
        rule, side, expected, failure.got, failure.entries, clause=clause, version=protocol.number
    )


def build_intermittent_finding(
    failure: ObservedFailure, side: Side, protocol: ProtocolVersion
) -> Finding:
    """Return the finding for a `failure` that did not recur on a new process.

    Only an agent's exit after valid traffic alone fails. A client may exit on a timer of its own.
    """
    finding = build_finding(failure, INTERMITTENT, side, protocol)
    finding = replace(finding, expected=f"{failure.expected} (seen only beside other traffic)")
    if failure.type == "exit" and side == AGENT and not failure.follows_invalid_input:
        return finding
    if failure.type == "timeout":
        finding = replace(finding, clause="concurrent-timeout")
    return finding if finding.level == "INFO" else replace(finding, level="SHOULD")


def _build_feature_cause(feature: InputFeature, case: Case) -> Cause:
    """A case with a line over the required length only warns, whatever its other features."""
    size = max(len(line.to_bytes()) for line in case)
    if size > MAX_REQUIRED_LINE_BYTES:
        description = f"a line of {size:,} bytes"
        return Cause(
            LONG_LINE.name, description, LONG_LINE.rule, _remove_oversized_lines, "long-line"
        )
    return Cause(
        feature.name,
        f"a line of {size:,} bytes" if feature is LONG_LINE else feature.description,
        feature.rule,
        lambda later: tuple(map(feature.remove_from, later)),
        feature.clause,
    )


def _remove_oversized_lines(case: Case) -> Case:
    return tuple(line for line in case if len(line.to_bytes()) <= MAX_REQUIRED_LINE_BYTES)


def _remove_if_calling(methods: set[str], case: Case) -> Case:
    return () if methods and methods <= set(map(messages.get_method_name, case)) else case


def _remove_input_error(
    protocol: ProtocolVersion, error: str, method: str | None, case: Case
) -> Case:
    return tuple(
        line
        for line in case
        if method not in (None, line.method) or classify_input_error(line, protocol) != error
    )
