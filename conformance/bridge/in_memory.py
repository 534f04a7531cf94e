"""A print-mode turn in `opencode` mode without server or process, quick enough for properties."""

from itertools import pairwise

from acp_harness.backends.stream_json import Translator
from acp_harness.bridge.policy.denials import Restriction
from acp_harness.bridge.policy.reply import Reply, ReplyPolicy, TextDelta
from acp_harness.bridge.policy.request import ChatRequest
from acp_harness.bridge.policy.tool_calls import CallPolicy, ExistingFile
from conformance.bridge.parsed_reply import ParsedReply
from conformance.bridge.support import TOOLS, build_settings, build_user_message, serialize_event


def build_call_policy(
    tools=TOOLS, messages=None, files=None, *, warn=None, read=None, mcp_tools=(), **variables
):
    request = ChatRequest(messages or [build_user_message()], tools, "auto", True)
    read = read or (lambda path: ExistingFile(path, (files or {}).get(path, "")))
    return CallPolicy(
        request, build_settings(**variables), read, warn or (lambda message: None), mcp_tools
    )


def encode_events(events):
    return "".join(serialize_event(event) + "\n" for event in events).encode()


def split_at(data, points):
    """Split `data` at the offsets `points`, modulo its length."""
    edges = sorted({0, len(data), *(point % (len(data) + 1) for point in points)})
    return [data[start:end] for start, end in pairwise(edges)]


def build_reply(tools=TOOLS, restriction=Restriction.READ_ONLY, **options):
    call_policy = build_call_policy(tools, **options)
    return Reply(ReplyPolicy(call_policy.evaluate_call, tools, restriction=restriction))


def run_turn(events, points=(), tools=TOOLS, **options):
    """Return the reply to `events`, whose bytes arrive split at the offsets `points`."""
    reply, translator = build_reply(tools, **options), Translator()
    for block in [*split_at(encode_events(events), points), b""]:
        reply.process_updates(translator.feed(block))
    reply.release_held_call()
    reply.finish_turn()
    return parse_events(reply.drain_events())


def parse_events(events):
    parsed_reply = ParsedReply()
    for event in events:
        if not isinstance(event, TextDelta):
            parsed_reply.tool_calls.append(vars(event.call))
            parsed_reply.finish_reason = "tool_calls"
        elif event.field == "content":
            parsed_reply.chunks += event.texts
        else:
            parsed_reply.reasoning += "".join(event.texts)
    return parsed_reply
