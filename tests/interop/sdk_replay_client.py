"""A client on the official Python SDK: one prompt to the command given, and prints the reply."""

import asyncio
import os
import sys

import acp
from acp import schema


class Client:
    async def session_update(self, session_id, update, **_):
        if update.session_update == "agent_message_chunk":
            print(update.content.text, end="")

    async def request_permission(self, options, **_):
        chosen = schema.AllowedOutcome(outcome="selected", option_id=options[0].option_id)
        return schema.RequestPermissionResponse(outcome=chosen)


async def main(text, *command):
    async with acp.spawn_agent_process(Client(), *command) as (agent, _):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
        block = schema.TextContentBlock(type="text", text=text)
        result = await agent.prompt(session_id=session.session_id, prompt=[block])
        print(f" [{result.stop_reason}]")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
