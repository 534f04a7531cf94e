"""The search. Each failure is reproduced on a new process, shrunk and confirmed."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.budget import FuzzBudget
from acp_conformance.fuzz.case import Case
from acp_conformance.fuzz.oracle import TARGET_FAILURE_KEY, ObservedFailure, Oracle
from acp_conformance.fuzz.shrink import shrink_case
from acp_conformance.fuzz.triage import (
    INTERMITTENT,
    Cause,
    build_finding,
    build_intermittent_finding,
    find_cause,
)
from acp_conformance.peer.results import Violation
from acp_harness.rules import Finding

HISTORY_LENGTH: Final = 8
"""The number of earlier cases that are replayed if a failure does not recur with its case alone."""
SHRINK_TIME_FRACTION: Final = 0.25
MAX_FAILED_REPRODUCTIONS: Final = 3
"""After this many, a finding of the checker is no longer investigated."""


class FuzzFinding(NamedTuple):
    """A reported failure, with its shrunk case."""

    violation: Violation
    cause: Cause
    case: Case


@dataclass
class Campaign:
    """One search. If it is cancelled, `findings` remains valid."""

    oracle: Oracle
    budget: FuzzBudget
    seconds: float
    on_case: Callable[[], None] = lambda: None
    on_finding: Callable[[FuzzFinding], None] = lambda finding: None
    case_count: int = 0
    findings: list[FuzzFinding] = field(default_factory=list)
    suspect_count: int = 0
    """The number of short timeouts and differing responses that did not recur."""
    seed_causes: list[Cause] = field(default_factory=list)
    """What each executed seed case tested."""
    incomplete_reason: str | None = None
    """Why the run may not pass, whatever its findings."""

    def __post_init__(self) -> None:
        self._start_time = time.monotonic()
        self._target = self.oracle.target
        self._side = self._target.config.side
        self._protocol = self._target.protocol
        self._history: deque[Case] = deque(maxlen=HISTORY_LENGTH)
        self._avoided_causes: list[Cause] = []
        self._failed_reproductions: Counter[str] = Counter()
        self._intermittent_clauses: set[tuple[str, str, str]] = set()
        self._is_time_limited = False

    @property
    def elapsed(self) -> float:
        """Seconds since the search began."""
        return time.monotonic() - self._start_time

    async def run_seed_cases(self, cases: Iterable[Case]) -> None:
        """Execute all `cases`, however long that takes. Those with prompts need the budget."""
        for seed_case in cases:
            if (case := await self._run_case(seed_case)) is not None:
                self.seed_causes.append(find_cause(case, self._side, self._protocol))
            elif not messages.count_method(seed_case, messages.PROMPT) and (
                shortfall := self.budget.find_shortfall(self._remove_known_causes(seed_case))
            ):
                self.incomplete_reason = f"a seed case could not run: {shortfall}"

    async def run_random_cases(self, cases: Iterable[Case], max_case_count: float) -> None:
        """Execute `cases` until the time is up or `case_count` reaches `max_case_count`."""
        self._is_time_limited = True
        iterator = iter(cases)
        while self.elapsed < self.seconds and self.case_count < max_case_count:
            await self._run_case(next(iterator))

    async def repeat_case(self, case: Case) -> None:
        """Execute `case` once, and report its failures without shrinking."""
        self.case_count += 1
        self.seed_causes.append(find_cause(case, self._side, self._protocol))
        for failure in await self.oracle.find_failures(case, is_repeat=True, full_timeout=True):
            self._report_confirmed(case, failure)

    async def investigate_failures(self, case: Case, failures: list[ObservedFailure]) -> None:
        """Reproduce and report the `failures` that one execution of `case` showed."""
        for failure in failures:
            if failure.key not in self.oracle.ignored_keys:
                await self._investigate_failure(case, failure)

    async def _run_case(self, original: Case) -> Case | None:
        """Return the case as executed, or None if it was skipped."""
        case = self._remove_known_causes(original)
        if (original and not case) or not self.budget.consume_budget(case):
            return None
        start_count = self._target.start_count
        failures = await self.oracle.find_failures(case)
        self.case_count += 1
        self.on_case()
        if start_count != self._target.start_count:
            self._history.clear()
        await self.investigate_failures(case, failures)
        if failures:
            self._history.clear()
        else:
            self._history.append(case)
        return case

    def _remove_known_causes(self, case: Case) -> Case:
        for cause in self._avoided_causes:
            case = cause.remove_from(case)
        if self.oracle.waits_for_user:
            return tuple(line for line in case if line.method != messages.PERMISSION)
        return case

    async def _investigate_failure(self, case: Case, failure: ObservedFailure) -> None:
        if shortfall := self.budget.find_shortfall(case):
            description = f"expected {failure.expected}, got {failure.got}"
            self.incomplete_reason = (
                f"a failure ({description}) could not be confirmed: {shortfall}"
            )
        else:
            earlier = tuple(line for past in self._history for line in past)
            for candidate in (case, earlier + case)[: 2 if earlier else 1]:
                if await self._confirm_failure(candidate, failure.key):
                    return
        if failure.is_certain:
            self._report_intermittent(case, failure)
        else:
            self.suspect_count += 1
        self._failed_reproductions[failure.key] += 1
        is_exhausted = self._failed_reproductions[failure.key] >= MAX_FAILED_REPRODUCTIONS
        if is_exhausted and failure.key != TARGET_FAILURE_KEY:
            self.oracle.ignored_keys.add(failure.key)

    async def _confirm_failure(self, case: Case, key: str) -> bool:
        """Report the failure `key` and return True, if `case` shows it on a new process."""
        await self._target.stop_process()
        if not (failure := await self._reproduce_failure(case, key)):
            return False
        shrunk = await self._shrink_case(case, key)
        for candidate in (shrunk, case)[: 2 if shrunk != case else 1]:
            confirmed: ObservedFailure | None = failure
            if candidate != case or not failure.is_certain:
                await self._target.stop_process()
                confirmed = await self._reproduce_failure(candidate, key, full_timeout=True)
            if confirmed:
                self._report_confirmed(candidate, confirmed)
                return True
        return False

    async def _reproduce_failure(
        self, case: Case, key: str, *, full_timeout: bool = False
    ) -> ObservedFailure | None:
        if not self.budget.consume_budget(case):
            return None
        failures = await self.oracle.find_failures(case, is_repeat=True, full_timeout=full_timeout)
        return next((failure for failure in failures if failure.key == key), None)

    async def _shrink_case(self, case: Case, key: str) -> Case:
        async def is_reproduced(candidate: Case) -> bool:
            """A candidate must not fail for a cause that is already reported."""
            self.on_case()
            is_new = self._remove_known_causes(candidate) == candidate
            return is_new and bool(await self._reproduce_failure(candidate, key))

        timeout = self.seconds * SHRINK_TIME_FRACTION
        if self._is_time_limited:
            timeout = min(timeout, self.seconds - self.elapsed)
        smallest = case
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                async for smaller in shrink_case(case, is_reproduced):
                    smallest = smaller
        return smallest

    def _report_confirmed(self, case: Case, failure: ObservedFailure) -> None:
        cause = find_cause(case, self._side, self._protocol)
        if isinstance(failure.type, Finding):
            self.oracle.ignored_keys.add(failure.key)
        else:
            self._avoided_causes.append(cause)
        self._add_finding(
            build_finding(failure, cause, self._side, self._protocol), failure, cause, case
        )

    def _report_intermittent(self, case: Case, failure: ObservedFailure) -> None:
        finding = build_intermittent_finding(failure, self._side, self._protocol)
        if (key := (finding.rule, finding.clause, finding.level)) not in self._intermittent_clauses:
            self._intermittent_clauses.add(key)
            self._add_finding(finding, failure, INTERMITTENT, case)

    def _add_finding(
        self, finding: Finding, failure: ObservedFailure, cause: Cause, case: Case
    ) -> None:
        violation = Violation(finding, failure.transcript)
        self.findings.append(FuzzFinding(violation, cause, case))
        self.on_finding(self.findings[-1])
