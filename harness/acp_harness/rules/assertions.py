"""Checks and formatting that several sections share."""

from typing import Any

from acp_harness.protocol import Turn
from acp_harness.rules.model import NONEXISTENT_MARKER, Rule
from acp_harness.rules.state import Call, Connection, Response
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import collect_strings, get_array
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND
from acp_harness.wire.transcript import AGENT


def describe_response(response: Response) -> str:
    """Returns a short description of `response` for a finding."""
    if response.ok:
        return f"the result {format_value(response.value)}"
    return f"error {response.code} {format_value(response.error.get('message'))}"


def describe_turn_end(turn: Turn) -> str:
    """Returns a short description of the error or result that ended `turn`."""
    return describe_response(
        Response({"result": turn.result} if turn.error is None else {"error": turn.error})
    )


def check_success(
    conn: Connection, rule: Rule, call: Call, response: Response, clause: str = ""
) -> None:
    """Reports any error but -32000 and -32800. Success is evidence only for the main clause."""
    if response.ok:
        if not clause:
            conn.mark_exercised(rule, call.receiver)
    elif response.failed:
        conn.report_violation(
            rule,
            call.receiver,
            f"{call.method} to succeed",
            describe_response(response),
            call.index,
            clause=clause,
        )


def check_method_exists(
    conn: Connection, rule: Rule, call: Call, response: Response, clause: str = ""
) -> None:
    """Reports -32601 for an advertised method. Other errors may have a legitimate cause."""
    if response.code == METHOD_NOT_FOUND and conn.supports_feature(AGENT, call.method):
        check_success(conn, rule, call, response, clause)


def get_select_values(option: Any) -> list[str]:
    """Returns the values of the select `option`, including those in groups."""
    entries = get_array(option, "options")
    return collect_strings(
        (choice for entry in entries for choice in get_array(entry, "options") or [entry]), "value"
    )


def is_standard_value(value: str) -> bool:
    """Whether no custom capability can enable `value`: it has no `_` prefix, or cannot exist."""
    return not value.startswith("_") or NONEXISTENT_MARKER in value
