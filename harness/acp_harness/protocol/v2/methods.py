"""The methods, update kinds and capability paths of ACP v2."""

from typing import Final

from acp_harness.protocol.methods import (
    COMMON_METHODS,
    COMMON_UPDATE_KINDS,
    define_notification,
    define_request,
)
from acp_harness.protocol.version import BASELINE
from acp_harness.wire.transcript import AGENT, CLIENT

METHODS: Final = {
    method.name: method
    for method in (
        *COMMON_METHODS,
        define_request("auth/login", CLIENT, "LoginAuth"),
        define_request("auth/logout", CLIENT, "LogoutAuth"),
        define_request("tool_call/cancel", CLIENT, "CancelToolCall"),
        define_request("terminal/cancel", CLIENT, "CancelTerminal"),
        define_notification("session/cancel", CLIENT, "CancelSession"),
        define_notification("session/update", AGENT, "UpdateSession"),
        define_request("session/rewind", CLIENT, "RewindSession", stable=False),
    )
}

UPDATE_KINDS: Final = COMMON_UPDATE_KINDS | {
    "user_message",
    "agent_message",
    "agent_thought",
    "state_update",
    "tool_call_content_chunk",
    "terminal_update",
    "terminal_output_chunk",
    "replay_complete",
}

# `auth/login` and `auth/logout` have no capability: a non-empty `authMethods` advertises both.
CAPABILITY_PATHS: Final = {
    # Agent capabilities
    "auth/status": "auth.status",
    "session/new": "session",
    "session/list": "session",
    "session/resume": "session",
    "session/close": "session",
    "session/prompt": "session",
    "session/cancel": "session",
    "session/delete": "session.delete",
    "session/set_title": "session.title",
    "session/options": "session.options",
    "prompt.text": BASELINE,
    "prompt.resource_link": BASELINE,
    "prompt.image": "session.prompt.image",
    "prompt.audio": "session.prompt.audio",
    "prompt.resource": "session.prompt.embeddedContext",
    "mcp.stdio": "session.mcp.stdio",
    "mcp.http": "session.mcp.http",
    "mcp.acp": "session.mcp.acp",
    "session.additionalDirectories": "session.additionalDirectories",
    "session.systemPrompt": "session.systemPrompt",
    "session.systemPrompt.override": "session.systemPrompt.mode.override",
    # Client capabilities
    "elicitation.form": "elicitation.form",
    "elicitation.url": "elicitation.url",
    "auth.terminal": "auth.terminal",
    "config.boolean": BASELINE,
    **{f"update.{kind}": BASELINE for kind in UPDATE_KINDS},
}
