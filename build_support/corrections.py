"""For each protocol version, where the SDK's models differ from the official schema."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Node = dict[str, Any]


class ConditionalProperty(NamedTuple):
    """The property `name` has `schema` if the property `tag` equals `tag_value`."""

    tag: str
    tag_value: Any
    name: str
    schema: Node
    is_required: bool = False
    is_exclusive: bool = False
    """Whether `name` is undeclared for other values of `tag`."""


@dataclass(frozen=True)
class Corrections:
    """Types have the SDK's names. A property is written as `Type.property`."""

    models_module: str
    unions: dict[str, list[str]] = field(default_factory=dict)
    """The variants of message types for which the SDK has no union."""
    not_nullable: dict[str, list[str]] = field(default_factory=dict)
    """Properties that are optional but not nullable, which a model cannot express."""
    properties: dict[str, Node] = field(default_factory=dict)
    """Properties to add or replace."""
    required: tuple[str, ...] = ()
    """Properties to add to `required`."""
    conditional_properties: dict[str, ConditionalProperty] = field(default_factory=dict)
    """By type name."""
    unstable_variants: frozenset[str] = frozenset()
    missing_unstable_properties: dict[str, Node] = field(default_factory=dict)
    """Draft properties that the models omit."""


def _build_ref(type_name: str) -> Node:
    return {"$ref": f"#/$defs/{type_name}"}


def _build_nullable(schema: Node) -> Node:
    return {"anyOf": [schema, {"type": "null"}]}


_V1 = Corrections(
    models_module="acp.schema",
    unions={
        "SetSessionConfigOptionRequest": [
            "SetSessionConfigOptionBooleanRequest",
            "SetSessionConfigOptionSelectRequest",
        ]
    },
    not_nullable={
        "ToolCallStart": ["kind", "status", "content", "locations"],
        "CreateTerminalRequest": ["args", "env"],
        "TerminalAuthMethod": ["args", "env"],
        "NewSessionRequest": ["additionalDirectories", "configOptions"],
        "LoadSessionRequest": ["additionalDirectories", "configOptions"],
        "ResumeSessionRequest": ["additionalDirectories", "configOptions", "mcpServers"],
        "SessionOptionsRequest": ["additionalDirectories"],
        "SessionInfo": ["additionalDirectories"],
        "AuthStatusResponse": ["accounts"],
        "AuthStatusUpdateNotification": ["accounts"],
    },
    # Untagged variants must not accept a sibling's tag. The official schema accepts an invalid
    # `terminal` auth method as an untagged one; that is the only deliberate difference.
    properties={
        "SetSessionConfigOptionSelectRequest.type": {"not": {"enum": ["boolean"]}},
        "InitialSessionConfigOption2.type": {"not": {"enum": ["boolean"]}},
        "AuthMethodAgent.type": {"not": {"enum": ["terminal"]}},
    },
    unstable_variants=frozenset(
        {
            "AcpMcpServer",
            "SessionUpdatePromptSuggestionsUpdate",
            "SessionUpdateCursorUpdate",
            "SessionUpdateTokenUsage",
        }
    ),
    missing_unstable_properties={
        f"{name}.usage": _build_nullable(_build_ref("Usage"))
        for name in ("PromptResponse", *(f"StateUpdate{number}" for number in range(210, 218)))
    },
)

_FORBIDDEN: Node = {"enum": []}
_MAX_SAFE_INTEGER = 2**53 - 1
_REQUEST_ID = {
    "anyOf": [
        {"type": "integer", "minimum": -_MAX_SAFE_INTEGER, "maximum": _MAX_SAFE_INTEGER},
        {"type": "string"},
    ]
}
_VERSION_NUMBER = {"type": "integer", "minimum": 0, "maximum": 65535}
_ELICITATION_MODES = ("Form", "Url", "Other")

_V2 = Corrections(
    models_module="acp.experimental.v2.schema",
    not_nullable={
        "InitializeResponse": ["authMethods"],
        "AuthStatusResponse": ["accounts"],
        "AuthStatusUpdateNotification": ["accounts"],
        "SetProviderRequest": ["headers"],
        **{
            f"{name}Response": ["availableCommands", "configOptions"]
            for name in ("NewSession", "ResumeSession", "ForkSession", "SessionOptions")
        },
    },
    properties={
        "CancelRequestNotification.requestId": _REQUEST_ID,
        "OtherMcpServer.name": {"type": "string"},
        "OtherSessionConfigOption.currentValue": {},
        "SelectSessionConfigOption.options": {
            "anyOf": [
                {"type": "array", "items": _build_ref(name), "minItems": 1}
                for name in ("SessionConfigSelectOption", "SessionConfigSelectGroup")
            ]
        },
        "TitledMultiSelectItems.type": _FORBIDDEN,
        # An elicitation belongs to a session or to a request, not to both.
        **{
            f"Create{mode}{scope}ElicitationRequest.{name}": schema
            for mode in _ELICITATION_MODES
            for scope, name, schema in (
                ("Session", "requestId", _FORBIDDEN),
                ("Request", "requestId", _REQUEST_ID),
                ("Request", "sessionId", _FORBIDDEN),
                ("Request", "toolCallId", _FORBIDDEN),
            )
        },
    },
    required=("OtherMcpServer.name", "OtherSessionConfigOption.currentValue"),
    conditional_properties={
        **{
            name: ConditionalProperty(
                "stopReason",
                "error",
                "error",
                _build_nullable(_build_ref("Error")),
                is_exclusive=True,
            )
            for name in ("IdleState", "IdleSessionStateUpdate")
        },
        "Error": ConditionalProperty(
            "code",
            -32022,
            "data",
            {
                "type": "object",
                "properties": {
                    "requested": _VERSION_NUMBER,
                    "supported": {"type": "array", "items": _VERSION_NUMBER},
                },
                "required": ["requested", "supported"],
            },
            is_required=True,
        ),
    },
    unstable_variants=frozenset(
        {
            "AcpMcpServer",
            "SkillCommand",
            "SkillContentBlock",
            "SessionCursorUpdate",
            "SessionPromptSuggestionsUpdate",
            "SessionRewoundUpdate",
            "TokenUsageUpdate",
        }
    ),
)

CORRECTIONS = {1: _V1, 2: _V2}
