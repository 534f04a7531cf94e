"""The placeholders that replace paths and secrets in a cassette, and their values in a replay.

A directory becomes `/~name~`, which is still an absolute path and needs no quoting in a URL, or
`/~-name~` if its leading slash was omitted. Recorded text that already had that form gets one more
tilde. `acp_harness.redaction.placeholder` defines the placeholders of secrets.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TypeAlias

from acp_harness.redaction import placeholder
from acp_harness.wire.json_access import get_array, get_text

DIRECTORY_PATTERN = r"/~(?P<escape>~*)(?P<rootless>-)?(?P<directory>[a-z][a-z0-9_]*)~"
SECRET_PATTERN = placeholder.PATTERN
WORKSPACE = "workspace"
SETUP_METHODS = ("session/new", "session/load", "session/resume", "session/fork")
MASKED_PREFIX = "masked:"
"""In new bindings, precedes a recorded value that a mask matched. It maps to the live value."""
_ANY_PLACEHOLDER = f"{DIRECTORY_PATTERN}|{SECRET_PATTERN}|{placeholder.ESCAPED_PATTERN}"
_MAX_RECOVERED = 1000

Root: TypeAlias = tuple[str, str]
"""A placeholder's name and the directory that it stands for. A name may have several."""


def format_directory_placeholder(name: str) -> str:
    return f"/~{name}~"


def has_placeholders(text: str) -> bool:
    return "/~" in text or "[redacted" in text


def may_have_placeholders(data: bytes) -> bool:
    """Return whether the JSON `data` may hold a placeholder, even in base64 terminal output."""
    # On bytes, `in` is slower than `find`.
    return data.find(b"/~") >= 0 or data.find(b"[redacted") >= 0 or data.find(b'"terminal_') >= 0


def list_system_roots(environ: Mapping[str, str], cwd: str) -> list[Root]:
    """Return the directories that differ between machines."""
    home, temporary = environ.get("HOME", ""), environ.get("TMPDIR", "")
    return [("home", home), ("tmp", temporary), ("tmp", "/tmp"), ("cwd", cwd)]


def resolve_roots(roots: Iterable[Root]) -> list[Root]:
    """Return each absolute root, both as given and with its symlinks resolved."""
    return [
        (name, variant)
        for name, path in roots
        if os.path.isabs(path) and "\0" not in path
        for variant in dict.fromkeys((path.rstrip("/"), os.path.realpath(path).rstrip("/")))
        if variant
    ]


def list_workspaces(messages: Iterable[object]) -> list[str]:
    """Return the distinct `cwd` and `additionalDirectories` of the session setup `messages`."""
    paths = (
        path
        for message in messages
        if get_text(message, "method") in SETUP_METHODS
        for path in (
            get_text(message, "params", "cwd"),
            *get_array(message, "params", "additionalDirectories"),
        )
    )
    absolute_paths = (path for path in paths if isinstance(path, str) and os.path.isabs(path))
    return list(dict.fromkeys(path for path in absolute_paths if "\0" not in path))


def get_command_workspace(arguments: Sequence[str], cwd: str) -> str:
    """Return the workspace of an agent that opens no session, as in print mode."""
    for preceding, argument in zip(["", *arguments], arguments, strict=False):
        if preceding == "--workspace" or argument.startswith("--workspace="):
            return os.path.normpath(os.path.join(cwd, argument.removeprefix("--workspace=")))
    return cwd


def list_path_encodings(path: str) -> list[str]:
    """Return `path` as it is, URL-encoded, JSON-escaped and quoted as in a git patch."""
    octal = "".join(
        chr(byte) if byte < 128 else f"\\{byte:o}" for byte in path.encode(errors="replace")
    )
    return list(dict.fromkeys([path, encode_url_path(path), json.dumps(path)[1:-1], octal]))


def encode_url_path(path: str) -> str:
    from urllib.parse import quote  # Not on replay's start-up path.

    return quote(path, errors="surrogateescape")


def replace_words(text: str, replacements: Mapping[str, str]) -> str:
    """Replace each key of `replacements` that is not a part of a longer alphanumeric word."""
    choices = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    pattern = f"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])"
    return re.sub(pattern, lambda match: replacements[match[0]], text)


def _build_wildcard_pattern(match: re.Match[str]) -> str:
    """Return the pattern of an unbound placeholder. It must not match words that a client added."""
    if match["directory"]:
        return r"/(?:[^\n]*?/)?[\w.-]+?" if match["directory"].startswith("temp") else r"/[^\n]*?"
    return ".*?" if match["words"] or match[0] == match.string else r"\S*?"


