"""Declares a case of the agent suite as a pytest test."""

from collections.abc import Callable
from typing import Any

from acp_conformance.run.cases import ALL_VERSIONS, declare_test, get_case_versions
from acp_conformance.suites.agent.support.scheduler import Case, CaseBody

CASES: dict[Any, Case] = {}
"""By the pytest function that represents each case."""


def case(
    *rules: str, prompts: int = 0, last: bool = False, versions: tuple[int, ...] = ALL_VERSIONS
) -> Callable[[CaseBody], Any]:
    """Turn a coroutine function that takes an `AgentContext` into a pytest test.

    `rules` are those that it exercises. `prompts` is the most that it sends to a real model. With
    `last`, it starts after all other cases have ended. It runs in those of the protocol `versions`
    that have any of its rules.
    """
    versions = get_case_versions(rules, versions)

    def declare_case(body: CaseBody) -> Any:
        def test(report_agent_case: Callable[[Case], None]) -> None:
            report_agent_case(CASES[test])

        CASES[test] = Case(body, rules, prompts, last, versions)
        return declare_test(test, body, rules, prompts, versions)

    return declare_case
