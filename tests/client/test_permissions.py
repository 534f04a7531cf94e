"""Permission requests, from sessions and from their subagents."""

import asyncio
import json

import pytest

from acp_harness import Client, ClientClosedError, UnsupportedError
from tests.client.support import (
    get_sent_messages,
    get_sent_methods,
    get_sent_params,
    yield_to_event_loop,
)
from tests.support.processes import wait_until_async

CANCELLED = {"outcome": {"outcome": "cancelled"}}
REQUESTS_PERMISSION = """
    def session_prompt(call):
        kinds = json.loads(call["params"]["prompt"][0]["text"])
        options = [{"optionId": id, "name": id, "kind": kind} for id, kind in kinds.items()]
        outcome = read_result(send_permission(options=options or OPTIONS))["outcome"]
        return report_json(outcome.get("optionId"))
"""


@pytest.mark.parametrize(
    ("policy", "offered", "chosen"),
    [
        ({}, {}, "no"),
        ({"permissions": "allow"}, {}, "yes"),
        ({"permissions": "allow"}, {"no": "reject_once", "k7": "allow_always"}, "k7"),
        ({"permissions": "reject"}, {"no": "reject_once", "k7": "allow_always"}, "no"),
        ({"permissions": "allow"}, {"n": "reject_always"}, "n"),
        ({}, {"reject": "allow_once"}, None),
        ({"permissions": lambda request: True}, {}, "yes"),
        ({"permissions": lambda request: "reject"}, {}, "no"),
        ({"permissions": lambda request: "reject"}, {"reject": "allow_once"}, None),
        ({"permissions": lambda request: "always"}, {}, "always"),
        ({"permissions": lambda request: None}, {}, None),
    ],
)
async def test_options_are_chosen_by_kind(open_session, policy, offered, chosen):
    _, session = await open_session(REQUESTS_PERMISSION, **policy)
    assert json.loads((await session.prompt(json.dumps(offered))).text) == chosen


def test_a_misspelt_policy_is_refused():
    with pytest.raises(ValueError, match='"allow", "reject" or a function'):
        Client("agent", permissions="alow")


async def test_an_option_that_was_not_offered_is_never_sent(open_session):
    client, session = await open_session(
        REQUESTS_PERMISSION, permissions=lambda request: "allow-once"
    )
    with pytest.raises(ValueError, match="not one of"):
        await session.prompt("{}")
    assert get_sent_messages(client)[-1]["result"] == CANCELLED


async def test_callback_runs_after_earlier_updates_with_the_merged_tool_call(connect):
    order = []

    async def record_updates(updates):
        await yield_to_event_loop()
        order.extend(update.kind for update in updates)

    async def allow_request(request):
        order.append(request.tool_call.raw_input)
        return request.find_allow_option()

    client = await connect("""
        def session_prompt(call):
            asked = {"sessionId": "s1", "toolCall": {"toolCallId": "t1"}, "options": OPTIONS}
            write(
                encode_update(
                    "tool_call", toolCallId="t1", title="Run", rawInput={"command": "ls"}
                ),
                encode(id=0, method="session/request_permission", params=asked),
            )
            return report_json(read_result(0))
    """)
    session = await client.new_session(listener=record_updates, permissions=allow_request)
    assert "yes" in (await session.prompt("go")).text
    assert order[:2] == ["tool_call", {"command": "ls"}]


async def test_cancel_dismisses_each_permission_request_once(open_session):
    asked = []

    async def ignore_cancellation(request):
        asked.append(request)
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return "yes"

    client, session = await open_session(
        """
        def session_prompt(call):
            both = [send_permission(), send_permission()]
            report_json([*map(read_result, both), read_result(send_permission())])
            return CANCELLED
        """,
        permissions=ignore_cancellation,
    )
    task = asyncio.create_task(session.prompt("go"))
    await wait_until_async(lambda: len(asked) == 2)
    session.cancel()
    session.cancel()
    assert json.loads((await task).text) == [CANCELLED] * 3
    assert [message.get("id") for message in get_sent_messages(client)[3:]] == [None, 0, 1, 2]


async def test_the_callback_may_close_the_client(open_session):
    client, session = await open_session(
        REQUESTS_PERMISSION, permissions=lambda request: client.close()
    )
    with pytest.raises(ClientClosedError):
        await session.prompt("{}")
    await wait_until_async(lambda: client.process.returncode == 0)


async def test_agent_can_cancel_its_request(open_session):
    _, session = await open_session(
        """
        def session_prompt(call):
            id = send_permission()
            for named in (99, str(id), id):
                write(encode(method="$/cancel_request", params={"requestId": named}))
            return report_json(read_result(id))
        """,
        permissions=lambda request: asyncio.Event().wait(),
    )
    assert (await session.prompt("go")).text == "-32800"


async def test_a_forgotten_session_gets_no_permission(open_session):
    client, session = await open_session(
        "def _ask(call): return read_result(send_permission())", permissions="allow"
    )
    session.forget()
    session.cancel()
    assert await client.request("_ask") == CANCELLED


CHILD = """
    def child(**fields):
        write(encode_update("subagent_update", sessionId="kid", **fields))
    def session_prompt(call):
        child(title="Helper", capabilities={"cancel": {}}, state={"state": "running"})
        write(encode_chunk("from the child", "kid"), encode_chunk("from the parent"))
        return END
    def _ask(call):
        return read_result(send_permission(sessionId="kid"))
    def _end(call):
        id = send_permission(sessionId="kid")
        child(capabilities=None, state={"state": "idle", "stopReason": "cancelled"})
        return read_result(id)
"""


async def test_a_subagent_has_its_own_updates_and_is_answered_after_the_turn(open_session):
    received = []

    def attach_listener(child):
        child.listener = received.extend

    client, session = await open_session(CHILD, on_subagent=attach_listener, permissions="allow")
    assert get_sent_params(client, "initialize")[0]["clientCapabilities"]["subagents"] == {}
    assert (await session.prompt("go")).text == "from the parent"
    assert (await client.request("_ask"))["outcome"]["optionId"] == "yes"
    assert [update.text for update in received] == ["from the child"]
    assert session.subagents["kid"].info["title"] == "Helper"


async def test_cancelling_a_subagent_dismisses_its_permission_request(open_session):
    asked = []

    async def wait_forever(request):
        asked.append(request)
        await asyncio.Event().wait()

    client, session = await open_session(
        CHILD, on_subagent=lambda _: 1 / 0, permissions=wait_forever
    )
    await session.prompt("go")
    child = session.subagents["kid"]
    question = asyncio.create_task(client.request("_ask"))
    await wait_until_async(lambda: asked)
    child.cancel()
    assert await question == await client.request("_end") == CANCELLED
    assert get_sent_params(client, "session/cancel") == [{"sessionId": "kid"}]
    with pytest.raises(UnsupportedError):
        child.cancel()


async def test_a_replayed_subagent_cannot_be_cancelled(connect):
    source = CHILD + (
        "    capabilities = {'loadSession': True}\n"
        "    def session_load(call): session_prompt(call); return {}"
    )
    client = await connect(source, on_subagent=lambda _: None)
    child = (await client.load_session("s1")).subagents["kid"]
    assert [update.text for update in child.history] == ["from the child"]
    with pytest.raises(UnsupportedError):
        child.cancel()
    assert "session/cancel" not in get_sent_methods(client)
