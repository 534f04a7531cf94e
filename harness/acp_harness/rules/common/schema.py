"""Validation of params and results against the schema."""

import re
from typing import Any, Final

from acp_harness.protocol import V1, Method
from acp_harness.protocol.schema import SchemaViolation
from acp_harness.rules.clauses import Inferred, Schema, Spec
from acp_harness.rules.common.errors import ERROR_INVALID_PARAMS
from acp_harness.rules.dispatch import CHECKS
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response
from acp_harness.rules.validation import matches_type, validate_value
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_integer
from acp_harness.wire.jsonrpc import INVALID_PARAMS
from acp_harness.wire.transcript import Side

section = Section("Schema")

SCHEMA_VALID = section.add_rule(
    "schema.valid",
    "Params and results have the type that the schema gives their method.",
    ("both", "passive"),
    Schema(),
    page="schema",
)
SCHEMA_EMPTY_RESULT = section.add_rule(
    "schema.empty-result",
    "A result with nothing to say is `{}`. Older examples show `null`, so that only warns.",
    ("both", "passive"),
    Inferred(versions=(1,)),
    page="session-setup#loading-a-session",
)
EXT_NO_ROOT_FIELDS = section.add_rule(
    "ext.no-root-fields",
    "Custom data goes in `_meta`, not in new keys of the protocol's types.",
    ("both", "passive"),
    Spec(
        "Implementations MUST NOT add any custom fields at the root of a type that's part of the "
        "specification."
    ),
    page="extensibility#the-_meta-field",
)


_ERROR_KEYS: Final = frozenset({"code", "message", "data"})


def check_params(conn: Connection, call: Call, params: Any) -> None:
    """Validates `params`. If invalid, suppresses further checks and expects error -32602."""
    method = conn.protocol.methods.get(call.method)
    if method is None or (call.method == "initialize" and _is_other_version(conn, params)):
        return
    for violation in _check_value(
        conn, call.sender, method, method.params, {} if params is None else params
    ):
        required = conn.protocol.unstable_schema.definitions[method.params].get("required", ())
        # The schema tells receivers to fall back to a default for most other fields.
        is_certain = violation.path in required and violation.path != "mcpServers"
        call.expect_error(
            ERROR_INVALID_PARAMS, INVALID_PARAMS, "malformed params", is_certain=is_certain
        )


def check_result(conn: Connection, call: Call, response: Response) -> None:
    """Validates the result or error keys. An invalid result suppresses further checks."""
    method, side = conn.protocol.methods.get(call.method), call.receiver
    for key in sorted(response.error.keys() - _ERROR_KEYS):
        got = f"the key {format_value(key)} in an error object"
        conn.report_violation(
            EXT_NO_ROOT_FIELDS, side, "custom data in error.data", got, call.index
        )
    if method is None or method.result is None or not response.ok:
        return
    if (
        conn.protocol is V1
        and response.value in (None, {})
        and matches_type(method.result, {}, conn.protocol)
    ):
        conn.mark_exercised(SCHEMA_EMPTY_RESULT, side)
        if response.value is None:
            conn.report_violation(
                SCHEMA_EMPTY_RESULT, side, f"{{}} from {call.method}", "null", call.index
            )
    else:
        _check_value(conn, side, method, method.result, response.value, call.index)


def _is_other_version(conn: Connection, payload: Any) -> bool:
    version = get_integer(payload, "protocolVersion")
    return version is not None and version != conn.protocol.number and 1 < version < 2**16


def _check_value(
    conn: Connection,
    side: Side,
    method: Method,
    name: str,
    value: Any,
    request_index: int | None = None,
) -> list[SchemaViolation]:
    conn.mark_exercised(SCHEMA_VALID, side)
    conn.mark_exercised(EXT_NO_ROOT_FIELDS, side)
    result = validate_value(conn.protocol, name, value, stable=method.stable)
    if result is None:
        return []
    if result.unstable:
        conn.unstable.add(method.name)
    for violation in result.violations:
        mapped_rules = (
            rule
            for kind, path, rule in CHECKS[conn.protocol.number].schema_error_mappings
            if kind == name and re.fullmatch(path, violation.path)
        )
        expected = f"{violation.expected} at {name}{'.' if violation.path else ''}{violation.path}"
        conn.report_violation(
            next(mapped_rules, SCHEMA_VALID), side, expected, violation.got, request_index
        )
    conn.checks_suppressed |= bool(result.violations)
    was_invalid = conn.is_entry_invalid
    for key in result.unknown_keys:
        got = f"the key {name}.{key}"
        conn.report_violation(EXT_NO_ROOT_FIELDS, side, "custom data in _meta", got, request_index)
    conn.is_entry_invalid = (
        was_invalid  # Receivers ignore an unknown key, so the message stays usable.
    )
    return result.violations
