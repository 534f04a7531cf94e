"""Compares a report with a baseline, and updates the baseline.

Only evidence removes anything from a baseline: an entry that the run could not observe is kept.
"""

from collections.abc import Sequence
from typing import Any, cast

from acp_conformance.report.baseline_file import (
    BaselineFile,
    BaselineSection,
    KnownFailure,
    normalize_name,
)
from acp_conformance.report.model import Report, RuleResult
from acp_conformance.run.message_labels import GENERIC_LABELS
from acp_conformance.run.result_collector import CaseResult
from acp_harness.rules import RULES


def mark_known_failures(baseline: BaselineFile, report: Report) -> None:
    """Set `known` on each failure in `report` that `baseline` accepts."""
    for version_report in report.all_versions:
        known = _get_section(baseline, version_report).known
        for rule in version_report.violated_rules:
            entries = [entry for entry in known if entry.rule == rule.id]
            for failure in rule.failures:
                failure.known = any(entry.accepts_label(failure.place) for entry in entries)


class BaselineComparison:
    """Compares the `report` of a complete run, for one protocol version, with its section."""

    def __init__(self, baseline: BaselineFile, report: Report, results: Sequence[CaseResult]):
        self._section = _get_section(baseline, report)
        self._tool = cast("Any", report.tool)
        self._rules = {rule.id: rule for rule in report.rules}
        self._cases = [case for case in results if case.protocol_version == report.protocol_version]
        self._labels = {
            normalize_name(label) for case in self._cases for label in case.observed_labels
        }

    def find_fixed(self) -> list[str]:
        """Return the known failures that the run would have observed, and that did not occur."""
        return [
            entry.rule if label is None else f"{entry.rule} in {label}"
            for entry in self._section.known
            for label in self._find_fixed_labels(entry)
        ]

    def find_no_longer_exercised(self) -> list[str]:
        """Return the selected rules that passed in the baseline and were not exercised now."""
        passed = self._section.passed.get(self._tool, [])
        return [id for id, rule in self._rules.items() if id in passed and rule.skip_kind]

    def build_updated_section(self) -> BaselineSection:
        """Return the section without what is fixed, and with this run's failures and passes."""
        known = []
        for entry in self._section.known:
            fixed = self._find_fixed_labels(entry)
            if fixed != [None]:
                labels = entry.labels and [label for label in entry.labels if label not in fixed]
                known.append(entry.model_copy(update={"labels": labels}))
        for rule in self._rules.values():
            if rule.new_failures:
                self._add_failures(known, rule)
        passed = {id for id, rule in self._rules.items() if rule.verdict == "passed"}
        for id in self._section.passed.get(self._tool, []):
            # A capability that is no longer advertised was observed; an untested rule was not.
            if id not in self._rules or self._rules[id].skip_kind == "not-tested":
                passed.add(id)
        return BaselineSection(
            known=sorted(known, key=lambda entry: entry.rule),
            passed=dict(sorted((self._section.passed | {self._tool: sorted(passed)}).items())),
        )

    def _add_failures(self, known: list[KnownFailure], rule: RuleResult) -> None:
        entry = next((entry for entry in known if entry.rule == rule.id), None)
        if entry is None:
            note = next((old.note for old in self._section.known if old.rule == rule.id), None)
            known.append(entry := KnownFailure(rule=rule.id, note=note, cases=[]))
        entry.labels = sorted({*(entry.labels or ()), *(new.place for new in rule.new_failures)})
        # Any case can observe a passive rule, so its case would differ from run to run.
        if entry.cases is not None and RULES[rule.id].observability != "passive":
            names = {new.case for new in rule.new_failures if new.case != new.place}
            entry.cases = sorted({*entry.cases, *names})
        entry.cases = entry.cases or None

    def _find_fixed_labels(self, entry: KnownFailure) -> list[str | None]:
        """Return the labels of `entry` that are fixed, or `[None]` if all of the entry is."""
        rule = self._rules.get(entry.rule)
        if rule is None or rule.reason is not None or self._was_skipped(entry):
            return []
        failing = {normalize_name(failure.place) for failure in rule.failures}
        if entry.labels is None:
            return [] if failing or not self._is_observable(None) else [None]
        fixed: list[str | None] = [
            label
            for label in entry.labels
            if normalize_name(label) not in failing and self._is_observable(normalize_name(label))
        ]
        return [None] if len(fixed) == len(entry.labels) else fixed

    def _was_skipped(self, entry: KnownFailure) -> bool:
        """Return whether a case that could have shown the failure did not test its rule."""
        return any(
            (skip := case.unexercised.get(entry.rule))
            and skip.applicable
            and (not entry.cases or case.name in entry.cases)
            for case in self._cases
        )

    def _is_observable(self, label: str | None) -> bool:
        """The fuzzer sends little of the protocol, so it only observes the causes that it ran."""
        is_generic = label is None or label in GENERIC_LABELS
        return label in self._labels or (is_generic and not self._tool.startswith("fuzz"))


def _get_section(baseline: BaselineFile, report: Report) -> BaselineSection:
    return baseline.protocol_versions.get(report.protocol_version, BaselineSection())
