"""For each parser, an invariant that holds on any bytes, and valid seed inputs.

atheris and the seeded property tests both call these.
"""

import json
import tempfile
from collections.abc import Callable
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from acp_fake_agent.runtime.errors import UsageError
from acp_fake_agent.scenario import loader as scenario_file
from acp_harness import rules
from acp_harness.backends.stream_json import Translator
from acp_harness.cassette import format as cassette_file
from acp_harness.cassette.compare import build_blocks
from acp_harness.cassette.importers import load_traffic
from acp_harness.cassette.render import render_entry
from acp_harness.loop.policy.plan import PlanError, parse_plan
from acp_harness.loop.policy.verdict import MARKER, OPENER, VerdictReader
from acp_harness.redaction.redactor import TextRedactor
from acp_harness.transport.chunk_batches import ChunkBatch, decode_block
from acp_harness.wire.framing import Framer, LimitError, decode, encode
from tests.cassette.logs import FORMATS, build_conversation
from tests.redaction.samples import SAMPLES

ROOT = Path(__file__).parents[2]
BOM = b"\xef\xbb\xbf"


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: list[bytes]


TARGETS = {}


def register_target(*seeds):
    def register_check(check):
        TARGETS[check.__name__.removeprefix("check_")] = Target(check, list(seeds))
        return check

    return register_check


def split_input(data):
    """Split `data` into chunks whose size depends on its length."""
    size = len(data) % 13 + 1
    return [data[at : at + size] for at in range(0, len(data), size)]


def encode_lines(*objects):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in objects).encode()


@contextmanager
def write_temporary_file(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        yield file.name


def build_chunk(text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    params = {"sessionId": "s", "update": update}
    return {"jsonrpc": "2.0", "method": "session/update", "params": params}


@register_target(
    encode_lines(
        build_chunk("a"),
        build_chunk('né "界"\n'),
        build_chunk("🙂"),
        {"id": 1, "result": [1.5, None]},
    )
)
def check_framing(data):
    """Splits change nothing, batch decoding equals line decoding, and messages round-trip."""

    def parse_chunks(reads):
        framer = Framer()
        return [item for chunk in reads for item in framer.feed(chunk)] + framer.close()

    with suppress(LimitError):
        whole = parse_chunks([data])
        assert parse_chunks(split_input(data)) == whole
        items = decode_block(data + b"\n")
        batched = [
            message
            for item in items
            for message in (item.iter_messages() if type(item) is ChunkBatch else [item])
        ]
        assert batched == [decode(line) for line in data.split(b"\n")]
        for message in (item for item in whole if type(item) is dict):
            assert decode(encode(message)) == message


@register_target(
    (ROOT / "tests/cassette/version-1.jsonl").read_bytes(),
    (ROOT / "cassettes/typescript-sdk-agent.jsonl").read_bytes(),
)
def check_cassette(data):
    """A file is rejected with a line number, or it can be checked, shown and saved without loss."""
    with write_temporary_file(data) as path:
        try:
            processes = cassette_file.load(path)
        except cassette_file.CassetteError as error:
            assert 1 <= error.line <= data.count(b"\n") + 1
            return
    for process in processes:
        rules.check(process.transcript)
        assert not any("\x1b" in render_entry(entry) for entry in process.transcript)
    saved = b"".join(cassette_file.serialize_cassette(processes))
    with write_temporary_file(saved) as path:
        assert b"".join(cassette_file.serialize_cassette(cassette_file.load(path))) == saved


@register_target(
    b"turns:\n  - match: 'a (\\d+)'\n    times: 2\n    steps:\n      - say: ${1}\n      - hang\n"
    b"  - when: b\n    steps: [{read: a.py}, {fail: no}, {delay: 0.5}]\nmodels: [a, {id: b}]\n",
    encode_lines({"profile": "2026.10", "steps": [{"stream": ["a", "b"]}], "results": {"_x": {}}}),
)
def check_scenario(data):
    """A file loads, or the error names it."""
    with write_temporary_file(data) as path:
        try:
            scenario_file.load_scenario(path)
        except UsageError as error:
            assert str(error).startswith(path)


@register_target(
    b"# Plan\n\n- [ ] one\n  1. [x] two\n```\n- [ ] no\n```\n<!--\n- [ ] no\n-->\n* [X] three\n"
)
def check_plan(data):
    """A plan reads the same with a BOM and CRLF."""

    def parse_items(data):
        with suppress(PlanError):
            return parse_plan(data).items

    saved_on_windows = data.removeprefix(BOM).replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    assert parse_items(BOM + saved_on_windows) == parse_items(data)


@register_target(
    f'Done.\n{OPENER}\n{{"complete": false, "remaining_work": ["a"], "blocked_on": null}}\n```\n'
    f"**{MARKER}**\n".encode()
)
def check_verdict(data):
    """Where the chunks break changes nothing."""

    def parse_chunks(chunks):
        reader = VerdictReader()
        for item in chunks:
            reader.feed(item)
        return reader.verdict, reader.has_marker

    text = data.decode(errors="replace")
    assert parse_chunks(split_input(text)) == parse_chunks([text])


def build_assistant_event(text, **more):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}} | more


@register_target(
    encode_lines(
        {"type": "thinking", "text": "hm", "subtype": "delta", "session_id": "s"},
        *(
            build_assistant_event("né", timestamp_ms=1),
            build_assistant_event("e", timestamp_ms=2),
            build_assistant_event("née"),
        ),
        *(
            {"type": "tool_call", "subtype": subtype, "call_id": "c", "tool_call": {"a": payload}}
            for subtype, payload in [("started", {"args": {"x": 1}}), ("completed", {"result": {}})]
        ),
        {"type": "result", "is_error": False},
    )
)
def check_stream_json(data):
    """Splits change nothing, and every update can be encoded."""

    def parse_chunks(reads):
        translator = Translator()
        updates = [update for item in (*reads, b"") for update in translator.feed(item)]
        # A call without an id gets a random one.
        return [encode(update | {"toolCallId": None}) for update in updates], translator.result

    with suppress(LimitError):
        assert parse_chunks(split_input(data)) == parse_chunks([data] if data else [])


@register_target(*(format_log(build_conversation()).encode() for format_log in FORMATS))
def check_log(data):
    """A log is rejected with a line number, or it can be checked, normalized and compared."""
    with write_temporary_file(data) as path:
        try:
            processes = load_traffic(path)
        except cassette_file.CassetteError as error:
            assert 1 <= error.line <= len(data.splitlines()) + 1
            return
    for process in processes:
        rules.check(process.transcript)
    assert not any("\x1b" in line for block in build_blocks(processes) for line in block.lines)


@register_target(*(sample.text.encode() for sample in SAMPLES))
def check_redaction(data):
    """Spans are sorted and disjoint, and no occurrence of a declared secret survives a stream."""
    redactor, text = TextRedactor(extra=["q7Zk4xw9"]), data.decode(errors="surrogateescape")
    bounds = [index for start, end, _ in redactor.find_spans(text) for index in (start, end)]
    assert [0, *bounds, len(text)] == sorted([0, *bounds, len(text)])
    stream, chunks = redactor.open_stream(), split_input(f"{text}q7Zk4xw9{text}")
    assert "q7Zk4xw9" not in "".join(map(stream.feed, chunks)) + stream.close()
