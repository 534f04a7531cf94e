"""Converts between command-line options and a `RunConfig`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import click

from acp_conformance.project.loader import load_plugins
from acp_conformance.run.config import RunConfig, parse_pairs
from acp_conformance.run.remote_config import apply_remote_options, build_remote_arguments
from acp_conformance.run.selection import UnknownRuleError, get_rule_ids, select_rules
from acp_fake_agent.shims import build_fake_command
from acp_harness.wire.transcript import AGENT, Side

BUILT_IN_FAKE = tuple(build_fake_command("acp"))


def build_run_config(side: Side, options: Mapping[str, Any]) -> RunConfig:
    """Return the configuration for parsed `options`. Absent options keep their defaults."""
    load_plugins(options.get("plugins", ()))
    command, model_log = tuple(options["command"]) or BUILT_IN_FAKE, options.get("model_log")
    copied_names = ["timeout", "startup_timeout", "auth_method", "mock_model", "logout", "cases"]
    copied_names += ["env", "plugins", "preset", "tools", "keep_home", "config_file"]
    config = RunConfig(
        command,
        side,
        cwd=os.path.abspath(options.get("cwd") or os.curdir),
        rules=_select_option_rules("--rule", options.get("rules", ()), side),
        skipped_rules=_select_option_rules("--skip", options.get("skipped_rules", ()), side),
        free_prompts=_is_fake_agent(command),
        model_log=model_log and os.path.abspath(model_log),
        saves_traffic=options.get("save_traffic") is not None,
        **{name: options[name] for name in copied_names if name in options},
    )
    if not any(map(config.includes_rule, get_rule_ids(side))):
        raise click.UsageError("--skip excludes every selected rule.")
    if config.preset or config.tools or config.model_log:
        _validate_mock_options(config)
    return apply_remote_options(config, options)


def _select_option_rules(option: str, patterns: Iterable[str], side: Side) -> tuple[str, ...]:
    try:
        return select_rules(patterns, side)
    except UnknownRuleError as error:
        raise click.UsageError(f"{option}: {error}") from None


def _validate_mock_options(config: RunConfig) -> None:
    """Reject invalid options here, because the mock model starts in another process."""
    from acp_fake_agent.model import validate_options  # Its server is slow to import.

    try:
        validate_options(config.preset, parse_pairs(config.tools), config.model_log)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _is_fake_agent(command: tuple[str, ...]) -> bool:
    """A fake with `--record` or `--url` does not count, because it proxies a real agent."""
    launcher = BUILT_IN_FAKE[:-1]
    is_fake = (
        os.path.basename(command[0]) == "acp-fake-agent" or command[: len(launcher)] == launcher
    )
    return is_fake and not any(word.startswith(("--record", "--url")) for word in command)


def get_subject_command(config: RunConfig) -> tuple[str, ...]:
    """Return the subject's command as a user would type it."""
    if config.transport != "stdio":
        return (config.create_endpoint().redacted_url,)
    return ("acp-fake-agent", "acp") if config.command == BUILT_IN_FAKE else config.command


def build_command_line(tool: str, config: RunConfig, *extra_arguments: str) -> tuple[str, ...]:
    """Return the command line that reproduces `config`, with `extra_arguments` added."""
    defaults = RunConfig(config.command)
    argv = ["acp-harness", tool]
    names = ("protocol_version", "mock_model", "logout", "auth_method")
    for name in (*names, "timeout", "startup_timeout"):
        if (value := getattr(config, name)) != getattr(defaults, name):
            argv.append(f"--{name.replace('_', '-')}")
            if value is not True:
                argv.append(f"{value:g}" if isinstance(value, float) else str(value))
    argv += _build_project_arguments(config)
    if config.transport != "stdio":
        return (*argv, *extra_arguments, *build_remote_arguments(config))
    subject = () if config.command == BUILT_IN_FAKE else ("--", *config.command)
    return (*argv, *extra_arguments, *subject)


def _build_project_arguments(config: RunConfig) -> list[str]:
    """The configuration file is disabled, because its reports and selection must not apply."""
    values = {
        "--cwd": [config.cwd] * (config.cwd != os.getcwd()),
        "--env": config.env,
        "--plugin": config.plugins,
        "--preset": [config.preset] if config.preset else [],
        "--tool": config.tools,
        "--skip": [",".join(config.skipped_rules)] * bool(config.skipped_rules),
    }
    flags = ["--no-config"] * bool(config.config_file) + ["--keep-home"] * config.keep_home
    prefix = os.path.join(os.getcwd(), "")
    return flags + [
        argument
        for option, items in values.items()
        for item in items
        for argument in (option, item.removeprefix(prefix))
    ]


def format_prompt_notice(config: RunConfig, count: int) -> str | None:
    """Return the notice that the run sends `count` paid prompts, or None if it sends none."""
    if config.side != AGENT or config.scripted or not count:
        return None
    prompts = "1 real prompt" if count == 1 else f"{count} real prompts"
    remedy = "; --mock-model sends none" if config.transport == "stdio" else ""
    return (
        f"This run sends at most {prompts} to the agent's model, and a few more to confirm a "
        f"failure{remedy}."
    )
