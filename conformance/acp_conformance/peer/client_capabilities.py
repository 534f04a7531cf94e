"""The capability profiles that the harness advertises when it acts as a client."""

from importlib.metadata import version
from typing import Final, NamedTuple

from acp_harness.protocol import V1, ProtocolVersion
from acp_harness.wire.transcript import CLIENT, Message

CLIENT_INFO: Final = {"name": "acp-harness", "version": version("acp-harness")}


class CapabilityProfile(NamedTuple):
    """The capabilities to send in `initialize`, with a description for findings."""

    name: str
    capabilities: Message
    """In ACP v1."""
    v2_capabilities: Message

    def build_initialize_params(self, protocol: ProtocolVersion) -> Message:
        """Return the params of `initialize`."""
        capabilities = self.capabilities if protocol is V1 else self.v2_capabilities
        return protocol.build_initialize_payload(CLIENT, capabilities, CLIENT_INFO)


FULL: Final = CapabilityProfile(
    "every capability",
    {
        "fs": {"readTextFile": True, "writeTextFile": True},
        "terminal": True,
        "auth": {"terminal": True},
        "elicitation": {"form": {}, "url": {}},
        "plan": {},
        "subagents": {},
        "session": {
            "configOptions": {"boolean": {}},
            "notices": {},
            "compaction": {},
            "promptSuggestions": {},
            "cursors": {},
        },
    },
    {
        "auth": {"terminal": {}},
        "elicitation": {"form": {}, "url": {}},
        "session": {"promptSuggestions": {}, "rewind": {}},
    },
)
BARE: Final = CapabilityProfile("no capability", {}, {})
PARTIAL: Final = CapabilityProfile(
    "only file reads and forms",
    {
        "fs": {"readTextFile": True, "writeTextFile": False},
        "terminal": False,
        "elicitation": {"form": {}},
    },
    {"elicitation": {"form": {}}},
)
COMPLEMENT: Final = CapabilityProfile(
    "only file writes, URLs and subagents",
    {"fs": {"writeTextFile": True}, "elicitation": {"url": {}}, "subagents": {}},
    {"elicitation": {"url": {}}},
)
"""Omits what `PARTIAL` advertises. A subagent has to respect that too."""
