"""Runs cases of the agent suite in this process, which saves one pytest start per run."""

import json
import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from acp_conformance.peer.errors import CaseSkippedError, SubjectUnavailableError
from acp_conformance.run.config import RunConfig
from acp_conformance.suites import agent
from acp_conformance.suites.agent.support.case import CASES
from acp_conformance.suites.agent.support.scheduler import CaseScheduler
from acp_fake_agent.shims import build_fake_command

for module in pkgutil.iter_modules(agent.__path__):
    import_module(f"{agent.__name__}.{module.name}")

ALL_CASES = list(dict.fromkeys(CASES.values()))


class RunResult(NamedTuple):
    violations: list
    exercised: set
    skip_reasons: dict
    fatal_error: str | None

    @property
    def findings(self):
        return [violation.finding for violation in self.violations]

    @property
    def violated_rules(self):
        return {finding.rule for finding in self.findings}

    @property
    def failed_rules(self):
        return {finding.rule for finding in self.findings if finding.level == "MUST"}


def build_fake(directory, *options, **scenario):
    """Return the command of a fake that stores its sessions in `directory`."""
    if scenario:
        (directory / "scenario.json").write_text(json.dumps(scenario))
        options += ("--scenario", directory / "scenario.json")
    return build_fake_command("--state", directory / "state", *options, "acp")


def build_script_command(name, *arguments):
    """Return the command of one of the small agents in this directory."""
    path = Path(__file__).with_name(f"{name}.py")
    return [sys.executable, "-I", "-S", str(path), *map(str, arguments)]


def find_cases(*names):
    return [case for case in ALL_CASES if case.body.__name__.removeprefix("test_") in names]


def run_cases(directory, command, *rules, cases=ALL_CASES, **settings):
    """Run those of `cases` that declare any of `rules`, or all of them."""
    config = RunConfig(tuple(command), cwd=str(directory), **{"free_prompts": True} | settings)
    cases = [case for case in cases if not rules or set(rules) & set(case.rules)]
    cases = [case for case in cases if config.protocol_version in case.versions]
    (directory / "cases").mkdir()
    scheduler = CaseScheduler(cases, config, directory / "cases")
    try:
        outcomes = {case: scheduler.get_outcome(case) for case in cases}
    finally:
        scheduler.stop_cases()
    violations, exercised, skip_reasons, fatal_error = [], set(), {}, None
    for case, outcome in outcomes.items():
        violations += outcome.violations
        exercised |= outcome.exercised
        if isinstance(outcome.error, CaseSkippedError):
            skip_reasons |= dict.fromkeys(case.rules, outcome.error.skip_reason)
        elif isinstance(outcome.error, SubjectUnavailableError):
            fatal_error = str(outcome.error)
        elif outcome.error:
            raise outcome.error
        skip_reasons |= outcome.unexercised
    return RunResult(violations, exercised, skip_reasons, fatal_error)
