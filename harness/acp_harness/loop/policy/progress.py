"""Evaluates a turn that did not fail: the run is done, blocked, idle, or continues."""

from enum import IntEnum
from typing import Final

from acp_harness.loop.policy import backoff
from acp_harness.loop.policy.attempt import Attempt
from acp_harness.loop.policy.exit_reasons import ExitReason
from acp_harness.loop.policy.plan import Plan
from acp_harness.loop.policy.verdict import Verdict

MAX_REJECTED_CLAIMS: Final = 3
MAX_EMPTY_TURNS: Final = 3
WAITING_IDLE_FACTOR: Final = 4
"""Multiplies `max_idle_turns` while the agent reports that it is only waiting."""


class FileChange(IntEnum):
    """How a turn changed the workspace, in ascending order of significance."""

    NONE = 0
    APPENDED = 1
    EDITED = 2


def build_done_exit(plan: Plan, summary: str = "") -> ExitReason:
    """Return the `done` exit, with the agent's `summary` as its detail if there is one."""
    default = "every item of the plan is ticked" if plan.items else "the agent reports completion"
    return ExitReason("done", summary.strip() or default)


class ProgressTracker:
    """Counts consecutive empty turns, idle turns and rejected completion claims."""

    def __init__(self, max_idle_turns: int) -> None:
        self.remaining_work: tuple[str, ...] = ()
        """From the last turn's verdict."""
        self.pause_seconds = 0
        """The delay before the next turn."""
        self.requires_claim = False
        """Whether the agent has denied completion since the last item was ticked."""
        self._max_idle_turns = max_idle_turns
        self._pause_count = self._empty_turn_count = self._rejected_claim_count = 0
        self._idle_turn_count = self._max_done_count = 0
        self._rejected_for: tuple[str, ...] = ()
        self._previous_checksum: int | None = None

    def begin_turn(self, plan: Plan) -> None:
        self._max_done_count = max(self._max_done_count, plan.done_count)

    def record_verdict(self, verdict: Verdict | None, plan: Plan) -> None:
        """Update `requires_claim`. A denial counts even if its attempt then fails or times out."""
        is_denial = verdict is not None and (not verdict.complete or bool(verdict.blocker))
        self.requires_claim = plan.all_items_done and (self.requires_claim or is_denial)

    def evaluate_turn(
        self, attempt: Attempt, plan: Plan, *, is_empty: bool, file_change: FileChange
    ) -> ExitReason | None:
        """Return the exit that this turn causes, if any. `plan` is the file after the turn."""
        verdict = attempt.reply.verdict
        is_claim = verdict.complete if verdict else attempt.reply.has_marker
        self.remaining_work = verdict.remaining_work if verdict else ()
        self._update_streaks(plan, is_claim=is_claim, is_empty=is_empty)
        # Logs grow without any work, so an append counts only after new tool activity.
        is_active = attempt.used_tool and attempt.checksum != self._previous_checksum
        did_work = file_change >= (FileChange.APPENDED if is_active else FileChange.EDITED)
        made_progress = did_work or plan.done_count > self._max_done_count
        self._idle_turn_count = 0 if made_progress else self._idle_turn_count + 1
        self._previous_checksum = attempt.checksum
        if verdict and verdict.blocker:
            return ExitReason("blocked", verdict.blocker)
        if (is_claim and not plan.open_items) or (plan.all_items_done and not self.requires_claim):
            self.requires_claim = False
            return build_done_exit(plan, verdict.summary if verdict else "")
        if self._rejected_claim_count >= MAX_REJECTED_CLAIMS:
            claims = f"the agent claimed completion {MAX_REJECTED_CLAIMS} times in a row"
            open_items = "; ".join(plan.open_items)
            return ExitReason("blocked", f"{claims}, but these items are open: {open_items}")
        if self._empty_turn_count >= MAX_EMPTY_TURNS:
            detail = f"{MAX_EMPTY_TURNS} consecutive turns had no text and no tool call"
            return ExitReason("blocked", detail)
        return self.check_idle_limit()

    def check_idle_limit(self) -> ExitReason | None:
        """Return the `no_progress` exit if too many consecutive turns were idle."""
        limit = self._max_idle_turns * (WAITING_IDLE_FACTOR if self.pause_seconds else 1)
        if not limit or self._idle_turn_count < limit:
            return None
        return ExitReason(
            "no_progress",
            f"{self._idle_turn_count} consecutive turns ticked no item and made no new change "
            "to a file (--max-idle-turns)",
        )

    def _update_streaks(self, plan: Plan, *, is_claim: bool, is_empty: bool) -> None:
        claim_count = self._rejected_claim_count if plan.open_items == self._rejected_for else 0
        self._rejected_claim_count = claim_count + 1 if is_claim and plan.open_items else 0
        self._rejected_for = plan.open_items
        self._empty_turn_count = self._empty_turn_count + 1 if is_empty else 0
        is_waiting = not is_claim and backoff.is_only_waiting(self.remaining_work)
        self.pause_seconds = backoff.compute_pause(self._pause_count) if is_waiting else 0
        self._pause_count = self._pause_count + 1 if is_waiting else 0
