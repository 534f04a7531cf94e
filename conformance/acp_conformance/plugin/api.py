"""The classes of the fixtures' values, for type annotations."""

from acp_conformance.plugin.blocking import BlockingClient, BlockingSession
from acp_conformance.plugin.cassette import CassetteFixture
from acp_fake_agent.api import FakeAgent
from acp_harness.wire.transcript import Entry

__all__ = ["BlockingClient", "BlockingSession", "CassetteFixture", "Entry", "FakeAgent"]
