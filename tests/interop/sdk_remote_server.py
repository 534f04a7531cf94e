"""Serves our agent on the Python SDK over both profiles, on the loopback port in argv."""

import asyncio
import sys

import sdk_agent
import sdk_v2_agent
from acp.experimental.negotiation import AgentProtocolRouter
from acp.http.asgi import create_asgi_app
from hypercorn.asyncio import serve
from hypercorn.config import Config

router = AgentProtocolRouter(v1=lambda _: sdk_agent.Agent(), v2=lambda _: sdk_v2_agent.Agent())
config = Config.from_mapping(bind=[f"127.0.0.1:{sys.argv[1]}"], loglevel="ERROR")
asyncio.run(serve(create_asgi_app(router), config))
