"""The records that the docs check compares."""

from pathlib import Path
from typing import Any, NamedTuple


class ComparisonError(Exception):
    """A path is missing, a file cannot be read, or there is nothing to compare."""


class Location(NamedTuple):
    """A line of a file."""

    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class DocumentedVariable(NamedTuple):
    """A row of a variable table."""

    name: str
    location: Location
    default: str | None
    """The text of its default; None if the table has no such column."""


class VariableRead(NamedTuple):
    """One read of an environment variable in the source."""

    name: str
    location: Location
    default: tuple[Any, ...] = ()
    """The default of a declared setting, if that is a plain literal."""


class DynamicRead(NamedTuple):
    """A read of a variable whose name is only known at run time."""

    expression: str
    location: Location
