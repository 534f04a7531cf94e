"""The interface of a protocol version. Most builders return payloads, not envelopes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from acp_harness.protocol.builders import build_text_block, build_update
from acp_harness.protocol.methods import Method
from acp_harness.protocol.turns import Turn, TurnTracker
from acp_harness.wire.json_access import get_nested, get_object
from acp_harness.wire.transcript import Message, Side

if TYPE_CHECKING:
    from acp_harness.protocol.schema import Schema

BASELINE = ""
"""The capability path of a feature that every peer of the version supports."""


def has_capability(capabilities: Any, path: str) -> bool:
    """Return whether the value at the dotted `path` is `true` or an object."""
    value = get_nested(capabilities, *path.split("."))
    return value is True or isinstance(value, dict)


class ProtocolVersion(ABC):
    """Everything that differs between ACP versions. There is one instance for each."""

    number: int
    """The value of `protocolVersion`."""
    methods: Mapping[str, Method]
    update_kinds: frozenset[str]
    unstable_update_kinds: frozenset[str]
    stop_reasons: frozenset[str]
    final_tool_statuses: frozenset[str]
    capability_paths: Mapping[str, str]
    """The dotted path, in the receiver's capabilities, that a method or feature requires.

    The features have the same names in every version: `prompt.<block type>`, `mcp.<transport>`,
    `session.additionalDirectories`, `session.systemPrompt`, `session.systemPrompt.override`,
    `elicitation.<mode>`, `auth.terminal`, `config.boolean` and `update.<kind>`.
    """
    capabilities_keys: Mapping[Side, str]
    """The member of each side's `initialize` payload that holds its capabilities."""
    info_keys: Mapping[Side, str]
    """The member of each side's `initialize` payload that holds its name and version."""
    login_method: str
    logout_method: str
    load_method: str
    """The method that opens a stored session and replays its history."""
    auth_method_id_key: str
    config_option_id_key: str
    has_upserts: bool
    """Updates patch entities by id: `null` clears a field, and a message can be replaced."""
    requires_stop_reason: bool
    agent_cancels_requests: bool
    """After `session/cancel` the agent, not the client, cancels the requests for user input."""

    def __repr__(self) -> str:
        return f"V{self.number}"

    @cached_property
    def stable_schema(self) -> "Schema":
        """The schema without draft features."""
        return self._create_schema("stable")

    @cached_property
    def unstable_schema(self) -> "Schema":
        """The schema with draft features."""
        return self._create_schema("unstable")

    def supports_feature(self, capabilities: Any, name: str) -> bool:
        """Return whether a peer with `capabilities` accepts the method or feature `name`.

        False for a name that this version does not define.
        """
        path = self.capability_paths.get(name)
        if path is None:
            return name in self.methods
        return path == BASELINE or has_capability(capabilities, path)

    def get_capabilities(self, side: Side, payload: Any) -> Message:
        """Return the capabilities in the `initialize` params (client) or result (agent)."""
        return get_object(payload, self.capabilities_keys[side])

    def get_info(self, side: Side, payload: Any) -> Message:
        """Return the name and version in the `initialize` params (client) or result (agent)."""
        return get_object(payload, self.info_keys[side])

    def build_initialize_payload(
        self, side: Side, capabilities: Message, info: Message | None, **fields: Any
    ) -> Message:
        """Return the `initialize` params (client) or result (agent). None omits `info`."""
        payload = {"protocolVersion": self.number, self.capabilities_keys[side]: capabilities}
        return payload | fields | ({} if info is None else {self.info_keys[side]: info})

    def build_capabilities(self, names: Iterable[str]) -> Message:
        """Return capabilities that advertise the methods and features in `names`.

        A name is skipped if this version does not define it or requires no capability for it.
        """
        capabilities: Message = {}
        for path in filter(None, map(self.capability_paths.get, names)):
            *parent_keys, key = path.split(".")
            parent = capabilities
            for parent_key in parent_keys:
                parent = parent.setdefault(parent_key, {})
            parent.setdefault(key, self._build_capability_marker(path))
        return capabilities

    def build_client_capabilities(self, names: Iterable[str]) -> Message:
        """Like `build_capabilities`, with the defaults that a client conventionally sends."""
        return self.build_capabilities(names)

    def get_turn_outcome(self, turn: Turn) -> tuple[Message, Any]:
        """Return the result of an ended `turn` in the shape of a v1 prompt result, and its error.

        The error is None unless the turn failed.
        """
        return turn.result, turn.error

    def build_chunk(
        self,
        content: str | Message,
        kind: str = "agent_message_chunk",
        message_id: str | None = None,
    ) -> Message:
        """Return a chunk update for a text or a content block. v2 requires `message_id`."""
        block = build_text_block(content) if isinstance(content, str) else content
        if message_id is None:
            return build_update(kind, content=block)
        return build_update(kind, messageId=message_id, content=block)

    @abstractmethod
    def create_turn_tracker(self) -> TurnTracker:
        """Return a tracker for the turns of one connection."""

    @abstractmethod
    def get_permission_tool_call(self, params: Any) -> Message:
        """Return the tool call fields in the params of `session/request_permission`."""

    @abstractmethod
    def build_load_params(self, session_id: str, setup_params: Message) -> Message:
        """Return the params of `load_method`, given those of `session/new`."""

    @abstractmethod
    def build_stdio_mcp_server(self, server: Message) -> Message:
        """Return `server` (`name`, `command`, ...) with the members that this version requires."""

    @abstractmethod
    def build_set_config_params(self, session_id: str, config_id: str, value: Any) -> Message:
        """Return the params of `session/set_config_option`."""

    @abstractmethod
    def build_tool_call(self, tool_call_id: str, title: str, **fields: Any) -> Message:
        """Return the update that announces a tool call."""

    @abstractmethod
    def build_plan(self, entries: Sequence[Message], plan_id: str = "plan") -> Message:
        """Return the update that replaces a plan. v1 has a single plan and ignores `plan_id`."""

    @abstractmethod
    def build_permission_params(
        self, session_id: str, tool_call: Message, options: Sequence[Message]
    ) -> Message:
        """Return the params of `session/request_permission` for `tool_call`."""

    @abstractmethod
    def build_turn_start(self, request: Message, message_id: str) -> list[Message]:
        """Return the complete messages with which an agent accepts the prompt `request`."""

    @abstractmethod
    def build_turn_end(self, request: Message, stop_reason: str, **fields: Any) -> Message:
        """Return the complete message with which an agent ends the turn of `request`."""

    @abstractmethod
    def build_turn_failure(self, request: Message, error: Message) -> Message:
        """Return the complete message that ends an accepted turn with the error object `error`."""

    def _build_capability_marker(self, path: str) -> Any:
        return {}

    def _create_schema(self, stability: str) -> "Schema":
        from acp_harness.protocol.schema import Schema

        return Schema(f"v{self.number}-{stability}")
