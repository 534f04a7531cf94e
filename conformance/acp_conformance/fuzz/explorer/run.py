"""One exploration. Each violation is shrunk on a reused process, and confirmed on a new one."""

import re
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf
from typing import Final, NamedTuple, TypeAlias

from acp_conformance.fuzz.explorer.shrink import generate_candidates
from acp_conformance.fuzz.explorer.targets import TARGET_TYPES
from acp_conformance.fuzz.search import SEQUENCE_RULES, Search, get_finding_key
from acp_conformance.peer.connection import limit_level
from acp_conformance.peer.errors import (
    ProcessExitedError,
    ResponseTimeoutError,
    SubjectFailureError,
    SubjectUnavailableError,
)
from acp_conformance.peer.results import SkipReason, Violation
from acp_conformance.peer.timeouts import LATENCY_FACTOR, MIN_SHORT_SECONDS
from acp_conformance.run.result_collector import CaseResult
from acp_conformance.suites.sequences import ActionSequence, format_sequence
from acp_harness.rules import Finding
from acp_harness.wire.transcript import AGENT

MAX_SHRINK_EXECUTIONS: Final = 60
MIN_SHRINK_SECONDS: Final = 30.0
"""Shrinking may continue this long after the end of the search."""
MAX_FAILED_CONFIRMATIONS: Final = 3
"""After this many, a violation is no longer investigated."""

_SESSION_NAME: Final = re.compile(r"(?<=session )[A-Z]\b")

Violations: TypeAlias = dict[str, Violation]
"""By the key that is equal for the same violation in another sequence."""


class SequenceFinding(NamedTuple):
    """A reported violation, with its shrunk sequence."""

    violation: Violation
    sequence: ActionSequence


class _Execution(NamedTuple):
    violations: Violations
    error: Exception | None


