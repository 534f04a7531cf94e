"""`run` and `resume`: locks the workspace, runs the driver, and cleans up on every exit path."""

import asyncio
import logging
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Final

from acp_harness.backends.interface import Backend
from acp_harness.command_line import describe_error
from acp_harness.loop.backend_factory import create_backend
from acp_harness.loop.config import (
    DOLLAR_CAP_ORIGIN,
    UNENFORCEABLE_CAP_MESSAGE,
    describe_settings,
    is_cap_unenforceable,
    load_configuration,
)
from acp_harness.loop.driver import Driver, build_io_error_exit
from acp_harness.loop.errors import CommandError, UsageError
from acp_harness.loop.hooks import Hooks, HooksError
from acp_harness.loop.output import Output
from acp_harness.loop.policy import prompts
from acp_harness.loop.policy.exit_reasons import ExitReason
from acp_harness.loop.policy.plan import PlanError
from acp_harness.loop.redaction import PLACEHOLDER
from acp_harness.loop.run_directory import RunDirectory, list_runs, select_run
from acp_harness.loop.state import RunState
from acp_harness.loop.workspace import PlanFile, lock_directory
from acp_harness.settings.loop import SDK

SIGNALS: Final = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
LOCK_TIMEOUT_SECONDS: Final = 0.5  # Another command may briefly hold the lock to restore hooks.

log = logging.getLogger(__name__)


def start_run(workspace: Path, plan: Path, run_id: str | None, flags: Mapping[str, Any]) -> int:
    """Start a run and return the exit code."""
    state = RunState(
        RunDirectory(workspace, run_id), load_configuration(workspace, flags), open_plan(plan)
    )

    if is_cap_unenforceable(state.settings):
        raise UsageError(UNENFORCEABLE_CAP_MESSAGE)

    def require_unused_run_id() -> RunState:
        if state.run_directory.meta_file.exists():
            raise UsageError(f"the run id {run_id} is in use; `cursorloop resume` continues it")
        return state

    require_unused_run_id()
    return _run_with_lock(workspace, require_unused_run_id)


def resume_run(
    workspace: Path,
    plan: Path | None,
    run_id: str | None,
    flags: Mapping[str, Any],
    *,
    answer: str | None,
    accept_plan: bool,
) -> int:
    """Continue a run and return the exit code."""

    def load_run() -> RunState:
        run_directory = select_run(workspace, run_id)
        meta = run_directory.read_meta()
        if meta["status"] == "finished":
            raise CommandError(f"run {run_directory.id} is finished")
        try:
            state = _restore_state(run_directory, meta, plan, flags, accept_plan=accept_plan)
            _check_inherited_settings(state, moved=meta["cwd"] != state.build_meta()["cwd"])
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise CommandError(f"{run_directory.meta_file} is damaged: {error!r}") from None
        if answer is not None:
            blocker = meta.get("detail") if meta.get("reason") == "blocked" else None
            note = prompts.build_answer_note(blocker, answer) if blocker else answer
            run_directory.enqueue_command("prompt", text=state.redactor.redact_text(note))
        return state

    return _run_with_lock(workspace, load_run)


def open_plan(path: Path, required_items: Sequence[str] | None = None) -> PlanFile:
    try:
        return PlanFile(path.absolute(), required_items)
    except PlanError as error:
        raise UsageError(f"the plan {path} {error}") from None


def _restore_state(
    run_directory: RunDirectory,
    meta: dict[str, Any],
    plan: Path | None,
    flags: Mapping[str, Any],
    *,
    accept_plan: bool,
) -> RunState:
    workspace, saved = run_directory.workspace, meta["resume"]
    config = load_configuration(workspace, flags, saved["settings"])
    saved_items = None if accept_plan else saved.get("items")
    plan_file = open_plan(plan or workspace / saved["plan"], None if saved_items is None else ())
    state = RunState(run_directory, config, plan_file)
    state.load_meta(meta)
    if saved_items is not None:
        state.restore_required_items(saved_items)
    return state


def _check_inherited_settings(state: RunState, *, moved: bool) -> None:
    """Reject saved values that were redacted or, if the run has `moved`, may be from a clone."""
    for setting in state.config.inherited:
        value, remedy = state.settings.resolved[setting.name].value, f"pass {setting.flag} again"
        if PLACEHOLDER in str(value):
            raise UsageError(f"{remedy}: it contained a secret, which was not saved")
        is_sdk = (setting.name, value) == ("agent", SDK)
        if moved and setting.name in ("agent", "verify", "log_file") and not is_sdk:
            raise UsageError(f"{remedy}: the run was started in another directory")


def _run_with_lock(workspace: Path, prepare: Callable[[], RunState]) -> int:
    """Call `prepare` and execute the run, both under the workspace lock."""
    with lock_directory(workspace, timeout=LOCK_TIMEOUT_SECONDS) as held:
        if not held:
            live = [
                run_directory.id
                for run_directory, meta in list_runs(workspace)
                if meta["status"] == "active"
            ]
            end = ExitReason(
                "locked", f"{f'run {live[-1]}' if live else 'a process'} holds the workspace"
            )
            print(_format_exit_line(end), file=sys.stderr)
            return end.exit_code
        state = prepare()
        backend = create_backend(state.settings, workspace)
        output = Output(state.settings, state.redactor)
        with output.capture_logs():
            return asyncio.run(_execute_run(state, backend, output))


