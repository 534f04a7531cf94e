"""A small ACP v2 agent on the official Python SDK.

It greets and repeats the prompt. Words in the prompt select more behavior: "permission" requests it
for a tool call, "stall" waits for a cancel, "fail" ends the turn with an error, and "inline" runs
the whole turn before the prompt response.
"""

import asyncio
import itertools

from acp.experimental import v2
from acp.experimental.v2 import schema

OPTIONS = [
    schema.PermissionOption(option_id="yes", name="Allow", kind="allow_once"),
    schema.PermissionOption(option_id="no", name="Reject", kind="reject_once"),
]


class Agent:
    def __init__(self):
        self.ids = map(str, itertools.count(1))
        self.histories = {}
        self.turn_tasks = {}

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(
            protocol_version=v2.PROTOCOL_VERSION,
            info=schema.Implementation(name="sdk-v2-agent", version="1.0.0"),
            capabilities=schema.AgentCapabilities(session=schema.SessionCapabilities()),
        )

    async def new_session(self, cwd, **_):
        session_id = next(self.ids)
        self.histories[session_id] = []
        return schema.NewSessionResponse(session_id=session_id)

    async def list_sessions(self, **_):
        return schema.ListSessionsResponse(sessions=[])

    async def resume_session(self, session_id, replay_from=None, **_):
        replay = (
            [*self.histories[session_id], schema.SessionReplayComplete()] if replay_from else []
        )
        for update in (*replay, schema.IdleSessionStateUpdate()):
            await self.client.session_update(session_id=session_id, update=update)
        return schema.ResumeSessionResponse()

    async def close_session(self, session_id, **_):
        await self.cancel_session(session_id)
        return schema.CloseSessionResponse()

    async def cancel_session(self, session_id, **_):
        if task := self.turn_tasks.get(session_id):
            task.cancel()

    async def prompt(self, prompt, session_id, **_):
        message_id, text = next(self.ids), getattr(prompt[0], "text", "")
        update = schema.UserMessageUpdate(message_id=message_id, content=prompt)
        await self.send_update(session_id, update)
        task = self.turn_tasks[session_id] = asyncio.create_task(self.run_turn(session_id, text))
        if "inline" in text:
            await task
        return schema.PromptResponse(message_id=message_id)

    async def run_turn(self, session_id, text):
        outcome, message_id = {"stop_reason": "end_turn"}, next(self.ids)
        try:
            await self.send_update(session_id, schema.RunningSessionStateUpdate())
            for part in ("Hello. ", "You said: ", text):
                content = schema.TextContentBlock(text=part)
                update = schema.AgentMessageChunk(message_id=message_id, content=content)
                await self.send_update(session_id, update)
            if "permission" in text:
                await self.run_tool(session_id)
            if "stall" in text:
                await asyncio.Event().wait()
            if "fail" in text:
                error = schema.Error(code=-32603, message="The model is unavailable")
                outcome = {"stop_reason": "error", "error": error}
        except asyncio.CancelledError:
            outcome = {"stop_reason": "cancelled"}
        await self.send_update(session_id, schema.IdleSessionStateUpdate(**outcome))

    async def run_tool(self, session_id):
        tool_call = schema.ToolCallUpdate(tool_call_id=next(self.ids), title="Think it over")
        response = await self.client.request_permission(
            session_id=session_id,
            title="Think it over?",
            subject=schema.ToolCallPermissionSubjectVariant(tool_call=tool_call),
            options=OPTIONS,
        )
        status = "completed" if getattr(response.outcome, "option_id", None) == "yes" else "failed"
        update = schema.SessionToolCallUpdate(tool_call_id=tool_call.tool_call_id, status=status)
        await self.send_update(session_id, update)

    async def send_update(self, session_id, update):
        if update.session_update != "state_update":
            self.histories[session_id].append(update)
        await self.client.session_update(session_id=session_id, update=update)


if __name__ == "__main__":
    asyncio.run(v2.run_agent(Agent()))
