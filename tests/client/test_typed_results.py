"""The typed attributes of results, and what a type checker makes of them."""

from typing import get_args

import pytest

from acp_fake_agent import cues
from acp_fake_agent.shims import build_fake_command
from acp_harness import Client, PromptResult, StopReason, ToolCall, UpdateKind
from acp_harness.protocol import VERSIONS


@pytest.mark.parametrize("version", VERSIONS)
async def test_messages_and_thoughts_are_separate(tmp_path, version):
    write = {"write": {"path": "a.txt", "content": "new"}}
    steps = {"think": "Hm."}, {"stream": ["Look", "ing."]}, write, {"stream": ["Do", "ne."]}
    options = {"cwd": tmp_path, "permissions": "allow", "protocol_version": version}
    async with Client(build_fake_command("acp"), **options) as client:
        result = await (await client.new_session()).prompt(cues.prompt(*steps))
    assert [message.text for message in result.messages] == ["Looking.", "Done."]
    assert (result.text, result.final_text) == ("Looking.Done.", "Done.")
    assert [thought.text for thought in result.thoughts] == ["Hm."]
    (call,) = result.tool_calls
    assert call.content[0].paths == [call.locations[0].path] == [str(tmp_path / "a.txt")]


def test_missing_or_mistyped_fields_are_empty():
    assert PromptResult({"usage": {"inputTokens": 3}}).usage.input_tokens == 3
    assert (PromptResult({"usage": 1}).usage, PromptResult().final_text) == (None, "")
    call = ToolCall({"kind": 1, "content": [1, {"content": {"text": "out"}}], "locations": {}})
    assert (call.kind, [item.text for item in call.content], call.locations) == ("", ["out"], [])


@pytest.mark.parametrize("version", VERSIONS.values())
def test_literal_types_list_the_protocols_values(version):
    assert version.stop_reasons < set(get_args(StopReason))
    assert version.update_kinds | version.unstable_update_kinds < set(get_args(UpdateKind))
