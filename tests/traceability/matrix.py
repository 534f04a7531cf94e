"""The ids that the manual documents, and the page that maps each to its tests."""

from collections import defaultdict
from pathlib import Path

from acp_conformance.docs_check.tables import parse_tables

SUITES = "conformance/"
PAGE = "docs/proof.md"
HEADER = """\
# From rule to test

Each variable, fallback, limit and repair rule of the bridge and the loop has an id in the manual.
`make test` fails unless every id has a passing property or snapshot test, marked
`@pytest.mark.covers(ID)`, and unless every marked id is documented.

A mark alone proves nothing, so `make mutants` breaks the source in one place at a time: it pins
each setting to its default, disables each fallback and repair, and moves each limit by one. A test
marked with that id must then fail. The edits are listed in `tests/mutants/*.toml`.

This page is written by `pytest --proof=write`. The tests are in `{suites}`.

| Rule | Documented in | Tests |
|---|---|---|
"""


def find_documented_ids(root):
    """Return the page name of each id in a table whose first heading is `Id`."""
    pages = [*sorted(root.glob("docs/bridge*.md")), *sorted(root.glob("docs/loop*.md"))]
    found = {}
    for page in pages:
        for table in parse_tables(page):
            for row in table.rows if table.headings[0] == "Id" else ():
                found.setdefault(row.cells[0], page.name)
    return found


def render_page(ids, proofs):
    """`proofs` maps an id to the node ids of its tests."""
    rows = []
    for id, page_name in ids.items():
        files = defaultdict(set)
        for test in proofs.get(id, ()):
            path, _, name = test.partition("[")[0].partition("::")
            files[Path(path.removeprefix(SUITES))].add(name.removeprefix("test_"))
        tests = "; ".join(f"`{path}`: {', '.join(sorted(files[path]))}" for path in sorted(files))
        rows.append(f"| {id} | [{page_name}]({page_name}) | {tests} |\n")
    return HEADER.format(suites=SUITES) + "".join(rows)
