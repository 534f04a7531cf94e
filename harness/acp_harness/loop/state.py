"""A run's state, and its serialization to the `meta.json` that `resume` reads."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from acp_harness.backends.interface import Update
from acp_harness.loop.config import Configuration
from acp_harness.loop.hooks import Hooks
from acp_harness.loop.policy.budget import format_dollars
from acp_harness.loop.policy.exit_reasons import ExitReason
from acp_harness.loop.policy.state_machine import LoopStateMachine
from acp_harness.loop.records import RunRecorder, format_timestamp
from acp_harness.loop.redaction import LoopRedactor
from acp_harness.loop.run_directory import FORMAT_VERSION, RunDirectory
from acp_harness.loop.workspace import PlanFile


class RunState:
    def __init__(
        self, run_directory: RunDirectory, config: Configuration, plan_file: PlanFile
    ) -> None:
        self.run_directory, self.config, self.plan_file = run_directory, config, plan_file
        self.settings = config.settings
        self.redactor = LoopRedactor(self.settings)
        self.machine = LoopStateMachine(self.settings)
        self.records = RunRecorder(run_directory, self.redactor)
        self.hooks = Hooks(run_directory.workspace)
        self.resumed = False
        self.started_at = format_timestamp()
        self.phase = "PREFLIGHT"
        self.waiting_until: str | None = None
        self.session_id: str | None = None
        self.has_instructions = False
        """Whether this session has answered the first prompt."""
        self.exit_reason: ExitReason | None = None
        self.get_elapsed_seconds: Callable[[], float] = float
        """Returns the run's active time, summed over `run` and each `resume`."""
        self._saved_settings = self.redactor.redact_record(config.saved_settings)

    def load_meta(self, meta: dict[str, Any]) -> None:
        """Load the state that `build_meta` saved."""
        self.resumed = True
        self.started_at, self.session_id = meta["started_at"], meta["agent_id"]
        self.has_instructions = meta["resume"]["briefed"]
        self.machine.turn_count = int(meta["turns_spent"])
        self.machine.budget.restore_from_json(meta["resume"]["ledger"])
        # Release 0.1.0 did not save the keys below.
        self.machine.progress.requires_claim = meta["resume"].get("requires_claim", False)
        elapsed_seconds = float(meta["resume"].get("elapsed_seconds", 0))
        self.get_elapsed_seconds = lambda: elapsed_seconds

    def restore_required_items(self, saved_items: list[str]) -> None:
        """Require `saved_items`, which are redacted, and any item that was added since."""
        plan_file = self.plan_file
        originals = {
            self.redactor.redact_text(item.text): item.text for item in plan_file.plan.items
        }
        plan_file.set_required_items([originals.get(text, text) for text in saved_items])
        if saved_items and not plan_file.plan.missing_items:
            plan_file.set_required_items([item.text for item in plan_file.plan.items])

    def start_clock(self, get_time: Callable[[], float]) -> None:
        start = get_time() - self.get_elapsed_seconds()
        self.get_elapsed_seconds = lambda: get_time() - start

    @cached_property
    def _redacted_items(self) -> list[str]:
        return [self.redactor.redact_text(text) for text in self.plan_file.plan.required_items]

    @property
    def spent(self) -> dict[str, Any]:
        dollars = self.machine.budget.known_spend
        return {
            "turns_spent": self.machine.turn_count,
            "dollars_spent": None if dollars is None else float(dollars),
        }

    def save_meta(self) -> None:
        if not self.run_directory.audit_file.exists():  # The agent deleted the directory.
            self.records.open_files()
            self.hooks.recreate_files()
        self.records.save_meta(self.build_meta())

    def record_updates(self, updates: list[Update] | None) -> None:
        """Append `updates` to the event log. None marks the end of an attempt."""
        turn, attempt = self.machine.turn_count, self.machine.turn.attempt_count
        self.records.write_events(updates, turn=turn, attempt=attempt, phase=self.phase)

    def build_meta(self) -> dict[str, Any]:
        redact, end, plan = self.redactor.redact_record, self.exit_reason, self.plan_file.path
        return {
            "format_version": FORMAT_VERSION,
            "run_id": self.run_directory.id,
            "pid": os.getpid(),
            "cwd": redact(str(self.run_directory.workspace)),
            "started_at": self.started_at,
            "plan_path": redact(str(plan)),
            "agent_id": redact(self.session_id),
            "model": redact(self.settings.model),
            "status": end.status if end else "active",
            "phase": end.phase if end else self.phase,
            "waiting_until": self.waiting_until,
            **self.spent,
            "reason": end and end.reason,
            "detail": end and redact(end.detail),
            "resume": {
                "plan": redact(str(_make_relative(plan, self.run_directory.workspace))),
                "briefed": self.has_instructions,
                "settings": self._saved_settings,
                "ledger": self.machine.budget.to_json(),
                "items": self._redacted_items,
                "requires_claim": self.machine.progress.requires_claim,
                "elapsed_seconds": round(self.get_elapsed_seconds(), 3),
            },
        }

    def format_progress(self) -> str:
        """Return the turn count, the done items and the spend, each with its limit."""
        plan, budget, max_turns = self.plan_file.plan, self.machine.budget, self.settings.max_turns
        parts = [f"Turn {self.machine.turn_count}" + (f" of {max_turns}" if max_turns else "")]
        if plan.items:
            parts.append(f"{plan.done_count} of {len(plan.items)} items done")
        spend = "unknown" if budget.known_spend is None else format_dollars(budget.known_spend)
        parts.append(f"spend {spend}" + (f" of {format_dollars(budget.cap)}" if budget.cap else ""))
        return ", ".join(parts)


def _make_relative(path: Path, workspace: Path) -> Path:
    """Return `path` relative to `workspace` if possible, so that the workspace can move."""
    return path.relative_to(workspace) if path.is_relative_to(workspace) else path
