"""The loop as a state machine.

The driver calls `check_limits`, then `begin_attempt`, forwards the agent's updates, and passes the
outcome to `finish_attempt`. That returns the next step: an `ExitReason`, a `Wait`, or None to send
again. Every prompt is preceded by `check_limits`, so the limits hold for any agent behaviour.
"""

from collections import Counter
from typing import Final, NamedTuple

from acp_harness.backends.interface import Failure, Outcome, Update
from acp_harness.loop.policy import backoff
from acp_harness.loop.policy.attempt import Attempt, has_token_usage
from acp_harness.loop.policy.budget import ZERO, Budget, format_dollars, parse_reported_cost
from acp_harness.loop.policy.exit_reasons import ExitReason
from acp_harness.loop.policy.failures import FailureClassifier
from acp_harness.loop.policy.plan import Plan
from acp_harness.loop.policy.progress import FileChange, ProgressTracker
from acp_harness.settings.loop import SDK, LoopSettings

LATE_REPORT_SECONDS: Final = 1

_FATAL_CLASSES: Final = ("auth", "billing", "config")


class ClockSample(NamedTuple):
    """The time and randomness that a decision needs."""

    now: float
    """Monotonic seconds."""
    wall_clock: float = 0
    """Unix time, for a Retry-After date."""
    jitter: float = 0
    """From 0 to 1."""


class Wait(NamedTuple):
    seconds: float
    cause: str
    """A failure's class, or `pause`."""


class AttemptResult(NamedTuple):
    step: ExitReason | Wait | None
    outcome: str
    """For the audit log: `continue`, `failure`, or the exit reason that the attempt caused."""
    failure: Failure | None = None
    failure_class: str | None = None


class Turn:
    """One prompt with its resends."""

    def __init__(self) -> None:
        self.attempt_count = 0
        self.resend_counts: Counter[str] = Counter()
        self.probe_count = 0
        self.is_probing = False
        """Whether the next or open attempt follows a window failure."""
        self.limited_since: float | None = None


