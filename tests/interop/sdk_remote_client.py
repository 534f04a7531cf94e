"""A client on the Python SDK: sends one prompt to the URL in argv, and prints the reply."""

import asyncio
import os
import sys

import acp
from acp import schema
from acp.http import create_http_stream
from acp.ws import create_websocket_stream
from sdk_replay_client import Client


async def main(url, text):
    stream = await create_websocket_stream(url) if url[0] == "w" else create_http_stream(url)
    agent = acp.connect_to_agent(Client(), stream)
    await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
    session = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
    block = schema.TextContentBlock(type="text", text=text)
    result = await agent.prompt(session_id=session.session_id, prompt=[block])
    print(f" [{result.stop_reason}]")
    await agent.close()


asyncio.run(main(*sys.argv[1:]))
