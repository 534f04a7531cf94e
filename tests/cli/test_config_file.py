"""Options from `acp-harness.toml` and `pyproject.toml`."""

import re
import shlex
from pathlib import Path

import click
import pytest

from acp_conformance.cli import check, check_client, config_file, fuzz, fuzz_client
from acp_conformance.docs_check.config import load_project_defaults
from acp_conformance.run.cli_mapping import build_command_line, build_run_config

DOCS = Path(__file__).parents[2] / "docs"
MINIMAL = '[check]\ncommand = "my-agent acp"\n'


def parse_options(text, line="", module=check, name="acp-harness.toml"):
    if text is not None:
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return module.run_subcommand.make_context("test", shlex.split(line)).params


def test_the_documented_example_configures_check_and_fuzz():
    example = re.search("(?s)```toml\n(.*?)```", (DOCS / "configuration.md").read_text())[1]
    values, fuzz_values = parse_options(example), parse_options(example, module=fuzz)
    for name, expected in {
        "command": ("my-agent", "acp"),
        "mock_model": True,
        "env": ("MY_AGENT_LOG=debug",),
        "timeout": 60,
    }.items():
        assert values[name] == fuzz_values[name] == expected
    assert (values["html"], values["skipped_rules"]) == ("acp-report/index.html", ("mcp.http",))
    assert (fuzz_values["html"], fuzz_values["seconds"]) == (None, 120)


@pytest.mark.parametrize("module", [check, check_client, fuzz, fuzz_client])
def test_every_option_is_a_key_with_the_same_effect(module):
    table = module.__name__.rpartition(".")[2].replace("_", "-")
    Path("1").mkdir()
    for param in module.run_subcommand.params:
        if isinstance(param, click.Argument) or param.is_eager or param.name == "url":
            continue
        option = max(param.opts, key=len)
        is_file = isinstance(param.type, click.Path) and param.type.file_okay
        text = "a=b" if "=" in (param.metavar or "") else "file" if is_file else "1"
        text = str(param.type.choices[0]) if isinstance(param.type, click.Choice) else text
        toml_value, argument = ("true", "") if param.is_flag else (f'"{text}"', text)
        prefix = "--mock-model" * ("client" not in table and option != "--mock-model")
        expected = parse_options(None, f"--no-config {prefix} {option} {argument} -- a", module)
        actual = parse_options(f"[{table}]\n{option[2:]} = {toml_value}", f"{prefix} -- a", module)
        assert actual[param.name] == expected[param.name], option


def test_the_command_line_overrides_the_file():
    text = MINIMAL + 'strict = true\ntimeout = 5\ncases = ["a", "b"]\nenv = {A = 1, B = "2"}\n'
    text += 'mock_model = true\npreset = "codex"'
    values = parse_options(text, "--no-strict --timeout 7 --case c --env B=3 --no-mock-model -- x")
    expected = {"strict": False, "timeout": 7, "cases": ("c",), "env": ("A=1", "B=3")}
    assert {name: values[name] for name in expected} == expected
    config = build_run_config("agent", values)
    assert (config.command, config.mock_model, config.preset) == (("x",), False, None)
    assert parse_options(None, "--no-config")["timeout"] == 30


def test_paths_and_the_command_are_relative_to_the_file(project_directory, monkeypatch):
    Path("rules.py").touch()
    Path("acp-harness.toml").write_text(
        MINIMAL + 'baseline = "b.json"\njson = "-"\nplugin = "rules"'
    )
    Path("src").mkdir()
    monkeypatch.chdir("src")
    values = parse_options(None)
    assert (values["cwd"], values["baseline"], values["json"]) == ("..", "../b.json", "-")
    assert values["plugins"] == (str(project_directory / "rules.py"),)
    assert parse_options(None, "-- ./other")["cwd"] is None
    Path(".git").touch()
    assert parse_options(None)["config_file"] is None


