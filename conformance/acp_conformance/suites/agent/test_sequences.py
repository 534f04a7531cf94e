"""The fixed sequences of actions on several sessions. `fuzz` explores further ones."""

from acp_conformance.suites.agent.sequences.executor import run_sequence
from acp_conformance.suites.agent.sequences.invariants import (
    HISTORY,
    HONOURED,
    INDEPENDENT,
    OTHER_CANCEL,
    OTHER_PROMPT,
    USABLE,
)
from acp_conformance.suites.agent.sequences.model import FIXED_SEQUENCES, TABLE
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext


@case(USABLE, prompts=2)
async def test_cancelling_an_idle_session(context: AgentContext) -> None:
    await run_sequence(context, TABLE.parse_sequence(FIXED_SEQUENCES["idle-cancel"]))


@case(USABLE, prompts=3)
async def test_prompting_after_a_cancelled_turn(context: AgentContext) -> None:
    await run_sequence(context, TABLE.parse_sequence(FIXED_SEQUENCES["after-cancel"]))


@case(INDEPENDENT, OTHER_CANCEL, prompts=2)
async def test_acting_on_another_session(context: AgentContext) -> None:
    await run_sequence(context, TABLE.parse_sequence(FIXED_SEQUENCES["other-session"]))


@case(HONOURED, HISTORY, INDEPENDENT, OTHER_CANCEL, OTHER_PROMPT, USABLE, prompts=5)
async def test_permissions_and_history_of_two_sessions(context: AgentContext) -> None:
    """Uses its own process, where misrouted content can reach only sessions whose tags it knows."""
    await context.require_working_model()
    agent = await context.connect_new()
    for name in ("permissions", "restore"):
        await run_sequence(context, TABLE.parse_sequence(FIXED_SEQUENCES[name]), agent)
