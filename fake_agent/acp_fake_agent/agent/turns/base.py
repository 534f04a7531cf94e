"""One ACP turn, with the steps that all scripted agents report in the same way."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from acp_fake_agent.agent.server import RequestCancelledError
from acp_fake_agent.agent.session import Session
from acp_fake_agent.runtime.tasks import FOREVER, TaskGenerator
from acp_fake_agent.scenario.steps import Step
from acp_fake_agent.steps.executor import Args, StepExecutor, TurnStopped
from acp_harness.protocol.builders import (
    build_permission_option,
    build_text_block,
    build_update,
    build_update_notification,
)
from acp_harness.wire import jsonrpc
from acp_harness.wire.json_access import get_object
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.agent.sessions import SessionAgent

TOOL_ERRORS = (RpcError, OSError, ValueError)
"""The exceptions that fail one tool call without ending the turn."""


def build_text_content(text: str) -> list[Message]:
    """Return `text` as the `content` of a tool call."""
    return [{"type": "content", "content": build_text_block(text)}]


def drop_none(**fields: Any) -> Message:
    """Return the `fields` whose value is not None."""
    return {name: value for name, value in fields.items() if value is not None}


def _derive_title(prompt: list[Message]) -> str:
    """Return the first five words of `prompt`. A truncated word could evade redaction."""
    text = next((block["text"] for block in prompt if block["type"] == "text"), "")
    title = " ".join(text.split(None, 5)[:5])
    return title if 0 < len(title) < 200 else "Untitled"


class Turn(StepExecutor):
    """Executes steps as session updates and requests to the client."""

    def __init__(self, agent: "SessionAgent", session: Session, request_id: Any = None) -> None:
        super().__init__(agent.link, session.cwd or os.getcwd())
        self.agent = agent
        self.session = session
        self.request_id = request_id
        self.is_first = session.title is None
        self.prompted = False
        """False for the `before` and `after` steps of a call."""

    def get_placeholders(self) -> dict[str, str]:
        from json import dumps

        own_values = {"sessionId": self.session.id, "id": dumps(self.request_id)}
        return super().get_placeholders() | own_values

    def insert_prompt(self, blocks: list[Message]) -> Message:
        """Add the user's message to the history, and return its last chunk."""
        self.prompted = True
        chunk: Message = {}
        for block in blocks:
            self.session.append_history(chunk := self.build_chunk("user_message_chunk", block))
        if self.session.title is None:
            self.session.title = _derive_title(blocks)
            self.announce_title()
        return chunk

    def run_steps(self, steps: Iterable[Step]) -> TaskGenerator[None]:
        """Execute the steps of a prompted turn."""
        return self.execute_steps(steps)

    def announce_title(self) -> None:
        self.agent.send_update(self.session.id, "session_info_update", title=self.session.title)

    def build_chunk(self, kind: str, block: Message) -> Message:
        """Return the chunk update of `kind` that carries `block`."""
        return self.agent.protocol.build_chunk(block, kind)

    def report_update(self, kind: str, /, **fields: Any) -> None:
        """Send an update and add it to the session's history."""
        self.session.append_history(build_update(kind, **fields))
        self.agent.send_update(self.session.id, kind, **fields)

    def send_text_chunks(self, texts: list[str], kind: str = "agent_message_chunk") -> None:
        update = self.build_chunk(kind, build_text_block("".join(texts)))
        self.session.append_history(update)

        def build_message(text: str) -> Message:
            return build_update_notification(
                self.session.id, update | {"content": build_text_block(text)}
            )

        self.link.send_series(build_message, texts)

    def call_client(self, method: str, **params: Any) -> TaskGenerator[Message]:
        """Call `method` for this session and return its result; empty unless it is an object."""
        pending = self.agent.send_request(method, {"sessionId": self.session.id, **params})
        return get_object((yield from pending.wait_for_result()))

    def ask_user(self, method: str, params: Message, *, withdraw: bool) -> TaskGenerator[Message]:
        """Send a request that waits for the user, and return its result; empty for an error.

        With `withdraw`, cancelling the turn sends `$/cancel_request` for it.
        """
        pending = self.agent.send_request(method, params)
        self._report_waiting_state("requires_action")
        try:
            response = yield from pending.wait_for_response()
        except (TurnStopped, RequestCancelledError):
            if withdraw:
                self.link.send_message(
                    jsonrpc.build_notification("$/cancel_request", {"requestId": pending.id})
                )
            raise
        self._report_waiting_state("running")
        return {} if "error" in response else get_object(response, "result")

    def _report_waiting_state(self, state: str) -> None:
        """Set the state of this session and of the parent sessions that wait for it."""
        session: Session | None = self.session
        while session and session.state != "idle":  # Hook steps are not foreground work.
            self.agent.report_state(session, state)
            if session.parent:
                mirror = {"sessionId": session.id, "state": {"state": state}}
                self.agent.send_update(session.parent.id, "subagent_update", **mirror)
            session = session.parent

    def request_permission(
        self, tool_call: Message, options: list[Message]
    ) -> TaskGenerator[str | None]:
        """Return the kind of the option that the client selects, `cancelled`, or else None."""
        params = self.agent.protocol.build_permission_params(self.session.id, tool_call, options)
        result = yield from self.ask_user(
            "session/request_permission", params, withdraw=self.agent.reports_state
        )
        match result.get("outcome"):
            case {"outcome": "cancelled"}:
                return "cancelled"
            case {"outcome": "selected", "optionId": chosen}:
                return next(
                    (option["kind"] for option in options if option["optionId"] == chosen), None
                )
        return None

    @staticmethod
    def build_permission_options(step: Args, default: list[Message]) -> list[Message]:
        """Return the permission options of a `tool` step, or `default` if it has none."""
        if step.get("options") is None:
            return default
        return [
            build_permission_option(
                option["id"] or option["kind"],
                option["name"] or option["kind"].replace("_", " ").capitalize(),
                option["kind"],
            )
            for option in step["options"]
        ]

    def call_mcp(self, step: Args) -> TaskGenerator[Message]:
        for server in self.session.servers:
            if step["server"] in (None, server.name):
                return (yield from server.call_tool(step["tool"], step["arguments"]))
        raise ValueError("The session has no such MCP server.")

    def execute_think_step(self, step: Args) -> None:
        self.send_text_chunks([step["text"]], "agent_thought_chunk")

    def execute_mode_step(self, step: Args) -> None:
        self.agent.switch_mode(self.session, step["id"])

    def execute_fail_step(self, step: Args) -> TaskGenerator[None]:
        status = step["status"]
        if status and (status == 429 or status >= 500):
            yield FOREVER  # Real agents retry these for minutes.
        data = {"status": status} if status and step["data"] is None else step["data"]
        self.fail_turn(RpcError(step["code"], step["message"], data))

    def fail_turn(self, error: RpcError) -> None:
        raise error

    def execute_crash_step(self, step: Args) -> TaskGenerator[None]:
        self.agent.save_session(self.session)
        return super().execute_crash_step(step)

    def execute_update_step(self, step: Args) -> None:
        self.link.send_message(build_update_notification(self.session.id, step["update"]))

    def execute_notify_step(self, step: Args) -> None:
        self.link.send_message(jsonrpc.build_notification(step["method"], step["params"]))

    def execute_request_step(self, step: Args) -> TaskGenerator[None]:
        pending = self.agent.send_request(step["method"], step["params"])
        self.values["requestId"] = str(pending.id)
        if step["wait"]:
            result = (yield from pending.wait_for_response()).get("result")
            if isinstance(result, dict):
                self.values |= {key: item for key, item in result.items() if isinstance(item, str)}
