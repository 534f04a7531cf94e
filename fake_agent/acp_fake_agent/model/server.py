"""The mock model's HTTP server, on a loopback port and a thread of its own."""

import asyncio
import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Self

import orjson
from aiohttp import web

from acp_fake_agent import cues
from acp_fake_agent.model.apis import anthropic, gemini, metadata, openai_chat, openai_responses
from acp_fake_agent.model.chat import Json, ModelRequest, ResponseWriter
from acp_fake_agent.model.replies import DEFAULT_TEXT, Reply, build_reply
from acp_fake_agent.model.tools import TOOL_STEPS, Dispatcher
from acp_fake_agent.runtime.errors import UsageError, format_suggestion

MAX_REQUEST_BYTES = 256 * 1024 * 1024
RECENT_REQUEST_COUNT = 100

_APIS: dict[str, tuple[Callable[[Json], ModelRequest], Callable[[str], ResponseWriter]]] = {
    "/chat/completions": (openai_chat.parse_request, openai_chat.Writer),
    "/responses": (openai_responses.parse_request, openai_responses.Writer),
    "/messages": (anthropic.parse_request, anthropic.Writer),
    ":generateContent": (gemini.parse_request, gemini.Writer),
    ":streamGenerateContent": (gemini.parse_request, gemini.Writer),
}


class ModelServer:
    """Serves the vendors' APIs at `url` inside a `with` block.

    An agent that `uses_tools` also sends auxiliary requests without tools, for example for a title.
    They quote the prompt, and get plain text instead of its cue. `tool_names` names the agent's
    tool for a step. `log` is a file to which each request is appended as a line of JSON.
    """

    def __init__(
        self,
        *,
        uses_tools: bool = False,
        tool_names: Mapping[str, str] | None = None,
        log: str | os.PathLike[str] | None = None,
        dispatchers: Mapping[str, Dispatcher] | None = None,
    ) -> None:
        self.url = ""
        self.prompted = False
        """Whether a cued prompt has arrived in a request that was not auxiliary."""
        self.served: Counter[str] = Counter()
        """The number of replies by their first text delta. For an error that is its message."""
        self.requests: deque[Json] = deque(maxlen=RECENT_REQUEST_COUNT)
        """The most recent log entries, each with `path`, `request` and `reply`."""
        self.missing_tools: dict[str, list[str]] = {}
        """For each step that never found a tool, the names of the tools that the agent offered."""
        self.absent_tools: Sequence[str] = ()
        """The steps for which the agent's preset states that it has no tool."""
        self.on_reply: Callable[[], object] = lambda: None
        """Called on the server's thread after a reply has been recorded."""
        self._uses_tools = uses_tools
        self._called_steps: set[str] = set()
        self._tool_names = validate_tool_names(tool_names or {})
        self._dispatchers = dispatchers
        self._log_path = log
        append_to_log(log, b"")  # An unwritable path fails here, not during a request.
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_post("/{path:.*}", self._handle_post)
        application.router.add_get("/{path:.*}", _handle_get)
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start_listening(), self._loop).result()
        return self

    def __exit__(self, *exception_info: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start_listening(self) -> None:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle_post(self, http: web.Request) -> web.StreamResponse:
        data = await http.read()
        if token_count := metadata.build_token_count(http.path, len(data)):
            return web.json_response(token_count)
        if (route := next(filter(http.path.endswith, _APIS), None)) is None:
            return _build_not_found_error(http)
        parse_request, create_writer = _APIS[route]
        try:
            body = orjson.loads(data)
            reply = self._compute_reply(parse_request(body), data)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            return _build_error(400, f"the mock model cannot read this request: {error!r}")
        text = "".join(item for item in reply.items if isinstance(item, str))
        self._log_request(http.path, body, text, reply)
        self.on_reply()
        if reply.status:
            return _build_error(reply.status, text)
        writer = create_writer(body.get("model", metadata.MODEL_NAME))
        if not (body.get("stream") or route == ":streamGenerateContent"):
            await asyncio.sleep(sum(item for item in reply.items if isinstance(item, float)))
            return web.json_response(writer.build_response(text, reply.call))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):  # The agent disconnects when its turn is cancelled.
            await response.prepare(http)
            await response.write(_encode_events(writer.start_stream()))
            for item in reply.items:
                if isinstance(item, str):
                    await response.write(_encode_events(writer.stream_text(item)))
                else:
                    await asyncio.sleep(item)
            terminator = b"data: [DONE]\n\n" if route == "/chat/completions" else b""
            await response.write_eof(
                _encode_events(writer.end_stream(text, reply.call)) + terminator
            )
        return response

    def _compute_reply(self, request: ModelRequest, data: bytes) -> Reply:
        self._uses_tools |= bool(request.tools)
        is_auxiliary = self._uses_tools and not request.tools
        reply = Reply([DEFAULT_TEXT])
        if not is_auxiliary:
            reply = build_reply(request, self._tool_names, self._dispatchers)
        self.prompted |= not is_auxiliary and cues.CUE_PREFIX.encode() in data
        self.served.update([item for item in reply.items if isinstance(item, str)][:1])
        # The tools may depend on the client's capabilities, so one call shows that a tool exists.
        self._called_steps.add(reply.call_step)
        self.missing_tools.pop(reply.call_step, None)
        for step_name in set(reply.skipped_steps) - self._called_steps:
            self.missing_tools[step_name] = [tool.name for tool in request.tools]
        return reply

    def _log_request(self, path: str, body: Json, text: str, reply: Reply) -> None:
        """Headers are not logged, because they may hold a key."""
        call = reply.call and {"name": reply.call.tool.name, "arguments": reply.call.arguments}
        summary = {"text": text, "call": call, "status": reply.status or 200}
        entry = {"path": path, "request": body, "reply": summary | {"skipped": reply.skipped_steps}}
        self.requests.append(entry)
        if self._log_path is not None:
            append_to_log(self._log_path, orjson.dumps(entry) + b"\n")


def append_to_log(path: str | os.PathLike[str] | None, data: bytes) -> None:
    """Append `data` to the file `path`, if there is one. Only its owner can read a new file."""
    if path is not None:
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)


def validate_tool_names(tool_names: Mapping[str, str]) -> Mapping[str, str]:
    """Return `tool_names`. Raise `UsageError` for an unknown step or an empty name."""
    for step_name, tool_name in tool_names.items():
        if step_name not in TOOL_STEPS:
            hint = format_suggestion(step_name, TOOL_STEPS)
            raise UsageError(f"no step {step_name!r} uses a tool{hint}")
        if not tool_name:
            raise UsageError(
                f"the tool for the step {step_name!r} has no name; use {step_name}=NAME"
            )
    return tool_names


async def _handle_get(http: web.Request) -> web.Response:
    body = metadata.build_model_response(http.path)
    return _build_not_found_error(http) if body is None else web.json_response(body)


def _encode_events(events: Iterable[Json]) -> bytes:
    return b"".join(
        (f"event: {event['type']}\n".encode() if "type" in event else b"")
        + b"data: %s\n\n" % orjson.dumps(event)
        for event in events
    )


def _build_not_found_error(http: web.Request) -> web.Response:
    return _build_error(404, f"the mock model has no route {http.method} {http.path}")


def _build_error(status: int, message: str) -> web.Response:
    """Return an error whose body the clients of all three vendors can parse."""
    error = {"code": status, "message": message, "type": "api_error"}
    return web.json_response({"type": "error", "error": error}, status=status)
