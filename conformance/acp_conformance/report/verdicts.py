"""Derives the verdict on each rule from the results of all cases.

The report does not depend on the order in which workers delivered those results.
"""

import errno
import os
import re
import shlex
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

from acp_conformance.peer.results import SkipReason, Violation
from acp_conformance.report.excerpt import build_excerpt, format_offending_message, get_stderr_tail
from acp_conformance.report.model import Failure, Problem, Report, RuleResult
from acp_conformance.run.cli_mapping import build_command_line, get_subject_command
from acp_conformance.run.config import RunConfig
from acp_conformance.run.message_labels import CONNECTION_LABEL, get_message_labels
from acp_conformance.run.redaction import ReportRedactor
from acp_conformance.run.result_collector import CaseResult
from acp_conformance.run.selection import get_rule_ids, is_case_needed
from acp_harness.rules import RULES, SPEC_REVISION, Rule
from acp_harness.rules.clauses import LEVELS
from acp_harness.wire.transcript import AGENT

MAX_FAILURES_PER_LABEL = 3
MAX_PROBLEM_LENGTH = 4000


class ViolationOccurrence(NamedTuple):
    """A violation, and the case that observed it."""

    violation: Violation
    case: CaseResult


class FailureExample(NamedTuple):
    """A failure that needs a cassette, with the file's base name and the redacted evidence."""

    name: str
    failure: Failure
    violation: Violation


