"""Connects the cases to pytest. The first test starts all the cases that will follow it."""

from collections.abc import Callable, Iterator

import pytest

from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.run.cases import get_case
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import ResultCollector
from acp_conformance.suites.agent.support.case import CASES
from acp_conformance.suites.agent.support.scheduler import Case, CaseScheduler
from acp_harness.rules import Checker


@pytest.fixture(scope="session")
def report_agent_case(
    request: pytest.FixtureRequest,
    run_config: RunConfig,
    result_collector: ResultCollector,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Callable[[Case], None]]:
    """A function that waits for a case and passes its outcome to the collector."""
    schedulers: list[CaseScheduler] = []

    def report_case(case: Case) -> None:
        if not any(case in scheduler.pending for scheduler in schedulers):
            cases = _get_remaining_cases(case, request.session, run_config.protocol_version)
            schedulers.append(CaseScheduler(cases, run_config, tmp_path_factory.mktemp("agent")))
        scheduler = next(scheduler for scheduler in schedulers if case in scheduler.pending)
        outcome = scheduler.get_outcome(case)
        if not scheduler.pending or isinstance(outcome.error, SubjectUnavailableError):
            for transcript in scheduler.transcripts:  # For the agent's name and message labels.
                result_collector.watch_connection(transcript, Checker())
        result_collector.current.withheld_variables = scheduler.withheld_variables
        result_collector.current.missing_tools = scheduler.missing_tools.copy()
        result_collector.add_outcome(outcome)

    yield report_case
    for scheduler in schedulers:
        scheduler.stop_cases()


def _get_remaining_cases(case: Case, session: pytest.Session, version: int) -> list[Case]:
    """Return `case` and the cases that this process is certain to run after it."""
    tests = (
        getattr(item, "function", None)
        for item in session.items
        if (declared := get_case(item)) and declared.selected_version in (None, version)
    )
    cases = [CASES[test] for test in tests if test in CASES]
    cases = cases[cases.index(case) :]
    worker_input = getattr(session.config, "workerinput", None)
    if worker_input is None:
        return cases
    # An xdist worker collects every test, and receives its share incrementally.
    if any(argument.endswith(("loadfile", "loadscope")) for argument in worker_input["mainargv"]):
        return [other for other in cases if other.body.__module__ == case.body.__module__]
    return [case]
