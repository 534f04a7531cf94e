"""Compares documented variables with variables read by the source, in both directions."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from acp_conformance.docs_check.config import load_project_defaults
from acp_conformance.docs_check.file_walker import find_files
from acp_conformance.docs_check.model import (
    ComparisonError,
    DocumentedVariable,
    DynamicRead,
    VariableRead,
)
from acp_conformance.docs_check.source import find_reads
from acp_conformance.docs_check.tables import find_documented_variables
from acp_harness.printable import escape_text

PathsOrNames = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

SYSTEM_VARIABLES = (
    *("PATH", "HOME", "USER", "SHELL", "PWD", "TMPDIR", "TERM", "LANG", "LC_*", "TZ", "CI"),
    *("XDG_*", "NO_COLOR", "NODE_ENV", "APPDATA", "LOCALAPPDATA", "USERPROFILE"),
    *("BASH_*", "IFS", "OSTYPE", "RANDOM", "LINENO", "SECONDS", "UID", "EUID", "OPTARG", "OPTIND"),
)
"""Without a prefix, a project need not document these."""

_DEFAULT_SYNONYMS = {
    None: ("", "-", "—", "unset", "none"),
    True: ("true", "on", "yes", "enabled", "1"),
    False: ("false", "off", "no", "disabled", "0"),
}


class Comparison(NamedTuple):
    """The result of `compare_variables`. Each difference and note starts with `path:line`."""

    differences: list[str]
    notes: list[str]
    """Reads whose name is computed at run time. They do not count as differences."""
    matched: int

    def __str__(self) -> str:
        counts = f"variables in both: {self.matched}; differences: {len(self.differences)}"
        return "\n".join(map(escape_text, [*self.differences, *self.notes, counts]))


def compare_variables(
    docs: PathsOrNames = (),
    source: PathsOrNames = (),
    prefix: PathsOrNames = (),
    ignore: PathsOrNames = (),
) -> Comparison:
    """Compare the pages in `docs` with the trees in `source`. Raises `ComparisonError`.

    Empty arguments default to the values under `[tool.acp-harness]` in `pyproject.toml`.
    """
    arguments = {"docs": docs, "source": source, "prefix": prefix, "ignore": ignore}
    provided = {key: _to_string_list(value) for key, value in arguments.items() if value}
    settings = (
        provided if {"docs", "source"} <= provided.keys() else load_project_defaults() | provided
    )
    if missing := [key for key in ("docs", "source") if not settings.get(key)]:
        raise ComparisonError(f"give --{missing[0]}, or set {missing[0]} in [tool.acp-harness]")
    prefixes = tuple(item.rstrip("*") for item in settings.get("prefix") or [""])

    def is_selected(name: str) -> bool:
        return name.startswith(prefixes) and not _matches_any(name, settings.get("ignore", ()))

    pages = [page for root in settings["docs"] for page in find_files(Path(root), _is_page)]
    rows = [
        row for page in pages for row in find_documented_variables(page) if is_selected(row.name)
    ]
    all_reads = list(find_reads([Path(root) for root in settings["source"]], prefixes))
    reads = [
        item for item in all_reads if isinstance(item, VariableRead) and is_selected(item.name)
    ]
    for entries, key in ((rows, "docs"), (reads, "source")):
        if not entries:
            description = "no table documents" if key == "docs" else "nothing reads"
            prefix_clause = f" that starts with {' or '.join(prefixes)}" if any(prefixes) else ""
            raise ComparisonError(
                f"{description} a variable{prefix_clause} in {', '.join(settings[key])}"
            )
    optional = () if any(prefixes) else SYSTEM_VARIABLES
    dynamic_reads = sorted(
        {item for item in all_reads if isinstance(item, DynamicRead)},
        key=lambda item: item.location,
    )
    return Comparison(
        list(_find_differences(rows, sorted(reads, key=lambda read: read.location), optional)),
        [
            f"{item.location}: note: a name is built at run time: {item.expression[:80]}"
            for item in dynamic_reads
        ],
        len({row.name for row in rows} & {read.name for read in reads}),
    )


def assert_docs_match(
    docs: PathsOrNames = (),
    source: PathsOrNames = (),
    prefix: PathsOrNames = (),
    ignore: PathsOrNames = (),
) -> None:
    """Raise `AssertionError` if `compare_variables`, with these arguments, finds differences."""
    __tracebackhide__ = True
    comparison = compare_variables(docs, source, prefix, ignore)
    if comparison.differences:
        raise AssertionError(f"the manual and the source differ:\n{comparison}")


def _find_differences(
    rows: list[DocumentedVariable], reads: list[VariableRead], optional: Iterable[str]
) -> Iterator[str]:
    documented = {row.name for row in rows}
    first = {read.name: read for read in reversed(reads)}
    declared = {read.name: read for read in reads if read.default}
    for name, read in sorted(first.items()):
        if name not in documented and not _matches_any(name, optional):
            yield f"{read.location}: {name} is read but not documented"
    for row in rows:
        if row.name not in first:
            yield f"{row.location}: {row.name} is documented but never read"
        setting = declared.get(row.name)
        if (
            setting
            and row.default is not None
            and not _matches_default(row.default, setting.default[0])
        ):
            yield (
                f"{row.location}: {row.name} has the default {row.default!r} here, "
                f"but {setting.default[0]!r} in {setting.location}"
            )


def _matches_default(cell: str, default: Any) -> bool:
    """Return whether `cell` states `default`. A remark may follow, as in `600 (ten minutes)`."""
    stated = re.split(r"\s+[(=]|[;:,]\s", cell, maxsplit=1)[0].strip()
    if default is None or isinstance(default, bool):
        return stated.lower() in _DEFAULT_SYNONYMS[default]
    if isinstance(default, str):
        return default in (cell, stated)
    number = re.match(r"-?\d[\d,_]*(\.\d+)?(?!\S)", stated)
    return bool(number and float(re.sub("[,_]", "", number[0])) == default)


def _matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _to_string_list(value: PathsOrNames) -> list[str]:
    return [
        os.fspath(item) for item in ([value] if isinstance(value, str | os.PathLike) else value)
    ]


def _is_page(name: str) -> bool:
    return name.lower().endswith((".md", ".mdx", ".markdown"))
