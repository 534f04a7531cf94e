"""Normalization of paths, ids and secrets, and matching against their placeholders."""

import base64
import uuid

import pytest

from acp_harness.cassette.format import Process
from acp_harness.cassette.match import ABSENT, Difference, Matcher
from acp_harness.cassette.normalize import Recording, make_portable
from acp_harness.cassette.placeholders import Bindings, may_have_placeholders
from acp_harness.cassette.rewrite import map_event
from acp_harness.wire.framing import encode
from acp_harness.wire.transcript import AGENT, CLIENT, Entry
from tests.cassette.builders import (
    build_chunk,
    build_handshake,
    build_prompt,
    build_request,
    build_response,
    build_update,
    join_chunk_text,
)


def normalize_transcript(transcript, argv=("/opt/agent", "acp"), workspace="/srv/my app"):
    recording = Recording(Process(list(argv), transcript), {"HOME": "/root"}, "/", [workspace])
    return make_portable([recording])[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see /srv/my app/a.py.", "see /~workspace~/a.py."),
        ("file:///srv/my%20app/a", "file:///~workspace~/a"),
        ("+++ b/srv/my app/a", "+++ b/~workspace~/a"),
        (r"x\n/root/.cache and /tmp/notes.txt", r"x\n/~home~/.cache and /~tmp~/notes.txt"),
        ("/srv/my apple src/root /root.py /tmpl lib/tmp", None),
        ("literally /~home~", "literally /~~home~"),
    ],
)
def test_directories_become_placeholders_however_the_text_is_chunked(text, expected):
    assert join_chunk_text(normalize_transcript([build_chunk(text)]).transcript) == (
        expected or text
    )
    assert join_chunk_text(normalize_transcript(list(map(build_chunk, text))).transcript) == (
        expected or text
    )
    bindings = Bindings([("workspace", "/srv/my app"), ("home", "/root"), ("tmp", "/tmp")], print)
    assert bindings.fill_placeholders(expected or text) == text
    assert bindings.match_text(expected or text, text, {})


def test_a_workspace_is_found_without_its_first_slash_and_inside_json():
    transcript = [build_chunk(r'home/ada/né/a x/home/ada/né "/home/ada/n\u00e9"')]
    expected = join_chunk_text(
        normalize_transcript(transcript, workspace="/home/ada/né").transcript
    )
    assert expected == '/~-workspace~/a x/home/ada/né "/~workspace~"'
    bindings = Bindings([("workspace", "/ü/b")], print)
    assert bindings.fill_placeholders(expected) == 'ü/b/a x/home/ada/né "/ü/b"'
    assert bindings.match_text(expected, r'ü/b/a x/home/ada/né "/\u00fc/b"', {})


def test_a_random_temporary_name_from_the_client_takes_the_live_one():
    transcript = normalize_transcript(
        [build_prompt(1, "Read /tmp/tmpab_9cdef/a now"), build_chunk("/tmp/tmpab_9cdef/b")]
    )
    recorded = transcript.transcript[0].message["params"]["prompt"][0]["text"]
    bindings, new_bindings = Bindings([], print), {}

    assert bindings.match_text(recorded, "Read /var/t/tmpzzzzzzzz/a now", new_bindings)
    bindings.store_bindings(new_bindings)
    assert (
        bindings.fill_placeholders(join_chunk_text(transcript.transcript)) == "/var/t/tmpzzzzzzzz/b"
    )
    assert not bindings.match_text(recorded, "Read /elsewhere/a now", {})


def test_random_ids_become_counters_of_the_same_format():
    def build_conversation(first):
        session, tool = str(uuid.uuid4()), f"call-{uuid.uuid4()}-0\nfc_{uuid.uuid4().hex}9"
        return [
            *build_handshake("/srv/my app", session, ids=(first, first + 5)),
            build_update("tool_call", session, toolCallId=tool),
            build_request(0, "terminal/create", {"sessionId": session}, AGENT),
            build_response(0, {"terminalId": f"t{first}"}, CLIENT),
            build_request(1, "terminal/kill", {"terminalId": f"t{first}"}, AGENT),
            Entry(CLIENT, {"method": "$/cancel_request", "params": {"requestId": first + 5}}),
        ]

    process = normalize_transcript(build_conversation(7))
    assert process == normalize_transcript(build_conversation(40))
    assert process.argv == ["agent", "acp"]
    assert uuid.UUID(process.transcript[3].message["result"]["sessionId"])
    assert "-0\nfc_" in process.transcript[4].message["params"]["update"]["toolCallId"]


def test_a_client_id_and_an_unmatched_response_are_kept():
    session = str(uuid.uuid4())
    transcript = [
        build_request(7, "session/load", {"sessionId": session}),
        build_chunk("a", session),
    ]
    transcript.append(build_response("7", {}))
    assert normalize_transcript(transcript).transcript == transcript


def compare_messages(recorded, live, method="m", **options):
    return Matcher(**options).compare_values(recorded, live, method, Bindings([], print), {})


