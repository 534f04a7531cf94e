"""Text, reasoning and envelopes, at any chunk boundaries."""

import asyncio
import json
from unittest.mock import AsyncMock, Mock, patch

from aiohttp import web
from hypothesis import example, given, settings
from hypothesis import strategies as st

from acp_harness.backends.stream_json import Translator
from acp_harness.bridge.output import Stream
from acp_harness.bridge.policy import envelope
from acp_harness.bridge.policy.denials import Restriction
from acp_harness.bridge.policy.reply import Reply, ReplyPolicy, TextDelta
from acp_harness.bridge.policy.request import parse_tools
from acp_harness.protocol import V1
from conformance.bridge.in_memory import (
    build_reply,
    encode_events,
    parse_events,
    run_turn,
    split_at,
)
from conformance.bridge.parsed_reply import parse_stream
from conformance.bridge.support import (
    OPENCODE_TOOLS,
    VECTORS,
    build_call_messages,
    build_completed_event,
    build_delta,
    build_print_steps,
    build_started_event,
    build_user_message,
    covers,
    values,
)

TURNS = [vector["input"] for vector in VECTORS if vector["kind"] == "turn"]
points = st.lists(st.integers(0, 10_000), max_size=40)
EVERYWHERE = list(range(400))
FENCES = st.sampled_from(["{}", " \n{}", "```\n{}\n```", "\n```JSON\r\n {} \r\n```"])


def build_write_envelope(content="x"):
    return json.dumps({"name": "write", "arguments": {"path": "n", "content": content}})


def build_chunk(text, kind="agent_message_chunk"):
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}}


@covers("EVT-1")
@settings(max_examples=200)
@given(st.sampled_from(TURNS), st.text(), points)
@example(TURNS[0], "café 🚀\u2028", EVERYWHERE)
def test_chunking_never_changes_the_output(turn, opening, points):
    events = [build_delta(opening), *turn["events"]]
    options = {"tools": parse_tools(turn.get("tools")), "messages": turn.get("messages")}
    assert run_turn(events, points, **options) == run_turn(events, **options)


def test_text_does_not_overtake_a_call_or_follow_the_end():
    reply, chunk = Reply(ReplyPolicy(reports_progress=True)), V1.build_chunk("a")
    reply.process_updates([chunk])
    assert reply.drain_text() == [TextDelta("content", ["a"])]
    reply.process_updates([V1.build_tool_call("t", "Run"), chunk])
    assert (reply.drain_text(), len(reply.drain_events())) == ([], 3)
    reply.finish_turn("notice")
    assert reply.drain_text() == []


@covers("EVT-3")
@given(st.lists(st.sampled_from(["ha", "!", "é"]), min_size=1))
@example(["ha", "ha", "!"])
def test_deltas_and_their_snapshot_yield_the_text_once(pieces):
    whole = build_delta("".join(pieces))
    del whole["timestamp_ms"]
    assert run_turn([*map(build_delta, pieces), whole]).chunks == pieces


@covers("EVT-5")
@given(st.text())
def test_a_result_gives_usage_and_never_the_reply(text):
    translator = Translator()
    result = {"type": "result", "result": text, "usage": {"inputTokens": 1}}
    assert translator.feed(encode_events([result])) == []
    assert translator.result == result


@covers("ENV-2", "ENV-4")
@given(FENCES, st.text('{}"\\`\né a'), points)
@example("```json\n{}\n```", '"}\\', EVERYWHERE)
def test_an_envelope_is_found_at_any_chunk_boundaries(fence, content, points):
    parsed_reply = run_turn(
        map(build_delta, split_at(fence.format(build_write_envelope(content)), points))
    )
    assert parsed_reply.content.strip() == ""
    assert (
        parsed_reply.tool_calls == run_turn([build_delta(build_write_envelope(content))]).tool_calls
    )
    assert parsed_reply.tool_calls[0]["arguments"] == {"filePath": "n", "content": content}


@covers("ENV-4")
@settings(max_examples=200)
@given(st.lists(st.sampled_from(["`", "```", "json", "\n", " ", "{", "}", '"', "\\", '{"name"'])))
@example(['{"a":' + "[" * 2000 + "]" * 2000 + "}"])
def test_other_text_is_released_unchanged(pieces):
    assert run_turn(map(build_delta, pieces)).content == "".join(pieces)


@covers("ENV-4", "EVT-4")
def test_text_is_held_no_longer_than_it_could_be_an_envelope(snapshot):
    def get_output_after(*updates):
        reply = build_reply()
        reply.process_updates(list(updates))
        return parse_events(reply.drain_events()).nonempty_fields

    texts = [
        "``",
        "```json\n",
        '{"name": "}"',
        "Hi",
        "Hi\n{",
        "Hi {",
        "```py\n",
        '{"a":',
        "{" + " " * 199,
    ]
    assert {
        text: get_output_after(build_chunk(text)).get("text", "(held)") for text in texts
    } == snapshot
    assert (
        get_output_after(build_chunk("{"), build_chunk("{", "agent_thought_chunk"))["reasoning"]
        == "{"
    )
    assert (
        get_output_after(build_chunk("{"), {"sessionUpdate": "tool_call", "toolCallId": "c"})[
            "text"
        ]
        == "{"
    )


PROSE = st.sampled_from(
    [
        "Creating it.\n",
        "See {a} and `b`:\n\n  ",
        "```py\n{\n```\n",
        "{\n",
        '```\n{"name": 1}\n```\n',
    ]
)


@covers("ENV-6")
@given(PROSE, FENCES, st.sampled_from(["", "\nDone."]), points)
@example("```py\n{\n```\n", "```json\n{}\n```", "", EVERYWHERE)
def test_an_envelope_after_prose_is_a_call(prose, fence, suffix, points):
    text = prose + fence.format(build_write_envelope()) + suffix
    parsed_reply = run_turn(map(build_delta, split_at(text, points)))
    assert parsed_reply.content.strip() == prose.strip()
    assert [call["name"] for call in parsed_reply.tool_calls] == ["write"]


