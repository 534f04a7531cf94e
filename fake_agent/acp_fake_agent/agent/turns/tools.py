"""The default agent's tool steps. They use the client's services where it advertises them."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from acp_fake_agent.agent.session import BackgroundWork
from acp_fake_agent.agent.turns import terminals
from acp_fake_agent.agent.turns.base import TOOL_ERRORS, Turn, build_text_content, drop_none
from acp_fake_agent.runtime.tasks import FOREVER, TaskGenerator
from acp_fake_agent.steps import side_effects
from acp_fake_agent.steps.executor import Args, TurnStopped
from acp_harness.protocol.builders import build_update
from acp_harness.wire.transcript import Message

PERMISSION_OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "allow-always", "name": "Always allow", "kind": "allow_always"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
    {"optionId": "reject-always", "name": "Always reject", "kind": "reject_always"},
]


class ToolTurn(Turn):
    """Reports each tool as pending, then in progress, then completed or failed."""

    def run_tool_call(
        self,
        step: Args,
        call: Message,
        execute_tool: Callable[[str], TaskGenerator[Message]],
        *,
        needs_permission: bool,
    ) -> TaskGenerator[None]:
        """Report one tool call.

        `execute_tool` takes its id and returns the fields of the last update.
        """
        call = {"toolCallId": self.session.generate_id("call"), **call}
        self.report_update("tool_call", **call, status="pending")
        try:
            yield from self._execute_tool_call(step, call, execute_tool, needs_permission)
        except TurnStopped:
            if "cancelled" in self.agent.protocol.final_tool_statuses:
                self._update_tool_call(call, status="cancelled")
            raise

    def _execute_tool_call(
        self,
        step: Args,
        call: Message,
        execute_tool: Callable[[str], TaskGenerator[Message]],
        needs_permission: bool,
    ) -> TaskGenerator[None]:
        if needs_permission if step.get("permission") is None else step["permission"]:
            kind = yield from self.request_permission(
                call, self.build_permission_options(step, PERMISSION_OPTIONS)
            )
            if kind == "cancelled":
                raise TurnStopped
            if kind not in ("allow_once", "allow_always"):
                self._update_tool_call(
                    call, status="failed", content=build_text_content("Not permitted.")
                )
                return
        if step.get("status") == "pending":
            return
        self._update_tool_call(call, status="in_progress")
        try:
            fields = yield from execute_tool(call["toolCallId"])
        except TOOL_ERRORS as error:
            fields = {"status": "failed", "content": build_text_content(str(error))}
        self._update_tool_call(call, **{"status": "completed", **fields})

    def execute_read_step(self, step: Args) -> TaskGenerator[None]:
        path = self.resolve_path(step)

        def execute_tool(_: str) -> TaskGenerator[Message]:
            if self._uses_client(step, "fs/read_text_file"):
                window = drop_none(line=step["line"], limit=step["limit"])
                response = yield from self.call_client("fs/read_text_file", path=path, **window)
                text = str(response.get("content", ""))
            else:
                text = side_effects.read_file(path, step["line"], step["limit"])
            return {"content": build_text_content(text), "rawOutput": {"content": text}}

        return self.run_tool_call(
            step,
            _build_file_call("read", "read", path),
            execute_tool,
            needs_permission=not self._is_within_roots(path),
        )

    def execute_write_step(self, step: Args) -> TaskGenerator[None]:
        path = self.resolve_path(step)

        def execute_tool(_: str) -> TaskGenerator[Message]:
            old = side_effects.read_optional_file(path)
            if self._uses_client(step, "fs/write_text_file"):
                yield from self.call_client(
                    "fs/write_text_file", path=path, content=step["content"]
                )
            else:
                side_effects.write_file(path, step["content"])
            diff = {"type": "diff", "path": path, "oldText": old, "newText": step["content"]}
            return {"content": [diff]}

        return self.run_tool_call(
            step, _build_file_call("write", "edit", path), execute_tool, needs_permission=True
        )

    def execute_run_step(self, step: Args) -> TaskGenerator[None]:
        def execute_tool(call_id: str) -> TaskGenerator[Message]:
            if step["output"] is None and self._uses_client(step, "terminal/create"):
                result = yield from terminals.run_in_client_terminal(self, step, call_id)
            elif self._runs_in_background(step):
                return self._start_background_command(step, call_id)
            elif self.agent.supports_update("terminal_update"):
                terminal_id = terminals.open_agent_terminal(self, step, call_id)["terminalId"]
                result = yield from terminals.run_in_agent_terminal(self, step, terminal_id)
            else:
                result = yield from side_effects.run_command(self.link, step, self.cwd)
            return {
                "status": "failed" if result.exit_code else "completed",
                "content": build_text_content(result.stdout + result.stderr),
                "rawOutput": {
                    "exitCode": result.exit_code,
                    "output": result.stdout + result.stderr,
                },
            }

        call = {"title": f"Run {step['command']}", "name": "run", "kind": "execute"}
        return self.run_tool_call(
            step,
            call | {"rawInput": {"command": step["command"]}},
            execute_tool,
            needs_permission=True,
        )

    def execute_tool_step(self, step: Args) -> TaskGenerator[None]:
        def execute_tool(call_id: str) -> TaskGenerator[Message]:
            yield from ()
            if self._runs_in_background(step):
                return self._start_background_tool_call(call_id)
            content = (
                build_text_content(step["output"]) if isinstance(step["output"], str) else None
            )
            return drop_none(status=step["status"], content=content, rawOutput=step["output"])

        name = step["name"] or step["kind"]
        call = drop_none(title=step["title"], name=name, kind=step["kind"], rawInput=step["input"])
        return self.run_tool_call(
            step, call, execute_tool, needs_permission=step["options"] is not None
        )

    def execute_mcp_step(self, step: Args) -> TaskGenerator[None]:
        def execute_tool(_: str) -> TaskGenerator[Message]:
            result = yield from self.call_mcp(step)
            return {
                "status": "failed" if result.get("isError") else "completed",
                "rawOutput": result,
            }

        call = {"title": step["tool"], "name": step["tool"], "rawInput": step["arguments"]}
        return self.run_tool_call(step, call, execute_tool, needs_permission=True)

    def _update_tool_call(self, call: Message, **fields: Any) -> None:
        self.report_update("tool_call_update", toolCallId=call["toolCallId"], **fields)

    def _uses_client(self, step: Args, method: str) -> bool:
        return not step["direct"] and self.agent.supports_feature(method)

    def _is_within_roots(self, path: str) -> bool:
        real = os.path.realpath(path)
        roots = map(os.path.realpath, (self.cwd, *self.session.roots))
        return any(os.path.commonpath((root, real)) == root for root in roots)

    def _runs_in_background(self, step: Args) -> bool:
        return step["background"] and self.agent.reports_state and self.session.parent is None

    def _start_background_command(self, step: Args, call_id: str) -> Message:
        update = terminals.open_agent_terminal(self, step, call_id, capabilities={"cancel": {}})
        generator = terminals.run_in_agent_terminal(self, step, update["terminalId"])
        self._start_background_work("terminal", "terminalId", update, generator)
        return {}

    def _start_background_tool_call(self, call_id: str) -> Message:
        def wait_for_cancellation() -> TaskGenerator[None]:
            with suppress(TurnStopped):
                yield FOREVER
            self._update_tool_call({"toolCallId": call_id}, status="cancelled", capabilities=None)

        fields = {"status": "in_progress", "capabilities": {"cancel": {}}}
        update = build_update("tool_call_update", toolCallId=call_id, **fields)
        self._start_background_work("tool_call", "toolCallId", update, wait_for_cancellation())
        return fields

    def _start_background_work(
        self, work_type: str, id_key: str, update: Message, generator: TaskGenerator[object]
    ) -> None:
        """List the work in the session's `background` until `generator` ends."""
        session, work_id = self.session, update[id_key]

        def run_listed_work() -> TaskGenerator[None]:
            self.agent.report_state(session, session.state)
            with suppress(TurnStopped, *TOOL_ERRORS):
                yield from generator
            del session.background_work[work_id]
            self.agent.report_state(session, session.state)

        task = self.link.start_task(run_listed_work())
        reference = {"type": work_type, id_key: work_id}
        session.background_work[work_id] = BackgroundWork(
            reference, update, lambda: task.advance_generator(TurnStopped())
        )
        task.advance_generator()


def _build_file_call(name: str, kind: str, path: str) -> Message:
    title = f"{name.capitalize()} {os.path.basename(path)}"
    location = {"locations": [{"path": path}], "rawInput": {"path": path}}
    return {"title": title, "name": name, "kind": kind, **location}
