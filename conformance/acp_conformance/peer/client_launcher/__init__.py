"""Starts a client's command, and acts as each agent that it spawns."""

from acp_conformance.peer.client_launcher.client import (
    PLACEHOLDER,
    AgentNotStartedError,
    LaunchedClient,
)
from acp_conformance.peer.client_launcher.pipes import AgentPipes

__all__ = ["PLACEHOLDER", "AgentNotStartedError", "AgentPipes", "LaunchedClient"]
