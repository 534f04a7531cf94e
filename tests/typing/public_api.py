"""Checked by mypy, not run. Under --strict an unused ignore fails, so each one asserts an error."""

from typing import assert_type

from acp_conformance.plugin.api import BlockingClient, BlockingSession, CassetteFixture
from acp_harness import Clinet, PromptResult, ToolKind  # type: ignore[attr-defined]  # noqa: F401


def use_fixtures(acp_agent: BlockingClient, acp_cassette: CassetteFixture) -> None:
    acp_cassette.redact("value")
    session = assert_type(acp_agent.new_session(cwd="."), BlockingSession)
    result = assert_type(session.prompt("Hi", timeout=1), PromptResult)
    assert_type(result.tool_calls[0].kind, ToolKind)
    acp_agent.promt("Hi")  # type: ignore[attr-defined]
    acp_agent.new_session(cdw=".")  # type: ignore[call-arg]
    assert result.stop_reason != "endturn"  # type: ignore[comparison-overlap]
