"""The agent's JSON objects as `dict` subclasses with typed attributes.

An attribute never raises. It is empty if its key is missing or mistyped, which the checker reports.
"""

from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar, cast

from acp_harness.client.cursor.notice import find_failure_notice
from acp_harness.protocol import V1, VERSIONS, ProtocolVersion
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_integer,
    get_nested,
    get_objects,
    get_string,
    get_text,
)
from acp_harness.wire.transcript import AGENT

T = TypeVar("T")

# The empty string stands for a missing value. A value that ACP does not define is passed through.
StopReason: TypeAlias = Literal[
    "end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled", "error", ""
]
ToolKind: TypeAlias = Literal[
    "read",
    "edit",
    "delete",
    "move",
    "search",
    "execute",
    "think",
    "fetch",
    "switch_mode",
    "other",
    "",
]
ToolStatus: TypeAlias = Literal["pending", "in_progress", "completed", "failed", "cancelled", ""]
UpdateKind: TypeAlias = Literal[
    "agent_message",
    "agent_message_chunk",
    "agent_thought",
    "agent_thought_chunk",
    "available_commands_update",
    "compaction_summary_chunk",
    "compaction_update",
    "config_option_update",
    "current_mode_update",
    "cursor_update",
    "notice",
    "plan",
    "plan_removed",
    "plan_update",
    "prompt_suggestions_update",
    "replay_complete",
    "session_info_update",
    "session_message",
    "session_message_chunk",
    "session_rewound",
    "state_update",
    "subagent_update",
    "terminal_output_chunk",
    "terminal_update",
    "token_usage",
    "tool_call",
    "tool_call_content_chunk",
    "tool_call_update",
    "usage_update",
    "user_message",
    "user_message_chunk",
    "",
]


class _Field(Generic[T]):
    """A read-only attribute that passes the value of `key` to `convert`."""

    def __init__(self, convert: Callable[[Any], T], key: str) -> None:
        self._convert = convert
        self._key = key

    def __get__(self, view: "JsonView | None", owner: type) -> T:
        return self._convert(get_nested(view, self._key))


def _get_enum(value: Any) -> Any:
    return get_text(value)


class JsonView(dict[str, Any]):
    """A JSON object from the agent."""

    __slots__ = ()

    @classmethod
    def wrap_value(cls, value: Any) -> Self:
        """Return a shallow copy of `value` as this class; empty if `value` is not an object."""
        return cls(value) if isinstance(value, dict) else cls()

    @classmethod
    def wrap_all(cls, values: Any) -> list[Self]:
        """Return `wrap_value` of each object in the array `values`."""
        return [cls(value) for value in get_objects(values)]


class NamedItem(JsonView):
    """A mode, an authentication method, a slash command or a config option."""

    name = _Field(get_text, "name")
    description = _Field(get_text, "description")

    @property
    def id(self) -> str:
        """The identifier, whose key depends on the type and the protocol version."""
        return get_text(self, "id") or get_text(self, "methodId") or get_text(self, "configId")


class InitializeResult(JsonView):
    """The agent's identity and capabilities."""

    auth_methods = _Field(NamedItem.wrap_all, "authMethods")

    @property
    def name(self) -> str:
        """The agent's name."""
        return get_text(self._protocol.get_info(AGENT, self), "name")

    @property
    def version(self) -> str:
        """The agent's own version, not the protocol's."""
        return get_text(self._protocol.get_info(AGENT, self), "version")

    @property
    def capabilities(self) -> JsonView:
        """The agent's capabilities."""
        return JsonView(self._protocol.get_capabilities(AGENT, self))

    @property
    def _protocol(self) -> ProtocolVersion:
        return VERSIONS.get(get_integer(self, "protocolVersion") or 0, V1)


class AuthStatus(JsonView):
    """The result of `auth/status`."""

    state = _Field(get_text, "state")
    accounts = _Field(JsonView.wrap_all, "accounts")


class SessionInfo(JsonView):
    """One element of the result of `session/list`."""

    session_id = _Field(get_text, "sessionId")
    cwd = _Field(get_text, "cwd")
    title = _Field(get_text, "title")
    updated_at = _Field(get_text, "updatedAt")


class ConfigOption(NamedItem):
    """A configuration option of a session."""

    type = _Field(get_text, "type")
    category = _Field(get_text, "category")
    current_value = _Field(get_nested, "currentValue")

    @property
    def choices(self) -> list[str | bool]:
        """The allowed values, with groups flattened. Empty for an unknown type."""
        if self.type != "select":
            return [False, True] if self.type == "boolean" else []
        return [
            get_text(option, "value")
            for group in get_objects(self, "options")
            for option in get_objects(group.get("options", [group]))
        ]


class ToolLocation(JsonView):
    """A file that a tool call reads or changes."""

    path = _Field(get_text, "path")
    line = _Field(get_integer, "line")