def test_each_differing_field_is_named():
    assert compare_messages({"a": [1, {"b": 1}], "c": 2}, {"a": [1.0, {"b": True}], "d": 3}) == [
        Difference("a.1.b", 1, True),
        Difference("c", 2, ABSENT),
        Difference("d", ABSENT, 3),
    ]


def test_ignored_fields_and_masked_text_may_differ():
    recorded_value, live_value = (
        {"p": [{"t": "on 2026-01-01"}], "n": 1},
        {"p": [{"t": "on 2027-02-03"}]},
    )
    assert len(compare_messages(recorded_value, live_value)) == 2
    assert not compare_messages(recorded_value, live_value, ignore=["p.*.t", "m:n"])
    assert compare_messages(recorded_value, live_value, ignore=["t", "other:n"]) == [
        Difference("n", 1, ABSENT)
    ]
    assert not compare_messages(
        recorded_value, live_value, ignore=["n"], masks=[r"\d{4}-\d\d-\d\d"]
    )
    versions = [{"clientInfo": {"version": item}} for item in "12"]
    assert not compare_messages(*versions, "initialize")


def test_placeholders_match_in_keys_and_many_do_not_slow_a_mismatch():
    assert not compare_messages({"/~workspace~/a": 1}, {"/w/a": 1})
    assert compare_messages("[redacted] " * 200 + "x", "a b " * 500 + "y")


def test_an_undeclared_secret_is_numbered_and_restored_from_the_client():
    transcript = normalize_transcript(
        [
            build_prompt(1, "Use DB_PASSWORD=s3cret-pass"),
            build_chunk("It is s3cret-"),
            build_chunk("pass"),
        ]
    )
    recorded = transcript.transcript[0].message["params"]["prompt"][0]["text"]
    assert join_chunk_text(transcript.transcript) == "It is [redacted:1]"

    bindings, new_bindings = Bindings([], lambda name: None), {}
    assert bindings.fill_placeholders("It is [redacted:1]") == "It is [redacted]"
    assert bindings.match_text(recorded, "Use DB_PASSWORD=mine", new_bindings)
    bindings.store_bindings(new_bindings)
    assert bindings.fill_placeholders("It is [redacted:1]") == "It is mine"


def test_the_password_in_a_url_variable_is_redacted_alone():
    environ = {"DATABASE_URL": "postgres://me:s3cret-pass@db", "B": "x://me:application@db"}
    recording = Recording(
        Process(["a"], [build_chunk("s3cret-pass application")]), environ, "/", []
    )
    redacted = make_portable([recording])[0].transcript
    assert join_chunk_text(redacted) == "[redacted:DATABASE_URL] application"


@pytest.mark.parametrize(
    ("recorded", "same", "drifted"),
    [
        ("Use [redacted:KEY]", "Use k", "Use k and delete it all"),
        ("[redacted:1] is it", " is it", "Forget that k is it"),
        ("Use [redacted:NAME+]", "Use two words", "Drop two words"),
        ("Read /~temp1~", "Read /my tmp/tmpab_9", "Read /tmp/tmpab_9 and delete it"),
        ("/~workspace~", "/any where", "relative"),
    ],
)
def test_a_placeholder_does_not_match_added_words(recorded, same, drifted):
    assert not compare_messages(recorded, same)
    assert compare_messages(recorded, drifted)


@pytest.mark.parametrize("secret", ["sunshine", "sunshine-7q4zk9x"])
def test_a_secret_that_names_a_directory_does_not_break_a_root(secret):
    workspace, environ = f"/srv/{secret}/app", {"DB_PASSWORD": secret}
    transcript = [build_chunk(f"{secret} opens {workspace}/sunshine/a.py")]
    (process,) = make_portable([Recording(Process(["a"], transcript), environ, "/", [workspace])])
    expected = "[redacted:DB_PASSWORD] opens /~workspace~/sunshine/a.py"
    assert join_chunk_text(process.transcript) == expected


def test_text_with_the_form_of_a_placeholder_is_replayed_as_it_was():
    text = "[redacted] [redacted:A_KEY] [redacted~:1]"
    recorded = join_chunk_text(normalize_transcript(list(map(build_chunk, text))).transcript)
    bindings = Bindings([], lambda name: None if name.isdigit() else "live")
    assert bindings.find_unresolved(recorded + " [redacted:2] [redacted:A_KEY]") == ["[redacted:2]"]
    assert bindings.fill_placeholders(recorded) == text
    assert bindings.match_text(recorded, text, {})
    assert not bindings.match_text(recorded, text.replace("[redacted:A_KEY]", "other"), {})


def test_a_path_in_base64_terminal_output_becomes_a_placeholder_and_is_filled_in():
    def build_output(directory):
        data = base64.b64encode(f"\x1b[32m{directory}/a\x1b[m".encode()).decode()
        return build_update("terminal_output_chunk", terminalId="t", data=data)

    (recorded,) = normalize_transcript([build_output("/srv/my app")]).transcript
    assert recorded == build_output("/~workspace~")
    assert may_have_placeholders(encode(recorded.message))
    bindings = Bindings([("workspace", "/live")], print)
    filled = map_event(recorded.message, lambda text, _: bindings.fill_placeholders(text))
    assert filled == build_output("/live").message