async def _execute_run(state: RunState, backend: Backend, output: Output) -> int:
    driver = Driver(state, backend)
    for signal_number in SIGNALS:
        is_ignored = signal.getsignal(signal_number) == signal.SIG_IGN
        if not (signal_number == signal.SIGHUP and is_ignored):  # `nohup` ignores SIGHUP.
            stopped = ExitReason("stopped", f"interrupted by {signal_number.name}")
            asyncio.get_running_loop().add_signal_handler(
                signal_number, driver.interrupt_run, stopped
            )
    try:
        for command in state.run_directory.read_commands():
            if command.type != "prompt":  # It was addressed to an earlier process.
                command.path.unlink()
        with closing(state.records):
            state.records.open_files()
            state.save_meta()
            output.print_line(f"Run id: {state.run_directory.id}")
            with output.show_status_line(driver.format_status_line):
                state.exit_reason = await _run_agent(state, driver, backend)
            _record_end(state, state.exit_reason)
    except OSError as error:
        if state.exit_reason:
            log.warning("the last records are missing: %s", build_io_error_exit(error).detail)
        state.exit_reason = state.exit_reason or build_io_error_exit(error)
    line = _format_exit_line(state.exit_reason)
    failed = state.exit_reason.exit_code != 0
    log.log(logging.ERROR if failed else logging.INFO, "%s", line, extra={"log_only": True})
    output.print_line(line, result=not failed)
    return state.exit_reason.exit_code


async def _run_agent(state: RunState, driver: Driver, backend: Backend) -> ExitReason:
    hooks, settings = state.hooks, state.settings
    try:
        state.records.write_start_record(describe_settings(settings), resumed=state.resumed)
        for warning in _list_warnings(state):
            log.warning("%s", warning)
        if settings.resolved["agent"].origin == DOLLAR_CAP_ORIGIN:
            log.info("Using Cursor's SDK, because the dollar cap needs cost reports")
        if hooks.restore_original():
            log.warning("restored %s, which an earlier command had left changed", hooks.file)
        driver.start_time_limit()
        if exit_reason := await driver.run_preflight():
            return exit_reason
        if settings.managed_hooks:
            _install_hooks(hooks, prompts.build_instructions(str(state.plan_file.path)))
        return _explain_unusable_sdk(state, await driver.run_turns())
    except OSError as error:
        return build_io_error_exit(error)
    finally:
        state.records.free_reserve()
        try:
            await backend.close()
        finally:
            _restore_hooks(hooks)


def _explain_unusable_sdk(state: RunState, exit_reason: ExitReason) -> ExitReason:
    """If the SDK was selected for the dollar cap and opened no session, name the alternatives."""
    is_selected = state.settings.resolved["agent"].origin == DOLLAR_CAP_ORIGIN
    if not is_selected or state.machine.turn_count or exit_reason.reason != "agent_error":
        return exit_reason
    cause = f"the dollar cap needs Cursor's SDK, which opened no session ({exit_reason.detail})"
    remedies = "use Cursor's CLI with --turn-cost, or an agent that reports cost with --agent"
    return ExitReason("cost_unavailable", f"{cause}: {remedies}")


def _list_warnings(state: RunState) -> Iterator[str]:
    settings, plan = state.settings, state.plan_file.plan
    yield from state.config.warnings
    if (settings.max_turns, settings.max_dollars, settings.max_time_seconds) == (None, None, None):
        yield "this run is unbounded: set --max-turns, --max-dollars or --max-time"
    if plan.unboxed_items:
        yield f"steps without a checkbox count as open items: {'; '.join(plan.unboxed_items)}"


def _install_hooks(hooks: Hooks, instructions: str) -> None:
    try:
        hooks.install_entries(instructions)
    except HooksError as error:
        log.warning("continuing without hooks: %s %s", hooks.file, error)
    except OSError as error:
        log.warning("continuing without hooks: %s", describe_error(error))


def _restore_hooks(hooks: Hooks) -> None:
    try:
        hooks.restore_original()
    except OSError as error:
        log.error("cannot restore hooks; run `cursorloop reset`: %s", describe_error(error))


def _record_end(state: RunState, end: ExitReason) -> None:
    records = state.records
    state.save_meta()
    if end.reason == "wind_down":
        records.write_handoff(
            reason=end.detail,
            session_id=state.session_id,
            **state.spent,
            remaining_work=state.plan_file.plan.open_items or state.machine.progress.remaining_work,
        )
    with suppress(OSError):  # The audit record below matters more than buffered events.
        state.record_updates(None)
    records.write_audit_record(
        "finished", success=end.exit_code == 0, **end._asdict(), **state.spent
    )


def _format_exit_line(end: ExitReason) -> str:
    detail = " ".join(end.detail.split())
    return f"Done: {detail}" if end.reason == "done" else f"Run failed: {end.reason}: {detail}"
