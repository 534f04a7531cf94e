"""Repeats recorded MCP calls. A cassette only selects among the live client's own servers."""

import json
from contextlib import suppress
from http.client import HTTPException

from acp_fake_agent.runtime.stdio import StdioConnection
from acp_fake_agent.runtime.tasks import TaskGenerator
from acp_fake_agent.steps.mcp import CALL_TIMEOUT_SECONDS, McpServer
from acp_fake_agent.steps.side_effects import ThreadJob
from acp_harness.wire.json_access import get_object, get_objects, get_text
from acp_harness.wire.transcript import Message

RECORDED_METHODS = ("tools/call", "resources/read", "prompts/get")
# These depend on the MCP version that the agent negotiated, not on the application.
_PROTOCOL_FIELDS = frozenset({"_meta", "resultType", "ttlMs", "cacheScope"})


class McpCallError(Exception):
    """A recorded call cannot be repeated. The message is the cause."""


def extract_outcome(response: Message) -> Message:
    """Return the `result` or `error` of an MCP `response`, as it is stored and compared."""
    if "result" not in response:
        return {"error": response.get("error")}
    fields = get_object(response, "result").items()
    result = {key: value for key, value in fields if key not in _PROTOCOL_FIELDS}
    if not result.get("isError"):
        result.pop("isError", None)
    return {"result": result}


class McpCaller:
    """The MCP servers of one replay. A server gets its calls one at a time, in order."""

    def __init__(self, link: StdioConnection, timeout: float) -> None:
        self._link = link
        self._timeout = max(timeout, CALL_TIMEOUT_SECONDS)
        self._servers: dict[str, McpServer] = {}
        self._last_jobs: dict[str, ThreadJob] = {}
        self._pending_handshakes: list[ThreadJob] = []
        self._open_calls: dict[str, tuple[Message, ThreadJob]] = {}

    def start_server(self, call: Message, setup_params: Message) -> str:
        """Start the server of `call` in its session's live `setup_params`, and return its key."""
        configs = get_objects(setup_params, "mcpServers")
        config = next((item for item in configs if item.get("name") == call.get("server")), None)
        if config is None:
            raise McpCallError("the client passed no such server")
        key = json.dumps([call.get("sessionId"), config])
        try:
            if key not in self._servers:
                self._servers[key] = McpServer(self._link, config, get_text(setup_params, "cwd"))
                self._last_jobs[key] = self._servers[key].handshake
                self._pending_handshakes.append(self._servers[key].handshake)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise McpCallError(f"the server cannot be started: {error}") from None
        return key

    def wait_for_handshakes(self) -> TaskGenerator[None]:
        """Wait until each started server has completed or failed its handshake."""
        while self._pending_handshakes:
            with suppress(McpCallError):  # The server's first call reports it.
                yield from self._wait_for_job(self._pending_handshakes.pop())

    def start_call(self, call: Message, setup_params: Message) -> TaskGenerator[None]:
        """Send the recorded `call` to its server, once that has answered the previous one."""
        if (method := get_text(call, "method")) not in RECORDED_METHODS:
            raise McpCallError("the method is not supported")
        key = self.start_server(call, setup_params)
        yield from self._wait_for_job(self._last_jobs[key])
        server, params = self._servers[key], get_object(call, "params")
        job = ThreadJob(self._link, lambda: server.exchange_request(method, params))
        self._last_jobs[key] = job
        self._open_calls[_get_call_key(call)] = call, job

    def finish_call(self, response: Message) -> TaskGenerator[tuple[Message, Message]]:
        """Return the call that the recorded `response` belongs to, and its live outcome."""
        if (open_call := self._open_calls.pop(_get_call_key(response), None)) is None:
            raise McpCallError("the cassette has a response without a call")
        call, job = open_call
        if not (live := (yield from self._wait_for_job(job))):
            raise McpCallError("the server closed the connection without a response")
        return call, extract_outcome(live)

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def _wait_for_job(self, job: ThreadJob) -> TaskGenerator[Message]:
        try:
            response: Message = yield from job.wait_for_result(self._timeout)
        except (OSError, ValueError, HTTPException) as error:
            raise McpCallError(str(error)) from None
        return response


def _get_call_key(data: Message) -> str:
    return json.dumps([data.get(key) for key in ("sessionId", "server", "id")])
