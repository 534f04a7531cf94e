"""Our recordings of the agents on both official SDKs. cassettes/README.md says more."""

import pytest

pytestmark = pytest.mark.acp_agent(permissions="allow")


def cancel_at_first_chunk(session, text):
    for number, _ in enumerate(session.stream(text)):
        if number == 0:
            session.cancel()


def list_stop_reasons(client):
    results = (e.message.get("result") for e in client.transcript if isinstance(e.message, dict))
    return [result["stopReason"] for result in results if "stopReason" in (result or {})]


@pytest.mark.acp_cassette("../../cassettes/python-sdk-agent.jsonl")
def test_python_sdk_cassette_replays(acp_agent, tmp_path):
    result = acp_agent.prompt(f"Ask permission to tidy {tmp_path}")
    cancel_at_first_chunk(acp_agent.session, "Now stall")

    assert result.text == f"Hello. You said: Ask permission to tidy {tmp_path}"
    assert [call.status for call in result.tool_calls] == ["completed"]
    assert list_stop_reasons(acp_agent) == ["end_turn", "cancelled"]


@pytest.mark.acp_cassette("../../cassettes/typescript-sdk-agent.jsonl")
def test_typescript_sdk_cassette_replays(acp_agent):
    result = acp_agent.prompt("Update the configuration")
    cancel_at_first_chunk(acp_agent.session, "Do it again")

    assert "successfully updated" in result.text
    assert [call.status for call in result.tool_calls] == ["completed", "completed"]
    assert list_stop_reasons(acp_agent) == ["end_turn", "cancelled"]
