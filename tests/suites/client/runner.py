"""Runs cases of the client suite in this process, which saves one pytest start per run."""

import asyncio
import pkgutil
from functools import partial
from importlib import import_module

from acp_conformance.peer.context import run_case
from acp_conformance.peer.errors import CaseSkippedError, SubjectUnavailableError
from acp_conformance.report.verdicts import ReportBuilder
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import ResultCollector
from acp_conformance.suites import client
from acp_conformance.suites.client.support.case import CASES
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.client_runner import ClientRunner
from acp_harness.rules import RULES

OBSERVABLE_RULES = {
    version: {
        rule.id
        for rule in RULES.values()
        if "client" in rule.sides and rule.observability != "no" and version in rule.versions
    }
    for version in (1, 2)
}
OBSERVABLE_RULES[2].discard("path.line-one-based")  # No v2 message of a client has a line number.

for module in pkgutil.iter_modules(client.__path__):
    import_module(f"{client.__name__}.{module.name}")


def run_cases(directory, command, *selectors, **settings):
    """Return the report on the cases that match a selector (a rule or part of a name), or all."""
    config, results = collect_results(directory, command, *selectors, **settings)
    return ReportBuilder("check-client", config).build_report(results)


def collect_results(directory, command, *selectors, **settings):
    """Like `run_cases`, but return the configuration and the result of each case."""
    (workspace := directory / "workspace").mkdir(exist_ok=True)
    config = RunConfig(tuple(command), "client", **{"cwd": str(workspace)} | settings)
    cases = {
        body: case.rules
        for body, case in CASES.items()
        if config.protocol_version in case.versions
        and (not selectors or any(text in case.rules or text in case.name for text in selectors))
    }
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as loop:
        results = loop.run(_run_sequentially(cases, config))
    assert list(workspace.iterdir()) == []
    return config, results


async def _run_sequentially(cases, config):
    collector, results = ResultCollector(config), []
    runner = ClientRunner(config, collector)
    try:
        for body, rules in cases.items():
            try:
                collector.add_outcome(await run_case(body, partial(ClientContext, runner)))
            except CaseSkippedError as error:
                collector.mark_skipped(error.skip_reason, *rules)
            results.append(collector.drain_result(body.__name__, rules))
    except SubjectUnavailableError as error:
        collector.current.fatal_error = str(error)
    finally:
        await runner.close()
    return [*results, collector.drain_result("end")]


def get_failures(report):
    return {rule.id: rule.failures for rule in report.rules if rule.failures}


def get_skip_reasons(report):
    return {rule.id: rule.reason for rule in report.rules if rule.verdict == "not-exercised"}
