"""Test support for the SDK backend: a stub of the SDK's helper, and vcrpy cassettes.

The helper uses the Connect protocol, whose streams are length-prefixed frames. vcrpy stores such a
body as base64, where neither its filters nor a text search would find the API key, so bodies are
decoded, redacted and encoded again.
"""

import json
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Frame = tuple[int, dict[str, Any]]
"""A flag, 0 for a message or 2 for the end of the stream, and the JSON that it carries."""

REPLAY_VARIABLES = {
    "CURSOR_SDK_BRIDGE_URL": "http://127.0.0.1:9",
    "CURSOR_SDK_BRIDGE_TOKEN": "replay",
}
"""The variables for a replay: vcrpy answers, so nothing needs to listen there."""

_HEADER = struct.Struct(">BI")
_PLACEHOLDERS = {"apiKey": "<key>", "cwd": ["<workspace>"]}


def build_message_frame(kind: str, **fields: Any) -> Frame:
    """Return one streamed message, such as `build_message_frame("thinking", text="hm")`."""
    body = {"type": kind, "agent_id": "a1", "run_id": "r1"} | fields
    return 0, {"sdkMessage": {"type": kind, "message": body}}


def build_text_frame(text: str) -> Frame:
    """Return a frame with one chunk of the reply."""
    content = [{"type": "text", "text": text}]
    return build_message_frame("assistant", message={"role": "assistant", "content": content})


def build_result_frames(status: str = "FINISHED", **fields: Any) -> list[Frame]:
    """Return the last frames of a run, with `fields` such as `errorMessage` and `usage`."""
    result = {"runId": "r1", "agentId": "a1", "status": f"RUN_LIFECYCLE_STATUS_{status}"} | fields
    return [(0, {"result": {"result": result}}), (2, {})]


def build_error_frames(
    code: str, text: str, sdk_code: str | None = None, **debug: str
) -> list[Frame]:
    """Return a stream that ends in the Connect error `code`, such as `resource_exhausted`."""
    debug |= {"sdkErrorCode": f"SDK_ERROR_CODE_{sdk_code}"} if sdk_code else {}
    details = [{"type": "sdk.v1.SdkErrorDetails", "debug": debug}] if debug else []
    return [(2, {"error": {"code": code, "message": text, "details": details}})]


def encode_frames(frames: Sequence[Frame]) -> bytes:
    """Return the bytes of a stream."""
    payloads = [(flag, json.dumps(value).encode()) for flag, value in frames]
    return b"".join(_HEADER.pack(flag, len(data)) + data for flag, data in payloads)


def decode_frames(body: bytes) -> list[Frame]:
    """Return the frames of a stream. A plain JSON body is one frame with the flag -1."""
    if body.startswith(b"{"):
        return [(-1, json.loads(body))]
    frames, start = [], 0
    while start < len(body):
        flag, size = _HEADER.unpack_from(body, start)
        start += _HEADER.size + size
        frames.append((flag, json.loads(body[start - size : start])))
    return frames


class StubServer(ThreadingHTTPServer):
    """Answers the n-th `Send` with the n-th turn. A turn with no end waits for `CancelRun`.

    `answers` replaces a method's reply: an object, or a list of them to use in turn. One with a
    `code` is an error. `calls` lists (method, request) afterwards.
    """

    def __init__(self, turns: Sequence[Sequence[Frame]], answers: dict[str, Any]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.turns = iter(turns)
        self.answers = {
            "CreateAgent": {"agentId": "a1"},
            "ResumeAgent": {"agentId": "a1"},
        } | answers
        self.calls: list[tuple[str, dict[str, Any]]] = []
        self.cancelled = threading.Event()
        self.env = REPLAY_VARIABLES | {
            "CURSOR_SDK_BRIDGE_URL": f"http://127.0.0.1:{self.server_port}"
        }


class _Handler(BaseHTTPRequestHandler):
    server: StubServer

    def do_POST(self) -> None:
        method = self.path.rpartition("/")[2]
        [(_, request)] = decode_frames(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append((method, request))
        if method == "CancelRun":
            self.server.cancelled.set()
        if method == "Send":
            frames = next(self.server.turns)
            self._send_response(200, "application/connect+json", encode_frames(frames))
            if (not frames or frames[-1][0] != 2) and self.server.cancelled.wait(30):
                self.wfile.write(encode_frames(build_result_frames("CANCELLED")))
            return
        answer: Any = self.server.answers.get(method, {})
        answer = answer.pop(0) if isinstance(answer, list) else answer
        self._send_response(
            400 if "code" in answer else 200, "application/json", json.dumps(answer).encode()
        )

    def _send_response(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the tests' output quiet."""


@contextmanager
def start_stub_server(*turns: Sequence[Frame], **answers: Any) -> Iterator[StubServer]:
    """A running `StubServer`; its `env` points the SDK backend at it."""
    with StubServer(turns, answers) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def use_cassette(path: Path, *, record: bool = False) -> AbstractContextManager[Any]:
    """Replay the SDK's traffic from `path`, or record it there. Bodies must match."""
    import vcr

    recorder = vcr.VCR(
        record_mode=vcr.mode.ALL if record else vcr.mode.NONE,
        match_on=["method", "path", "raw_body"],
        before_record_request=_redact_request,
    )
    context: AbstractContextManager[Any] = recorder.use_cassette(str(path))
    return context


def _redact_request(request: Any) -> Any:
    """Return `request` without its key, token, workspace and port; None if it is not the SDK's."""
    if not request.path.startswith("/sdk.v1."):
        return None
    body = request.body.encode() if isinstance(request.body, str) else request.body
    frames = [(flag, _redact_value(value)) for flag, value in decode_frames(body)]
    request.body = json.dumps(frames[0][1]).encode() if frames[0][0] < 0 else encode_frames(frames)
    request.uri = REPLAY_VARIABLES["CURSOR_SDK_BRIDGE_URL"] + request.path
    request.headers = {"content-type": request.headers["content-type"]}
    return request


def _redact_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _PLACEHOLDERS.get(key) or _redact_value(item) for key, item in value.items()}
    return value
