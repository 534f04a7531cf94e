"""Resolves settings from flags, variables, files and the run that is being resumed."""

import os
import shlex
import shutil
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from acp_harness.command_line import describe_error
from acp_harness.loop.errors import UsageError
from acp_harness.loop.workspace import is_inside
from acp_harness.settings.loop import SDK, LoopSettings
from acp_harness.settings.table import Resolved, Setting, SettingError

SavedSettings: TypeAlias = Mapping[str, Mapping[str, Any]]
"""A run's settings by their source (`flag`, `env`, `file`), then by name."""

EARLIER_RUN = "the run that is resumed"
DOLLAR_CAP_ORIGIN = "for the dollar cap"
"""The origin of an `agent` value that was selected because it reports cost."""
DOLLAR_CAP_REMEDIES = (
    "give the price of a turn with --turn-cost, install acp-harness[cursor-sdk] and set "
    "CURSOR_API_KEY without --agent, name an agent that reports cost with --agent, "
    "or unset the cap"
)
UNENFORCEABLE_CAP_MESSAGE = (
    f"Cursor's CLI reports no cost, so the dollar cap cannot be enforced: {DOLLAR_CAP_REMEDIES}"
)

_KEYS = {
    key for setting in LoopSettings.list_settings() for key in (setting.name, *setting.aliases)
}


class Configuration(NamedTuple):
    settings: LoopSettings
    warnings: list[str]
    saved_settings: SavedSettings
    """The values that `resume` restores, even in a shell that lacks the variables."""
    inherited: list[Setting[Any]]
    """The settings whose values come from the earlier run."""


def load_configuration(
    workspace: Path,
    flags: Mapping[str, Any],
    earlier: SavedSettings | None = None,
) -> Configuration:
    """Resolve the settings. A value of an `earlier` run ranks just below its own source."""
    saved = {source: dict((earlier or {}).get(source, {})) for source in ("flag", "env", "file")}
    warnings: list[str] = []
    workspace_file = workspace / "cursorloop.toml"
    user_file = Path(os.path.expanduser("~/.config/cursorloop/config.toml"))
    files = [(str(path), _read_config_file(path, warnings)) for path in (workspace_file, user_file)]
    _drop_untrusted_keys(files[0][1], workspace_file, warnings)
    explicit_flags = {name: value for name, value in flags.items() if value is not None}
    layers = [(EARLIER_RUN, saved["env"]), *files, (EARLIER_RUN, saved["file"])]
    try:
        settings = LoopSettings(None, saved["flag"] | explicit_flags, layers)
    except SettingError as error:
        raise UsageError(str(error)) from None
    unknown = settings.find_unknown_variables("CURSORLOOP_")
    warnings += [f"{name} is not a setting and is ignored" for name in unknown]
    inherited = []
    for setting in LoopSettings.list_settings():
        name, resolved = setting.name, settings.resolved[setting.name]
        if resolved.origin == EARLIER_RUN or (
            resolved.source == "flag" and name not in explicit_flags
        ):
            inherited.append(setting)
        elif resolved.source != "default" and not setting.secret:
            value = shlex.join(get_agent_command(settings)) if name == "agent" else resolved.value
            saved[resolved.source][name] = list(value) if isinstance(value, tuple) else value
    if earlier is None and _should_select_sdk(settings):
        settings.resolved["agent"] = Resolved(LoopSettings.agent, SDK, "default", DOLLAR_CAP_ORIGIN)
        saved["file"]["agent"] = SDK
    return Configuration(settings, warnings, saved, inherited)


def is_cap_unenforceable(settings: LoopSettings) -> bool:
    """Return whether a dollar cap relies on Cursor's CLI, which reports no cost over ACP."""
    return requires_cost_reports(settings) and _is_cursor_cli(get_agent_command(settings)[0])


def requires_cost_reports(settings: LoopSettings) -> bool:
    """Return whether a dollar cap is set without `turn_cost`."""
    return settings.max_dollars is not None and settings.turn_cost is None


def _is_cursor_cli(program: str) -> bool:
    """Cursor installs `agent` as a symbolic link to `cursor-agent`."""
    target = os.path.realpath(shutil.which(program) or program)
    return program in ("agent", "cursor-agent") or os.path.basename(target) == "cursor-agent"


def _should_select_sdk(settings: LoopSettings) -> bool:
    is_agent_unset = settings.resolved["agent"].source == "default"
    if not (is_agent_unset and settings.api_key and is_cap_unenforceable(settings)):
        return False
    from acp_harness.backends import sdk

    return sdk.is_installed()


def _drop_untrusted_keys(keys: dict[str, Any], path: Path, warnings: list[str]) -> None:
    """Remove from `keys` what would let the file at `path` run a program or write elsewhere."""
    untrusted = dict.fromkeys(("agent", "verify"), "name a command")
    with suppress(ValueError):  # An invalid value is reported when the setting is resolved.
        if not is_inside(str(LoopSettings.log_file.parse(keys.get("log_file"))), path.parent):
            untrusted["log_file"] = "name a file outside the workspace"
    for key, action in untrusted.items():
        if keys.pop(key, None) is not None:
            warnings.append(f"{key} in {path} is ignored: a workspace file may not {action}")


def get_agent_command(settings: LoopSettings) -> list[str]:
    """Return the agent's argv. A relative program path is resolved from the current directory."""
    program, *arguments = shlex.split(settings.agent)
    return [os.path.abspath(os.path.expanduser(program)) if "/" in program else program, *arguments]


def describe_settings(settings: LoopSettings) -> dict[str, dict[str, Any]]:
    """Return each setting's displayable value, source and origin."""
    return {
        name: {
            "value": resolved.display_value,
            "source": resolved.source,
            "origin": resolved.origin,
        }
        for name, resolved in settings.resolved.items()
    }


def _read_config_file(path: Path, warnings: list[str]) -> dict[str, Any]:
    try:
        document = _normalize_keys(tomllib.loads(path.read_text("utf-8-sig")), path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(describe_error(error)) from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}") from None
    if isinstance(document.get("cursorloop"), dict):
        keys = _normalize_keys(document.pop("cursorloop"), path)
        warnings += [f"{key} in {path} is outside [cursorloop] and is ignored" for key in document]
    else:
        keys = document
    warnings += [
        f"{key} in {path} is not a setting and is ignored" for key in keys if key not in _KEYS
    ]
    return keys


def _normalize_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Lowercase the keys and replace `-` with `_`, so that `Max-Dollars` is not ignored."""
    keys: dict[str, Any] = {}
    for raw_key, value in table.items():
        if (key := raw_key.lower().replace("-", "_")) in keys:
            raise UsageError(f"{key} is set twice in {path}")
        keys[key] = value
    return keys
