"""The methods, update kinds and capability paths of ACP v1."""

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
        define_request("authenticate", CLIENT, "Authenticate"),
        define_request("logout", CLIENT, "Logout"),
        define_request("session/load", CLIENT, "LoadSession"),
        define_request("session/set_mode", CLIENT, "SetSessionMode"),
        define_notification("session/cancel", CLIENT, "Cancel"),
        define_notification("session/update", AGENT, "Session"),
        define_request("fs/read_text_file", AGENT, "ReadTextFile"),
        define_request("fs/write_text_file", AGENT, "WriteTextFile"),
        define_request("terminal/create", AGENT, "CreateTerminal"),
        define_request("terminal/output", AGENT, "TerminalOutput"),
        define_request("terminal/wait_for_exit", AGENT, "WaitForTerminalExit"),
        define_request("terminal/kill", AGENT, "KillTerminal"),
        define_request("terminal/release", AGENT, "ReleaseTerminal"),
    )
}

UPDATE_KINDS: Final = COMMON_UPDATE_KINDS | {"tool_call", "plan", "current_mode_update"}

CAPABILITY_PATHS: Final = {
    # Agent capabilities
    "logout": "auth.logout",
    "auth/status": "auth.status",
    "session/load": "loadSession",
    "session/resume": "sessionCapabilities.resume",
    "session/list": "sessionCapabilities.list",
    "session/close": "sessionCapabilities.close",
    "session/delete": "sessionCapabilities.delete",
    "session/set_title": "sessionCapabilities.title",
    "session/options": "sessionCapabilities.options",
    "prompt.text": BASELINE,
    "prompt.resource_link": BASELINE,
    "prompt.image": "promptCapabilities.image",
    "prompt.audio": "promptCapabilities.audio",
    "prompt.resource": "promptCapabilities.embeddedContext",
    "mcp.stdio": BASELINE,
    "mcp.http": "mcpCapabilities.http",
    "mcp.sse": "mcpCapabilities.sse",
    "mcp.acp": "mcpCapabilities.acp",
    "session.additionalDirectories": "sessionCapabilities.additionalDirectories",
    "session.systemPrompt": "sessionCapabilities.systemPrompt",
    "session.systemPrompt.override": "sessionCapabilities.systemPrompt.mode.override",
    # Client capabilities
    "fs/read_text_file": "fs.readTextFile",
    "fs/write_text_file": "fs.writeTextFile",
    **{name: "terminal" for name in METHODS if name.startswith("terminal/")},
    "elicitation.form": "elicitation.form",
    "elicitation.url": "elicitation.url",
    "auth.terminal": "auth.terminal",
    "config.boolean": "session.configOptions.boolean",
    **{f"update.{kind}": BASELINE for kind in UPDATE_KINDS},
    "update.plan_update": "plan",
    "update.plan_removed": "plan",
    "update.notice": "session.notices",
    "update.compaction_update": "session.compaction",
    "update.compaction_summary_chunk": "session.compaction",
    "update.subagent_update": "subagents",
    "update.session_message": "subagents",
    "update.session_message_chunk": "subagents",
}

BOOLEAN_CAPABILITY_PREFIXES: Final = (
    "loadSession",
    "promptCapabilities.",
    "mcpCapabilities.",
    "fs.",
    "terminal",
    "auth.terminal",
)
"""The paths that are advertised with `true`. All others are advertised with an object."""
