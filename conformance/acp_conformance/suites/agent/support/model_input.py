"""Checks on the requests that the mock model receives. Protocol traffic cannot show them."""

import json
from collections.abc import Collection

from acp_conformance.suites.agent.support.actions import generate_unique_text
from acp_conformance.suites.agent.support.session import Session
from acp_harness.wire.transcript import Message


async def check_model_receives(
    session: Session,
    tokens: Collection[str],
    rule: str,
    clause: str,
    description: str,
    *blocks: Message,
) -> None:
    """Prompt with `blocks`. The turn's requests to the mock model must have any of `tokens`.

    Does nothing without the mock model, and reports nothing if the turn does not reach it.
    """
    if not (mock := session.agent.pool.mock):
        return
    turn = await session.run_turn({"say": (reply := generate_unique_text())}, blocks=blocks)
    entries = [entry for entry in mock.server.requests.copy() if entry["reply"]["text"] == reply]
    bodies = json.dumps([entry["request"] for entry in entries])
    if not (turn.has_succeeded and entries):
        return
    session.agent.exercised.add(rule)
    if not any(token in bodies for token in tokens):
        session.agent.report_violation(
            rule,
            f"{description} in the request to the model",
            "a request without it (see --model-log)",
            *(session.setup.index, turn.call.index, turn.end_index),
            clause=clause,
        )
