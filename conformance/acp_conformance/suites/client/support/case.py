"""Declares a case of the client suite as a pytest test."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from acp_conformance.run.cases import ALL_VERSIONS, Case, declare_test, get_case_versions
from acp_conformance.suites.client.support.case_context import ClientContext

CaseBody: TypeAlias = Callable[[ClientContext], Awaitable[None]]

CASES: dict[CaseBody, Case] = {}


def case(*rules: str, versions: tuple[int, ...] = ALL_VERSIONS) -> Callable[[CaseBody], Any]:
    """Turn a coroutine function that takes a `ClientContext` into a pytest test of `rules`.

    It runs in those of the protocol `versions` that have any of its rules.
    """
    versions = get_case_versions(rules, versions)

    def declare_case(body: CaseBody) -> Any:
        def test(report_client_case: Callable[[CaseBody], None]) -> None:
            report_client_case(body)

        CASES[body] = Case(body.__name__, rules, 0, versions)
        return declare_test(test, body, rules, versions=versions)

    return declare_case