class ReportBuilder:
    """Builds the report of one run of the subcommand `tool`."""

    def __init__(self, tool: str, config: RunConfig, strict: bool = False) -> None:
        self.tool, self.config, self.strict = tool, config, strict
        self.redactor = ReportRedactor(config)
        self.examples: list[FailureExample] = []

    def build_report(self, results: Sequence[CaseResult], seconds: float = 0.0) -> Report:
        """Return the verdict on every selected rule, for each protocol version in `results`."""
        by_version = defaultdict(list)
        for result in sorted(results, key=lambda result: result.name):
            by_version[result.protocol_version].append(result)
        report, *others = (
            self._build_version_report(number, by_version[number], seconds)
            for number in sorted(by_version) or [CaseResult.protocol_version]
        )
        report.other_versions = others
        return report

    def _build_version_report(
        self, protocol_version: int, results: list[CaseResult], seconds: float
    ) -> Report:
        config, occurrences = self.config, defaultdict(list)
        for result in results:
            for violation in result.violations:
                if violation.finding.side == config.side:
                    occurrences[violation.finding.rule].append(
                        ViolationOccurrence(violation, result)
                    )
        labels: dict[int, list[str]] = {}
        rules = [
            self._build_rule_result(
                RULES[id].select_version(protocol_version),
                self._group_failures(occurrences[id], labels),
                results,
            )
            for id in get_rule_ids(config.side)
            if config.includes_rule(id) and protocol_version in RULES[id].versions
        ]
        subject = next((result.subject for result in results if result.subject), None)
        return Report(
            harness=version("acp-harness"),
            tool=self.tool,
            protocol_version=protocol_version,
            spec_revision=SPEC_REVISION,
            side=config.side,
            command=self.redactor.format_command(get_subject_command(config)),
            subject=subject and self.redactor.redact_line(subject, 100),
            seconds=round(seconds, 2),
            strict=self.strict,
            rules=rules,
            skipped_rules=[
                id for id in config.skipped_rules if protocol_version in RULES[id].versions
            ],
            capabilities=self._merge_capabilities(results),
            missing_tools={
                step: list(map(self.redactor.redact_line, tools))
                for result in results
                for step, tools in sorted(result.missing_tools.items())
            },
            problems=self._find_problems(results) or self._require_a_verdict(rules, results),
        )

    def _merge_capabilities(self, results: Sequence[CaseResult]) -> list[str] | None:
        if self.tool.startswith("fuzz"):
            return None
        paths = {path for result in results for path in result.capabilities}
        return sorted(self.redactor.redact_line(path, 100) for path in paths)

    def _build_rule_result(
        self, rule: Rule, failures: list[Failure], cases: Sequence[CaseResult]
    ) -> RuleResult:
        outcome: dict[str, Any] = {"verdict": "passed"}
        if any(failure.fails for failure in failures):
            outcome = {"verdict": "failed"}
        elif failures:
            outcome = {"verdict": "warned" if failures[0].level == "SHOULD" else "noted"}
        elif rule.observability == "no":
            outcome = {"verdict": "not-observable", "reason": "the wire cannot show it"}
        elif not any(rule.id in case.exercised for case in cases):
            skip = self._find_skip_reason(rule, cases)
            outcome = {
                "verdict": "not-exercised",
                "skip_kind": "not-tested" if skip.applicable else "not-applicable",
                "reason": self.redactor.redact_line(skip.reason),
                "remedy": self.redactor.redact_line(skip.remedy) or None,
            }
        copied = ("id", "section", "level", "basis", "summary", "quote", "spec", "recent")
        return RuleResult(
            **{name: getattr(rule, name) for name in copied},
            our_reading=rule.level_is_inferred,
            failures=failures,
            **outcome,
        )

    def _find_skip_reason(self, rule: Rule, cases: Sequence[CaseResult]) -> SkipReason:
        """Return the commonest reason. "Not applicable" counts only if every case says so."""
        reasons = Counter(
            case.unexercised[rule.id] for case in cases if rule.id in case.unexercised
        )
        if reasons:
            return max(reasons, key=lambda reason: (reason.applicable, reasons[reason]))
        if any(case.fatal_error for case in cases):
            return SkipReason(True, "the run stopped early")
        if any(case.crash and rule.id in case.declared for case in cases):
            return SkipReason(True, "its case crashed")
        remedy = ""
        if self.config.cases:
            remedy = "drop --case"
        elif self.tool == "lint":
            remedy = "run check" if self.config.side == AGENT else "run check-client"
        elif self.tool == "check" and rule.observability == "tool" and not self.config.scripted:
            remedy = "try --mock-model"
        return SkipReason(True, "no traffic that it applies to occurred", remedy)

    def _group_failures(
        self, occurrences: list[ViolationOccurrence], labels: dict[int, list[str]]
    ) -> list[Failure]:
        """Build one failure per level, label and expectation. `labels` caches by transcript id."""
        groups: dict[tuple[int, str], dict[str, list[ViolationOccurrence]]] = defaultdict(dict)
        for occurrence in sorted(occurrences, key=_rank_example):
            finding, transcript, _ = occurrence.violation
            if id(transcript) not in labels:
                labels[id(transcript)] = get_message_labels(transcript)
            label = labels[id(transcript)][finding.entries[-1]] if finding.entries else None
            label = occurrence.case.cause or label or CONNECTION_LABEL
            group = groups[LEVELS.index(finding.level), label]
            key = finding.clause + re.sub(r"\d+", "0", finding.expected)
            if key not in group and len(group) == MAX_FAILURES_PER_LABEL:
                key = next(iter(group))
            group.setdefault(key, []).append(occurrence)
        return [
            self._build_failure(duplicates[0], label, len(duplicates))
            for (_, label), group in sorted(groups.items())
            for duplicates in group.values()
        ]

    def _build_failure(self, example: ViolationOccurrence, label: str, count: int) -> Failure:
        redactor, case = self.redactor, example.case
        violation = redactor.redact_violation(example.violation)
        finding = violation.finding
        failure = Failure(
            level=finding.level,
            basis=finding.basis,
            requirement=finding.requirement,
            quote=finding.quote,
            spec=finding.spec,
            expected=redactor.redact_line(finding.expected),
            got=redactor.redact_line(finding.got),
            place=redactor.redact_line(label, 100),
            case=redactor.redact_line(case.name),
            count=count,
            fails=finding.level == "MUST" or (self.strict and finding.level == "SHOULD"),
            lines=build_excerpt(violation),
            message=format_offending_message(violation),
            rerun=redactor.format_command(case.rerun or self._build_rerun(finding.rule, case)),
        )
        failure.set_violation(violation)
        if _is_runtime_failure(violation):
            failure.stderr = get_stderr_tail(violation.transcript)
            failure.withheld_variables = list(map(redactor.redact_line, case.withheld_variables))
        name = "-".join(filter(None, (finding.rule, case.cause)))
        self.examples.append(FailureExample(name, failure, violation))
        return failure

    def _build_rerun(self, rule: str, case: CaseResult) -> tuple[str, ...]:
        """Cases share processes, so a case that does not declare `rule` may not be the cause."""
        patterns = self.config.cases or (() if is_case_needed(case.declared, [rule]) else ("*",))
        options = [*["--strict"] * self.strict, "--rule", rule]
        options += [argument for pattern in patterns for argument in ("--case", pattern)]
        config = replace(self.config, protocol_version=case.protocol_version)
        return build_command_line(self.tool, config, *options)

    def _find_problems(self, results: Sequence[CaseResult]) -> list[Problem]:
        if error := next((result.fatal_error for result in results if result.fatal_error), None):
            message = self.redactor.redact_lines(error, MAX_PROBLEM_LENGTH)
            if withheld := sorted({name for case in results for name in case.withheld_variables}):
                message += (
                    f"\n  Withheld variables: {self.redactor.redact_line(', '.join(withheld))}"
                )
            return [Problem(message=message)]
        names = {result.crash: result.name for result in reversed(results) if result.crash}
        problems = [self._describe_crash(name, crash) for crash, name in reversed(names.items())]
        return list({problem.message: problem for problem in problems}.values())

    def _describe_crash(self, case_name: str, traceback: str) -> Problem:
        for code in (errno.ENOSPC, errno.EDQUOT):
            if f"[Errno {code}]" in traceback:
                message = f"{tempfile.gettempdir()}: {os.strerror(code)}; free some, or set TMPDIR"
                return Problem(message=self.redactor.redact_line(message))
        cause = traceback.strip().rpartition("\n")[2]
        message = f"internal error in {case_name}, not a verdict on the {self.config.side}: {cause}"
        return Problem(
            message=self.redactor.redact_line(message),
            traceback=self.redactor.redact_lines(traceback),
        )

    def _require_a_verdict(self, rules: list[RuleResult], cases: Sequence[object]) -> list[Problem]:
        if any(rule.reason is None for rule in rules):
            return []
        if self.config.cases and not cases:
            cause = f"no case is named {' or '.join(map(shlex.quote, self.config.cases))}"
        else:
            cause = "; ".join(f"{rule.id}: {rule.skip_description}" for rule in rules[:3])
            cause += f"; and {len(rules) - 3} more" if len(rules) > 3 else ""
        message = f"no rule was checked ({cause or 'none applies to this protocol version'})"
        return [Problem(message=self.redactor.redact_line(message, MAX_PROBLEM_LENGTH))]


def _rank_example(occurrence: ViolationOccurrence) -> tuple[bool, int, str]:
    """Prefer a case that declares the rule, then the shortest transcript prefix."""
    finding, case = occurrence.violation.finding, occurrence.case
    return finding.rule not in case.declared, max(finding.entries, default=0), case.name


def _is_runtime_failure(violation: Violation) -> bool:
    """Return whether the subject hung, exited or returned an error, which stderr may explain."""
    finding, transcript, _ = violation
    if finding.basis == "functional" or not finding.entries:
        return True
    sender, event, *_ = transcript[finding.entries[-1]]
    return sender != finding.side or not isinstance(event, dict) or "error" in event
