"""Declared secrets, JSON values, command lines and streams."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_harness.redaction.redactor import TextRedactor
from acp_harness.redaction.stream import MAX_BUFFERED
from tests.redaction.samples import (
    LINE_FORMATS,
    SAMPLES,
    build_sample,
    decorate_lines,
    generate_token,
    split_text,
)

KEY = "dummy-4f9a1c77e2"


@pytest.mark.parametrize(
    "name", ["CURSOR_API_KEY", "GH_TOKEN", "PGPASSWORD", "npm_config_authToken", "A_SECRET_B"]
)
def test_the_value_of_a_secret_variable_is_redacted(name):
    assert TextRedactor({name: KEY}).redact_text(f"a {KEY}b") == f"a [redacted:{name}]b"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/some/project"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("SSH_AUTH_SOCK", "/run/agent.1"),
        ("KEYBOARD", "dvorak-2000"),
        ("USE_TOKEN", "true"),
        ("MAX_TOKEN", "4096"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("API_KEY", ""),
    ],
)
def test_the_value_of_another_variable_is_kept(name, value):
    assert TextRedactor({name: value}).redact_text(f"it is {value}.") == f"it is {value}."


def test_a_short_password_is_redacted_only_after_its_name():
    redact = TextRedactor({"PGPASSWORD": "Lynx", "USE_PASSWORD": "true"}).redact_text
    assert redact("PGPASSWORD=Lynx Lynx") == "PGPASSWORD=[redacted] Lynx"
    assert redact("USE_PASSWORD=true") == "USE_PASSWORD=true"


def test_a_secret_that_is_an_ordinary_word_is_kept_in_paths_and_longer_words():
    redactor = TextRedactor({"DB_PASSWORD": "sunshine"})
    unrelated = "/srv/sunshine/a sunshine/b sunshine.py sunshines my-sunshine"
    assert redactor.redact_text(f"{unrelated} is sunshine.") == (
        f"{unrelated} is [redacted:DB_PASSWORD]."
    )
    assert redactor.redact_json({"path": "sunshine"}) == {"path": "sunshine"}
    redactor.add_secret("sunshine")
    assert "sunshine" not in str(redactor.redact_json({"path": "sunshine", "a": unrelated}))


def test_secret_arguments_are_redacted_however_short():
    argv = ["curl", "--api-key", "k", f"--auth-token={KEY}", "-H", "X-Org: 7", "-u", "a:b", "k"]
    assert TextRedactor(argv=argv).redact_argv(argv) == [
        *("curl", "--api-key", "[redacted:api-key]", "--auth-token=[redacted:auth-token]"),
        *("-H", "X-Org: [redacted:X-Org]", "-u", "a:[redacted:password]", "k"),
    ]


def test_a_prompt_among_the_arguments_is_kept():
    argv = ["agent", "-p", "--no-auth", "Set the key = 5", "token", "--trust"]
    assert TextRedactor(argv=argv).redact_argv(argv) == argv


def test_auth_fields_are_redacted_and_similar_fields_are_kept():
    kept = {"key": "color", "token": "IDENT", "progressToken": "p1", "apiKeySource": "env"}
    value = {"_meta": {"api-key": "k", "password": "p", "x": [{"accessToken": KEY}]}, **kept}
    assert TextRedactor().redact_json(value | {"echo": KEY}) == kept | {
        "_meta": {
            "api-key": "[redacted:api-key]",
            "password": "[redacted:password]",
            "x": [{"accessToken": "[redacted:accessToken]"}],
        },
        "echo": "[redacted:accessToken]",
    }


def test_a_mask_replaces_every_secret_and_learning_can_be_disabled():
    redactor = TextRedactor({"A_KEY": KEY}, mask="***")
    value = {"env": {"B_TOKEN": "t", "DEBUG": "1"}, "password": "x9-other-one", "text": KEY}
    assert redactor.redact_json(value, learn=False) == (
        {"env": {"B_TOKEN": "***", "DEBUG": "1"}, "password": "***", "text": "***"}
    )
    assert redactor.redact_text("x9-other-one") == "x9-other-one"


def test_extra_values_are_redacted_in_every_encoding():
    redact = TextRedactor(extra=["pin", 'a"b/é', re.compile(r"ACME-\d+"), "red"]).redact_text
    text = "pin ACME-12 " + json.dumps('a"b/é') + " a%22b%2F%C3%A9"
    assert redact(text) == '[redacted] [redacted] "[redacted]" [redacted]'
    assert redact(json.dumps('a"b/é', ensure_ascii=False)) == '"[redacted]"'
    assert redact("[redacted]") == "[redacted]"


def test_a_truncated_secret_is_redacted():
    redact = TextRedactor(extra=[KEY, "sk-ant-api03-q7Zk4x"]).redact_text
    assert redact(f"{KEY[:8]}… ...{KEY[-7:]} {KEY[:-1]}") == "[redacted]… ...[redacted] [redacted]"
    assert redact(f"{KEY[:14]}-other sk-ant-api03-...") == f"{KEY[:14]}-other sk-ant-api03-..."


def test_overlapping_secrets_become_one_placeholder():
    assert TextRedactor(extra=["abcdef", "defghi"]).redact_text("abcdefghi") == "[redacted]"


def test_many_secrets_are_found_without_a_search_for_each():
    class CountingText(str):
        find_count = 0

        def find(self, *arguments):
            CountingText.find_count += 1
            return super().find(*arguments)

    secrets = [prefix + generate_token(20) for prefix in ("", "same-prefix-") for _ in range(500)]
    spans = TextRedactor(extra=[*secrets, "pin"]).find_spans(CountingText(" ".join(secrets)))
    assert len(spans) == len(secrets)
    assert CountingText.find_count < 10


@given(
    st.sampled_from([build_sample("%s", KEY), build_sample("%s", "two words"), *SAMPLES]),
    st.sampled_from(list(LINE_FORMATS.values())),
    st.lists(st.integers(0, 600), max_size=30) | st.just(range(600)),
)
def test_a_stream_gives_the_same_result_as_the_whole_text(sample, line_format, cuts):
    redactor = TextRedactor(extra=[KEY, "two words"])
    text = decorate_lines(f"before\n{sample.text}\nafter", line_format)
    stream = redactor.open_stream()
    streamed = "".join(map(stream.feed, split_text(text, cuts))) + stream.close()
    assert streamed == redactor.redact_text(text)


def test_a_stream_lags_by_one_word():
    stream = TextRedactor().open_stream()
    assert [stream.feed("It is do"), stream.feed("ne."), stream.close()] == ["It is ", "", "done."]


@pytest.mark.parametrize("filler", ["x", "sk-A1", "-----BEGIN PRIVATE KEY-----\n"])
def test_a_stream_buffers_a_bounded_amount(filler):
    stream = TextRedactor().open_stream()
    for _ in range(20):
        stream.feed(filler * (4000 // len(filler)))
    assert len(stream._buffer) <= MAX_BUFFERED


def test_a_url_argument_is_masked_once_and_under_its_parameter_name():
    masked = ["--url", "ws://a.test/acp?token=[redacted]&v=[redacted]&[redacted]"]
    assert TextRedactor().redact_argv(masked) == masked
    redacted = TextRedactor().redact_argv(["ws://a.test/acp?token=abc"])
    assert redacted == ["ws://a.test/acp?token=[redacted:token]"]
