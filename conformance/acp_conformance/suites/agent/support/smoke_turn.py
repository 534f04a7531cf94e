"""The smoke turn: one plain prompt, which must succeed before any other prompt is sent.

An agent without a working model responds to every prompt with an error, or with the error as its
reply. The failure of another turn is evidence only if this one succeeded.
"""

from typing import Final

from acp_conformance.peer import Expect
from acp_conformance.peer.context import CaseOutcome
from acp_conformance.peer.errors import (
    CaseSkippedError,
    ResponseTimeoutError,
    SharedProcessConflictError,
)
from acp_conformance.suites.agent.support.session import TOOL_UPDATES, Session, Turn
from acp_conformance.suites.agent.support.session_setup import log_in
from acp_fake_agent import cues
from acp_harness.printable import escape_text
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, INVALID_PARAMS, METHOD_NOT_FOUND

MARKER_WORD: Final = "marmalade"
SAY: Final = {"say": MARKER_WORD}

_MODEL_REMEDY: Final = "check the agent's API key and model, or use --mock-model"
_OUTPUT_UPDATES: Final = (
    *("agent_message_chunk", "agent_thought_chunk", "plan", "plan_update"),
    *("agent_message", "agent_thought"),
    *TOOL_UPDATES,
)


def has_said_marker(turn: Turn) -> bool:
    """Return whether the reply holds `MARKER_WORD`, other than by echoing the prompt."""
    return MARKER_WORD in turn.get_text() and cues.CUE_PREFIX not in turn.get_text()


async def run_smoke_turn(session: Session) -> None:
    """Run the turn in `session`, logging in if necessary. Raises unless it succeeds."""
    agent, config = session.agent, session.agent.pool.config
    turn = await session.run_turn(SAY)
    if turn.error_code == AUTH_REQUIRED:
        turn.call.expect = Expect.ANY_RESPONSE
        await log_in(agent, config.auth_method)
        turn = await session.run_turn(SAY)
    if _is_refused(turn):
        turn.report_end("prompt.text", "a stop reason")
    if not turn.has_succeeded:
        raise SharedProcessConflictError(
            f"a plain prompt gets {turn.describe_end()}", _MODEL_REMEDY
        )
    if notice := turn.failure_notice:
        raise CaseSkippedError(
            f"a plain prompt fails: {escape_text(notice, limit=200)}", _MODEL_REMEDY
        )


def evaluate_smoke_turn(turn: Turn, outcome: CaseOutcome) -> None:
    """Decide whether a failed smoke `turn` shows a violation, or only a missing or slow model.

    In the second case the run gets a fatal error, and `outcome` loses its prompt findings.
    """
    pool, process = turn.agent.pool, turn.agent.process
    if pool.mock and not pool.mock.server.prompted and not pool.config.free_prompts:
        raise process.build_fatal_error(
            "the first prompt did not reach the mock model, so the agent may be using a real one; "
            "point it at {model_url} or $ACP_MOCK_MODEL_URL, or leave out --mock-model"
            + ("" if turn.has_succeeded else f"; the prompt got {turn.describe_end()}")
        )
    if isinstance(outcome.error, ResponseTimeoutError):
        shows_activity = turn.has_ended or turn.get_updates(*_OUTPUT_UPDATES)
        if pool.config.scripted or not shows_activity or has_said_marker(turn):
            return
        timeout = f"{pool.timeouts.response:g} s"
        reason = f"a plain prompt did not end within {timeout}, in two processes"
        outcome.error = CaseSkippedError(reason, "raise --timeout, or use --mock-model")
    elif not (turn.has_ended and outcome.error) or _is_refused(turn):
        return
    assert isinstance(outcome.error, CaseSkippedError)
    outcome.violations.clear()
    _, reason, remedy = outcome.error.skip_reason
    pool.deferred_error = process.build_fatal_error(f"{reason}; {remedy}")


def _is_refused(turn: Turn) -> bool:
    """Return whether the error rejects text prompts as such. Other errors may be the model's."""
    is_model_free = turn.agent.pool.config.free_prompts
    return turn.error_code in (METHOD_NOT_FOUND, *[INVALID_PARAMS] * is_model_free)
