"""Runs the client cases that the modules of `--plugin` have declared."""

from functools import wraps
from typing import Any

from acp_conformance.project import Subject
from acp_conformance.project.registry import NO_CHECK_REASON, PROJECT_CASES, ProjectCase
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_harness.wire.transcript import CLIENT


def build_test(declared: ProjectCase) -> Any:
    """Return a pytest test that runs `declared` during an open turn of the client."""

    @wraps(declared.body)
    async def run_project_case(context: ClientContext) -> None:
        turn = await context.open_turn()
        capabilities = turn.agent.client_capabilities
        await declared.body(Subject(declared.rule, turn, turn.session_id, capabilities))
        context.skip_rules(NO_CHECK_REASON, *{declared.rule.id} - turn.exercised)

    return case(declared.rule.id)(run_project_case)


globals().update({name: build_test(declared) for name, declared in PROJECT_CASES[CLIENT].items()})
