"""Diffs in tool call content: a `git_patch` agrees with the structured `changes`."""

import codecs
import re
from collections.abc import Iterator
from typing import Any, Final

from acp_harness.rules.clauses import Inferred, Schema, Spec
from acp_harness.rules.common.content import ABSOLUTE_PATH
from acp_harness.rules.section import Section
from acp_harness.rules.state import Connection, Session
from acp_harness.rules.values import find_duplicate, format_value
from acp_harness.wire.json_access import collect_strings, get_array, get_nested, get_text
from acp_harness.wire.transcript import AGENT, Message

section = Section("Diffs", versions=(2,))

DIFF_CONSISTENT = section.add_rule(
    "diff.consistent",
    "A `git_patch` has only the absolute paths and the operations of its `changes`, with no `a/` "
    "or `b/` prefix and no commit metadata.",
    ("agent", "tool"),
    Spec(
        "`patch`, when present, provides renderable text for some or all of those changes and "
        "MUST be consistent with `changes`: it describes only those paths and operations."
    ),
    Spec(
        "Unlike Git, which writes paths relative to the repository root, every path MUST be "
        "absolute, including in `rename from`, `rename to`, `copy from`, and `copy to` lines, "
        "and MUST NOT have a prefix such as Git's default `a/` and `b/`.",
        name="absolute",
    ),
    Spec(
        "Surrounding commit metadata and email envelopes MUST NOT be included.",
        name="commit-header",
    ),
    Schema(
        "`git_patch`, the only ACP-defined value, is one or more `diff --git` sections in Git's "
        "`--patch` (`-p`) text format.",
        name="format",
    ),
    Inferred("Each `path` value appears in at most one entry of `changes`.", name="duplicate-path"),
    page="tool-calls#diffs",
)

_FILE_HEADER: Final = re.compile(r"(?m)^diff --git (.*)\n?((?:(?!@@|diff --git ).*\n?)*+)")
_HEADER_PATH: Final = re.compile(r"(?m)^(---|\+\+\+|(?:rename|copy) (?:from|to)) ([^\t\r\n]*)")
_QUOTED_PATH: Final = re.compile(r'"((?:[^"\\]|\\["\\abtnvfr]|\\[0-3][0-7]{2})*+)"')
_COMMIT_METADATA: Final = re.compile(r"(?m)^(?:(?:From|commit) [0-9a-f]{7,}|Author:|Subject:)")
_OPERATION_MARKERS: Final = {
    "add": re.compile(r"(?m)^(?:new file mode |--- /dev/null\s)"),
    "delete": re.compile(r"(?m)^(?:deleted file mode |\+\+\+ /dev/null\s)"),
    "move": re.compile(r"(?m)^rename (?:from|to) "),
    "copy": re.compile(r"(?m)^copy (?:from|to) "),
}
"""A file header with none of these describes a `modify`."""


@section.on_tool_field("content")
def _check_diffs(conn: Connection, session: Session, tool: Message) -> None:
    for content in get_array(tool, "content"):
        changes = get_array(content, "changes")
        if (path := find_duplicate(collect_strings(changes, "path"))) is not None:
            got = f"{format_value(path)} twice"
            conn.report_violation(
                DIFF_CONSISTENT, AGENT, "one change for each path", got, clause="duplicate-path"
            )
        if get_nested(content, "patch", "format") == "git_patch":
            conn.mark_exercised(DIFF_CONSISTENT, AGENT)
            text = get_text(content, "patch", "text")
            for expected, got, clause in _find_patch_errors(text, changes):
                conn.report_violation(DIFF_CONSISTENT, AGENT, expected, got, clause=clause)


def _find_patch_errors(text: str, changes: list[Any]) -> Iterator[tuple[str, str, str]]:
    """Yields the expected value, the actual value and the clause of each violation."""
    if _COMMIT_METADATA.search(text):  # A line of a hunk begins with a space, `+` or `-`.
        yield "only diff sections", format_value(text), "commit-header"
    headers = _FILE_HEADER.findall(text)
    if not headers:
        yield "a `diff --git` section", format_value(text), "format"
    changes_by_path = {get_text(change, "path"): change for change in changes}
    known_paths = {*changes_by_path, *collect_strings(changes, "oldPath")}
    for names, lines in headers:
        old_paths, new_paths = _parse_paths(names.rstrip("\r"), lines)
        paths = old_paths + new_paths
        if relative := [path for path in paths if not ABSOLUTE_PATH.match(path)]:
            yield "an absolute path in the patch", format_value(relative[0]), "absolute"
        elif unknown := [path for path in paths if path not in known_paths]:
            yield "only paths of `changes` in the patch", format_value(unknown[0]), ""
        elif paths:
            operations = (
                name for name, marker in _OPERATION_MARKERS.items() if marker.search(lines)
            )
            operation, path = next(operations, "modify"), paths[-1]
            if not _is_described(changes_by_path.get(path), operation, old_paths):
                got = f"the operation {operation} on {format_value(path)}"
                yield "only operations of `changes` in the patch", got, ""


def _parse_paths(names: str, lines: str) -> tuple[list[str], list[str]]:
    """Returns the old and the new paths in a file header. `names` follows `diff --git`."""
    old_paths: list[str] = []
    new_paths: list[str] = []
    # A path may contain spaces, so only two equal paths, or two without spaces, can be split.
    middle = len(names) // 2
    is_same_path = names[:middle] == names[middle + 1 :]
    pair = [names[:middle]] * 2 if is_same_path else names.split(" ")
    labelled = list(zip(("---", "+++"), pair, strict=True)) if len(pair) == 2 else []
    for label, path in labelled + _HEADER_PATH.findall(lines):
        if path != "/dev/null":
            (old_paths if label.endswith(("---", "from")) else new_paths).append(
                _unquote_path(path)
            )
    return old_paths, new_paths


def _unquote_path(path: str) -> str:
    """Reverses Git's quoting, which has C escapes and an octal escape for each UTF-8 byte."""
    if not (match := _QUOTED_PATH.fullmatch(path)):
        return path
    escaped = match[1].encode(errors="replace")
    return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="replace")


def _is_described(change: Any, operation: str, old_paths: list[str]) -> bool:
    """Whether the entry `change` has a file header's `operation`. A custom operation has any."""
    declared, old_path = get_text(change, "operation"), get_text(change, "oldPath")
    if declared in ("move", "copy"):  # Without rename lines, two paths can stand for either.
        return operation in (declared, "modify") and set(old_paths) <= {old_path}
    return declared == operation or declared.startswith("_")
