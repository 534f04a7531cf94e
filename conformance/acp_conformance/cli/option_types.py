"""The click types of the options. `config_file` uses them to interpret a file's values."""

import math
import os
from typing import Any

import click

MAX_TIMEOUT = 86_400


class Seconds(click.types.FloatParamType):
    """A positive timeout. `click.FloatRange` would accept `nan`."""

    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            seconds = float(str(value).removesuffix("s"))
        except ValueError:
            seconds = math.nan
        if not 0 < seconds <= MAX_TIMEOUT:
            self.fail(f"{value!r} is not a number of seconds above 0, up to {MAX_TIMEOUT}.")
        return seconds


class KeyValuePair(click.types.StringParamType):
    """`KEY=VALUE`. A configuration file may give a table instead."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        key, separator, _ = value.partition("=")
        if not key.strip() or not separator or "\0" in value:
            self.fail(f"expected {getattr(param, 'metavar', '')}.")  # `value` may be a secret.
        return value


class NameOrFile(click.types.StringParamType):
    """The name of something built in or installed, or a file. A file becomes an absolute path."""

    def __init__(self, suffix: str) -> None:
        self._suffix = suffix

    def resolve_value(self, value: str, directory: str) -> str:
        """Return the path of the file that `value` names in `directory`, or else `value`."""
        is_path = value.endswith(self._suffix) or os.sep in value
        return os.path.abspath(os.path.join(directory, value)) if is_path else value

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self.resolve_value(value, os.curdir)


class ModuleOrFile(NameOrFile):
    """A Python module. One in the project's directory need not be installed."""

    def __init__(self) -> None:
        super().__init__(".py")

    def resolve_value(self, value: str, directory: str) -> str:
        stem = os.path.join(directory, value if os.sep in value else value.replace(".", os.sep))
        files = filter(os.path.isfile, (f"{stem}.py", os.path.join(stem, "__init__.py")))
        path = next(files, None)
        return os.path.abspath(path) if path else super().resolve_value(value, directory)
