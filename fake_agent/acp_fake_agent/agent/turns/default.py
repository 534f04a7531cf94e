"""The default agent's turn: tools, and each further feature if the client advertised it."""

from collections.abc import Iterable
from typing import Any

from acp_fake_agent.agent.server import RequestCancelledError
from acp_fake_agent.agent.turns.base import TOOL_ERRORS, drop_none
from acp_fake_agent.agent.turns.tools import ToolTurn
from acp_fake_agent.runtime.tasks import TaskGenerator, Wait
from acp_fake_agent.scenario.steps import Step
from acp_fake_agent.steps.executor import Args, TurnStopped
from acp_harness.protocol.builders import build_text_block
from acp_harness.wire import jsonrpc
from acp_harness.wire.transcript import Message

_FORM = {
    "type": "object",
    "properties": {"name": {"type": "string", "title": "Name"}},
    "required": ["name"],
}


class DefaultTurn(ToolTurn):
    """Conforms to the protocol for any client capabilities and responses."""

    _message: tuple[str, str] | None = None
    """The kind and id of the message that the next chunk of that kind continues."""
    _last_message_id: str | None = None

    def run_steps(self, steps: Iterable[Step]) -> TaskGenerator[None]:
        self._send_suggestions()
        yield from super().run_steps(steps)
        if self._last_message_id and self.agent.supports_update("cursor_update"):
            self.report_update(
                "cursor_update",
                cursorId=self.session.generate_id("cursor"),
                anchor={
                    "type": "agent_message",
                    "messageId": self._last_message_id,
                    "position": "after",
                },
                capabilities={"fork": {}},
            )
        self._send_suggestions("Go on.")

    def announce_title(self) -> None:
        if not self.agent.scenario.scripted:
            super().announce_title()

    def build_chunk(self, kind: str, block: Message) -> Message:
        if self._message is None or self._message[0] != kind:
            self._message = kind, self.session.generate_id("message")
        if kind == "agent_message_chunk":
            self._last_message_id = self._message[1]
        return self.agent.protocol.build_chunk(block, kind, self._message[1])

    def report_update(self, kind: str, /, **fields: Any) -> None:
        self._message = None
        super().report_update(kind, **fields)

    def execute_plan_step(self, step: Args) -> None:
        if not self.agent.supports_update("plan_update"):
            self.report_update("plan", entries=step["entries"])
        elif step["entries"]:
            plan = {"type": "items", "planId": "plan", "entries": step["entries"]}
            self.report_update("plan_update", plan=plan)
        else:
            self.report_update("plan_removed", planId="plan")

    def execute_usage_step(self, step: Args) -> None:
        used = (
            step["input_tokens"] + step["output_tokens"] if step["used"] is None else step["used"]
        )
        cost = (
            None if step["cost"] is None else {"amount": step["cost"], "currency": step["currency"]}
        )
        self.agent.send_update(
            self.session.id, "usage_update", **drop_none(used=used, size=step["size"], cost=cost)
        )

    def execute_notice_step(self, step: Args) -> None:
        if self.agent.supports_update("notice"):
            self.agent.send_update(self.session.id, "notice", **drop_none(**step))
        else:
            params = drop_none(sessionId=self.session.id, **step)
            self.link.send_message(jsonrpc.build_notification("_acp-fake-agent/notice", params))

    def execute_compact_step(self, step: Args) -> None:
        if self.agent.supports_update("compaction_update"):
            identity = {"compactionId": self.session.generate_id("compaction")}
            self.report_update("compaction_update", **identity, status="in_progress")
            self.report_update(
                "compaction_summary_chunk", **identity, content=build_text_block(step["summary"])
            )
            self.report_update("compaction_update", **identity, status="completed")

    def execute_ask_step(self, step: Args) -> TaskGenerator[None]:
        if not self.agent.supports_feature(f"elicitation.{step['mode']}"):
            self.send_text_chunks([step["message"]])
            return
        question = {"sessionId": self.session.id, "mode": step["mode"], "message": step["message"]}
        if step["mode"] == "form":
            question["requestedSchema"] = step["schema"] or _FORM
        else:
            unique = f"{self.session.id}-{self.session.generate_id('question')}"
            question |= {"elicitationId": unique, "url": step["url"]}
        result = yield from self.ask_user("elicitation/create", question, withdraw=True)
        if step["mode"] == "url" and result.get("action") == "accept":
            params = {"elicitationId": question["elicitationId"]}
            self.link.send_message(jsonrpc.build_notification("elicitation/complete", params))

    def execute_subagent_step(self, step: Args) -> TaskGenerator[None]:
        def execute_tool(call_id: str) -> TaskGenerator[Message]:
            if self.agent.supports_update("subagent_update"):
                reason = yield from self._run_subagent(step, call_id)
            else:
                # Report the child's work in the parent session.
                yield from self.execute_steps(step["steps"])
                reason = "end_turn"
            return {"status": "completed" if reason == "end_turn" else "failed"}

        call = {"title": step["task"], "name": "subagent", "kind": "think"}
        return self.run_tool_call(step, call, execute_tool, needs_permission=False)

    def _run_subagent(self, step: Args, call_id: str) -> TaskGenerator[str]:
        child = DefaultTurn(self.agent, self.session.create_child())
        child.values = self.values and self.values | {"sessionId": child.session.id}
        identity = {"sessionId": child.session.id}
        state = {"state": "running"}
        self.report_update(
            "subagent_update",
            **identity,
            title=step["task"],
            capabilities={"cancel": {}},
            state=state,
        )
        self.report_update(
            "tool_call_update", toolCallId=call_id, content=[{"type": "session", **identity}]
        )
        self._report_task_message(child, step["task"])
        self.agent.report_state(child.session, "running")

        def execute_tool() -> TaskGenerator[None]:
            try:
                yield from child.execute_steps(step["steps"])
                reason = "end_turn"
            except TurnStopped as stop:
                reason = stop.reason
            except TOOL_ERRORS:
                reason = "error"
            final_state["stopReason"] = reason
            self.agent.report_state(child.session, "idle", **final_state)
            self.report_update(
                "subagent_update", **identity, state={"state": "idle", **final_state}
            )

        final_state: Message = {}
        task = self.agent.running_tasks[child.session.id] = self.link.start_task(execute_tool())
        try:
            task.advance_generator()
            yield Wait(lambda: task.done)
        except (TurnStopped, RequestCancelledError):
            task.advance_generator(TurnStopped())
            raise
        finally:
            del self.agent.running_tasks[child.session.id]
        return str(final_state["stopReason"])

    def _report_task_message(self, child: "DefaultTurn", task: str) -> None:
        """Report `task` as an outgoing message of the parent and an incoming one of `child`."""
        sent, received = self.session.generate_id("message"), self.session.generate_id("message")
        message = {
            "senderSessionId": self.session.id,
            "recipientSessionId": child.session.id,
            "content": [build_text_block(task)],
        }
        self.report_update(
            "session_message", messageId=sent, recipientMessageId=received, **message
        )
        child.report_update("session_message", messageId=received, senderMessageId=sent, **message)

    def _send_suggestions(self, *texts: str) -> None:
        if self.agent.supports_update("prompt_suggestions_update"):
            suggestions = [{"prompt": [build_text_block(text)]} for text in texts]
            self.agent.send_update(
                self.session.id, "prompt_suggestions_update", suggestions=suggestions
            )
