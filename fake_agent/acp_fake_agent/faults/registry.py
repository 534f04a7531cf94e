"""Every built-in fault, by name. Importing a section registers its faults."""

from acp_fake_agent.faults import (  # noqa: F401
    cancellation,
    config,
    errors,
    framing,
    handshake,
    jsonrpc,
    prompts,
    sequences,
    sessions,
    stored_sessions,
    subagents,
    tools,
    transports,
    unstable,
    v2_replay,
    v2_requests,
    v2_turns,
)
from acp_fake_agent.faults.hooks import FAULTS, get_rule_id

__all__ = ["FAULTS", "get_rule_id"]
