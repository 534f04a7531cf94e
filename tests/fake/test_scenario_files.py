"""Scenario files as people type them."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from acp_fake_agent.runtime.errors import UsageError
from acp_fake_agent.scenario import loader, yaml_loader
from acp_fake_agent.scenario.model import KEYS, Scenario
from acp_fake_agent.scenario.steps import STEPS

CLEAN = """\
profile: 2026.10
turns:
  - when: é
    steps:
      - say: no
      - think: |
          two
          lines
      - delay: 1e-2
      - stop: max_tokens
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load_from_file(data):
        (tmp_path / "s").write_bytes(data if isinstance(data, bytes) else data.encode())
        return vars(loader.load_scenario("s")) | {"source": None}

    return load_from_file


def test_scalars_are_those_of_json(load):
    scenario = load(CLEAN)
    assert scenario["profile"] == "2026.10"
    firsts = [next(iter(step.args.values())) for step in scenario["turns"][0]["steps"]]
    assert firsts == ["no", "two\nlines\n", 0.01, "max_tokens"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "# A title\n\n---\ntitle: Mine\n" + CLEAN + "\n\n",
        CLEAN.replace("say", "Say").replace("turns", "TURNS").replace("max_tokens", "Max-Tokens"),
    ],
)
def test_bom_and_line_endings_do_not_change_the_result(load, text):
    assert load(text) == load(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "s:1: the file is empty"),
        ("Hello", "s:1: expected a mapping"),
        ("\nturn: []", "s:2: turn: unknown key 'turn'; did you mean 'turns'?"),
        ("- stall\n- sya: x", "s:2: steps[1].sya: unknown step 'sya'; did you mean 'say'?"),
        ('{"steps": [\n{"say": 5}]}', "s:2: steps[0].say: expected text (put it in quotes), got 5"),
        (
            "- say: a\n  think: b",
            "s:2: steps[0].think: 'think' stands beside the step 'say'; start",
        ),
        ("- write: a\n  content: b", "indent it under 'write'"),
        ("- stall\n- write: a", "s:2: steps[1].write: 'content' is missing"),
        ("- stall: 5", "s:1: steps[0].stall: expected nothing"),
        ("- delay: -1", "expected a number from 0"),
        ("- stop: done", "unknown value 'done'; choose from end_turn"),
        ("- raw: {hex: xy}", "expected pairs of hexadecimal digits"),
        ("- []", "expected a step"),
        ("steps: {say: a}", "expected a list, got a mapping"),
        ("steps: []\nsteps: []", "s:2: steps: the key 'steps' is given twice"),
        ('{"steps": [],\n"steps": []}', "s:2: steps: the key 'steps' is given twice"),
        ("steps: []\nSteps: []", "s:2: Steps: the key 'Steps' is given twice"),
        ("logged_in: maybe", "expected true or false"),
        ("turns:\n- match: (\n  steps: []", "s:2: turns[0].match: not a regular expression"),
        ("before: {session/nwe: []}", "did you mean 'session/new'?"),
        ("startup: [say: a]", "unknown step 'say'"),
        ("- say: {{a}}", "a key must be text"),
        ("- say: a\n<<<<<<< HEAD\n- say: b", "s:2: not YAML: a merge conflict"),
        ("steps:\n\t- stall", "s:2: not YAML: indent with spaces"),
        ("title:\xa0a\nsteps: []", "s:1: not YAML: a no-break space"),
        ("- say: Error: no", "s:1: not YAML: text with a colon in it needs quotes"),
        ("- say: 'open", "s:1: not YAML: found unexpected end of stream"),
        ("- say: a\n- say: \0", "s:2: not YAML"),
        ('- say: "\\UFFFFFFFF"', "not YAML"),
        (b"- stall\n- say: \xe9", "s:2: not UTF-8"),
        ('{\n\t"stpes": []}', "s:2: stpes: unknown key"),
        ("- say: {text: ab, repeat: 1000000000}", "more than the limit"),
        ('[{"update":{"a":' + "[" * 200 + "]" * 200 + "}}]", "nested deeper than the limit"),
        ("[" * 5000, "nested deeper than the limit"),
        ("&a [*a]", "nested deeper than the limit"),
        ('[{"subagent":{"steps":' * 25 + "[]" + "}}]" * 25, "subagents are nested deeper"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_error_names_file_line_and_cause(load, text, message):
    with pytest.raises(UsageError) as refusal:
        load(text)
    assert message in str(refusal.value)


def test_scenario_over_a_size_limit_is_rejected(load, monkeypatch):
    monkeypatch.setattr(yaml_loader, "MAX_VALUES", 10)
    with pytest.raises(UsageError, match="more than the limit of 10 values"):
        load("a: &a [1, 2, 3]\nb: [*a, *a, *a]")
    monkeypatch.setattr(loader, "MAX_BYTES", 10)
    with pytest.raises(UsageError, match="larger than the limit"):
        load(" " * 11)


def test_the_command_and_the_api_read_files(fake, run, tmp_path):
    (tmp_path / "s.yaml").write_text("- say: Hello")
    fake.load(tmp_path / "s.yaml")
    assert run("-p", "-f", "x").stdout == "Hello\n"
    (tmp_path / "s.yaml").write_text("- sya: Hello")
    done = run("--scenario", "s.yaml", "acp", program="acp-fake-agent")
    assert done.returncode == 2
    assert done.stderr.startswith("acp-fake-agent: s.yaml:1: ")


WORDS = st.sampled_from(sorted({*KEYS, *STEPS, *(key for keys in STEPS.values() for key in keys)}))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 600) | st.text(max_size=5) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=8,
)


@given(VALUES | st.lists(st.dictionaries(st.sampled_from(sorted(STEPS)), VALUES, max_size=1)))
def test_json_means_the_same_on_both_paths(value):
    try:
        Scenario(value)
    except UsageError:
        with pytest.raises(UsageError, match=r"^s:\d+: "):
            yaml_loader.parse_yaml_scenario(json.dumps(value, indent=1), "s")
    else:
        assert vars(yaml_loader.parse_yaml_scenario(json.dumps(value, indent=1), "s")) == vars(
            Scenario(value)
        )


@given(st.lists(st.text()))
def test_any_text_survives_yaml(texts):
    steps = [{"say": text} for text in texts]
    assert (
        yaml_loader.parse_yaml_scenario(yaml.safe_dump(steps, default_style='"'), "s").source[
            "steps"
        ]
        == steps
    )


@given(
    st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(" \n\t:-[]{}&*!|>'\"#%a1", max_size=4)
)
def test_a_damaged_file_is_read_or_refused_with_a_line(at, cut, insert):
    try:
        yaml_loader.parse_yaml_scenario(CLEAN[:at] + insert + CLEAN[at + cut :], "s")
    except UsageError as refusal:
        assert 1 <= int(str(refusal).split(":")[1]) <= CLEAN.count("\n") + 5
