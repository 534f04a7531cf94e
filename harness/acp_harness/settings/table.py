"""Declares and resolves settings. Precedence: flag, variable, file, default."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar, overload

T = TypeVar("T")
Source = Literal["flag", "env", "file", "default"]


class SettingError(ValueError):
    """A setting has an invalid value. The message names the flag, variable or file."""


@dataclass
class Setting(Generic[T]):
    """One row of a settings table. On a resolved table, the attribute gives the value.

    `parse` takes a variable's or flag's text, or a file's value, and raises `ValueError` with a
    phrase that says what it expects, such as "an integer of 1 or more".
    """

    id: str
    variable: str
    parse: Callable[[Any], T]
    default: T
    meaning: str
    flag: str | None = None
    aliases: tuple[str, ...] = ()
    """File keys that are accepted beside the attribute's own name."""
    secret: bool = False
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, table: "Table", owner: type) -> T: ...
    @overload
    def __get__(self, table: "Resolved | None", owner: type) -> Self: ...
    def __get__(self, table: Any, owner: type) -> Any:
        return self if table is None else table.resolved[self.name].value


class Resolved(NamedTuple):
    """A setting's value and where it came from."""

    setting: Setting[Any]
    value: Any
    source: Source
    origin: str | None = None
    """The flag, variable or file path that set it."""
    problem: str | None = None
    """The reason why a provided value was rejected."""

    @property
    def display_value(self) -> Any:
        """The value, or `***` for a secret."""
        return "***" if self.setting.secret and self.value is not None else self.value

    def __repr__(self) -> str:
        return f"{self.setting.name}={self.display_value!r} ({self.source})"


class Table:
    """Base of a settings table: subclasses list `Setting` attributes.

    `flags` maps attribute names to typed text (None if not typed). `files` holds (path, keys)
    pairs, the strongest first. An empty or blank variable counts as unset.
    """

    strict = True
    """Whether an invalid value raises `SettingError`, or gives the default and a `problem`."""

    def __init__(
        self,
        environ: Mapping[str, str] | None = None,
        flags: Mapping[str, Any] | None = None,
        files: Sequence[tuple[str, Mapping[str, Any]]] = (),
    ) -> None:
        self.environ = copy_environment() if environ is None else dict(environ)
        self.resolved = {
            setting.name: self._resolve_setting(setting, flags or {}, files)
            for setting in self.list_settings()
        }

    @classmethod
    def list_settings(cls) -> list[Setting[Any]]:
        """Return the declared settings, in declaration order."""
        members = (member for owner in reversed(cls.__mro__) for member in vars(owner).values())
        return [member for member in members if isinstance(member, Setting)]

    def find_unknown_variables(self, prefix: str) -> list[str]:
        """Return the undeclared variables that start with `prefix`, which are probably typos."""
        known = {setting.variable for setting in self.list_settings()}
        return sorted(name for name in self.environ.keys() - known if name.startswith(prefix))

    def _resolve_setting(
        self,
        setting: Setting[Any],
        flags: Mapping[str, Any],
        files: Sequence[tuple[str, Mapping[str, Any]]],
    ) -> Resolved:
        given: list[tuple[Any, Source, str, str]] = []
        if setting.flag and flags.get(setting.name) is not None:
            given.append((flags[setting.name], "flag", setting.flag, setting.flag))
        if (text := self.environ.get(setting.variable, "")).strip():
            given.append((text, "env", setting.variable, setting.variable))
        for path, keys in files:
            names = (key for key in (setting.name, *setting.aliases) if key in keys)
            given += [(keys[key], "file", path, f"{key} in {path}") for key in names]
        if not given:
            return Resolved(setting, setting.default, "default")
        raw_value, source, origin, location = given[0]
        try:
            return Resolved(setting, setting.parse(raw_value), source, origin)
        except ValueError as expected:
            problem = f"{location} must be {expected}" + (
                "" if setting.secret else f", not {raw_value!r}"
            )
            if self.strict:
                raise SettingError(problem) from None
            return Resolved(setting, setting.default, "default", problem=problem)


def copy_environment() -> dict[str, str]:
    """Return a copy of this process's environment."""
    return dict(os.environ)
