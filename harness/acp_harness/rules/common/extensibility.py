"""Extensibility: `_meta`, custom methods and open enums."""

import re
from collections.abc import Collection
from typing import Any, Final

from acp_harness.protocol import V2
from acp_harness.protocol.methods import UNTYPED_UNSTABLE_PREFIXES
from acp_harness.rules.clauses import Inferred, Spec
from acp_harness.rules.common.responses import mark_exercised_on_next_response
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response, Session
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_string
from acp_harness.wire.transcript import AGENT, Message, Side, get_other_side

section = Section("Extensibility")

EXT_META_OPAQUE = section.add_rule(
    "ext.meta-opaque",
    "Whatever `_meta` holds, the receiver accepts it and presumes nothing.",
    ("both", "probe"),
    Spec("Implementations MUST NOT make assumptions about values at these keys."),
    Spec(
        "Receivers MUST ignore unrecognized properties of protocol-defined objects, including "
        "properties nested within capability objects.",
        page="extensibility#unknown-object-fields",
        summary="The receiver ignores unknown `_meta` keys and unknown properties.",
        versions=(2,),
    ),
    page="schema",
)
EXT_TRACE_KEYS = section.add_rule(
    "ext.trace-keys",
    "In `_meta`, the keys `traceparent`, `tracestate` and `baggage` are kept for W3C trace "
    "context.",
    ("both", "passive"),
    Spec("The following root-level keys in `_meta` SHOULD be reserved for W3C trace context"),
    Spec(
        "When present, their values MUST use the corresponding W3C format:",
        page="extensibility#the-_meta-field",
        versions=(2,),
    ),
    page="extensibility#the-_meta-field",
)
EXT_META_KEYS = section.add_rule(
    "ext.meta-keys",
    "A custom `_meta` key has a reverse-DNS prefix, as in `com.example/name`.",
    ("both", "passive"),
    Spec(
        "Extension keys SHOULD use a reverse-DNS prefix the implementer controls, as described "
        "below.",
        versions=(2,),
    ),
    page="extensibility#the-_meta-field",
)
EXT_METHOD_PREFIX = section.add_rule(
    "ext.method-prefix",
    "Methods outside the protocol have names that begin with `_`.",
    ("both", "passive"),
    Inferred(
        "implementations MAY expose and call custom JSON-RPC requests as long as their name "
        "starts with an underscore (`_`)."
    ),
    page="extensibility#extension-methods",
)
EXT_REQUEST_ANSWERED = section.add_rule(
    "ext.request-answered",
    "A request for an extension method is answered, whether or not the receiver knows it.",
    ("both", "probe"),
    Spec(
        "Upon receiving a custom request, implementations MUST respond accordingly with the "
        "provided `id`"
    ),
    page="extensibility#custom-requests",
)
EXT_NOTIFICATION_IGNORED = section.add_rule(
    "ext.notification-ignored",
    "The receiver of an unknown notification drops it and carries on.",
    ("both", "probe"),
    Spec("Unlike with custom requests, implementations SHOULD ignore unrecognized notifications."),
    Spec(
        "Unlike with custom requests, implementations SHOULD ignore any notification they don't "
        "recognize, whether it is custom or from a later ACP version.",
        page="extensibility#custom-notifications",
        versions=(2,),
    ),
    page="extensibility#custom-notifications",
)
EXT_ADVERTISE = section.add_rule(
    "ext.advertise",
    "A side that calls a custom method advertises its extensions in `_meta`.",
    ("both", "probe"),
    Spec(
        "Implementations SHOULD use the `_meta` field in capability objects to advertise support "
        "for extensions and their methods."
    ),
    Spec(
        "Implementations SHOULD advertise support for extensions and their methods using "
        "namespaced entries in capability objects' `_meta` fields:",
        page="extensibility#advertising-custom-capabilities",
        versions=(2,),
    ),
    page="extensibility#advertising-custom-capabilities",
)
EXT_OPEN_VALUES = section.add_rule(
    "ext.open-values",
    "A custom value of an open enum begins with `_`: option categories, elicitation modes and "
    "actions, auth states, notice severities, compaction statuses and child states.",
    ("both", "passive"),
    Inferred("Values that begin with `_` are reserved for implementation-specific extensions."),
    Spec(
        "Extensions MUST NOT define custom non-underscore values.",
        page="extensibility#enum-and-tagged-union-variants",
        summary="A custom value of an open enum or tagged union begins with `_`.",
        versions=(2,),
    ),
    page="authentication#states",
)
EXT_UNKNOWN_VALUES = section.add_rule(
    "ext.unknown-values",
    "A receiver carries on after an unknown value of an open enum, and does not mistake it for a "
    "known one.",
    ("both", "probe"),
    Spec(
        "They MUST NOT render it as a known elicitation mode. … They MUST NOT treat it as a "
        "known elicitation action."
    ),
    Spec(
        "Receivers MUST accept unknown fields and genuinely unknown discriminator values where "
        "their schema permits them.",
        page="extensibility#validation",
        versions=(2,),
    ),
    page="schema",
)