@covers("ENV-6")
@given(st.sampled_from(["Send {}", "```js\n{}\n```", "```\n{}\nmore\n```", "`{}`"]), points)
@example("```js\n{}\n```", EVERYWHERE)
def test_a_quoted_envelope_is_text(template, points):
    text = template.format(build_write_envelope())
    parsed_reply = run_turn(map(build_delta, split_at(text, points)))
    assert (parsed_reply.content, parsed_reply.tool_calls) == (text, [])


@covers("ENV-3")
def test_an_edit_envelope_is_repaired_like_any_call(snapshot):
    arguments = {"path": "a", "old_string": "x", "new_string": "y"}
    text = "Editing.\n" + json.dumps({"name": "edit", "arguments": arguments})
    [call] = run_turn([build_delta(text)]).tool_calls
    assert call["arguments"] == {"filePath": "a", "oldString": "x", "newString": "y"} == snapshot


def test_a_large_envelope_is_parsed_once(monkeypatch):
    parsed, parse = [], envelope.parse_object
    monkeypatch.setattr(envelope, "parse_object", lambda text: parsed.append(1) or parse(text))
    text = build_write_envelope("f() {}\n" * 5000)
    assert run_turn(map(build_delta, split_at(text, range(0, len(text), 3)))).tool_calls
    assert parsed == [1]


@covers("ENV-5")
def test_a_dropped_envelope_stays_unsent(snapshot):
    failed = build_call_messages("write", {"filePath": "n", "content": "x"}, "EACCES: denied")
    events = [build_delta(build_write_envelope()), build_delta("Then.")]
    assert (
        run_turn(events, messages=[build_user_message(), *failed, *failed]).nonempty_fields
        == snapshot
    )


@covers("TOOL-1")
@given(st.lists(st.sampled_from([build_started_event, build_completed_event]), max_size=4))
def test_a_call_that_cursor_has_completed_is_never_forwarded(later):
    events = [event("read", {"path": "a"}) for event in [build_completed_event, *later]]
    assert run_turn(events).tool_calls == []


FIELDS = ["content", "toolCallId", "status", "name", "kind", "rawInput", "cost"]
KINDS = ["agent_message_chunk", "agent_thought_chunk", "tool_call", "usage_update", "plan", None]


@covers("BACK-5", "EVT-2")
@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.sampled_from(KINDS), st.dictionaries(st.sampled_from(FIELDS), values)),
        max_size=4,
    )
)
@example([("tool_call", {"toolCallId": "c", "rawInput": 5, "name": "x"})])
def test_a_malformed_update_is_skipped(updates):
    reply = build_reply(restriction=Restriction.NONE)
    reply.process_updates(
        [{"sessionUpdate": kind} | fields for kind, fields in updates] + [build_chunk("End.")]
    )
    assert parse_events(reply.drain_events()).content.endswith("End.")


@covers("CFG-17", "ENV-1", "ENV-3")
def test_a_task_envelope_over_http(start_bridge, snapshot):
    task = {"description": "Scan", "prompt": "Find errors", "subagent_type": "general"}
    steps = build_print_steps(build_delta(json.dumps({"name": "task", "arguments": task})))
    on, off = start_bridge(*steps), start_bridge(*steps, BRIDGE_JSON="off")
    assert [
        bridge.send_chat(tools=OPENCODE_TOOLS).nonempty_fields for bridge in (on, off)
    ] == snapshot
    assert ['"name":"TOOL"' in bridge.fake.prompts[0] for bridge in (on, off)] == [True, False]


@covers("HTTP-5")
@given(st.lists(st.text('[]",\n \\é', min_size=1), min_size=1), st.sampled_from(["auto", "TEXT"]))
def test_a_batch_of_texts_is_one_chunk_for_each(texts, model):
    written = []

    async def write(data):
        written.append(data)

    async def write_batch():
        stream = Stream(model, Mock(transport=None))
        await stream.write([TextDelta("content", texts)], None)
        await stream.close(None)

    with patch.multiple(
        web.StreamResponse,
        prepare=AsyncMock(),
        write=staticmethod(write),
        write_eof=staticmethod(write),
    ):
        asyncio.run(write_batch())
    assert parse_stream(b"".join(written)).chunks == texts


@covers("EVT-1", "HTTP-5")
def test_a_turn_that_arrives_byte_by_byte(start_bridge, snapshot):
    bridge = start_bridge(
        {"split": {"size": 3, "interval": 0}}, {"think": "hm"}, {"stream": ["é🚀", "é🚀"]}
    )
    assert bridge.send_chat().nonempty_fields == snapshot


@covers("EVT-6")
def test_only_the_last_cost_in_dollars_counts(snapshot):
    reply = build_reply()
    costs = [None, {"amount": 1, "currency": "EUR"}, {"amount": 2, "currency": "USD"}]
    reply.process_updates([{"sessionUpdate": "usage_update", "cost": cost} for cost in costs])
    assert reply.cost == {"cost": 2} == snapshot


@covers("TOOL-5")
def test_text_after_a_forwarded_call_is_discarded(snapshot):
    reply = build_reply()
    call = {"sessionUpdate": "tool_call", "toolCallId": "c", "name": "read", "rawInput": {}}
    reply.process_updates([call, build_chunk("Late")])
    assert parse_events(reply.drain_events()).content == "" == snapshot


def test_json_past_the_nesting_limit_is_not_an_object():
    assert envelope.parse_object('{"a":' * 5000 + "1" + "}" * 5000) is None
