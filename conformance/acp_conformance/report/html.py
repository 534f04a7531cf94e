"""The report as one self-contained web page."""

from itertools import groupby

from acp_conformance.report.model import (
    BASIS_DESCRIPTIONS,
    STATUS_TITLES,
    Failure,
    Report,
    RuleResult,
)
from acp_conformance.report.terminal import describe_missing_tools, describe_regression
from acp_conformance.viewer.page import Trace, render_page
from acp_harness.rules import Finding


def render_html(report: Report) -> bytes:
    """Return the page: the rule matrix, each failure with an excerpt, and the trace viewer."""
    traces = _TraceTable()
    for version_report in report.all_versions:
        for rule in version_report.violated_rules:
            for failure in rule.failures:
                traces.add_failure(failure)
    return render_page(
        __package__,
        "page.html",
        traces.traces,
        run=report,
        titles=STATUS_TITLES,
        bases=BASIS_DESCRIPTIONS,
        get_trace_indexes=traces.get_indexes,
        group_by_section=_group_by_section,
        describe_missing_tools=describe_missing_tools,
        describe_regression=describe_regression,
    )


class _TraceTable:
    """The traces of a report. Failures that share a transcript object share its trace."""

    def __init__(self) -> None:
        self.traces: list[Trace] = []
        self._indexes: dict[int, int] = {}
        self._findings: dict[int, list[Finding]] = {}

    def add_failure(self, failure: Failure) -> None:
        if (violation := failure.get_violation()) is None:
            return
        transcripts = (*violation.related, violation.transcript)
        for number, transcript in enumerate(transcripts, 1):
            if (key := id(transcript)) not in self._indexes:
                name = failure.case + (f", process {number}" if violation.related else "")
                self._indexes[key], self._findings[key] = len(self.traces), []
                self.traces.append(Trace(name, transcript, self._findings[key]))
        self._findings[id(violation.transcript)].append(violation.finding)

    def get_indexes(self, failure: Failure) -> list[int]:
        """Return the indexes in `traces` for `failure`. The last trace has the offending entry."""
        violation = failure.get_violation()
        transcripts = (*violation.related, violation.transcript) if violation else ()
        return [self._indexes[id(transcript)] for transcript in transcripts]


def _group_by_section(rules: list[RuleResult]) -> list[tuple[str, list[RuleResult]]]:
    return [(title, list(group)) for title, group in groupby(rules, lambda rule: rule.section)]
