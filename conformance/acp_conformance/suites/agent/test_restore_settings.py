"""The system prompt and the roots of a request that restores a closed session."""

from acp_conformance.peer import Expect
from acp_conformance.peer.errors import NotApplicableError
from acp_conformance.suites.agent.support.actions import open_stored_session, send_rejected_request
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Session
from acp_conformance.suites.agent.support.session_setup import build_setup_params
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.protocol import V1
from acp_harness.protocol.builders import build_text_block
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.rules.state import RESTORE_METHODS
from acp_harness.wire.transcript import Message

SYSTEM_PROMPT, ROOTS = "session.systemPrompt", "session.additionalDirectories"


@case("sysprompt.append", "sysprompt.rejects", "roots.accepted", prompts=2)
async def test_restoring_with_each_setting(context: AgentContext) -> None:
    """A refusal counts only if the same request succeeds without the setting."""
    agent, settings = await context.connect_shared(), dict[str, Message]()
    methods = list(filter(agent.supports_feature, RESTORE_METHODS))
    if agent.supports_feature(SYSTEM_PROMPT):
        settings["sysprompt.append"] = _build_system_prompt(build_text_block("Be brief."))
    if agent.supports_feature(ROOTS) and context.pool.shares_files:
        settings["roots.accepted"] = {
            "additionalDirectories": [str(context.pool.create_directory())]
        }
    if not (methods and settings):
        raise NotApplicableError("the agent restores no session with a system prompt or roots")
    session = await open_stored_session(context, agent)
    setup, expect = build_setup_params(session.cwd), Expect.RESULT_OR_REFUSAL
    for method in methods:
        for rule, setting in settings.items():
            await _close_if_supported(session)
            call = await session.call_method(method, expect, **setup, **setting)
            if not call.ok and (await session.call_method(method, expect, **setup)).ok:
                agent.report_response(rule, f"a result for {method} with {min(setting)}", call)
    if agent.supports_feature(SYSTEM_PROMPT):
        await _check_rejection_restores_nothing(session, methods[-1])


async def _check_rejection_restores_nothing(session: Session, method: str) -> None:
    """Only v2 forbids a prompt to a closed session, so only there can one show a resume."""
    agent, invalid = session.agent, _build_system_prompt({"type": f"_{NONEXISTENT_MARKER}"})
    await _close_if_supported(session)
    params = session.build_params(**build_setup_params(session.cwd, **invalid))
    call = await send_rejected_request(agent, method, params)
    if not call.ok and agent.protocol is not V1:
        prompt = await session.send_unchecked_prompt(SAY)
        if prompt.ok:
            expected = "an inactive session after a rejected system prompt"
            agent.report_response("sysprompt.rejects", expected, prompt, call.response_index)


async def _close_if_supported(session: Session) -> None:
    """The clean-up closes the session again, because it may have been restored since."""
    if session.agent.supports_feature("session/close"):
        await session.agent.call_method(
            "session/close", session.build_params(), Expect.RESULT_OR_REFUSAL
        )


def _build_system_prompt(block: Message) -> Message:
    return {"systemPrompt": {"mode": "append", "content": [block]}}
