"""The report of `doctor`: each setting with its source, and the setup checks."""

import asyncio
import json
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from acp_harness.backends import acp, sdk
from acp_harness.backends.interface import BackendError, Failure
from acp_harness.client.errors import AgentError
from acp_harness.loop.backend_factory import create_backend
from acp_harness.loop.config import (
    DOLLAR_CAP_REMEDIES,
    Configuration,
    describe_settings,
    get_agent_command,
    is_cap_unenforceable,
    requires_cost_reports,
)
from acp_harness.loop.errors import InterruptedCommandError, UsageError
from acp_harness.loop.hooks import Hooks
from acp_harness.loop.policy.failures import FailureClass, FailureClassifier
from acp_harness.loop.redaction import LoopRedactor
from acp_harness.loop.workspace import STATE_DIRECTORY_NAME
from acp_harness.settings.loop import SDK, LoopSettings


class Check(NamedTuple):
    name: str
    level: Literal["pass", "warn", "fail"]
    detail: str
    remedy: str | None = None


def run_checks(workspace: Path, config: Configuration, *, offline: bool) -> dict[str, Any]:
    """Return the redacted report, in the format of `--json`."""
    settings = config.settings
    checks = [
        *_check_workspace(workspace),
        _check_hooks(workspace),
        _check_budget(settings),
        _check_agent(settings),
    ]
    if not offline and checks[-1].level == "pass":
        checks.append(asyncio.run(_check_handshake(settings, workspace)))
    redact = LoopRedactor(settings).redact_record
    return {
        "settings": {name: redact(found) for name, found in describe_settings(settings).items()},
        "checks": [redact(check._asdict()) for check in checks],
    }


def format_report(report: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of the text report."""
    for name, setting in report["settings"].items():
        origin = f" {setting['origin']}" if setting["origin"] else ""
        yield f"{name} = {_format_value(setting['value'])} ({setting['source']}{origin})"
    yield ""
    for check in report["checks"]:
        remedy = f"; {check['remedy']}" if check["remedy"] else ""
        yield f"{check['level']}  {check['name']}: {check['detail']}{remedy}"


def classify_saved_failure(saved: Path, settings: LoopSettings) -> FailureClass:
    """Classify the file `saved`: plain text, a JSON-RPC error, or an audit record."""
    try:
        text = saved.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {saved}: {error}") from None
    return FailureClassifier(settings.billing_terms, settings.rate_limit_terms).classify_failure(
        _parse_saved_failure(text)
    )


def _parse_saved_failure(text: str) -> Failure:
    match _parse_json(text):
        case {"error": {"code": int(code), **error}} | {"code": int(code), **error}:
            message = str(error.get("message", ""))
            return acp.convert_client_error(AgentError(code, message, error.get("data")))
        case {"event_type": "failure", "text": str(failure_text)}:
            return Failure(failure_text)
    return Failure(text)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(value)


def _check_workspace(workspace: Path) -> Iterator[Check]:
    if workspace == workspace.parent:
        yield Check("workspace", "fail", "is /", "name a project with --cwd")
        return
    yield Check("workspace", "pass", str(workspace))
    if not _run_git(workspace, "rev-parse", "--git-dir"):
        yield Check(
            "git", "warn", "not a git repository", "run `git init`, so that work can be undone"
        )
    elif _run_git(workspace, "check-ignore", "--quiet", f"{STATE_DIRECTORY_NAME}/runs"):
        yield Check("git", "pass", f"a repository that ignores {STATE_DIRECTORY_NAME}/")
    else:
        remedy = "add it to .gitignore, or let the first run make it ignore itself"
        yield Check("git", "warn", f"{STATE_DIRECTORY_NAME}/ is not ignored yet", remedy)


def _run_git(workspace: Path, *arguments: str) -> bool:
    if not shutil.which("git"):
        return False
    command = ["git", "-C", str(workspace), *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def _check_hooks(workspace: Path) -> Check:
    if Hooks(workspace).recover_config():
        detail = "a crashed run had left its hooks behind; the original is now restored"
        return Check("hooks", "warn", detail, "`cursorloop resume` continues that run")
    return Check("hooks", "pass", "none left by a crash")


def _check_budget(settings: LoopSettings) -> Check:
    if settings.max_dollars is None:
        return Check("budget", "pass", "no dollar cap is set")
    if settings.turn_cost is not None:
        return Check("budget", "pass", "the dollar cap is enforced even without cost reports")
    if is_cap_unenforceable(settings):
        return Check("budget", "fail", "Cursor's CLI reports no cost", DOLLAR_CAP_REMEDIES)
    if settings.agent == SDK:
        return Check("budget", "pass", "the SDK reports its cost after each turn")
    detail = "if the agent reports no cost, the run ends after one turn"
    return Check("budget", "warn", detail, "give the price of a turn with --turn-cost")


def _check_agent(settings: LoopSettings) -> Check:
    if settings.agent != SDK:
        program = get_agent_command(settings)[0]
        if found := shutil.which(program):
            return Check("agent", "pass", found)
        return Check("agent", "fail", f"no program named {program}", "install it, or give --agent")
    if settings.api_key is None:
        return Check("agent", "fail", "the SDK has no key", "set CURSOR_API_KEY")
    if not sdk.is_installed():
        return Check("agent", "fail", "the SDK is missing", "install acp-harness[cursor-sdk]")
    return Check("agent", "pass", "Cursor's SDK")


async def _check_handshake(settings: LoopSettings, workspace: Path) -> Check:
    backend = create_backend(settings, workspace)
    opening = asyncio.create_task(backend.open_conversation(model=settings.model))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, opening.cancel)
    try:
        conversation = await opening
    except BackendError as error:
        return Check("handshake", "fail", error.failure.text, "check the agent's login and model")
    except asyncio.CancelledError:
        raise InterruptedCommandError("interrupted") from None
    finally:
        await backend.close()
    if requires_cost_reports(settings) and not conversation.may_report_cost:
        detail = "the agent is Cursor's CLI, which reports no cost for the dollar cap"
        return Check("handshake", "fail", detail, DOLLAR_CAP_REMEDIES)
    return Check("handshake", "pass", "the agent opened a session")
