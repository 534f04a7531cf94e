"""The tables of a Markdown or MDX page, and the variables that they document."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from acp_conformance.docs_check.model import ComparisonError, DocumentedVariable, Location

# MDX has no indented code, and its tables often stand, indented, inside components.
_MARKDOWN = MarkdownIt("commonmark").enable("table").disable(["code", "html_block"])
_COMMENT = re.compile(r"^[ \t]*(<!--.*?-->|\{/\*.*?\*/\})", re.DOTALL | re.MULTILINE)
# ASCII, so that a superscript footnote mark ends a name. `A_*` and `A_<N>` are patterns, not names.
_NAME = re.compile(r"(?<![\w-])[A-Z][A-Z0-9_]*[A-Z0-9](?![\w<{-]|\*`)", re.ASCII)
_CODE_SPAN = re.compile("`[^`]*`")
_REMARK = re.compile(
    r"\((?!(?:or|also|alias)\b)[^()]*\)|\[[^][]*\]"  # Brackets, unless they give a second name.
    r"|=[^\s`]*"  # An example value.
    r"|(?:\s-+\s|[\N{EN DASH}\N{EM DASH}]|[:;]\s).*"  # The rest of the line.
)
_NAME_HEADINGS = (
    re.compile(r"\b(variables?|vars?|env|environment)\b", re.IGNORECASE),
    re.compile(r"\b(name|key|setting|option)s?\b", re.IGNORECASE),
)


class Row(NamedTuple):
    """A table row, with each cell as plain text and as the variable names that it documents."""

    line: int
    cells: list[str]
    names: list[list[str]]


class Table(NamedTuple):
    """A table of a page."""

    headings: list[str]
    rows: list[Row]


def parse_tables(path: Path) -> Iterator[Table]:
    """Yield the tables of the page at `path`, except those in code fences and comments."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ComparisonError(f"{path} is not UTF-8 text") from None
    rows: list[Row] = []
    for token in _MARKDOWN.parse(_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)):
        if token.type == "tr_open" and token.map:
            rows.append(Row(token.map[0] + 1, [], []))
        elif token.type == "inline" and rows:
            rows[-1].cells.append(_extract_text(token))
            rows[-1].names.append(_extract_names(token))
        elif token.type == "table_close":
            yield Table(rows[0].cells, rows[1:])
            rows = []


def find_documented_variables(path: Path) -> Iterator[DocumentedVariable]:
    """Yield the names in the variable column of each table. Other columns are ignored."""
    for table in parse_tables(path):
        column = _find_name_column(table)
        defaults = [index for index, text in enumerate(table.headings) if "default" in text.lower()]
        for row in table.rows if column is not None else ():
            default = row.cells[defaults[0]] if defaults else None
            for name in row.names[column or 0]:
                yield DocumentedVariable(name, Location(path, row.line), default)


def _find_name_column(table: Table) -> int | None:
    """Return the column headed "variable", else the first in which most cells start with a name."""
    columns = [[row.cells[index] for row in table.rows] for index in range(len(table.headings))]
    for index, cells in enumerate(columns):
        if _NAME_HEADINGS[0].search(table.headings[index]) and any(map(_NAME.search, cells)):
            return index
    named = [
        index for index, cells in enumerate(columns) if 2 * sum(map(_is_name, cells)) > len(cells)
    ]
    named.sort(key=lambda index: not _NAME_HEADINGS[1].search(table.headings[index]))
    return named[0] if named else None


def _is_name(cell: str) -> bool:
    match = _NAME.match(cell.lstrip("$"))
    return bool(match and "_" in match[0])


def _extract_text(cell: Token, code_delimiter: str = "", tag_text: str = " ") -> str:
    formats = {"html_inline": tag_text, "code_inline": f"{code_delimiter}{{}}{code_delimiter}"}
    tokens = cell.children or ()
    return "".join(formats.get(token.type, "{}").format(token.content) for token in tokens).strip()


def _extract_names(cell: Token) -> list[str]:
    """Return the names in `cell`, without remarks such as `(URL)`, `- JSON` or `REQUIRED`.

    If the cell has names in backticks, only those count. In free text, a name needs an underscore.
    """
    text = _REMARK.sub(" ", _extract_text(cell, "`", "\n"))
    quoted = _NAME.findall(" ".join(_CODE_SPAN.findall(text)))
    names = _NAME.findall(text)
    is_list = not re.search(r"\w +\w", re.sub(r"\b(or|and)\b", ",", text))
    return quoted or (names if is_list else [name for name in names if "_" in name] or names[:1])
