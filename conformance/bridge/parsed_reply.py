"""A reply as the client receives it. Parsing also checks its format."""

import json
import re
from dataclasses import dataclass, field

_NOTICES = {
    "cursor-acp: Skipped a malformed": "malformed_call",
    "cursor-acp: Stopped at an invalid": "invalid_call_stop",
    "cursor-acp: Skipped a repeated": "loop_warning",
    "cursor-acp: Rejected a call": "rejected_call",
    "cursor-acp: Stopped a loop": "loop_stop",
    "cursor-acp error: Cursor's usage limit": "error:quota",
    "cursor-acp error: Cursor is not logged in": "error:auth",
    "cursor-acp error: Cursor could not be reached": "error:network",
    "cursor-acp error: Cursor cannot use the model": "error:model",
    "cursor-acp error: Cursor executed a denied": "error:denial",
    "cursor-acp error: ": "error:unknown",
}


@dataclass
class ParsedReply:
    chunks: list = field(default_factory=list)
    reasoning: str = ""
    tool_calls: list = field(default_factory=list)
    finish_reason: str = "stop"
    usage: dict | None = None
    progress: list = field(default_factory=list)
    status: int = 200

    @property
    def content(self):
        return "".join(self.chunks)

    @property
    def text(self):
        """The content without notices."""
        return "".join(chunk for chunk in self.chunks if not _get_notice_kind(chunk))

    @property
    def notices(self):
        return list(filter(None, map(_get_notice_kind, self.chunks)))

    @property
    def summary(self):
        """The form that the `turn` vectors expect."""
        keys = "text", "reasoning", "notices", "tool_calls", "finish_reason"
        usage = {"usage": self.usage} if self.usage else {}
        status = {} if self.status == 200 else {"status": self.status}
        return {key: getattr(self, key) for key in keys} | usage | status

    @property
    def nonempty_fields(self):
        """The non-empty fields of `summary`, for snapshots."""
        return {key: value for key, value in self.summary.items() if value}


def parse_stream(body):
    """Parse a complete event stream."""
    *events, done, rest = body.decode().split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    parsed_reply, chunks = ParsedReply(), []
    for event in events:
        name, data = re.fullmatch(r"(event: tool_update\n)?data: ([^\n]*)", event).groups()
        (parsed_reply.progress if name else chunks).append(json.loads(data))
    [(reply_id, kind, _, _)] = {(c["id"], c["object"], c["created"], c["model"]) for c in chunks}
    assert reply_id.startswith("cursor-acp-")
    assert kind == "chat.completion.chunk"
    if chunks[-1]["choices"] == []:
        parsed_reply.usage = chunks.pop()["usage"]
    *choices, last = [choice for chunk in chunks for choice in chunk["choices"]]
    for choice in choices:
        assert (choice["index"], choice["finish_reason"]) == (0, None)
        delta = choice["delta"]
        parsed_reply.chunks += [delta["content"]] if "content" in delta else []
        parsed_reply.reasoning += delta.get("reasoning_content", "")
        for call in delta.get("tool_calls", ()):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            parsed_reply.tool_calls.append({"id": call["id"], "name": name, "arguments": arguments})
    parsed_reply.finish_reason = last["finish_reason"]
    assert parsed_reply.finish_reason == ("tool_calls" if parsed_reply.tool_calls else "stop")
    return parsed_reply


def _get_notice_kind(chunk):
    return next(
        (kind for start, kind in _NOTICES.items() if chunk.lstrip().startswith(start)),
        None,
    )
