import asyncio
from contextlib import asynccontextmanager
from unittest.mock import AsyncMock

import cursor_sdk
import pytest
import yaml

from acp_harness.backends import sdk as module
from acp_harness.backends.interface import BackendError
from acp_harness.backends.sdk import SdkBackend
from conformance import sdk_replay as sdk
from tests.backends.support import run_cancelled_turn, run_turn

KEY = "key-that-must-stay-secret"


@pytest.fixture(autouse=True)
def block_real_helper(monkeypatch):
    async def fail_to_launch(*_, **__):
        raise OSError("no helper here")

    monkeypatch.setattr(cursor_sdk.AsyncClient, "launch_bridge", fail_to_launch)


@asynccontextmanager
async def open_backend(env, cwd="/work", **options):
    backend = SdkBackend(api_key=KEY, cwd=cwd, env=env, **options)
    try:
        yield backend
    finally:
        await backend.close()


async def test_a_turn_becomes_session_updates():
    frames = [
        sdk.build_message_frame("thinking", text="hm"),
        sdk.build_text_frame("Hello"),
        sdk.build_message_frame("novel"),
        sdk.build_message_frame(
            "tool_call", call_id="c", name="shell", status="running", args={"command": "ls"}
        ),
        sdk.build_message_frame("tool_call", call_id="c", name="shell", status="error"),
        *sdk.build_result_frames(usage={"inputTokens": 10, "outputTokens": 5}),
    ]
    usage = {"usage": {"cost": {"rawCostCents": 12.5, "chargedCents": 10}}}
    with sdk.start_stub_server(frames, GetUsage=usage) as helper:
        async with open_backend(helper.env) as backend:
            recorder, outcome = await run_turn(await backend.open_conversation())
    assert [(item["sessionUpdate"], item.get("status")) for item in recorder] == [
        ("agent_thought_chunk", None),
        ("agent_message_chunk", None),
        ("tool_call", "pending"),
        ("tool_call_update", "failed"),
        ("usage_update", None),
    ]
    assert recorder[2]["rawInput"] == {"command": "ls"}
    assert recorder[-1]["cost"] == {"amount": 0.1, "currency": "USD"}
    assert (outcome.stop_reason, outcome.usage["input_tokens"]) == ("end_turn", 10)
    assert [name for name, _ in helper.calls] == ["CreateAgent", "Send", "GetUsage", "CloseAgent"]
    assert helper.calls[0][1]["options"]["model"] == {"id": "composer-2.5"}


async def test_a_failed_run_and_a_refusal_are_failures():
    failed = [
        sdk.build_message_frame("status", status="ERROR", message="No funds"),
        *sdk.build_result_frames("ERROR"),
    ]
    limited = sdk.build_error_frames(
        "resource_exhausted", "Slow", "RATE_LIMIT_EXCEEDED", retryAfter="30s"
    )
    with sdk.start_stub_server(failed, limited) as helper:
        async with open_backend(helper.env) as backend:
            conversation = await backend.open_conversation()
            recorder, first = await run_turn(conversation)
            _, second = await run_turn(conversation)
    assert recorder == [], "an unknown cost is not reported as zero"
    assert (first.failure.text, first.failure.code) == ("No funds", "error")
    assert (second.failure.code, second.failure.retry_after) == ("RATE_LIMIT_EXCEEDED", "30s")
    assert "RateLimitError" in second.failure.exceptions


async def test_the_turn_after_a_busy_refusal_is_forced():
    busy = sdk.build_error_frames("failed_precondition", "Busy", "AGENT_BUSY")
    with sdk.start_stub_server(
        busy, sdk.build_result_frames(), sdk.build_result_frames()
    ) as helper:
        async with open_backend(helper.env, report_cost=False) as backend:
            conversation = await backend.open_conversation()
            for _ in range(3):
                await run_turn(conversation)
    forced = ["local" in request["options"] for name, request in helper.calls if name == "Send"]
    assert forced == [False, True, False]


async def test_cancel_ends_the_run():
    with sdk.start_stub_server([sdk.build_text_frame("a")]) as helper:
        async with open_backend(helper.env) as backend:
            outcome = await run_cancelled_turn(await backend.open_conversation())
    assert outcome.stop_reason == "cancelled"
    assert helper.cancelled.is_set()


async def test_cancel_covers_a_run_that_never_begins(monkeypatch):
    monkeypatch.setattr(module, "GRACE_SECONDS", 0.1)
    with sdk.start_stub_server([]) as helper:
        async with open_backend(helper.env) as backend:
            conversation = await backend.open_conversation()
            asyncio.get_running_loop().call_later(0.05, conversation.cancel_turn)
            _, outcome = await run_turn(conversation)
    assert outcome.stop_reason == "cancelled"


async def test_a_missing_agent_is_replaced_on_resume():
    [(_, gone)] = sdk.build_error_frames("not_found", "Gone", "AGENT_NOT_FOUND")
    with sdk.start_stub_server(ResumeAgent=[{"agentId": "old"}, gone["error"]]) as helper:
        async with open_backend(helper.env) as backend:
            assert (await backend.open_conversation(resume="old")).session_id == "old"
            assert (await backend.open_conversation(resume="old")).session_id == "a1"


async def test_models_are_listed_and_a_refusal_raises_backend_error():
    refusal = {"code": "unauthenticated", "message": "Bad key"}
    listed = {"items": [{"id": "m", "displayName": "M"}]}
    with sdk.start_stub_server(ListModels=[listed, refusal], CreateAgent=refusal) as helper:
        async with open_backend(helper.env) as backend:
            assert await backend.list_models() == [("m", "M")]
            for call in (backend.list_models, backend.open_conversation):
                with pytest.raises(BackendError, match="Bad key"):
                    await call()


async def test_a_missing_extra_or_helper_is_named_in_the_error(monkeypatch):
    async with open_backend({}) as backend:
        with pytest.raises(BackendError, match="could not start: no helper here"):
            await backend.open_conversation()
        monkeypatch.setattr(module, "is_installed", lambda: False)
        with pytest.raises(BackendError, match="pip install cursor-sdk"):
            await backend.open_conversation()


async def test_a_helper_that_was_starting_at_a_cancel_is_ended(monkeypatch):
    client = AsyncMock()

    async def launch_during_cancel(**_):
        opening.cancel()
        await asyncio.wait([opening])
        return client

    monkeypatch.setattr(cursor_sdk.AsyncClient, "launch_bridge", launch_during_cancel)
    async with open_backend({}) as backend:
        opening = asyncio.create_task(backend.open_conversation())
        await asyncio.wait([opening])
    client.aclose.assert_awaited_once()


@pytest.mark.parametrize("prompt", ["short", "long enough to make the frame binary " * 3])
async def test_a_recording_holds_no_key_and_replays_elsewhere(tmp_path, prompt):
    path = tmp_path / "turn.yaml"
    with (
        sdk.start_stub_server([sdk.build_text_frame("Hi"), *sdk.build_result_frames()]) as helper,
        sdk.use_cassette(path, record=True),
    ):
        async with open_backend(helper.env, cwd="/here") as backend:
            await run_turn(await backend.open_conversation(), prompt)
    decoded = repr(yaml.safe_load(path.read_text()))
    assert "<key>" in decoded
    assert KEY not in decoded
    assert "/here" not in decoded

    with sdk.use_cassette(path):
        async with open_backend(sdk.REPLAY_VARIABLES, cwd="/there") as backend:
            conversation = await backend.open_conversation()
            with pytest.raises(Exception, match="raw_body"):
                await run_turn(conversation, "another prompt")
            recorder, _ = await run_turn(conversation, prompt)
    assert recorder.text == "Hi"
