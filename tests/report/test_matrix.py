"""`acp-harness matrix`: its Markdown through a real parser, and its page in a real browser."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from acp_conformance.cli import matrix
from acp_conformance.peer.results import SkipReason
from tests.report.browser import browser
from tests.report.builders import (
    MARKUP_AND_CONTROL_TEXT,
    RELEASED_REPORT,
    build_case,
    build_violation,
    write_report,
)

__all__ = ["browser"]

RULE = "cancel.stop-reason"
SELECTION = ["--rule", f"{RULE},session.new,list.succeeds"]
MARKUP_NAME = "a|b <b>*x*</b> [l](u) `c` @user"


@pytest.fixture
def report_paths():
    listing = {"sessionCapabilities", "sessionCapabilities.list"}
    failing = build_case(
        build_violation(RULE, MARKUP_AND_CONTROL_TEXT), subject=MARKUP_NAME, capabilities=listing
    )
    skips = {"list.succeeds": SkipReason(False, "no list")}
    passing = build_case(exercised=["session.new", RULE], subject="good 1.0", unexercised=skips)
    return [write_report("a", failing, argv=SELECTION), write_report("b", passing, argv=SELECTION)]


def run_matrix(*arguments):
    return CliRunner().invoke(matrix.run_subcommand, list(map(str, arguments)))


def parse_rows(markdown):
    """Return the text of each table row's cells. Fails if a cell has markup other than code."""
    rows, is_in_row = [], False
    for token in MarkdownIt("commonmark").enable("table").parse(markdown):
        if token.type in ("tr_open", "tr_close"):
            rows += [[]] * (is_in_row := token.type == "tr_open")
        elif token.type == "inline" and is_in_row:
            assert {child.type for child in token.children} <= {"text", "code_inline"}
            rows[-1].append("".join(child.content for child in token.children))
    return rows


def test_markdown_has_subjects_capabilities_and_rules(report_paths):
    rows = parse_rows(run_matrix(*report_paths).output)
    assert rows[1:3] == [
        [MARKUP_NAME, "1", "0", "0", "1", "1", "0", "66%"],
        ["good 1.0", "0", "0", "0", "2", "0", "1", "100%"],
    ]
    assert rows[3:5] == [
        ["Capability", MARKUP_NAME, "good 1.0"],
        ["sessionCapabilities.list", "✓", ""],
    ]
    assert sorted(rows[6:]) == [
        [RULE, "✕", "✓"],
        ["list.succeeds", "○", "·"],
        ["session.new", "✓", "✓"],
    ]


def test_columns_are_distinguished_and_an_incomplete_run_is_named():
    first = write_report("a", build_case(subject="x"), build_case(subject="x", protocol_version=2))
    second = write_report("b", build_case(subject="x", fatal_error="logged out"))
    output = run_matrix(first, second).output
    labels = [row[0] for row in parse_rows(output)[1:4]]
    assert labels == ["x, ACP v1 (a.json)", "x, ACP v2", "x, ACP v1 (b.json)"]
    assert "(b.json) is incomplete: logged out" in output


def test_reports_of_the_first_release_and_of_lint_are_read(report_paths):
    Path("lint.json").write_text(json.dumps({"agent": json.loads(report_paths[0].read_text())}))
    rows = parse_rows(run_matrix(RELEASED_REPORT, "lint.json").output)
    assert ["sessionCapabilities.list", "?", "✓"] in rows
    assert ["list.succeeds", "", "○"] in rows


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--html", "a.json"], "a file of its own"),
        (["--html", "m", "--markdown", "m"], "a file of its own"),
        ([__file__], "is not a --json report"),
    ],
)
def test_invalid_arguments_change_no_file(report_paths, arguments, expected):
    before = {path: path.read_bytes() for path in Path().glob("*.json")}
    assert expected in run_matrix(*report_paths, *arguments).output
    assert {path: path.read_bytes() for path in Path().glob("*.json")} == before


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_filters_rules_and_links_to_findings(browser, report_paths, width):
    assert run_matrix(*report_paths, "--html", "m.html").output == ""
    browser.open_page(Path("m.html"), width=width)
    assert browser.get_visible_texts("#rules th.subject") == [MARKUP_NAME, "good 1.0"]
    assert len(browser.get_visible_texts("[data-rule]")) == 3
    browser.click_element("#only-violated")
    assert browser.get_visible_texts("[data-rule] td") == ["✕", "✓"]
    browser.click_element("td.failed a")
    assert "<script>document.title" in browser.get_visible_texts(":target .got")[0]
    assert browser.evaluate_script("document.querySelectorAll('script, img, b').length") == 0
    assert browser.evaluate_script("document.documentElement.scrollWidth") <= width
