import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_harness.backends.interface import IMAGES_UNSUPPORTED, Image
from acp_harness.backends.print_mode import PrintBackend
from acp_harness.backends.stream_json import Translator
from tests.backends.support import run_cancelled_turn, run_turn, wait_until_exited
from tests.wire.test_framing import values

KEYS = ["type", "subtype", "text", "message", "content", "tool_call", "args", "input", "call_id"]
WORDS = ["assistant", "thinking", "tool_call", "result", "text", "started", "completed"]
events = st.recursive(
    st.sampled_from(WORDS) | values,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=10,
)


@pytest.fixture
def backend(fake, make_backend):
    fake.script(profile="2026.10")
    return make_backend(PrintBackend, [str(fake.path)], force=True)


@given(
    st.lists(events.map(lambda item: json.dumps(item).encode()) | st.binary(), max_size=5),
    st.integers(1, 9),
)
def test_any_output_is_read_the_same_in_any_split(lines, size):
    def translate_reads(reads):
        translator = Translator()
        updates = [item for data in (*reads, b"") for item in translator.feed(data)]
        return [item | {"toolCallId": None} for item in updates]

    data = b"\n".join(lines)
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    assert translate_reads(pieces) == translate_reads([data])


def test_arguments_nested_past_the_limit_make_no_call():
    deep = b'{"a":' * 300 + b"1" + b"}" * 300
    assert Translator().feed(b'{"type":"tool_call","tool_call":{"x":{"args":%s}}}\n' % deep) == []


async def test_the_second_turn_resumes_the_first(fake, backend):
    fake.turn({"say": "ha"}, {"say": "ha"}, {"say": "!"})
    conversation = await backend.open_conversation(model="auto")
    recorder, outcome = await run_turn(conversation, "--first")
    await run_turn(conversation)
    assert (recorder.text, outcome.stop_reason) == ("haha!", "end_turn")
    assert fake.prompts[0] == "--first"
    assert fake.argv[-3:] == ["--resume", conversation.session_id, "--force"]


async def test_cancel_ends_the_process(fake, backend):
    fake.turn({"say": "a"}, "stall")
    assert (await run_cancelled_turn(await backend.open_conversation())).stop_reason == "cancelled"
    await wait_until_exited(fake.processes[0].pid)


async def test_failures_name_their_cause(fake, backend, make_backend):
    fake.turn({"stderr": "not logged in\n"}, {"crash": 1}).turn({"crash": 3})
    missing = make_backend(PrintBackend, ["no-such-agent"], force=False)
    texts = [
        (await run_turn(await item.open_conversation()))[1].failure.text
        for item in (backend, backend, missing)
    ]
    assert texts == [
        "not logged in",
        "The agent failed with exit code 3.",
        "cannot start no-such-agent: no such program",
    ]


async def test_images_are_refused_before_a_process_starts(fake, backend):
    outcome = await (await backend.open_conversation()).send_prompt(
        "go", None, None, images=[Image("image/png", "")]
    )
    assert (outcome.failure, fake.processes) == (IMAGES_UNSUPPORTED, [])
