"""A small ACP v2 client on the official Python SDK. It sends one prompt and waits for `idle`."""

import asyncio
import os
import sys

from acp.experimental import v2
from acp.experimental.v2 import schema


class Client:
    def __init__(self):
        self.idle = asyncio.Event()

    async def session_update(self, session_id, update, **_):
        if getattr(update, "state", None) == "idle":
            self.idle.set()

    async def request_permission(self, options, **_):
        outcome = {"outcome": "selected", "optionId": options[0].option_id}
        return schema.RequestPermissionResponse.model_validate({"outcome": outcome})


async def run_turn(command):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    agent = v2.connect_to_agent(client := Client(), process.stdin, process.stdout)
    info = schema.Implementation(name="sdk-v2-client", version="1.0.0")
    await agent.initialize(protocol_version=v2.PROTOCOL_VERSION, info=info)
    session = await agent.new_session(cwd=os.getcwd())
    prompt = [schema.TextContentBlock(text="Say hello.")]
    await agent.prompt(session_id=session.session_id, prompt=prompt)
    await client.idle.wait()
    process.stdin.close()
    await process.wait()


if __name__ == "__main__":
    asyncio.run(run_turn(sys.argv[1:]))
