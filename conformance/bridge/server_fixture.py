"""A bridge in this process, reached over real HTTP, with the fake agent as Cursor."""

import asyncio
import http.client
import json
import os
import shlex
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager

from acp_fake_agent.api import FakeAgent
from acp_harness.bridge.address import HOST, create_listener
from acp_harness.bridge.log import Log
from acp_harness.bridge.server import serve_requests
from acp_harness.bridge.state import Bridge
from acp_harness.settings.bridge import BridgeSettings
from acp_harness.settings.table import copy_environment
from conformance.bridge.parsed_reply import ParsedReply, parse_stream
from conformance.bridge.support import build_user_message, build_variables
from tests.support.processes import TIMEOUT_SECONDS

TOKEN = "0123456789abcdef" * 4


def build_clean_environment(home, *directories):
    """Return an environment without the user's variables, with `directories` first on PATH."""
    inherited = {
        k: v for k, v in copy_environment().items() if k.startswith(("PYTHON", "COVERAGE"))
    }
    return inherited | {
        "HOME": str(home),
        "PATH": os.pathsep.join([*map(str, directories), os.defpath]),
    }


def write_file(path, content):
    """Write a string unchanged, and any other `content` as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=2)
    path.write_bytes(text.encode())
    return path


def write_script(path, text):
    """Writes an executable shell script."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@contextmanager
def start_command(*argv, module="acp_harness.bridge", **options):
    """Start `module` with pipes and the default SIGINT handler, which the tests may lack."""
    code = (
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"runpy.run_module({module!r}, run_name='__main__')"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code, *argv], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


class BridgeClient:
    """An HTTP client for a bridge on `port`."""

    def __init__(self, port, token=TOKEN):
        self.port, self.token = port, token

    def open_request(self, method, path, body=None, headers=None):
        """Send a request and return its connection. A header whose value is None is omitted."""
        headers = {"X-Bridge-Token": self.token, "Content-Type": "application/json"} | (
            headers or {}
        )
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        connection = http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS)
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        return connection

    def send_request(self, *arguments, **options):
        """Send a request and return the response, with its whole body as `.body`."""
        with closing(self.open_request(*arguments, **options)) as connection:
            response = connection.getresponse()
            response.body = response.read()
        return response

    def post_chat(self, messages=None, headers=None, **body):
        body = {"messages": messages or [build_user_message()]} | body
        return self.send_request("POST", "/v1/chat/completions", body, headers)

    def send_chat(self, messages=None, **options):
        """Send a streaming request and parse the reply. An HTTP error's message is one chunk."""
        response = self.post_chat(messages, stream=True, **options)
        if response.status != 200:
            message = json.loads(response.body)["error"]["message"]
            return ParsedReply([message], finish_reason=None, status=response.status)
        return parse_stream(response.body)

    def start_stream(self):
        """Send a streaming request and return its connection after the first event."""
        body = {"messages": [build_user_message()], "stream": True}
        connection = self.open_request("POST", "/v1/chat/completions", body)
        connection.response = connection.getresponse()
        assert connection.response.readline().startswith(b"data: ")
        return connection


class BridgeFixture(BridgeClient):
    """A server whose agent runs `steps` in every turn. Upper-case keywords are `CURSOR_ACP_*`
    variables.

    In a variable, `{agent}` is the fake's path and `{bin}` a directory on PATH. `prepare` receives
    the fixture before the server starts. `config` is OpenCode's configuration, and `sources`
    replaces members of the server's `ServerDiscovery`.
    """

    def __init__(
        self,
        directory,
        *steps,
        env=None,
        scenario=None,
        config=None,
        sources=None,
        prepare=None,
        **variables,
    ):
        self.home, self.workspace, self.bin = (
            directory / "home",
            directory / "my project é",
            directory / "bin",
        )
        for directory_path in (self.home, self.workspace, self.bin):
            directory_path.mkdir()
        self.fake = FakeAgent(steps=list(steps) or [{"say": "Hello"}], **(scenario or {}))
        provided = (env or {}) | build_variables(**variables)
        placeholders = {"agent": self.fake.path, "bin": self.bin}
        self.settings = BridgeSettings(
            build_clean_environment(self.home, self.bin, self.fake.bin)
            | {
                name: value.format(**placeholders)
                for name, value in provided.items()
                if value is not None
            }
        )
        self._sources = sources or {}
        self.config = self.home / ".config/opencode/opencode.json"
        if config is not None:
            write_file(self.config, config)
        if prepare:
            prepare(self)
        self._exits = ExitStack()
        self._listener = create_listener(0)
        super().__init__(self._listener.getsockname()[1])

    def __enter__(self):
        loop, stop = asyncio.new_event_loop(), asyncio.Event()
        thread = threading.Thread(target=loop.run_until_complete, args=[self._run_server(stop)])
        thread.daemon = True
        for callback in (self.fake.close, loop.close, lambda: thread.join(TIMEOUT_SECONDS)):
            self._exits.callback(callback)
        self._exits.callback(loop.call_soon_threadsafe, stop.set)
        thread.start()
        return self

    def __exit__(self, *failure):
        self.close()

    def close(self):
        """Stops the server, and waits until its children are gone."""
        self._exits.close()

    @property
    def log(self):
        """The text of `plugin.log`."""
        path = self.home / ".opencode-cursor" / "plugin.log"
        return path.read_text() if path.exists() else ""

    def write_runner(self, name):
        """Writes `{bin}/name`, a program that is the fake as an ACP agent."""
        write_script(self.bin / name, f"exec {shlex.join(self.fake.command)}")

    def get_received_params(self, method):
        """Return the params of each `method` message that any process of the fake received."""
        events = (entry.message for process in self.fake.processes for entry in process.transcript)
        return [
            e.get("params") for e in events if isinstance(e, dict) and e.get("method") == method
        ]

    async def _run_server(self, stop):
        log = Log(self.settings)
        bridge = Bridge(self.settings, str(self.workspace), TOKEN, log)
        vars(bridge.sources).update(self._sources)
        with self._listener:
            async with serve_requests(bridge, self._listener):
                await stop.wait()
