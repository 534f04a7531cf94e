"""The fake's own options. They come first; all that follows is the agent's command line.

Parsed by hand, since argparse or click alone would use up the time allowed for the whole start.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from acp_fake_agent.runtime.errors import UsageError

OPTIONS = {
    "--scenario": ("FILE", "Behave as this YAML or JSON file says."),
    "--replay": ("FILE", "Behave as this cassette recorded."),
    "--record": ("FILE", "Run the agent given after `--` and record it to this cassette."),
    "--verify": ("", "Compare the Cursor profile with the real `agent`, or the one after `--`."),
    "--listen": ("PORT", "Serve WebSocket and HTTP on 127.0.0.1, and print the URLs. 0: any port."),
    "--token": ("TEXT", "With --listen: the token that clients must send. The default is random."),
    "--url": ("URL", "Relay stdio to this remote agent. With --record: record it."),
    "--header": ("'NAME: VALUE'", "With --url: send this header. May be repeated."),
    "--ca-file": ("FILE", "With --url: trust the certificate authorities in this PEM file."),
    "--profile": ("NAME", "Take on the habits of Cursor's CLI: 2026.06, 2026.08 or 2026.10."),
    "--fault": ("NAME", "Break a rule on purpose. May be repeated; see --list-faults."),
    "--list-faults": ("", "Print the name of every fault."),
    "--logged-out": ("", "Refuse sessions until the client has logged in."),
    "--state": ("DIRECTORY", "Keep sessions, the login and the scenario's progress here."),
    "--journal": ("FILE", "Append arguments, environment and traffic to this file, redacted."),
    "--journal-secrets": ("", "Do not redact the journal."),
    "--append": ("", "With --record: add this process to the cassette; do not replace it."),
    "--redact": ("TEXT", "With --record: one more secret. May be repeated."),
    "--redact-pattern": ("REGEX", "With --record: the shape of more secrets. May be repeated."),
    "--keep-personal-data": ("", "With --record: record account details too."),
    "--include": ("PATTERN", "With --record: record these ignored paths. May be repeated."),
    "--exclude": ("PATTERN", "With --record: do not record these paths. May be repeated."),
    "--root": ("NAME=DIRECTORY", "With --record and --replay: one more directory that may move."),
    "--collector": ("DIRECTORY", "With --record: hand the recording to the pytest plugin."),
    "--program": ("NAME", "With --record and --replay: the program that a shim stands for."),
    "--segments": ("", "With --replay: the pytest plugin selects a cassette for each test."),
    "--ignore": ("FIELD", "With --replay: do not compare this field. May be repeated."),
    "--mask": ("REGEX", "With --replay: do not compare text of this shape. May be repeated."),
    "--trusted": ("", "With --replay: let the client run the recorded terminal commands."),
    "--pace": ("", "With --replay: keep the recorded timing."),
    "--partial": ("", "With --replay: the client may stop before the recording does."),
    "--patience": ("SECONDS", "With --replay: how late the client may be. The default is 10."),
}
_MODES = ("--scenario", "--replay", "--record", "--verify")
_REQUIRED_OPTIONS = {"--token": "--listen", "--header": "--url", "--ca-file": "--url"}
_NAME_LETTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789_")


class Options:
    """A parsed command line: `values` by option name, and the `rest`."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.values: dict[str, list[str]] = {}
        self.rest = list(argv)
        while self.rest and (name := self.rest[0].partition("=")[0]) in OPTIONS:
            _, equals, value = self.rest.pop(0).partition("=")
            if OPTIONS[name][0] and not equals and self.rest and self.rest[0] != "--":
                value = self.rest.pop(0)
            if bool(value) != bool(OPTIONS[name][0]):
                expected = OPTIONS[name][0] or "no value"
                raise UsageError(f"{name} takes {expected}")
            self.values.setdefault(name, []).append(value)
        sources = [name for name in _MODES if name in self]
        if len(sources) > 1:
            raise UsageError(f"{' and '.join(sources)} cannot be combined")
        if "--url" in self and sources not in ([], ["--record"]):
            raise UsageError(f"--url and {sources[0]} cannot be combined")
        for name, required in _REQUIRED_OPTIONS.items():
            if name in self and required not in self:
                raise UsageError(f"{name} needs {required}")

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def get(self, name: str) -> str | None:
        """The option's last value."""
        return self.values[name][-1] if name in self else None

    def get_all(self, name: str) -> list[str]:
        """Every value of an option that may be repeated."""
        return self.values.get(name, [])

    def get_command(self) -> list[str]:
        """The other program's command line, for the modes that start one."""
        return self.rest[1:] if self.rest[:1] == ["--"] else self.rest

    def get_patterns(self, name: str) -> list[str]:
        """The values of an option that takes regular expressions."""
        for pattern in self.get_all(name):
            try:
                re.compile(pattern)
            except re.error as error:
                raise UsageError(f"{name} {pattern}: not a regular expression: {error}") from None
        return self.get_all(name)

    def get_roots(self) -> list[tuple[str, str]]:
        """The values of `--root`, as (name, absolute path)."""
        roots = [value.partition("=")[::2] for value in self.get_all("--root")]
        for name, path in roots:
            if not (path and name[:1].isalpha() and set(name) <= _NAME_LETTERS):
                raise UsageError(
                    f"--root takes NAME=DIRECTORY with a lower-case name, not {name!r}"
                )
        return [(name, os.path.abspath(path)) for name, path in roots]

    def get_seconds(self, name: str, default: float) -> float:
        """The value of an option that takes a duration."""
        with suppress(ValueError):
            if (seconds := float(self.get(name) or default)) >= 0:
                return seconds
        raise UsageError(f"{name} takes a number of seconds, not {self.get(name)!r}")
