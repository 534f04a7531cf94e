"""The report: what every format shows, and exactly what `--json` writes.

Every string is already redacted and free of control characters other than newlines, so a format
only escapes its own syntax. Field names are JSON keys: add keys, but never rename or redefine one.
"""

from collections import Counter
from typing import Literal, TypeAlias, get_args

from pydantic import BaseModel, computed_field

from acp_conformance.peer.results import Violation
from acp_harness.rules.clauses import Basis, Level
from acp_harness.wire.transcript import Side

Verdict: TypeAlias = Literal[
    "failed", "warned", "noted", "passed", "not-exercised", "not-observable"
]
SkipKind: TypeAlias = Literal["not-tested", "not-applicable"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

STATUS_TITLES = {
    "failed": "failed",
    "warned": "warned",
    "noted": "noted",
    "passed": "passed",
    "not-tested": "could not be tested",
    "not-applicable": "not applicable",
    "not-observable": "not observable",
}
"""The display text of each `RuleResult.status`, in display order."""
BASIS_DESCRIPTIONS: dict[Basis, str] = {
    "spec": "required by the specification, its schema or JSON-RPC 2.0",
    "functional": "valid use of a baseline or advertised feature must work",
    "inferred": "our reading of the specification, or a draft",
    "project": "a rule of the project's own, from --plugin",
}


class Line(BaseModel):
    """One transcript entry of an excerpt."""

    number: int
    sender: Side
    text: str
    detail: str
    """The whole message, up to a length limit."""
    proves: bool
    """True if the finding cites the entry; False for context."""
    culprit: bool
    """True for the offending entry."""
    process: int = 1
    """The position of the entry's process in the failure's cassette."""
    session: str | None = None


class Failure(BaseModel):
    """One way in which a rule was violated, with the shortest example."""

    level: Level
    basis: Basis = "spec"
    requirement: str = ""
    """The summary of the violated clause."""
    quote: str = ""
    """The specification's sentence for that clause, if it has one."""
    spec: str = ""
    expected: str
    got: str
    place: str
    """The label of the offending message, such as `session/new response`."""
    case: str
    count: int
    fails: bool
    """Whether `level` fails a run that has no baseline."""
    known: bool = False
    """Whether the baseline accepts it."""
    lines: list[Line]
    message: str | None = None
    """The offending message as one line of JSON, shortened around the faulty field."""
    stderr: str | None = None
    """The end of the subject's stderr, for a hang, a crash or an error response."""
    withheld_variables: list[str] = []
    rerun: str
    cassette: str | None = None
    _violation: Violation | None = None

    def set_violation(self, violation: Violation) -> None:
        """Attach the redacted evidence, for the trace viewer. It is not serialized."""
        self._violation = violation

    def get_violation(self) -> Violation | None:
        return self._violation

    @property
    def basis_description(self) -> str:
        return f"{self.basis}: {BASIS_DESCRIPTIONS[self.basis]}"

    @property
    def process_count(self) -> int:
        return len({line.process for line in self.lines})

    @property
    def session_count(self) -> int:
        return len({line.session for line in self.lines} - {None})


class RuleResult(BaseModel):
    """The verdict on one rule."""

    id: str
    section: str
    level: Level
    basis: Basis = "spec"
    summary: str
    quote: str = ""
    spec: str
    our_reading: bool
    recent: bool
    verdict: Verdict
    skip_kind: SkipKind | None = None
    """Subdivides the verdict `not-exercised`."""
    reason: str | None = None
    """Why the rule was not exercised, or is not observable."""
    remedy: str | None = None
    failures: list[Failure] = []

    @property
    def status(self) -> str:
        """A key of `STATUS_TITLES`."""
        return self.skip_kind or self.verdict

    @property
    def status_title(self) -> str:
        """The display text of `status`. Reports of release 0.1.0 have no `skip_kind`."""
        return STATUS_TITLES.get(self.status, "not exercised")

    @property
    def skip_description(self) -> str:
        """`reason`, followed by `remedy`."""
        return "; ".join(filter(None, (self.reason, self.remedy)))

    @property
    def new_failures(self) -> list[Failure]:
        """The failures that fail this run."""
        return [failure for failure in self.failures if failure.fails and not failure.known]

    @property
    def is_accepted(self) -> bool:
        """Whether it was violated, at any level, and the baseline lists every failure."""
        return bool(self.failures) and all(failure.known for failure in self.failures)

    @property
    def is_known(self) -> bool:
        """Whether it failed, and the baseline lists every failure that would fail the run."""
        return self.verdict == "failed" and not self.new_failures


class Problem(BaseModel):
    """Why the run has no complete verdict."""

    message: str
    traceback: str | None = None
    """Set for an internal error."""


class Report(BaseModel):
    """The results for one subject under one protocol version.

    If a run covers several versions, the top-level report is that of the lowest, so that its keys
    keep their meaning for existing readers. Only `exit_code` also covers `other_versions`.
    """

    version: Literal[1] = 1
    harness: str
    tool: str
    protocol_version: int = 1
    spec_revision: str = ""
    side: Side
    command: str
    subject: str | None
    seconds: float
    strict: bool
    rules: list[RuleResult]
    fixed: list[str] = []
    """Baseline entries whose failure no longer occurs."""
    no_longer_exercised: list[str] = []
    """The ids of rules that passed in the baseline and were not exercised. They fail the run."""
    skipped_rules: list[str] = []
    """The ids of the rules that `--skip` excluded. They are not in `rules`."""
    capabilities: list[str] | None = None
    """The dotted paths of the subject's capabilities; None if the run did not record them."""
    missing_tools: dict[str, list[str]] = {}
    """For each step for which the mock model found no tool, the tools that the agent offered."""
    problems: list[Problem] = []
    other_versions: list["Report"] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[Verdict, int]:
        """The number of rules with each verdict."""
        counts = Counter(rule.verdict for rule in self.rules)
        return {verdict: counts[verdict] for verdict in VERDICTS}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        """1 for a new failure, even in an incomplete run; 2 for an incomplete run without one.

        An internal error always gives 2, since it may have caused the failure.
        """
        reports = self.all_versions
        problems = [problem for report in reports for problem in report.problems]
        has_failed = any(
            report.no_longer_exercised or any(rule.new_failures for rule in report.rules)
            for report in reports
        )
        if has_failed and not any(problem.traceback for problem in problems):
            return 1
        return 2 if problems else 0

    @property
    def all_versions(self) -> list["Report"]:
        return [self, *self.other_versions]

    @property
    def protocol_description(self) -> str:
        return f"ACP v{self.protocol_version}, specification revision {self.spec_revision}"

    @property
    def violated_rules(self) -> list[RuleResult]:
        """The rules with a failure, most severe first."""
        rules = (rule for rule in self.rules if rule.failures)
        return sorted(rules, key=lambda rule: (not rule.new_failures, VERDICTS.index(rule.verdict)))

    @property
    def regressed_rules(self) -> list[RuleResult]:
        """The rules of `no_longer_exercised`."""
        return [rule for rule in self.rules if rule.id in self.no_longer_exercised]

    @property
    def status_counts(self) -> Counter[str]:
        return Counter(rule.status for rule in self.rules)

    @property
    def totals(self) -> dict[str, str]:
        """The text for each status that occurs, such as `2 failed (1 known)`."""
        counts = self.status_counts
        totals = {
            status: f"{counts[status]} {title}"
            for status, title in STATUS_TITLES.items()
            if counts[status] or status == "passed"
        }
        if known_count := sum(rule.is_known for rule in self.rules):
            totals["failed"] += f" ({known_count} known)"
        return totals
