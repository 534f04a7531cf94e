"""The first cases for an agent: one plain session and one plain prompt, with the full timeout."""

from collections.abc import Callable
from typing import Final

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.campaign import Campaign
from acp_conformance.fuzz.case import Case, Line
from acp_conformance.fuzz.oracle import ObservedFailure
from acp_conformance.peer import Call
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.peer.formatting import describe_response, format_output_tails
from acp_harness.wire.jsonrpc import AUTH_REQUIRED

_SESSION_CASE: Final = (Line(messages.build_session_request()),)
_PROMPT: Final = messages.build_prompt(messages.get_session_placeholder(), messages.SAY_STEP)


async def probe_agent(campaign: Campaign, has_reached_mock: Callable[[], object] | None) -> None:
    """Check that sessions work, and prompts if the budget allows any.

    If either gets an error, the search continues without it, and the run cannot pass. Raises
    `SubjectUnavailableError` if `has_reached_mock` is given and returns false after the prompt.
    """
    budget = campaign.budget
    call, failures = await _execute_probe(campaign, _SESSION_CASE)
    if call and call.ok and budget.prompts:
        await campaign.investigate_failures(_SESSION_CASE, failures)
        case: Case = (*_SESSION_CASE, Line(_PROMPT))
        call, failures = await _execute_probe(campaign, case)
        if has_reached_mock and not has_reached_mock():
            raise SubjectUnavailableError(
                "the agent did not call the mock model, so it may be using a real one; point it at "
                "{model_url} or $ACP_MOCK_MODEL_URL, or leave out --mock-model. "
                + _describe_outcome(campaign, call)
            )
    else:
        case, budget.prompts = _SESSION_CASE, 0
    if call and call.done and not call.ok:
        remedy = "; log in, or pass --auth-method" if call.code == AUTH_REQUIRED else ""
        campaign.incomplete_reason = _describe_outcome(campaign, call) + remedy
        budget.prompts = 0
    else:
        await campaign.investigate_failures(case, failures)


async def _execute_probe(
    campaign: Campaign, case: Case
) -> tuple[Call | None, list[ObservedFailure]]:
    """Return the last call that `case` made, and its failures."""
    campaign.budget.consume_budget(case)
    failures = await campaign.oracle.find_failures(case, full_timeout=True)
    assert campaign.oracle.last_executor
    sent = campaign.oracle.last_executor.sent
    return sent[-1].call if sent else None, failures


def _describe_outcome(campaign: Campaign, call: Call | None) -> str:
    assert campaign.oracle.last_executor
    tails = format_output_tails(campaign.oracle.last_executor.connection.peer)
    return (f"{call.method} got {describe_response(call)}" if call else "Nothing was sent") + tails