class ToolContent(JsonView):
    """One item of a tool call's output: a content block, a diff or a terminal."""

    type: _Field[Literal["content", "diff", "terminal", ""]] = _Field(_get_enum, "type")
    old_text = _Field(get_string, "oldText")
    """The file's prior text, in a v1 diff."""
    new_text = _Field(get_string, "newText")
    terminal_id = _Field(get_text, "terminalId")

    @property
    def text(self) -> str:
        """The text of a content block. Empty for other items."""
        return get_text(self, "content", "text")

    @property
    def paths(self) -> list[str]:
        """The files that a diff changes."""
        return collect_strings([self, *get_array(self, "changes")], "path")

    @property
    def patch(self) -> str | None:
        """The git patch of a v2 diff."""
        return get_string(self, "patch", "text")


class Usage(JsonView):
    """The token counts of a turn. A count that the agent omitted is None."""

    input_tokens = _Field(get_integer, "inputTokens")
    output_tokens = _Field(get_integer, "outputTokens")
    thought_tokens = _Field(get_integer, "thoughtTokens")
    cached_read_tokens = _Field(get_integer, "cachedReadTokens")
    cached_write_tokens = _Field(get_integer, "cachedWriteTokens")
    total_tokens = _Field(get_integer, "totalTokens")


class AgentMessage(NamedTuple):
    """One message or thought of the agent, with its chunks joined."""

    id: str
    """Empty if the agent sent no `messageId`."""
    text: str


class ToolCall(JsonView):
    """A tool call with all its updates applied."""

    id = _Field(get_text, "toolCallId")
    title = _Field(get_text, "title")
    kind: _Field[ToolKind] = _Field(_get_enum, "kind")
    status: _Field[ToolStatus] = _Field(_get_enum, "status")
    content = _Field(ToolContent.wrap_all, "content")
    locations = _Field(ToolLocation.wrap_all, "locations")
    raw_input = _Field(get_nested, "rawInput")
    raw_output = _Field(get_nested, "rawOutput")
    _own_content: list[Any] | None = None

    def append_content(self, item: Any) -> None:
        """Append to `content`. An array from an update is copied first, never modified."""
        content = get_array(self, "content")
        if content is not self._own_content:
            content = self["content"] = self._own_content = list(content)
        content.append(item)


class Update(JsonView):
    """The `update` of one `session/update`."""

    __slots__ = ()

    @property
    def kind(self) -> UpdateKind:
        """The value of `sessionUpdate`, such as `agent_message_chunk`."""
        return cast(UpdateKind, get_text(self, "sessionUpdate"))

    @property
    def text(self) -> str:
        """The text that this update adds to the reply. Empty for thoughts and other kinds."""
        return get_reply_text(self)


class MessageUpsert(Update):
    """An `agent_message` update, whose `text` excludes what earlier updates delivered."""

    def __init__(self, fields: dict[str, Any], added_text: str = "") -> None:
        super().__init__(fields)
        self._added_text = added_text

    @property
    def text(self) -> str:
        return self._added_text


def get_reply_text(update: dict[str, Any]) -> str:
    """Return the text of an `agent_message_chunk`, or the empty string for any other update."""
    content = update.get("content")
    if update.get("sessionUpdate") != "agent_message_chunk" or type(content) is not dict:
        return ""
    text = content.get("text")
    return text if type(text) is str else ""


class PromptResult(JsonView):
    """The outcome of a turn. The keys come from the agent, and the attributes add its output."""

    stop_reason: _Field[StopReason] = _Field(_get_enum, "stopReason")
    text: str = ""
    """The reply. Empty if the turn was streamed or had `collect=False`."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The tool calls in order of their first update. Empty in the same cases as `text`."""
    messages: tuple[AgentMessage, ...] = ()
    """The parts of `text`. Without message ids, a new tool call or a thought separates two."""
    thoughts: tuple[AgentMessage, ...] = ()
    """The agent's reasoning. Empty in the same cases as `text`."""
    last_chunk: str = ""
    """The last non-empty chunk of the reply, even if the turn was not collected."""

    @property
    def final_text(self) -> str:
        """The text of the last message, without what the agent said before its tool calls."""
        return self.messages[-1].text if self.messages else ""

    @property
    def usage(self) -> Usage | None:
        """The token counts, if the agent reported them."""
        return Usage(self["usage"]) if isinstance(self.get("usage"), dict) else None

    @property
    def failure(self) -> str | None:
        """Cursor's failure notice, if the turn ended with one."""
        return find_failure_notice(self.last_chunk) if self.stop_reason == "end_turn" else None

    @property
    def ok(self) -> bool:
        """Whether the stop reason is `end_turn` and there is no failure notice."""
        return self.stop_reason == "end_turn" and self.failure is None