class Bindings:
    """The value of each placeholder in one replay.

    An unbound placeholder, such as the workspace, takes the value that the client sends in its
    position. `secret` looks up, by name, a secret that the client has not sent.
    """

    def __init__(self, roots: Iterable[Root], secret: Callable[[str], str | None]) -> None:
        self._directories: dict[str, list[str]] = {}
        self._secrets: dict[str, str] = {}
        self._lookup_secret = secret
        self.masked_values: dict[str, str] = {}
        """The live value of each recorded text that differs in this replay, such as a run id."""
        for name, path in resolve_roots(roots):
            self._directories.setdefault(name, []).append(path)

    def get_directory(self, name: str) -> str | None:
        return self._directories[name][0] if name in self._directories else None

    def store_bindings(self, new_bindings: Mapping[str, str]) -> None:
        """Store the values that `match_text` has collected."""
        for match, value in new_bindings.items():
            if match.startswith("/~"):
                name = match[2:-1]
                self._directories.setdefault(
                    name, [path for _, path in resolve_roots([(name, value)])]
                )
                self._directories[name] = self._directories[name] or [value]
            elif match.startswith(MASKED_PREFIX):
                self.masked_values[match.removeprefix(MASKED_PREFIX)] = value
            else:
                self._secrets[match] = value

    def replace_masked(self, text: str, *, reverse: bool = False) -> str:
        """Return `text` with the live `masked_values`, or with `reverse`, the recorded ones."""
        if not (values := self.masked_values):
            return text
        if reverse:
            values = {live: recorded for recorded, live in values.items()}
        return replace_words(text, values)

    def fill_placeholders(self, text: str, *, secrets: bool = True) -> str:
        """Return `text` with the live value of each placeholder that has one."""

        def fill_placeholder(match: re.Match[str]) -> str:
            if match["directory"]:
                return self._fill_directory(match)
            if "~" in match[0]:
                return placeholder.unescape_placeholders(match[0])
            if secrets and (live := self._get_live_secret(match)):
                return live
            name = match["secret"]  # Numbers are internal to the cassette.
            return f"[redacted:{name}]" if name and not name.isdigit() else "[redacted]"

        return re.sub(_ANY_PLACEHOLDER, fill_placeholder, text) if has_placeholders(text) else text

    def find_unresolved(self, text: str) -> list[str]:
        """Return the distinct secret placeholders in `text` that have no live value."""
        matches = re.finditer(SECRET_PATTERN, text) if "[redacted:" in text else ()
        unresolved = (
            match for match in matches if match["secret"] and not self._get_live_secret(match)
        )
        return list(dict.fromkeys(match[0] for match in unresolved))

    def recover_secrets(self, recorded: str, live: str) -> None:
        """Bind the secrets in a file's `recorded` content to their values in its `live` content.

        A value is what follows the same preceding text in `live`, at the same occurrence.
        """
        position = 0
        for match in islice(
            re.finditer(f"{DIRECTORY_PATTERN}|{SECRET_PATTERN}", recorded), _MAX_RECOVERED
        ):
            start, end = match.span()
            line = recorded.rfind("\n", position, max(start - 2, position)) + 1
            preceding, position = recorded[max(line, position, start - 80) : start], end
            if match["directory"] or not preceding or self._get_live_secret(match):
                continue
            pieces = live.split(preceding, count := recorded.count(preceding, 0, start))
            value = ".+?" if match["words"] else r"\S+?"
            pattern = f"({value})" + (re.escape(recorded[end : end + 1]) or r"\s*\Z")
            if len(pieces) > count and (value_match := re.match(pattern, pieces[-1], re.DOTALL)):
                self._secrets[match[0]] = value_match[1]

    def match_text(self, recorded: str, live: str, new_bindings: dict[str, str]) -> bool:
        """Return whether `live` matches `recorded`. New placeholder values go to `new_bindings`."""
        if not has_placeholders(recorded):
            return recorded == live
        if re.fullmatch(DIRECTORY_PATTERN, recorded) and self._is_unbound(recorded, new_bindings):
            new_bindings[recorded] = live  # A whole `cwd`, the usual case, needs no pattern.
            return live.startswith("/")
        pattern, unbound = self._build_pattern(recorded, new_bindings)
        match = re.fullmatch(pattern, live, re.DOTALL)
        if match:
            new_bindings.update(zip(unbound, match.groups(), strict=True))
        return match is not None

    def _get_live_secret(self, match: re.Match[str]) -> str | None:
        return match["secret"] and (
            self._secrets.get(match[0]) or self._lookup_secret(match["secret"])
        )

    def _is_unbound(self, match: str, found: Mapping[str, str]) -> bool:
        return not (
            match.startswith(("/~~", "/~-")) or match[2:-1] in self._directories or match in found
        )

    def _fill_directory(self, match: re.Match[str]) -> str:
        if match["escape"]:
            return "/" + match[0][2:]
        path = self.get_directory(match["directory"])
        if path is None and match["directory"].startswith(WORKSPACE):
            path = self.get_directory("cwd")
        if path is None:
            return match[0]
        if match["rootless"]:
            return path[1:]
        return encode_url_path(path) if match.string.endswith("file://", 0, match.start()) else path

    def _build_pattern(self, recorded: str, found: Mapping[str, str]) -> tuple[str, list[str]]:
        """Return a pattern with a group for each unbound placeholder, and those placeholders.

        The groups are atomic, so that many placeholders cannot make a mismatch take exponential
        time.
        """
        segments, unbound, position = [""], [], 0
        for match in re.finditer(_ANY_PLACEHOLDER, recorded):
            segments[-1] += re.escape(recorded[position : match.start()])
            position = match.end()
            if match["escape"] or match["rootless"] or match[0].startswith("[redacted~"):
                segments[-1] += re.escape(self.fill_placeholders(match[0]))
            elif match["directory"] and not self._is_unbound(match[0], found):
                paths = self._directories.get(match["directory"]) or [found[match[0]]]
                choices = [encoding for path in paths for encoding in list_path_encodings(path)]
                segments[-1] += f"(?:{'|'.join(map(re.escape, choices))})"
            else:
                segments.append(f"({_build_wildcard_pattern(match)})")
                unbound.append(match[0])
        segments[-1] += re.escape(recorded[position:]) + r"\Z"
        return segments[0] + "".join(f"(?>{run})" for run in segments[1:]), unbound
