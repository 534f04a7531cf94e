"""Converts between the options for a remote agent and a `RunConfig`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

import click

from acp_conformance.run.config import RunConfig
from acp_harness.transport.errors import MissingExtraError
from acp_harness.transport.remote import require_libraries
from acp_harness.transport.remote.endpoint import is_url, mask_header

_REMOTE_OPTIONS: Final = {
    "headers": "--header",
    "ca_file": "--ca-file",
    "shared_files": "--shared-files",
    "remote_cwd": "--remote-cwd",
    "free_prompts": "--scripted",
}


def apply_remote_options(config: RunConfig, options: Mapping[str, Any]) -> RunConfig:
    """Return `config` for the agent at `--url`, if that is given. Raises `click.UsageError`."""
    values = {name: options[name] for name in _REMOTE_OPTIONS if options.get(name)}
    if (url := options.get("url")) is None:
        if is_url(config.command[0]):
            raise click.UsageError("A URL is not a command; only `check` takes one, with --url.")
        if values:
            raise click.UsageError(f"{_REMOTE_OPTIONS[next(iter(values))]} needs --url.")
        return config
    if options["command"]:
        raise click.UsageError("Give --url or a command, not both.")
    if config.mock_model or config.env:
        raise click.UsageError(
            "--mock-model and --env cannot configure a remote agent. Start it on the mock model "
            "yourself, and pass --scripted."
        )
    if {"shared_files", "remote_cwd"} <= values.keys():
        raise click.UsageError("Give --shared-files or --remote-cwd, not both.")
    if "ca_file" in values:
        values["ca_file"] = os.path.abspath(values["ca_file"])
    values.setdefault("free_prompts", False)
    config = replace(config, command=(url.strip(),), **values)
    if not config.remote_cwd.startswith("/"):
        raise click.UsageError("--remote-cwd takes an absolute POSIX path.")
    try:
        require_libraries(config.create_endpoint())
    except (ValueError, MissingExtraError) as error:
        raise click.UsageError(f"--url: {error}") from None
    return config


def build_remote_arguments(config: RunConfig) -> list[str]:
    """Return the arguments that name the remote agent of `config`, without its credentials."""
    arguments = ["--url", config.create_endpoint().redacted_url]
    for header in config.headers:
        arguments += ["--header", mask_header(header)]
    arguments += ["--ca-file", config.ca_file] if config.ca_file else []
    arguments += ["--remote-cwd", config.remote_cwd] * (config.remote_cwd != RunConfig.remote_cwd)
    return arguments + ["--shared-files"] * config.shared_files + ["--scripted"] * config.scripted
