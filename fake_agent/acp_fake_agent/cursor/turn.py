"""A turn as Cursor reports it over ACP. It runs its own tools, and no tool ever fails."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from acp_fake_agent.agent.session import Session
from acp_fake_agent.agent.sessions import SessionAgent
from acp_fake_agent.agent.turns.base import (
    TOOL_ERRORS,
    Turn,
    build_text_content,
    drop_none,
)
from acp_fake_agent.cursor.edits import apply_edit
from acp_fake_agent.cursor.permissions import DenyRules
from acp_fake_agent.cursor.profiles import CursorInstallation, generate_tool_call_id
from acp_fake_agent.runtime.tasks import TaskGenerator
from acp_fake_agent.steps import side_effects
from acp_fake_agent.steps.executor import Args, TurnStopped
from acp_harness.protocol.builders import build_text_block
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import Message

OPTIONS = [
    {"optionId": "allow-once", "name": "Allow once", "kind": "allow_once"},
    {"optionId": "allow-always", "name": "Allow always", "kind": "allow_always"},
    {"optionId": "reject-once", "name": "Reject", "kind": "reject_once"},
]


class CursorTurn(Turn):
    """A turn in Cursor's format. Cursor sends no usage, notice or compaction updates."""

    def __init__(
        self,
        agent: SessionAgent,
        session: Session,
        request_id: Any,
        installation: CursorInstallation,
    ) -> None:
        super().__init__(agent, session, request_id)
        self._details = installation.profile.tool_details
        self._shell_input = installation.profile.shell_input
        self._forced = (
            installation.profile.force_skips_permission_requests
            and "--force" in installation.arguments
        )
        self._deny_rules = DenyRules(installation.arguments, self.cwd)
        self._call_count = 0

    def fail_turn(self, error: RpcError) -> None:
        if not self.prompted:
            raise error
        self.send_text_chunks([f"\n\n{error.message}"])
        raise TurnStopped("end_turn")

    def execute_read_step(self, step: Args) -> TaskGenerator[None]:
        path = self.resolve_path(step)
        details = _build_location_fields(path, f"Read {step['path']}") if self._details else {}
        call = self._start_call("Read File", "read", details)
        if self._deny_rules.denies_path("Read", path):
            return self._complete_call(call)
        output = None
        if (yield from self._check_permission(step, call, path, asks_by_default=False)):
            try:
                output = {"content": side_effects.read_file(path, step["line"], step["limit"])}
            except TOOL_ERRORS as error:
                output = {"error": str(error)}
        return self._complete_call(call, rawOutput=output)

    def execute_write_step(self, step: Args) -> TaskGenerator[None]:
        path = self.resolve_path(step)
        call = self._start_call(
            "Edit File", "edit", detail_fields=_build_location_fields(path, f"Edit `{path}`")
        )
        if self._deny_rules.denies_path("Write", path) or not (
            yield from self._check_permission(step, call, path, asks_by_default=False)
        ):
            return self._complete_call(call)
        try:
            old, new = apply_edit(step, path)
        except TOOL_ERRORS as error:
            return self._complete_call(call, rawOutput={"error": str(error)})
        if old is None:  # Cursor leaves the head of a unified diff in the text of a new file.
            old, new = "-- /dev/null", f"++ b/{path}\n{new}"
        diff = {"type": "diff", "path": path, "oldText": old, "newText": new}
        return self._complete_call(call, content=[diff])

    execute_patch_step = execute_write_step

    def execute_run_step(self, step: Args) -> TaskGenerator[None]:
        command = step["command"]
        raw = {"command": command} if self._shell_input else {}
        call = self._start_call(f"`{command}`", "execute", {"rawInput": raw})
        reason = f"Not in allowlist: {''.join(command.split()[:1])}"
        output = None
        if not self._deny_rules.denies_command(command) and (
            yield from self._check_permission(step, call, reason, asks_by_default=not self._forced)
        ):
            command_result = yield from side_effects.run_command(self.link, step, self.cwd)
            output = {
                "exitCode": command_result.exit_code,
                "stdout": command_result.stdout,
                "stderr": command_result.stderr,
            }
        self._complete_call(call, rawOutput=output)

    def execute_mcp_step(self, step: Args) -> TaskGenerator[None]:
        server = step["server"] or next((item.name for item in self.session.servers), "server")
        tool, arguments = step["tool"], step["arguments"]
        raw = {"providerIdentifier": server, "toolName": tool, "args": arguments}
        call = self._start_call(
            "MCP: tool", "other", detail_fields={"title": f"{server}: {tool}", "rawInput": raw}
        )
        permission_call = call | {"title": f"{server}-{tool}: {tool}"}
        reason = f"```json\n{json.dumps(arguments, indent=2)}\n```"
        output: Message = {"rejected": True}
        if not self._deny_rules.denies_mcp_tool(server, tool) and (
            yield from self._check_permission(step, permission_call, reason, asks_by_default=True)
        ):
            try:
                yield from self.call_mcp(step)
                output = {"success": True}
            except TimeoutError:
                output = {"error": "MCP error -32001: Request timed out"}
            except TOOL_ERRORS as error:
                output = {"error": str(error)}
        self._complete_call(call, rawOutput=output)

    def execute_tool_step(self, step: Args) -> TaskGenerator[None]:
        call = self._start_call(step["title"], step["kind"], drop_none(rawInput=step["input"]))
        allowed = yield from self._check_permission(
            step, call, "", asks_by_default=step["options"] is not None
        )
        if step["status"] in ("completed", "failed"):
            self._complete_call(call, rawOutput=step["output"] if allowed else None)

    def execute_plan_step(self, step: Args) -> TaskGenerator[None]:
        todos = [
            {"id": str(number), "content": entry["content"], "status": entry["status"]}
            for number, entry in enumerate(step["entries"], 1)
        ]
        if self.session.settings.get("mode") != "plan":
            call = self._start_call("Update TODOs", "other")
            return self._send_extension_request(call, "update_todos", todos=todos, merge=False)
        call = self._start_call("Create Plan: Plan", "other")
        self.report_update("plan", entries=step["entries"])
        text = "".join(f"- {todo['content']}\n" for todo in todos)
        return self._send_extension_request(
            call, "create_plan", name="Plan", plan=text, todos=todos
        )

    def execute_ask_step(self, step: Args) -> TaskGenerator[None]:
        options = [{"id": "yes", "label": "Yes"}, {"id": "no", "label": "No"}]
        questions = [{"id": "q1", "prompt": step["message"], "options": options}]
        call = self._start_call("Ask Question", "other")
        return self._send_extension_request(call, "ask_question", questions=questions)

    def execute_subagent_step(self, step: Args) -> TaskGenerator[None]:
        task = step["task"]
        call = self._start_call(f"Task: {task}", "other")
        yield from self.execute_steps(step["steps"])
        yield from self._send_extension_request(
            call, "task", description=task, prompt=task, subagentType="explore"
        )

    def _start_call(
        self,
        title: str,
        kind: str,
        initial_fields: Message | None = None,
        detail_fields: Message | None = None,
    ) -> Message:
        """Start a tool call. Only newer releases send `detail_fields`, as a separate update."""
        id_field = {"toolCallId": generate_tool_call_id(self._call_count)}
        self._call_count += 1
        call = {**id_field, "title": title, "kind": kind, "status": "pending"}
        self.report_update("tool_call", **(call | {"rawInput": {}} | (initial_fields or {})))
        if detail_fields and self._details:
            self.report_update("tool_call_update", **id_field, **detail_fields)
        self.report_update("tool_call_update", **id_field, status="in_progress")
        return call

    def _check_permission(
        self, step: Args, call: Message, reason: str, *, asks_by_default: bool
    ) -> TaskGenerator[bool]:
        if not (asks_by_default if step.get("permission") is None else step["permission"]):
            return True
        permission_call = call | {"content": build_text_content(reason)}
        kind = yield from self.request_permission(
            permission_call, self.build_permission_options(step, OPTIONS)
        )
        return kind in ("allow_once", "allow_always")

    def _complete_call(self, call: Message, **fields: Any) -> None:
        fields = drop_none(toolCallId=call["toolCallId"], status="completed", **fields)
        self.report_update("tool_call_update", **fields)

    def _send_extension_request(
        self, call: Message, method: str, /, **params: Any
    ) -> TaskGenerator[None]:
        """Send the request `cursor/METHOD`, which has no session id, and accept any response."""
        params = {"toolCallId": call["toolCallId"], **params}
        yield from self.agent.send_request(f"cursor/{method}", params).wait_for_response()
        self._complete_call(call)


def _build_location_fields(path: str, title: str) -> Message:
    return {"title": title, "rawInput": {"path": path}, "locations": [{"path": path}]}


def build_replay_updates(history: list[Message]) -> Iterator[Message]:
    """Yield `history` as `session/load` replays it: whole messages, and new tool call ids."""
    turn, ids = -1, dict[str, str]()
    for kind, run in groupby((item["update"] for item in history), lambda u: u["sessionUpdate"]):
        turn += kind == "user_message_chunk"
        if kind.endswith("_chunk"):
            text = "".join(update["content"].get("text", "") for update in run)
            yield {"sessionUpdate": kind, "content": build_text_block(text)}
        elif kind.startswith("tool_call"):
            for update in run:
                new_id = ids.setdefault(update["toolCallId"], f"replay-{turn}-{len(ids) + 1}")
                yield update | {"toolCallId": new_id}