# Methods of past and present drafts for which we have no schema.
_DRAFT_METHOD_PREFIXES: Final = (
    *UNTYPED_UNSTABLE_PREFIXES,
    "nes/",
    "document/",
    "session/set_model",
)
_TRACE_KEYS: Final = ("traceparent", "tracestate", "baggage")
_TRACE_KEY_SET: Final = frozenset(_TRACE_KEYS)
_NAMESPACED_KEY: Final = re.compile(r"[\w-]+(\.[\w-]+)+/")
_PAIRS: Final = re.compile(r"\s*+([^=,\s]++\s*+=[^,]*+)?")
_TRACEPARENT: Final = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-.*)?")
_KNOWN_VALUES: Final = {
    "option category": ("mode", "model", "model_config", "speed", "thought_level"),
    "elicitation mode": ("form", "url"),
    "elicitation action": ("accept", "decline", "cancel"),
    "auth state": ("authenticated", "unauthenticated", "not_required", "unknown"),
    "notice severity": ("info", "warning", "error"),
    "compaction status": ("in_progress", "completed", "failed", "cancelled"),
    "child state": ("running", "idle", "requires_action", "unknown"),
}


def check_meta_keys(conn: Connection, side: Side, payload: Message) -> None:
    """Checks the reserved keys in the `_meta` of `payload`."""
    if not isinstance(meta := payload.get("_meta"), dict):
        return
    if conn.protocol is V2:
        for key in meta:
            _check_custom_key(conn, side, key)
    if not _TRACE_KEY_SET.isdisjoint(meta):
        for key in _TRACE_KEYS:
            if (value := meta.get(key)) is None:
                continue
            conn.mark_exercised(EXT_TRACE_KEYS, side)
            if not _is_trace_context(key, value) and not conn.has_violated(
                EXT_TRACE_KEYS, get_other_side(side)
            ):
                conn.report_violation(
                    EXT_TRACE_KEYS, side, f"W3C trace context in _meta.{key}", format_value(value)
                )


def _check_custom_key(conn: Connection, side: Side, key: str) -> None:
    conn.mark_exercised(EXT_META_KEYS, side)
    is_valid = key in _TRACE_KEYS or _NAMESPACED_KEY.match(key)
    if not is_valid and not conn.has_violated(EXT_META_KEYS, get_other_side(side)):
        expected = "a _meta key with a reverse-DNS prefix"
        conn.report_violation(EXT_META_KEYS, side, expected, format_value(key))


def _is_trace_context(key: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    if key == "traceparent":
        return bool(_TRACEPARENT.fullmatch(value))
    return all(map(_PAIRS.fullmatch, value.split(",")))


def check_open_enum(
    conn: Connection, side: Side, enum: str, value: str | None, known: Collection[str] = ()
) -> None:
    """Checks that `value` is custom, or is among the `known` values of `enum`."""
    if value is None:
        return
    conn.mark_exercised(EXT_OPEN_VALUES, side)
    if value not in (known or _KNOWN_VALUES[enum]) and not value.startswith("_"):
        conn.report_violation(
            EXT_OPEN_VALUES, side, f"a known {enum}, or one that begins with _", format_value(value)
        )


@section.on_call()
def _check_extension_call(conn: Connection, call: Call) -> None:
    check_meta_keys(conn, call.sender, call.params)
    conn.mark_exercised(EXT_METHOD_PREFIX, call.sender)
    if call.method in conn.protocol.methods:
        return
    if call.method.startswith(_DRAFT_METHOD_PREFIXES):
        conn.unstable.add(next(filter(call.method.startswith, _DRAFT_METHOD_PREFIXES)))
        return
    if not call.is_request:
        mark_exercised_on_next_response(conn, EXT_NOTIFICATION_IGNORED, call.receiver)
    if not call.method.startswith(("_", "$/")):
        expected = "a method of the protocol, or one that begins with _"
        conn.report_violation(EXT_METHOD_PREFIX, call.sender, expected, format_value(call.method))


@section.on_response()
def _check_extension_response(conn: Connection, call: Call, response: Response) -> None:
    check_meta_keys(conn, call.receiver, response.result)
    if call.method not in conn.protocol.methods:  # Counts even if the method name is invalid.
        conn.exercised.add((EXT_REQUEST_ANSWERED.id, call.receiver))


@section.on_config_options
def _check_option_categories(conn: Connection, session: Session, options: list[Any]) -> None:
    for option in options:
        check_open_enum(conn, AGENT, "option category", get_string(option, "category"))


@section.on_call("elicitation/create", "auth/status_update")
def _check_enums_in_call(conn: Connection, call: Call) -> None:
    check_open_enum(conn, AGENT, "elicitation mode", get_string(call.params, "mode"))
    check_open_enum(conn, AGENT, "auth state", get_string(call.params, "state"))


@section.on_response("elicitation/create", "auth/status")
def _check_enums_in_response(conn: Connection, call: Call, response: Response) -> None:
    check_open_enum(
        conn, call.receiver, "elicitation action", get_string(response.result, "action")
    )
    check_open_enum(conn, call.receiver, "auth state", get_string(response.result, "state"))


@section.on_update("notice", "compaction_update", "subagent_update")
def _check_enums_in_update(conn: Connection, session: Session, update: Message) -> None:
    check_open_enum(conn, AGENT, "notice severity", get_string(update, "severity"))
    check_open_enum(conn, AGENT, "compaction status", get_string(update, "status"))
    check_open_enum(conn, AGENT, "child state", get_string(update, "state", "state"))
