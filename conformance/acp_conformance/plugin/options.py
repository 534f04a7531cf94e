"""Reads a test's cassette options from its markers and the pytest configuration."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import pytest

from acp_conformance.plugin.entry_filters import resolve_filter
from acp_fake_agent.record.ignore_rules import PathFilter
from acp_fake_agent.runtime.errors import format_suggestion
from acp_harness.settings.table import copy_environment

DEFAULT_AGENT = "agent acp"
_PARAMETRIZED_FIXTURES = ("acp_cassette", "acp_agent")


@dataclass
class CassetteOptions:
    """Lists accumulate over configuration, module, class and test. Otherwise the nearest wins."""

    name: object = None
    agent: list[str] = field(default_factory=list)
    """The commands of the real agents, nearest first. `agent` stands for the first."""
    ignore: list[str] = field(default_factory=list)
    mask: list[Any] = field(default_factory=list)
    redact: list[str | re.Pattern[str]] = field(default_factory=list, repr=False)
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    before_record: list[Any] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    trusted: bool = False
    pace: bool = False
    partial: bool = False
    patience: float = 10.0
    keep_personal_data: bool = False

    def compile_patterns(self, redact_patterns: Iterable[str]) -> None:
        """Compile the masks and add `redact_patterns`. Raises `ValueError` for any bad pattern."""
        try:
            self.redact += map(re.compile, redact_patterns)
            self.mask = [re.compile(pattern) for pattern in self.mask]
        except re.error as error:
            raise ValueError(f"{error.pattern!r} is no regular expression: {error}") from None
        PathFilter(self.include, self.exclude).validate_patterns()
        self.before_record = list(map(resolve_filter, self.before_record))

    def build_record_arguments(self) -> list[str]:
        return [
            *(f"--include={pattern}" for pattern in self.include),
            *(f"--exclude={pattern}" for pattern in self.exclude),
        ]

    def build_replay_arguments(self) -> list[str]:
        return [
            *(f"--ignore={element}" for element in self.ignore),
            *(f"--mask={_format_pattern(element)}" for element in self.mask),
            *(f"--fault={element}" for element in self.faults),
            *(f"--{flag}" for flag in ("trusted", "pace", "partial") if getattr(self, flag)),
            f"--patience={self.patience}",
        ]


def read_cassette_options(item: pytest.Item | pytest.Collector) -> CassetteOptions:
    """Return the options of `item`. Raises `ValueError` for an invalid marker or ini value."""
    ini = item.config.getini
    options = CassetteOptions(
        keep_personal_data=ini("acp_keep_personal_data"), trusted=ini("acp_trusted")
    )
    for name in ("ignore", "mask", "include", "exclude", "before_record"):
        setattr(options, name, list(ini(f"acp_{name}")))
    known = [element.name for element in fields(CassetteOptions)]
    for marker in reversed(list(item.iter_markers("acp_cassette"))):
        for key, value in marker.kwargs.items():
            if key not in known:
                raise ValueError(
                    f"acp_cassette has no option {key!r}{format_suggestion(key, known)}"
                )
            if isinstance(previous := getattr(options, key), list):
                is_single = isinstance(value, str) or not isinstance(value, Iterable)
                values = [value] if is_single else list(value)
                value = values + previous if key == "agent" else previous + values
            setattr(options, key, value)
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    options.agent[:0] = [parameters[name] for name in _PARAMETRIZED_FIXTURES if name in parameters]
    configured = [line for line in ini("acp_agent").splitlines() if line.strip()]
    options.agent += item.config.getoption("acp_agent") or configured
    options.compile_patterns(ini("acp_redact_patterns"))
    return options


def get_configured_secrets(config: pytest.Config, environ: dict[str, str]) -> dict[str, str]:
    """Return the variables that `acp_redact_env` names, from `environ` or this process."""
    variables = copy_environment() | environ
    names = (name for line in config.getini("acp_redact_env") for name in line.split())
    return {name: variables[name] for name in names if name in variables}


def _format_pattern(pattern: re.Pattern[str]) -> str:
    """Return `pattern` with inline flags, for use as a command-line argument."""
    flags = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE, "a": re.ASCII}
    letters = "".join(letter for letter, flag in flags.items() if pattern.flags & flag)
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern
