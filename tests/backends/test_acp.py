import asyncio
import logging

import pytest

from acp_harness.backends import acp, pool
from acp_harness.backends.acp import AcpBackend
from acp_harness.backends.interface import BackendError
from acp_harness.backends.pool import Pool
from tests.backends.support import run_cancelled_turn, run_turn, wait_until_exited
from tests.support.processes import is_running, wait_until_async


def get_sent_params(process, method):
    messages = (entry.message for entry in process.transcript if isinstance(entry.message, dict))
    return [message["params"] for message in messages if message.get("method") == method]


async def test_turns_share_a_session_and_permissions_reach_the_caller(fake, make_backend, tmp_path):
    fake.turn({"say": "one"}).turn({"write": {"path": "a", "content": "x"}})

    async def allow_once(params):
        return next(item["optionId"] for item in params["options"] if item["kind"] == "allow_once")

    conversation = await make_backend(AcpBackend).open_conversation()
    recorder, outcome = await run_turn(conversation)
    await run_turn(conversation, permit=allow_once)
    assert (recorder.text, outcome.stop_reason, outcome.failure) == ("one", "end_turn", None)
    assert (tmp_path / "a").read_text() == "x"
    assert {item["sessionId"] for item in get_sent_params(fake, "session/prompt")} == {
        conversation.session_id
    }


async def test_an_error_response_and_a_process_exit_are_failures(fake, make_backend):
    data = {"details": ["slow down"], "retryAfter": 3}
    fake.turn({"fail": {"code": -32603, "message": "No", "data": data}})
    fake.turn({"stderr": "boom\n"}, {"crash": 3})
    conversation = await make_backend(AcpBackend).open_conversation()
    refused, died = (
        (await run_turn(conversation))[1].failure,
        (await run_turn(conversation))[1].failure,
    )
    assert (refused.text, refused.code, refused.retry_after) == ("No\nslow down", -32603, 3)
    assert (refused.gone, died.gone, died.exit_status) == (False, True, 3)
    assert "boom" in died.text


async def test_stray_output_is_logged(fake, make_backend, caplog):
    caplog.set_level(logging.DEBUG, "acp_harness.backends")
    fake.turn({"stderr": "a note\n"}, {"raw": "a banner\n"}, {"delay": 0.1})
    await run_turn(await make_backend(AcpBackend).open_conversation())
    assert {"stderr: a note", "skipped a line that is no message: a banner"} <= set(caplog.messages)


async def test_a_cancelled_turn_leaves_the_session_usable(fake, make_backend):
    fake.turn({"say": "a"}, "stall").turn({"say": "b"})
    conversation = await make_backend(AcpBackend).open_conversation()
    assert (await run_cancelled_turn(conversation)).stop_reason == "cancelled"
    assert (await run_turn(conversation))[0].text == "b"


@pytest.mark.parametrize("kind", [AcpBackend, lambda *a, **k: Pool(*a, idle_seconds=0, **k)])
async def test_an_agent_that_ignores_the_cancel_is_ended(fake, make_backend, monkeypatch, kind):
    monkeypatch.setattr(acp, "GRACE_SECONDS", 0.2)
    fake.script(ignore=["eof", "sigterm"]).turn({"say": "a"}, "hang")
    assert (
        await run_cancelled_turn(await make_backend(kind).open_conversation())
    ).stop_reason == "cancelled"
    await wait_until_exited(fake.processes[0].pid)


async def test_a_cancelled_caller_cancels_the_turn(fake, make_backend):
    fake.turn("stall")
    backend = make_backend(Pool, idle_seconds=0)
    conversation = await backend.open_conversation()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run_turn(conversation), 0.2)
    await conversation.close()
    await run_turn(await backend.open_conversation())
    assert len(get_sent_params(fake, "session/cancel")) == len(fake.processes) == 1


async def test_resume_skips_the_history_and_falls_back_to_a_new_session(fake, make_backend):
    backend = make_backend(AcpBackend)
    fake.turn({"say": "old"}).turn({"say": "new"})
    first = await backend.open_conversation()
    await run_turn(first)
    await first.close()
    resumed = await backend.open_conversation(resume=first.session_id)
    assert (resumed.session_id, (await run_turn(resumed))[0].text) == (first.session_id, "new")
    assert (resumed.resumed, (await backend.open_conversation(resume="never-made")).resumed) == (
        True,
        False,
    )


async def test_a_model_is_chosen_without_cursors_parameters(fake, make_backend):
    fake.script(profile="2026.10")
    backend = make_backend(AcpBackend)
    await backend.open_conversation(model="composer-2.5")
    [chosen] = get_sent_params(fake, "session/set_config_option")
    assert chosen["value"].startswith("composer-2.5[")
    with pytest.raises(BackendError, match="Cannot use this model: absent") as raised:
        await backend.open_conversation(model="absent")
    assert raised.value.failure.code == -32602


async def test_failure_to_open_a_session_raises_backend_error(fake, make_backend):
    with pytest.raises(BackendError, match="no such program"):
        await make_backend(AcpBackend, ["no-such-agent"]).open_conversation()
    fake.script(logged_in=False)
    with pytest.raises(BackendError) as raised:
        await make_backend(AcpBackend, login=False).open_conversation()
    assert raised.value.failure.code == -32000
    fake.script(startup=["hang"])
    with pytest.raises(BackendError, match=r"within 0\.3 s"):
        await make_backend(AcpBackend, handshake_timeout=0.3).open_conversation()


async def test_a_login_timeout_is_an_authentication_error(fake, make_backend, monkeypatch):
    deadlines, timeout = [], asyncio.timeout
    monkeypatch.setattr(asyncio, "timeout", lambda s: deadlines.append(timeout(s)) or deadlines[-1])
    fake.script(logged_in=False, before={"authenticate": ["hang"]})
    opening = asyncio.create_task(make_backend(AcpBackend).open_conversation())
    await asyncio.sleep(0)  # Lets the handshake create the first timeout.
    await wait_until_async(lambda: fake.processes and get_sent_params(fake, "authenticate"))
    deadlines[0].reschedule(0)  # Expires the handshake timeout.
    with pytest.raises(BackendError, match="login did not finish within 60 s") as raised:
        await opening
    assert (raised.value.failure.code, raised.value.failure.gone) == (-32000, False)


async def run_conversation(backend, model=None):
    conversation = await backend.open_conversation(model=model)
    _, outcome = await run_turn(conversation)
    await conversation.close()
    assert outcome.stop_reason == "end_turn"
    return conversation.session_id


async def test_the_pool_shares_one_process_and_replaces_a_dead_one(fake, make_backend):
    backend = make_backend(Pool, idle_seconds=0)
    assert len(set(await asyncio.gather(*(run_conversation(backend) for _ in range(5))))) == 5
    [first] = fake.processes
    fake.turn({"crash": 1})
    await run_turn(await backend.open_conversation())
    await wait_until_exited(first.pid)
    await run_conversation(backend)
    assert len(fake.processes) == 2


async def test_the_pool_ends_an_idle_process_but_not_a_busy_one(fake, make_backend):
    backend = make_backend(Pool, idle_seconds=0.1)
    await run_conversation(backend)
    fake.turn({"delay": 0.4})
    await run_conversation(backend)
    await wait_until_exited(fake.processes[-1].pid)


async def test_the_least_recently_used_process_is_evicted(fake, make_backend, monkeypatch):
    monkeypatch.setattr(pool, "MAX_PROCESSES", 2)
    fake.script(profile="2026.10", models=[{"id": id, "name": id} for id in "abc"])
    backend = make_backend(Pool, idle_seconds=0)
    for model in "abac":
        await run_conversation(backend, model)
    a, b, c = (process.pid for process in fake.processes)
    await wait_until_exited(b)
    assert is_running(a)
    assert is_running(c)
