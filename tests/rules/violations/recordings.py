"""Requests and work that a recording leaves unfinished."""

from acp_harness.wire.transcript import AGENT, Exit
from tests.rules.violations.table import add_agent_case, add_v2_case

add_agent_case(
    "rpc.one-response",
    lambda t, violate: t.open_session().send_prompt().apply_if(not violate, lambda t: t.end_turn()),
    clause="pending",
    is_recording=True,
)
add_agent_case(
    "rpc.one-response",
    lambda t, violate: (
        t.open_session()
        .send_prompt()
        .apply_if(not violate, lambda t: t.end_turn())
        .add_event(AGENT, Exit(1))
    ),
    clause="exit",
    is_recording=True,
)
add_agent_case(
    "prompt.succeeds",
    lambda t, violate: (
        t.open_session()
        .send_prompt()
        .apply_if(violate, lambda t: t.send_error(-32603))
        .apply_if(not violate, lambda t: t.end_turn())
    ),
    clause="unconfirmed",
    is_recording=True,
)
add_v2_case(
    "prompt.succeeds:unconfirmed",
    lambda t, violate: t.start_turn().end_turn(
        **{"reason": "error", "error": {"code": 1, "message": "Failed"}} if violate else {}
    ),
    is_recording=True,
)
add_v2_case(
    "state.idle:pending",
    lambda t, violate: (
        t.start_turn().apply_if(not violate, lambda t: t.end_turn()).close_connection()
    ),
    is_recording=True,
)
add_v2_case(
    "state.idle:exit",
    lambda t, violate: (
        t.start_turn().apply_if(not violate, lambda t: t.end_turn()).add_event(AGENT, Exit(1))
    ),
    is_recording=True,
)
