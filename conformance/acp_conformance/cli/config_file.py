"""Reads a subcommand's options from `acp-harness.toml` or `pyproject.toml`.

The keys and their types are derived from the subcommand's click parameters.
"""

import difflib
import importlib
import os
import shlex
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Final, NamedTuple

import click

from acp_conformance.cli.option_types import KeyValuePair, NameOrFile

FILE_NAMES: Final = ("acp-harness.toml", "pyproject.toml")
TABLE_NAMES: Final = ("check", "check-client", "fuzz", "fuzz-client")
SUBJECT_KEYS: Final[tuple[str, ...]] = ("command", "url")
"""The parameters that select the subject. At most one applies."""
MAX_BYTES: Final = 1 << 20

_DOCS_CHECK_KEYS: Final = ("docs", "source", "prefix", "ignore")
_PARENT_TABLES: Final = {"fuzz": "check", "fuzz-client": "check-client"}
_OUTPUT_KEYS: Final = ("json", "junit", "html", "update_baseline")
"""Not inherited, so that one subcommand does not overwrite the files of another."""


class ConfigFile(NamedTuple):
    """The tables of a configuration file, by subcommand."""

    path: str
    tables: Mapping[str, Mapping[str, Any]]

    @property
    def directory(self) -> str:
        """The directory against which its relative paths resolve; empty for the current one."""
        return os.path.dirname(self.path)

    def format_table_name(self, name: str) -> str:
        return f"[tool.acp-harness.{name}]" if _is_pyproject(self.path) else f"[{name}]"


def find_config_file() -> ConfigFile | None:
    """Return the nearest file that has a table, searching upwards to the repository's root."""
    for directory in (Path.cwd(), *Path.cwd().parents):
        paths = filter(Path.is_file, (directory / name for name in FILE_NAMES))
        files = [file for path in paths if (file := read_config_file(os.path.relpath(path))).tables]
        if len(files) > 1:
            raise click.UsageError(f"{files[0].path} and {files[1].path} both have settings.")
        if files or (directory / ".git").exists():
            return next(iter(files), None)
    return None


