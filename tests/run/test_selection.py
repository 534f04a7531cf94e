"""`--rule`, `--case`, and the way back from settings to a command line."""

import pytest

from acp_conformance.cli import check
from acp_conformance.run.cli_mapping import (
    build_command_line,
    build_run_config,
    format_prompt_notice,
)
from acp_conformance.run.config import RunConfig
from acp_conformance.run.selection import UnknownRuleError, get_rule_ids, is_selected, select_rules
from tests.run.sample import build_config


@pytest.mark.parametrize(
    ("patterns", "ids"),
    [
        (["session.new"], {"session.new"}),
        (["Session.New"], {"session.new"}),
        (["load"], {"load.replays-all", "load.replay-first"}),
        (["load."], {"load.replays-all", "load.replay-first"}),
        (["cancel"], {id for id in get_rule_ids("agent") if id.startswith("cancel.")}),
        (["*.succeeds"], {"resume.succeeds", "close.succeeds", "list.succeeds", "prompt.succeeds"}),
        (["session.new, prompt.text", "session.new"], {"session.new", "prompt.text"}),
        (["load.replay"], {"load.replays-all", "load.replay-first"}),
    ],
)
def test_patterns_name_rules(patterns, ids):
    assert sorted(select_rules(patterns, "agent")) == sorted(ids)


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        ("cancle.stop-reason", "Did you mean cancel.stop-reason"),
        ("stdout-clean", "Did you mean stdio.stdout-clean"),
        ("fs.read-window", "binds the client, not the agent"),
        ("zzz", "`acp-harness rules` lists them"),
        ("", "`acp-harness rules` lists them"),
    ],
)
def test_a_pattern_that_names_nothing_gets_a_hint(pattern, hint):
    with pytest.raises(UnknownRuleError, match=hint):
        select_rules([pattern], "agent")


@pytest.mark.parametrize(
    ("settings", "selected"),
    [
        ({}, True),
        ({"rules": ("session.new",)}, True),
        ({"rules": ("prompt.text",)}, False),
        ({"rules": ("schema.valid",)}, True),
        ({"rules": ("prompt.text",), "cases": ("*",)}, True),
        ({"cases": ("sessions",)}, True),
        ({"cases": ("sessions.new",)}, True),
        ({"cases": ("sessions.new[a]",)}, True),
        ({"cases": ("sessions.new[b]", "turns")}, False),
    ],
)
def test_settings_select_the_cases_to_run(settings, selected):
    assert is_selected(build_config(**settings), "sessions.new[a]", ["session.new"]) is selected


def parse_options(*argv):
    return build_run_config("agent", check.run_subcommand.make_context("check", list(argv)).params)


@pytest.mark.parametrize(
    "argv",
    [
        [],
        ["--", "my-agent", "--strict"],
        ["--mock-model", "--logout", "--auth-method", "key", "--timeout", "2.5", "--", "x"],
        ["--startup-timeout", "90", "--", "x"],
    ],
)
def test_a_rerun_treats_the_subject_as_the_run_did(argv):
    settings = parse_options(*argv)
    assert build_command_line("check", settings) == ("acp-harness", "check", *argv)
    assert RunConfig.from_json(settings.to_json()) == settings


def test_options_after_the_program_are_the_subjects():
    assert parse_options("my-agent", "--timeout", "1").command == ("my-agent", "--timeout", "1")


@pytest.mark.parametrize(
    ("argv", "costs"),
    [
        ([], False),
        (["acp-fake-agent", "--fault", "x", "acp"], False),
        (["acp-fake-agent", "--record", "f", "--", "agent", "acp"], True),
        (["--mock-model", "my-agent"], False),
        (["my-agent"], True),
    ],
)
def test_only_real_prompts_are_announced(argv, costs):
    assert (
        "at most 3 real prompts" in (format_prompt_notice(parse_options(*argv), 3) or "")
    ) is costs
    assert format_prompt_notice(parse_options(*argv), 0) is None
