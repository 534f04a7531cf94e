"""A small agent on the official Python SDK.

It greets and repeats the prompt. A prompt with "permission" or "shell command" in it asks before a
tool call, and one with "stall" waits until it is cancelled.
"""

import asyncio
import itertools
import uuid

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id="yes", name="Allow", kind="allow_once"),
    schema.PermissionOption(option_id="no", name="Reject", kind="reject_once"),
]


class Agent:
    def __init__(self):
        self.cancelled = {}
        self.calls = itertools.count(1)

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="sdk-agent", version="1.0.0"),
        )

    async def new_session(self, cwd, **_):
        session_id = str(uuid.uuid4())
        self.cancelled[session_id] = asyncio.Event()
        return schema.NewSessionResponse(session_id=session_id)

    async def prompt(self, prompt, session_id, **_):
        if session_id not in self.cancelled:
            raise acp.RequestError(-32002, "Session not found", {"sessionId": session_id})
        cancelled = self.cancelled[session_id] = asyncio.Event()
        text = "".join(block.text for block in prompt if block.type == "text")
        for piece in ("Hello. ", "You said: ", text):
            await self.send_update(
                session_id, schema.AgentMessageChunk(content=schema.TextContentBlock(text=piece))
            )
        if "permission" in text or "shell command" in text:
            await self.run_tool(session_id)
        if "stall" in text:
            await cancelled.wait()
        return schema.PromptResponse(stop_reason="cancelled" if cancelled.is_set() else "end_turn")

    async def run_tool(self, session_id):
        call = f"call-{next(self.calls)}"
        await self.send_update(
            session_id, schema.ToolCallStart(tool_call_id=call, title="Think it over")
        )
        answer = await self.client.request_permission(
            session_id=session_id,
            tool_call=schema.ToolCallUpdate(tool_call_id=call),
            options=OPTIONS,
        )
        allowed = getattr(answer.outcome, "option_id", None) == "yes"
        for status in ("in_progress", "completed") if allowed else ("failed",):
            await self.send_update(
                session_id, schema.ToolCallProgress(tool_call_id=call, status=status)
            )

    async def send_update(self, session_id, update):
        await self.client.session_update(session_id=session_id, update=update)

    async def cancel(self, session_id, **_):
        if session_id in self.cancelled:
            self.cancelled[session_id].set()


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
