"""The limits and schemas that GitHub Actions and Jenkins impose on a report."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from acp_conformance.report import github
from acp_harness.rules import RULES
from tests.report.builders import (
    MARKUP_AND_CONTROL_TEXT,
    build_case,
    build_violation,
    publish_results,
)

MUST_RULES = [
    rule.id
    for rule in RULES.values()
    if rule.level == "MUST" and "agent" in rule.sides and rule.clauses[0].versions[0] == 1
]
# The (required, optional) attributes that `junit-10.xsd` gives the elements that we write.
JUNIT_ATTRIBUTES = {
    "testsuites": (set(), {"name", "time", "tests", "failures", "errors"}),
    "testsuite": ({"name", "tests", "failures", "errors"}, {"time", "skipped"}),
    "testcase": ({"name"}, {"time", "classname"}),
    "property": ({"name", "value"}, set()),
    **dict.fromkeys(("failure", "error", "skipped"), (set(), {"type", "message"})),
    **dict.fromkeys(("properties", "system-out"), (set(), set())),
}


@pytest.fixture
def summary_path(monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    Path("summary.md").write_text("Earlier text\n\n")
    return Path("summary.md")


@pytest.mark.parametrize(
    ("count", "tool", "limit"), [(10, "check", 10), (14, "check", 10), (6, "lint", 5)]
)
def test_annotations_stay_within_the_limit_and_name_every_rule(capsys, count, tool, limit):
    rules = MUST_RULES[:count]
    publish_results([build_case(*map(build_violation, rules))], "--github", tool=tool)
    errors = re.findall("(?m)^::error .*", capsys.readouterr().out)
    assert len(errors) == limit
    assert [rule for rule in rules if f"{rule} (agent" not in "".join(errors)] == []
    assert ("more errors" in errors[-1]) == (count > limit)


def test_the_step_summary_is_appended_and_keeps_the_subjects_text_as_text(summary_path):
    text = f"```\n{MARKUP_AND_CONTROL_TEXT}\n````"
    case = build_case(build_violation("prompt.text", text), subject="<img src=x> *a*")
    publish_results([case], "--github")
    page = MarkdownIt("commonmark").render(summary_path.read_text())
    assert page.startswith("<p>Earlier text</p>\n<h2>ACP check, &lt;img src=x&gt; *a*: failed</h2>")
    assert "FAIL prompt.text" in page
    assert not re.search("<(img|script)", page)


def test_a_large_step_summary_keeps_only_the_titles(summary_path, monkeypatch):
    monkeypatch.setattr(github, "MAX_SUMMARY_BYTES", 1500)
    publish_results([build_case(*map(build_violation, MUST_RULES[:5]))], "--github")
    summary = summary_path.read_text()
    assert summary.count("(agent, MUST)**") == 5
    assert 0 < summary.count("<details") < 5


def test_no_step_summary_is_written_without_annotations(summary_path):
    publish_results([build_case()], "--no-github")
    assert summary_path.read_text() == "Earlier text\n\n"


def test_junit_has_only_attributes_of_the_jenkins_schema_and_unique_names():
    results = [
        build_case(build_violation("prompt.text"), build_violation("mcp.http")),
        *(build_case(name=name, crash=name) for name in "ab"),
        build_case(protocol_version=2),
    ]
    names = []
    for tool in ("check", "fuzz", "lint"):
        publish_results(results, "--junit", "r.xml", tool=tool)
        root = ElementTree.parse("r.xml").getroot()
        for element in root.iter():
            required, optional = JUNIT_ATTRIBUTES[element.tag]
            assert required <= element.attrib.keys() <= required | optional, element.tag
        names += [(case.get("classname"), case.get("name")) for case in root.iter("testcase")]
    assert len(names) == len(set(names))
