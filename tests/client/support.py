"""Helpers to start the stub agent and to inspect the messages that a client sent."""

import asyncio
import sys
import textwrap
from pathlib import Path


def write_stub_agent(path, source=""):
    """Write `source` to `path`, and return the command of a stub agent that runs it."""
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return [sys.executable, "-S", str(Path(__file__).with_name("stub_agent.py")), str(path)]


async def yield_to_event_loop(iteration_count=50):
    """Let every other task run until it blocks, so that one that may overtake the caller does."""
    for _ in range(iteration_count):
        await asyncio.sleep(0)


def get_sent_messages(client):
    """Return the messages that `client` sent."""
    entries = client.transcript
    return [e.message for e in entries if e.sender == "client" and isinstance(e.message, dict)]


def get_sent_methods(client):
    return [message["method"] for message in get_sent_messages(client) if "method" in message]


def get_sent_params(client, method):
    return [
        message["params"]
        for message in get_sent_messages(client)
        if message.get("method") == method
    ]