def test_pyproject_is_shared_with_docs_check():
    text = '[tool.acp-harness]\nprefix = "A"\n[tool.acp-harness.check]\ncommand = ["a b", "c"]'
    assert parse_options(text, name="pyproject.toml")["command"] == ("a b", "c")
    assert load_project_defaults() == {"prefix": ["A"]}
    with pytest.raises(click.UsageError, match="both have settings"):
        parse_options(MINIMAL)
    assert parse_options(None, "--config acp-harness.toml")["command"] == ("my-agent", "acp")


def test_a_fuzzer_with_its_own_command_inherits_nothing():
    values = parse_options(MINIMAL + 'timeout = 5\n[fuzz]\ncommand = "other"', module=fuzz)
    assert (values["command"], values["timeout"]) == (("other",), 30)


def test_a_bom_crlf_and_letter_case_are_accepted():
    text = '\ufeff# Title\r\n\r\n[Check]\r\nCommand = "a"\r\nStartup_Timeout = "5s"\r\n'
    assert parse_options(text)["startup_timeout"] == 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            MINIMAL + "timout = 1",
            r"acp-harness.toml: \[check\] has no key 'timout'. Did you mean timeout",
        ),
        (MINIMAL + 'strict = "yes"', "strict: expected true or false"),
        (MINIMAL + "timeout = 0", r"\[check\] timeout: '0' is not a number of seconds"),
        (MINIMAL + "jobs = 1.5", "jobs: '1.5' is not a valid integer"),
        (MINIMAL + "html = true", "html: expected a string or a number, not bool"),
        (MINIMAL + 'env = ["A"]', "env: expected NAME=VALUE"),
        (MINIMAL + 'env = {A = "\\u0000"}', "NUL"),
        (MINIMAL + 'cwd = "missing"', "cwd: Directory 'missing' does not exist"),
        (MINIMAL + 'case = "a"\ncases = ["b"]', "sets case twice"),
        (MINIMAL + 'tool = {read = "view"}', "--tool needs --mock-model"),
        ("[check]\ncommand = []", "command: the command is empty"),
        ("[check]\ncommand = 1", "expected a string or a list"),
        ('[check]\ncommand = "a \'b"', "No closing quotation"),
        ("[check]\nstrict = true", "sets no command"),
        ('[chek]\ncommand = "a"', r"unknown table \[chek\]. Did you mean check"),
        ('[tool.acp-harnes.check]\ncommand = "a"', r"Did you mean \[tool.acp-harness\]"),
        ("tool.acp-harness = 1", "must be a table"),
        ('command = "a"', r"must be inside a table, such as \[check\]"),
        ("[check\n", "acp-harness.toml: .*line 1"),
        (MINIMAL.encode("utf-16"), "is not UTF-8"),
        ("#" * (config_file.MAX_BYTES + 1), "larger than the limit"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_an_invalid_file_names_the_cause(text, expected):
    with pytest.raises(click.UsageError, match=expected):
        parse_options(text)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--skip cancle", "--skip: there is no rule 'cancle'. Did you mean cancel"),
        ("--rule cancel.stop-reason --skip cancel", "excludes every selected rule"),
        ("--mock-model --preset codx", "did you mean 'codex'"),
        ("--mock-model --tool reed=view", "did you mean 'read'"),
        ("--no-mock-model --keep-home", "--keep-home needs --mock-model"),
        ("--config other.toml", r"other.toml has no table \[check\]"),
        ("--no-fake", "the command to check is missing"),
    ],
)
def test_an_invalid_option_is_rejected_before_the_run(line, expected):
    Path("other.toml").write_text("[fuzz]")
    with pytest.raises(click.UsageError, match=expected):
        build_run_config("agent", parse_options(None, line))


def test_the_rerun_command_repeats_the_settings_without_the_file():
    Path("agent").mkdir()
    text = MINIMAL + 'cwd = "agent"\nenv = {A = "b c"}\nskip = "mcp"\nmock-model = true\n'
    text += 'preset = "codex"\ntool = {read = "view"}\nkeep-home = true\njson = "r.json"'
    config = build_run_config("agent", parse_options(text))
    values = parse_options(None, shlex.join(build_command_line("check", config)[2:]))
    assert values["json"] is None
    assert build_run_config("agent", values | {"config_file": config.config_file}) == config
