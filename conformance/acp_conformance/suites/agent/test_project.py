"""Runs the agent cases that the modules of `--plugin` have declared."""

from functools import wraps
from typing import Any

from acp_conformance.project import Agent
from acp_conformance.project.registry import NO_CHECK_REASON, PROJECT_CASES, ProjectCase
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_harness.wire.transcript import AGENT


def build_test(declared: ProjectCase) -> Any:
    """Return a pytest test that runs `declared` in a new session of a new process."""

    @wraps(declared.body)
    async def run_project_case(context: AgentContext) -> None:
        await context.require_sessions()
        if declared.prompt_count:
            await context.require_working_model()
        agent = await context.connect_new()
        session = await context.open_session(agent)

        async def run_turn(text: str) -> str:
            if len(session.turns) >= declared.prompt_count:
                raise ValueError(f"the case exceeds agent_case(prompts={declared.prompt_count})")
            return (await session.run_turn(text=text)).get_text()

        capabilities = agent.protocol.get_capabilities(AGENT, agent.process.initialize_result)
        await declared.body(
            Agent(declared.rule, agent, session.id, capabilities, run_turn=run_turn)
        )
        context.skip_rules(NO_CHECK_REASON, *{declared.rule.id} - agent.exercised)

    return case(declared.rule.id, prompts=declared.prompt_count)(run_project_case)


globals().update({name: build_test(declared) for name, declared in PROJECT_CASES[AGENT].items()})
