"""`agent -p`: one turn, printed as text, as one JSON result or as a stream of JSON events."""

import os
import sys
import time
from typing import Any

from acp_fake_agent.cursor.arguments import CliError
from acp_fake_agent.cursor.edits import apply_edit
from acp_fake_agent.cursor.permissions import DenyRules
from acp_fake_agent.cursor.profiles import (
    LOGIN_REQUIRED_MESSAGE,
    CursorInstallation,
    generate_tool_call_id,
)
from acp_fake_agent.runtime.stdio import StdioConnection
from acp_fake_agent.runtime.tasks import YIELD_CONTROL, TaskGenerator
from acp_fake_agent.state import LAST_CHAT, generate_uuid
from acp_fake_agent.steps import side_effects
from acp_fake_agent.steps.executor import Args, StepExecutor, TurnStopped
from acp_harness.wire.transcript import Message

# No recording shows a denied call in print mode, so this shape is an assumption.
_DENIED_RESULT: Message = {"permissionDenied": {"error": "Blocked by permissions configuration"}}
_USAGE = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadTokens": "cache_read_tokens",
    "cacheWriteTokens": "cache_write_tokens",
}


class PrintTurn(StepExecutor):
    """One print-mode turn. There are no permission requests: commands run only with `--force`."""

    def __init__(self, link: StdioConnection, installation: CursorInstallation) -> None:
        arguments = installation.arguments
        super().__init__(link, os.path.abspath(arguments.get("--workspace")))
        self._install = installation
        self._deny_rules = DenyRules(arguments, self.cwd)
        self._format = arguments.get("--output-format") or "text"
        resumes = "--resume" in arguments or "--continue" in arguments
        last = installation.script.state.get_value(LAST_CHAT) if resumes else None
        self._session_id: str = arguments.get("--resume") or last or generate_uuid()
        self._request_id = generate_uuid()
        self._chunks: list[str] = []
        self._snapshot_chunk_count = 0  # Chunks already repeated in a snapshot.
        self._call_count = 0
        self._usage = dict.fromkeys(_USAGE, 0)

    def get_placeholders(self) -> dict[str, str]:
        return super().get_placeholders() | {"sessionId": self._session_id}

    def run_turn(self) -> TaskGenerator[int]:
        """Execute the turn and return the process's exit status."""
        installation, script = self._install, self._install.script
        yield from self.execute_steps(script.scenario.startup)
        yield YIELD_CONTROL
        prompt = self._read_prompt()
        steps = script.select_steps(prompt, self)
        script.state.set_value(LAST_CHAT, self._session_id)
        started = _get_time_ms()
        setting = {"apiKeySource": installation.key_source, "cwd": self.cwd}
        model = installation.models.get(installation.model, "Auto")
        self._send_event("system", subtype="init", **setting, model=model, permissionMode="default")
        self._send_event("user", message=_build_message("user", prompt))
        try:
            yield from self.execute_steps(steps)
        except TurnStopped as stop:
            if stop.reason == "cancelled":
                return 130
        self._send_result(_get_time_ms() - started)
        yield from self.execute_steps(script.scenario.after.get("session/prompt", ()))
        return 0

    def send_text_chunks(self, texts: list[str]) -> None:
        self._chunks += texts
        if self._format == "stream-json" and "--stream-partial-output" in self._install.arguments:
            stamp = {"session_id": self._session_id, "timestamp_ms": _get_time_ms()}
            self.link.send_series(
                lambda text: {
                    "type": "assistant",
                    "message": _build_message("assistant", text),
                    **stamp,
                },
                texts,
            )

    def execute_think_step(self, step: Args) -> None:
        self._send_event(
            "thinking", subtype="delta", text=step["text"], timestamp_ms=_get_time_ms()
        )
        self._send_event("thinking", subtype="completed", timestamp_ms=_get_time_ms())

    def execute_usage_step(self, step: Args) -> None:
        self._usage = {name: step[key] for name, key in _USAGE.items()}

    def execute_fail_step(self, step: Args) -> None:
        self._send_snapshot()
        raise CliError(step["message"])

    def execute_read_step(self, step: Args) -> TaskGenerator[None]:
        path = self.resolve_path(step)

        def execute_tool() -> TaskGenerator[Message]:
            yield from ()
            text = side_effects.read_file(path, step["line"], step["limit"])
            sizes = {"totalLines": text.count("\n") + 1, "fileSize": len(text.encode())}
            flags = {"isEmpty": not text, "exceededLimit": False}
            first = step["line"] or 1
            span = {"startLine": first, "endLine": first + text.count("\n")}
            extra_fields = {
                "readRange": span,
                "relatedCursorRulePaths": [],
                "relatedCursorRules": [],
            }
            return {"success": {"content": text, **flags, **sizes, "path": path, **extra_fields}}

        is_denied = self._deny_rules.denies_path("Read", path)
        return self._run_tool("read", {"path": path}, execute_tool(), is_denied=is_denied)

    def execute_write_step(self, step: Args) -> TaskGenerator[None]:
        path = self.resolve_path(step)

        def execute_tool() -> TaskGenerator[Message]:
            from difflib import unified_diff

            yield from ()
            old, new = apply_edit(step, path)
            names = "/dev/null" if old is None else f"a/{path}", f"b/{path}"
            diff = list(
                unified_diff((old or "").splitlines(), new.splitlines(), *names, lineterm="")
            )
            signs = [line[0] for line in diff[2:]]
            counts = {"linesAdded": signs.count("+"), "linesRemoved": signs.count("-")}
            texts = {"diffString": "\n".join(diff), "afterFullFileContent": new}
            return {"success": {"path": path, **counts, **texts, "message": f"Wrote {path}"}}

        args = {"path": path, "streamContent": step["new" if "old" in step else "content"]}
        is_denied = self._deny_rules.denies_path("Write", path)
        return self._run_tool("edit", args, execute_tool(), is_denied=is_denied)

    execute_patch_step = execute_write_step

    def execute_run_step(self, step: Args) -> TaskGenerator[None]:
        args = {"command": step["command"], "workingDirectory": ""}

        def execute_tool() -> TaskGenerator[Message]:
            if "--force" not in self._install.arguments and step["permission"] is not False:
                return {"rejected": {**args, "reason": "Not in allowlist"}}
            command_result = yield from side_effects.run_command(self.link, step, self.cwd)
            output = {
                "exitCode": command_result.exit_code,
                "stdout": command_result.stdout,
                "stderr": command_result.stderr,
            }
            output |= {
                "signal": "",
                "interleavedOutput": command_result.stdout + command_result.stderr,
            }
            result_key = "failure" if command_result.exit_code else "success"
            return {result_key: {**args, **output}, "isBackground": False}

        is_denied = self._deny_rules.denies_command(step["command"])
        return self._run_tool("shell", args, execute_tool(), is_denied=is_denied)

    def execute_tool_step(self, step: Args) -> TaskGenerator[None]:
        def execute_tool() -> TaskGenerator[Message]:
            yield from ()
            return {"error" if step["status"] == "failed" else "success": step["output"] or {}}

        return self._run_tool(step["name"] or step["kind"], step["input"] or {}, execute_tool())

    def execute_subagent_step(self, step: Args) -> TaskGenerator[None]:
        return self.execute_steps(step["steps"])

    def _read_prompt(self) -> str:
        installation, arguments = self._install, self._install.arguments
        if not installation.is_authenticated or installation.is_key_invalid:
            raise CliError(LOGIN_REQUIRED_MESSAGE)
        if not os.path.isdir(self.cwd):
            raise CliError(f"Error: Workspace directory does not exist: {self.cwd}")
        if not (
            "--trust" in arguments or "--force" in arguments or installation.script.scenario.trusted
        ):
            raise CliError("⚠ Workspace Trust Required\n\nPass --trust, --yolo or -f to go on.")
        data = os.fsencode(" ".join(arguments.operands)) or sys.stdin.buffer.read()
        if not data.strip():
            raise CliError("Error: No prompt provided for print mode")
        return data.decode(errors="replace")

    def _run_tool(
        self, name: str, args: Any, execution: TaskGenerator[Message], *, is_denied: bool = False
    ) -> TaskGenerator[None]:
        model_call = {"model_call_id": f"{self._request_id}-{self._call_count}"}
        self._send_snapshot(**model_call, timestamp_ms=_get_time_ms())
        call_id, self._call_count = generate_tool_call_id(self._call_count), self._call_count + 1
        metadata = {
            "hookAdditionalContexts": [],
            "toolCallId": call_id,
            "startedAtMs": str(_get_time_ms()),
        }

        def send_tool_event(subtype: str, body: Message, **extra_fields: str) -> None:
            call = {
                "call_id": call_id,
                "tool_call": {f"{name}ToolCall": body, **metadata, **extra_fields},
            }
            self._send_event(
                "tool_call", subtype=subtype, **call, **model_call, timestamp_ms=_get_time_ms()
            )

        send_tool_event("started", {"args": args})
        try:
            result = _DENIED_RESULT if is_denied else (yield from execution)
        except (OSError, ValueError) as error:
            result = {"error": {"errorMessage": str(error)}}
        send_tool_event(
            "completed", {"args": args, "result": result}, completedAtMs=str(_get_time_ms())
        )

    def _send_snapshot(self, **fields: Any) -> None:
        """Send the text since the last tool call as one message, streamed already or not."""
        if text := "".join(self._chunks[self._snapshot_chunk_count :]):
            self._send_event("assistant", message=_build_message("assistant", text), **fields)
        self._snapshot_chunk_count = len(self._chunks)

    def _send_result(self, duration: int) -> None:
        last = "".join(self._chunks[self._snapshot_chunk_count :])
        self._send_snapshot()
        if self._format == "text":
            self.link.write(f"{last}\n".encode())
            return
        times = {"duration_ms": duration, "duration_api_ms": duration}
        ids = {"session_id": self._session_id, "request_id": self._request_id}
        outcome = {"is_error": False, "result": "".join(self._chunks), **ids, "usage": self._usage}
        self.link.send_message({"type": "result", "subtype": "success", **times, **outcome})

    def _send_event(self, kind: str, /, **fields: Any) -> None:
        if self._format == "stream-json":
            self.link.send_message({"type": kind, **fields, "session_id": self._session_id})


def _build_message(role: str, text: str) -> Message:
    return {"role": role, "content": [{"type": "text", "text": text}]}


def _get_time_ms() -> int:
    return time.time_ns() // 1_000_000