@dataclass
class ExplorationRun(Search):
    """`max_cases` limits the number of actions. The fixed sequences always run."""

    repeated_sequence: ActionSequence | None = None

    def __post_init__(self) -> None:
        self.findings: list[SequenceFinding] = []
        self.sequence_count = self.action_count = self.suspect_count = 0
        self.summary = CaseResult("exploration", protocol_version=self.config.protocol_version)
        self._target = TARGET_TYPES[self.config.side](self.config, self.summary)
        self._start_time = time.monotonic()
        self._duration = 0.0
        self._max_sequence_seconds = 0.0
        self._ignored_keys: set[str] = set()
        self._failed_confirmations: Counter[str] = Counter()
        self._fatal_verbs: list[list[str]] = []
        """The verbs of each reported sequence that hangs or ends the subject."""
        self._executions: dict[tuple[ActionSequence, bool], _Execution] = {}

    async def run_fuzzer(self) -> None:
        if self.config.side == AGENT and not self.config.scripted:
            reason = SkipReason(True, "sequences need a scripted model", "try --mock-model")
            self.summary.unexercised = dict.fromkeys(SEQUENCE_RULES[AGENT], reason)
            return
        self._start_time = time.monotonic()
        try:
            async with self._target.serve_sequences():
                if self.repeated_sequence:
                    await self._repeat_sequence(self.repeated_sequence)
                else:
                    await self._run_search()
        except SubjectUnavailableError as error:
            self.summary.fatal_error = str(error)
        finally:
            self._duration = self._get_elapsed()

    def build_results(self) -> list[CaseResult]:
        self.summary.rerun = self.build_rerun("--seed", str(self.seed))
        return [self.summary, *map(self._build_result, self.findings)]

    def format_progress(self) -> str:
        return f"{self.sequence_count:,} sequences, {len(self.findings)} findings"

    def format_statistics(self) -> str:
        if self.repeated_sequence or not self.sequence_count:
            return ""
        text = f"Sequences: {self.sequence_count:,}, with {self.action_count:,} actions"
        return f"{text}, in {self._duration:.0f} s.{self.format_suspects(self.suspect_count)}"

    def _get_elapsed(self) -> float:
        return time.monotonic() - self._start_time

    def _has_budget(self) -> bool:
        return self._get_elapsed() < self.seconds and self.action_count < (self.max_cases or inf)

    async def _repeat_sequence(self, sequence: ActionSequence) -> None:
        execution = await self._execute_sequence(sequence, is_isolated=True)
        self.findings += [SequenceFinding(each, sequence) for each in execution.violations.values()]
        if execution.error and not execution.violations:
            raise SubjectUnavailableError(f"the sequence did not run to its end: {execution.error}")

    async def _run_search(self) -> None:
        table = self._target.table
        for text in self._target.fixed_sequences.values():
            await self._explore_sequence(table.parse_sequence(text))
        if self._has_budget():
            # Hypothesis is slow to import.
            from acp_conformance.fuzz.explorer.generator import generate_sequences
            from acp_conformance.fuzz.hypothesis_setup import use_temporary_cache

            with use_temporary_cache():
                sequences = generate_sequences(table, self.seed)
                while self._has_budget():
                    await self._explore_sequence(next(sequences))

    async def _explore_sequence(self, sequence: ActionSequence) -> None:
        for verbs in self._fatal_verbs:
            sequence = _truncate_before(sequence, verbs)
        self._executions.clear()
        execution = await self._execute_sequence(sequence, is_isolated=False)
        self.sequence_count += 1
        self.action_count += len(sequence) or 1
        for key, violation in execution.violations.items():
            if key not in self._ignored_keys:
                await self._investigate_violation(sequence, key, violation, execution.error)

    async def _execute_sequence(self, sequence: ActionSequence, *, is_isolated: bool) -> _Execution:
        """Only an isolated execution has the full timeout, so only its timeouts are evidence."""
        if execution := self._executions.get((sequence, is_isolated)):
            return execution
        timeout, start_time = self.config.timeout, time.monotonic()
        if self._max_sequence_seconds and not is_isolated:
            timeout = min(timeout, MIN_SHORT_SECONDS + LATENCY_FACTOR * self._max_sequence_seconds)
        outcome = await self._target.execute_sequence(sequence, timeout, is_isolated=is_isolated)
        if (seconds := time.monotonic() - start_time) < timeout and not outcome.error:
            self._max_sequence_seconds = max(self._max_sequence_seconds, seconds)
        violations = {_get_key(each.finding): each for each in reversed(outcome.violations)}
        execution = _Execution(dict(reversed(violations.items())), outcome.error)
        self._executions[sequence, is_isolated] = execution
        self.on_case()
        return execution

    async def _investigate_violation(
        self, sequence: ActionSequence, key: str, violation: Violation, error: Exception | None
    ) -> None:
        if shrunk := await self._find_confirmed_sequence(sequence, key):
            confirmation = await self._execute_sequence(shrunk, is_isolated=True)
            if isinstance(confirmation.error, SubjectFailureError):
                self._fatal_verbs.append([action.verb for action in shrunk])
            self._report_violation(key, confirmation.violations[key], shrunk)
            return
        finding = violation.finding
        if isinstance(error, ResponseTimeoutError) or finding.clause == "blocked":
            self.suspect_count += 1
            return
        finding = replace(finding, expected=f"{finding.expected} (seen only beside other traffic)")
        # All traffic was valid, so an agent's exit fails. A client may exit on a timer of its own.
        if not (isinstance(error, ProcessExitedError) and self.config.side == AGENT):
            finding = limit_level(finding, "SHOULD")
        if (unconfirmed_key := _get_key(finding)) not in self._ignored_keys:
            self._report_violation(unconfirmed_key, violation._replace(finding=finding), sequence)
        self._failed_confirmations[key] += 1
        if self._failed_confirmations[key] == MAX_FAILED_CONFIRMATIONS:
            self._ignored_keys.add(key)

    async def _find_confirmed_sequence(
        self, sequence: ActionSequence, key: str
    ) -> ActionSequence | None:
        """Return a shrunk sequence that shows the violation `key` on a new process, if any."""
        shrunk = await self._shrink_sequence(sequence, key, is_isolated=False)
        is_shorter = len(shrunk) < len(sequence)
        if is_shorter and await self._is_reproduced(shrunk, key, is_isolated=True):
            return shrunk
        if await self._is_reproduced(sequence, key, is_isolated=True):
            # The violation may need a new process, as a race during start-up does.
            return await self._shrink_sequence(sequence, key, is_isolated=True)
        return None

    async def _is_reproduced(
        self, sequence: ActionSequence, key: str, *, is_isolated: bool
    ) -> bool:
        return key in (await self._execute_sequence(sequence, is_isolated=is_isolated)).violations

    async def _shrink_sequence(
        self, sequence: ActionSequence, key: str, *, is_isolated: bool
    ) -> ActionSequence:
        table, max_count = self._target.table, len(self._executions) + MAX_SHRINK_EXECUTIONS
        candidates = generate_candidates(table, sequence)
        while (candidate := next(candidates, None)) and len(self._executions) < max_count:
            if self._get_elapsed() > self.seconds + MIN_SHRINK_SECONDS:
                break
            if await self._is_reproduced(candidate, key, is_isolated=is_isolated):
                sequence, candidates = candidate, generate_candidates(table, candidate)
        return sequence

    def _report_violation(self, key: str, violation: Violation, sequence: ActionSequence) -> None:
        self._ignored_keys.add(key)
        self.findings.append(SequenceFinding(violation, sequence))
        self.on_finding(violation.finding, format_sequence(sequence))

    def _build_result(self, finding: SequenceFinding) -> CaseResult:
        text = format_sequence(finding.sequence)
        return CaseResult(
            text,
            violations=[finding.violation],
            protocol_version=self.config.protocol_version,
            rerun=self.build_rerun("--sequence", text),
        )


def _get_key(finding: Finding) -> str:
    """The first word of `got` distinguishes an error from a result and from a timeout."""
    key = _SESSION_NAME.sub("", get_finding_key(finding))
    return f"{key} {finding.clause} {re.split('[^a-z]', finding.got)[0]}"


def _truncate_before(sequence: ActionSequence, verbs: Iterable[str]) -> ActionSequence:
    """Return the longest prefix of `sequence` that does not have `verbs` as a subsequence."""
    remaining = list(verbs)
    for index, action in enumerate(sequence):
        if action.verb == remaining[0]:
            del remaining[0]
            if not remaining:
                return sequence[:index]
    return sequence
