import asyncio

import pytest

from acp_conformance.peer import Peer
from tests.suites.clock import JumpingLoop


@pytest.fixture
def sent_messages(monkeypatch):
    """Every message that the suite sends in this test, to any process."""
    messages, send = [], Peer.send_messages

    def record_and_send(peer, *new_messages):
        messages.extend(new_messages)
        return send(peer, *new_messages)

    monkeypatch.setattr(Peer, "send_messages", record_and_send)
    return messages


@pytest.fixture
def jumping_clock(monkeypatch):
    """Make the suites' timeouts expire as soon as the subject is blocked."""
    monkeypatch.setattr(asyncio, "new_event_loop", JumpingLoop)
