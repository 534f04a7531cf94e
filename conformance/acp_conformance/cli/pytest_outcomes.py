"""Runs a suite inside a user's own pytest session: a case fails if it observed a violation.

`acp_conformance.run.plugin` loads this module when `acp-harness check` did not start pytest.
"""

import shlex
from collections.abc import Generator
from dataclasses import replace
from functools import cached_property

import click
import pytest

from acp_conformance.cli import options
from acp_conformance.report.baseline import mark_known_failures
from acp_conformance.report.model import Report
from acp_conformance.report.publish import load_baseline
from acp_conformance.report.terminal import format_rule_details
from acp_conformance.report.verdicts import ReportBuilder
from acp_conformance.run.cases import Case, get_case
from acp_conformance.run.cli_mapping import build_run_config, format_prompt_notice
from acp_conformance.run.plugin import COLLECTOR, CONFIG
from acp_conformance.run.redaction import ReportRedactor
from acp_conformance.run.result_collector import ResultCollector
from acp_conformance.run.suite import find_start_error
from acp_conformance.run.versions import select_versions
from acp_harness.command_line import describe_error
from acp_harness.wire.transcript import AGENT, CLIENT, Side

OPTIONS: dict[Side, str] = {AGENT: "--acp-check", CLIENT: "--acp-check-client"}


class RuleWarning(UserWarning):
    """The subject violated a rule at a level that only warns."""


def pytest_configure(config: pytest.Config) -> None:
    plugin = OutcomePlugin(config)
    config.pluginmanager.register(plugin)
    config.stash[CONFIG] = plugin.run_config


class OutcomePlugin:
    """Converts case results to pytest outcomes. Takes the options of `check`, except reports."""

    def __init__(self, config: pytest.Config) -> None:
        sides = [side for side, option in OPTIONS.items() if config.getoption(option) is not None]
        if len(sides) > 1:
            raise pytest.UsageError(f"give {' or '.join(OPTIONS.values())}, not both")
        side = sides[0] if sides else AGENT
        option = OPTIONS[side]
        try:
            # An empty value is an empty command, which must not select the built-in fake.
            argv = (shlex.split(config.getoption(option)) or ["--"]) if sides else []
            values = _build_parser(side).make_context(option, argv).params
            self.run_config = build_run_config(side, values)
            self._baseline = load_baseline(self.run_config, values)
        except (click.ClickException, ValueError, OSError) as error:
            raise pytest.UsageError(f"{option}: {describe_error(error)}") from None
        if start_error := find_start_error(self.run_config):
            raise pytest.UsageError(f"{option}: {start_error}")
        self._strict = values["strict"]
        self._requested_version = values["protocol_version"]
        self._collectors: dict[int, ResultCollector] = {}

    @cached_property
    def _versions(self) -> list[int]:
        """Evaluated only if a case is collected, because it starts the subject."""
        required = self._baseline.protocol_versions if self._baseline else ()
        return select_versions(self.run_config, self._requested_version, required_versions=required)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Repeat each case for each version. The lowest version keeps the case's plain id."""
        if "run_config" in metafunc.fixturenames:
            params = [
                pytest.param(
                    version,
                    id=f"v{version}" if index else pytest.HIDDEN_PARAM,
                    marks=pytest.mark.selected_version(version),
                )
                for index, version in enumerate(self._versions)
            ]
            metafunc.parametrize("run_config", params, indirect=True, scope="session")

    def pytest_report_collectionfinish(self, items: list[pytest.Item]) -> str | list[str]:
        prompt_count = sum(case.prompts for item in items if (case := get_case(item)))
        return format_prompt_notice(self.run_config, prompt_count) or []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        """Switch the values of the fixtures to the version of `item`."""
        case = get_case(item)
        version = (case and case.selected_version) or self.run_config.protocol_version
        config = item.config.stash[CONFIG] = replace(self.run_config, protocol_version=version)
        item.config.stash[COLLECTOR] = self._collectors.setdefault(version, ResultCollector(config))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Decide the outcome of a case that ran to its end."""
        yield
        if not (case := get_case(item)):
            return
        result = item.config.stash[COLLECTOR].current
        report, failures = self._drain_results(case, item)
        rules = [rule for version_report in report.all_versions for rule in version_report.rules]
        if failures:
            pytest.fail(failures, pytrace=False)
        if known := [rule.id for rule in rules if rule.is_known]:
            pytest.xfail(f"known failure of {', '.join(known)}")
        if case.rules and set(case.rules) <= result.unexercised.keys() - result.exercised:
            reason = result.unexercised[case.rules[0]].reason
            pytest.skip(ReportRedactor(self.run_config).redact_line(reason))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Fail a phase whose violations `pytest_runtest_call` did not see."""
        outcome = yield
        if (case := get_case(item)) and (outcome.when == "teardown" or not outcome.passed):
            is_fatal = item.config.stash[COLLECTOR].current.fatal_error
            _, failures = self._drain_results(case, item)
            if failures and (is_fatal or not outcome.failed):
                outcome.outcome, outcome.longrepr = "failed", failures
            elif outcome.skipped and isinstance(outcome.longrepr, tuple):
                _mark_skipped(outcome, item, outcome.longrepr[2])
        return outcome

    def _drain_results(self, case: Case, item: pytest.Item) -> tuple[Report, str]:
        """Issue the new warnings, and return the report with the text of its new failures.

        A version's shared processes end during the first item of the next, so all are drained.
        """
        results = [each.drain_result(case.name, case.rules) for each in self._collectors.values()]
        tool = options.CHECK_TOOLS[self.run_config.side]
        report = ReportBuilder(tool, self.run_config, self._strict).build_report(results)
        if self._baseline:
            mark_known_failures(self._baseline, report)
        fatal_versions = {result.protocol_version for result in results if result.fatal_error}
        failures = []
        for version_report in report.all_versions:
            for rule in version_report.violated_rules:
                if rule.new_failures:
                    failures.append(format_rule_details(version_report, rule))
                elif rule.verdict == "warned" and not rule.is_accepted:
                    item.warn(RuleWarning(format_rule_details(version_report, rule)))
            if version_report.protocol_version in fatal_versions:
                item.session.shouldstop = version_report.problems[0].message
                failures.append(version_report.problems[0].message)
        return report, "\n\n".join(failures)


def _mark_skipped(outcome: pytest.TestReport, item: pytest.Item, reason: str) -> None:
    """Report the skip at the case's location, not at the line that raised it."""
    outcome.outcome = "skipped"
    outcome.longrepr = (str(item.path), (item.location[1] or 0) + 1, reason)


def _build_parser(side: Side) -> click.Command:
    @click.command(cls=options.SubjectCommand, add_help_option=False)
    @options.add_subject_options(side)
    @options.add_logout_option
    @options.add_selection_options
    @options.add_gate_options
    def parse_options(**values: object) -> None:
        """Only parsed, never invoked."""

    return parse_options
