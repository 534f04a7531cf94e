"""Collects what cases observe. The report derives the verdicts from these results.

A rule counts as exercised only if a checker or a case says so: naming it in a marker is not enough.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from acp_conformance.peer.context import CaseOutcome
from acp_conformance.peer.results import SkipReason, Violation
from acp_conformance.run.config import RunConfig
from acp_conformance.run.message_labels import get_message_labels
from acp_conformance.run.transport_limits import restrict_result
from acp_harness.protocol import VERSIONS
from acp_harness.rules import RULES, Checker
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.transcript import AGENT, Transcript


@dataclass
class CaseResult:
    """Everything that one case observed about the subject."""

    name: str
    declared: tuple[str, ...] = ()
    """The rules that the case is meant to exercise."""
    violations: list[Violation] = field(default_factory=list)
    exercised: set[str] = field(default_factory=set)
    unexercised: dict[str, SkipReason] = field(default_factory=dict)
    """The skip reason, by rule id."""
    observed_labels: set[str] = field(default_factory=set)
    """The message labels, or for the fuzzer the causes, that occurred in the case."""
    subject: str | None = None
    """The name and version that the subject reported."""
    protocol_version: int = 1
    declined_versions: tuple[int, ...] = ()
    """The protocol versions that the subject does not negotiate. Set by the version probe."""
    withheld_variables: tuple[str, ...] = ()
    """The user's environment variables that the subject did not receive unchanged."""
    fatal_error: str | None = None
    """Why the run has no complete verdict. `violations` may be non-empty as well."""
    crash: str | None = None
    """The traceback of an exception in the case itself."""
    rerun: tuple[str, ...] | None = None
    """The command that repeats the case, if the run's own command with `--rule` would not. The
    argument `{cassette}` stands for the failure's cassette."""
    cause: str | None = None
    """A stable name, valid in a file name, for the input that caused the violations. It replaces
    their message label."""
    capabilities: set[str] = field(default_factory=set)
    """The dotted paths of the capabilities that the subject advertised."""
    missing_tools: dict[str, list[str]] = field(default_factory=dict)
    """For each step for which the mock model found no tool, the tools that the agent offered."""
    traffic: dict[str, Transcript] = field(default_factory=dict)
    """With `saves_traffic`, the entries that no earlier result had, by connection key."""


@dataclass
class _WatchedConnection:
    transcript: Transcript
    checker: Checker
    reported_count: int = 0
    labeled_count: int = 0


class ResultCollector:
    """Accumulates one worker's observations, and assigns the new ones to each finished case.

    It outlives the cases, so that a fixture of any scope can share a process between them.
    """

    def __init__(self, config: RunConfig) -> None:
        self._side, self._protocol_version = config.side, config.protocol_version
        self._connections: list[_WatchedConnection] = []
        self._transport = config.transport
        self._saves_traffic = config.saves_traffic
        self._saved_counts: dict[str, int] = {}
        self.current = CaseResult("")
        """The result of the running case."""

    def watch_connection(self, transcript: Transcript, checker: Checker) -> None:
        """Register a connection once. The caller keeps feeding `checker`, and finishes it."""
        self._connections.append(_WatchedConnection(transcript, checker))

    def add_violation(self, violation: Violation) -> None:
        """Record `violation`, unless it is against the harness's own side."""
        if violation.finding.side == self._side:
            self.current.violations.append(violation)

    def mark_exercised(self, *rules: str) -> None:
        """Record that the subject was tested against `rules`, whatever the outcome."""
        self.current.exercised.update(RULES[rule].id for rule in rules)

    def mark_skipped(self, reason: SkipReason, *rules: str) -> None:
        """Record why the running case did not test `rules`. A rule keeps its first reason."""
        for rule in rules:
            self.current.unexercised.setdefault(RULES[rule].id, reason)

    def add_outcome(self, outcome: CaseOutcome) -> None:
        """Record all of `outcome`, and re-raise the exception that ended its case, if any."""
        for violation in outcome.violations:
            self.add_violation(violation)
        self.mark_exercised(*outcome.exercised)
        for rule, reason in outcome.unexercised.items():
            self.mark_skipped(reason, rule)
        if outcome.error:
            raise outcome.error

    def drain_result(self, name: str, declared: Sequence[str] = ()) -> CaseResult:
        """Return all observations since the last call, as the result of the case `name`."""
        for connection in self._connections:
            self._collect_findings(connection)
            self._collect_capabilities(connection.transcript)
            if self._saves_traffic:
                self._collect_traffic(connection.transcript)
        result, self.current = self.current, CaseResult("")
        result.name, result.declared = name, tuple(declared)
        result.protocol_version = self._protocol_version
        restrict_result(result, self._transport)
        return result

    def _collect_findings(self, connection: _WatchedConnection) -> None:
        transcript, checker = connection.transcript, connection.checker
        findings = list(checker.findings)
        for finding in findings[connection.reported_count :]:
            self.add_violation(Violation(finding, transcript))
        connection.reported_count = len(findings)
        if len(transcript) > connection.labeled_count:
            labels = get_message_labels(transcript)
            self.current.observed_labels.update(labels[connection.labeled_count :])
            connection.labeled_count = len(labels)
        self.mark_exercised(*(rule for rule, side in checker.exercised if side == self._side))
        self.current.subject = self.current.subject or self._find_subject_name(transcript)

    def _collect_traffic(self, transcript: Transcript) -> None:
        key = f"{os.getpid()}-{id(transcript)}"
        if entries := transcript[self._saved_counts.get(key, 0) :]:
            self.current.traffic[key] = entries
            self._saved_counts[key] = len(transcript)

    def _collect_capabilities(self, transcript: Transcript) -> None:
        protocol = VERSIONS[self._protocol_version]
        for sender, message, *_ in islice(transcript, 20):
            payload = get_object(message, "result" if sender == AGENT else "params")
            if sender == self._side and "protocolVersion" in payload:
                capabilities = protocol.get_capabilities(self._side, payload)
                self.current.capabilities.update(_iter_capability_paths(capabilities))

    def _find_subject_name(self, transcript: Transcript) -> str | None:
        for sender, message, *_ in islice(
            (e for e in transcript if isinstance(e.message, dict)), 20
        ):
            payload = get_object(message, "result") or get_object(message, "params")
            for protocol in VERSIONS.values() if sender == self._side else ():
                info = protocol.get_info(sender, payload)
                if name := get_text(info, "name"):
                    return f"{name} {info.get('version', '')}".strip()
        return None


def _iter_capability_paths(capabilities: dict[str, Any], depth: int = 3) -> Iterator[str]:
    """Yield the paths of the values that are `true` or an object. Extensions are omitted."""
    for name, value in capabilities.items() if depth else ():
        if name != "_meta" and (value is True or isinstance(value, dict)):
            children = list(_iter_capability_paths(value, depth - 1)) if value is not True else []
            yield name
            yield from (f"{name}.{child}" for child in children)
