"""Loopback servers for the tests of the remote transports."""

import asyncio
import socket
from contextlib import asynccontextmanager

from acp_fake_agent.remote.app import AgentApp
from acp_fake_agent.remote.listen import serve_app
from acp_fake_agent.shims import build_fake_command
from acp_harness.transport.memory import create_memory_pair
from acp_harness.transport.process import Process
from acp_harness.transport.stdio import ProcessTransport
from acp_harness.wire.jsonrpc import build_result, request

TOKEN = "the-test-token"
INITIALIZE = request(1, "initialize", {"protocolVersion": 1})


class RecordingApp(AgentApp):
    """Keeps each request's scope, and sets a cookie. `intercept` may respond instead of the app."""

    def __init__(self, start_agent, faults):
        super().__init__(start_agent, TOKEN, faults)
        self.scopes = []
        self.intercept = None

    async def __call__(self, scope, receive, send):
        async def send_with_cookie(event):
            if event["type"] in ("http.response.start", "websocket.accept"):
                event["headers"] = [*event["headers"], (b"set-cookie", b"backend=7; Path=/")]
            await send(event)

        if scope["type"] != "lifespan":
            self.scopes.append(scope)
            if self.intercept and await self.intercept(scope, receive, send):
                return
        await super().__call__(scope, receive, send_with_cookie)

    def build_url(self, scheme, token=TOKEN):
        return f"{scheme}://127.0.0.1:{self.port}/acp" + (f"?token={token}" if token else "")


@asynccontextmanager
async def run_server(start_agent, faults=(), **settings):
    app, stop = RecordingApp(start_agent, faults), asyncio.Event()
    listener = socket.create_server(("127.0.0.1", 0))
    app.port = listener.getsockname()[1]
    task = asyncio.create_task(serve_app(app, listener, stop.wait, **settings))
    try:
        yield app
    finally:
        stop.set()
        await task


def create_fake_starter(state_directory, *options):
    async def start_fake():
        command = build_fake_command("--state", state_directory, *options, "acp")
        return ProcessTransport(await Process.start_process(command))

    return start_fake


class StubAgents:
    """In-memory agents that answer `initialize`. The test plays the rest through `transport`."""

    def __init__(self):
        self.received = asyncio.Queue()
        self._tasks = []

    async def __call__(self):
        server_end, self.transport = create_memory_pair()
        self._tasks.append(asyncio.create_task(self._read_messages(self.transport)))
        return server_end

    async def _read_messages(self, transport):
        while delivery := await transport.receive():
            for message in delivery:
                if message.get("method") == "initialize":
                    transport.send(build_result(message["id"], {"protocolVersion": 1}))
                else:
                    self.received.put_nowait(message)

    async def send_result(self, result):
        """Answer the next request."""
        message = await self.received.get()
        self.transport.send(build_result(message["id"], result))


@asynccontextmanager
async def run_tcp_server(response):
    """Yield the port of a server that sends `response` and disconnects, or is mute for None."""

    async def handle_connection(reader, writer):
        await reader.read(-1 if response is None else 65536)
        writer.write(response or b"")
        writer.close()

    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]
