"""Presets: TOML files that point an agent at the mock model and make it ask for permission."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from acp_fake_agent.model.tools import DISPATCHED_STEPS, TOOL_STEPS, Dispatcher
from acp_fake_agent.runtime.errors import UsageError, format_suggestion
from acp_fake_agent.scenario.validators import (
    REQUIRED,
    Fields,
    ScenarioError,
    ValuePath,
    build_list_validator,
    build_record_validator,
    validate_mapping,
    validate_text,
)

_DIRECTORY = Path(__file__).parent
_LAUNCHERS = ("npx", "bunx", "npm", "pnpm", "yarn", "node", "bun", "env", "uv", "uvx", "pipx")


class Preset(NamedTuple):
    """The setup of one agent. `{model_url}` in any value stands for the mock's URL."""

    programs: Sequence[str] = ()
    """The program and package names that select this preset."""
    env: Mapping[str, str] = {}
    files: Mapping[str, str] = {}
    """The content of each file, by path relative to the temporary home."""
    options: Mapping[str, str] = {}
    """Options to append to the command, with their values, unless it already has them."""
    tools: Mapping[str, str] = {}
    """The name of the agent's tool for a step, where it is not recognized."""
    absent_tools: Sequence[str] = ()
    """The steps for which the agent is known to have no tool."""
    dispatchers: Mapping[str, Dispatcher] = {}
    """By step name."""


def _validate_text_mapping(value: object, value_path: ValuePath) -> dict[str, str]:
    mapping = validate_mapping(value, value_path)
    return {key: validate_text(item, (*value_path, key)) for key, item in mapping.items()}


def _validate_files(value: object, value_path: ValuePath) -> dict[str, str]:
    files = _validate_text_mapping(value, value_path)
    for path in map(PurePosixPath, files):
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise ScenarioError(f"{str(path)!r} must be a path inside the home", value_path)
    return files


def _validate_step_name(value: object, value_path: ValuePath) -> str:
    if (name := validate_text(value, value_path)) not in TOOL_STEPS:
        hint = format_suggestion(name, TOOL_STEPS)
        raise ScenarioError(f"no step {name!r} uses a tool{hint}", value_path)
    return name


def _validate_tools(value: object, value_path: ValuePath) -> dict[str, str]:
    tools = _validate_text_mapping(value, value_path)
    return {_validate_step_name(step, value_path): name for step, name in tools.items()}


def _validate_dispatcher(value: object, value_path: ValuePath) -> Dispatcher:
    fields: Fields = {
        "tool": (validate_text, REQUIRED),
        "arguments": (_validate_text_mapping, REQUIRED),
    }
    return Dispatcher(**build_record_validator(fields, short=False)(value, value_path))


def _validate_dispatchers(value: object, value_path: ValuePath) -> dict[str, Dispatcher]:
    fields: Fields = dict.fromkeys(DISPATCHED_STEPS, (_validate_dispatcher, None))
    dispatchers = build_record_validator(fields, short=False)(value, value_path)
    return {step: dispatcher for step, dispatcher in dispatchers.items() if dispatcher}


_FIELDS: Fields = {
    "programs": (build_list_validator(validate_text), ()),
    "env": (_validate_text_mapping, {}),
    "files": (_validate_files, {}),
    "options": (_validate_text_mapping, {}),
    "tools": (_validate_tools, {}),
    "absent_tools": (build_list_validator(_validate_step_name), ()),
    "dispatchers": (_validate_dispatchers, {}),
}


def list_builtin_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_DIRECTORY.glob("*.toml"))}


def is_builtin_preset(source: str | os.PathLike[str]) -> bool:
    return str(source).lower() in list_builtin_presets()


def load_preset(source: str | os.PathLike[str]) -> Preset:
    """Return the built-in preset named `source`, or the one in that file. Raise `UsageError`."""
    builtin = list_builtin_presets()
    path = builtin.get(str(source).lower(), Path(source))
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
        return Preset(**build_record_validator(_FIELDS, short=False)(values, ()))
    except FileNotFoundError:
        hint = format_suggestion(source, builtin)
        raise UsageError(f"{source} is neither a file nor a built-in preset{hint}") from None
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None


def find_preset(command: Sequence[str]) -> Preset | None:
    """Return the built-in preset of the program that `command` runs, directly or by a launcher."""
    arguments = [argument for argument in command if not argument.startswith("-")]
    names = [
        argument.rpartition("/")[2].partition("@")[0].partition("==")[0] for argument in arguments
    ]
    presets = [load_preset(path) for path in list_builtin_presets().values()]
    for name in names if names and names[0] in _LAUNCHERS else names[:1]:
        for preset in presets:
            if name in preset.programs:
                return preset
    return None
