"""Rules and checks that every protocol version shares, one module for each section."""

from importlib import import_module

# Importing a module registers it. This is the order of the manual and of the checks.
for _name in (
    "transports",
    "remote",
    "jsonrpc",
    "responses",
    "errors",
    "schema",
    "content",
    "extensibility",
    "initialization",
    "capabilities",
    "authentication",
    "sessions",
    "session_restore",
    "session_list",
    "prompts",
    "tools",
    "cancellation",
    "request_cancellation",
    "plans",
    "config",
    "session_options",
    "elicitation",
    "subagents",
    "subagent_replay",
    "isolation",
    "notices",
    "security",
    "unstable",
    "draft_features",
    "sequences",
):
    import_module(f"{__name__}.{_name}")