class LoopStateMachine:
    def __init__(self, settings: LoopSettings) -> None:
        self.settings = settings
        self.budget = Budget(settings.max_dollars, settings.turn_cost)
        self.classifier = FailureClassifier(settings.billing_terms, settings.rate_limit_terms)
        self.progress = ProgressTracker(settings.max_idle_turns)
        self.turn_count = 0
        self.turn = Turn()
        self.is_resending = False
        """Whether the next attempt repeats the last prompt."""
        self.requested_exit: ExitReason | None = None
        """A stop or wind-down that takes effect when the turn ends."""
        self._interrupt: ExitReason | None = None
        self._timeout: ExitReason | None = None
        self._cancelled_for_cost = False

    @property
    def is_interrupted(self) -> bool:
        return self._interrupt is not None

    @property
    def must_cancel(self) -> bool:
        """Whether the open attempt has to be cancelled now."""
        return bool(self._interrupt or self._timeout or self._cancelled_for_cost)

    @property
    def reports_zero_cost(self) -> bool:
        """Whether a dollar cap is set and the agent has reported a total of zero."""
        return (
            self.budget.cap is not None
            and self.budget.price is None
            and self.budget.known_spend == 0
        )

    def interrupt_run(self, exit_reason: ExitReason) -> None:
        """Set an exit that takes priority over all others. The first call wins."""
        self._interrupt = self._interrupt or exit_reason

    def check_limits(self) -> ExitReason | None:
        """Return the reason why no further prompt may be sent, or None."""
        if exit_reason := self._interrupt or self.requested_exit:
            return exit_reason
        max_turns = self.settings.max_turns
        if not self.is_resending and max_turns is not None and self.turn_count >= max_turns:
            return ExitReason("max_turns", f"the limit is {max_turns} and the plan is not done")
        if self.budget.cap is not None and self.budget.has_unknown_cost:
            return ExitReason(
                "cost_unknown",
                "the agent reports no cost, so the dollar cap cannot be enforced; "
                "give the price of a turn with --turn-cost",
            )
        return None if self.budget.can_afford_attempt else self._build_budget_exit()

    def begin_attempt(self, plan: Plan, now: float) -> Attempt:
        """Count an attempt that is about to be sent, and return its tracker."""
        if not self.is_resending:
            self.turn_count += 1
            self.turn = Turn()
            self.budget.start_turn()
            self.progress.begin_turn(plan)
        self.turn.attempt_count += 1
        self.budget.attempt = "unreported"
        return Attempt(now, self.settings.turn_timeout_seconds, self.settings.stall_timeout_seconds)

    def record_cost_reports(self, updates: list[Update], *, attempt_open: bool) -> bool:
        """Record the cost reports among `updates`, and return whether there were any."""
        usage = (update for update in updates if update.get("sessionUpdate") == "usage_update")
        totals = [total for total in map(parse_reported_cost, usage) if total is not None]
        for total in totals:
            self.budget.record_session_total(total)
            self._cancelled_for_cost |= attempt_open and self.budget.reached_cap
        return bool(totals)

    def check_timeouts(self, attempt: Attempt, now: float) -> None:
        """Set `must_cancel` if a timeout of `attempt` has expired."""
        if not self.must_cancel:
            self._timeout = attempt.check_timeouts(now)

    def is_cost_report_pending(self, attempt: Attempt, outcome: Outcome) -> bool:
        """Return whether the cap depends on a cost report that may still arrive."""
        budget = self.budget
        return (
            budget.cap is not None
            and budget.awaits_report
            and (budget.price is None or budget.has_reports)
            and not self.must_cancel
            and not attempt.is_failure_only(outcome, self.classifier)
        )

    def finish_attempt(
        self,
        attempt: Attempt,
        outcome: Outcome,
        plan: Plan,
        clock: ClockSample,
        *,
        file_change: FileChange = FileChange.NONE,
    ) -> AttemptResult:
        """Account for an attempt that has ended, and return the next step."""
        failure = attempt.find_failure(outcome, self.classifier)
        self.progress.record_verdict(attempt.reply.verdict, plan)
        aborted = self._interrupt or self._timeout
        self.is_resending = False
        self.budget.close_attempt(
            free=not aborted and attempt.is_failure_only(outcome, self.classifier),
            is_aborted=bool(aborted or (failure and failure.gone)),
        )
        if aborted:
            return AttemptResult(aborted, aborted.reason)
        exit_reason = None if failure else self._evaluate_turn(attempt, outcome, plan, file_change)
        if self._cancelled_for_cost and not (
            outcome.stop_reason == "end_turn" and exit_reason and exit_reason.reason == "done"
        ):
            exit_reason = self._build_budget_exit()
        if exit_reason:
            return AttemptResult(exit_reason, exit_reason.reason)
        if failure:
            return self._handle_failure(failure, clock)
        pause = Wait(self.progress.pause_seconds, "pause") if self.progress.pause_seconds else None
        return AttemptResult(self.check_limits() or pause, "continue")

    def finish_verification(self, done: ExitReason, *, passed: bool) -> ExitReason | None:
        """Return `done` if the verify command passed, else the limit that ends the run, if any."""
        if passed:
            return done
        return self._interrupt or self.progress.check_idle_limit() or self.check_limits()

    def classify_open_failure(self, failure: Failure) -> ExitReason:
        """Return the exit for an agent that did not open a session."""
        failure_class = self.classifier.classify_failure(failure)
        is_fatal = failure_class in _FATAL_CLASSES and not failure.gone
        return ExitReason(failure_class if is_fatal else "agent_error", failure.text)

    def _evaluate_turn(
        self, attempt: Attempt, outcome: Outcome, plan: Plan, file_change: FileChange
    ) -> ExitReason | None:
        if outcome.stop_reason == "refusal":
            return ExitReason("blocked", "the agent refused to continue")
        is_empty = attempt.is_empty and not (
            self.settings.agent == SDK and has_token_usage(outcome)
        )
        return self.progress.evaluate_turn(
            attempt, plan, is_empty=is_empty, file_change=file_change
        )

    def _handle_failure(self, failure: Failure, clock: ClockSample) -> AttemptResult:
        if failure.gone:
            return AttemptResult(
                ExitReason("agent_error", failure.text), "failure", failure, "unknown"
            )
        failure_class = self.classifier.classify_failure(failure)
        self.turn.is_probing = failure_class == "window"
        step: ExitReason | Wait
        if failure_class in _FATAL_CLASSES:
            step = ExitReason(failure_class, failure.text)
        elif failure_class == "window":
            step = self._wait_for_capacity(failure, clock)
        elif self.turn.resend_counts[failure_class] >= backoff.MAX_RESENDS[failure_class]:
            step = ExitReason(
                "agent_error", f"after {backoff.MAX_RESENDS[failure_class]} resends: {failure.text}"
            )
        else:
            self.turn.resend_counts[failure_class] += 1
            step = Wait(
                backoff.compute_resend_delay(self.turn.resend_counts.total(), clock.jitter),
                failure_class,
            )
        if isinstance(step, Wait):
            self.is_resending = True
            step = self.check_limits() or step
        return AttemptResult(step, "failure", failure, failure_class)

    def _wait_for_capacity(self, failure: Failure, clock: ClockSample) -> ExitReason | Wait:
        if self.turn.limited_since is None:
            self.turn.limited_since = clock.now
        waited = clock.now - self.turn.limited_since
        retry_after = backoff.parse_retry_after(failure.retry_after, clock.wall_clock)
        sleep = backoff.compute_rate_limit_delay(
            retry_after, waited, self.settings.max_wait_seconds
        )
        if sleep is None:
            return ExitReason("max_wait", f"still limited after {waited:.0f} s: {failure.text}")
        self.turn.probe_count += 1
        return Wait(sleep, "window")

    def _build_budget_exit(self) -> ExitReason:
        budget = self.budget
        detail = f"{format_dollars(budget.spend)} of {format_dollars(budget.cap or ZERO)} is spent"
        if not budget.reached_cap:
            if budget.reserved:
                detail += f", {format_dollars(budget.reserved)} more may not be reported yet"
            detail += f", and the next turn may cost {format_dollars(budget.estimate)}"
        return ExitReason("max_dollars", detail)
