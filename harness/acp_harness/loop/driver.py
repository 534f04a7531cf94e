"""Performs the I/O for the state machine: prompts, updates, sleeps, verification and records."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Final, TypeVar

from acp_harness.backends.interface import Backend, BackendError, Conversation, Update
from acp_harness.command_line import describe_error
from acp_harness.loop.config import UNENFORCEABLE_CAP_MESSAGE, requires_cost_reports
from acp_harness.loop.file_changes import FileChangeDetector
from acp_harness.loop.policy import prompts
from acp_harness.loop.policy.attempt import Attempt, choose_permission_option
from acp_harness.loop.policy.exit_reasons import ExitReason
from acp_harness.loop.policy.plan import PlanError
from acp_harness.loop.policy.progress import build_done_exit
from acp_harness.loop.policy.state_machine import (
    LATE_REPORT_SECONDS,
    AttemptResult,
    ClockSample,
    Wait,
)
from acp_harness.loop.records import format_timestamp
from acp_harness.loop.run_directory import ControlCommand
from acp_harness.loop.state import RunState
from acp_harness.loop.verify import run_verify_command

INBOX_POLL_SECONDS: Final = 0.2

T = TypeVar("T")

log = logging.getLogger(__name__)


def build_io_error_exit(error: OSError) -> ExitReason:
    return ExitReason("io_error", f"cannot write {describe_error(error)}")


class Driver:
    """Runs the turns of one run. The caller closes the backend."""

    def __init__(self, state: RunState, backend: Backend) -> None:
        self._state, self._records, self._backend = state, state.records, backend
        self._machine = state.machine
        self._loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        self._interruptible_task: asyncio.Task[Any] | None = None
        self._conversation: Conversation | None = None
        self._attempt: Attempt | None = None
        self._timeout_timer: asyncio.TimerHandle | None = None
        self._wait: tuple[float, str] | None = None  # The deadline and the cause.
        self._prompt = ""
        self._activity = "starting"
        self._verify_notes: list[str] = []
        self._reported_missing_items: tuple[str, ...] = ()
        state.start_clock(self._loop.time)

    def format_status_line(self) -> str:
        """Return the text of the terminal's status line."""
        if wait := self._wait:
            minutes, seconds = divmod(max(0, math.ceil(wait[0] - time.monotonic())), 60)
            return f"{self._state.format_progress()}, waiting {minutes}:{seconds:02} ({wait[1]})"
        return f"{self._state.format_progress()}, {self._activity}"

    def interrupt_run(self, exit_reason: ExitReason) -> None:
        """End the run now, cancelling the handshake, attempt, wait or verify command."""
        self._machine.interrupt_run(exit_reason)
        self._wake.set()
        if self._interruptible_task:
            self._interruptible_task.cancel()
            self._interruptible_task = None  # A second cancel would abort its cleanup.
        self._cancel_if_due()

    def start_time_limit(self) -> None:
        """Interrupt the run when its active time reaches `max_time_seconds`."""
        if (limit := self._state.settings.max_time_seconds) is None:
            return
        exit_reason = ExitReason("max_time", f"the limit is {limit:g} s and the plan is not done")
        if (remaining := limit - self._state.get_elapsed_seconds()) > 0:
            self._loop.call_later(remaining, self.interrupt_run, exit_reason)
        else:
            self.interrupt_run(exit_reason)

    async def run_preflight(self) -> ExitReason | None:
        """Return the exit of a run that needs no agent: it is done, or a limit is reached."""
        plan = self._state.plan_file.plan
        self._warn_of_missing_items()
        if plan.all_items_done and not self._machine.progress.requires_claim:
            return await self._confirm_completion(build_done_exit(plan))
        return self._machine.check_limits()

    async def run_turns(self) -> ExitReason:
        """Send turns until the run ends. Raises `OSError` if a record cannot be written."""
        try:
            conversation = await self._open_conversation()
        except BackendError as error:
            return self._machine.classify_open_failure(error.failure)
        settings = self._state.settings
        if conversation and not conversation.may_report_cost and requires_cost_reports(settings):
            return ExitReason("cost_unavailable", UNENFORCEABLE_CAP_MESSAGE)
        detector = FileChangeDetector(self._state.run_directory.workspace, settings.log_file)
        while True:
            self._read_inbox()
            step: ExitReason | Wait | None = self._machine.check_limits()
            if step is None:
                assert conversation is not None  # None only after an interrupt.
                step = await self._send_attempt(conversation, detector)
            if isinstance(step, ExitReason) and step.reason == "done":
                if exit_reason := await self._confirm_completion(step):
                    return exit_reason
                detector.detect_changes()  # Build output is not the next turn's progress.
            elif isinstance(step, ExitReason):
                return step
            elif step is not None:
                await self._sleep_and_poll(step)

    async def _run_interruptible(self, coroutine: Coroutine[Any, Any, T]) -> T | None:
        """Return the result of `coroutine`, or None if `interrupt_run` cancels it."""
        task = asyncio.create_task(coroutine)
        self._interruptible_task = task
        if self._machine.is_interrupted:
            task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            return None
        finally:
            self._interruptible_task = None

    async def _open_conversation(self) -> Conversation | None:
        state = self._state
        opening = self._backend.open_conversation(
            model=state.settings.model, resume=state.session_id
        )
        conversation = self._conversation = await self._run_interruptible(opening)
        if conversation and not conversation.resumed:
            state.session_id, state.has_instructions = conversation.session_id, False
            self._machine.budget.restart_counter()
        return conversation

    async def _confirm_completion(self, done: ExitReason) -> ExitReason | None:
        """Return the run's exit, or None if verification fails or `prompt` has queued a text."""
        exit_reason = await self._verify_completion(done)
        if exit_reason == done and self._read_notes():
            return self._machine.check_limits()
        return exit_reason

    async def _verify_completion(self, done: ExitReason) -> ExitReason | None:
        """Run the verify command, if there is one. Return None if the agent gets another turn."""
        state, settings = self._state, self._state.settings
        if settings.verify is None:
            return done
        self._activity = "verifying"
        result = await self._run_interruptible(
            run_verify_command(
                settings.verify,
                state.run_directory.workspace,
                settings.environ,
                settings.turn_timeout_seconds,
            )
        )
        if result is None:
            return self._machine.check_limits()
        passed = result.problem is None
        self._records.write_audit_record("verify", success=passed, **result._asdict())
        if result.problem is None:
            log.info("The verify command passed")
        else:
            log.warning("the verify command %s; `cursorloop logs` shows its output", result.problem)
            note = prompts.build_verify_note(settings.verify, result.problem, result.output)
            self._verify_notes = [state.redactor.redact_text(note)]
            self._read_plan()
        return self._machine.finish_verification(done, passed=passed)

    async def _send_attempt(
        self, conversation: Conversation, detector: FileChangeDetector
    ) -> ExitReason | Wait | None:
        machine, state = self._machine, self._state
        notes = [] if machine.is_resending else self._prepare_prompt()
        spend_before = machine.budget.spend
        attempt = machine.begin_attempt(state.plan_file.plan, self._loop.time())
        self._activity = "working"
        state.phase = "PROBING" if machine.turn.is_probing else "RUNNING"
        state.save_meta()  # Before sending, so that a crash cannot lose the turn count.
        for note in notes:
            self._acknowledge_command(note)
        self._attempt = attempt
        self._schedule_timeout_check(attempt)
        try:
            outcome = await conversation.send_prompt(
                self._prompt, self._handle_updates, self._handle_permission_request
            )
        finally:
            self._attempt = None
            if self._timeout_timer:
                self._timeout_timer.cancel()
        await self._wait_while(
            lambda: machine.is_cost_report_pending(attempt, outcome), LATE_REPORT_SECONDS
        )
        state.record_updates(None)
        self._read_plan()
        self._read_inbox()
        file_change = detector.detect_changes()
        clock = ClockSample(self._loop.time(), time.time(), random.random())
        result = machine.finish_attempt(
            attempt, outcome, state.plan_file.plan, clock, file_change=file_change
        )
        state.has_instructions |= result.outcome in ("continue", "done", "blocked", "no_progress")
        is_cost_known = machine.budget.known_spend is not None
        cost = float(machine.budget.spend - spend_before) if is_cost_known else None
        self._record_attempt(result, outcome.stop_reason, cost)
        return result.step

    def _read_notes(self) -> list[ControlCommand]:
        commands = self._state.run_directory.read_commands()
        return [command for command in commands if command.type == "prompt"]

    def _prepare_prompt(self) -> list[ControlCommand]:
        """Build the next turn's prompt and return the queued `prompt` commands that it includes."""
        state, notes = self._state, self._read_notes()
        is_first = not state.has_instructions
        build_prompt = prompts.build_first_prompt if is_first else prompts.build_next_prompt
        paragraphs = [*self._verify_notes, *(note.text for note in notes)]
        self._prompt = build_prompt(str(state.plan_file.path), state.plan_file.plan, paragraphs)
        self._verify_notes = []
        return notes

    def _record_attempt(
        self, result: AttemptResult, stop_reason: str | None, cost: float | None
    ) -> None:
        turn, audit = self._machine.turn, self._records.write_audit_record
        audit(
            "turn",
            turn=self._machine.turn_count,
            attempt=turn.attempt_count,
            stop_reason=stop_reason,
            outcome=result.outcome,
            cost=cost,
        )
        if failure := result.failure:
            audit("failure", **{"class": result.failure_class, "text": failure.text})
            if isinstance(result.step, Wait):
                log.warning("%s failure: %s", result.failure_class, failure.text)
            return
        if turn.limited_since is not None and stop_reason not in (None, "cancelled"):
            waited = round(self._loop.time() - turn.limited_since, 3)
            audit("capacity_restored", probe_number=turn.probe_count, elapsed_wait_seconds=waited)
        log.info("%s: %s", self._state.format_progress(), result.outcome)
        if self._machine.turn_count == 1 and self._machine.reports_zero_cost:
            log.warning("the agent reports $0; unless that is true, the cap needs --turn-cost")

    async def _handle_updates(self, updates: list[Update]) -> None:
        if self._attempt:
            self._attempt.handle_updates(updates, self._loop.time())
        reported = self._machine.record_cost_reports(
            updates, attempt_open=self._attempt is not None
        )
        self._cancel_if_due()
        try:
            if reported:
                self._wake.set()
                self._state.save_meta()
            self._state.record_updates(updates)
        except OSError as error:
            self.interrupt_run(build_io_error_exit(error))

    async def _handle_permission_request(self, params: dict[str, Any]) -> str | None:
        return None if self._machine.must_cancel else choose_permission_option(params)

    def _schedule_timeout_check(self, attempt: Attempt) -> None:
        self._machine.check_timeouts(attempt, self._loop.time())
        self._cancel_if_due()
        if not self._machine.must_cancel:
            self._timeout_timer = self._loop.call_at(
                attempt.deadline, self._schedule_timeout_check, attempt
            )

    def _cancel_if_due(self) -> None:
        if self._attempt and self._conversation and self._machine.must_cancel:
            self._conversation.cancel_turn()

    async def _sleep_and_poll(self, wait: Wait) -> None:
        state = self._state
        state.phase, state.waiting_until = "WAITING", format_timestamp(wait.seconds)
        cause = {"window": "rate limit", "pause": "the agent is waiting"}.get(wait.cause, "resend")
        self._wait = time.monotonic() + wait.seconds, cause
        try:
            state.save_meta()
            self._records.write_audit_record("waiting", until=state.waiting_until, cause=wait.cause)
            log.info("Waiting %.0f s (%s)", wait.seconds, cause)
            await self._wait_while(self._can_continue, wait.seconds)
        finally:
            self._wait = state.waiting_until = None
        self._read_plan()

    async def _wait_while(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = self._loop.time() + seconds
        while condition() and (remaining := deadline - self._loop.time()) > 0:
            self._wake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(remaining, INBOX_POLL_SECONDS)):
                    await self._wake.wait()

    def _can_continue(self) -> bool:
        self._read_inbox()
        return self._machine.check_limits() is None

    def _read_plan(self) -> None:
        try:
            self._state.plan_file.reload_plan()
        except PlanError as error:
            path = self._state.plan_file.path
            log.warning("the plan %s %s; using its last valid version", path, error)
        self._warn_of_missing_items()

    def _warn_of_missing_items(self) -> None:
        missing_items = self._state.plan_file.plan.missing_items
        if missing_items and missing_items != self._reported_missing_items:
            log.warning(
                "removed or rewritten items stay open, unless you use `resume --accept-plan`: %s",
                "; ".join(missing_items),
            )
        self._reported_missing_items = missing_items

    def _read_inbox(self) -> None:
        for command in self._state.run_directory.read_commands():
            if command.type == "stop":
                self._machine.requested_exit = ExitReason(
                    "stopped", "requested with `cursorloop stop`"
                )
            elif command.type == "wind_down":
                requested = ExitReason(
                    "wind_down", command.text or "requested with `cursorloop wind-down`"
                )
                self._machine.requested_exit = self._machine.requested_exit or requested
            else:
                continue
            self._acknowledge_command(command)

    def _acknowledge_command(self, command: ControlCommand) -> None:
        self._records.write_audit_record("control", type=command.type, text=command.text)
        command.path.unlink(missing_ok=True)
