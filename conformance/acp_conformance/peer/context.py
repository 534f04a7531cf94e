"""One attempt at a case, and the confirmation of its failures.

Cases share processes, because a real subject takes seconds to start. If a case fails on a shared
process, it runs again alone on a new one. A failure that does not recur there is still reported,
as one that appears only beside other traffic.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from acp_conformance.peer.connection import ONE_RESPONSE, CaseConnection, limit_level
from acp_conformance.peer.errors import (
    CaseSkippedError,
    ProcessExitedError,
    ResponseTimeoutError,
    SharedProcessConflictError,
    SubjectFailureError,
)
from acp_conformance.peer.results import SkipReason, Violation
from acp_conformance.peer.timeouts import TimeoutPolicy
from acp_harness.rules import Finding

ConnectionT = TypeVar("ConnectionT", bound=CaseConnection)


@dataclass
class CaseOutcome:
    """What a case observed."""

    violations: list[Violation] = field(default_factory=list)
    exercised: set[str] = field(default_factory=set)
    unexercised: dict[str, SkipReason] = field(default_factory=dict)
    error: Exception | None = None
    """The exception that ended the case early."""

    def add_violation(self, violation: Violation) -> None:
        """Record `violation`."""
        self.violations.append(violation)

    @property
    def has_failure(self) -> bool:
        """Whether any violation fails a run."""
        return any(violation.finding.level == "MUST" for violation in self.violations)


class CaseContext(Generic[ConnectionT]):
    """Owns the connections of one attempt. With `is_isolated`, it uses new processes only."""

    def __init__(self, timeouts: TimeoutPolicy, *, is_isolated: bool = False) -> None:
        self.timeouts = timeouts
        self.is_isolated = is_isolated
        self.connections: list[ConnectionT] = []
        self.outcome = CaseOutcome()
        self.shares_process = False
        """Whether other cases have used, or are using, one of its processes."""
        self.follows_invalid_traffic = False
        """Whether those cases may have sent traffic that the subject need not handle."""
        self._failure_findings: list[Finding] = []

    def skip_rules(self, reason: str, *rules: str, remedy: str = "") -> None:
        """Record that `rules` could not be tested, and continue the case."""
        self.outcome.unexercised |= dict.fromkeys(rules, SkipReason(True, reason, remedy))

    def mark_not_applicable(self, reason: str, *rules: str) -> None:
        """Record that the subject lacks the feature that `rules` concern, and continue."""
        self.outcome.unexercised |= dict.fromkeys(rules, SkipReason(False, reason))

    async def run_attempt(self, body: Callable[[Self], Awaitable[None]]) -> CaseOutcome:
        """Run `body`, and then account for every request that it sent."""
        outcome = self.outcome
        try:
            try:
                await body(self)
            except SubjectFailureError:
                raise
            except CaseSkippedError as error:
                outcome.error = error
            await self.finish_requests()
        except Exception as error:  # Our own bugs too: the case's pytest item re-raises them.
            outcome.error = error
        await self.release_processes()
        for connection in self.connections:
            self._failure_findings += connection.failure_findings
            outcome.exercised |= connection.exercised
            outcome.violations += map(connection.build_violation, connection.findings)
        return outcome

    async def finish_requests(self) -> None:
        """Wait for all outstanding responses. Not called after a timeout or an exit."""
        for connection in self.connections:
            await connection.resolve_requests()

    async def release_processes(self) -> None:
        """Release everything that the attempt holds. Called after every attempt."""

    def needs_confirmation(self) -> bool:
        """Return whether the traffic of other cases may have caused the outcome."""
        error = self.outcome.error
        if not self.shares_process or (error and not isinstance(error, CaseSkippedError)):
            return False
        is_aborted = isinstance(error, SubjectFailureError | SharedProcessConflictError)
        return is_aborted or self.outcome.has_failure

    def merge_confirmation(self, confirmation: CaseOutcome) -> None:
        """Add to the isolated attempt's outcome the violations that only this attempt observed."""
        confirmed_rules = {violation.finding.rule for violation in confirmation.violations}
        failed_again = isinstance(confirmation.error, SubjectFailureError)
        for violation in self.outcome.violations:
            finding = violation.finding
            is_failure = any(
                (finding.rule, finding.got) == (failure.rule, failure.got)
                for failure in self._failure_findings
            )
            if not (failed_again if is_failure else finding.rule in confirmed_rules):
                finding = self.mark_unconfirmed(finding, is_failure=is_failure)
                add = self.add_unconfirmed_failure if is_failure else CaseOutcome.add_violation
                add(confirmation, violation._replace(finding=finding))

    def add_unconfirmed_failure(self, outcome: CaseOutcome, violation: Violation) -> None:
        """Report a timeout or an exit that did not recur in isolation."""
        outcome.add_violation(violation)

    def mark_unconfirmed(self, finding: Finding, *, is_failure: bool = False) -> Finding:
        """Return `finding`, which did not recur in isolation, with the level that this leaves."""
        expected = f"{finding.expected} (seen only beside other traffic, not alone)"
        finding = replace(finding, expected=expected)
        is_exit = is_failure and isinstance(self.outcome.error, ProcessExitedError)
        if is_exit and not self.follows_invalid_traffic:
            return finding  # Valid traffic ended the process, whichever case sent it.
        if finding.rule == ONE_RESPONSE and finding.clause == "timeout":
            finding = replace(finding, clause="concurrent-timeout")
        return limit_level(finding, "SHOULD")


ContextT = TypeVar("ContextT", bound=CaseContext[Any])


async def run_case(
    body: Callable[[ContextT], Awaitable[None]], create_context: Callable[[bool], ContextT]
) -> CaseOutcome:
    """Run a case, and again in isolation if needed. `create_context` takes `is_isolated`."""
    first = create_context(False)
    outcome = await first.run_attempt(body)
    if first.needs_confirmation():
        second = create_context(True)
        confirmation = await second.run_attempt(body)
        # If no second process starts, nothing refutes the first attempt.
        if second.connections or not isinstance(confirmation.error, CaseSkippedError):
            first.merge_confirmation(outcome := confirmation)
    if isinstance(outcome.error, ResponseTimeoutError) and outcome.has_failure:
        first.timeouts.record_timeout(outcome.error.description)
    return outcome
