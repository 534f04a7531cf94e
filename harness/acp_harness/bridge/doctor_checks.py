"""The checks of `doctor`. They start no program and write no file."""

import difflib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from acp_harness.backends import sdk
from acp_harness.bridge.errors import BridgeError
from acp_harness.bridge.executables import build_runner_commands, find_binary, is_agent_available
from acp_harness.bridge.mcptool import optional_dependency
from acp_harness.bridge.opencode.config import Config
from acp_harness.bridge.opencode.plugin import Plugin, find_conflicting_plugins
from acp_harness.bridge.policy.backend import choose_backend, select_api_key
from acp_harness.bridge.policy.login import list_login_paths
from acp_harness.bridge.policy.mcp import parse_mcp_servers
from acp_harness.command_line import describe_error
from acp_harness.redaction.redactor import TextRedactor
from acp_harness.settings.bridge import PREFIX, BridgeSettings
from acp_harness.settings.cursor import API_KEY, CursorSettings
from acp_harness.settings.table import SettingError

_INSTALL = "Run `cursor-bridge install`."
_SET_KEY = f"set {API_KEY.variable}."


class Check(NamedTuple):
    """The result of one check, with a remedy unless it passed."""

    level: Literal["pass", "warn", "fail"]
    name: str
    message: str
    remedy: str | None = None


def run_checks(settings: BridgeSettings, path: Path | None, plugin_dir: Path | None) -> list[Check]:
    """Run all checks for the configuration at `path` and the plugin in `plugin_dir`."""
    try:
        config = Config(settings, path)
        stored_api_key, config_checks = (
            config.get_stored_api_key(),
            list(_check_config(settings, config)),
        )
    except (BridgeError, OSError) as error:
        stored_api_key, config_checks = (
            None,
            [Check("fail", "config", describe_error(error), "Correct that file.")],
        )
    key = select_api_key(CursorSettings(settings.environ).api_key, stored_api_key)
    backend = choose_backend(settings.backend, is_agent_available(settings), key)
    checks = [
        _check_backend(settings, backend, key),
        _check_login(settings, backend, key),
        _check_opencode(settings),
        _check_plugin(Plugin(settings, plugin_dir)),
        *config_checks,
        *_check_variables(settings),
    ]
    redactor = TextRedactor(settings.environ)
    return [check._replace(message=redactor.redact_text(check.message)) for check in checks]


def list_config_warnings(settings: BridgeSettings, config: Config) -> Iterator[Check]:
    """Yield warnings about plugins and MCP servers in `config`. `install` prints them too."""
    for entry in find_conflicting_plugins(config.value):
        remedy = f"Remove it from the plugin list in {config.path}."
        yield Check("warn", "config", f"the plugin {entry!r} conflicts with cursor-bridge", remedy)
    if settings.mcp_bridge and parse_mcp_servers(config.expand_references()):
        if not optional_dependency.is_installed():
            yield Check("warn", "mcp", optional_dependency.MISSING, optional_dependency.REMEDY)
        if not _find_program(settings, "mcptool"):
            remedy = "Add the directory of mcptool and cursor-bridge to PATH."
            yield Check("warn", "mcp", "mcptool is not on PATH, so no model can run it", remedy)


def _check_backend(settings: BridgeSettings, backend: str, key: str | None) -> Check:
    try:
        runner = build_runner_commands(settings).get(backend)
    except SettingError as problem:
        return Check("fail", "backend", str(problem), "Correct the path, or unset the variable.")
    if backend == "sdk" and not key:
        return Check("fail", "backend", "sdk, which needs a key", f"To give it one, {_SET_KEY}")
    if backend == "sdk" and not runner:
        if sdk.is_installed():
            return Check("pass", "backend", "sdk")
        return Check("fail", "backend", "sdk, which needs its extra", sdk.MISSING_EXTRA)
    command = runner or [find_binary(settings)]
    if _find_program(settings, command[0]):
        return Check("pass", "backend", f"{backend}, as {' '.join(command)}")
    remedy = f"Install Cursor's CLI (https://cursor.com/cli) or, to use the SDK, {_SET_KEY}"
    remedy = "Install it, or make it executable." if runner else remedy
    return Check("fail", "backend", f"{command[0]} is missing or cannot be run", remedy)


def _check_login(settings: BridgeSettings, backend: str, key: str | None) -> Check:
    # Cursor's CLI reads only the variable, not a key in OpenCode's configuration.
    if key if backend == "sdk" else select_api_key(CursorSettings(settings.environ).api_key):
        return Check("pass", "login", "there is a key")
    if path := next(filter(os.path.exists, list_login_paths(settings, sys.platform)), None):
        return Check("pass", "login", f"{path} exists")
    return Check("warn", "login", "no login and no key", f"Run `cursor-agent login`, or {_SET_KEY}")


def _check_opencode(settings: BridgeSettings) -> Check:
    if path := _find_program(settings, "opencode") or _find_program(settings, "opencode2"):
        return Check("pass", "opencode", path)
    return Check("fail", "opencode", "not on PATH", "Install OpenCode (https://opencode.ai).")


def _check_plugin(plugin: Plugin) -> Check:
    if plugin.is_current:
        return Check("pass", "plugin", str(plugin.path))
    if plugin.is_managed:
        return Check("warn", "plugin", f"{plugin.path} belongs to another installation", _INSTALL)
    state = "was not written by cursor-bridge" if plugin.is_foreign else "is missing"
    return Check("fail", "plugin", f"{plugin.path} {state}", _INSTALL)


def _check_config(settings: BridgeSettings, config: Config) -> Iterator[Check]:
    models = config.get_provider_section("models")
    if config.has_provider:
        yield Check("pass", "config", f"{config.path}; models: {len(models)}")
    else:
        yield Check("fail", "config", f"{config.path} has no provider cursor-acp", _INSTALL)
    yield from list_config_warnings(settings, config)


def _check_variables(settings: BridgeSettings) -> Iterator[Check]:
    for resolved in settings.resolved.values():
        if resolved.problem:
            yield Check("warn", "variable", resolved.problem, "Correct it; the default is used.")
    known = [setting.variable.removeprefix(PREFIX) for setting in settings.list_settings()]
    for name in settings.find_unknown_variables(PREFIX):
        close_matches = difflib.get_close_matches(name.removeprefix(PREFIX), known, 1, 0.8)
        remedy = f"Did you mean {PREFIX}{close_matches[0]}?" if close_matches else "Unset it."
        yield Check("warn", "variable", f"{name} is unknown and has no effect", remedy)


def _find_program(settings: BridgeSettings, program: str) -> str | None:
    return shutil.which(program, path=settings.environ.get("PATH", os.defpath))
