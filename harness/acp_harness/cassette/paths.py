"""Finds the directories of this machine in text, so that placeholders can replace them."""

import re
from collections.abc import Iterable

from acp_harness.cassette.placeholders import (
    DIRECTORY_PATTERN,
    WORKSPACE,
    Root,
    format_directory_placeholder,
    list_path_encodings,
    resolve_roots,
)
from acp_harness.redaction.spans import Span

# A path does not start inside a name, but may follow an escape code or a diff's `a` or `b`.
_PATH_START = re.compile(
    r"(?<![\w.~-])|(?<=\\[nrt])|(?<=[ab])(?<![\w./-][ab])|(?<=[\[\d]m)|(?<=\[K)"
)
_ROOTLESS_PATH_START = re.compile(r"(?<![\w.~/-])")
_PATH_END = r"(?![\w-]|\.\w)"
# Names as mkdtemp and mktemp generate them.
_RANDOM_NAME = r"(?:tmp[\w.]{8,}|[\w.-]*[-_.]\w{8}|[\w.-]*(?=\w{0,5}[0-9A-Z])\w{6})"


class RootFinder:
    """Finds the paths of `roots`. The longest wins, and among equal ones the first."""

    def __init__(self, roots: Iterable[Root]) -> None:
        self._placeholders: dict[str, str] = {}
        for name, path in resolve_roots(roots):
            for encoding in list_path_encodings(path):
                self._placeholders.setdefault(encoding, format_directory_placeholder(name))
            # OpenCode reports paths relative to `/`. A shorter one would match unrelated text.
            if name.startswith(WORKSPACE) and path.count("/") > 2:
                self._placeholders.setdefault(path[1:], format_directory_placeholder(f"-{name}"))
        paths = "|".join(map(re.escape, sorted(self._placeholders, key=len, reverse=True)))
        self._pattern = re.compile(f"(?:{paths}){_PATH_END}|{DIRECTORY_PATTERN}")

    def find_spans(self, text: str) -> list[Span]:
        """Return the paths in `text`, and an escape for text in the form of a placeholder."""
        spans: list[Span] = []
        for match in self._pattern.finditer(text) if "/" in text else ():
            start_pattern = _PATH_START if match[0].startswith("/") else _ROOTLESS_PATH_START
            if match["directory"]:
                spans.append((*match.span(), "/~" + match[0][1:]))
            elif start_pattern.match(text, match.start()):
                spans.append((*match.span(), self._placeholders[match[0]]))
        return spans


def find_temporary_roots(texts: Iterable[str], roots: Iterable[Root]) -> list[Root]:
    """Return a root for each randomly named path that `texts` mention directly under `tmp`."""
    resolved = resolve_roots(roots)
    parents = "|".join(re.escape(path) for name, path in resolved if name == "tmp")
    other_paths = tuple(path for name, path in resolved if name != "tmp")
    pattern = re.compile(f"(?:{parents})/{_RANDOM_NAME}{_PATH_END}")
    paths = dict.fromkeys(
        match[0]
        for text in texts
        for match in pattern.finditer(text)
        if _PATH_START.match(text, match.start())
        and not text.startswith(other_paths, match.start())
    )
    return [(f"temp{number}", path) for number, path in enumerate(paths, 1)]
