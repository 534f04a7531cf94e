"""The generator of docs/results.md, without its picture."""

import json
from pathlib import Path

import pytest

from acp_conformance.report.loader import read_reports
from acp_harness.rules import RULES
from tests.interop import results_page
from tests.report.builders import build_case, build_violation, write_report

UNCONFIRMED = {"kimi": {"failures": {}, "intermittent": {"session.new": "v1 warned"}}}
CONFIRMED = {"kimi": {"failures": {"cancel.stop-reason": "It hangs"}, "intermittent": {}}}


@pytest.fixture
def reports():
    case = build_case(build_violation("cancel.stop-reason"), subject="Kimi 2")
    rules = "cancel.stop-reason,session.new,list.succeeds,terminal.release"
    (report,) = read_reports(write_report("kimi", case, argv=[f"--rule={rules}"]))
    rule = next(rule for rule in report.rules if rule.id == "terminal.release")
    rule.skip_kind, rule.reason = "not-applicable", "the agent does not use terminals"
    return [("kimi", report)]


def test_the_page_has_both_shares_and_every_reason(reports):
    page = results_page.render_page(reports, UNCONFIRMED)
    assert "| Kimi 2, `kimi` | 1 | 66% | 50% | `cancel.stop-reason` | `session.new`† |" in page
    assert "| no traffic that it applies to occurred | `list.succeeds` | kimi v1 |" in page
    assert "| the agent does not use terminals | `terminal.release` | kimi v1 |" in page


def test_an_unconfirmed_failure_is_listed_and_marked(reports):
    (error,) = results_page.find_unconfirmed_failures(reports, UNCONFIRMED)
    assert error.startswith('[kimi.failures] lacks "cancel.stop-reason" (v1, https://')
    assert "`kimi`: **Not confirmed**." in results_page.render_page(reports, UNCONFIRMED)
    assert results_page.find_unconfirmed_failures(reports, CONFIRMED) == []
    assert "`kimi`: It hangs. |" in results_page.render_page(reports, CONFIRMED)


def test_every_published_failure_is_confirmed():
    confirmations = results_page.load_confirmations()
    verdicts = json.loads(results_page.VERDICTS_PATH.read_text("utf-8"))
    for name, summaries in verdicts.items():
        failed = {rule for summary in summaries.values() for rule in summary["failed"]}
        assert failed <= confirmations[name]["failures"].keys() <= RULES.keys(), name
    assert confirmations.keys() <= verdicts.keys()


def test_the_page_has_the_current_exploration_text():
    page = (Path(__file__).parents[2] / "docs/results.md").read_text("utf-8")
    assert (results_page.SOURCE_DIRECTORY / "exploration.md").read_text("utf-8").strip() in page
