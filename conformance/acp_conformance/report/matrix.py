"""Tabulates many reports: subjects, capabilities and rules, as Markdown or as one web page."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Final, NamedTuple

from acp_conformance.report.markdown import escape_text, format_code, format_table
from acp_conformance.report.model import STATUS_TITLES, Report, RuleResult
from acp_conformance.viewer.page import render_page

SYMBOLS: Final = {
    "failed": "✕",
    "warned": "!",
    "noted": "i",
    "passed": "✓",
    "not-tested": "○",
    "not-applicable": "·",
    "not-observable": "–",
}
"""The cell of each `RuleResult.status`."""
COUNTED_STATUSES: Final = ("failed", "warned", "noted", "passed", "not-tested", "not-applicable")


class Column(NamedTuple):
    """One subject under one protocol version."""

    label: str
    report: Report
    rules: dict[str, RuleResult]

    @property
    def status_counts(self) -> Counter[str]:
        return Counter(map(get_status, self.report.rules))

    @property
    def exercised_share(self) -> str:
        """The exercised rules as a share of the applicable ones, rounded down."""
        exercised = sum(rule.reason is None for rule in self.report.rules)
        applicable = exercised + self.status_counts["not-tested"]
        return f"{100 * exercised // applicable}%" if applicable else ""


class Matrix:
    """The rows and columns for reports, each of which is given with the path of its file."""

    def __init__(self, reports: Sequence[tuple[str, Report]]) -> None:
        self.columns = [
            Column(label, report, {rule.id: rule for rule in report.rules})
            for label, (_, report) in zip(_build_labels(reports), reports, strict=True)
        ]
        self.sections: dict[str, list[RuleResult]] = {}
        """One result for each rule that is observable in any report, by section."""
        rules = {
            rule.id: rule
            for _, report in reports
            for rule in report.rules
            if rule.verdict != "not-observable"
        }
        for rule in rules.values():
            self.sections.setdefault(rule.section, []).append(rule)
        paths = {path for _, report in reports for path in report.capabilities or ()}
        groups = {path.partition(".")[0] for path in paths if "." in path}
        self.capabilities = sorted(p for p in paths - groups if not p.endswith("Capabilities"))

    def is_violated(self, rule_id: str) -> bool:
        """Return whether the rule failed or warned in any column."""
        rules = (column.rules[rule_id] for column in self.columns if rule_id in column.rules)
        return any(rule.verdict in ("failed", "warned") for rule in rules)


def get_status(rule: RuleResult) -> str:
    """Return a key of `SYMBOLS`. Reports of release 0.1.0 do not subdivide `not-exercised`."""
    return rule.status if rule.status in SYMBOLS else "not-tested"


def get_capability_symbol(report: Report, path: str) -> str:
    """Return the cell for the capability `path`."""
    return "?" if report.capabilities is None else "✓" * (path in report.capabilities)


def render_markdown(matrix: Matrix) -> bytes:
    """Return the tables of subjects, capabilities and rules."""
    columns = matrix.columns
    labels = [escape_text(column.label) for column in columns]
    titles = [STATUS_TITLES[status].capitalize() for status in COUNTED_STATUSES]
    totals = [
        [label, *(str(column.status_counts[s]) for s in COUNTED_STATUSES), column.exercised_share]
        for label, column in zip(labels, columns, strict=True)
    ]
    blocks = ["## Subjects", format_table(["Subject", *titles, "Exercised"], totals)]
    blocks += [
        f"The run of {label} is incomplete: {escape_text(problem.message)}"
        for label, column in zip(labels, columns, strict=True)
        for problem in column.report.problems
    ]
    if capabilities := [
        [format_code(path), *(get_capability_symbol(column.report, path) for column in columns)]
        for path in matrix.capabilities
    ]:
        blocks += ["## Capabilities", format_table(["Capability", *labels], capabilities)]
    rules = [
        [format_code(rule.id), *(_get_rule_symbol(column, rule.id) for column in columns)]
        for section in matrix.sections.values()
        for rule in section
    ]
    legend = ", ".join(f"{SYMBOLS[status]} {STATUS_TITLES[status]}" for status in COUNTED_STATUSES)
    blocks += ["## Rules", f"{legend}. An empty cell was not checked."]
    return ("\n\n".join((*blocks, format_table(["Rule", *labels], rules))) + "\n").encode()


def render_matrix_page(matrix: Matrix) -> bytes:
    """Return a web page that loads nothing and runs no script."""
    return render_page(
        __package__,
        "matrix.html",
        [],
        matrix=matrix,
        statuses=COUNTED_STATUSES,
        symbols=SYMBOLS,
        titles=STATUS_TITLES,
        get_status=get_status,
        get_capability_symbol=get_capability_symbol,
    )


def _get_rule_symbol(column: Column, rule_id: str) -> str:
    return SYMBOLS[get_status(column.rules[rule_id])] if rule_id in column.rules else ""


def _build_labels(reports: Sequence[tuple[str, Report]]) -> list[str]:
    """Name each subject, with the properties in which the reports differ, and if need be a file."""
    properties = [(r.tool, r.side, f"ACP v{r.protocol_version}") for _, r in reports]
    differs = [len(set(values)) > 1 for values in zip(*properties, strict=True)]
    labels = []
    for (path, report), values in zip(reports, properties, strict=True):
        details = [value for value, is_shown in zip(values, differs, strict=True) if is_shown]
        labels.append(", ".join((report.subject or Path(path).stem, *details)))
    counts = Counter(labels)
    return [
        f"{label} ({path})" if counts[label] > 1 else label
        for label, (path, _) in zip(labels, reports, strict=True)
    ]