def read_config_file(path: str) -> ConfigFile:
    """Parse the file `path`, and validate the names of its tables. Raises `click.UsageError`."""
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        document = tomllib.loads(data.decode("utf-8-sig"))
        return ConfigFile(path, dict(_iter_tables(document, _is_pyproject(path))))
    except UnicodeDecodeError:
        raise click.UsageError(f"{path} is not UTF-8; save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"{path}: {error}") from None


def load_defaults(file: ConfigFile, name: str, ctx: click.Context) -> dict[str, Any] | None:
    """Return the values for the subcommand `name` by parameter name, or None without a table.

    A fuzzer's table that names no subject inherits from the table of the matching check.
    """
    values = _convert_table(file, name, ctx.command, ctx) if name in file.tables else None
    parent = _PARENT_TABLES.get(name)
    if (
        not parent
        or parent not in file.tables
        or any(key in (values or {}) for key in SUBJECT_KEYS)
    ):
        return values
    module = importlib.import_module(f"{__package__}.{parent.replace('-', '_')}")
    inherited = _convert_table(file, parent, module.run_subcommand, ctx)
    if "url" in inherited:  # It is refused as a command. Without one, the fake would be fuzzed.
        inherited["command"] = [inherited["url"]]
    names = {param.name for param in ctx.command.params}.difference(_OUTPUT_KEYS)
    return {key: value for key, value in inherited.items() if key in names} | (values or {})


def _is_pyproject(path: str) -> bool:
    return os.path.basename(path) == "pyproject.toml"


def _normalize_key(key: str) -> str:
    return key.lower().lstrip("-").replace("_", "-")


def _format_suggestion(key: str, choices: Collection[str]) -> str:
    matches = difflib.get_close_matches(_normalize_key(key), choices, n=1)
    return f"Did you mean {matches[0]}?" if matches else f"Expected one of {', '.join(choices)}."


def _iter_tables(document: dict[str, Any], is_pyproject: bool) -> Iterator[tuple[str, Any]]:
    tools = document.get("tool")
    tools = {_normalize_key(key): tools[key] for key in tools} if isinstance(tools, dict) else {}
    root = tools.get("acp-harness", {} if is_pyproject else document)
    if not isinstance(root, dict):
        raise ValueError("tool.acp-harness must be a table.")
    for name in difflib.get_close_matches("acp-harness", tools.keys() - {"acp-harness"}, 1, 0.9):
        raise ValueError(f"unknown table [tool.{name}]. Did you mean [tool.acp-harness]?")
    prefix = "" if root is document else "tool.acp-harness."
    for key, table in root.items():
        if is_pyproject and key in _DOCS_CHECK_KEYS:
            continue
        if not isinstance(table, dict):
            raise ValueError(f"the key {key} must be inside a table, such as [{prefix}check].")
        if _normalize_key(key) not in TABLE_NAMES:
            hint = _format_suggestion(key, TABLE_NAMES)
            raise ValueError(f"unknown table [{prefix}{key}]. {hint}")
        yield _normalize_key(key), table


def _get_key(param: click.Parameter) -> str:
    """Return the parameter's long option name without dashes, or the name of an argument."""
    return _normalize_key(max(param.opts, key=len))


def _convert_table(
    file: ConfigFile, name: str, command: click.Command, ctx: click.Context
) -> dict[str, Any]:
    params = {_get_key(param): param for param in command.params if not param.is_eager}
    plurals = {f"{key}s": param for key, param in params.items() if param.multiple}
    location, values = f"{file.path}: {file.format_table_name(name)}", {}
    for key, value in file.tables[name].items():
        if (param := (plurals | params).get(_normalize_key(key))) is None:
            hint = _format_suggestion(key, params)
            raise click.UsageError(f"{location} has no key {key!r}. {hint}")
        if param.name in values:
            raise click.UsageError(f"{location} sets {_get_key(param)} twice.")
        try:
            values[str(param.name)] = _convert_value(param, value, file.directory, ctx)
        except (click.BadParameter, ValueError) as error:
            raise click.UsageError(f"{location} {key}: {error}") from None
    return values


def _convert_value(param: click.Parameter, value: Any, directory: str, ctx: click.Context) -> Any:
    if isinstance(param, click.Argument):
        return _convert_command(value)
    if getattr(param, "is_flag", False):
        if not isinstance(value, bool):
            raise ValueError("expected true or false, without quotes.")
        return value
    if isinstance(value, dict) and isinstance(param.type, KeyValuePair):
        value = [f"{key}={_format_scalar(item)}" for key, item in value.items()]
    items = value if param.multiple and isinstance(value, list) else [value]
    texts = [_resolve_path(param, _format_scalar(item), directory) for item in items]
    return param.type_cast_value(ctx, texts if param.multiple else texts[0])


def _convert_command(value: Any) -> tuple[str, ...]:
    if not isinstance(value, str | list):
        raise ValueError("expected a string or a list of strings.")
    argv = tuple(shlex.split(value) if isinstance(value, str) else map(_format_scalar, value))
    if not "".join(argv[:1]).strip():
        raise ValueError("the command is empty.")
    return argv


def _format_scalar(value: Any) -> str:
    """Return `value` as it would be typed on the command line."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"expected a string or a number, not {type(value).__name__}.")
    if "\0" in str(value):
        raise ValueError("the value contains a NUL character.")
    return str(value)


def _resolve_path(param: click.Parameter, text: str, directory: str) -> str:
    if isinstance(param.type, NameOrFile):
        return param.type.resolve_value(os.path.expanduser(text), directory)
    if isinstance(param.type, click.Path) and text not in ("", "-"):
        return os.path.join(directory, os.path.expanduser(text))
    return text
